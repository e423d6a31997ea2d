"""The hosts that each class of guest can go to, with the best first."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence, Set
from typing import NamedTuple

from osc_virtcheck.maintenance.hosts import Hosts
from osc_virtcheck.maintenance.packing import finder
from osc_virtcheck.maintenance.packing.finder import (
    CandidateFinder,
    Candidates,
)
from osc_virtcheck.scheduler.filters import filters
from osc_virtcheck.scheduler.filters.chain import FilterChain
from osc_virtcheck.scheduler.filters.filters import Filter, Test
from osc_virtcheck.scheduler.host_state import HostState
from osc_virtcheck.scheduler.move.check import TargetRules
from osc_virtcheck.scheduler.move.guest_cpu import GuestCpuNeeds, Match
from osc_virtcheck.scheduler.move.target_filters import Source
from osc_virtcheck.scheduler.site import Scheduler

_CPU_ORDER = (Match.LIKELY, None, Match.AT_RISK)


class Rank(NamedTuple):
    """The drawbacks of a target, the worst first. Lower is better."""

    # Whether some filter cannot tell.
    is_undecided: bool
    cpu: int = 0
    other_zone: bool = False
    not_patched: bool = False
    other_pool: bool = False
    other_accelerator: bool = False


@dataclasses.dataclass(frozen=True, eq=False)
class GuestClass:
    """Guests to be placed that have the same size and the same targets."""

    scheduler: Scheduler
    chain: FilterChain
    # None for a new server.
    rules: TargetRules | None
    # The filters that rule out some hosts, in order, with those hosts.
    excluded: Sequence[tuple[Filter, Hosts]]
    # Likewise, the hosts that stay in because a filter cannot tell.
    undecided: Sequence[tuple[Filter, Hosts]]
    rank: Callable[[HostState], Rank]
    # The best first.
    candidates: Candidates
    # Whether the cloud has hosts that are in none of the above.
    hosts_are_missing: bool

    @property
    def hosts(self) -> Hosts:
        """Those that pass the filters, the best first."""
        return self.candidates.targets

    @functools.cached_property
    def hosts_with_room(self) -> Hosts:
        return self.hosts.where(self.candidates.finder.candidates)

    @functools.cached_property
    def memory_mib(self) -> int:
        return self.chain.request.totals.get('MEMORY_MB', 0)

    @functools.cached_property
    def may_fall_back(self) -> bool:
        return self.chain.request.has_fallback and any(
            map(self.chain.may_fall_back, self.hosts)
        )

    def liftable_filters(self, source: HostState | None) -> Iterator[Filter]:
        """Yield the filters without which one more host would be a target.

        Only uncertain filters count, and those that an option turns off. The
        last filter of the chain comes first.
        """
        for test, hosts in reversed(self.excluded):
            if test.is_certain and not test.next_step:
                continue
            if self._has_target(
                hosts.without([source] if source else []), test
            ):
                yield test

    @property
    def read_filter(self) -> Filter:
        """The filter that excludes the hosts whose room is not known."""
        return filters.has_been_read(frozenset(self.chain.request.totals))

    def has_unread_hosts(self, source: HostState | None) -> bool:
        unread = dict(self.excluded).get(self.read_filter)
        return self.hosts_are_missing or bool(
            unread and unread.has_other_than(source)
        )

    def is_in_own_zone(self, host: HostState) -> bool:
        return not self.rank(host).other_zone

    def last_filter(self, source: HostState | None) -> Filter | None:
        """Return the filter that excludes the last other host, if one does."""
        if self.hosts.has_other_than(source):
            return None
        steps = reversed(self.excluded)
        return next(
            (t for t, out in steps if out.has_other_than(source)), None
        )

    @property
    def is_certain(self) -> bool:
        """False if the scheduler might take a host that is not a target."""
        return self.has_all_hosts and not self.may_fall_back

    @functools.cached_property
    def has_all_hosts(self) -> bool:
        """Like ``is_certain``, but without Nova's fallback from PCPU."""
        return not (
            self.hosts_are_missing
            or (self.hosts_with_room and self.candidates.finder.is_cut_short)
            or not all(test.is_certain for test in self.liftable_filters(None))
        )

    def _has_target(self, hosts: Hosts, without: Filter) -> bool:
        """Whether one of the hosts could take the guest, but for a filter."""
        chain, finder = self.chain, self.candidates.finder
        hosts, unread, _ = hosts.split(self.read_filter)
        if unread and not without.is_certain:
            return True
        tests = [t for t in chain.filters if t.is_certain and not t.next_step]
        for test in tests:
            if test not in chain.claim_filters:
                hosts = hosts.split(test)[0]
        # Claims are slow, so they are tested last and one host at a time.
        claims = [test for test in tests if test in chain.claim_filters]
        return any(
            (finder.candidates(host) or chain.may_fall_back(host))
            and all(test.passes(host) is not False for test in claims)
            for host in hosts
        )


