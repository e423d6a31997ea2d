"""Packs guests into hosts, and proves how many must be left out.

This is bin packing in several dimensions, for which no quick method is
exact. First fit settles nearly every case, counting settles most others,
and the rest get an exhaustive search of limited length.
"""

import collections
import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from osc_virtcheck.capacity.provider_tree import ResourceKey
from osc_virtcheck.scheduler.host_state import HostState
from osc_virtcheck.scheduler.packing import Taken

# A step is one look at one candidate. These take about a fifth of a second.
STEPS = 200_000

# The search recurses once for each guest.
_MOST_GUESTS = 500


class Cost(NamedTuple):
    key: ResourceKey
    amount: int
    # What is free before any guest moves.
    free: int


class Candidate(NamedTuple):
    """An allocation candidate: it works if no other guest comes."""

    target: HostState
    costs: tuple[Cost, ...]


class Claims(collections.defaultdict[ResourceKey, int]):
    """What the guests placed so far take from each resource."""

    def __init__(self, candidates: Iterable[Candidate | None] = ()) -> None:
        super().__init__(int)
        for candidate in filter(None, candidates):
            self.claim(candidate)

    def allows(self, candidate: Candidate) -> bool:
        return all(
            self.get(key, 0) + amount <= free
            for key, amount, free in candidate.costs
        )

    def claim(self, candidate: Candidate, times: int = 1) -> None:
        for key, amount, _ in candidate.costs:
            self[key] += amount * times


@dataclasses.dataclass(frozen=True)
class Packing:
    # For each guest, in the order given.
    candidates: Sequence[Candidate | None]
    # No packing leaves out fewer.
    least_stranded: int
    steps: int = 0

    @property
    def stranded(self) -> int:
        return self.candidates.count(None)

    @property
    def taken(self) -> Taken:
        return Claims(self.candidates)


def pack(
    guests: Sequence[Iterable[Candidate]],
    without: HostState | None = None,
    steps: int = STEPS,
) -> Packing:
    """Place as many guests as can be, on any host but ``without``.

    A guest is given as its candidates, the best first. Guests of one kind
    share one object and stand together, and large ones should come first.
    """
    best = _first_fit(guests, without)
    if None not in best:
        return Packing(best, 0)

    # The kinds that found room can have candidates on every host.
    unlucky = {
        id(candidates)
        for candidates, candidate in zip(guests, best, strict=True)
        if not candidate
    }
    few = _listed(
        [candidates for candidates in guests if id(candidates) in unlucky],
        without,
    )
    if _least_stranded(few) == best.count(None):
        return Packing(best, best.count(None))

    listed = _listed(guests, without)
    least = _least_stranded(listed)
    search = _Search(listed, steps if len(guests) <= _MOST_GUESTS else 0)
    try:
        while least < best.count(None):
            if search.succeeds(least):
                best = search.chosen
            else:
                least += 1
    except _OutOfSteps:
        pass
    return Packing(best, least, search.steps)


def _listed(
    guests: Sequence[Iterable[Candidate]], without: HostState | None
) -> list[list[Candidate]]:
    kinds = {
        id(candidates): [
            candidate
            for candidate in candidates
            if candidate.target is not without
        ]
        for candidates in {
            id(candidates): candidates for candidates in guests
        }.values()
    }
    return [kinds[id(candidates)] for candidates in guests]


def _first_fit(
    guests: Sequence[Iterable[Candidate]], without: HostState | None
) -> list[Candidate | None]:
    claims = Claims()
    chosen: list[Candidate | None] = []
    for _, alike in itertools.groupby(guests, key=id):
        first, *others = alike
        # A way that one guest found full is full for the next of its kind.
        candidates = (
            candidate for candidate in first if candidate.target is not without
        )
        candidate = next(candidates, None)
        for _ in range(1 + len(others)):
            while candidate and not claims.allows(candidate):
                candidate = next(candidates, None)
            if candidate:
                claims.claim(candidate)
            chosen.append(candidate)
    return chosen


