"""Where a host's guests could go, if it were emptied or lost.

``search`` packs guests into hosts, given the ``ways`` in which each could
be placed. ``headroom`` asks it about every host of a group, knowing only
Placement's allocations. ``drain`` asks it about real servers: ``mobility``
says how each can move at all, and ``targets`` which hosts would take it.
"""
