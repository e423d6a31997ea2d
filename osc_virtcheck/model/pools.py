"""Which hosts share a disk pool, as the operator declares.

With Ceph or a shared file system each host reports the whole pool as its
own disk and counts only its own use. No API says so.
"""

import dataclasses
from collections.abc import Iterable, Sequence

from oslo_utils import strutils

from osc_virtcheck.model import selection
from osc_virtcheck.model.base import CannotAnswer, known
from osc_virtcheck.model.nodes import Aggregate, ComputeNode
from osc_virtcheck.model.snapshot import Snapshot

PROPERTY = 'virtcheck_shared_disk'


@dataclasses.dataclass(frozen=True)
class PoolOptions:
    """What the operator says of shared disks."""

    aggregates: tuple[str, ...] = ()
    all_hosts: bool = False
    # Whether to disregard the aggregates that have the property.
    none: bool = False


BY_PROPERTY = PoolOptions()


@dataclasses.dataclass(frozen=True)
class DiskPool:
    """Nodes that each report the whole of one disk pool as their own."""

    name: str
    nodes: Sequence[ComputeNode]
    may_lack_nodes: bool = False


def declared(
    snapshot: Snapshot, nodes: Sequence[ComputeNode], options: PoolOptions
) -> list[DiskPool]:
    """Return the pools of these nodes, each with all of its nodes."""
    every_node = selection.select_nodes(snapshot, selection.ALL_NODES)
    has_unread = bool(snapshot.unreadable_nodes)
    if options.all_hosts:
        return [DiskPool('all hosts', every_node, has_unread)]
    pools = []
    for aggregate in _aggregates(snapshot, nodes, options):
        hosts = aggregate.service_hosts
        members = [node for node in every_node if node.service_host in hosts]
        absent = hosts - {node.service_host for node in members}
        pools.append(
            DiskPool(aggregate.name, members, has_unread and bool(absent))
        )
    return pools


def have_other_nodes(
    snapshot: Snapshot, nodes: Sequence[ComputeNode], options: PoolOptions
) -> bool:
    """Tell whether the pools of these nodes may have further nodes."""
    hosts = {node.service_host for node in nodes}
    return options.all_hosts or any(
        aggregate.service_hosts - hosts
        for aggregate in _aggregates(snapshot, nodes, options)
    )


def _aggregates(
    snapshot: Snapshot, nodes: Sequence[ComputeNode], options: PoolOptions
) -> list[Aggregate]:
    """Return the aggregates that are pools and hold one of these nodes."""
    if options.none:
        return []
    found = list(filter(_is_marked, known(snapshot.aggregates) or ()))
    if options.aggregates:
        found += selection.find_aggregates(snapshot, options.aggregates)
    _check_apart(found)
    hosts = {node.service_host for node in nodes}
    return list({a.id: a for a in found if a.service_hosts & hosts}.values())


def _is_marked(aggregate: Aggregate) -> bool:
    text = aggregate.metadata.get(PROPERTY, '').strip()
    try:
        return bool(text and strutils.bool_from_string(text, strict=True))
    except ValueError as error:
        raise CannotAnswer(
            f'The property {PROPERTY} of the aggregate {aggregate.name} is '
            f"'{text}'; set it to true or false"
        ) from error


def _check_apart(aggregates: Iterable[Aggregate]) -> None:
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
