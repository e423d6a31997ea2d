"""Capacity, use and what is free, as a row for each node or group."""

import collections
import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

from osc_virtcheck import wording
from osc_virtcheck.accel.accelerator import Accelerator, HostVerdict
from osc_virtcheck.capacity import writable
from osc_virtcheck.capacity.provider_tree import (
    ProviderTree,
    Resource,
    add,
    class_order,
    total,
)
from osc_virtcheck.capacity.storage.record import describe_doubt
from osc_virtcheck.model.answer import Certainty
from osc_virtcheck.model.base import Failure
from osc_virtcheck.model.groups import Group
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.providers import DISK
from osc_virtcheck.model.snapshot import Snapshot

_POOLS_NOT_READ = 'shared pools not read'
_STORAGE_NOT_KNOWN = 'disks may be shared or local'


_Row = TypeVar('_Row', bound='Row')


@dataclasses.dataclass(frozen=True)
class Row:
    # None if not even the classes could be read.
    resource_class: str | None
    capacity: int | None = None
    used: int | None = None
    free: int | None = None
    used_percent: float | None = None
    notes: tuple[str, ...] = ()
    # The rest is only for disks.
    pools: tuple[str, ...] = ()
    # For several hosts, the least certain.
    pool_certainty: Certainty | None = None
    writable_gib: int | None = None
    # Whether the storage itself has little left, in all or in one pool.
    is_nearly_full: bool = False


@dataclasses.dataclass(frozen=True)
class Doubt:
    """Some hosts may share a pool, or may each have a disk of that size."""

    nodes: tuple[ComputeNode, ...]
    used_percent_if_local: float | None
    used_percent_if_shared: float | None


@dataclasses.dataclass(frozen=True, kw_only=True)
class NodeRow(Row):
    node: ComputeNode
    total: int | None = None
    reserved: int | None = None
    ratio: float | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class GroupRow(Row):
    group: str | None
    nodes: int
    excluded: int
    # Whether the sums leave out a node that could not be read.
    is_partial: bool = False
    # Set if the sums are null, as they could count one pool many times.
    doubt: Doubt | None = None


def doubt_remarks(rows: Iterable[Row]) -> list[str]:
    """Return a line on how to declare the pools, if a sum is in doubt."""
    nodes = [
        node
        for row in rows
        if isinstance(row, GroupRow) and row.doubt
        for node in row.doubt.nodes
    ]
    return [describe_doubt(nodes)] if nodes else []


def is_over_capacity(node: ComputeNode | None, resource: Resource) -> bool:
    """``node`` is None for a pool."""
    # Ironic reserves a node that is in use, so capacity 0 and use 1 is normal.
    return not (node and node.is_bare_metal) and resource.free < 0


