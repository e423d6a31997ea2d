"""Find hosts that seem to share a disk pool which nobody has declared."""

import collections
import dataclasses
from collections.abc import Iterable, Iterator, Sequence

from osc_virtcheck.capacity.provider_tree import SIZE_TOLERANCE, ProviderTree
from osc_virtcheck.model.base import known
from osc_virtcheck.model.providers import DISK
from osc_virtcheck.model.snapshot import Snapshot

# Hosts are suspected of sharing if their use differs by at least this much,
# and by this many times more than the free space that they report.
_LEAST_USE_SPREAD_GIB = 50
_SPREAD_FACTOR = 10


@dataclasses.dataclass(frozen=True)
class _Disk:
    capacity: int
    used: int
    available: int | None
    node_id: str


def suspected(
    snapshot: Snapshot, trees: Iterable[ProviderTree]
) -> frozenset[str]:
    """Return the IDs of hosts that look as if they share an undeclared pool.

    Disks of one size prove nothing. But local disks that are used unequally
    cannot all have the same space available.
    """
    aggregates = known(snapshot.aggregates) or ()
    zones = {h: a.zone for a in aggregates if a.zone for h in a.service_hosts}
    by_zone = collections.defaultdict(list)
    for tree in trees:
        node = tree.node
        available = node.disk_available_gib if node.is_up else None
        for disk in tree.summed(DISK):
            if disk.capacity and disk.used is not None and not disk.pool:
                by_zone[zones.get(node.service_host)].append(
                    _Disk(disk.capacity, disk.used, available, node.id)
                )
    return frozenset(
        disk.node_id
        for disks in by_zone.values()
        for alike in _by_size(disks)
        if _look_shared(alike)
        for disk in alike
    )


def _by_size(disks: Iterable[_Disk]) -> Iterator[list[_Disk]]:
    alike: list[_Disk] = []
    for disk in sorted(disks, key=lambda disk: disk.capacity):
        if alike and disk.capacity > alike[0].capacity * (1 + SIZE_TOLERANCE):
            yield alike
            alike = []
        alike.append(disk)
    yield alike


def _look_shared(disks: Sequence[_Disk]) -> bool:
    used = [disk.used for disk in disks if disk.available is not None]
    available = [
        disk.available for disk in disks if disk.available is not None
    ]
    if not used:
        return False
    return max(used) - min(used) >= max(
        _LEAST_USE_SPREAD_GIB,
        _SPREAD_FACTOR * (max(available) - min(available)),
    )
