"""Where a host's guests could go, if it were emptied or lost.

``packing`` packs guests into hosts, given the allocation candidates of each.
``headroom`` asks it about every host of a group, and ``drain`` about the
servers of some hosts.
"""
