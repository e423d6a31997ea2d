"""Where could the guests of these hosts go?"""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence

import msgspec

from osc_virtcheck import wording
from osc_virtcheck.accel import hosts, servers
from osc_virtcheck.maintenance import planner, unlisted
from osc_virtcheck.maintenance.guests import of_nodes
from osc_virtcheck.maintenance.moves import Move
from osc_virtcheck.maintenance.targets import Targets
from osc_virtcheck.model import selection
from osc_virtcheck.model.answer import Answer
from osc_virtcheck.model.base import NOT_ASKED, NotCollected, ReadError, known
from osc_virtcheck.model.needs import Needs
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.pools import BY_PROPERTY, PoolOptions
from osc_virtcheck.model.selection import (
    ALL_NODES,
    NodeSelector,
    ServerSelector,
)
from osc_virtcheck.model.servers import Server
from osc_virtcheck.model.snapshot import Need, Snapshot
from osc_virtcheck.scheduler import affinity, host_state, request_spec
from osc_virtcheck.scheduler.site import Scheduler


@dataclasses.dataclass(frozen=True)
class Options:
    # Only the sources are ever probed.
    sources: NodeSelector
    targets: NodeSelector = ALL_NODES
    pools: PoolOptions = BY_PROPERTY
    check: bool = False
    accept_unchecked: bool = False
    # A question that goes on to use other targets needs those of all.
    with_all_inventories: bool = False

    @property
    def guests(self) -> ServerSelector:
        return ServerSelector(nodes=self.sources)


def _read_sources(snapshot: Snapshot, options: Options) -> Iterator[Needs]:
    yield Needs(servers=options.guests)
    yield Needs(Need.ALLOCATIONS, options.sources)


def _read_targets(snapshot: Snapshot, options: Options) -> Iterator[Needs]:
    guests = selection.select_servers(snapshot, options.guests)
    sources = selection.select_nodes(snapshot, options.sources)
    ids = {guest.id for guest in guests}
    if any(set(unlisted.consumers(snapshot, node)) - ids for node in sources):
        yield Needs(Need.MIGRATIONS)
    if not guests:
        # A mistyped zone is an error all the same.
        yield Needs(
            nodes=msgspec.structs.replace(
                options.targets, names=options.sources.names
            )
        )
        return
    facts = (
        host_state.FACTS | Need.VOCABULARY | Need.SERVICES | Need.SERVER_GROUPS
    )
    if options.with_all_inventories:
        yield Needs(facts, options.targets, pools=options.pools)
    else:
        # Placement's summary lacks bare metal, which takes no other guests.
        targets = msgspec.structs.replace(
            options.targets,
            with_bare_metal=any(node.is_bare_metal for node in sources),
        )
        yield Needs(facts & ~Need.INVENTORIES, targets, pools=options.pools)
    yield Needs(
        facts | hosts.OBSERVED | Need.ALLOCATIONS,
        options.sources,
        pools=options.pools,
    )
    yield Needs(
        servers.FACTS | Need.BOOT_DETAILS | Need.VOLUMES | Need.SHARES,
        servers=options.guests,
    )


def _read_the_rest(snapshot: Snapshot, options: Options) -> Iterator[Needs]:
    guests = selection.select_servers(snapshot, options.guests)
    if guests:
        groups = affinity.groups_by_member(snapshot.server_groups)
        found = (request_spec.of_server(s, groups.get(s.id)) for s in guests)
        specs = list(filter(None, found))
        yield from Scheduler(snapshot).needs(spec.zone for spec in specs)
        yield from affinity.needs(
            specs, known_ids={guest.id for guest in guests}
        )
    sources = selection.select_nodes(snapshot, options.sources)
    yield Needs(consumers=unlisted.without_migration(snapshot, sources))


