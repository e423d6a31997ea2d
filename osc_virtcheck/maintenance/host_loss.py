"""Whether a group's guests would find room if any one of its hosts died.

A guest is whatever holds an allocation in Placement. Nova's list of servers
takes ten times as long to read, so only a check reads it.
"""

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence

from osc_virtcheck import wording
from osc_virtcheck.accel.accelerator import Accelerator
from osc_virtcheck.maintenance import candidate_finder, search
from osc_virtcheck.maintenance.allocations import Allocations, Shape
from osc_virtcheck.maintenance.candidate_finder import (
    CandidateFinder,
    Candidates,
)
from osc_virtcheck.maintenance.search import Packing
from osc_virtcheck.model.answer import Outcome
from osc_virtcheck.model.base import Fact, Failure, known
from osc_virtcheck.model.groups import ZONE_NOT_KNOWN, Group
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.scheduler import conductor, filters
from osc_virtcheck.scheduler.filtering import Filtered
from osc_virtcheck.scheduler.host_state import HostState
from osc_virtcheck.scheduler.packing import Packer
from osc_virtcheck.scheduler.request import Request, RequestGroup

# For all the hosts of a group together.
_STEPS = 10 * search.STEPS


@dataclasses.dataclass(frozen=True)
class Headroom:
    group: Group
    # Those that are up and enabled. Bare-metal nodes are not counted.
    nodes: int
    survives: bool | None
    # If all can be lost, the one whose guests hold the most memory.
    worst_node: ComputeNode | None = None
    # In the best packing that was found.
    stranded: int | None = None
    limited_by: str | None = None
    # The hosts whose loss is certain to strand a guest.
    critical_nodes: tuple[ComputeNode, ...] | None = None
    not_checked: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    # What the guests ask for and the packing ignores, if servers were read.
    unchecked: tuple[str, ...] = ()

    @property
    def excluded(self) -> int:
        return len(self.group.nodes) - self.nodes

    @property
    def outcome(self) -> Outcome:
        if self.survives:
            return Outcome.CLEAR
        return Outcome.UNSETTLED if self.survives is None else Outcome.FOUND


def of_group(
    group: Group,
    states: Mapping[str, HostState],
    allocations: Mapping[str, Fact[Allocations]],
    steps: int = _STEPS,
) -> Headroom:
    """Judge a group. Both mappings go by host ID."""
    members = [states[h.id] for h in group.nodes if not h.is_bare_metal]
    guests = {
        state: list((known(allocations[state.node.id]) or {}).values())
        for state in members
    }
    unread = [
        state
        for state in members
        if state.tree.failure
        or state.tree.unread_classes
        or isinstance(allocations[state.node.id], Failure)
    ]
    headroom = Headroom(
        group,
        sum(state.node.in_service for state in members),
        None,
        not_checked=tuple(_not_checked(members)) if members else (),
        notes=tuple(_notes(group, guests, unread)),
    )
    if group.unreadable or group.remark == ZONE_NOT_KNOWN:
        return headroom
    # A host in service that was not read may have the room that is missing.
    if not members or any(
        state.node.in_service
        and (state.tree.failure or state.tree.unread_classes)
        for state in unread
    ):
        return headroom

    survivors = _Survivors(members, steps)
    losses = [survivors.lose(state, guests[state]) for state in members]
    worst = max(losses, key=lambda loss: loss.severity)
    if unread and not worst.is_fatal:
        return headroom
    headroom = dataclasses.replace(
        headroom,
        worst_node=worst.state.node if worst.guests else None,
        stranded=worst.packing.stranded,
        limited_by=worst.limited_by,
        critical_nodes=tuple(x.state.node for x in losses if x.is_fatal),
    )
    if worst.is_fatal or not worst.packing.stranded:
        return dataclasses.replace(headroom, survives=not worst.is_fatal)
    note = 'the search neither found a packing nor ruled one out'
    return dataclasses.replace(
        headroom, stranded=None, notes=(*headroom.notes, note)
    )


