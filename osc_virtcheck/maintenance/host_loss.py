"""Whether a group's guests would find room if any one of its hosts died."""

import collections
import dataclasses
from collections.abc import Iterator, Mapping, Sequence

from osc_virtcheck import wording
from osc_virtcheck.accel.accelerator import Accelerator
from osc_virtcheck.maintenance import moves
from osc_virtcheck.maintenance.packing import search
from osc_virtcheck.maintenance.packing.candidates import Claims
from osc_virtcheck.maintenance.packing.search import Packing
from osc_virtcheck.maintenance.targets import GuestClass, Targets
from osc_virtcheck.model.answer import Outcome
from osc_virtcheck.model.base import Failure, Unknown, known
from osc_virtcheck.model.groups import Group, Leftover
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.snapshot import Snapshot
from osc_virtcheck.scheduler import unchecked
from osc_virtcheck.scheduler.filters import enabled_filters
from osc_virtcheck.scheduler.host_state import HostState
from osc_virtcheck.scheduler.move import allocations, guests
from osc_virtcheck.scheduler.move.check import MoveCheck, MoveChecker
from osc_virtcheck.scheduler.move.guests import Method
from osc_virtcheck.scheduler.move.obstacles import Obstacle
from osc_virtcheck.scheduler.unchecked import NotChecked

# The budget of the search, for all hosts of a group together.
STEPS = 2 * search.STEPS
_LEAST_STEPS = 100_000


@dataclasses.dataclass(frozen=True)
class Headroom:
    group: Group
    # Those that are up and enabled. Bare-metal nodes are not counted.
    nodes: int
    survives: bool | None
    # If no loss strands a guest, the host whose guests hold the most memory.
    worst_node: ComputeNode | None = None
    # The guests of that host with no room, in the best packing found.
    stranded: int | None = None
    limited_by: str | None = None
    # Whether that is room, and not a filter or something that a guest has.
    lacks_room: bool = False
    # The hosts whose loss is certain to strand a guest.
    critical_nodes: tuple[ComputeNode, ...] | None = None
    not_checked: NotChecked = unchecked.NOTHING
    notes: tuple[str, ...] = ()
    # Whether Nova might pin the stranded guests on hosts without PCPU.
    may_fall_back: bool = False

    @property
    def excluded(self) -> int:
        return len(self.group.nodes) - self.nodes

    @property
    def has_hypervisors(self) -> bool:
        return not all(node.is_bare_metal for node in self.group.nodes)

    @property
    def outcome(self) -> Outcome:
        if self.survives:
            return Outcome.CLEAR
        is_open = self.survives is None or self.may_fall_back
        return Outcome.UNSETTLED if is_open else Outcome.FOUND


