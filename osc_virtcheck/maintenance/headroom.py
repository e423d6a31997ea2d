"""Would these groups of hosts survive the loss of any one host?"""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping

import msgspec

from osc_virtcheck.maintenance import allocations
from osc_virtcheck.maintenance.host_loss import Headroom, HostLosses
from osc_virtcheck.model import groups, selection
from osc_virtcheck.model.answer import Answer
from osc_virtcheck.model.base import ReadError, errors_of, known
from osc_virtcheck.model.groups import Group
from osc_virtcheck.model.needs import Needs
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.pools import BY_PROPERTY, PoolOptions
from osc_virtcheck.model.selection import (
    ALL_NODES,
    NodeSelector,
    ServerSelector,
)
from osc_virtcheck.model.snapshot import Need, Snapshot
from osc_virtcheck.scheduler import host_state
from osc_virtcheck.scheduler.host_state import HostState
from osc_virtcheck.scheduler.site import Scheduler


@dataclasses.dataclass(frozen=True)
class Options:
    nodes: NodeSelector = ALL_NODES
    by: str = 'zone'
    pools: PoolOptions = BY_PROPERTY
    check: bool = False
    accept_unchecked: bool = False

    @property
    def hypervisors(self) -> NodeSelector:
        return msgspec.structs.replace(self.nodes, with_bare_metal=False)

    def is_strict(self, found: Iterable[HostLosses]) -> bool:
        """Whether to read all servers, for what no filter here checks.

        That matters only to a check that would otherwise pass.
        """
        return (
            self.check
            and not self.accept_unchecked
            and not any(losses.is_fatal for losses in found)
        )


def _read_allocations(snapshot: Snapshot, options: Options) -> Iterator[Needs]:
    facts = host_state.FACTS | Need.ALLOCATIONS | Need.SERVER_GROUPS
    yield Needs(
        facts | groups.needs(options.by),
        options.hypervisors,
        pools=options.pools,
    )


def read_aggregates(snapshot: Snapshot, options: object) -> Iterator[Needs]:
    yield Needs(aggregates=Scheduler(snapshot).aggregates_in_placement)


def _read_servers(snapshot: Snapshot, options: Options) -> Iterator[Needs]:
    found = _losses(snapshot, options)
    return servers_to_read(found, strict=options.is_strict(found))


READS = (_read_allocations, read_aggregates, _read_servers)


def servers_to_read(
    found: Iterable[HostLosses], *, strict: bool = False
) -> Iterator[Needs]:
    nodes = [n for losses in found for n in losses.to_read(strict=strict)]
    if nodes:
        yield Needs(
            Need.BOOT_IMAGES | Need.BOOT_DETAILS | Need.VOCABULARY,
            servers=ServerSelector(nodes=selection.these(nodes)),
        )


def answer(snapshot: Snapshot, options: Options) -> Answer[Headroom]:
    found = _losses(snapshot, options)
    strict = options.is_strict(found)
    rows = [losses.headroom(strict=strict) for losses in found]
    result = Answer(snapshot, rows)
    result.errors += errors(
        snapshot, selection.select_nodes(snapshot, options.hypervisors)
    )
    if not (rows or options.check):
        result.remarks.append('No host is selected')
    for row in rows:
        if row.survives is None:
            lead = f'{row.group.name}: no' if row.group.name else 'No'
            result.remarks.append(f'{lead} verdict: {"; ".join(row.notes)}')
    if options.check:
        judged = [row for row in rows if row.has_hypervisors]
        unchecked = (name for row in judged for name in row.unchecked)
        result.check(
            judged,
            (row.outcome for row in judged),
            () if options.accept_unchecked else unchecked,
            groups.empty(
                snapshot, options.nodes, options.by, (r.group for r in rows)
            ),
        )
    return result


def errors(
    snapshot: Snapshot, nodes: Iterable[ComputeNode]
) -> Iterator[ReadError]:
    """Yield an error for each node whose allocations are of no use."""
    for node in nodes:
        if not node.is_bare_metal:
            yield from errors_of(
                node.hypervisor_hostname, allocations.of_node(snapshot, node)
            )


def of_groups(
    snapshot: Snapshot,
    found: Iterable[Group],
    states: Mapping[str, HostState],
) -> list[HostLosses]:
    scheduler = Scheduler(snapshot)
    return [HostLosses(group, states, scheduler) for group in found]


def zones_of(snapshot: Snapshot, nodes: Iterable[ComputeNode]) -> list[Group]:
    """If the zones were not read, all nodes are in one with no name."""
    unreadable = snapshot.unreadable_nodes
    return [
        dataclasses.replace(zone, unreadable=unreadable, is_by_zone=True)
        for zone in groups.by_zone(nodes, known(snapshot.zones) or {})
    ]


def _losses(snapshot: Snapshot, options: Options) -> list[HostLosses]:
    nodes = selection.select_nodes(snapshot, options.hypervisors)
    states = host_state.of_nodes(snapshot, nodes, options.pools)
    found = groups.select(snapshot, options.nodes, options.by)
    return of_groups(snapshot, (g for g in found if g.nodes), states)
