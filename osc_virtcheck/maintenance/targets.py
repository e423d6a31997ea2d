"""Which hosts would take a guest if they had room, and which are best."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import msgspec

from osc_virtcheck.maintenance import guest_cpu
from osc_virtcheck.maintenance.guest_cpu import (
    CpuVerdict,
    GuestCpuNeeds,
    Match,
)
from osc_virtcheck.maintenance.packing import finder
from osc_virtcheck.maintenance.packing.finder import (
    CandidateFinder,
    Candidates,
)
from osc_virtcheck.model.base import known
from osc_virtcheck.scheduler import conductor
from osc_virtcheck.scheduler.chain import FilterChain, Refusal, of_spec
from osc_virtcheck.scheduler.filtering import Filtered
from osc_virtcheck.scheduler.filters import Filter, Test
from osc_virtcheck.scheduler.host_state import HostState
from osc_virtcheck.scheduler.request_spec import RequestSpec
from osc_virtcheck.scheduler.site import Scheduler

_CPU_ORDER = (Match.LIKELY, None, Match.AT_RISK)


class MoveSpec(NamedTuple):
    """All but its ``RequestSpec`` that decides where a guest can go."""

    source: HostState
    # It stays in this zone if it can, even without a pin.
    zone: str | None
    uses_kvm: bool | None
    # None unless it moves while it runs.
    cpu: GuestCpuNeeds | None
    # Whether it has a disk that is not a volume.
    has_local_disk: bool

    def judge_cpu(self, target: HostState) -> CpuVerdict:
        if self.cpu is None:
            return guest_cpu.STARTS_ANEW
        return self.cpu.judge(target.verdict)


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
    move: MoveSpec | None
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

    @functools.cached_property
    def is_certain(self) -> bool:
        """False if the scheduler might take a host that is left out here."""
        return self.found.is_certain and not (
            self.hosts_are_missing
            or self.may_fall_back
            or (self.hosts_with_room and self.candidates.finder.is_cut_short)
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
        self.states = sorted(states, key=finder.free_memory_mib, reverse=True)
        self.zones = known(scheduler.snapshot.zones) or {}
        self._when_empty = when_empty
        self._is_partial = is_partial or bool(
            scheduler.snapshot.unreadable_nodes
        )
        self._chains: dict[bytes, FilterChain | Refusal | None] = {}
        self._sources: dict[object, HostState] = {}
        self._kinds: dict[tuple[int, MoveSpec | None], Kind] = {}
        self._finders: dict[object, CandidateFinder] = {}
        self._ranks = functools.cache(self._new_ranks)
        self._conductor = functools.cache(self._new_conductor)
        self._like = functools.cache(self._first_like)
        self.cached: Callable[[Filter], Test] = functools.cache(self._new_test)

    def chain(self, spec: RequestSpec) -> FilterChain | Refusal | None:
        spec = self.scheduler.simplified(spec)
        if (key := msgspec.json.encode(spec)) not in self._chains:
            self._chains[key] = of_spec(spec, self.scheduler)
        return self._chains[key]

    def kind(self, chain: FilterChain, move: MoveSpec | None = None) -> Kind:
        move = move and move._replace(source=self._like(move.source))
        if (key := (id(chain), move)) not in self._kinds:
            self._kinds[key] = self._new_kind(chain, move)
        return self._kinds[key]

    def _first_like(self, source: HostState) -> HostState:
        """Return one host for all whose guests can go to the same hosts."""
        node, verdict = source.node, source.verdict
        key = (
            node.hypervisor_type,
            node.hypervisor_version,
            node.disk_gib,
            verdict.architecture,
            verdict.accelerator,
            finder.disk_pool(source),
            source.tree.storage.pool,
        )
        return self._sources.setdefault(key, source)

    def _new_kind(self, chain: FilterChain, move: MoveSpec | None) -> Kind:
        ranks = self._ranks(move)
        first, last = self._conductor(move) if move else ((), ())
        found = Filtered(list(ranks), self.cached)
        found.apply((*first, *chain.filters, *last))
        undecided = set().union(*found.undecided.values())
        pool = move and finder.disk_pool(move.source)
        candidates = Candidates(
            self._finders.setdefault(
                (chain.request, pool),
                CandidateFinder(
                    chain.packer, pool, when_empty=self._when_empty
                ),
            ),
            sorted(found.left, key=undecided.__contains__),
            chain.late_filters,
        )
        return Kind(chain, move, found, ranks, candidates, self._is_partial)

    def _new_test(self, test: Filter) -> Test:
        if self._when_empty and (slots := test.slots):
            return lambda state: None if slots.free(state) is None else True
        return functools.cache(test.passes)

    def _new_conductor(
        self, move: MoveSpec
    ) -> tuple[list[Filter], list[Filter]]:
        """Return the filters before the scheduler's own, and those after."""
        last = list(conductor.keeps_kvm(move.source, move.uses_kvm))
        if move.has_local_disk:
            last.append(conductor.keeps_disks(move.source))
        if move.cpu is not None:
            last += conductor.new_enough(move.source, self.scheduler)
        return list(conductor.same_kind(move.source)), last

    def _new_ranks(self, move: MoveSpec | None) -> Mapping[HostState, Rank]:
        """Return the rank of every host, the best first."""
        if move is None:
            return dict.fromkeys(self.states, Rank())
        return dict(sorted(self._ranked(move), key=lambda pair: pair[1]))

    def _ranked(self, move: MoveSpec) -> Iterator[tuple[HostState, Rank]]:
        source = move.source
        pool, matches = source.tree.storage.pool, {}
        for state in self.states:
            accelerator = state.verdict.accelerator
            if (cpu := (state.node.cpu, accelerator)) not in matches:
                matches[cpu] = _CPU_ORDER.index(move.judge_cpu(state).match)
            yield (
                state,
                Rank(
                    matches[cpu],
                    self.zones.get(state.node.service_host) != move.zone,
                    state.tree.storage.pool != pool,
                    accelerator is not source.verdict.accelerator,
                ),
            )
