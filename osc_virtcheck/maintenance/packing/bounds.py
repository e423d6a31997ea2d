"""A lower bound on the guests with no room, found without a search."""

import collections
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from osc_virtcheck.capacity.provider_tree import ResourceKey
from osc_virtcheck.maintenance.packing.candidates import Candidate


class Demand(NamedTuple):
    """The least that a guest takes of a class, whichever host it gets."""

    total: int
    from_one_resource: int


def least_stranded(guests: Sequence[Sequence[Candidate]]) -> int:
    counts = collections.Counter(map(id, guests))
    kinds = {id(candidates): candidates for candidates in guests}
    by_kind = 0
    free: dict[str, dict[ResourceKey, int]] = collections.defaultdict(dict)
    wanted: dict[str, list[Demand]] = collections.defaultdict(list)
    for key, candidates in kinds.items():
        count = counts[key]
        by_kind += max(0, count - sum(copies(c, count) for c in candidates))
        for candidate in candidates:
            for resource, _, left in candidate.costs:
                free[resource[1]][resource] = left
        for name, demand in demands(candidates):
            wanted[name] += [demand] * count
    by_class = max(
        (_excess(wanted[name], list(free[name].values())) for name in wanted),
        default=0,
    )
    return max(by_kind, by_class + sum(not each for each in guests))


def copies(candidate: Candidate, most: int) -> int:
    """Return how many guests can use one candidate."""
    return min(
        [most, *(free // amount for _, amount, free in candidate.costs)]
    )


def demands(candidates: Sequence[Candidate]) -> Iterator[tuple[str, Demand]]:
    shapes = {
        tuple((key[1], amount) for key, amount, _ in candidate.costs)
        for candidate in candidates
    }
    for name in sorted({name for shape in shapes for name, _ in shape}):
        amounts = [[n for of, n in shape if of == name] for shape in shapes]
        if all(amounts):
            yield name, Demand(min(map(sum, amounts)), min(map(max, amounts)))


def _excess(wanted: Sequence[Demand], free: Sequence[int]) -> int:
    """Return how many of these the resources of a class cannot meet."""
    all_free = sum(free)
    sums = itertools.accumulate(sorted(demand.total for demand in wanted))
    by_volume = sum(total > all_free for total in sums)
    by_size = max(
        sum(demand.from_one_resource >= size for demand in wanted)
        - sum(amount // size for amount in free)
        for size in {demand.from_one_resource for demand in wanted}
    )
    return max(by_volume, by_size)
