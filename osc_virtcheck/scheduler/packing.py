"""Find a request's allocation candidates on one node, and count them.

The rules are Placement's. A numbered group comes whole from one provider.
The other group takes each class from one provider, and the traits that it
requires have to be on the providers that it takes from.
"""

import collections
import dataclasses
import itertools
import types
from collections.abc import Iterator, Mapping, Sequence

from osc_virtcheck.capacity.provider_tree import (
    ProviderTree,
    Resource,
    ResourceKey,
    class_order,
)
from osc_virtcheck.scheduler.request import Request

# What one server takes from each resource.
Allocation = Mapping[Resource, int]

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

    def offers(self, tree: ProviderTree) -> list[tuple[Resource, ...]]:
        """Return what each provider with these classes and traits has."""
        (first, _), *others = self.resources
        offers = []
        for head in tree.of_class(first):
            if (
                self.required <= head.traits
                and not self.forbidden & head.traits
            ):
                rest = [
                    each
                    for name, _ in others
                    for each in tree.of_class(name)
                    if each.provider is head.provider
                ]
                if len(rest) == len(others):
                    offers.append((head, *rest))
        return offers

    def copies_in(
        self, offer: Sequence[Resource], taken: Taken = NOTHING
    ) -> int:
        """Return how many times one provider can give this part."""
        return min(
            max(0, _free(each, taken) // amount) if each.allows(amount) else 0
            for each, (_, amount) in zip(offer, self.resources, strict=True)
        )

    def copies(self, tree: ProviderTree, taken: Taken = NOTHING) -> int:
        """Return how many times a host can give this part, taken alone."""
        offers = self.offers(tree)
        # A declared pool counts once, however many providers report it.
        by_key = {o[0].key: self.copies_in(o, taken) for o in offers}
        return sum(by_key.values())


def _free(each: Resource, taken: Taken) -> int:
    return each.free - taken.get(each.key, 0)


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
        numbered = sum(part.is_numbered for part in parts)
        self._isolates = request.group_policy == 'isolate' and numbered > 1
        classes = sum(len(part.resources) for part in parts)
        self._parts_compete = self._isolates or classes > len(request.totals)
        self._loose_classes = [p.name for p in parts if not p.is_numbered]
        # If not, they are independent on every host.
        self.parts_can_interfere = self._parts_compete or bool(self._required)

    def count(self, tree: ProviderTree, taken: Taken = NOTHING) -> int:
        """Return the most servers that fit, one after the other.

        Where unequal groups compete for many providers and the search for
        the best packing grows too long, this is a bound from above.
        """
        bound = self._bound(tree, taken)
        if not bound or self.parts_are_independent(tree):
            return bound
        try:
            if all(len(part.offers(tree)) == 1 for part in self._repeats):
                candidate = next(self._allocations(tree, taken), {})
                counts = (
                    _free(each, taken) // n for each, n in candidate.items()
                )
                return min(counts, default=0)
            found = self._count_greedily(tree, taken, bound)
            if found in (0, bound):
                return found
            return self._count_exhaustively(tree, taken, bound)
        except _SearchTooLong:
            return bound

    def candidates(
        self, tree: ProviderTree, most: int
    ) -> tuple[list[Allocation], bool]:
        """Return some candidates, the best first, and whether that is all."""
        if not self._bound(tree, NOTHING):
            return [], True
        found = []
        try:
            for candidate in self._allocations(tree, NOTHING):
                found.append(candidate)
                if len(found) == most:
                    return found, False
        except _SearchTooLong:
            return found, False
        return found, True

    def parts_are_independent(self, tree: ProviderTree) -> bool:
        """Whether as many fit as of the part of which the fewest do."""
        if self._parts_compete:
            return False
        missing = self._required
        for name in self._loose_classes:
            if not missing:
                break
            if len(resources := tree.of_class(name)) == 1:
                missing -= resources[0].traits
        return not missing

    def _admits(self, tree: ProviderTree) -> bool:
        request, traits = self.request, tree.root_traits
        return (
            request.root_required <= traits
            and not request.root_forbidden & traits
        )

    def _bound(self, tree: ProviderTree, taken: Taken) -> int:
        if not self._admits(tree):
            return 0
        bounds = []
        for part, times in self._repeats.items():
            most = part.copies(tree, taken) // times
            if self._isolates and part.is_numbered and times > 1:
                # Each server can use a provider only once.
                copies = [part.copies_in(o, taken) for o in part.offers(tree)]
                while sum(min(n, most) for n in copies) < most * times:
                    most -= 1
            bounds.append(most)
        if self._parts_compete:
            bounds += [
                sum(max(0, _free(each, taken)) for each in tree.of_class(name))
                // amount
                for name, amount in self.request.totals.items()
            ]
        return min(bounds)

    def _count_greedily(
        self, tree: ProviderTree, taken: Taken, bound: int
    ) -> int:
        found = 0
        while found < bound and self._bound(tree, taken):
            if not (candidate := next(self._allocations(tree, taken), None)):
                break
            taken = claim(taken, candidate)
            found += 1
        return found

    def _count_exhaustively(
        self, tree: ProviderTree, taken: Taken, bound: int
    ) -> int:
        candidates = list(self._allocations(tree, taken))
        free = {
            b.key: _free(b, taken)
            for candidate in candidates
            for b in candidate
        }
        costs = {
            tuple(cost.get(key, 0) for key in free)
            for cost in (claim(NOTHING, candidate) for candidate in candidates)
        }
        states = {tuple(free.values())}
        steps = len(candidates)
        for found in range(bound):
            steps += len(states) * len(costs)
            if steps > _SEARCH_STEPS:
                raise _SearchTooLong
            after = (
                tuple(map(int.__sub__, state, cost))
                for state in states
                for cost in costs
            )
            if not (states := {state for state in after if min(state) >= 0}):
                return found
        return bound

    def _allocations(
        self, tree: ProviderTree, taken: Taken
    ) -> Iterator[Allocation]:
        offers = {
            part: _best_first(part, tree, taken) for part in self._repeats
        }
        chosen: list[tuple[Resource, ...]] = []
        steps = itertools.count()

        def extend(so_far: Allocation, start: int) -> Iterator[Allocation]:
            if next(steps) > _SEARCH_STEPS:
                raise _SearchTooLong
            if len(chosen) == len(self.parts):
                if self._has_required_traits(chosen):
                    yield so_far
                return
            part = self.parts[len(chosen)]
            to_place = self.parts[len(chosen) :].count(part)
            # The order among equal parts makes no difference.
            first = start if to_place < self._repeats[part] else 0
            for index in range(first, len(offers[part])):
                rest = offers[part][index:]
                if to_place > 1 and to_place > sum(
                    part.copies_in(offer, taken) for offer in rest
                ):
                    return
                grown = _grown(so_far, part, rest[0], taken)
                if grown and self._is_apart(part, rest[0], chosen):
                    chosen.append(rest[0])
                    yield from extend(grown, index)
                    chosen.pop()

        return extend({}, 0)

    def _is_apart(
        self,
        part: Part,
        offer: Sequence[Resource],
        chosen: Sequence[Sequence[Resource]],
    ) -> bool:
        if not (self._isolates and part.is_numbered):
            return True
        return not any(
            other.is_numbered and resources[0].provider is offer[0].provider
            for other, resources in zip(self.parts, chosen, strict=False)
        )

    def _has_required_traits(
        self, chosen: Sequence[Sequence[Resource]]
    ) -> bool:
        return not self._required.difference(
            *(
                resources[0].traits
                for part, resources in zip(self.parts, chosen, strict=True)
                if not part.is_numbered
            )
        )


def _scarce_first(part: Part) -> tuple[bool, tuple[int, str]]:
    name = part.resources[0][0]
    return name in _COMMON_CLASSES, class_order(name)


def _best_first(
    part: Part, tree: ProviderTree, taken: Taken
) -> list[tuple[Resource, ...]]:
    """Return the offers with room. A pool, which others need, comes last."""
    copies = {o: part.copies_in(o, taken) for o in part.offers(tree)}
    return sorted(
        (offer for offer in copies if copies[offer]),
        key=lambda offer: (offer[0].pool is not None, -copies[offer]),
    )


def _grown(
    so_far: Allocation, part: Part, offer: Sequence[Resource], taken: Taken
) -> Allocation | None:
    """Add a part. Parts on one provider merge, and max_unit limits the sum."""
    grown = dict(so_far)
    for each, (_, amount) in zip(offer, part.resources, strict=True):
        grown[each] = grown.get(each, 0) + amount
        if grown[each] > min(_free(each, taken), each.max_unit):
            return None
    return grown
