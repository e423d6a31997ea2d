"""How many more servers of one kind some hosts can take."""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from osc_virtcheck.model.answer import Outcome
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.providers import DISK
from osc_virtcheck.scheduler import unchecked
from osc_virtcheck.scheduler.allocation_candidates import Packer
from osc_virtcheck.scheduler.filters.chain import FilterChain, Refusal
from osc_virtcheck.scheduler.filters.filtering import Filtered, Step
from osc_virtcheck.scheduler.filters.filters import Filter
from osc_virtcheck.scheduler.fit import pooling
from osc_virtcheck.scheduler.fit.pooling import Cut
from osc_virtcheck.scheduler.host_state import HostState
from osc_virtcheck.scheduler.request.quota import QuotaLimit
from osc_virtcheck.scheduler.request.request_spec import RequestSpec
from osc_virtcheck.scheduler.site import Scheduler
from osc_virtcheck.scheduler.unchecked import NotChecked

_T = TypeVar('_T')

_Places = Mapping[HostState, int]

# An image's filters are built again for each flavor, so limit the cache.
_FILTERS_KEPT = 64


class Doubt(NamedTuple):
    """Two counts, if it is not known whether hosts share a disk pool."""

    if_shared: int
    if_local: int
    nodes: tuple[ComputeNode, ...]


@dataclasses.dataclass(frozen=True)
class Fit:
    spec: RequestSpec
    chain: FilterChain | Refusal | None
    considered: int
    # None if there is a ``doubt``, or if only unread hosts could have room.
    fits: int | None
    limited_by: str | None = None
    steps: tuple[Step, ...] = ()
    # What each host could take if no other host used its pools.
    places: _Places = dataclasses.field(default_factory=dict)
    # How many of those hosts run out of each thing first.
    limits: tuple[tuple[str, int], ...] = ()
    cut: Cut | None = None
    unread: tuple[HostState, ...] = ()
    not_checked: NotChecked = unchecked.NOTHING
    # The count with every host that is not excluded for certain, if known.
    at_most: int | None = None
    # Whether a host would emulate such a server.
    emulates: Callable[[HostState], bool | None] = lambda state: None
    # Set if the project's quota runs out before the hosts do.
    quota: QuotaLimit | None = None
    doubt: Doubt | None = None
    # Whether Nova might pin the server on a host without PCPU.
    may_fall_back: bool = False

    @property
    def at_least(self) -> int:
        return self.doubt.if_shared if self.doubt else self.fits or 0

    def with_quota(self, quota: QuotaLimit | None) -> 'Fit':
        if quota is None or not isinstance(self.chain, FilterChain):
            return self
        at_most = quota.servers
        if self.at_most is not None:
            at_most = min(at_most, self.at_most)
        is_settled = self.doubt and quota.servers <= self.doubt.if_shared
        is_within = self.fits is None or self.fits <= quota.servers
        if quota.servers and is_within and not is_settled:
            return dataclasses.replace(self, at_most=at_most)
        return dataclasses.replace(
            self,
            fits=quota.servers,
            limited_by=f'quota {quota.quota.name}',
            at_most=at_most,
            quota=quota,
            doubt=None,
        )

    @property
    def nodes(self) -> int | None:
        """How many hosts could take the next server."""
        return None if self.fits is None else len(self.places)

    @functools.cached_property
    def emulated(self) -> int | None:
        """How many of the servers the emulating hosts alone have room for."""
        if not self.fits or not isinstance(self.chain, FilterChain):
            return self.fits
        emulates = list(map(self.emulates, self.places))
        if None in emulates:
            return None
        places = dict(itertools.compress(self.places.items(), emulates))
        return min(self.fits, _total(self.chain.packer, places)[0])

    def outcome(self, need: int, *, all_read: bool = True) -> Outcome:
        """Return ``FOUND`` if it is certain that fewer fit than are needed."""
        if isinstance(self.chain, Refusal):
            return Outcome.FOUND
        if self.at_least >= need:
            has_risk = self.chain and self.chain.risks
            return Outcome.UNSETTLED if has_risk else Outcome.CLEAR
        if self.at_most is None or self.at_most >= need or not all_read:
            return Outcome.UNSETTLED
        return Outcome.FOUND


def _cached_by_host(
    ask: Callable[[HostState], _T],
) -> Callable[[HostState], _T]:
    """Like ``functools.cache``, but with no key to build for each host."""

    class Answers(dict[HostState, _T]):
        def __missing__(self, state: HostState) -> _T:
            self[state] = answer = ask(state)
            return answer

    return Answers().__getitem__