def _least_stranded(guests: Sequence[Sequence[Candidate]]) -> int:
    """Return how many guests counting alone shows to have no room."""
    counts = collections.Counter(map(id, guests))
    kinds = {id(candidates): candidates for candidates in guests}
    by_kind = sum(
        max(0, counts[key] - sum(map(_copies, candidates)))
        for key, candidates in kinds.items()
    )
    free: dict[str, dict[ResourceKey, int]] = collections.defaultdict(dict)
    needs: dict[str, list[_Need]] = collections.defaultdict(list)
    for key, candidates in kinds.items():
        for candidate in candidates:
            for cost in candidate.costs:
                free[cost.key[1]][cost.key] = cost.free
        for name, need in _needs(candidates):
            needs[name] += [need] * counts[key]
    by_class = max(
        (_excess(needs[name], list(free[name].values())) for name in needs),
        default=0,
    )
    return max(
        by_kind, by_class + sum(not candidates for candidates in guests)
    )


def _copies(candidate: Candidate) -> int:
    return min(
        (free // amount for _, amount, free in candidate.costs),
        default=_MOST_GUESTS**2,
    )


class _Need(NamedTuple):
    """The least that a guest takes of a class, whichever way it goes."""

    total: int
    from_one_resource: int


def _needs(candidates: Sequence[Candidate]) -> Iterator[tuple[str, _Need]]:
    shapes = {
        tuple((cost.key[1], cost.amount) for cost in candidate.costs)
        for candidate in candidates
    }
    for name in {name for shape in shapes for name, _ in shape}:
        amounts = [[n for of, n in shape if of == name] for shape in shapes]
        if all(amounts):
            totals, pieces = map(sum, amounts), map(max, amounts)
            yield name, _Need(min(totals), min(pieces))


def _excess(needs: Sequence[_Need], free: Sequence[int]) -> int:
    """Return how many of these needs the resources of a class cannot meet."""
    all_free = sum(free)
    sums = itertools.accumulate(sorted(need.total for need in needs))
    by_volume = sum(total > all_free for total in sums)
    by_size = max(
        sum(need.from_one_resource >= size for need in needs)
        - sum(amount // size for amount in free)
        for size in {need.from_one_resource for need in needs}
    )
    return max(by_volume, by_size)


class _OutOfSteps(Exception):
    pass


class _Search:
    """Tries every packing, depth first, but none of them twice."""

    def __init__(
        self, guests: Sequence[Sequence[Candidate]], steps: int
    ) -> None:
        self._guests = guests
        self._most_steps = steps
        self._claims = Claims()
        # The most guests that a dead end was allowed to leave out.
        self._dead_ends: dict[object, int] = {}
        self.steps = 0
        self.chosen: list[Candidate | None] = []

    def succeeds(self, spare: int, start: int = 0) -> bool:
        """Whether the guests still to place fit, but for ``spare`` of them."""
        index = len(self.chosen)
        if index == len(self._guests):
            return True
        candidates = self._guests[index]
        # The order among guests of one kind makes no difference.
        if not index or candidates is not self._guests[index - 1]:
            start = 0
        state = (
            index,
            start,
            frozenset(i for i in self._claims.items() if i[1]),
        )
        if self._dead_ends.get(state, -1) >= spare:
            return False
        self.steps += 1 + len(candidates) - start
        if self.steps > self._most_steps:
            raise _OutOfSteps

        for place in range(start, len(candidates)):
            if self._claims.allows(candidate := candidates[place]):
                self._claims.claim(candidate)
                self.chosen.append(candidate)
                if self.succeeds(spare, place):
                    return True
                self.chosen.pop()
                self._claims.claim(candidate, -1)
        if spare:
            self.chosen.append(None)
            if self.succeeds(spare - 1, len(candidates)):
                return True
            self.chosen.pop()
        self._dead_ends[state] = spare
        return False
