"""The audit: pure rules from facts to findings.

``audit`` is the question, ``catalog`` lists the rules, and ``rule`` has the
three ways to write one.
"""
