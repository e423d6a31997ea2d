"""Find allocation candidates for a server that moves to another node."""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

from osc_virtcheck.capacity.provider_tree import ProviderTree, Resource
from osc_virtcheck.maintenance.hosts import Hosts
from osc_virtcheck.maintenance.packing.candidates import (
    Candidate,
    Claims,
    Cost,
)
from osc_virtcheck.model.providers import DISK
from osc_virtcheck.scheduler.allocation_candidates import (
    NOTHING,
    Packer,
    Taken,
    claim,
)
from osc_virtcheck.scheduler.filters.filters import Filter
from osc_virtcheck.scheduler.host_state import HostState

# Four devices out of a host's 64 can be chosen in 635,376 ways.
_MOST_PER_HOST = 256


def free_memory_mib(state: HostState) -> int:
    return sum(
        each.free for each in state.tree.resources_of_class('MEMORY_MB')
    )


def slot_costs(tests: Iterable[Filter], target: HostState) -> tuple[Cost, ...]:
    """Count a filter's limit on the servers of a host like a resource."""
    return tuple(
        ((target.node.service_host, test.slots.key), 1, free)
        for test in tests
        if test.slots and (free := test.slots.free(target)) is not None
    )


def with_slots(
    candidates: Sequence[Candidate], limits: Sequence[Filter]
) -> Sequence[Candidate]:
    """Add the slots that these filters count, to the candidates of a host."""
    if not (candidates and limits):
        return candidates
    slots = slot_costs(limits, candidates[0].target)
    return [Candidate(t, costs + slots, a) for t, costs, a in candidates]


class CandidateFinder:
    """Finds the candidates of one request. ``pool`` has the guest's disks.

    ``tree`` is ``tree_now`` or ``tree_when_empty``.
    """

    def __init__(
        self,
        packer: Packer,
        pool: str | None,
        tree: Callable[[HostState, str | None], ProviderTree],
    ) -> None:
        self.packer = packer
        self._pool = pool
        self._tree = tree
        self.candidates = functools.cache(self._find)
        self.with_slots = functools.cache(
            lambda host, limits: with_slots(self.candidates(host), limits)
        )
        # If some candidates were left out, a failure proves nothing.
        self.is_cut_short = False

    def _find(self, target: HostState) -> tuple[Candidate, ...]:
        tree = tree_now(target, self._pool)
        resources = {
            r.key: r for some in tree.resources.values() for r in some
        }
        allocations, is_all = self.packer.candidates(
            self._tree(target, self._pool), _MOST_PER_HOST
        )
        self.is_cut_short |= not is_all
        return tuple(
            Candidate(
                target,
                tuple(
                    (key, amount, resources[key].free)
                    for key, amount in claim(NOTHING, allocation).items()
                    # A sharing provider gets the old disk back at once.
                    if not self._is_own_pool(resources[key])
                ),
                allocation,
            )
            for allocation in allocations
        )

    def shortage(self, targets: Iterable[HostState], taken: Taken) -> str:
        """Return the resource class that the most hosts are short of."""
        trees = [tree_now(target, self._pool) for target in targets]
        if not trees:
            return 'no other host'
        parts = list(dict.fromkeys(self.packer.parts))
        for part in parts:
            if not (trees := [tree for tree in trees if part.offers(tree)]):
                return part.name
        short = collections.Counter(
            part.name
            for tree in trees
            for part in parts
            if part.copies(tree, taken) < self.packer.parts.count(part)
        )
        return short.most_common(1)[0][0] if short else parts[0].name

    def _is_own_pool(self, resource: Resource) -> bool:
        is_disk = resource.resource_class == DISK
        return (
            is_disk and self._pool is not None and resource.pool == self._pool
        )


def tree_now(host: HostState, pool: str | None) -> ProviderTree:
    return host.tree.without_pool(pool)


def tree_when_empty(host: HostState, pool: str | None) -> ProviderTree:
    """Return the tree as it is once the host's own guests have left."""
    tree = tree_now(host, pool)
    resources = {
        name: tuple(
            dataclasses.replace(r, used=0) if r.used and not r.pool else r
            for r in some
        )
        for name, some in tree.resources.items()
    }
    return dataclasses.replace(tree, resources=resources)


class Candidates:
    """The candidates on some hosts, worked out only as far as needed."""

    def __init__(
        self,
        finder: CandidateFinder,
        targets: Hosts,
        filters: Iterable[Filter] = (),
    ) -> None:
        self.finder = finder
        self.targets = targets
        self.limits = [test for test in filters if test.slots]
        self.group_limits = tuple(
            test for test in self.limits if test.member_hosts is not None
        )
        self.shared_limits = tuple(
            test for test in self.limits if test.member_hosts is None
        )

    def __iter__(self) -> Iterator[Candidate]:
        return itertools.chain.from_iterable(map(self.on, self.targets))

    def on(self, target: HostState) -> Sequence[Candidate]:
        shared = self.finder.with_slots(target, self.shared_limits)
        return with_slots(shared, self.group_limits)

    def shortage(
        self, claims: Claims, without: HostState | None = None
    ) -> str:
        """Return the name of what has run out, after these claims."""
        targets = [target for target in self.targets if target is not without]
        for test in self.limits:
            if any(
                claims.allows(candidate.costs)
                and not claims.allows(slot_costs([test], target))
                for target in targets
                for candidate in self.finder.candidates(target)
            ):
                return (test.slots and test.slots.name) or test.step
        return self.finder.shortage(targets, claims)
