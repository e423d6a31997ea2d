"""Where a guest may go from the host that it is on by then."""

import dataclasses
import functools
from collections.abc import Callable, Sequence

from osc_virtcheck.maintenance.hosts import Hosts
from osc_virtcheck.maintenance.packing.candidates import Candidate, Cost
from osc_virtcheck.maintenance.packing.finder import (
    CandidateFinder,
    slot_costs,
)
from osc_virtcheck.maintenance.targets import Kind, Rank, Targets
from osc_virtcheck.scheduler.filters.filters import Filter
from osc_virtcheck.scheduler.host_state import HostState
from osc_virtcheck.scheduler.move.check import MoveChecker, TargetRules
from osc_virtcheck.scheduler.move.guests import Guest

# Whether a filter cannot tell, the CPU may not suit, and the zone changes.
_Risks = tuple[bool, ...]
_ANY = (True,) * 3


@dataclasses.dataclass(frozen=True, eq=False)
class Choice:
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

    guest: Guest
    source: HostState
    rules: TargetRules
    kind: Kind
    # What the source gets back.
    held: tuple[Cost, ...]
    # Those that its first move cannot avoid.
    risks: _Risks
    safe: Choice
    # With targets that have other risks too.
    every: Choice

    def choice(self, *, with_risks: bool) -> Choice:
        return self.every if with_risks else self.safe


class Movers:
    def __init__(self, checker: MoveChecker, targets: Targets) -> None:
        self._checker, self._targets = checker, targets
        self._sets: dict[frozenset[HostState], frozenset[HostState]] = {}
        self._choices: dict[object, Choice] = {}
        self._choice = functools.cache(self._new_choice)
        self._hosts = functools.cache(self._new_hosts)

    def at_first(self, guest: Guest, rules: TargetRules) -> Mover:
        source, kind = guest.source, self._targets.for_move(rules)
        held = tuple(
            Cost(key, amount, 0) for key, amount in guest.held.items()
        )
        held += slot_costs(kind.candidates.limits, source)
        best = next(h for h in kind.hosts_with_room if h is not source)
        return self._mover(guest, source, rules, held, _risks(kind.rank(best)))

    def after(self, mover: Mover, candidate: Candidate) -> Mover:
        """Its next move starts from that host's CPU, QEMU and storage."""
        guest, host = mover.guest, candidate.target
        rules = self._checker.onward(guest, mover.rules, host)
        # The disk is likely to stay in its pool when the guest moves on.
        pools = {each.key for each in candidate.allocation if each.pool}
        held = tuple(cost for cost in candidate.costs if cost.key not in pools)
        return self._mover(guest, host, rules, held, mover.risks)

    def _mover(
        self,
        guest: Guest,
        source: HostState,
        rules: TargetRules,
        held: tuple[Cost, ...],
        risks: _Risks,
    ) -> Mover:
        kind = self._targets.for_move(rules)
        safe, every = self._choice(kind, risks), self._choice(kind, _ANY)
        return Mover(guest, source, rules, kind, held, risks, safe, every)

    def _new_choice(self, kind: Kind, risks: _Risks) -> Choice:
        hosts = self._hosts(kind.hosts_with_room, kind.rank, risks)
        finder, limits = kind.candidates.finder, kind.candidates.shared_limits
        key = finder, hosts, *(t.slots and t.slots.key for t in limits)
        return self._choices.setdefault(key, Choice(finder, limits, hosts))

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
