"""How many more servers of one kind some hosts can take."""

import collections
import dataclasses
import functools
from collections.abc import Mapping, Sequence

from osc_virtcheck.analysis.scheduling import pooling, unchecked
from osc_virtcheck.analysis.scheduling.boots import Boot, Demands, Refusal
from osc_virtcheck.analysis.scheduling.filters import Filter
from osc_virtcheck.analysis.scheduling.packing import Packer, Part
from osc_virtcheck.analysis.scheduling.pooling import Cut
from osc_virtcheck.analysis.scheduling.states import NO_ROOM, HostState
from osc_virtcheck.analysis.supplies import DISK
from osc_virtcheck.analysis.verdict import Outcome

Places = Mapping[HostState, int]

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
    # Whether the scheduler could take hosts that are not counted.
    may_be_more: bool = False

    @property
    def hosts(self) -> int | None:
        """How many hosts could take the next server."""
        return None if self.fits is None else len(self.places)

    @functools.cached_property
    def emulated(self) -> int | None:
        """How many of the servers the emulating hosts alone have room for."""
        if not self.fits or not isinstance(self.demands, Demands):
            return self.fits
        image = self.boot.boot_image
        places = {}
        for state, count in self.places.items():
            if (emulates := state.emulates(image)) is None:
                return None
            if emulates:
                places[state] = count
        return _total(self.demands.packer, places)[0]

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
        if (
            self.fits is None
            or self.unread
            or self.may_be_more
            or not all_read
        ):
            return Outcome.UNSETTLED
        return Outcome.FOUND


class _Funnel:
    """Hosts on their way through the tests."""

    def __init__(self, states: Sequence[HostState]) -> None:
        self.left = states
        self.steps: list[Step] = []
        self.undecided: list[str] = []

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
        pairs = list(zip(self.left, results, strict=True))
        if out := [state for state, result in pairs if result == 0]:
            self.left = [state for state, result in pairs if result != 0]
            self.steps.append(Step(test, out, len(self.left), room_before))

    def apply(self, test: Filter, room_before: int | None = None) -> None:
        self.narrow(test, list(map(test.passes, self.left)), room_before)

    def set_aside_unread(self, packer: Packer) -> tuple[HostState, ...]:
        classes = packer.request.totals
        unread = {
            state: None
            for state in self.left
            if state.failure
            or (
                state.room.unread_classes
                and not state.room.unread_classes.isdisjoint(classes)
            )
        }
        if unread:
            self.apply(
                Filter(
                    'not read',
                    lambda state: state not in unread,
                    'whose room could not be read, and which may have some',
                    'Mend what the warning names, and ask again.',
                )
            )
        return tuple(unread)


class _Copies(dict[HostState, int]):
    """How many times each host can give a part, worked out on first use."""

    def __init__(self, part: Part) -> None:
        self._part = part

    def __missing__(self, state: HostState) -> int:
        self[state] = self._part.copies(state.room)
        return self[state]


class Counter:
    """Counts any number of boots. Flavors share the sums for equal parts."""

    def __init__(self) -> None:
        self._copies = functools.cache(_Copies)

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
            funnel.apply(test)
        unread = funnel.set_aside_unread(packer)
        for test in (_HAS_PROVIDER, *demands.trait_filters):
            funnel.apply(test)
        may_fall_back, has_pcpu = _fallback(demands, funnel.left)
        places, limits = self._pack(packer, funnel)
        for test in demands.late_filters:
            funnel.apply(test, _total(packer, places)[0])
            places = {state: places[state] for state in funnel.left}

        fits, cut = _total(packer, places)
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
            may_be_more=(may_fall_back and not has_pcpu)
            or any(
                isinstance(step.test, Filter) and not step.test.is_certain
                for step in funnel.steps
            ),
        )

    def _pack(
        self, packer: Packer, funnel: _Funnel
    ) -> tuple[Places, dict[HostState, str]]:
        """Return how many fit on each host, and what runs out there."""
        parts = list(dict.fromkeys(packer.parts))
        for part in parts:
            copies = self._copies(part)
            funnel.narrow(part, [copies[state] for state in funnel.left])

        names = [part.name for part in parts]
        columns = []
        for part in parts:
            copies, times = self._copies(part), packer.parts.count(part)
            columns.append([copies[state] // times for state in funnel.left])
        places, limits = {}, {}
        for state, *row in zip(funnel.left, *columns, strict=True):
            least = min(row)
            limits[state] = names[row.index(least)]
            if not packer.parts_are_independent(state.room):
                least = packer.count(state.room)
                if least < min(row):
                    limits[state] = names[0]
            places[state] = least
        funnel.narrow(packer, list(places.values()))
        return {state: places[state] for state in funnel.left}, limits


def _total(packer: Packer, places: Places) -> tuple[int, Cut | None]:
    cut = pooling.cut(packer, places)
    return sum(places.values()) - (cut.lost if cut else 0), cut


def _fallback(
    demands: Demands, states: Sequence[HostState]
) -> tuple[bool, bool]:
    """Return whether a host could pin without PCPU, and whether any has it."""
    if not demands.request.has_fallback:
        return False, False
    classes = [state.room.bins for state in states]
    return (
        any('VCPU' in names and 'PCPU' not in names for names in classes),
        any('PCPU' in names for names in classes),
    )


def _limit(
    cut: Cut | None, ranked: Sequence[tuple[str, int]], steps: Sequence[Step]
) -> str:
    if cut:
        return cut.resource_class
    if ranked:
        return ranked[0][0]
    return steps[-1].name if steps else 'no hosts'
