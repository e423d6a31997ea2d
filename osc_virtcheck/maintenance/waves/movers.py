"""Where a guest may go from the host that it is on by then."""

import dataclasses
import functools
from collections.abc import Hashable

from osc_virtcheck.maintenance.packing.candidates import Candidate, Cost
from osc_virtcheck.maintenance.packing.finder import Candidates, slot_costs
from osc_virtcheck.maintenance.targets import Kind, Targets
from osc_virtcheck.scheduler.host_state import HostState
from osc_virtcheck.scheduler.move.check import MoveChecker, TargetRules
from osc_virtcheck.scheduler.move.guests import Guest

# Whether a filter cannot tell, the CPU may not suit, and the zone changes.
_Risks = tuple[bool, ...]
_ANY = (True,) * 3


@dataclasses.dataclass(frozen=True, eq=False)
class Choice:
    """Guests that share one of these fit the same hosts in the same way."""

    candidates: Candidates
    # Equal sets are one object.
    hosts: frozenset[HostState]


@dataclasses.dataclass(frozen=True, eq=False)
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
        self._choices: dict[Hashable, Choice] = {}
        self._choice = functools.cache(self._new_choice)

    def at_first(self, guest: Guest, rules: TargetRules) -> Mover:
        source, kind = guest.source, self._targets.for_move(rules)
        held = tuple(
            Cost(key, amount, 0) for key, amount in guest.held.items()
        )
        held += slot_costs(kind.candidates.limits, source)
        best = next(h for h in kind.hosts_with_room if h is not source)
        return self._mover(guest, source, rules, held, _risks(kind, best))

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
        hosts = frozenset(
            host
            for host in kind.hosts_with_room
            if risks == _ANY
            or all(map(bool.__le__, _risks(kind, host), risks))
        )
        hosts, found = self._sets.setdefault(hosts, hosts), kind.candidates
        key = (
            found.finder,
            id(hosts),
            *(t.slots and t.slots.key for t in found.limits),
        )
        return self._choices.setdefault(key, Choice(found, hosts))


def _risks(kind: Kind, host: HostState) -> _Risks:
    is_undecided, rank = kind.rank(host)
    return is_undecided, rank.cpu > 0, rank.other_zone