@dataclasses.dataclass(frozen=True)
class _Loss:
    """The evacuation of one host."""

    host: HostState
    # The largest first, in the order of the packing.
    checks: Sequence[MoveCheck]
    guests: Sequence[GuestClass]
    # One for each of the guests that Nova would not evacuate at all.
    obstacles: Sequence[Obstacle]
    packing: Packing

    @property
    def stranded(self) -> int:
        return self.packing.stranded + len(self.obstacles)

    @property
    def is_fatal(self) -> bool:
        return self.packing.least_stranded > 0 or any(
            obstacle.is_certain for obstacle in self.obstacles
        )

    @property
    def may_fall_back(self) -> bool:
        """Whether Nova's fallback from PCPU to VCPU could save the guests."""
        sure = self.packing.allowing_for(
            not g.may_fall_back for g in self.guests
        )
        return not dataclasses.replace(self, packing=sure).is_fatal

    @property
    def severity(self) -> tuple[bool, int, int]:
        memory_mib = sum(guest.memory_mib for guest in self.guests)
        return self.is_fatal, self.stranded, memory_mib

    def limit(self) -> tuple[str | None, bool]:
        """Return what strands the most guests, and whether that is room."""
        if self.obstacles:
            obstacle = max(self.obstacles, key=lambda each: each.is_certain)
            return obstacle.name, False
        pairs = zip(self.guests, self.packing.candidates, strict=True)
        stranded = [guest for guest, candidate in pairs if not candidate]
        certain = [guest for guest in stranded if guest.has_all_hosts]
        claims = Claims(self.packing.candidates)
        limits = [
            (last.step, False)
            if (last := guest.last_filter(self.host))
            else (guest.candidates.shortage(claims, self.host), True)
            for guest in certain or stranded
        ]
        return max(limits, key=limits.count, default=(None, False))

    def why_undecided(self) -> str:
        """Return why it is not certain that a guest is stranded."""
        if self.obstacles:
            return self.obstacles[0].text
        for guest in self.guests:
            for test in guest.liftable_filters(self.host):
                if not test.is_certain:
                    why = f'a guest needs hosts {test.fault}'
                    return '; '.join(filter(None, (why, test.next_step)))
        if not all(guest.has_all_hosts for guest in self.guests):
            return 'the scheduler may accept a host that is excluded here'
        return 'the search for a packing ended without an answer'

    def unchecked_needs(self) -> Iterator[str]:
        """Yield what the guests ask for and the packing ignores."""
        chosen = self.packing.candidates
        for check, guest, candidate in zip(
            self.checks, self.guests, chosen, strict=True
        ):
            target = candidate and candidate.target
            yield from moves.not_checked(check, guest, target).blocking
            yield from (obstacle.name for obstacle in check.obstacles)
            if not candidate and guest.may_fall_back:
                yield unchecked.PCPU_FALLBACK
            # Its host has less room than Placement says.
            if not check.guest.held:
                yield 'servers with no allocation'


def judge_group(
    group: Group,
    states: Mapping[str, HostState],
    checker: MoveChecker,
    steps: int = STEPS,
) -> Headroom:
    """Take away each host of a group in turn. ``states`` go by node ID."""
    snapshot = checker.scheduler.snapshot
    members = [states[n.id] for n in group.nodes if not n.is_bare_metal]
    free_unknown = [
        s for s in members if s.tree.failure or s.tree.unread_classes
    ]
    unread = {*free_unknown} | {
        s
        for s in members
        if isinstance(allocations.held_on(snapshot, s.node), Failure)
    }
    doubts = list(_missing_facts(snapshot, members, len(unread)))
    row = Headroom(
        group,
        sum(state.node.in_service for state in members),
        None,
        not_checked=unchecked.informational(_not_checked(members, checker)),
        notes=(*group.notes, *doubts, *_notes(snapshot, group, members)),
    )
    # A host in service that was not read may have the missing room.
    if (
        not members
        or group.unreadable
        or group.leftover is Leftover.ZONE_NOT_KNOWN
        or any(state.node.in_service for state in free_unknown)
    ):
        return row

    losses = _losses(members, checker, steps)
    worst = max(losses, key=lambda loss: loss.severity)
    names = sorted({n for loss in losses for n in loss.unchecked_needs()})
    not_checked = row.not_checked + unchecked.blocking(names)
    row = dataclasses.replace(row, not_checked=not_checked.distinct())
    risks = [o for x in losses for c in x.checks for o in c.obstacles]
    if (doubts or risks) and not worst.is_fatal:
        notes = [f'a guest may stay down: {o.text}' for o in risks[:1]]
        return dataclasses.replace(row, notes=(*row.notes, *notes))
    limited_by, lacks_room = worst.limit()
    row = dataclasses.replace(
        row,
        worst_node=worst.host.node if worst.guests or worst.stranded else None,
        limited_by=limited_by,
        lacks_room=lacks_room,
        critical_nodes=tuple(x.host.node for x in losses if x.is_fatal),
    )
    if worst.stranded and not worst.is_fatal:
        why = worst.why_undecided()
        return dataclasses.replace(row, notes=(*row.notes, why))
    return dataclasses.replace(
        row,
        survives=not worst.is_fatal,
        stranded=worst.stranded,
        may_fall_back=worst.is_fatal
        and all(loss.may_fall_back for loss in losses),
    )


