"""Where a host's guests could go, if it were emptied or lost.

``targets`` sorts guests into classes and finds the hosts for each class, and
``packing`` packs the guests into those hosts. ``headroom`` does that for the
loss of each host, ``drain`` for the servers of some hosts, and ``waves`` for a
whole fleet. ``what_if`` changes a snapshot before a question is asked.
"""
