"""Which hosts share a disk pool, as declared or as the figures suggest.

With Ceph or a shared file system each host reports the whole pool as its
own disk and counts only its own use. No API says so.
"""

import collections
import dataclasses
from collections.abc import Iterable, Iterator, Sequence

from oslo_utils import strutils

from osc_virtcheck.model.base import CannotAnswer
from osc_virtcheck.model.inventories import (
    DISK,
    SIZE_TOLERANCE,
    DiskPool,
    HostSupplies,
)
from osc_virtcheck.model.nodes import Aggregate, Host

PROPERTY = 'virtcheck_shared_disk'

# Hosts are suspected of sharing if their use differs by at least this much,
# and by this many times more than the free space that they report.
_LEAST_USE_SPREAD_GIB = 50
_SPREAD_FACTOR = 10


@dataclasses.dataclass(frozen=True)
class PoolOptions:
    """What the operator says of shared disks."""

    aggregates: tuple[str, ...] = ()
    all_hosts: bool = False
    # Whether to disregard the aggregates that have the property.
    none: bool = False


def marked(aggregates: Iterable[Aggregate]) -> list[Aggregate]:
    """Return the aggregates whose property declares them a pool."""
    return [aggregate for aggregate in aggregates if _is_marked(aggregate)]


def _is_marked(aggregate: Aggregate) -> bool:
    text = aggregate.metadata.get(PROPERTY, '').strip()
    try:
        return bool(text and strutils.bool_from_string(text, strict=True))
    except ValueError as error:
        raise CannotAnswer(
            f'The property {PROPERTY} of the aggregate {aggregate.name} is '
            f"'{text}'; set it to true or false"
        ) from error


def check_apart(aggregates: Iterable[Aggregate]) -> None:
    """Refuse pools that overlap, since a host has only one disk."""
    owners: dict[str, Aggregate] = {}
    for aggregate in aggregates:
        for host in sorted(aggregate.service_hosts):
            owner = owners.setdefault(host, aggregate)
            if owner.id != aggregate.id:
                raise CannotAnswer(
                    f'{host} is in two disk pools, {owner.name} and '
                    f'{aggregate.name}; declare one aggregate for each pool, '
                    f'with --shared-disk or the property {PROPERTY}'
                )


def of_aggregate(
    aggregate: Aggregate, hosts: Iterable[Host], unreadable: int
) -> DiskPool:
    """``unreadable`` is how many of Nova's records are not among the hosts."""
    members = [h for h in hosts if h.service_host in aggregate.service_hosts]
    absent = aggregate.service_hosts - {h.service_host for h in members}
    ids = frozenset(host.id for host in members)
    return DiskPool(aggregate.name, ids, bool(unreadable and absent))


def of_all(hosts: Iterable[Host], unreadable: int) -> DiskPool:
    ids = frozenset(host.id for host in hosts)
    return DiskPool('all hosts', ids, bool(unreadable))


@dataclasses.dataclass(frozen=True)
class _Disk:
    capacity: int
    used: int
    available: int | None
    host_id: str


def suspected(
    hosts: Iterable[HostSupplies], aggregates: Iterable[Aggregate]
) -> frozenset[str]:
    """Return the IDs of hosts that look as if they share an undeclared pool.

    Disks of one size prove nothing. But local disks that are used unequally
    cannot all have the same space available.
    """
    zones = {h: a.zone for a in aggregates if a.zone for h in a.service_hosts}
    by_zone = collections.defaultdict(list)
    for entry in hosts:
        host = entry.host
        available = host.disk_available_gib if host.is_up else None
        for disk in entry.of_class(DISK):
            if disk.capacity and disk.used is not None and not disk.pool:
                by_zone[zones.get(host.service_host)].append(
                    _Disk(disk.capacity, disk.used, available, host.id)
                )
    return frozenset(
        disk.host_id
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
