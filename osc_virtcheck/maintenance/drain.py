"""Where could the guests of these hosts go?"""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence

import msgspec

from osc_virtcheck import wording
from osc_virtcheck.maintenance import planner, unlisted
from osc_virtcheck.maintenance.moves import Move
from osc_virtcheck.maintenance.targets import Targets
from osc_virtcheck.model import selection
from osc_virtcheck.model.answer import Answer, Outcome
from osc_virtcheck.model.base import NotCollected, ReadError, known
from osc_virtcheck.model.fetch import CloudList, Fetch
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.pools import BY_PROPERTY, PoolOptions
from osc_virtcheck.model.selection import (
    ALL_NODES,
    NodeSelector,
    ServerSelector,
)
from osc_virtcheck.model.servers import Server
from osc_virtcheck.model.snapshot import Part, Snapshot
from osc_virtcheck.scheduler import host_state
from osc_virtcheck.scheduler.move import guests, reads
from osc_virtcheck.scheduler.move.check import MoveChecker
from osc_virtcheck.scheduler.request import request_spec
from osc_virtcheck.scheduler.site import Scheduler


@dataclasses.dataclass(frozen=True)
class Options:
    sources: NodeSelector
    targets: NodeSelector = ALL_NODES
    pools: PoolOptions = BY_PROPERTY
    check: bool = False
    accept_unchecked: bool = False
    cross_zone: bool = False
    check_empty: bool = False
    # A what-if can put guests on a host that has none.
    has_what_if: bool = False

    @property
    def guests(self) -> ServerSelector:
        return ServerSelector(nodes=self.sources)


def read(fetch: Fetch, options: Options) -> None:
    servers = fetch.servers(options.guests)
    sources = fetch.nodes(options.sources, parts=Part.ALLOCATIONS)
    if any(unlisted.consumers(fetch.snapshot, node) for node in sources):
        fetch.lists(CloudList.MIGRATIONS)
    if servers or options.has_what_if:
        # Bare metal takes no other guests, and costs more requests.
        selector = msgspec.structs.replace(
            options.targets,
            with_bare_metal=any(node.is_bare_metal for node in sources),
        )
        targets = reads.read_targets(fetch, selector, options.pools)
        reads.read_sources(fetch, options.sources, options.pools)
        reads.read_guests(fetch, servers, cross_zone=options.cross_zone)
        zone_of = Scheduler(fetch.snapshot).zone_of
        zones = set(map(zone_of, sources))
        worth_a_probe = [
            node
            for node in targets
            if node.in_service
            and (options.cross_zone or zone_of(node) in zones)
        ]
        fetch.probes(worth_a_probe, capabilities=True)
    else:
        # A mistyped zone is an error all the same.
        names = options.sources.names
        fetch.nodes(msgspec.structs.replace(options.targets, names=names))
    fetch.recheck_consumers(
        unlisted.without_migration(fetch.snapshot, sources)
    )


def answer(snapshot: Snapshot, options: Options) -> Answer[Move]:
    sources = selection.select_nodes(snapshot, options.sources)
    servers = selection.select_servers(snapshot, options.guests)
    result = Answer(snapshot, plan(snapshot, options) if servers else ())
    result.errors += errors(servers)
    _compare_with_allocations(snapshot, sources, result)
    result.remarks += _remarks(result.rows)
    if servers and isinstance(snapshot.server_groups, NotCollected):
        result.remarks.append(
            f'Server groups are not checked: {snapshot.server_groups.reason}'
        )
    if options.check:
        names = (n for move in result.rows for n in move.not_checked.blocking)
        result.check(
            sources,
            (move.outcome for move in result.rows),
            () if options.accept_unchecked else names,
        )
    if options.check_empty:
        result.check(sources, _is_empty(snapshot, sources, result))
    return result


def errors(servers: Iterable[Server]) -> Iterator[ReadError]:
    for server in servers:
        if server.flavor and server.flavor.extra_specs is None:
            yield ReadError(server.label, request_spec.HIDDEN_SPECS)


def plan(snapshot: Snapshot, options: Options) -> list[Move]:
    """Return the moves by source, and then by name."""
    sources = selection.select_nodes(snapshot, options.sources)
    # A libvirt service that was renamed has two nodes, but is one machine.
    machines = {node.service_host for node in sources if node.is_qemu}
    ids = {node.id for node in sources}
    others = [
        node
        for node in selection.select_nodes(snapshot, options.targets)
        if node.id not in ids and node.service_host not in machines
    ]
    states = host_state.build_states(
        snapshot, [*sources, *others], options.pools
    )
    scheduler = Scheduler(snapshot, with_claims=True)
    return planner.plan(
        guests.on_hosts(snapshot, [states[node.id] for node in sources]),
        MoveChecker(scheduler, cross_zone=options.cross_zone),
        Targets([states[node.id] for node in others], scheduler),
    )


def _compare_with_allocations(
    snapshot: Snapshot, sources: Sequence[ComputeNode], result: Answer[Move]
) -> None:
    """Say which sources are empty, and which may have a guest not listed."""
    listing = known(snapshot.servers)
    doubts = unlisted.errors(snapshot, sources)
    result.errors += doubts
    empty = [
        n.hypervisor_hostname for n in sources if not snapshot.servers_on(n)
    ]
    empty = [name for name in empty if all(d.subject != name for d in doubts)]
    if empty and listing and not (listing.errors or snapshot.is_too_old):
        result.remarks.append(f'{wording.some(empty)}: no guests')
    for node, reasons in unlisted.reasons(snapshot, sources):
        if leaked := [uuid for uuid, why in reasons.items() if not why]:
            result.remarks.append(
                f'{node.hypervisor_hostname}: the allocations of '
                f'{wording.some(leaked)} belong to no server on it; '
                'to see if they are leaked, run: openstack hypervisor audit '
                '--rule leaked-allocation'
            )


def _is_empty(
    snapshot: Snapshot, sources: Sequence[ComputeNode], result: Answer[Move]
) -> Iterator[Outcome]:
    """A failed read or an unlisted guest is among the errors already."""
    if result.rows:
        hosts = dict.fromkeys(move.source.service_host for move in result.rows)
        count = wording.count(len(result.rows), 'guest')
        result.remarks.append(
            f'{wording.some(hosts)}: not empty, with {count}'
        )
        yield Outcome.FOUND
    for node in sources:
        if why := unlisted.why_not_empty(snapshot, node):
            result.remarks.append(f'{node.hypervisor_hostname}: {why}')
            yield Outcome.UNSETTLED
    yield Outcome.CLEAR


def _remarks(moves: Sequence[Move]) -> Iterator[str]:
    cold = [
        m.server.label
        for m in moves
        if m.method and m.server.status == 'SHUTOFF' and not m.blocker
    ]
    if cold:
        yield f'{wording.some(cold)}: stopped, so the migration is cold'
    if down := {m.source.service_host for m in moves if not m.source.is_up}:
        yield (
            f'{wording.some(sorted(down))}: down; power it off before you '
            'evacuate, or two copies of a guest may write to one disk'
        )
