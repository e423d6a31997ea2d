"""A row for each host: its wave and moves, or its blocker."""

import collections
import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence, Set

import msgspec

from osc_virtcheck import wording
from osc_virtcheck.maintenance import moves
from osc_virtcheck.maintenance.moves import Move
from osc_virtcheck.maintenance.packing import search as packing
from osc_virtcheck.maintenance.packing.candidates import Candidate, Claims
from osc_virtcheck.maintenance.packing.finder import Candidates
from osc_virtcheck.maintenance.targets import Targets
from osc_virtcheck.maintenance.waves.movers import Mover, Movers
from osc_virtcheck.maintenance.waves.search import (
    Limits,
    Plan,
    Progress,
    Search,
)
from osc_virtcheck.maintenance.waves.wave import Wave
from osc_virtcheck.model import selection
from osc_virtcheck.model.answer import Outcome
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.snapshot import Snapshot
from osc_virtcheck.scheduler.host_state import HostState
from osc_virtcheck.scheduler.move import guests
from osc_virtcheck.scheduler.move.check import MoveChecker
from osc_virtcheck.scheduler.move.guests import Guest
from osc_virtcheck.scheduler.site import Scheduler

_PROOF_STEPS = 100_000
_SPLIT_GROUP = (
    'its affinity group is on several hosts; bring it together first'
)
_RENAMED = 'its compute service has several nodes; delete the old ones'


@dataclasses.dataclass(frozen=True)
class Row:
    node: ComputeNode
    zone: str | None
    outcome: Outcome
    # None if the host cannot be emptied.
    wave: int | None = None
    moves: Sequence[Move] = ()
    blocker: str | None = None
    # Of the whole plan.
    lower_bound: int = 0


