"""One guest's move: its target and what is not checked, or its blocker."""

from collections.abc import Iterable, Sequence

import msgspec

from osc_virtcheck import wording
from osc_virtcheck.capacity.storage.record import HOW_TO_SETTLE
from osc_virtcheck.maintenance.hosts import Hosts
from osc_virtcheck.maintenance.packing.candidates import Candidate, Claims
from osc_virtcheck.maintenance.targets import GuestClass
from osc_virtcheck.model import selection
from osc_virtcheck.model.answer import Outcome
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.servers import HOST_HINTS, Server
from osc_virtcheck.model.snapshot import Snapshot, WhatIfSnapshot
from osc_virtcheck.scheduler import unchecked
from osc_virtcheck.scheduler.filters.filters import Filter
from osc_virtcheck.scheduler.host_state import HostState
from osc_virtcheck.scheduler.move.check import MoveCheck, MoveChecker
from osc_virtcheck.scheduler.move.guest_cpu import CpuVerdict, Match
from osc_virtcheck.scheduler.move.guests import Guest, Method
from osc_virtcheck.scheduler.unchecked import NotChecked

_MOST_NAMES = 4


class Move(msgspec.Struct, frozen=True):
    check: MoveCheck
    # The guest's host, or one that an earlier move took it to.
    source: ComputeNode
    outcome: Outcome = Outcome.CLEAR
    blocker: str | None = None
    candidate: Candidate | None = None
    cpu: CpuVerdict | None = None
    not_checked: NotChecked = unchecked.NOTHING
    # The target's zone, if the guest leaves its own.
    new_zone: str | None = None
    # Whether this guest, or another of the plan, is proven to have no room.
    lacks_room: bool = False
    # The hosts that the later moves of a plan take the guest to.
    later_hosts: Sequence[str] = ()
    # Set if the plan is not about the cloud as it is now.
    not_actual: str | None = None

    @property
    def server(self) -> Server:
        return self.check.guest.server

    @property
    def target(self) -> ComputeNode | None:
        return self.candidate.target.node if self.candidate else None

    @property
    def not_checked_column(self) -> tuple[str, ...]:
        zone = [f'move to zone {self.new_zone}'] if self.new_zone else []
        return (*self.not_checked, *zone)

    @property
    def method(self) -> Method | None:
        return self.check.method if self.target else None

    @property
    def is_ready(self) -> bool:
        return self.target is not None and not self.blocker


def choose_method(guest: Guest, checker: MoveChecker) -> Move:
    """Return the move with the least downtime, and with no target yet."""
    cost = None
    if not guest.source.node.is_up:
        check = checker.check(guest, Method.EVACUATE)
        cost = 'its host is down'
        if check.rules and not check.obstacles:
            loss = disk_loss(guest)
            cost += f'; fence it and evacuate{f": {loss}" if loss else ""}'
    elif guest.server.status == 'SHUTOFF':
        check = checker.check(guest, Method.COLD)
    elif not (check := checker.check(guest, Method.LIVE)).rules:
        live, check = check, checker.check(guest, Method.COLD)
        if only_live := [
            o for o in live.obstacles if o not in check.obstacles
        ]:
            cost = f'cannot live-migrate: {only_live[0].text}'
    move = Move(check, guest.source.node)
    for obstacle in reversed(check.obstacles):
        move = with_blocker(
            move, obstacle.text, is_certain=obstacle.is_certain
        )
    return with_blocker(move, cost, is_certain=True) if cost else move


def disk_loss(guest: Guest) -> str | None:
    """Return a clause on the data that an evacuation loses, if any."""
    storage = guest.source.tree.storage
    if storage.pool or not guest.has_local_data:
        return None
    # To the APIs, a shared file system looks like local disks.
    if storage.is_proven and guest.server.from_volume is not None:
        return 'local disks are lost'
    return 'its disks are lost unless both hosts share them'


def with_target(
    move: Move, guest_class: GuestClass, candidate: Candidate
) -> Move:
    target, scheduler = candidate.target, guest_class.scheduler
    cpu = guest_class.rules.judge_cpu(target) if guest_class.rules else None
    is_likely = cpu and cpu.match is Match.LIKELY
    outcome = Outcome.CLEAR if is_likely else Outcome.UNSETTLED
    return msgspec.structs.replace(
        move,
        outcome=max(move.outcome, outcome),
        candidate=candidate,
        cpu=cpu,
        not_checked=not_checked(move.check, guest_class, target),
        not_actual=_not_actual(move, target.node, scheduler.snapshot),
        new_zone=scheduler.zone_of(target.node)
        if guest_class.rank(target).other_zone
        else None,
    )


