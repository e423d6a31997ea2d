"""Find allocation candidates for a server that moves to another node."""

import collections
import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence

from osc_virtcheck.capacity.provider_tree import (
    ProviderTree,
    Resource,
    resources_of,
)
from osc_virtcheck.maintenance.search import Candidate, Cost
from osc_virtcheck.model.providers import DISK
from osc_virtcheck.scheduler.host_state import HostState
from osc_virtcheck.scheduler.packing import NOTHING, Packer, Taken, claim

NO_OTHER_HOST = 'no other host'

# Four devices out of a host's 64 can be chosen in 635,376 ways.
_MOST_PER_HOST = 256


def free_memory_mib(state: HostState, taken: Taken = NOTHING) -> int:
    return sum(
        each.free - taken.get(each.key, 0)
        for each in state.tree.of_class('MEMORY_MB')
    )


class CandidateFinder:
    """Fits one request, of a guest whose disks are in ``pool``, to hosts."""

    def __init__(self, packer: Packer, pool: str | None) -> None:
        self.packer = packer
        self._pool = pool
        self._candidates: dict[HostState, tuple[Candidate, ...]] = {}
        # If some candidates were left out, a failure proves nothing.
        self.is_cut_short = False

    def candidates(self, target: HostState) -> tuple[Candidate, ...]:
        if target not in self._candidates:
            tree = self._tree(target)
            allocations, is_all = self.packer.candidates(tree, _MOST_PER_HOST)
            self.is_cut_short |= not is_all
            candidates = []
            for allocation in allocations:
                free = {each.key: each.free for each in allocation}
                amounts = claim(NOTHING, allocation).items()
                costs = tuple(Cost(key, n, free[key]) for key, n in amounts)
                candidates.append(Candidate(target, costs))
            self._candidates[target] = tuple(candidates)
        return self._candidates[target]

    def shortage(self, targets: Iterable[HostState], taken: Taken) -> str:
        """Return the class that most of the hosts of the right kind lack."""
        trees = [self._tree(target) for target in targets]
        if not trees:
            return NO_OTHER_HOST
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

    def _tree(self, target: HostState) -> ProviderTree:
        """A disk that stays in its pool needs only Placement's consent."""
        tree = target.tree
        if self._pool is None or self._pool != tree.declared_pool:
            return tree
        disks = tuple(map(_as_own, tree.of_class(DISK)))
        return dataclasses.replace(
            tree, resources={**tree.resources, DISK: disks}
        )


def _as_own(disk: Resource) -> Resource:
    if not disk.is_declared:
        return disk
    return next(
        r for r in resources_of(disk.provider) if r.resource_class == DISK
    )


class Candidates:
    """The candidates on some hosts, worked out only as far as needed."""

    def __init__(
        self, finder: CandidateFinder, targets: Sequence[HostState]
    ) -> None:
        self.finder = finder
        self.targets = targets
        self._unseen = iter(targets)
        self._found: list[Candidate] = []

    def __iter__(self) -> Iterator[Candidate]:
        for index in itertools.count():
            while index == len(self._found):
                if (target := next(self._unseen, None)) is None:
                    return
                self._found += self.finder.candidates(target)
            yield self._found[index]
