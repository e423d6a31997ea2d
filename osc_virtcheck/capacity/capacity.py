"""How much of each resource class there is, is used and is free."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence

from osc_virtcheck import wording
from osc_virtcheck.accel.accelerator import Accelerator, HostVerdict
from osc_virtcheck.model import inventories
from osc_virtcheck.model.groups import Group
from osc_virtcheck.model.inventories import DISK, HostSupplies, Supply
from osc_virtcheck.model.nodes import Host

_FIRST_CLASSES = ('VCPU', 'PCPU', 'MEMORY_MB', DISK)

POOLS_NOT_READ = 'shared pools not read'


@dataclasses.dataclass(frozen=True)
class Stock:
    """The supplies of some hosts, and what qualifies their figures."""

    by_host_id: Mapping[str, HostSupplies]
    # Of the hosts whose providers were read, by ID.
    verdicts: Mapping[str, HostVerdict]
    suspected_host_ids: frozenset[str] = frozenset()
    # Whether the aggregates or providers that can be pools were not read.
    may_lack_pools: bool = False

    @functools.cached_property
    def broken_host_ids(self) -> frozenset[str]:
        return frozenset(
            key
            for key, verdict in self.verdicts.items()
            if verdict.accelerator is Accelerator.BROKEN
        )


@dataclasses.dataclass(frozen=True)
class HostRow:
    host: Host
    # None if not even the host's classes could be read.
    resource_class: str | None
    total: int | None = None
    reserved: int | None = None
    ratio: float | None = None
    capacity: int | None = None
    used: int | None = None
    free: int | None = None
    used_percent: float | None = None
    notes: tuple[str, ...] = ()


@dataclasses.dataclass(frozen=True)
class GroupRow:
    group: str | None
    resource_class: str | None
    hosts: int
    excluded: int
    capacity: int | None = None
    used: int | None = None
    free: int | None = None
    used_percent: float | None = None
    notes: tuple[str, ...] = ()
    # Whether the sums leave out a host that could not be read.
    is_partial: bool = False


def class_order(resource_class: str) -> tuple[int, str]:
    """Return a sort key that puts CPU, memory and disk first."""
    if resource_class in _FIRST_CLASSES:
        return _FIRST_CLASSES.index(resource_class), resource_class
    return len(_FIRST_CLASSES), resource_class


def is_over_capacity(host: Host | None, supply: Supply) -> bool:
    """``host`` is None for a pool."""
    # Ironic reserves a node that is in use, so capacity 0 and use 1 is normal.
    return not (host and host.is_bare_metal) and (supply.free or 0) < 0


def by_host(hosts: Iterable[Host], stock: Stock) -> Iterator[HostRow]:
    for host in hosts:
        entry = stock.by_host_id[host.id]
        classes = _classes([entry])
        if entry.failure and not classes:
            yield HostRow(host, None, notes=tuple(_host_notes(entry, stock)))
        for resource_class in classes:
            yield _host_row(entry, resource_class, stock)


def by_group(groups: Iterable[Group], stock: Stock) -> Iterator[GroupRow]:
    for group in groups:
        entries = [stock.by_host_id[host.id] for host in group.hosts]
        notes = list(group.notes)
        unread = [e for e in entries if e.failure and e.host.in_service]
        if unread:
            notes.append(f'{wording.count(len(unread), "host")} not read')
        classes = _classes(entries)
        if unread and not classes:
            excluded = sum(not host.in_service for host in group.hosts)
            yield GroupRow(
                group.name, None, len(unread), excluded, notes=tuple(notes)
            )
        for resource_class in classes:
            row = _group_row(group.name, entries, resource_class, stock)
            yield dataclasses.replace(
                row,
                notes=(*notes, *row.notes),
                is_partial=bool(unread or group.unreadable),
            )


def _classes(entries: Iterable[HostSupplies]) -> list[str]:
    names = {s.resource_class for entry in entries for s in entry.supplies}
    return sorted(names, key=class_order)


def _percent(used: int | None, capacity: int | None) -> float | None:
    if used is None or not capacity:
        return None
    return round(100 * used / capacity, 1)


def _host_row(
    entry: HostSupplies, resource_class: str, stock: Stock
) -> HostRow:
    host = entry.host
    parts = entry.of_class(resource_class)
    supply = inventories.add(parts)
    notes = [*_host_notes(entry, stock), *_pool_notes(parts)]
    free = supply.free
    if is_over_capacity(host, supply):
        notes.append('over capacity')
    elif host.is_bare_metal and free is not None and free <= 0:
        free = 0
        notes.append('in use' if supply.used else 'unavailable')
    if resource_class == DISK and host.id in stock.suspected_host_ids:
        notes.append('suspected shared pool')
    if resource_class == DISK and stock.may_lack_pools:
        notes.append(POOLS_NOT_READ)
    return HostRow(
        host,
        resource_class,
        supply.total,
        supply.reserved,
        supply.ratio,
        supply.capacity,
        supply.used,
        free,
        _percent(supply.used, supply.capacity),
        tuple(notes),
    )


def _host_notes(entry: HostSupplies, stock: Stock) -> Iterator[str]:
    if not entry.host.is_up:
        yield 'down'
    if not entry.host.is_enabled:
        yield 'disabled'
    if entry.host.id in stock.broken_host_ids:
        yield 'KVM broken'
    if entry.failure:
        yield 'not read from Placement'


def _pool_notes(parts: Iterable[Supply]) -> Iterator[str]:
    for part in parts:
        if part.pool:
            note = f'shared pool {part.pool}'
            yield f'{note}: {part.remark}' if part.remark else note


def _group_row(
    name: str | None,
    entries: Sequence[HostSupplies],
    resource_class: str,
    stock: Stock,
) -> GroupRow:
    owners = [entry for entry in entries if entry.of_class(resource_class)]
    in_service = [entry for entry in owners if entry.host.in_service]
    counted = [entry for entry in in_service if not entry.failure]
    if in_service and not counted:
        excluded = len(owners) - len(in_service)
        return GroupRow(name, resource_class, len(in_service), excluded)

    own, pools, reserved_in_use = [], {}, 0
    for entry in counted:
        for supply in entry.of_class(resource_class):
            if supply.pool:
                pools[supply.pool] = supply
                continue
            own.append(supply)
            if entry.host.is_bare_metal:
                reserved_in_use += max(0, -(supply.free or 0))
    shared = [pools[pool] for pool in sorted(pools)]
    parts = own + shared
    capacity = inventories.total(part.capacity for part in parts)
    used = inventories.total(part.used for part in parts)
    free = inventories.total(part.free and max(0, part.free) for part in parts)

    notes = [
        *_pool_notes(shared),
        *_group_notes(counted, resource_class, stock),
    ]
    if reserved_in_use:
        notes.append(
            f'{wording.count(reserved_in_use, "node")} in use, not in capacity'
        )
    return GroupRow(
        name,
        resource_class,
        len(counted),
        len(owners) - len(counted),
        capacity,
        used,
        free,
        _percent(used, inventories.total((capacity, reserved_in_use))),
        tuple(notes),
    )


def _group_notes(
    counted: Sequence[HostSupplies], resource_class: str, stock: Stock
) -> Iterator[str]:
    ids = {entry.host.id for entry in counted}
    over = sum(
        is_over_capacity(entry.host, supply)
        for entry in counted
        for supply in entry.of_class(resource_class)
        if not supply.pool
    )
    if over:
        yield f'{over:,} over capacity'
    if broken := len(ids & stock.broken_host_ids):
        yield f'{broken:,} with KVM broken'
    if resource_class == DISK and stock.may_lack_pools:
        yield POOLS_NOT_READ
    if resource_class == DISK and (
        suspects := len(ids & stock.suspected_host_ids)
    ):
        yield (
            f'suspected shared pool of {suspects:,} hosts: see --shared-disk'
        )
