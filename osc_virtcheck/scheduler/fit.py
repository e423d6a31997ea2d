"""How many more servers of one kind some hosts can take."""

import collections
import dataclasses
import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

from osc_virtcheck.model.inventories import DISK
from osc_virtcheck.model.verdict import Outcome
from osc_virtcheck.scheduler import pooling, unchecked
from osc_virtcheck.scheduler.filters import Filter
from osc_virtcheck.scheduler.host_state import NO_ROOM, HostState
from osc_virtcheck.scheduler.packing import Packer, Part
from osc_virtcheck.scheduler.pooling import Cut
from osc_virtcheck.scheduler.request_spec import Boot, Demands, Refusal

_T = TypeVar('_T')

Places = Mapping[HostState, int]

# An image's filters are made anew for each flavor, and would pile up.
_FILTERS_KEPT = 64

_HAS_PROVIDER = Filter(
    'no provider',
    lambda state: state.room is not NO_ROOM,
    'with no resource provider in Placement',
    "nova-compute creates it when it starts; see that service's log.",
)


@dataclasses.dataclass(frozen=True)
class Step:
    """A test that some hosts failed."""

    # A packer stands for all parts of the request together.
    test: Filter | Part | Packer
    out: Sequence[HostState]
    left: int
    # How many servers had room before the step, once that is known.
    room_before: int | None = None

    @property
    def name(self) -> str:
        if isinstance(self.test, Packer):
            return 'providers together'
        return self.test.name


@dataclasses.dataclass(frozen=True)
class Fit:
    boot: Boot
    demands: Demands | Refusal | None
    considered: int
    # None if nothing was found, but not everything could be read.
    fits: int | None
    limited_by: str | None = None
    steps: tuple[Step, ...] = ()
    # What each host could take if no other drew on its pools.
    places: Places = dataclasses.field(default_factory=dict)
    # How many of those hosts run out of each thing first.
    limits: tuple[tuple[str, int], ...] = ()
    cut: Cut | None = None
    unread: tuple[HostState, ...] = ()
    not_checked: tuple[str, ...] = ()
    # With the hosts that are not ruled out for certain. None if not known.
    at_most: int | None = None
    # Whether a host would run such a server without KVM.
    emulates: Callable[[HostState], bool | None] = lambda state: None

    @property
    def hosts(self) -> int | None:
        """How many hosts could take the next server."""
        return None if self.fits is None else len(self.places)

    @functools.cached_property
    def emulated(self) -> int | None:
        """How many of the servers the emulating hosts alone have room for."""
        if not self.fits or not isinstance(self.demands, Demands):
            return self.fits
        emulates = list(map(self.emulates, self.places))
        if None in emulates:
            return None
        places = dict(itertools.compress(self.places.items(), emulates))
        return _total(self.demands.packer, places, places)[0]

    @property
    def doubtful_disks(self) -> int:
        """How many of the hosts may be counting one pool as their own."""
        if isinstance(self.demands, Demands) and (
            DISK in self.demands.request.totals
        ):
            return sum(state.may_share_disk for state in self.places)
        return 0

    def outcome(self, need: int, *, all_read: bool = True) -> Outcome:
        """Return ``FOUND`` if it is certain that fewer fit than are needed."""
        if isinstance(self.demands, Refusal):
            return Outcome.FOUND
        if self.fits is not None and self.fits >= need:
            return Outcome.CLEAR
        if self.at_most is None or self.at_most >= need or not all_read:
            return Outcome.UNSETTLED
        return Outcome.FOUND


class _Funnel:
    """Hosts on their way through the tests."""

    def __init__(self, states: Sequence[HostState]) -> None:
        self.left = states
        self.steps: list[Step] = []
        self.undecided: list[str] = []

    @property
    def has_doubt(self) -> bool:
        """Whether the scheduler could take a host that was dropped."""
        return any(
            isinstance(step.test, Filter) and not step.test.is_certain
            for step in self.steps
        )

    def narrow(
        self,
        test: Filter | Part | Packer,
        results: Sequence[int | None],
        room_before: int | None = None,
    ) -> None:
        """Drop the hosts whose result is false. Those with none stay."""
        if all(results):
            return
        if None in results and isinstance(test, Filter):
            self.undecided.append(test.name)
        fails = [result == 0 for result in results]
        if out := list(itertools.compress(self.left, fails)):
            stays = map(operator.not_, fails)
            self.left = list(itertools.compress(self.left, stays))
            self.steps.append(Step(test, out, len(self.left), room_before))


def _remembered(ask: Callable[[HostState], _T]) -> Callable[[HostState], _T]:
    """Like ``functools.cache``, but with no key to build for each host."""

    class Answers(dict[HostState, _T]):
        def __missing__(self, state: HostState) -> _T:
            self[state] = answer = ask(state)
            return answer

    return Answers().__getitem__


@functools.cache
def _has_been_read(classes: frozenset[str]) -> Filter:
    return Filter(
        'not read',
        lambda state: state.is_read(classes),
        'whose room could not be read, and which may have some',
        'Mend what the warning names, and ask again.',
    )


