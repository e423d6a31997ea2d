"""Where a host's guests could go, if it were emptied or lost.

``packing`` packs guests into hosts, given the allocation candidates of each.
``headroom`` asks it about every host of a group, ``drain`` about the servers
of some hosts, and ``waves`` about a whole fleet in turn. ``what_if`` changes a
snapshot before a question is asked.
"""
