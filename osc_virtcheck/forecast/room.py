"""The part of what is free that new servers can really use."""

from collections.abc import Iterable, Sequence

from osc_virtcheck.capacity.provider_tree import ProviderTree, distinct
from osc_virtcheck.forecast import history

# Every server needs one class of each set on its host.
_ESSENTIAL = (('VCPU', 'PCPU'), ('MEMORY_MB',), ('DISK_GB',))


def usable(trees: Sequence[ProviderTree]) -> list[ProviderTree]:
    """Return the hosts that can take one more server of the average size."""
    servers = sum(tree.node.server_count or 0 for tree in trees)
    found = list(trees)
    for names in _ESSENTIAL:
        used = sum(history.used(trees, name) or 0 for name in names)
        least = max(1, used // servers) if servers else 1
        found = [
            tree
            for tree in found
            if not any(map(tree.resources_of_class, names))
            or any(_unallocated(tree, name) >= least for name in names)
        ]
    return found


def free(trees: Iterable[ProviderTree], name: str) -> int:
    """Count each pool once, and limit a disk to its writable space."""
    return sum(
        max(0, min(r.free, r.writable.gib) if r.writable else r.free)
        for r in distinct(trees, name).values()
    )


def _unallocated(tree: ProviderTree, name: str) -> int:
    """What the scheduler sees as free. It ignores the writable space."""
    return sum(max(0, each.free) for each in distinct([tree], name).values())
