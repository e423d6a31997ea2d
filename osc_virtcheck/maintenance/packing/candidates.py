"""Allocation candidates, and what the chosen ones take together."""

import collections
from collections.abc import Iterable
from typing import NamedTuple

from osc_virtcheck.capacity.provider_tree import ResourceKey
from osc_virtcheck.scheduler.allocation_candidates import (
    NOTHING,
    Allocation,
    Taken,
)
from osc_virtcheck.scheduler.host_state import HostState

# A resource, the amount to take, and what is free before any guest moves. A
# plain tuple is much quicker to make and to unpack than a named one.
Cost = tuple[ResourceKey, int, int]


class Candidate(NamedTuple):
    target: HostState
    costs: tuple[Cost, ...]
    # What Placement would record.
    allocation: Allocation


class Claims(collections.defaultdict[ResourceKey, int]):
    """What the guests placed so far take from each resource."""

    def __init__(
        self,
        candidates: Iterable[Candidate | None] = (),
        earlier: Taken = NOTHING,
    ) -> None:
        super().__init__(int, earlier)
        for candidate in filter(None, candidates):
            self.claim(candidate.costs)

    def allows(self, costs: Iterable[Cost]) -> bool:
        for key, amount, free in costs:
            if self.get(key, 0) + amount > free:
                return False
        return True

    def claim(self, costs: Iterable[Cost], times: int = 1) -> None:
        for key, amount, _ in costs:
            self[key] += amount * times

    def remaining(self, candidates: Iterable[Candidate]) -> list[Candidate]:
        """Return those that still fit, with the claims taken off ``free``."""
        return [
            Candidate(
                target,
                tuple((k, n, free - self.get(k, 0)) for k, n, free in costs),
                allocation,
            )
            for target, costs, allocation in candidates
            if self.allows(costs)
        ]
