"""What Nova's scheduler would do with a server, worked out from facts.

``request`` turns a flavor and an image into a query for Placement, and
``admission`` says whether Nova and Placement would take it. ``room`` packs
a request into one host's providers, and ``filters`` judges a host by
everything else. ``fit`` puts these together for many hosts, and
``explanation`` words the result.
"""
