"""A target for each guest of some hosts, with room counted over them all."""

import collections
import dataclasses
import functools
from collections.abc import Iterable, Iterator, Sequence

import msgspec

from osc_virtcheck.accel.domain_type import KVM, QEMU, GuestVerdict
from osc_virtcheck.maintenance import (
    candidate_finder,
    guest_cpu,
    mobility,
    search,
    targets,
)
from osc_virtcheck.maintenance.allocations import Shape
from osc_virtcheck.maintenance.candidate_finder import CandidateFinder
from osc_virtcheck.maintenance.guest_cpu import CpuVerdict, Match
from osc_virtcheck.maintenance.mobility import Method, Mobility
from osc_virtcheck.maintenance.search import Candidate, Claims, Cost, Packing
from osc_virtcheck.maintenance.targets import Choice, MoveSpec
from osc_virtcheck.model.answer import Outcome
from osc_virtcheck.model.base import Fact, Unknown, known
from osc_virtcheck.model.libvirt import Domain
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.servers import HOST_HINTS, Server, ServerGroup
from osc_virtcheck.scheduler import request_spec, unchecked
from osc_virtcheck.scheduler.chain import FilterChain, Refusal, of_spec
from osc_virtcheck.scheduler.filters import Filter
from osc_virtcheck.scheduler.host_state import HostState
from osc_virtcheck.scheduler.request import Request
from osc_virtcheck.scheduler.request_spec import RequestSpec
from osc_virtcheck.scheduler.site import Scheduler

_MOVE_TO_ZONE = 'move to zone'


@dataclasses.dataclass(frozen=True)
class Guest:
    verdict: GuestVerdict
    source: HostState
    group: ServerGroup | None = None
    # What it holds on its host now, as far as known.
    held: Shape = ()
    # The classes that it holds on a provider that is over capacity.
    over_capacity: Sequence[str] = ()
    share_ids: Fact[tuple[str, ...]] = ()

    @property
    def server(self) -> Server:
        return self.verdict.server

    @property
    def domain(self) -> Domain | None:
        return self.source.verdict.domains_by_uuid.get(self.server.id)


@dataclasses.dataclass(frozen=True)
class Move:
    server: Server
    source: ComputeNode
    mobility: Mobility
    outcome: Outcome
    blocker: str | None = None
    target: ComputeNode | None = None
    cpu: CpuVerdict | None = None
    not_checked: tuple[str, ...] = ()
    # The entries of that which every request has.
    for_all: tuple[str, ...] = ()

    @property
    def unchecked(self) -> list[str]:
        """The entries of ``not_checked`` that keep a check from passing."""
        return unchecked.asked_for(
            (n for n in self.not_checked if not n.startswith(_MOVE_TO_ZONE)),
            self.for_all,
        )

    @property
    def method(self) -> Method | None:
        return self.mobility.method if self.target else None


@dataclasses.dataclass(frozen=True, eq=False)
class _Kind:
    """Guests that can stand in for each other."""

    move_spec: MoveSpec
    chain: FilterChain
    finder: CandidateFinder
    choice: Choice
    # The best first.
    candidates: Sequence[Candidate]

    @property
    def is_certain(self) -> bool:
        return self.choice.is_certain and not (
            self.finder.is_cut_short or self.may_fall_back
        )

    @functools.cached_property
    def may_fall_back(self) -> bool:
        return any(map(self.chain.may_fall_back, self.choice.ranks))