def _not_actual(
    move: Move, target: ComputeNode, snapshot: Snapshot
) -> str | None:
    if isinstance(snapshot, WhatIfSnapshot) and (
        snapshot.added_nodes.keys() & {move.source.id, target.id}
        or not snapshot.is_actual(move.server)
    ):
        return 'the move exists only in --what-if'
    return 'the facts are too old' if snapshot.is_too_old else None


def not_checked(
    check: MoveCheck, guest_class: GuestClass, target: HostState | None
) -> NotChecked:
    steps = [t.step for t, hosts in guest_class.undecided if target in hosts]
    # The servers that a hint names may move in this plan too.
    hints = check.guest.server.hints or ()
    steps += (f'hint {key}' for key in hints if key in HOST_HINTS)
    return (
        check.not_checked
        # A claim was judged for one guest, and a plan can send a host several.
        + unchecked.blocking(guest_class.chain.claim_checks)
        + guest_class.chain.not_checked
        + unchecked.blocking(steps)
    ).distinct()


class Blockers:
    """Says why guests have no target. It caches the slow parts by class."""

    def __init__(self) -> None:
        self._cache: dict[object, tuple[str, Filter | None]] = {}

    def add(
        self,
        move: Move,
        guest_class: GuestClass,
        claims: Claims,
        *,
        is_proven: bool,
        source: HostState | None = None,
    ) -> Move:
        """``source`` has to be given if it can be among the targets."""
        fits_alone = guest_class.hosts_with_room.has_other_than(source)
        if (key := (guest_class, fits_alone)) not in self._cache:
            taken = claims if fits_alone else Claims()
            tests = guest_class.liftable_filters(source)
            self._cache[key] = (
                guest_class.candidates.shortage(taken, source),
                next((test for test in tests if test.next_step), None),
            )
        shortage, liftable = self._cache[key]
        if last := guest_class.last_filter(source):
            last, why = _exclusion(guest_class, last, source)
        elif fits_alone:
            why = f'no room after the other moves: limited by {shortage}'
        elif guest_class.hosts.has_other_than(source):
            why = f'no room: limited by {shortage}'
        else:
            why = 'no target: there is no other host'
        if liftable:
            if liftable is not last:
                why += f'; there is room on hosts {liftable.fault}'
            why += f'; {liftable.next_step}'
        is_said = last is guest_class.read_filter
        if guest_class.has_unread_hosts(source) and not is_said:
            why += '; some hosts could not be read'
        is_certain = is_proven if fits_alone else guest_class.is_certain
        names = [unchecked.PCPU_FALLBACK] if guest_class.may_fall_back else []
        move = msgspec.structs.replace(
            move, not_checked=unchecked.blocking(names), lacks_room=is_certain
        )
        return with_blocker(move, why, is_certain=is_certain)


def _exclusion(
    guest_class: GuestClass, last: Filter, source: HostState | None
) -> tuple[Filter | None, str]:
    """Return the filter to blame, and a blocker that names it.

    If the last hosts are all in other zones, blame one in the guest's zone.
    """
    skipped, in_zone = [source] if source else [], guest_class.is_in_own_zone
    hosts = dict(guest_class.excluded)[last].without(skipped)
    if not last.next_step or hosts.where(in_zone):
        return last, f'no target: {_cause(last, hosts)}'
    for test, excluded in reversed(guest_class.excluded):
        if hosts := excluded.without(skipped).where(in_zone):
            return test, f'no target in its zone: {_cause(test, hosts)}'
    return None, 'no target in its zone: there is no other host'


def _cause(test: Filter, hosts: Hosts) -> str:
    if not test.cause:
        return f'it cannot go to hosts {test.fault}'
    if len(hosts) > _MOST_NAMES:
        return f'{test.cause} {wording.count(len(hosts), "host")}'
    names = sorted((h.node.service_host for h in hosts), key=selection.natural)
    return f'{test.cause} {wording.some(names)}'


def inferred_pool_remarks(plan: Iterable[Move]) -> list[str]:
    """Warn of the one harmful move that the APIs cannot rule out."""
    pools = sorted({pool for move in plan if (pool := _inferred_pool(move))})
    remark = (
        f'The hosts of {wording.some(pools)} are only inferred, and two pools '
        'of one Ceph cluster can look like one. Before you move a disk, '
        + HOW_TO_SETTLE
    )
    return [remark] if pools else []


def _inferred_pool(move: Move) -> str | None:
    guest = move.check.guest
    if not (move.candidate and move.is_ready and guest.has_local_disk):
        return None
    ours = guest.source.tree.storage
    theirs = move.candidate.target.tree.storage
    return None if ours.is_proven and theirs.is_proven else ours.pool


def with_blocker(move: Move, why: str, *, is_certain: bool) -> Move:
    outcome = Outcome.FOUND if is_certain else Outcome.UNSETTLED
    return msgspec.structs.replace(
        move,
        blocker='; '.join(filter(None, (why, move.blocker))),
        outcome=max(move.outcome, outcome),
    )