def _read_chosen(snapshot: Snapshot, options: Options) -> Iterator[Needs]:
    """Read the inventories of the targets that a plan would choose.

    Each costs a request, and all that it adds to Placement's summary is the
    sizes that one allocation can have. Those only ever rule a host out.
    """
    if unread := _without_inventories(snapshot, options):
        chosen = {m.target.id for m in plan(snapshot, options) if m.target}
        yield Needs(Need.INVENTORIES, root_uuids=sorted(unread & chosen))


def _read_others(snapshot: Snapshot, options: Options) -> Iterator[Needs]:
    """Read all, unless the chosen targets still take every guest."""
    if (unread := _without_inventories(snapshot, options)) and any(
        move.target is None or move.target.id in unread
        for move in plan(snapshot, options)
        if move.mobility.method
    ):
        yield Needs(Need.INVENTORIES, options.targets, pools=options.pools)


def _without_inventories(snapshot: Snapshot, options: Options) -> set[str]:
    if options.with_all_inventories:
        return set()
    return {
        provider.root_uuid
        for provider in known(snapshot.providers) or ()
        if known(provider.usages) and provider.inventories is NOT_ASKED
    }


READS = (
    _read_sources,
    _read_targets,
    _read_the_rest,
    _read_chosen,
    _read_others,
)


def answer(snapshot: Snapshot, options: Options) -> Answer[Move]:
    sources = selection.select_nodes(snapshot, options.sources)
    guests = selection.select_servers(snapshot, options.guests)
    result = Answer(snapshot, plan(snapshot, options) if guests else ())
    result.errors += errors(guests)
    _compare_with_allocations(snapshot, sources, result)
    result.remarks += _remarks(result.rows)
    if guests and isinstance(snapshot.server_groups, NotCollected):
        result.remarks.append(
            f'Server groups are not checked: {snapshot.server_groups.reason}'
        )
    if options.check:
        names = (name for move in result.rows for name in move.unchecked)
        result.check(
            sources,
            (move.outcome for move in result.rows),
            () if options.accept_unchecked else names,
        )
    return result


def errors(guests: Iterable[Server]) -> Iterator[ReadError]:
    for guest in guests:
        if guest.flavor and guest.flavor.extra_specs is None:
            yield ReadError(guest.label, request_spec.HIDDEN_SPECS)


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
    states = host_state.of_nodes(snapshot, [*sources, *others], options.pools)
    targets = Targets(
        [states[node.id] for node in others], Scheduler(snapshot)
    )
    return planner.plan(of_nodes(snapshot, sources, states), targets)


def _compare_with_allocations(
    snapshot: Snapshot, sources: Sequence[ComputeNode], result: Answer[Move]
) -> None:
    """Say which sources are empty, and which may have a guest not listed."""
    listing, doubts = (
        known(snapshot.servers),
        unlisted.errors(snapshot, sources),
    )
    result.errors += doubts
    empty = [
        n.hypervisor_hostname for n in sources if not snapshot.servers_on(n)
    ]
    empty = [name for name in empty if all(d.subject != name for d in doubts)]
    if empty and listing and not listing.errors:
        result.remarks.append(f'{wording.some(empty)}: no guests')
    for node, reasons in unlisted.reasons(snapshot, sources):
        if leaked := [uuid for uuid, why in reasons.items() if not why]:
            result.remarks.append(
                f'{node.hypervisor_hostname}: the allocations of '
                f'{wording.some(leaked)} belong to no server on it; '
                "'hypervisor audit' says whether they are leaked"
            )


def _remarks(moves: Sequence[Move]) -> Iterator[str]:
    cold = [
        m.server.label
        for m in moves
        if m.method and m.server.status == 'SHUTOFF' and not m.blocker
    ]
    if cold:
        yield f'{wording.some(cold)}: stopped, so to be migrated cold'
    if down := {m.source.service_host for m in moves if not m.source.is_up}:
        yield (
            f'{wording.some(sorted(down))}: down; power it off before you '
            'evacuate, or two copies of a guest may write to one disk'
        )