class Planner:
    """Plans onto these hosts, among which no source may be."""

    def __init__(
        self,
        states: Sequence[HostState],
        scheduler: Scheduler,
        *,
        hosts_are_missing: bool = False,
    ) -> None:
        self._states = sorted(
            states, key=candidate_finder.free_memory_mib, reverse=True
        )
        self._scheduler = scheduler
        self._zones = known(scheduler.snapshot.zones) or {}
        self._hosts_are_missing = hosts_are_missing
        self._kinds: dict[tuple[MoveSpec, bytes], _Kind] = {}
        self._finders: dict[tuple[Request, str | None], CandidateFinder] = {}

    def plan(self, guests: Sequence[Guest]) -> list[Move]:
        """Return a move for each guest, in the same order."""
        moves: dict[int, Move] = {}
        waiting = collections.defaultdict(list)
        for place, guest in enumerate(guests):
            moves[place], kind = self._prepare(guest)
            if kind:
                waiting[kind].append(place)

        kinds = sorted(waiting, key=_hardest_first)
        queue = [kind for kind in kinds for _ in waiting[kind]]
        packing = _pack(queue)
        is_proven = packing.least_stranded > sum(
            not kind.is_certain for kind in queue
        )
        places = (place for kind in kinds for place in waiting[kind])
        for place, kind, candidate in zip(
            places, queue, packing.candidates, strict=True
        ):
            move = moves[place]
            if candidate:
                moves[place] = self._placed(
                    move, guests[place], kind, candidate
                )
            else:
                moves[place] = _stranded(move, kind, packing, is_proven)
        return list(moves.values())

    def _prepare(self, guest: Guest) -> tuple[Move, _Kind | None]:
        server, node = guest.server, guest.source.node
        newest = self._scheduler.newest
        can = mobility.of(server, node, guest.domain, newest)
        can = mobility.with_shares(can, guest.share_ids)
        can = mobility.over_capacity(can, guest.over_capacity, newest)
        outcome = _outcome(can.is_certain) if can.blocker else Outcome.CLEAR
        move = Move(server, node, can, outcome, can.blocker)
        spec = request_spec.of_server(server, guest.group)
        if can.method is None or spec is None:
            return move, None
        if self._scheduler.treats_projects_alike:
            spec = dataclasses.replace(spec, project_id=None)
        chain = of_spec(spec, self._scheduler)
        if chain is None:
            why = "its flavor's extra specs are hidden"
            return _blocked(move, why, is_certain=False), None
        if isinstance(chain, Refusal):
            why = f'{chain.name}: {chain.reasons[0]}'
            return _blocked(move, why, is_certain=True), None
        return move, self._kind(_move_spec(guest, can), spec, chain)

    def _kind(
        self, move_spec: MoveSpec, spec: RequestSpec, chain: FilterChain
    ) -> _Kind:
        key = move_spec, msgspec.json.encode(spec)
        if key not in self._kinds:
            pool = move_spec.source.tree.declared_pool
            finder = self._finders.setdefault(
                (chain.request, pool), CandidateFinder(chain.packer, pool)
            )
            choice = targets.choose(
                move_spec, chain, self._states, self._scheduler
            )
            if self._hosts_are_missing:
                choice = dataclasses.replace(
                    choice,
                    blocker=choice.blocker
                    and f'{choice.blocker}; some hosts could not be read',
                    is_certain=False,
                )
            found = [
                Candidate(
                    state, candidate.costs + _slots(chain.late_filters, state)
                )
                for state in sorted(choice.ranks, key=choice.ranks.__getitem__)
                for candidate in finder.candidates(state)
            ]
            self._kinds[key] = _Kind(move_spec, chain, finder, choice, found)
        return self._kinds[key]

    def _placed(
        self, move: Move, guest: Guest, kind: _Kind, candidate: Candidate
    ) -> Move:
        cpu = kind.move_spec.judge_cpu(candidate.target)
        not_checked = tuple(
            self._not_checked(move, guest, kind, candidate.target)
        )
        return dataclasses.replace(
            move,
            outcome=move.outcome
            if cpu.match is Match.LIKELY
            else max(move.outcome, Outcome.UNSETTLED),
            target=candidate.target.node,
            cpu=cpu,
            not_checked=not_checked,
            for_all=kind.chain.for_all,
        )

    def _not_checked(
        self, move: Move, guest: Guest, kind: _Kind, target: HostState
    ) -> Iterator[str]:
        yield from move.mobility.not_checked
        yield from kind.chain.not_checked
        yield from kind.choice.undecided.get(target, ())
        if guest.server.hypervisor_hostname != guest.source.name:
            yield f'old node name {guest.server.hypervisor_hostname}'
        if isinstance(self._scheduler.snapshot.server_groups, Unknown):
            yield unchecked.SERVER_GROUPS
        # The servers that a hint names may move in this plan too.
        yield from (
            f'hint {key}'
            for key in guest.server.hints or ()
            if key in HOST_HINTS
        )
        # Ports and PCI aliases add classes that the flavor does not name.
        held = {name for name, _ in guest.held}
        yield from sorted(held - kind.chain.request.totals.keys())
        zone = self._zones.get(target.node.service_host)
        if zone and guest.server.zone not in (None, zone):
            yield f'{_MOVE_TO_ZONE} {zone}'
        if target.tree.declared_pool != guest.source.tree.declared_pool:
            yield 'other disk pool'


