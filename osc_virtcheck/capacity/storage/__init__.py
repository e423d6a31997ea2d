"""Where each host keeps its guests' root, ephemeral and swap disks.

``hosts.storage_by_node`` is the one function that works this out. It weighs
the operator's declaration, which ``contradictions`` checks, what was
``probed``, a ``sharing`` provider and the APIs' ``signs``, in that order.
``record`` has its result.
"""
