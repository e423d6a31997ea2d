"""Try every packing, one host after another.

The search goes on to the next host only if the later hosts can hold all guests
that are left. So where little is free, it follows few branches.
"""

import collections
import itertools
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

from osc_virtcheck.capacity.provider_tree import ResourceKey
from osc_virtcheck.maintenance.packing import bounds
from osc_virtcheck.maintenance.packing.candidates import Candidate, Claims

# The search recurses once for each guest and twice for each host.
_MOST_DEPTH = 600

# What one candidate costs to prepare, in steps.
_PREPARATION = 100


class OutOfSteps(Exception):
    pass


class _Fields:
    """Writes several amounts into one integer, to compare them all at once.

    Add ``signs`` to a difference. If each of its bits is still set, no amount
    is negative.
    """

    def __init__(self, keys: Iterable[Hashable], most: int) -> None:
        width = most.bit_length() + 2
        self._shifts = {key: n * width for n, key in enumerate(keys)}
        self.signs = sum(1 << (n + width - 1) for n in self._shifts.values())

    def encode(self, amounts: Iterable[tuple[Hashable, int]]) -> int:
        return sum(amount << self._shifts[key] for key, amount in amounts)


class _Option(NamedTuple):
    kind: int
    cost: int
    # None leaves the guest out.
    candidate: Candidate | None
    # Whether it takes nothing that another host needs.
    is_local: bool


class _Host(NamedTuple):
    options: Sequence[_Option]
    fields: _Fields
    free: Mapping[ResourceKey, int]


class Search:
    """Guests of one kind share one object. ``steps`` counts the work done."""

    def __init__(self, guests: Sequence[Sequence[Candidate]]) -> None:
        kinds = list({id(each): each for each in guests if each}.values())
        counts = collections.Counter(map(id, guests))
        self._guests, self._kinds = guests, kinds
        self._counts = [counts[id(each)] for each in kinds]
        self.steps = _PREPARATION * sum(map(len, kinds))

        offers = collections.defaultdict(list)
        users = collections.defaultdict(set)
        for kind, candidates in enumerate(kinds):
            for candidate in candidates:
                offers[candidate.target].append((kind, candidate))
                for key, _, _ in candidate.costs:
                    users[key].add(candidate.target)
        self._shared = {key for key, hosts in users.items() if len(hosts) > 1}
        # The host with the fewest choices comes first.
        self._hosts = sorted(map(self._host, offers.values()), key=self._room)

        # A field for each class, and one that counts each kind.
        demands: list[dict[Hashable, int]] = [
            {kind: 1} | {n: d.total for n, d in bounds.demands(candidates)}
            for kind, candidates in enumerate(kinds)
        ]
        total: collections.Counter[Hashable] = collections.Counter()
        for demand, count in zip(demands, self._counts, strict=True):
            total.update({name: n * count for name, n in demand.items()})
        fields = _Fields(total, max(total.values(), default=0))
        self._signs, self._total = fields.signs, fields.encode(total.items())
        self._demands = [fields.encode(demand.items()) for demand in demands]
        # What the hosts from each one on can hold at most.
        self._capacities = [fields.signs]
        most: collections.Counter[Hashable] = collections.Counter()
        seen: set[ResourceKey] = set()
        for host in reversed(self._hosts):
            for key in host.free.keys() - seen:
                most[key[1]] += host.free[key]
            seen.update(host.free)
            for kind, _, each, _ in host.options:
                most[kind] += bounds.copies(each, len(guests)) if each else 0
            capacity = fields.encode((most & total).items())
            self._capacities.insert(0, fields.signs + capacity)

    @staticmethod
    def can_take(guests: Sequence[Sequence[Candidate]]) -> bool:
        kinds = {id(each): each for each in guests}.values()
        hosts = {each.target for kind in kinds for each in kind}
        return len(guests) + 2 * len(hosts) <= _MOST_DEPTH

    def find(self, stranded: int, steps: int) -> list[Candidate | None] | None:
        """Return a packing that leaves out at most so many, or None."""
        if not self.can_take(self._guests):
            raise OutOfSteps
        spare = stranded - (len(self._guests) - sum(self._counts))
        # The guests that are left out go to a first host, of that size.
        key = ('', '')
        options = [_Option(n, 1, None, True) for n in range(len(self._kinds))]
        self._turns = [_Host(options, _Fields([key], spare), {key: spare})]
        self._turns += self._hosts
        self._left, self._last_step = list(self._counts), self.steps + steps
        self._chosen: list[_Option] = []
        self._dead_ends: set[object] = set()
        if spare < 0 or not self._start(0, self._total):
            return None
        placed = collections.defaultdict(list)
        for option in self._chosen:
            placed[id(self._kinds[option.kind])].append(option.candidate)
        return [
            placed[id(each)].pop() if each else None for each in self._guests
        ]

    def _host(self, offers: Sequence[tuple[int, Candidate]]) -> _Host:
        free = {k: n for _, each in offers for k, _, n in each.costs}
        fields = _Fields(free, max(free.values(), default=0))
        options = [
            _Option(
                kind,
                fields.encode(cost[:2] for cost in candidate.costs),
                candidate,
                self._shared.isdisjoint(key for key, _, _ in candidate.costs),
            )
            for kind, candidate in offers
        ]
        return _Host(options, fields, free)

    def _room(self, host: _Host) -> int:
        return sum(
            bounds.copies(option.candidate, len(self._guests))
            for option in host.options
            if option.candidate
        )

    def _reach(self, options: Sequence[_Option], capacity: int) -> list[int]:
        """Return the most demand that can be met from each option on."""
        reach: list[int] = []
        for kind, alike in itertools.groupby(options[::-1], lambda o: o.kind):
            capacity += self._demands[kind] * self._left[kind]
            reach += [capacity for _ in alike]
        return reach[::-1]

    def _start(self, turn: int, demand: int) -> bool:
        """Whether the guests that are left fit the hosts from this one on."""
        if not demand:
            return True
        taken = Claims(o.candidate for o in self._chosen if not o.is_local)
        state = turn, demand, *(taken[key] for key in self._shared)
        if state in self._dead_ends:
            return False
        self._dead_ends.add(state)

        options, fields, free = self._turns[turn]
        left, demands, chosen = self._left, self._demands, self._chosen
        options = [option for option in options if left[option.kind]]
        signs, all_signs = fields.signs, self._signs
        capacity = self._capacities[turn]
        reach = self._reach(options, capacity)
        self.steps += 5 * (len(options) + 5)

        def fill(first: int, room: int, demand: int) -> bool:
            self.steps += len(options) - first + 5
            if self.steps > self._last_step:
                raise OutOfSteps
            for index in range(first, len(options)):
                kind, cost, _, _ = option = options[index]
                if (room - cost) & signs == signs and left[kind]:
                    if (reach[index] - demand) & all_signs != all_signs:
                        return False
                    left[kind] -= 1
                    chosen.append(option)
                    if fill(index, room - cost, demand - demands[kind]):
                        return True
                    chosen.pop()
                    left[kind] += 1
            if (capacity - demand) & all_signs != all_signs:
                return False
            # It never helps to leave out a guest that would still fit here.
            return not any(
                is_local and left[kind] and (room - cost) & signs == signs
                for kind, cost, _, is_local in options
            ) and self._start(turn + 1, demand)

        room = fields.encode((key, n - taken[key]) for key, n in free.items())
        return fill(0, signs + room, demand)
