"""Would these groups of hosts survive the loss of any one host?"""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence

import msgspec

from osc_virtcheck.maintenance import allocations, guest_demands, host_loss
from osc_virtcheck.maintenance.host_loss import Headroom
from osc_virtcheck.model import groups, selection
from osc_virtcheck.model.answer import Answer
from osc_virtcheck.model.base import ReadError, errors_of, items, known
from osc_virtcheck.model.groups import Group
from osc_virtcheck.model.needs import Needs
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.pools import BY_PROPERTY, PoolOptions
from osc_virtcheck.model.scheduler_config import DEFAULT_FILTERS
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

    def needs_servers(self, rows: Iterable[Headroom]) -> bool:
        """Servers are slow to read, and cannot turn a no into a yes."""
        return (
            self.check
            and not self.accept_unchecked
            and all(r.survives is not False for r in rows)
        )


def _read_allocations(snapshot: Snapshot, options: Options) -> Iterator[Needs]:
    facts = host_state.FACTS | Need.ALLOCATIONS | groups.needs(options.by)
    yield Needs(facts, options.hypervisors, pools=options.pools)


def _read_servers(snapshot: Snapshot, options: Options) -> Iterator[Needs]:
    if options.needs_servers(()) and options.needs_servers(
        _rows(snapshot, options)[0]
    ):
        nodes = selection.select_nodes(snapshot, options.hypervisors)
        facts = (
            Need.BOOT_IMAGES
            | Need.BOOT_DETAILS
            | Need.SERVER_GROUPS
            | Need.VOCABULARY
        )
        yield Needs(
            facts, servers=ServerSelector(nodes=selection.these(nodes))
        )


def _read_zones(snapshot: Snapshot, options: Options) -> Iterator[Needs]:
    servers = items(snapshot.servers) if options.needs_servers(()) else ()
    return Scheduler(snapshot).needs(known(s.pinned_zone) for s in servers)


READS = (_read_allocations, _read_servers, _read_zones)


def answer(snapshot: Snapshot, options: Options) -> Answer[Headroom]:
    rows, states = _rows(snapshot, options)
    if options.needs_servers(rows):
        rows = [_with_unchecked(snapshot, row, states) for row in rows]
    result = Answer(snapshot, rows)
    result.errors += errors(
        snapshot, (state.node for state in states.values())
    )
    if not (rows or options.check):
        result.remarks.append('No host is selected')
    for row in rows:
        if row.survives is None:
            lead = f'{row.group.name}: no' if row.group.name else 'No'
            result.remarks.append(f'{lead} verdict: {"; ".join(row.notes)}')
    if options.check:
        judged = [
            r for r in rows if not all(n.is_bare_metal for n in r.group.nodes)
        ]
        result.check(
            judged,
            (row.outcome for row in judged),
            (name for row in judged for name in row.unchecked),
            groups.empty(
                snapshot, options.nodes, options.by, (r.group for r in rows)
            ),
        )
    return result


def of_group(
    snapshot: Snapshot, group: Group, states: Mapping[str, HostState]
) -> Headroom:
    held = {
        n.id: allocations.of_node(snapshot, n)
        for n in group.nodes
        if not n.is_bare_metal
    }
    row = host_loss.of_group(group, states, held)
    # Without the servers, only Nova's default filters have an entry.
    own = [
        n
        for n in Scheduler(snapshot).enabled_filters
        if n not in DEFAULT_FILTERS and snapshot.scheduler_config
    ]
    return dataclasses.replace(row, not_checked=(*row.not_checked, *own))


def errors(
    snapshot: Snapshot, nodes: Iterable[ComputeNode]
) -> Iterator[ReadError]:
    """Yield an error for each node whose allocations are of no use."""
    for node in nodes:
        if not node.is_bare_metal:
            yield from errors_of(
                node.hypervisor_hostname, allocations.of_node(snapshot, node)
            )


def _rows(
    snapshot: Snapshot, options: Options
) -> tuple[Sequence[Headroom], Mapping[str, HostState]]:
    nodes = selection.select_nodes(snapshot, options.hypervisors)
    states = host_state.of_nodes(snapshot, nodes, options.pools)
    found = groups.select(snapshot, options.nodes, options.by)
    return [of_group(snapshot, g, states) for g in found if g.nodes], states


def _with_unchecked(
    snapshot: Snapshot, row: Headroom, states: Mapping[str, HostState]
) -> Headroom:
    nodes = [node for node in row.group.nodes if not node.is_bare_metal]
    held = (known(allocations.of_node(snapshot, node)) for node in nodes)
    names = guest_demands.unchecked_in_group(
        # Volumes would take a request each, and allocations show the disks.
        [
            msgspec.structs.replace(s, volume_ids=())
            for node in nodes
            for s in snapshot.servers_on(node)
        ],
        [states[node.id] for node in nodes],
        {uuid for consumers in held for uuid in consumers or ()},
        snapshot.server_groups,
        Scheduler(snapshot),
    )
    return dataclasses.replace(row, unchecked=names)
