"""One wave: hosts that are out together, and a target for each guest."""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence

from osc_virtcheck.maintenance.packing import search
from osc_virtcheck.maintenance.packing.candidates import Candidate, Claims
from osc_virtcheck.maintenance.packing.finder import with_slots
from osc_virtcheck.maintenance.waves.movers import Mover
from osc_virtcheck.scheduler.host_state import HostState

# What it takes to place one guest by first fit, and to repack a wave.
_STEPS_PER_GUEST = 100
_STEPS_PER_PACKING = 100_000

_Hosts = frozenset[HostState]


@dataclasses.dataclass
class Budget:
    steps: int


@dataclasses.dataclass(frozen=True)
class Rules:
    # Whether a guest stays off the hosts that others still depend on, such as
    # those with the newest CPU or with a GPU.
    keeps_room: bool = False
    with_risks: bool = False


class _Queue:
    """The candidates that were not yet found full, the best first."""

    def __init__(self, candidates: Iterator[Candidate]) -> None:
        self.front: list[Candidate] = []
        self._rest = candidates

    def first(self) -> Candidate | None:
        if not self.front:
            self.front += itertools.islice(self._rest, 1)
        return self.front[-1] if self.front else None


class Wave:
    """Adds to ``claims``. A lower place makes a host a better target."""

    def __init__(
        self,
        claims: Claims,
        places: Mapping[HostState, int],
        rules: Rules,
        budget: Budget,
    ) -> None:
        self.hosts: set[HostState] = set()
        self.moves: dict[Mover, Candidate] = {}
        self.rules = rules
        self._claims, self._budget = claims, budget
        self._arrivals = collections.defaultdict[HostState, list[Mover]](list)
        self._queues: dict[Hashable, _Queue] = {}
        # The targets of the guests that have to wait for a later wave.
        self._kept: dict[_Hosts, None] = {}
        self._in_order = functools.cache(
            lambda hosts: sorted(hosts, key=places.__getitem__)
        )
        self._is_within = functools.cache(frozenset.issubset)
        self._closed = functools.lru_cache(self._find_closed)

    def add(self, host: HostState, movers: Sequence[Mover]) -> None:
        """Add a host, if its guests and those sent to it fit elsewhere."""
        self.hosts.add(host)
        if not (
            self._first_fit([*movers, *self._arrivals[host]], host)
            or self._pack(movers)
        ):
            self.hosts.remove(host)
            if self.rules.keeps_room:
                self._kept.update((mover.safe.hosts, None) for mover in movers)
                self._closed.cache_clear()

    def _first_fit(self, movers: list[Mover], host: HostState) -> bool:
        claims, chosen = self._claims, {}
        passed: list[tuple[_Queue, Candidate]] = []
        self._release(movers)
        for mover in sorted(movers, key=_hardest_first):
            found = self._first_candidate(mover, passed)
            if not found:
                break
            claims.claim(found.costs)
            chosen[mover] = found
        self._budget.steps -= _STEPS_PER_GUEST * (1 + len(chosen))
        if len(chosen) == len(movers):
            self._record(chosen)
            return True

        for candidate in chosen.values():
            claims.claim(candidate.costs, -1)
        self._release(movers, undo=True)
        for queue, found in reversed(passed):
            is_out = found.target in self.hosts and found.target is not host
            if not is_out and claims.allows(found.costs):
                queue.front.append(found)
        return False

    def _first_candidate(
        self, mover: Mover, passed: list[tuple[_Queue, Candidate]]
    ) -> Candidate | None:
        """Add to ``passed`` the candidates that turn out to be full."""
        queue = self._queue(mover)
        limits = mover.guest_class.candidates.group_limits
        allows, for_other_groups = self._claims.allows, []
        while found := queue.first():
            if found.target in self.hosts or not allows(found.costs):
                passed.append((queue, queue.front.pop()))
                continue
            (found,) = with_slots([found], limits)
            if not limits or allows(found.costs):
                break
            for_other_groups.append(queue.front.pop())
        queue.front += reversed(for_other_groups)
        return found

    @property
    def _must_not_pack(self) -> bool:
        """A first host is always tried, or it could wrongly be called full."""
        return self._budget.steps < 0 and len(self.hosts) > 1

    def _pack(self, added: Sequence[Mover]) -> bool:
        """Place all guests of the wave again, with the full search."""
        if self._must_not_pack:
            return False
        movers = sorted([*self.moves, *added], key=_hardest_first)
        classes = collections.defaultdict(list)
        for mover in movers:
            limits = mover.guest_class.candidates.group_limits
            classes[self._key(mover), limits].append(mover)
        self._budget.steps -= _STEPS_PER_GUEST * sum(
            len(alike) + len(alike[0].safe.hosts) for alike in classes.values()
        )
        if self._must_not_pack:
            return False
        self._release(movers)
        guests = []
        for (_, limits), alike in classes.items():
            found = (
                with_slots([each], limits)[0]
                for each in self._candidates(alike[0])
                if each.target not in self.hosts
            )
            guests += [self._claims.remaining(found)] * len(alike)
        steps = (
            _STEPS_PER_PACKING if len(self.hosts) > 1 else search.STEPS // 10
        )
        packing = search.pack(guests, steps=steps, all_or_none=True)
        self._budget.steps -= packing.steps
        if packing.stranded:
            self._release(movers, undo=True)
            return False
        self._arrivals.clear()
        self._queues.clear()
        chosen = filter(None, packing.candidates)
        self._record(
            dict(zip(itertools.chain(*classes.values()), chosen, strict=True))
        )
        for candidate in self.moves.values():
            self._claims.claim(candidate.costs)
        return True

    def _release(self, movers: Iterable[Mover], *, undo: bool = False) -> None:
        for mover in filter(self.moves.__contains__, movers):
            self._claims.claim(self.moves[mover].costs, 1 if undo else -1)

    def _record(self, chosen: Mapping[Mover, Candidate]) -> None:
        self.moves.update(chosen)
        for mover, candidate in chosen.items():
            self._arrivals[candidate.target].append(mover)

    def _key(self, mover: Mover) -> Hashable:
        """Return what guests with the same candidates have in common."""
        if self.rules.with_risks:
            return mover.every, mover.guest_class.rank
        return mover.safe, *self._closed(mover.source, mover.safe.hosts)

    def _queue(self, mover: Mover) -> _Queue:
        if (key := self._key(mover)) not in self._queues:
            self._queues[key] = _Queue(self._candidates(mover))
        return self._queues[key]

    def _find_closed(self, source: HostState, own: _Hosts) -> list[_Hosts]:
        """Return the sets of hosts that are kept for other guests."""
        return [
            hosts
            for hosts in self._kept
            if source not in hosts and not self._is_within(own, hosts)
        ]

    def _candidates(self, mover: Mover) -> Iterator[Candidate]:
        targets = mover.targets(with_risks=self.rules.with_risks)
        hosts: Iterable[HostState] = self._in_order(targets.hosts)
        if self.rules.with_risks:
            hosts = sorted(hosts, key=mover.guest_class.rank)
        for closed in self._closed(mover.source, mover.safe.hosts):
            hosts = itertools.filterfalse(closed.__contains__, hosts)
        return itertools.chain.from_iterable(map(targets.on, hosts))


def _hardest_first(mover: Mover) -> tuple[int, int]:
    return len(mover.safe.hosts), -mover.guest_class.memory_mib