def _losses(
    members: Sequence[HostState], checker: MoveChecker, steps: int
) -> list[_Loss]:
    targets = Targets(members, checker.scheduler)
    by_host = collections.defaultdict(list)
    for guest in guests.on_hosts(checker.scheduler.snapshot, members):
        check = checker.check(guest, Method.EVACUATE, in_any_state=True)
        by_host[guest.source].append(check)
    losses = {host: _lose(host, by_host[host], targets) for host in members}
    # The loss that looks worst gets half of the steps, and so on.
    for loss in sorted(
        losses.values(), key=lambda x: x.severity, reverse=True
    ):
        if not loss.packing.is_best and steps >= _LEAST_STEPS:
            packing = _pack(loss.host, loss.guests, steps // 2)
            steps -= packing.steps
            losses[loss.host] = dataclasses.replace(loss, packing=packing)
    return list(losses.values())


def _lose(
    host: HostState, checks: Sequence[MoveCheck], targets: Targets
) -> _Loss:
    """Pack by first fit, which settles most hosts."""
    by_class, obstacles = collections.defaultdict(list), []
    for check in checks:
        if check.rules:
            by_class[targets.for_move(check.rules)].append(check)
        else:
            obstacles.append(
                next(o for o in check.obstacles if not o.needs_room)
            )
    order = sorted(by_class, key=_size, reverse=True)
    checks = [check for each in order for check in by_class[each]]
    classes = [each for each in order for _ in by_class[each]]
    return _Loss(host, checks, classes, obstacles, _pack(host, classes, 0))


def _size(guest: GuestClass) -> tuple[int, int, int, int]:
    """A sort key. Guests with devices or few targets count as large."""
    totals = guest.chain.request.totals
    hosts = len(guest.hosts)
    return len(totals), -hosts, guest.memory_mib, sum(totals.values())


def _pack(
    host: HostState, classes: Sequence[GuestClass], steps: int
) -> Packing:
    packing = search.pack([each.candidates for each in classes], host, steps)
    return packing.allowing_for(each.has_all_hosts for each in classes)


def _missing_facts(
    snapshot: Snapshot, members: Sequence[HostState], unread: int
) -> Iterator[str]:
    """Yield what could hide a guest that would be stranded."""
    if unread:
        yield f'{wording.count(unread, "host")} not read'
    listing = known(snapshot.servers)
    if members and (listing is None or listing.errors or snapshot.hides_hosts):
        yield 'not all servers were read'
    elif isinstance(snapshot.server_groups, Unknown) and any(
        snapshot.servers_on(state.node) for state in members
    ):
        yield f'server groups are not known: {snapshot.server_groups.reason}'


def _not_checked(
    members: Sequence[HostState], checker: MoveChecker
) -> Iterator[str]:
    if not members:
        return
    yield from enabled_filters.not_checked(checker.scheduler)
    if bare := sum(not (s.tree.providers or s.tree.failure) for s in members):
        yield f'{wording.count(bare, "host")} with no provider'


def _notes(
    snapshot: Snapshot, group: Group, members: Sequence[HostState]
) -> Iterator[str]:
    if nodes := len(group.nodes) - len(members):
        yield f'{wording.count(nodes, "bare-metal node")} left out'
    down = [state.node for state in members if not state.node.is_up]
    if count := sum(len(snapshot.servers_on(node)) for node in down):
        yield f'ignores {wording.count(count, "guest")} whose host is down'
    accelerators = [state.verdict.accelerator for state in members]
    if broken := accelerators.count(Accelerator.BROKEN):
        yield f'{broken:,} with KVM broken'
