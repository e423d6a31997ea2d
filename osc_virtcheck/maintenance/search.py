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

from osc_virtcheck.scheduler.host_state import HostState
from osc_virtcheck.scheduler.packing import Taken
from osc_virtcheck.scheduler.providers import Account

# A step is one look at one way. These take about a fifth of a second.
STEPS = 200_000

# The search recurses once for each guest.
_MOST_GUESTS = 500


class Cost(NamedTuple):
    account: Account
    amount: int
    # What the account has before any guest moves.
    free: int


class Way(NamedTuple):
    """One way to put a guest on a host, which works if no other comes."""

    target: HostState
    costs: tuple[Cost, ...]


class Ledger(collections.defaultdict[Account, int]):
    """What the guests placed so far take from each account."""

    def __init__(self, ways: Iterable[Way | None] = ()) -> None:
        super().__init__(int)
        for way in filter(None, ways):
            self.book(way)

    def allows(self, way: Way) -> bool:
        return all(
            self.get(account, 0) + amount <= free
            for account, amount, free in way.costs
        )

    def book(self, way: Way, times: int = 1) -> None:
        for account, amount, _ in way.costs:
            self[account] += amount * times


@dataclasses.dataclass(frozen=True)
class Packing:
    # For each guest, in the order given.
    ways: Sequence[Way | None]
    # No packing leaves out fewer.
    least_stranded: int
    steps: int = 0

    @property
    def stranded(self) -> int:
        return self.ways.count(None)

    @property
    def taken(self) -> Taken:
        return Ledger(self.ways)


def pack(
    guests: Sequence[Iterable[Way]],
    without: HostState | None = None,
    steps: int = STEPS,
) -> Packing:
    """Place as many guests as can be, on any host but ``without``.

    A guest is given as its ways, the preferred first. Guests of one kind
    share one object and stand together, and large ones should come first.
    """
    best = _first_fit(guests, without)
    if None not in best:
        return Packing(best, 0)

    # The kinds that found room can have ways onto every host of a cloud.
    unlucky = {
        id(ways) for ways, way in zip(guests, best, strict=True) if not way
    }
    few = _listed([ways for ways in guests if id(ways) in unlucky], without)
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
    guests: Sequence[Iterable[Way]], without: HostState | None
) -> list[list[Way]]:
    kinds = {
        id(ways): [way for way in ways if way.target is not without]
        for ways in {id(ways): ways for ways in guests}.values()
    }
    return [kinds[id(ways)] for ways in guests]


def _first_fit(
    guests: Sequence[Iterable[Way]], without: HostState | None
) -> list[Way | None]:
    ledger = Ledger()
    chosen: list[Way | None] = []
    for _, alike in itertools.groupby(guests, key=id):
        first, *others = alike
        # A way that one guest found full is full for the next of its kind.
        ways = (way for way in first if way.target is not without)
        way = next(ways, None)
        for _ in range(1 + len(others)):
            while way and not ledger.allows(way):
                way = next(ways, None)
            if way:
                ledger.book(way)
            chosen.append(way)
    return chosen


def _least_stranded(guests: Sequence[Sequence[Way]]) -> int:
    """Return how many guests counting alone shows to have no room."""
    counts = collections.Counter(map(id, guests))
    kinds = {id(ways): ways for ways in guests}
    by_kind = sum(
        max(0, counts[key] - sum(map(_copies, ways)))
        for key, ways in kinds.items()
    )
    free: dict[str, dict[Account, int]] = collections.defaultdict(dict)
    needs: dict[str, list[_Need]] = collections.defaultdict(list)
    for key, ways in kinds.items():
        for way in ways:
            for cost in way.costs:
                free[cost.account[1]][cost.account] = cost.free
        for name, need in _needs(ways):
            needs[name] += [need] * counts[key]
    by_class = max(
        (_excess(needs[name], list(free[name].values())) for name in needs),
        default=0,
    )
    return max(by_kind, by_class + sum(not ways for ways in guests))


def _copies(way: Way) -> int:
    return min(
        (free // amount for _, amount, free in way.costs),
        default=_MOST_GUESTS**2,
    )


class _Need(NamedTuple):
    """The least that a guest takes of a class, whichever way it goes."""

    total: int
    from_one_account: int


def _needs(ways: Sequence[Way]) -> Iterator[tuple[str, _Need]]:
    shapes = {
        tuple((cost.account[1], cost.amount) for cost in way.costs)
        for way in ways
    }
    for name in {name for shape in shapes for name, _ in shape}:
        amounts = [[n for of, n in shape if of == name] for shape in shapes]
        if all(amounts):
            totals, pieces = map(sum, amounts), map(max, amounts)
            yield name, _Need(min(totals), min(pieces))


def _excess(needs: Sequence[_Need], free: Sequence[int]) -> int:
    """Return how many of these needs the accounts of a class cannot meet."""
    supply = sum(free)
    sums = itertools.accumulate(sorted(need.total for need in needs))
    by_volume = sum(total > supply for total in sums)
    by_size = max(
        sum(need.from_one_account >= size for need in needs)
        - sum(amount // size for amount in free)
        for size in {need.from_one_account for need in needs}
    )
    return max(by_volume, by_size)


class _OutOfSteps(Exception):
    pass


class _Search:
    """Tries every packing, depth first, but none of them twice."""

    def __init__(self, guests: Sequence[Sequence[Way]], steps: int) -> None:
        self._guests = guests
        self._most_steps = steps
        self._ledger = Ledger()
        # The most guests that a dead end was allowed to leave out.
        self._dead_ends: dict[object, int] = {}
        self.steps = 0
        self.chosen: list[Way | None] = []

    def succeeds(self, spare: int, start: int = 0) -> bool:
        """Whether the guests still to place fit, but for ``spare`` of them."""
        index = len(self.chosen)
        if index == len(self._guests):
            return True
        ways = self._guests[index]
        # The order among guests of one kind makes no difference.
        if not index or ways is not self._guests[index - 1]:
            start = 0
        state = (
            index,
            start,
            frozenset(i for i in self._ledger.items() if i[1]),
        )
        if self._dead_ends.get(state, -1) >= spare:
            return False
        self.steps += 1 + len(ways) - start
        if self.steps > self._most_steps:
            raise _OutOfSteps

        for place in range(start, len(ways)):
            if self._ledger.allows(way := ways[place]):
                self._ledger.book(way)
                self.chosen.append(way)
                if self.succeeds(spare, place):
                    return True
                self.chosen.pop()
                self._ledger.book(way, -1)
        if spare:
            self.chosen.append(None)
            if self.succeeds(spare - 1, len(ways)):
                return True
            self.chosen.pop()
        self._dead_ends[state] = spare
        return False
