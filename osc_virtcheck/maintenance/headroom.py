"""Would these groups of hosts survive the loss of any one host?"""

import dataclasses
from collections.abc import Iterable, Iterator

import msgspec

from osc_virtcheck.maintenance import allocations
from osc_virtcheck.maintenance.host_loss import Headroom, HostLosses
from osc_virtcheck.model import groups, selection
from osc_virtcheck.model.answer import Answer
from osc_virtcheck.model.base import ReadError, errors_of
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

    def is_strict(self, groups: Iterable[HostLosses]) -> bool:
        """Any guest can ask for what no filter here checks, such as a device.

        That matters only to a check that would otherwise pass.
        """
        return (
            self.check
            and not self.accept_unchecked
            and not any(g.is_fatal for g in groups)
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
    if nodes := [
        node for losses in found for node in losses.to_read(strict=strict)
    ]:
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
        judged = [
            r for r in rows if not all(n.is_bare_metal for n in r.group.nodes)
        ]
        result.check(
            judged,
            (row.outcome for row in judged),
            ()
            if options.accept_unchecked
            else (n for r in judged for n in r.unchecked),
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


def _losses(snapshot: Snapshot, options: Options) -> list[HostLosses]:
    nodes = selection.select_nodes(snapshot, options.hypervisors)
    states = host_state.of_nodes(snapshot, nodes, options.pools)
    scheduler = Scheduler(snapshot)
    found = groups.select(snapshot, options.nodes, options.by)
    return [
        HostLosses(group, states, scheduler) for group in found if group.nodes
    ]
