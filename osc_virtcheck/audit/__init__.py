"""The audit: pure rules from facts to findings.

To add a rule, write it with a decorator from ``rule`` and list it in
``catalog.RULES``. Its docstring becomes its entry in the manual. If it reads
a new kind of fact, add a ``Need`` and a field of ``Evidence``, and fill that
in ``queries.audit``.
"""