class Planner:
    """``states`` has the sources and the targets, by node ID."""

    def __init__(
        self,
        snapshot: Snapshot,
        states: Mapping[str, HostState],
        progress: Progress,
        *,
        cross_zone: bool,
        needs_proven_storage: bool,
    ) -> None:
        self._snapshot, self._states = snapshot, states
        self._progress = progress
        # A libvirt service that was renamed has two nodes, but is one machine.
        counts = collections.Counter(
            s.node.service_host for s in states.values() if s.node.is_qemu
        )
        self._renamed = {
            s for s in states.values() if counts[s.node.service_host] > 1
        }
        usable = [s for s in states.values() if s not in self._renamed]
        # A probe shows the claims of today's guests, which the waves move.
        self._scheduler = Scheduler(snapshot, with_claims=False)
        self._checker = MoveChecker(
            self._scheduler,
            cross_zone=cross_zone,
            needs_proven_storage=needs_proven_storage,
        )
        self._targets = Targets(
            usable,
            self._scheduler,
            when_empty=True,
            is_partial=bool(self._renamed),
        )
        self._movers = Movers(self._checker, self._targets)
        self._blockers = moves.Blockers()

    def rows(
        self,
        sources: Sequence[ComputeNode],
        doubts: Mapping[str, str],
        limits: Limits,
        patched: Set[str],
    ) -> list[Row]:
        """``doubts`` says, by its ID, why a node cannot be planned."""
        ready, blocked = self._prepare(sources)
        rows = {
            host: self._blocked(host, some) for host, some in blocked.items()
        }
        for host in ready.keys() - blocked.keys():
            why = _RENAMED if host in self._renamed else None
            if why := why or doubts.get(host.node.id):
                rows[host] = self._row(host, Outcome.UNSETTLED, blocker=why)
        planned = {
            host: some for host, some in ready.items() if host not in rows
        }
        zones = {h: self._scheduler.zone_of(h.node) for h in planned}
        targets = list(self._states.values())
        search = Search(planned, targets, self._movers, limits, zones, patched)
        plan = search.best(self._progress)
        later: dict[Guest, tuple[str, ...]] = {}
        for number, wave in reversed(list(enumerate(plan.waves, 1))):
            rows.update(self._wave_rows(number, wave, later))
            for mover, candidate in wave.moves.items():
                target = candidate.target.node.service_host
                later[mover.guest] = (target, *later.get(mover.guest, ()))
        remaining = functools.cache(plan.claims.remaining)
        for host in plan.left:
            left = self._stranded(
                host, plan, remaining, host in search.never_empty
            )
            rows[host] = self._blocked(host, list(left))
        found = (
            dataclasses.replace(rows[host], lower_bound=plan.lower_bound)
            for host in ready
        )
        return sorted(found, key=lambda row: (row.wave is None, row.wave))

    def _prepare(
        self, sources: Sequence[ComputeNode]
    ) -> tuple[dict[HostState, list[Mover]], dict[HostState, list[Move]]]:
        """Return by host the guests that can move, and those that cannot."""
        ready: dict[HostState, list[Mover]] = {
            self._states[node.id]: [] for node in sources
        }
        blocked = collections.defaultdict(list)
        total = sum(len(self._snapshot.servers_on(node)) for node in sources)
        with self._progress('Filtering hosts', total) as advance:
            for guest in guests.on_hosts(self._snapshot, list(ready)):
                move = self._first_move(guest)
                if move.check.rules and not move.blocker:
                    mover = self._movers.before_waves(move, move.check.rules)
                    ready[guest.source].append(mover)
                else:
                    blocked[guest.source].append(move)
                advance(1)
        return ready, blocked

    def _first_move(self, guest: Guest) -> Move:
        move, source = moves.choose_method(guest, self._checker), guest.source
        if not move.check.rules:
            return move
        guest_class = self._targets.for_move(move.check.rules)
        if not guest_class.hosts_with_room.has_other_than(source):
            return self._blockers.add(
                move, guest_class, Claims(), is_proven=True, source=source
            )
        if guest.group and guest.group.policy == 'affinity':
            # It has a target only because the group is on two hosts.
            return moves.with_blocker(move, _SPLIT_GROUP, is_certain=False)
        return move

    def _wave_rows(
        self, number: int, wave: Wave, later: Mapping[Guest, Sequence[str]]
    ) -> Iterator[tuple[HostState, Row]]:
        """``later`` has the targets of each guest in the waves to come."""
        made: dict[HostState, list[Move]] = {host: [] for host in wave.hosts}
        for mover, candidate in wave.moves.items():
            move = msgspec.structs.replace(
                mover.move,
                source=mover.source.node,
                later_hosts=later.get(mover.guest, ()),
            )
            move = moves.with_target(move, mover.guest_class, candidate)
            made[mover.source].append(move)
        for host, some in made.items():
            some.sort(
                key=lambda m: (selection.natural(m.server.label), m.server.id)
            )
            outcome = max((m.outcome for m in some), default=Outcome.CLEAR)
            row = self._row(host, outcome)
            yield host, dataclasses.replace(row, wave=number, moves=some)

    def _stranded(
        self,
        host: HostState,
        plan: Plan,
        remaining: Callable[[Candidates], list[Candidate]],
        is_proven: bool,
    ) -> Iterator[Move]:
        """Yield the guests that stay if it is drained after the last wave."""
        left = plan.left[host]
        movers = sorted(left, key=lambda mover: -mover.guest_class.memory_mib)
        classes = [remaining(mover.guest_class.candidates) for mover in movers]
        found = packing.pack(
            classes, host, 0 if plan.waves else _PROOF_STEPS, all_or_none=True
        )
        # With no wave at all, no other order of the hosts could have helped.
        if found.least_stranded and not plan.waves:
            is_proven |= all(mover.guest_class.is_certain for mover in movers)
        taken = Claims(found.candidates, plan.claims)
        for mover, candidate in zip(movers, found.candidates, strict=True):
            if not candidate:
                yield self._blockers.add(
                    mover.move,
                    mover.guest_class,
                    taken,
                    is_proven=is_proven,
                    source=host,
                )

    def _blocked(self, host: HostState, left: Sequence[Move]) -> Row:
        """Name the most certain cause, and the guests that have it."""
        worst = max(left, key=lambda move: move.outcome, default=None)
        if worst is None:
            why = 'the search found no wave for it'
            return self._row(host, Outcome.UNSETTLED, why)
        names = (m.server.label for m in left if m.blocker == worst.blocker)
        why = f'{wording.some(names, most=2)}: {worst.blocker}'
        return self._row(host, worst.outcome, why)

    def _row(
        self, host: HostState, outcome: Outcome, blocker: str | None = None
    ) -> Row:
        zone = self._scheduler.zone_of(host.node)
        return Row(host.node, zone, outcome, blocker=blocker)
