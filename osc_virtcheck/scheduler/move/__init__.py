"""Can this server go to that host, this way?

``check`` is the one place that answers, for ``flavor fit --operation``, drain
plans, waves, headroom and what-if. It takes one of the ``guests``, and finds
the ``obstacles`` that hold for every target (for a new flavor, those of
``resize`` too) and the ``target_filters`` that a host has to pass. ``reads``
names the facts that this takes.
"""
