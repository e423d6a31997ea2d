"""Find a request's allocation candidates on one node, and count them.

The rules are Placement's. A numbered group comes whole from one provider.
The other group takes each class from one provider, and the traits that it
requires have to be on the providers that it takes from.
"""

import collections
import dataclasses
import itertools
import types
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from osc_virtcheck.capacity.provider_tree import (
    ProviderTree,
    Resource,
    ResourceKey,
    class_order,
)
from osc_virtcheck.scheduler.request.request import Request

# What one server takes from each resource.
Allocation = Mapping[Resource, int]

# One provider's resources of the classes that a part asks for.
Offer = tuple[Resource, ...]

# What a plan has used since the facts were read; negative if it has freed.
Taken = Mapping[ResourceKey, int]
NOTHING: Taken = types.MappingProxyType({})

# How many packings of one host to try before settling for a bound.
_SEARCH_STEPS = 20_000

_COMMON_CLASSES = frozenset({'VCPU', 'PCPU', 'MEMORY_MB', 'DISK_GB'})


class _SearchTooLong(Exception):
    """The number of candidates grows exponentially with the groups."""


@dataclasses.dataclass(frozen=True)
class Part:
    """A part of a request that one provider has to give."""

    resources: tuple[tuple[str, int], ...]
    required: frozenset[str] = frozenset()
    forbidden: frozenset[str] = frozenset()
    is_numbered: bool = False

    @property
    def name(self) -> str:
        return '+'.join(name for name, _ in self.resources)

    def offers(self, tree: ProviderTree) -> list[Offer]:
        """Return the offer of each provider with the classes and traits."""
        (first, _), *others = self.resources
        offers: list[Offer] = [
            (each,)
            for each in tree.resources_of_class(first)
            if self.required <= each.traits
            and self.forbidden.isdisjoint(each.traits)
        ]
        for name, _ in others:
            found = {
                each.provider.uuid: each
                for each in tree.resources_of_class(name)
            }
            offers = [
                (*offer, found[uuid])
                for offer in offers
                if (uuid := offer[0].provider.uuid) in found
            ]
        return offers

    def copies_in(
        self, offer: Sequence[Resource], taken: Taken = NOTHING
    ) -> int:
        """Return how many times one provider can give this part."""
        counts = []
        for index, (_, amount) in enumerate(self.resources):
            each = offer[index]
            free = each.free - taken.get(each.key, 0)
            if free < amount or not each.allows(amount):
                return 0
            counts.append(free // amount)
        return min(counts)

    def copies(self, tree: ProviderTree, taken: Taken = NOTHING) -> int:
        """Return how many times a host can give this part, taken alone."""
        offers = self.offers(tree)
        # A pool counts once, however many providers report it.
        by_key = {o[0].key: self.copies_in(o, taken) for o in offers}
        return sum(by_key.values())


# Each part's offers that have room, the best first, with their copies.
_Room = Mapping[Part, Mapping[Offer, int]]


class Count(NamedTuple):
    """How many servers fit on one node."""

    at_most: int
    # False if the search for the best packing took too many steps. That needs
    # unequal request groups that compete for many providers.
    is_exact: bool = True


class _Slot(NamedTuple):
    """One part's turn in the search for candidates."""

    part: Part
    offers: Sequence[Offer]
    # Whether the next part is an equal one.
    is_repeated: bool
    is_isolated: bool
    # The traits that later parts can still bring to the unnumbered group.
    traits_ahead: frozenset[str]


def claim(taken: Taken, allocation: Allocation, times: int = 1) -> Taken:
    """Return what is taken once this allocation is made too."""
    after = dict(taken)
    for each, amount in allocation.items():
        after[each.key] = after.get(each.key, 0) + amount * times
    return after


class Packer:
    """Packs one request, which Placement has to accept, into any tree."""

    def __init__(self, request: Request) -> None:
        self.request = request
        parts = []
        self._required: frozenset[str] = frozenset()
        for group in request.groups:
            if group.suffix:
                parts.append(
                    Part(
                        group.resources, group.required, group.forbidden, True
                    )
                )
                continue
            self._required = group.required
            parts += [
                Part((resource,), forbidden=group.forbidden)
                for resource in group.resources
            ]
        self._repeats = collections.Counter(sorted(parts, key=_scarce_first))
        # Equal parts are next to each other.
        self.parts = tuple(self._repeats.elements())
        numbered = [part for part in parts if part.is_numbered]
        isolates = request.group_policy == 'isolate' and len(numbered) > 1
        self._isolated = frozenset(numbered if isolates else ())
        classes = sum(len(part.resources) for part in self._repeats)
        shares_class = classes > len(request.totals)
        self._unequal_parts_compete = shares_class or len(self._isolated) > 1
        has_repeats = len(parts) > len(self._repeats)
        self._parts_compete = self._unequal_parts_compete or has_repeats
        self._loose_classes = [p.name for p in parts if not p.is_numbered]
        # False if the parts are independent on every host.
        self.parts_can_interfere = self._parts_compete or bool(self._required)

    def count(self, tree: ProviderTree) -> Count:
        room = self._room(tree)
        bound = self._bound(tree, room)
        needs_search = self._unequal_parts_compete or self._traits_bind(tree)
        if not (bound and needs_search):
            return Count(bound)
        try:
            return Count(_best_packing(self._allocations(room), bound))
        except _SearchTooLong:
            return Count(bound, is_exact=False)

    def candidates(
        self, tree: ProviderTree, most: int
    ) -> tuple[list[Allocation], bool]:
        """Return some candidates, the best first, and whether that is all."""
        room = self._room(tree)
        if not self._bound(tree, room):
            return [], True
        # Most requests have only one way to fit, and need no search.
        if self.parts_are_independent(tree) and all(
            len(offers) == 1 for offers in room.values()
        ):
            only = {
                each: amount
                for part, (offer,) in room.items()
                for each, (_, amount) in zip(
                    offer, part.resources, strict=True
                )
            }
            return [only], most > 1
        found = []
        try:
            for candidate in self._allocations(room):
                found.append(candidate)
                if len(found) == most:
                    return found, False
        except _SearchTooLong:
            return found, False
        return found, True

    def parts_are_independent(self, tree: ProviderTree) -> bool:
        """Whether the scarcest part alone decides how many servers fit."""
        return not (self._parts_compete or self._traits_bind(tree))

    def _traits_bind(self, tree: ProviderTree) -> bool:
        """Whether the unnumbered group's traits can rule out a candidate."""
        missing = self._required
        for name in self._loose_classes:
            if not missing:
                break
            if len(resources := tree.resources_of_class(name)) == 1:
                missing -= resources[0].traits
        return bool(missing)

    def _room(self, tree: ProviderTree) -> _Room:
        return {part: _best_first(part, tree) for part in self._repeats}

    def _per_server(self, part: Part, offer: Offer) -> int:
        """Return how many times one server can take a part from a provider."""
        if part in self._isolated:
            return 1
        return min(
            min(each.free, each.max_unit) // amount
            for each, (_, amount) in zip(offer, part.resources, strict=True)
        )

    def _bound(self, tree: ProviderTree, room: _Room) -> int:
        """Return an upper bound, which is exact if no search is needed."""
        request, traits = self.request, tree.root_traits
        if request.root_required - traits or request.root_forbidden & traits:
            return 0
        bounds = []
        for part, times in self._repeats.items():
            # A pool counts once, however many providers report it.
            copies = {o[0].key: n for o, n in room[part].items()}
            bounds.append(sum(copies.values()) // times)
            if times > 1:
                limits = [
                    (n, self._per_server(part, offer))
                    for offer, n in room[part].items()
                ]
                bounds.append(_spread(limits, times))
        if self._unequal_parts_compete and all(bounds):
            bounds += self._joint_bounds(room)
        return min(bounds)

    def _joint_bounds(self, room: _Room) -> Iterator[int]:
        """Yield bounds for the parts that only a set of providers can give."""
        sources = {
            part: frozenset(offer[0].provider.uuid for offer in offers)
            for part, offers in room.items()
        }
        for uuids in {frozenset().union(*sources.values()), *sources.values()}:
            rivals = [part for part in self.parts if sources[part] <= uuids]
            isolated = [part for part in rivals if part in self._isolated]
            if len(isolated) > len(uuids):
                yield 0
            offered = {r for p in set(rivals) for o in room[p] for r in o}
            for name in {each.resource_class for each in offered}:
                free = [r.free for r in offered if r.resource_class == name]
                yield sum(free) // sum(_amounts(rivals, name))
                if amounts := _amounts(isolated, name):
                    least = min(amounts)
                    limits = [(n // least, 1) for n in free]
                    yield _spread(limits, len(amounts))

    def _allocations(self, room: _Room) -> Iterator[Allocation]:
        """Yield the candidates, but only one order of equal parts."""
        slots = self._slots(room)
        steps = itertools.count()

        def extend(
            depth: int,
            start: int,
            so_far: Allocation,
            closed: frozenset[str],
            missing: frozenset[str],
        ) -> Iterator[Allocation]:
            if next(steps) > _SEARCH_STEPS:
                raise _SearchTooLong
            if depth == len(slots):
                yield so_far
                return
            part, offers, is_repeated, is_isolated, traits_ahead = slots[depth]
            for index, offer in enumerate(offers[start:], start):
                uuid = offer[0].provider.uuid
                if is_isolated and uuid in closed:
                    continue
                lacks = missing
                if not part.is_numbered:
                    lacks -= offer[0].traits
                if lacks <= traits_ahead and (
                    grown := _grown(so_far, part, offer)
                ):
                    yield from extend(
                        depth + 1,
                        index if is_repeated else 0,
                        grown,
                        closed | {uuid} if is_isolated else closed,
                        lacks,
                    )

        return extend(0, 0, {}, frozenset(), self._required)

    def _slots(self, room: _Room) -> list[_Slot]:
        slots = []
        traits: frozenset[str] = frozenset()
        for part, times in reversed(self._repeats.items()):
            offers = list(room[part])
            is_isolated = part in self._isolated
            # Equal parts take offers in order, so each has to leave enough of
            # them for the rest. The offers from ``end`` on hold ``held``.
            end, held = len(offers), 0
            for left in range(1, times + 1):
                while end and held < left:
                    end -= 1
                    held += self._per_server(part, offers[end])
                usable = offers[: end + 1]
                slot = _Slot(part, usable, left > 1, is_isolated, traits)
                slots.append(slot)
            if not part.is_numbered:
                traits = traits.union(*(offer[0].traits for offer in offers))
        return slots[::-1]


def _scarce_first(part: Part) -> tuple[bool, tuple[int, str]]:
    name = part.resources[0][0]
    return name in _COMMON_CLASSES, class_order(name)


def _best_first(part: Part, tree: ProviderTree) -> dict[Offer, int]:
    """Return the offers with room. A pool, which others need, comes last."""
    found = [(o, n) for o in part.offers(tree) if (n := part.copies_in(o))]
    found.sort(key=lambda each: (each[0][0].pool is not None, -each[1]))
    return dict(found)


def _amounts(parts: Iterable[Part], resource_class: str) -> list[int]:
    return [n for p in parts for c, n in p.resources if c == resource_class]


def _spread(limits: Sequence[tuple[int, int]], times: int) -> int:
    """Return how many servers can each take a part this many times.

    The limits are each provider's copies, in all and for one server.
    """
    servers = sum(copies for copies, _ in limits) // times
    while True:
        usable = sum(min(copies, each * servers) for copies, each in limits)
        if usable >= servers * times:
            return servers
        servers = usable // times


def _grown(so_far: Allocation, part: Part, offer: Offer) -> Allocation | None:
    """Add a part. Parts on one provider merge, and max_unit limits the sum."""
    added = {}
    for index, (_, amount) in enumerate(part.resources):
        each = offer[index]
        added[each] = total = so_far.get(each, 0) + amount
        if total > each.free or total > each.max_unit:
            return None
    return {**so_far, **added}


def _best_packing(candidates: Iterable[Allocation], bound: int) -> int:
    """Return the most servers that fit, trying every mix of candidates."""
    free: dict[ResourceKey, int] = {}
    distinct = set()
    for candidate in candidates:
        free.update({each.key: each.free for each in candidate})
        amounts = claim(NOTHING, candidate).items()
        if all(n * bound <= free[key] for key, n in amounts):
            return bound
        if all(n <= free[key] for key, n in amounts):
            distinct.add(frozenset(amounts))
        # The second server alone takes a step for each pair of them.
        if len(distinct) ** 2 > _SEARCH_STEPS:
            raise _SearchTooLong

    # A state is one integer, with a field for what is free of each resource.
    # Taking too much clears the field's top bit.
    width = max(free.values(), default=0).bit_length() + 1
    units = {key: 1 << (width * index) for index, key in enumerate(free)}
    tops = sum(units.values()) << (width - 1)
    costs = [sum(units[key] * n for key, n in each) for each in distinct]
    states = {tops + sum(units[key] * n for key, n in free.items())}
    steps = 0
    for servers in range(bound):
        steps += len(states) * len(costs)
        if steps > _SEARCH_STEPS:
            raise _SearchTooLong
        after = {state - cost for state in states for cost in costs}
        if not (states := {state for state in after if state & tops == tops}):
            return servers
    return bound
