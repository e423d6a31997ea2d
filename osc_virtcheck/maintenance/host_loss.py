"""Whether a group's guests would find room if any one of its hosts died."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence, Sized

from osc_virtcheck import wording
from osc_virtcheck.accel.accelerator import Accelerator
from osc_virtcheck.maintenance import allocations, survivors
from osc_virtcheck.maintenance.allocations import Allocations
from osc_virtcheck.maintenance.survivors import Loss, Survivors
from osc_virtcheck.model.answer import Outcome
from osc_virtcheck.model.base import Failure, Unknown, known
from osc_virtcheck.model.groups import ZONE_NOT_KNOWN, Group
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.scheduler import enabled_filters, unchecked
from osc_virtcheck.scheduler.host_state import HostState
from osc_virtcheck.scheduler.site import Scheduler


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
    # All that the answer ignores, with ``unchecked``.
    not_checked: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    # What the guests ask for and the packing ignores, if servers were read.
    unchecked: tuple[str, ...] = ()

    @property
    def excluded(self) -> int:
        return len(self.group.nodes) - self.nodes

    @property
    def has_hypervisors(self) -> bool:
        return not all(node.is_bare_metal for node in self.group.nodes)

    @property
    def outcome(self) -> Outcome:
        if self.survives:
            return Outcome.CLEAR
        return Outcome.UNSETTLED if self.survives is None else Outcome.FOUND


class HostLosses:
    """The loss of each host of a group. ``states`` go by node ID."""

    def __init__(
        self,
        group: Group,
        states: Mapping[str, HostState],
        scheduler: Scheduler,
        steps: int = survivors.STEPS,
    ) -> None:
        self._group, self._scheduler = group, scheduler
        members = [states[n.id] for n in group.nodes if not n.is_bare_metal]
        held = {
            s: allocations.of_node(scheduler.snapshot, s.node) for s in members
        }
        self._guests = {state: known(held[state]) or {} for state in members}
        free_unknown = [
            s for s in members if s.tree.failure or s.tree.unread_classes
        ]
        self._unread = {
            *free_unknown,
            *(s for s in held if isinstance(held[s], Failure)),
        }
        self._survivors = Survivors(members, scheduler, steps)
        self._losses: list[Loss] = []
        # A host in service that was not read may have the missing room.
        if not (
            group.unreadable
            or group.remark == ZONE_NOT_KNOWN
            or any(state.node.in_service for state in free_unknown)
        ):
            self._losses = [
                self._survivors.lose(s, self._guests[s]) for s in members
            ]

    @property
    def is_fatal(self) -> bool:
        """Whether a guest is stranded, whatever the servers ask for."""
        return any(loss.is_fatal for loss in self._losses)

    def to_read(self, *, strict: bool) -> list[ComputeNode]:
        """Return the hosts whose servers can matter; if strict, all."""
        return [
            x.state.node for x in self._losses if strict or x.needs_servers
        ]

    def headroom(self, *, strict: bool = False) -> Headroom:
        members = list(self._guests)
        row = Headroom(
            self._group,
            sum(state.node.in_service for state in members),
            None,
            not_checked=tuple(_not_checked(members, self._scheduler)),
            notes=tuple(_notes(self._group, self._guests, self._unread)),
        )
        if not self._losses:
            return row
        losses = [
            self._with_servers(x) if strict or x.needs_servers else x
            for x in self._losses
        ]
        # The loss that looks worst gets the most steps.
        order = sorted(losses, key=lambda loss: loss.severity, reverse=True)
        improved = {
            loss.state: self._survivors.improve(loss) for loss in order
        }
        losses = [improved[loss.state] for loss in losses]
        worst = max(losses, key=lambda loss: loss.severity)
        if not worst.is_fatal and any(loss.needs_servers for loss in losses):
            note = 'it depends on servers that were not read'
            return dataclasses.replace(row, notes=(*row.notes, note))
        if self._unread and not worst.is_fatal:
            return row
        names = sorted(set(self._unchecked(losses, strict=strict)))
        row = dataclasses.replace(
            row,
            worst_node=worst.state.node if worst.guests else None,
            stranded=worst.packing.stranded,
            limited_by=worst.limited_by,
            critical_nodes=tuple(x.state.node for x in losses if x.is_fatal),
            not_checked=tuple(dict.fromkeys((*row.not_checked, *names))),
            unchecked=tuple(names),
        )
        if worst.is_fatal or not worst.packing.stranded:
            return dataclasses.replace(row, survives=not worst.is_fatal)
        note = 'the search neither found a packing nor ruled one out'
        if not all(guest.is_certain for guest in worst.guests):
            note = 'the scheduler may take a host that is left out here'
        return dataclasses.replace(
            row, stranded=None, notes=(*row.notes, note)
        )

    def _with_servers(self, loss: Loss) -> Loss:
        snapshot, state = self._scheduler.snapshot, loss.state
        listing = known(snapshot.servers)
        if listing is None or listing.errors or snapshot.hides_hosts:
            return loss
        servers = {
            server.id: server for server in snapshot.servers_on(state.node)
        }
        return self._survivors.lose_servers(
            state, self._guests[state], servers
        )

    def _unchecked(
        self, losses: Sequence[Loss], *, strict: bool
    ) -> Iterator[str]:
        snapshot = self._scheduler.snapshot
        for loss in losses:
            for guest in loss.guests:
                yield from guest.unchecked
            servers = snapshot.servers_on(loss.state.node) if strict else ()
            if any(s.id not in self._guests[loss.state] for s in servers):
                yield 'servers with no allocation'
        if isinstance(snapshot.server_groups, Unknown):
            yield unchecked.SERVER_GROUPS


def _not_checked(
    members: Sequence[HostState], scheduler: Scheduler
) -> Iterator[str]:
    if not members:
        return
    yield from enabled_filters.not_checked(scheduler)
    yield from filter(
        scheduler.runs, ('SameHostFilter', 'DifferentHostFilter')
    )
    if any(state.tree.of_class('PCPU') for state in members):
        yield 'NUMA'
    if any(state.aggregates is None for state in members):
        yield 'aggregates'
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
    guests: Mapping[HostState, Allocations],
    unread: Sized,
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
