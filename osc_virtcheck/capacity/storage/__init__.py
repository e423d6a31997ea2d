"""Where each host keeps those disks of its guests that are not volumes.

``hosts.storage_by_node`` is the one function that works this out. It weighs
the operator's declaration, which ``contradictions`` checks, what was
``probed``, a ``sharing`` provider and the APIs' ``signs``, in that order.
``record`` has its result.
"""
