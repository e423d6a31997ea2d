"""What Nova's scheduler would do with a server, worked out from facts.

Each of these imports only those below it:

``fit``      How many more servers fit, and why no more.
``move``     Whether a server can go to a host, by some method.
``filters``  Which hosts are excluded for a request.
``numa``     Whether a host has the NUMA nodes, pages and PCI devices.
``request``  What a flavor and an image ask of Placement.
"""
