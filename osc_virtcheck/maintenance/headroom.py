"""Would these groups of hosts survive the loss of any one host?"""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping

import msgspec

from osc_virtcheck.maintenance import drain, host_loss
from osc_virtcheck.maintenance.host_loss import Headroom
from osc_virtcheck.model import groups, selection
from osc_virtcheck.model.answer import Answer
from osc_virtcheck.model.base import ReadError, errors_of, known
from osc_virtcheck.model.fetch import Fetch
from osc_virtcheck.model.groups import Group
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.pools import BY_PROPERTY, PoolOptions
from osc_virtcheck.model.selection import (
    ALL_NODES,
    NodeSelector,
    ServerSelector,
)
from osc_virtcheck.model.servers import HIDDEN_HOST, WHOLE_LIST
from osc_virtcheck.model.snapshot import Snapshot
from osc_virtcheck.scheduler import host_state
from osc_virtcheck.scheduler.host_state import HostState
from osc_virtcheck.scheduler.move import allocations, reads
from osc_virtcheck.scheduler.move.check import MoveChecker
from osc_virtcheck.scheduler.site import Scheduler


@dataclasses.dataclass(frozen=True)
class Options:
    nodes: NodeSelector = ALL_NODES
    by: str = 'zone'
    pools: PoolOptions = BY_PROPERTY
    check: bool = False
    accept_unchecked: bool = False
    cross_zone: bool = False

    @property
    def hypervisors(self) -> NodeSelector:
        return msgspec.structs.replace(self.nodes, with_bare_metal=False)


def read(fetch: Fetch, options: Options) -> None:
    fetch.whole_cloud(options.nodes)
    reads.read_sources(fetch, options.hypervisors, options.pools)
    guests = ServerSelector(nodes=options.hypervisors, all_projects=True)
    reads.read_guests(
        fetch, fetch.servers(guests), cross_zone=options.cross_zone
    )


def answer(snapshot: Snapshot, options: Options) -> Answer[Headroom]:
    nodes = selection.select_nodes(snapshot, options.hypervisors)
    found = groups.select(snapshot, options.nodes, options.by)
    rows = judge_groups(
        snapshot,
        (group for group in found if group.nodes),
        host_state.build_states(snapshot, nodes, options.pools),
        cross_zone=options.cross_zone,
    )
    result = Answer(snapshot, rows)
    result.errors += errors(snapshot, nodes)
    if not (rows or options.check):
        result.remarks.append('No host is selected')
    for row in rows:
        if row.survives is None:
            lead = f'{row.group.name}: no' if row.group.name else 'No'
            result.remarks.append(f'{lead} verdict: {"; ".join(row.notes)}')
    if options.check:
        judged = [row for row in rows if row.has_hypervisors]
        unchecked = (n for row in judged for n in row.not_checked.blocking)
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
    """Yield an error for each node and guest whose facts are missing."""
    for node in nodes:
        if not node.is_bare_metal:
            yield from errors_of(
                node.hypervisor_hostname, allocations.held_on(snapshot, node)
            )
            yield from drain.errors(snapshot.servers_on(node))
    yield from errors_of(WHOLE_LIST, snapshot.hides_hosts and HIDDEN_HOST)


def judge_groups(
    snapshot: Snapshot,
    found: Iterable[Group],
    states: Mapping[str, HostState],
    *,
    cross_zone: bool = False,
) -> list[Headroom]:
    scheduler = Scheduler(snapshot, with_claims=True)
    checker = MoveChecker(scheduler, cross_zone=cross_zone)
    return [host_loss.judge_group(group, states, checker) for group in found]


def zones_of(snapshot: Snapshot, nodes: Iterable[ComputeNode]) -> list[Group]:
    """If the zones were not read, all nodes are in one with no name."""
    unreadable = snapshot.unreadable_nodes
    return [
        dataclasses.replace(zone, unreadable=unreadable, is_by_zone=True)
        for zone in groups.by_zone(nodes, known(snapshot.zones) or {})
    ]
