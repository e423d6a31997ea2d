"""Empty many hosts in the fewest waves.

``movers`` says where each guest may go, and ``wave`` fills one wave.
``search`` tries orders of the hosts until it meets the ``lower_bound``.
``rows`` turns that into an answer, and ``waves`` is the question.
"""