class Counter:
    """Counts any number of boots, and asks no host the same thing twice.

    Most flavors have their filters and some of their parts in common.
    """

    def __init__(self) -> None:
        self._copies = functools.cache(
            lambda part: _remembered(lambda state: part.copies(state.room))
        )
        self._passes = functools.lru_cache(_FILTERS_KEPT)(
            lambda test: _remembered(test.passes)
        )
        self._emulates = functools.cache(
            lambda guest: _remembered(lambda state: state.emulates(guest))
        )
        self._has_pool = _remembered(lambda state: state.room.has_pool)

    def count(
        self,
        boot: Boot,
        demands: Demands | Refusal | None,
        states: Sequence[HostState],
    ) -> Fit:
        if demands is None:
            return Fit(boot, demands, len(states), None)
        if isinstance(demands, Refusal):
            return Fit(boot, demands, len(states), 0, demands.name)

        packer = demands.packer
        funnel = _Funnel(states)
        for test in demands.host_filters:
            self._apply(test, funnel)
        is_read = _has_been_read(frozenset(packer.request.totals))
        unread = tuple(
            itertools.filterfalse(self._passes(is_read), funnel.left)
        )
        for test in (is_read, _HAS_PROVIDER, *demands.trait_filters):
            self._apply(test, funnel)
        may_fall_back = any(map(demands.may_fall_back, funnel.left))
        at_most_is_known = not (unread or may_fall_back or funnel.has_doubt)
        candidates, limits = self._pack(packer, funnel)
        places = candidates
        for test in demands.late_filters:
            self._apply(test, funnel, self._total(packer, places)[0])
            places = {state: places[state] for state in funnel.left}

        fits, cut = self._total(packer, places)
        at_most = fits
        if funnel.has_doubt:
            at_most = self._at_most(demands, candidates)
        tally = collections.Counter(map(limits.__getitem__, places))
        ranked = tuple(sorted(tally.items(), key=lambda t: (-t[1], t[0])))
        not_checked = [*demands.not_checked, *funnel.undecided]
        if may_fall_back:
            not_checked.append(unchecked.PCPU_FALLBACK)
        is_known = bool(fits or not unread)
        return Fit(
            boot,
            demands,
            len(states),
            fits if is_known else None,
            _limit(cut, ranked, funnel.steps) if is_known else None,
            tuple(funnel.steps),
            places,
            ranked,
            cut,
            unread,
            tuple(not_checked),
            at_most if at_most_is_known else None,
            emulates=self._emulates(boot.architecture),
        )

    def _at_most(self, demands: Demands, candidates: Places) -> int:
        """Return how many fit if only the certain filters apply."""
        funnel = _Funnel(list(candidates))
        for test in demands.late_filters:
            if test.is_certain:
                self._apply(test, funnel)
        places = {state: candidates[state] for state in funnel.left}
        return self._total(demands.packer, places)[0]

    def _apply(
        self, test: Filter, funnel: _Funnel, room_before: int | None = None
    ) -> None:
        results = list(map(self._passes(test), funnel.left))
        funnel.narrow(test, results, room_before)

    def _total(self, packer: Packer, places: Places) -> tuple[int, Cut | None]:
        return _total(packer, places, filter(self._has_pool, places))

    def _pack(
        self, packer: Packer, funnel: _Funnel
    ) -> tuple[Places, dict[HostState, str]]:
        """Return how many fit on each host, and what runs out there."""
        parts = list(dict.fromkeys(packer.parts))
        for part in parts:
            funnel.narrow(part, list(map(self._copies(part), funnel.left)))

        columns = []
        for part in parts:
            copies = map(self._copies(part), funnel.left)
            times = packer.parts.count(part)
            columns.append([count // times for count in copies])
        rows = list(zip(*columns, strict=True))
        counts = list(map(min, rows))
        names = [part.name for part in parts]
        limits = [names[index] for index in map(tuple.index, rows, counts)]
        if packer.parts_can_interfere:
            for index, state in enumerate(funnel.left):
                if packer.parts_are_independent(state.room):
                    continue
                if (count := packer.count(state.room)) < counts[index]:
                    limits[index] = names[0]
                counts[index] = count
        by_host = dict(zip(funnel.left, limits, strict=True))
        funnel.narrow(packer, counts)
        places = zip(funnel.left, filter(None, counts), strict=True)
        return dict(places), by_host


def _total(
    packer: Packer, places: Places, pooled: Iterable[HostState]
) -> tuple[int, Cut | None]:
    """``pooled`` has at least those of the hosts that draw on a pool."""
    cut = pooling.cut(packer, {state: places[state] for state in pooled})
    return sum(places.values()) - (cut.lost if cut else 0), cut


def _limit(
    cut: Cut | None, ranked: Sequence[tuple[str, int]], steps: Sequence[Step]
) -> str:
    if cut:
        return cut.resource_class
    if ranked:
        return ranked[0][0]
    return steps[-1].name if steps else 'no hosts'