@dataclasses.dataclass(frozen=True)
class _Loss:
    state: HostState
    guests: Sequence[Candidates]
    packing: Packing

    @property
    def is_fatal(self) -> bool:
        return self.packing.least_stranded > 0 and not any(
            guest.finder.is_cut_short for guest in self.guests
        )

    @property
    def severity(self) -> tuple[bool, int, int]:
        memory_mib = sum(
            guest.finder.packer.request.totals.get('MEMORY_MB', 0)
            for guest in self.guests
        )
        return self.is_fatal, self.packing.stranded, memory_mib

    @property
    def limited_by(self) -> str | None:
        if not self.packing.stranded:
            return None
        guest = self.guests[self.packing.candidates.index(None)]
        others = (t for t in guest.targets if t is not self.state)
        return guest.finder.shortage(others, self.packing.taken)


class _Survivors:
    """The hosts of a group that can take guests. Losses share their sums."""

    def __init__(self, members: Sequence[HostState], steps: int) -> None:
        self._steps = steps
        by_memory = sorted(
            members, key=candidate_finder.free_memory_mib, reverse=True
        )
        self._in_service = Filtered(by_memory).apply(filters.IN_SERVICE).left
        self._targets: dict[tuple[str | None, ...], Sequence[HostState]] = {}
        self._candidates = functools.cache(self._new_candidates)

    def lose(self, state: HostState, shapes: Sequence[Shape]) -> _Loss:
        kind, pool = _kind(state), state.tree.declared_pool
        if kind not in self._targets:
            found = Filtered(self._in_service).apply(
                conductor.same_kind(state)
            )
            self._targets[kind] = found.left
        guests = [
            self._candidates(shape, kind, pool)
            for shape in sorted(shapes, key=_size, reverse=True)
        ]
        packing = search.pack(guests, state, min(search.STEPS, self._steps))
        self._steps -= packing.steps
        return _Loss(state, guests, packing)

    def _new_candidates(
        self, shape: Shape, kind: tuple[str | None, ...], pool: str | None
    ) -> Candidates:
        # The hosts of the same kind come first.
        targets = sorted(self._targets[kind], key=lambda s: _kind(s) != kind)
        return Candidates(
            CandidateFinder(Packer(_request(shape)), pool), targets
        )


def _kind(state: HostState) -> tuple[str | None, ...]:
    """Return what a guest's new host has to have in common with its old."""
    return state.node.hypervisor_type, state.verdict.architecture


def _size(shape: Shape) -> tuple[int, int, Shape]:
    """A guest with devices has the fewest hosts to choose from."""
    return len(shape), dict(shape).get('MEMORY_MB', 0), shape


def _request(shape: Shape) -> Request:
    """Ask again for each amount, whole, from any one provider."""
    groups = (RequestGroup(str(n), (part,)) for n, part in enumerate(shape, 1))
    return Request(tuple(groups), group_policy='none')


def _not_checked(members: Sequence[HostState]) -> Iterator[str]:
    yield from ('traits', 'server groups')
    if any(state.tree.of_class('PCPU') for state in members):
        yield 'NUMA'
    zones = {
        next((a.zone for a in state.aggregates or () if a.zone), None)
        for state in members
    }
    if any(state.aggregates is None for state in members):
        yield 'aggregates'
    if len(zones) > 1:
        yield 'pinned zones'
    accelerators = {state.verdict.accelerator for state in members}
    if {Accelerator.KVM, Accelerator.TCG} <= accelerators:
        yield 'emulation'
    sharing_providers = {
        frozenset(
            p.uuid
            for p in state.tree.providers
            if p.root_uuid != state.node.id
        )
        for state in members
        if state.tree.providers
    }
    if len(sharing_providers) > 1:
        yield 'sharing providers'
    if bare := sum(not (s.tree.providers or s.tree.failure) for s in members):
        yield f'{wording.count(bare, "host")} with no provider'


def _notes(
    group: Group,
    guests: Mapping[HostState, Sequence[Shape]],
    unread: Sequence[HostState],
) -> Iterator[str]:
    yield from group.notes
    if unread:
        yield f'{wording.count(len(unread), "host")} not read'
    if nodes := len(group.nodes) - len(guests):
        yield f'{wording.count(nodes, "bare-metal node")} left out'
    if down := sum(len(g) for s, g in guests.items() if not s.node.is_up):
        yield f'no room set aside for {wording.count(down, "guest")} now down'
    accelerators = [state.verdict.accelerator for state in guests]
    if broken := accelerators.count(Accelerator.BROKEN):
        yield f'{broken:,} with KVM broken'