class RowBuilder:
    """Makes the rows. ``trees`` and ``verdicts`` are keyed by node ID."""

    def __init__(
        self,
        snapshot: Snapshot,
        trees: Mapping[str, ProviderTree],
        verdicts: Mapping[str, HostVerdict],
    ) -> None:
        self.trees = trees
        self.broken_ids = {
            key
            for key, v in verdicts.items()
            if v.accelerator is Accelerator.BROKEN
        }
        self._may_lack_pools = isinstance(snapshot.aggregates, Failure) or (
            isinstance(snapshot.sharing_providers, Failure)
            and any(tree.providers for tree in trees.values())
        )

    def node_rows(self, node: ComputeNode) -> Iterator[NodeRow]:
        tree = self.trees[node.id]
        if tree.failure and not tree.resources:
            yield NodeRow(None, node=node, notes=tuple(self._node_notes(tree)))
        for name in _classes([tree]):
            parts = tree.summed(name)
            resource = add(parts)
            notes = [*self._node_notes(tree), *_pool_notes(parts)]
            free = resource.free if resource.is_known else None
            if is_over_capacity(node, resource):
                notes.append('over capacity')
            elif node.is_bare_metal and free is not None and free <= 0:
                free = 0
                notes.append('in use' if resource.used else 'unavailable')
            if name == DISK and self._may_lack_pools:
                notes.append(_POOLS_NOT_READ)
            row = NodeRow(
                name,
                resource.capacity,
                resource.used,
                free,
                _percent(resource.used, resource.capacity),
                tuple(notes),
                node=node,
                total=resource.total,
                reserved=resource.reserved,
                ratio=resource.allocation_ratio,
            )
            yield _with_storage(row, [tree], parts) if name == DISK else row

    def group_rows(self, group: Group) -> Iterator[GroupRow]:
        trees = [self.trees[node.id] for node in group.nodes]
        notes = tuple(group.notes)
        unread = sum(bool(t.failure) and t.node.in_service for t in trees)
        if unread:
            notes += (f'{wording.count(unread, "host")} not read',)
        classes = _classes(trees)
        if unread and not classes:
            excluded = sum(not node.in_service for node in group.nodes)
            yield GroupRow(
                None,
                notes=notes,
                group=group.name,
                nodes=unread,
                excluded=excluded,
            )
        for name in classes:
            having = [tree for tree in trees if tree.resources_of_class(name)]
            row = self._sum(group, having, name)
            yield dataclasses.replace(
                row,
                notes=notes + row.notes,
                is_partial=bool(unread or group.unreadable),
            )

    def _node_notes(self, tree: ProviderTree) -> Iterator[str]:
        if not tree.node.is_up:
            yield 'down'
        if not tree.node.is_enabled:
            yield 'disabled'
        if tree.node.id in self.broken_ids:
            yield 'KVM broken'
        if tree.failure:
            yield 'not read from Placement'

    def _sum(
        self, group: Group, trees: Sequence[ProviderTree], name: str
    ) -> GroupRow:
        in_service = [tree for tree in trees if tree.node.in_service]
        counted = [tree for tree in in_service if not tree.failure]
        nodes = len(counted or in_service)
        row = GroupRow(
            name, group=group.name, nodes=nodes, excluded=len(trees) - nodes
        )
        if in_service and not counted:
            return row

        row = self._with_figures(row, counted, name)
        if name != DISK or not (doubtful := _maybe_counted_twice(counted)):
            return row
        shared = [tree.on_possible_pool() for tree in counted]
        if_shared = self._with_figures(row, shared, name)
        is_nearly_full = row.is_nearly_full or if_shared.is_nearly_full
        return dataclasses.replace(
            row,
            capacity=None,
            used=None,
            free=None,
            used_percent=None,
            writable_gib=None,
            notes=(_STORAGE_NOT_KNOWN, *_fullness(is_nearly_full)),
            is_nearly_full=is_nearly_full,
            doubt=Doubt(doubtful, row.used_percent, if_shared.used_percent),
        )

    def _with_figures(
        self, row: GroupRow, counted: Sequence[ProviderTree], name: str
    ) -> GroupRow:
        found = [(tree.node, r) for tree in counted for r in tree.summed(name)]
        own = [(node, r) for node, r in found if not r.pool]
        pools = {r.pool: r for _, r in found if r.pool}
        parts = [r for _, r in own] + [pools[key] for key in sorted(pools)]
        capacity = total(r.capacity for r in parts)
        used = total(r.used for r in parts)
        in_use = sum(max(0, -r.free) for node, r in own if node.is_bare_metal)

        ids = {tree.node.id for tree in counted}
        notes = list(_pool_notes(parts))
        if over := sum(is_over_capacity(node, r) for node, r in own):
            notes.append(f'{over:,} over capacity')
        if broken := len(ids & self.broken_ids):
            notes.append(f'{broken:,} with KVM broken')
        if name == DISK and self._may_lack_pools:
            notes.append(_POOLS_NOT_READ)
        if in_use:
            notes.append(
                f'{wording.count(in_use, "node")} in use, not in capacity'
            )
        row = dataclasses.replace(
            row,
            capacity=capacity,
            used=used,
            free=total(max(0, r.free) if r.is_known else None for r in parts),
            used_percent=_percent(used, total((capacity, in_use))),
            notes=tuple(notes),
        )
        return _with_storage(row, counted, parts) if name == DISK else row


def _maybe_counted_twice(
    trees: Sequence[ProviderTree],
) -> tuple[ComputeNode, ...]:
    """Return the nodes whose disk may be a pool that the sum already has."""
    groups = collections.defaultdict(list)
    for tree in trees:
        if tree.possible_pool:
            groups[tree.possible_pool].append(tree)
    return tuple(
        tree.node
        for group in groups.values()
        if len(group) > 1
        for tree in group
        if not tree.storage.is_known
    )


def _with_storage(
    row: _Row, trees: Sequence[ProviderTree], disks: Sequence[Resource]
) -> _Row:
    left = writable.add(disk.writable for disk in disks)
    if isinstance(row, NodeRow) and len(disks) == 1:
        left = disks[0].writable
    certainties = {tree.storage.certainty for tree in trees}
    is_nearly_full = any(
        each and each.is_nearly_full
        for each in (left, *(disk.writable for disk in disks if disk.pool))
    )
    return dataclasses.replace(
        row,
        notes=row.notes + _fullness(is_nearly_full),
        pools=tuple(disk.pool for disk in disks if disk.pool),
        pool_certainty=max(
            certainties, key=list(Certainty).index, default=None
        ),
        writable_gib=left.gib if left else None,
        is_nearly_full=is_nearly_full,
    )


def _fullness(is_nearly_full: bool) -> tuple[str, ...]:
    return ('storage nearly full',) if is_nearly_full else ()


def _classes(trees: Iterable[ProviderTree]) -> list[str]:
    names = {name for tree in trees for name in tree.resources}
    return sorted(names, key=class_order)


def _percent(used: int | None, capacity: int | None) -> float | None:
    if used is None or not capacity:
        return None
    return round(100 * used / capacity, 1)


def _pool_notes(parts: Iterable[Resource]) -> Iterator[str]:
    for part in parts:
        if part.pool:
            note = f'shared pool {part.pool}'
            yield f'{note}: {part.remark}' if part.remark else note
