"""Pack guests into hosts, and prove how many must be left out.

``finder`` gives a guest's ``candidates``, and ``search`` chooses among them
with the help of ``bounds`` and ``exhaustive``.
"""
