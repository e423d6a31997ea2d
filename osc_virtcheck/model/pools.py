"""What the operator declares of disk pools, and which hosts could share one.

With Ceph or a shared file system each host reports the whole pool as its
own disk and counts only its own use. No API says so.
"""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence

from oslo_utils import strutils

from osc_virtcheck.model import selection
from osc_virtcheck.model.base import CannotAnswer, items, known
from osc_virtcheck.model.nodes import Aggregate, ComputeNode
from osc_virtcheck.model.snapshot import Snapshot

PROPERTY = 'virtcheck_shared_disk'

# The hosts of one pool report its size at different times.
SIZE_TOLERANCE = 0.02


@dataclasses.dataclass(frozen=True)
class PoolOptions:
    """What the operator says of shared disks."""

    aggregates: tuple[str, ...] = ()
    all_hosts: bool = False
    # That no hosts share a pool, whatever the aggregates' properties say.
    none: bool = False
    local_aggregates: tuple[str, ...] = ()


BY_PROPERTY = PoolOptions()


@dataclasses.dataclass(frozen=True)
class Declaration:
    """That some hosts share one pool, or that each has local disks."""

    name: str
    is_shared: bool
    service_hosts: frozenset[str]


def declarations(
    snapshot: Snapshot, options: PoolOptions
) -> Mapping[str, Declaration]:
    """Return what is declared of each service host."""
    found: dict[str, Declaration] = {}
    for declared in _declared_aggregates(snapshot, options):
        for host in sorted(declared.service_hosts):
            if (other := found.setdefault(host, declared)) != declared:
                raise CannotAnswer(_overlap(host, other, declared))
    if options.all_hosts:
        hosts = {n.service_host for n in items(snapshot.nodes)} - found.keys()
        pool = Declaration('all hosts', True, frozenset(hosts))
        found |= dict.fromkeys(hosts, pool)
    return found


def by_disk_size(nodes: Iterable[ComputeNode]) -> list[list[ComputeNode]]:
    """Group the nodes that report about one size, as those of a pool do."""
    groups: list[list[ComputeNode]] = []
    largest = -1.0
    for node in sorted(nodes, key=lambda node: node.disk_gib or 0):
        if (node.disk_gib or 0) > largest:
            largest = (node.disk_gib or 0) * (1 + SIZE_TOLERANCE)
            groups.append([])
        groups[-1].append(node)
    return groups


def with_peers(
    snapshot: Snapshot, nodes: Sequence[ComputeNode], options: PoolOptions
) -> list[list[ComputeNode]]:
    """Return these nodes and all that could share their disks, by size."""
    declared = declarations(snapshot, options)
    hosts = {node.service_host for node in nodes}
    for pool in {declared[host] for host in hosts & declared.keys()}:
        if pool.is_shared:
            hosts |= pool.service_hosts
    every = selection.select_nodes(
        snapshot, selection.NodeSelector(with_bare_metal=False)
    )
    return [
        group
        for group in by_disk_size(every)
        if any(node.service_host in hosts for node in group)
    ]


def may_have_peers(
    snapshot: Snapshot, nodes: Iterable[ComputeNode], options: PoolOptions
) -> bool:
    """Tell whether the storage of these nodes depends on the list of all."""
    declared = declarations(snapshot, options)
    return any(
        node.service_host not in declared
        or declared[node.service_host].is_shared
        for node in nodes
        if not node.is_bare_metal
    )


def _declared_aggregates(
    snapshot: Snapshot, options: PoolOptions
) -> Iterator[Declaration]:
    if not (options.none or options.all_hosts):
        for each in filter(_is_marked, known(snapshot.aggregates) or ()):
            yield Declaration(each.name, True, each.service_hosts)
    if options.aggregates:
        for each in selection.find_aggregates(snapshot, options.aggregates):
            yield Declaration(each.name, True, each.service_hosts)
    if names := options.local_aggregates:
        found = selection.find_aggregates(snapshot, names)
        hosts = frozenset(h for each in found for h in each.service_hosts)
        yield Declaration('local disks', False, hosts)


def _is_marked(aggregate: Aggregate) -> bool:
    text = aggregate.metadata.get(PROPERTY, '').strip()
    try:
        return bool(text and strutils.bool_from_string(text, strict=True))
    except ValueError as error:
        raise CannotAnswer(
            f'The property {PROPERTY} of the aggregate {aggregate.name} is '
            f"'{text}'; set it to true or false"
        ) from error


def _overlap(host: str, pool: Declaration, other: Declaration) -> str:
    if not other.is_shared:
        return (
            f'{host} is in the disk pool {pool.name}, and --local-disk names '
            'it too; declare only one of the two'
        )
    return (
        f'{host} is in two disk pools, {pool.name} and {other.name}; declare '
        'one aggregate for each pool, with --shared-disk or the property '
        f'{PROPERTY}'
    )
