"""When the room runs out.

``history`` tells how much was used on earlier days, and ``trend`` carries that
forward. ``forecast`` is the question.
"""
