"""Can this server go to that host, this way?

Only ``check`` answers that. It finds the ``obstacles``, which apply to every
target, and the ``target_filters``, which a target has to pass.
"""
