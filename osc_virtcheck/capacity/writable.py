"""The free space that the storage reports, apart from any allocations."""

import dataclasses
from collections.abc import Iterable

from osc_virtcheck.capacity.storage.record import Storage
from osc_virtcheck.model.nodes import ComputeNode

# Ceph's default. A host reports the raw size, and no API shows the replicas.
_REPLICAS = 3
# As shares of the usable size.
_NEARLY_FULL, _FULL = 0.1, 0.03


@dataclasses.dataclass(frozen=True)
class Writable:
    # Negative if the disks in files could grow beyond their file system.
    gib: int
    when_empty_gib: float
    # How much a what-if has subtracted from ``gib``.
    assumed_gib: int = 0

    def minus(self, gib: int) -> 'Writable':
        return Writable(self.gib - gib, self.when_empty_gib, gib)

    @property
    def is_nearly_full(self) -> bool:
        return self.gib < self.when_empty_gib * _NEARLY_FULL

    @property
    def is_full(self) -> bool:
        return self.gib < self.when_empty_gib * _FULL


def reported_by(node: ComputeNode, storage: Storage) -> Writable | None:
    """Return None for a host that is down, since its figures are old."""
    if node.disk_available_gib is None or not (node.is_up and node.disk_gib):
        return None
    copies = 1 if storage.uses_files or storage.is_local else _REPLICAS
    return Writable(node.disk_available_gib, node.disk_gib / copies)


def lowest_report(reports: Iterable[Writable | None]) -> Writable | None:
    """Return the least that a pool's hosts report."""
    if not (found := list(filter(None, reports))):
        return None
    least = min(each.gib + each.assumed_gib for each in found)
    assumed = sum(each.assumed_gib for each in found)
    return Writable(least, found[0].when_empty_gib).minus(assumed)


def add(parts: Iterable[Writable | None]) -> Writable | None:
    """Return a sum, which is not known if any part of it is not."""
    found = list(parts)
    if None in found:
        return None
    return Writable(
        sum(max(0, each.gib) for each in found if each),
        sum(each.when_empty_gib for each in found if each),
    )