class Targets:
    """Sorts guests into classes, so that the filters run once for each.

    With ``when_empty``, a host counts as it would be without its own guests.
    With ``is_partial``, the scheduler could take hosts that are not given.
    ``patched`` has the IDs of the nodes that guests go to if they can.
    """

    def __init__(
        self,
        states: Sequence[HostState],
        scheduler: Scheduler,
        *,
        when_empty: bool = False,
        is_partial: bool = False,
        patched: Set[str] = frozenset(),
    ) -> None:
        self.scheduler = scheduler
        self._hosts = Hosts(
            sorted(states, key=finder.free_memory_mib, reverse=True)
        )
        self._when_empty, self._patched = when_empty, patched
        self._is_partial = is_partial or bool(
            scheduler.snapshot.unreadable_nodes
        )
        self._tree = functools.cache(
            finder.tree_when_empty if when_empty else finder.tree_now
        )
        self._finders: dict[object, CandidateFinder] = {}
        self._test = functools.cache(self._new_test)
        self._where_room = functools.cache(self._new_where_room)
        self._rank = functools.cache(self._new_rank)
        self.for_move = functools.cache(
            lambda rules: self.classify(rules.chain, rules)
        )

    def classify(
        self, chain: FilterChain, rules: TargetRules | None = None
    ) -> GuestClass:
        source, cpu = (rules.source, rules.cpu) if rules else (None, None)
        pool = source.storage.pool if source else None
        if (key := (chain.request, pool)) not in self._finders:
            self._finders[key] = CandidateFinder(
                chain.packer, pool, self._tree
            )
        its_finder, claims = self._finders[key], chain.claim_filters
        hosts, excluded, undecided = self._hosts, [], []
        for test in (
            *(test for test in chain.filters if test not in claims),
            *(self._where_room(test, its_finder) for test in claims),
        ):
            hosts, failed, in_doubt = hosts.split(test, self._test(test))
            if failed:
                excluded.append((test, failed))
            if in_doubt:
                undecided.append((test, in_doubt))
        rank = self._rank(source, cpu, *(h.shared for _, h in undecided))
        candidates = Candidates(
            its_finder,
            hosts.sorted_by(rank),
            (test for test in chain.late_filters if test not in claims),
        )
        return GuestClass(
            self.scheduler,
            chain,
            rules,
            excluded,
            undecided,
            rank,
            candidates,
            self._is_partial,
        )

    def _new_test(self, test: Filter) -> Test:
        if self._when_empty and (slots := test.slots):
            return lambda state: None if slots.free(state) is None else True
        return test.passes

    @staticmethod
    def _new_where_room(claim: Filter, room: CandidateFinder) -> Filter:
        """Let a full host pass, so that its blocker is the lack of room."""

        def passes(state: HostState) -> bool | None:
            result = claim.passes(state)
            return result if result or room.candidates(state) else True

        return dataclasses.replace(claim, passes=passes)

    def _new_rank(
        self,
        source: Source | None,
        cpu: GuestCpuNeeds | None,
        *undecided: Hosts,
    ) -> Callable[[HostState], Rank]:
        cpu_ranks: dict[object, int] = {}

        @functools.cache
        def rank(state: HostState) -> Rank:
            is_undecided = any(state in hosts for hosts in undecided)
            if source is None:
                return Rank(is_undecided)
            accelerator = state.verdict.accelerator
            if (key := (state.node.cpu, accelerator)) not in cpu_ranks:
                match = cpu.judge(state.verdict).match if cpu else Match.LIKELY
                cpu_ranks[key] = _CPU_ORDER.index(match)
            return Rank(
                is_undecided,
                cpu_ranks[key],
                self.scheduler.zone_of(state.node) != source.zone,
                state.node.id not in self._patched,
                state.tree.storage.pool != source.storage.pool,
                accelerator is not source.accelerator,
            )

        return rank
