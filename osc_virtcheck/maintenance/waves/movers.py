"""The targets of each guest, which change when an earlier wave moves it."""

import dataclasses
import functools
from collections.abc import Callable, Sequence

from osc_virtcheck.maintenance.hosts import Hosts
from osc_virtcheck.maintenance.moves import Move
from osc_virtcheck.maintenance.packing.candidates import Candidate, Cost
from osc_virtcheck.maintenance.packing.finder import (
    CandidateFinder,
    slot_costs,
)
from osc_virtcheck.maintenance.targets import GuestClass, Rank, Targets
from osc_virtcheck.scheduler.filters.filters import Filter
from osc_virtcheck.scheduler.host_state import HostState
from osc_virtcheck.scheduler.move.check import MoveChecker, TargetRules
from osc_virtcheck.scheduler.move.guests import Guest

# Whether a filter cannot tell, the CPU may not suit, and the zone changes.
_Risks = tuple[bool, ...]
_ANY = (True,) * 3


@dataclasses.dataclass(frozen=True, eq=False)
class TargetSet:
    """Guests that share one of these fit the same hosts in the same way.

    Only their server groups can differ.
    """

    finder: CandidateFinder
    limits: tuple[Filter, ...]
    # Equal sets are one object.
    hosts: frozenset[HostState]

    def on(self, target: HostState) -> Sequence[Candidate]:
        return self.finder.with_slots(target, self.limits)


@dataclasses.dataclass(frozen=True, eq=False, slots=True)
class Mover:
    """A guest on a host that has yet to be emptied."""

    # With no target yet.
    move: Move
    source: HostState
    rules: TargetRules
    guest_class: GuestClass
    # What the source gets back.
    held: tuple[Cost, ...]
    # The risks that its first move cannot avoid.
    risks: _Risks
    # The targets with no other risks, and all targets.
    safe: TargetSet
    every: TargetSet

    @property
    def guest(self) -> Guest:
        return self.move.check.guest

    def targets(self, *, with_risks: bool) -> TargetSet:
        return self.every if with_risks else self.safe


class Movers:
    def __init__(self, checker: MoveChecker, targets: Targets) -> None:
        self._checker, self._targets = checker, targets
        self._sets: dict[frozenset[HostState], frozenset[HostState]] = {}
        self._target_sets: dict[object, TargetSet] = {}
        self._target_set = functools.cache(self._new_target_set)
        self._hosts = functools.cache(self._new_hosts)

    def before_waves(self, move: Move, rules: TargetRules) -> Mover:
        guest, guest_class = move.check.guest, self._targets.for_move(rules)
        source = guest.source
        held = tuple((key, n, 0) for key, n in guest.held.items())
        held += slot_costs(guest_class.candidates.limits, source)
        best = next(h for h in guest_class.hosts_with_room if h is not source)
        risks = _risks(guest_class.rank(best))
        return self._mover(move, source, rules, held, risks)

    def after(self, mover: Mover, candidate: Candidate) -> Mover:
        """Its next move starts from that host's CPU, QEMU and storage."""
        host = candidate.target
        rules = self._checker.onward(mover.guest, mover.rules, host)
        # The disk is likely to stay in its pool when the guest moves on.
        pools = {each.key for each in candidate.allocation if each.pool}
        held = tuple(cost for cost in candidate.costs if cost[0] not in pools)
        return self._mover(mover.move, host, rules, held, mover.risks)

    def _mover(
        self,
        move: Move,
        host: HostState,
        rules: TargetRules,
        held: tuple[Cost, ...],
        risks: _Risks,
    ) -> Mover:
        guest_class = self._targets.for_move(rules)
        safe = self._target_set(guest_class, risks)
        every = self._target_set(guest_class, _ANY)
        return Mover(move, host, rules, guest_class, held, risks, safe, every)

    def _new_target_set(self, guest: GuestClass, risks: _Risks) -> TargetSet:
        hosts = self._hosts(guest.hosts_with_room, guest.rank, risks)
        finder, limits = (
            guest.candidates.finder,
            guest.candidates.shared_limits,
        )
        key = finder, hosts, *(t.slots and t.slots.key for t in limits)
        found = TargetSet(finder, limits, hosts)
        return self._target_sets.setdefault(key, found)

    def _new_hosts(
        self, hosts: Hosts, rank: Callable[[HostState], Rank], risks: _Risks
    ) -> frozenset[HostState]:
        found = frozenset(
            host
            for host in hosts
            if risks == _ANY
            or all(map(bool.__le__, _risks(rank(host)), risks))
        )
        return self._sets.setdefault(found, found)


def _risks(rank: Rank) -> _Risks:
    return rank.is_undecided, rank.cpu > 0, rank.other_zone
