"""Hosts gathered by zone, by aggregate or all together."""

import collections
import dataclasses
import enum
from collections.abc import Iterable, Iterator, Mapping, Sequence

from osc_virtcheck import wording
from osc_virtcheck.model import selection
from osc_virtcheck.model.base import grouped, known, require
from osc_virtcheck.model.fetch import CloudList
from osc_virtcheck.model.nodes import Aggregate, ComputeNode
from osc_virtcheck.model.selection import NodeSelector
from osc_virtcheck.model.snapshot import Snapshot


class Leftover(enum.Enum):
    """Why some hosts are in no named group."""

    ZONE_NOT_KNOWN = 'zone not known'
    NO_AGGREGATE = 'in no aggregate'


@dataclasses.dataclass(frozen=True)
class Group:
    # None for the total, and for the hosts that belong to no named group.
    name: str | None
    nodes: tuple[ComputeNode, ...]
    leftover: Leftover | None = None
    # How many hypervisors could not be read. Each may be in this group.
    unreadable: int = 0
    # Whether the hosts are grouped or selected by zone.
    is_by_zone: bool = False

    @property
    def notes(self) -> Iterator[str]:
        if self.leftover:
            yield self.leftover.value
        if self.unreadable:
            yield f'{wording.count(self.unreadable, "host")} may be missing'


def lists(by: str) -> list[CloudList]:
    """Return what has to be read to group nodes in this way."""
    by_name = {
        'zone': [CloudList.SERVICES],
        'aggregate': [CloudList.AGGREGATES],
    }
    return by_name.get(by, [])


def select(snapshot: Snapshot, selector: NodeSelector, by: str) -> list[Group]:
    """Group nodes by ``host``, ``zone`` or ``aggregate``, or in a total."""
    nodes = selection.select_nodes(snapshot, selector)
    groups = [Group(None, nodes)]
    if by == 'host':
        groups = [Group(node.hypervisor_hostname, (node,)) for node in nodes]
    elif by == 'zone':
        groups = by_zone(
            nodes, require(snapshot.zones, 'the availability zones')
        )
    elif by == 'aggregate':
        # An aggregate that was not named would lack its unselected hosts.
        named = selection.find_aggregates(snapshot, selector.aggregates)
        groups = _by_aggregate(
            nodes, named or known(snapshot.aggregates) or ()
        )
    are_named = by == 'host' or selector.names
    unreadable = 0 if are_named else snapshot.unreadable_nodes
    is_by_zone = by == 'zone' or bool(selector.zones)
    return [
        dataclasses.replace(g, unreadable=unreadable, is_by_zone=is_by_zone)
        for g in groups
    ]


def empty(
    snapshot: Snapshot,
    selector: NodeSelector,
    by: str,
    groups: Iterable[Group],
) -> list[str]:
    """Return the named zones or aggregates that have none of these groups."""
    names: Iterable[str] = selector.zones if by == 'zone' else ()
    if by == 'aggregate':
        names = (
            a.name
            for a in selection.find_aggregates(snapshot, selector.aggregates)
        )
    return sorted(set(names).difference(group.name for group in groups))


def by_zone(
    nodes: Iterable[ComputeNode], zones: Mapping[str, str]
) -> list[Group]:
    members = grouped((zones.get(node.service_host), node) for node in nodes)
    return _ordered(members, Leftover.ZONE_NOT_KNOWN)


def _by_aggregate(
    nodes: Sequence[ComputeNode], aggregates: Iterable[Aggregate]
) -> list[Group]:
    """Return a group for each aggregate. A host can be in several."""
    names = collections.defaultdict(set)
    for aggregate in aggregates:
        for service_host in aggregate.service_hosts:
            names[service_host].add(aggregate.name)
    members = grouped(
        (name, node)
        for node in nodes
        for name in names[node.service_host] or (None,)
    )
    return _ordered(members, Leftover.NO_AGGREGATE)


def _ordered(
    members: Mapping[str | None, Sequence[ComputeNode]], leftover: Leftover
) -> list[Group]:
    names = sorted(filter(None, members), key=selection.natural)
    groups = [Group(name, tuple(members[name])) for name in names]
    if None in members:
        groups.append(Group(None, tuple(members[None]), leftover))
    return groups
