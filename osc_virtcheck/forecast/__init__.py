"""When the room runs out.

``history`` tells how much was used on earlier days, ``archive`` how far back
that can be trusted, ``trend`` extrapolates it, and ``room`` tells how much
is left. ``forecast`` is the question.
"""
