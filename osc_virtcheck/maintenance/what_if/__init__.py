"""``--what-if``: a function from one snapshot to another.

``what_if`` applies the ``changes`` in order, with the help of ``edits``.
``question`` puts that between any question and its facts.
"""
