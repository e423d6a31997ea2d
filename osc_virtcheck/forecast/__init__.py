"""When the room runs out.

``history`` tells how much was used on earlier days, ``archive`` how far back
that can be trusted, ``trend`` carries it forward, and ``room`` tells how far
it can go. ``forecast`` is the question.
"""
