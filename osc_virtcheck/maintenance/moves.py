"""One guest's move: its target and what is not checked, or its blocker."""

from collections.abc import Sequence

import msgspec

from osc_virtcheck.maintenance.packing.candidates import Candidate, Claims
from osc_virtcheck.maintenance.targets import Kind
from osc_virtcheck.model.answer import Certainty, Outcome
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.servers import HOST_HINTS, Server
from osc_virtcheck.model.snapshot import Snapshot, WhatIfSnapshot
from osc_virtcheck.scheduler import unchecked
from osc_virtcheck.scheduler.filters.filters import Filter
from osc_virtcheck.scheduler.host_state import HostState
from osc_virtcheck.scheduler.move.check import MoveCheck, MoveChecker
from osc_virtcheck.scheduler.move.guest_cpu import CpuVerdict, Match
from osc_virtcheck.scheduler.move.guests import Guest, Method
from osc_virtcheck.scheduler.site import Scheduler
from osc_virtcheck.scheduler.unchecked import NotChecked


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
    # Why it is not a move in the cloud as it is now, if it is not.
    not_actual: str | None = None

    @property
    def server(self) -> Server:
        return self.check.guest.server

    @property
    def target(self) -> ComputeNode | None:
        return self.candidate.target.node if self.candidate else None

    @property
    def to_note(self) -> tuple[str, ...]:
        """What the column Not Checked shows."""
        zone = [f'move to zone {self.new_zone}'] if self.new_zone else []
        return (*self.not_checked, *zone)

    @property
    def method(self) -> Method | None:
        return self.check.method if self.target else None


def prepare(guest: Guest, checker: MoveChecker) -> Move:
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
        move = blocked(move, obstacle.text, is_certain=obstacle.is_certain)
    return blocked(move, cost, is_certain=True) if cost else move


def disk_loss(guest: Guest) -> str | None:
    """Return a clause on the data that an evacuation loses, if any."""
    storage = guest.source.tree.storage
    if storage.pool or not guest.has_local_data:
        return None
    # To the APIs, a shared file system looks like local disks.
    is_seen = storage.certainty in (Certainty.DECLARED, Certainty.OBSERVED)
    if is_seen and guest.server.from_volume is not None:
        return 'local disks are lost'
    return 'its disks are lost unless both hosts share them'


def placed(
    move: Move, kind: Kind, candidate: Candidate, scheduler: Scheduler
) -> Move:
    target = candidate.target
    cpu = kind.rules.judge_cpu(target) if kind.rules else None
    is_likely = cpu and cpu.match is Match.LIKELY
    outcome = Outcome.CLEAR if is_likely else Outcome.UNSETTLED
    return msgspec.structs.replace(
        move,
        outcome=max(move.outcome, outcome),
        candidate=candidate,
        cpu=cpu,
        not_checked=not_checked(move.check, kind, target),
        not_actual=_not_actual(move, target.node, scheduler.snapshot),
        new_zone=scheduler.zone_of(target.node)
        if kind.rank(target).other_zone
        else None,
    )


def _not_actual(
    move: Move, target: ComputeNode, snapshot: Snapshot
) -> str | None:
    if isinstance(snapshot, WhatIfSnapshot) and (
        snapshot.added_nodes.keys() & {move.source.id, target.id}
        or not snapshot.is_actual(move.server)
    ):
        return '--what-if made its move up'
    return 'the facts are too old' if snapshot.is_too_old else None


def not_checked(
    check: MoveCheck, kind: Kind, target: HostState | None
) -> NotChecked:
    steps = [test.step for test, hosts in kind.undecided if target in hosts]
    # The servers that a hint names may move in this plan too.
    hints = check.guest.server.hints or ()
    steps += (f'hint {key}' for key in hints if key in HOST_HINTS)
    return (
        check.not_checked
        # A claim was judged for one guest, and a plan can send a host several.
        + unchecked.blocking(kind.chain.claim_checks)
        + kind.chain.not_checked
        + unchecked.blocking(steps)
    ).distinct()


class Blockers:
    """Says why guests have no target, once for each kind, as that is slow."""

    def __init__(self) -> None:
        self._reasons: dict[tuple[Kind, bool], str] = {}

    def add(
        self,
        move: Move,
        kind: Kind,
        claims: Claims,
        *,
        is_proven: bool,
        source: HostState | None = None,
    ) -> Move:
        """``source`` has to be given if it can be among the kind's targets."""
        fits_alone = has_room(kind, source)
        if (key := (kind, fits_alone)) not in self._reasons:
            self._reasons[key] = _reason(kind, claims, source)
        is_certain = is_proven if fits_alone else kind.is_certain
        names = [unchecked.PCPU_FALLBACK] if kind.may_fall_back else []
        move = msgspec.structs.replace(
            move, not_checked=unchecked.blocking(names), lacks_room=is_certain
        )
        return blocked(move, self._reasons[key], is_certain=is_certain)


def last_filter(kind: Kind, source: HostState | None) -> Filter | None:
    """Return the filter that rules out the last other host, if one does."""
    if kind.hosts.has_other_than(source):
        return None
    steps = reversed(kind.excluded)
    return next((t for t, out in steps if out.has_other_than(source)), None)


def _reason(kind: Kind, claims: Claims, source: HostState | None) -> str:
    closing = next(
        (test for test in kind.doubts(source) if test.next_step), None
    )
    if last := last_filter(kind, source):
        why = f'only hosts {last.fault} are left'
    elif has_room(kind, source):
        why = kind.candidates.shortage(claims, source)
        why = f'no room beside the rest of the plan: {why}'
    elif kind.hosts.has_other_than(source):
        why = f'no room: {kind.candidates.shortage(Claims(), source)}'
    else:
        why = 'there is no other host'
    if closing:
        if closing is not last:
            why += f'; there is room on hosts {closing.fault}'
        why += f'; {closing.next_step}'
    if kind.hosts_are_missing:
        why += '; some hosts could not be read'
    return why


def has_room(kind: Kind, source: HostState | None) -> bool:
    return kind.hosts_with_room.has_other_than(source)


def blocked(move: Move, why: str, *, is_certain: bool) -> Move:
    outcome = Outcome.FOUND if is_certain else Outcome.UNSETTLED
    return msgspec.structs.replace(
        move,
        blocker='; '.join(filter(None, (why, move.blocker))),
        outcome=max(move.outcome, outcome),
    )
