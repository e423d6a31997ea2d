"""Where could the guests of these hosts go?"""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence

import msgspec

from osc_virtcheck import wording
from osc_virtcheck.maintenance import emptiness, moves, planner, unlisted
from osc_virtcheck.maintenance.moves import Move
from osc_virtcheck.maintenance.targets import Targets
from osc_virtcheck.model import selection
from osc_virtcheck.model.answer import Answer
from osc_virtcheck.model.base import NotCollected, ReadError
from osc_virtcheck.model.fetch import Fetch
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.pools import BY_PROPERTY, PoolOptions
from osc_virtcheck.model.selection import (
    ALL_NODES,
    NodeSelector,
    ServerSelector,
)
from osc_virtcheck.model.servers import Server
from osc_virtcheck.model.snapshot import Snapshot
from osc_virtcheck.scheduler import host_state
from osc_virtcheck.scheduler.move import guests, reads
from osc_virtcheck.scheduler.move.check import MoveChecker
from osc_virtcheck.scheduler.move.guest_cpu import Match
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
    # Whether the moves will be made, with nobody to read each one first.
    is_for_run: bool = False
    # The service hosts to which a move has failed, by the server's ID.
    refused: Mapping[str, frozenset[str]] | None = None
    # The IDs of the nodes that guests go to if they can.
    patched: frozenset[str] = frozenset()

    @property
    def guests(self) -> ServerSelector:
        return ServerSelector(nodes=self.sources)


def read(fetch: Fetch, options: Options) -> None:
    sources, servers = emptiness.read_guests(fetch, options.sources)
    if servers or options.has_what_if:
        # Bare metal takes no other guests, and costs more requests.
        selector = msgspec.structs.replace(
            options.targets,
            with_bare_metal=any(node.is_bare_metal for node in sources),
        )
        targets = reads.read_targets(fetch, selector, options.pools)
        reads.read_sources(fetch, options.sources, options.pools)
        reads.read_guests(fetch, servers, cross_zone=options.cross_zone)
        near = neighbours(fetch.snapshot, sources, targets, options.cross_zone)
        fetch.probes(near, capabilities=True)
    else:
        # A mistyped zone is an error all the same.
        names = options.sources.names
        fetch.nodes(msgspec.structs.replace(options.targets, names=names))
    fetch.recheck_consumers(
        unlisted.without_migration(fetch.snapshot, sources)
    )


def neighbours(
    snapshot: Snapshot,
    sources: Iterable[ComputeNode],
    targets: Iterable[ComputeNode],
    cross_zone: bool,
) -> list[ComputeNode]:
    """Return the targets that are worth a probe."""
    zone_of = Scheduler(snapshot).zone_of
    zones = set(map(zone_of, sources))
    return [
        node
        for node in targets
        if node.in_service and (cross_zone or zone_of(node) in zones)
    ]


def answer(snapshot: Snapshot, options: Options) -> Answer[Move]:
    sources = selection.select_nodes(snapshot, options.sources)
    servers = selection.select_servers(snapshot, options.guests)
    result = Answer(snapshot, plan(snapshot, options) if servers else ())
    result.errors += errors(servers)
    emptiness.compare_with_allocations(snapshot, sources, result)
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
        emptiness.check(snapshot, sources, result)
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
    checker = MoveChecker(
        scheduler,
        cross_zone=options.cross_zone,
        needs_proven_storage=options.is_for_run,
        refused=options.refused,
    )
    found = planner.plan(
        guests.on_hosts(snapshot, [states[node.id] for node in sources]),
        checker,
        Targets(
            [states[n.id] for n in others], scheduler, patched=options.patched
        ),
    )
    if options.is_for_run and not options.accept_unchecked:
        return list(map(_block_if_unchecked, found))
    return found


def _block_if_unchecked(move: Move) -> Move:
    doubts = list(move.not_checked.blocking)
    if move.cpu and move.cpu.match is not Match.LIKELY:
        doubts.append(f'CPU ({move.cpu.reason})')
    if not (move.is_ready and doubts):
        return move
    why = f'not checked: {", ".join(doubts)}; add --accept-unchecked to try'
    return moves.with_blocker(move, why, is_certain=False)


def _remarks(plan: Sequence[Move]) -> Iterator[str]:
    cold = [
        m.server.label
        for m in plan
        if m.method and m.server.status == 'SHUTOFF' and not m.blocker
    ]
    if cold:
        yield f'{wording.some(cold)}: stopped, so the migration is cold'
    yield from moves.inferred_pool_remarks(plan)
    if down := {m.source.service_host for m in plan if not m.source.is_up}:
        yield (
            f'{wording.some(sorted(down))}: down; power it off before you '
            'evacuate, or two copies of a guest may write to one disk'
        )
