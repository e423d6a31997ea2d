"""What Nova's scheduler would do with a server, worked out from facts.

``request`` turns a ``RequestSpec`` into a query for Placement, and ``chain``
adds the filters. ``filtering`` applies these, and ``packing`` finds allocation
candidates. ``fit`` is the question, and ``explanation`` words its answer.
"""
