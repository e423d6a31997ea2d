"""The hosts that each kind of guest can go to, with the best first."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from osc_virtcheck.maintenance.packing import finder
from osc_virtcheck.maintenance.packing.finder import (
    CandidateFinder,
    Candidates,
)
from osc_virtcheck.scheduler.filters.chain import FilterChain
from osc_virtcheck.scheduler.filters.filtering import Filtered
from osc_virtcheck.scheduler.filters.filters import Filter, Test
from osc_virtcheck.scheduler.host_state import HostState
from osc_virtcheck.scheduler.move.check import TargetRules
from osc_virtcheck.scheduler.move.guest_cpu import Match
from osc_virtcheck.scheduler.site import Scheduler

_CPU_ORDER = (Match.LIKELY, None, Match.AT_RISK)


class Rank(NamedTuple):
    """What speaks against a target, the worst first. Lower is better."""

    cpu: int = 0
    other_zone: bool = False
    other_pool: bool = False
    other_accelerator: bool = False


@dataclasses.dataclass(frozen=True, eq=False)
class Kind:
    """Guests that can stand in for each other."""

    chain: FilterChain
    # None for a new server.
    rules: TargetRules | None
    found: Filtered
    ranks: Mapping[HostState, Rank]
    # The best first.
    candidates: Candidates
    hosts_are_missing: bool

    @functools.cached_property
    def undecided(self) -> set[HostState]:
        """The hosts of which some filter cannot tell."""
        return set().union(*self.found.undecided.values())

    def rank(self, target: HostState) -> tuple[bool, Rank]:
        return target in self.undecided, self.ranks[target]

    @functools.cached_property
    def hosts_with_room(self) -> list[HostState]:
        return list(
            filter(self.candidates.finder.candidates, self.candidates.targets)
        )

    @property
    def memory_mib(self) -> int:
        return self.chain.request.totals.get('MEMORY_MB', 0)

    @functools.cached_property
    def may_fall_back(self) -> bool:
        return self.chain.request.has_fallback and any(
            map(self.chain.may_fall_back, self.found.left)
        )

    def doubts(self, source: HostState | None) -> Iterator[Filter]:
        """Yield the filters that close a host which might do, the last first.

        Those are the ones that are not certain, or that an option lifts.
        """
        for step in reversed(self.found.steps):
            test = step.test
            if not isinstance(test, Filter) or (
                test.is_certain and not test.next_step
            ):
                continue
            if any(
                self._could_do(host, test)
                for host in step.out
                if host is not source
            ):
                yield test

    @property
    def is_certain(self) -> bool:
        """False if the scheduler might take a host that is left out here."""
        return self.has_all_hosts and not self.may_fall_back

    @functools.cached_property
    def has_all_hosts(self) -> bool:
        """Whether all that could take the request, as it stands, are here."""
        return not (
            self.hosts_are_missing
            or (self.hosts_with_room and self.candidates.finder.is_cut_short)
            or not all(test.is_certain for test in self.doubts(None))
        )

    def _could_do(self, host: HostState, without: Filter) -> bool:
        if not host.tree.is_read(self.chain.request.totals):
            return not without.is_certain
        return bool(
            self.candidates.finder.candidates(host)
            or self.chain.may_fall_back(host)
        ) and all(
            test.passes(host) is not False
            for test in self.chain.filters
            if test.is_certain and not test.next_step
        )


class Targets:
    """Sorts guests into kinds, so that the filters run once for each kind.

    With ``when_empty``, a host counts as it would be without its own guests.
    With ``is_partial``, the scheduler could take hosts that are not given.
    """

    def __init__(
        self,
        states: Sequence[HostState],
        scheduler: Scheduler,
        *,
        when_empty: bool = False,
        is_partial: bool = False,
    ) -> None:
        self.scheduler = scheduler
        self._states = sorted(states, key=finder.free_memory_mib, reverse=True)
        self._when_empty = when_empty
        self._is_partial = is_partial or bool(
            scheduler.snapshot.unreadable_nodes
        )
        self._finders: dict[object, CandidateFinder] = {}
        self._ranks: dict[object, Mapping[HostState, Rank]] = {}
        self._test = functools.cache(self._new_test)
        self._where_room = functools.cache(self._new_where_room)
        self.for_move = functools.cache(self._for_move)

    def for_boot(self, chain: FilterChain) -> Kind:
        return self._kind(chain, None, dict.fromkeys(self._states, Rank()))

    def _for_move(self, rules: TargetRules) -> Kind:
        if (key := (rules.source, rules.cpu)) not in self._ranks:
            ranked = sorted(self._ranked(rules), key=lambda pair: pair[1])
            self._ranks[key] = dict(ranked)
        return self._kind(rules.chain, rules, self._ranks[key])

    def _kind(
        self,
        chain: FilterChain,
        rules: TargetRules | None,
        ranks: Mapping[HostState, Rank],
    ) -> Kind:
        pool = rules.source.storage.pool if rules else None
        its_finder = self._finders.setdefault(
            (chain.request, pool),
            CandidateFinder(chain.packer, pool, when_empty=self._when_empty),
        )
        found = Filtered(list(ranks), self._test)
        claims = chain.claim_filters
        found.apply(test for test in chain.filters if test not in claims)
        found.apply(self._where_room(test, its_finder) for test in claims)
        undecided = set().union(*found.undecided.values())
        candidates = Candidates(
            its_finder,
            sorted(found.left, key=undecided.__contains__),
            (test for test in chain.late_filters if test not in claims),
        )
        return Kind(chain, rules, found, ranks, candidates, self._is_partial)

    def _new_test(self, test: Filter) -> Test:
        if self._when_empty and (slots := test.slots):
            return lambda state: None if slots.free(state) is None else True
        return functools.cache(test.passes)

    @staticmethod
    def _new_where_room(claim: Filter, room: CandidateFinder) -> Filter:
        """A claim also fails on a full host, where it is not the cause."""

        def passes(state: HostState) -> bool | None:
            result = claim.passes(state)
            return result if result or room.candidates(state) else True

        return dataclasses.replace(claim, passes=passes)

    def _ranked(self, rules: TargetRules) -> Iterator[tuple[HostState, Rank]]:
        source, matches = rules.source, {}
        for state in self._states:
            accelerator = state.verdict.accelerator
            if (cpu := (state.node.cpu, accelerator)) not in matches:
                matches[cpu] = _CPU_ORDER.index(rules.judge_cpu(state).match)
            yield (
                state,
                Rank(
                    matches[cpu],
                    self.scheduler.zone_of(state.node) != source.zone,
                    state.tree.storage.pool != source.storage.pool,
                    accelerator is not source.accelerator,
                ),
            )