def _move_spec(guest: Guest, can: Mobility) -> MoveSpec:
    server, domain_type = guest.server, guest.verdict.domain_type
    cpu = None
    if can.method is Method.LIVE:
        cpu = guest_cpu.needs(
            guest.source.verdict, guest.domain, is_emulated=domain_type == QEMU
        )
    return MoveSpec(
        guest.source,
        known(server.pinned_zone) or server.zone,
        None if domain_type is None else domain_type == KVM,
        cpu,
    )


def _slots(filters: Iterable[Filter], target: HostState) -> tuple[Cost, ...]:
    """Count the places that a filter allows on a host like any resource."""
    return tuple(
        Cost((target.node.service_host, test.slots.key), 1, free)
        for test in filters
        if test.slots and (free := test.slots.free(target)) is not None
    )


def _hardest_first(kind: _Kind) -> tuple[int, int]:
    memory_mib = kind.chain.request.totals.get('MEMORY_MB', 0)
    return len(
        {candidate.target for candidate in kind.candidates}
    ), -memory_mib


def _pack(queue: Sequence[_Kind]) -> Packing:
    """Spread guests as Nova does, unless a tighter packing strands fewer."""
    claims = Claims()
    chosen = []
    for kind in queue:
        if candidate := _most_free(kind, claims):
            claims.claim(candidate)
        chosen.append(candidate)
    spread = Packing(chosen, sum(not kind.candidates for kind in queue))
    if spread.stranded == spread.least_stranded:
        return spread
    tight = search.pack([kind.candidates for kind in queue])
    if tight.stranded < spread.stranded:
        return tight
    return Packing(chosen, tight.least_stranded)


def _most_free(kind: _Kind, claims: Claims) -> Candidate | None:
    """Return the candidate of the best rank with the most free memory."""
    ranks = kind.choice.ranks
    best, most_mib = None, 0
    for candidate in kind.candidates:
        if best and (
            ranks[candidate.target] != ranks[best.target]
            or candidate_finder.free_memory_mib(candidate.target) <= most_mib
        ):
            break
        free_mib = candidate_finder.free_memory_mib(candidate.target, claims)
        if (not best or free_mib > most_mib) and claims.allows(candidate):
            best, most_mib = candidate, free_mib
    return best


def _stranded(
    move: Move, kind: _Kind, packing: Packing, is_proven: bool
) -> Move:
    nodes = kind.choice.ranks
    if kind.may_fall_back:
        move = dataclasses.replace(
            move, not_checked=(unchecked.PCPU_FALLBACK,)
        )
    if not kind.candidates:
        why = (
            kind.choice.blocker
            or f'no room: {kind.finder.shortage(nodes, {})}'
        )
        return _blocked(move, why, is_certain=kind.is_certain)
    claims = Claims(packing.candidates)
    why = kind.finder.shortage(nodes, claims)
    for test in kind.chain.late_filters:
        if test.slots and any(
            claims.allows(candidate)
            and not claims.allows(Candidate(node, _slots([test], node)))
            for node in nodes
            for candidate in kind.finder.candidates(node)
        ):
            why = (
                test.fault.removeprefix('ruled out by the ')
                if test.step == 'server group'
                else test.step
            )
    why = f'no room beside the rest of the plan: {why}'
    return _blocked(move, why, is_certain=is_proven)


def _blocked(move: Move, why: str, *, is_certain: bool) -> Move:
    return dataclasses.replace(
        move,
        blocker='; '.join(filter(None, (why, move.blocker))),
        outcome=max(move.outcome, _outcome(is_certain)),
    )


def _outcome(is_certain: bool) -> Outcome:
    return Outcome.FOUND if is_certain else Outcome.UNSETTLED
