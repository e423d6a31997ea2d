"""Where a guest may go from the host that it is on by then."""

import dataclasses
import functools
from collections.abc import Hashable

from osc_virtcheck.maintenance.guests import Guest
from osc_virtcheck.maintenance.packing.candidates import Candidate, Cost
from osc_virtcheck.maintenance.packing.finder import Candidates, slot_costs
from osc_virtcheck.maintenance.targets import Kind, Targets
from osc_virtcheck.scheduler.host_state import HostState

# Whether a filter cannot tell, the CPU may not suit, the zone changes, and
# the disk pool changes.
_Risks = tuple[bool, ...]
_ANY = (True,) * 4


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
    def __init__(self, targets: Targets) -> None:
        self._targets = targets
        self._sets: dict[frozenset[HostState], frozenset[HostState]] = {}
        self._choices: dict[Hashable, Choice] = {}
        self._choice = functools.cache(self._new_choice)

    def at_first(self, guest: Guest, kind: Kind) -> Mover:
        source = guest.source
        held = tuple(
            Cost(key, amount, 0) for key, amount in guest.held.items()
        )
        held += slot_costs(kind.candidates.limits, source)
        best = next(h for h in kind.hosts_with_room if h is not source)
        return self._mover(guest, source, kind, held, _risks(kind, best))

    def after(self, mover: Mover, candidate: Candidate) -> Mover:
        """Its next move starts from that host's CPU and QEMU."""
        guest, host = mover.guest, candidate.target
        kind = self._targets.kind(mover.kind.chain, guest.move_from(host))
        # The disk is likely to stay in its pool when the guest moves on.
        pools = {each.key for each in candidate.allocation if each.pool}
        held = tuple(cost for cost in candidate.costs if cost.key not in pools)
        return self._mover(guest, host, kind, held, mover.risks)

    def _mover(
        self,
        guest: Guest,
        source: HostState,
        kind: Kind,
        held: tuple[Cost, ...],
        risks: _Risks,
    ) -> Mover:
        safe, every = self._choice(kind, risks), self._choice(kind, _ANY)
        return Mover(guest, source, kind, held, risks, safe, every)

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
    return is_undecided, rank.cpu > 0, rank.other_zone, rank.other_pool