class Counter:
    """Counts any number of requests, and asks no host the same thing twice.

    Most flavors have their filters and some of their parts in common.
    """

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._copies = functools.cache(
            lambda part: _cached_by_host(lambda state: part.copies(state.tree))
        )
        self._passes = functools.lru_cache(_FILTERS_KEPT)(
            lambda test: _cached_by_host(test.passes)
        )
        self._free = functools.lru_cache(_FILTERS_KEPT)(
            lambda slots: _cached_by_host(slots.free)
        )
        self._emulates = functools.cache(
            lambda guest: _cached_by_host(lambda state: state.emulates(guest))
        )
        self._on_possible_pool = _cached_by_host(_on_possible_pool)

    def count(
        self,
        spec: RequestSpec,
        chain: FilterChain | Refusal | None,
        states: Sequence[HostState],
    ) -> Fit:
        if chain is None:
            return Fit(spec, chain, len(states), None)
        if isinstance(chain, Refusal):
            return Fit(spec, chain, len(states), 0, chain.name)
        fit = self._count(spec, chain, states)
        if DISK not in chain.request.totals:
            return fit
        doubtful = tuple(
            state.node
            for state in fit.places
            if state.tree.possible_pool and not state.tree.storage.is_known
        )
        if not (doubtful and fit.fits):
            return fit
        shared = self._count(
            spec, chain, list(map(self._on_possible_pool, states))
        )
        if shared.at_least >= fit.fits:
            return fit
        doubt = Doubt(shared.at_least, fit.fits, doubtful)
        return dataclasses.replace(
            fit, fits=None, limited_by=None, cut=None, doubt=doubt
        )

    def _count(
        self,
        spec: RequestSpec,
        chain: FilterChain,
        states: Sequence[HostState],
    ) -> Fit:
        packer = chain.packer
        filtered = Filtered(states, self._passes).apply(chain.host_filters)
        classes = packer.request.totals
        unread = tuple(s for s in filtered.left if not s.tree.is_read(classes))
        filtered.apply(chain.placement_filters)
        may_fall_back = any(map(chain.may_fall_back, filtered.left))
        at_most_is_known = filtered.is_certain and not may_fall_back
        candidates, limits = self._pack(packer, filtered)

        places = self._filter(
            chain, chain.late_filters, filtered, candidates, limits
        )
        fits, cut = _total(packer, places)
        at_most = fits
        uncertain = {t.step for t in chain.late_filters if not t.is_certain}
        if (
            not filtered.is_certain
            or not uncertain.isdisjoint(limits.values())
            or (cut and cut.limit in uncertain)
        ):
            certain = [test for test in chain.late_filters if test.is_certain]
            again = Filtered(list(candidates), self._passes)
            most = self._filter(chain, certain, again, candidates, {})
            at_most = _total(packer, most, heeds_writable=False)[0]
        for test in chain.late_filters:
            if test.takes_one_host and fits > max(places.values(), default=0):
                at_most = min(at_most, max(candidates.values()))
                fits, cut = max(places.values()), None
                limits = dict.fromkeys(places, test.step)

        tally = collections.Counter(map(limits.__getitem__, places))
        ranked = tuple(sorted(tally.items(), key=lambda t: (-t[1], t[0])))
        undecided = list(filtered.undecided)
        if may_fall_back:
            undecided.append(unchecked.PCPU_FALLBACK)
        # Placement may fill its answer with hosts that the filters then drop.
        dropped = sum(
            len(s.out)
            for s in filtered.steps
            if self._scheduler.runs(s.filter_name)
        )
        if places and dropped >= self._scheduler.config.max_placement_results:
            undecided.append('max_placement_results')
        is_known = bool(fits or not unread)
        return Fit(
            spec,
            chain,
            len(states),
            fits if is_known else None,
            _limited_by(cut, ranked, filtered.steps) if is_known else None,
            tuple(filtered.steps),
            places,
            ranked,
            cut,
            unread,
            chain.not_checked + unchecked.blocking(undecided),
            at_most if at_most_is_known else None,
            emulates=self._emulates(spec.architecture),
            may_fall_back=may_fall_back,
        )

    def _filter(
        self,
        chain: FilterChain,
        filters: Iterable[Filter],
        filtered: Filtered,
        candidates: _Places,
        limits: dict[HostState, str],
    ) -> _Places:
        """Return what is left of the candidates, and note each new limit."""
        places = dict(candidates)
        for test in filters:
            filtered.apply(
                [test],
                lambda: _total(chain.packer, places, heeds_writable=False)[0],
            )
            if len(filtered.left) < len(places):
                for state in filtered.steps[-1].out:
                    del places[state]
            if not test.slots:
                continue
            frees = map(self._free(test.slots), filtered.left)
            for state, free in zip(filtered.left, frees, strict=True):
                if free is not None and free < places[state]:
                    places[state], limits[state] = free, test.step
        return places

    def _pack(
        self, packer: Packer, filtered: Filtered
    ) -> tuple[_Places, dict[HostState, str]]:
        """Return how many fit on each host, and what runs out there."""
        parts = list(dict.fromkeys(packer.parts))
        for part in parts:
            filtered.narrow(part, list(map(self._copies(part), filtered.left)))

        columns = []
        for part in parts:
            copies = map(self._copies(part), filtered.left)
            times = packer.parts.count(part)
            columns.append([count // times for count in copies])
        rows = list(zip(*columns, strict=True))
        counts = list(map(min, rows))
        names = [part.name for part in parts]
        limits = [names[index] for index in map(tuple.index, rows, counts)]
        if packer.parts_can_interfere:
            for index, state in enumerate(filtered.left):
                if packer.parts_are_independent(state.tree):
                    continue
                count = packer.count(state.tree).at_most
                if count < counts[index]:
                    limits[index] = names[0]
                counts[index] = count
        by_host = dict(zip(filtered.left, limits, strict=True))
        filtered.narrow(packer, counts)
        places = zip(filtered.left, filter(None, counts), strict=True)
        return dict(places), by_host


def _on_possible_pool(state: HostState) -> HostState:
    if not state.tree.possible_pool:
        return state
    return dataclasses.replace(state, tree=state.tree.on_possible_pool())


def _total(
    packer: Packer, places: _Places, *, heeds_writable: bool = True
) -> tuple[int, Cut | None]:
    pooled = {s: n for s, n in places.items() if s.tree.has_pool}
    cut = pooling.cut(packer, pooled, heeds_writable=heeds_writable)
    return sum(places.values()) - (cut.lost if cut else 0), cut


def _limited_by(
    cut: Cut | None, ranked: Sequence[tuple[str, int]], steps: Sequence[Step]
) -> str:
    if cut:
        return cut.limit
    if ranked:
        return ranked[0][0]
    return steps[-1].name if steps else 'no hosts'
