"""When the room runs out.

``history`` tells how much was used on earlier days, ``trend`` carries that
forward, and ``room`` tells how far it can go. ``forecast`` is the question.
"""
