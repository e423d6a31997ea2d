"""Pack the guests of one lost host into the other hosts of its group.

A guest is whatever holds an allocation in Placement. Its other demands are in
Nova's record of the server, which is slow to read. But its own host meets
them, and so does any host that looks the same to the filters. So the record
is needed only where those hosts do not have enough room.
"""

import dataclasses
import functools
from collections.abc import Hashable, Mapping, Sequence

import msgspec

from osc_virtcheck.maintenance.allocations import Allocations, Shape
from osc_virtcheck.maintenance.packing import finder, search
from osc_virtcheck.maintenance.packing.candidates import Claims
from osc_virtcheck.maintenance.packing.finder import (
    CandidateFinder,
    Candidates,
)
from osc_virtcheck.maintenance.packing.search import Packing
from osc_virtcheck.maintenance.targets import Targets
from osc_virtcheck.model.base import known
from osc_virtcheck.model.servers import Server, ServerGroup
from osc_virtcheck.scheduler import (
    affinity,
    conductor,
    enabled_filters,
    filters,
    request_spec,
    unchecked,
)
from osc_virtcheck.scheduler.chain import FilterChain, Refusal
from osc_virtcheck.scheduler.filtering import Filtered
from osc_virtcheck.scheduler.filters import Filter
from osc_virtcheck.scheduler.host_state import HostState
from osc_virtcheck.scheduler.packing import Packer
from osc_virtcheck.scheduler.request import (
    DISABLED_TRAIT,
    Request,
    RequestGroup,
)
from osc_virtcheck.scheduler.site import Scheduler
from osc_virtcheck.scheduler.trait_filters import NOT_DISABLED

# For all the hosts of a group together.
STEPS = 2 * search.STEPS
_LEAST_STEPS = 100_000


@dataclasses.dataclass(frozen=True, eq=False)
class _Guest:
    candidates: Candidates
    found: Filtered
    # What it asks for, and the packing does not cover.
    unchecked: tuple[str, ...] = ()

    @property
    def is_certain(self) -> bool:
        return (
            self.found.is_certain and not self.candidates.finder.is_cut_short
        )

    @functools.cached_property
    def memory_mib(self) -> int:
        return self.candidates.finder.packer.request.totals.get('MEMORY_MB', 0)

    @functools.cached_property
    def size(self) -> tuple[int, int, int, int]:
        """A sort key. With devices or filters, it has the fewest hosts."""
        totals = self.candidates.finder.packer.request.totals
        hosts = len(self.found.left)
        return len(totals), -hosts, self.memory_mib, sum(totals.values())


@dataclasses.dataclass(frozen=True)
class Loss:
    state: HostState
    guests: Sequence[_Guest]
    packing: Packing
    # Whether the records of its servers could change the packing.
    needs_servers: bool = False

    @property
    def is_fatal(self) -> bool:
        return self.packing.least_stranded > 0

    @property
    def severity(self) -> tuple[bool, int, int]:
        memory_mib = sum(guest.memory_mib for guest in self.guests)
        return self.is_fatal, self.packing.stranded, memory_mib

    @property
    def limited_by(self) -> str | None:
        if not self.packing.stranded:
            return None
        guest = self.guests[self.packing.candidates.index(None)]
        if all(host is self.state for host in guest.found.left):
            for step in reversed(guest.found.steps):
                if any(host is not self.state for host in step.out):
                    return step.name
        return guest.candidates.shortage(
            Claims(self.packing.candidates), self.state
        )


class Survivors:
    """The hosts of a group that can take guests. Losses share their work."""

    def __init__(
        self,
        members: Sequence[HostState],
        scheduler: Scheduler,
        steps: int = STEPS,
    ) -> None:
        self._scheduler, self._steps = scheduler, steps
        self._targets = Targets(members, scheduler)
        self._in_service = (
            Filtered(self._targets.states)
            .apply((*filters.IN_SERVICE, NOT_DISABLED))
            .left
        )
        self._groups = affinity.groups_by_member(
            scheduler.snapshot.server_groups
        )
        self._profiles: dict[Hashable, int] = {}
        self._profile = functools.cache(self._new_profile)
        self._pool = functools.cache(finder.disk_pool)
        self._finders: dict[Hashable, CandidateFinder] = {}
        self._hosts: dict[int, tuple[list[HostState], list[HostState]]] = {}
        self._guests: dict[Hashable, _Guest] = {}

    def lose(self, state: HostState, held: Allocations) -> Loss:
        """Judge quickly, by allocations and server groups alone."""
        alike, every = self._hosts_for(state)
        worst = self._pack(
            state, [self._guest(state, key, held[key], alike) for key in held]
        )
        if not worst.packing.stranded or len(alike) == len(every):
            return worst
        best = self._pack(
            state, [self._guest(state, key, held[key], every) for key in held]
        )
        is_settled = worst.packing.stranded == best.packing.least_stranded
        return dataclasses.replace(best, needs_servers=not is_settled)

    def lose_servers(
        self,
        state: HostState,
        held: Allocations,
        servers: Mapping[str, Server],
    ) -> Loss:
        """Judge quickly, by the filter chain of each server."""
        _, every = self._hosts_for(state)
        return self._pack(
            state,
            [
                self._guest(state, key, held[key], every, servers.get(key))
                for key in held
            ],
        )

    def improve(self, loss: Loss) -> Loss:
        """Search further, with half of the steps that are left."""
        if loss.packing.is_best or self._steps < _LEAST_STEPS:
            return loss
        found = self._pack(loss.state, list(loss.guests), self._steps // 2)
        self._steps -= found.packing.steps
        return dataclasses.replace(
            loss, guests=found.guests, packing=found.packing
        )

    def _pack(
        self, state: HostState, guests: list[_Guest], steps: int = 0
    ) -> Loss:
        first = {guest: guests.index(guest) for guest in set(guests)}
        guests.sort(key=lambda guest: (guest.size, first[guest]), reverse=True)
        packing = search.pack(
            [guest.candidates for guest in guests], state, steps
        )
        packing = packing.with_doubts(guest.is_certain for guest in guests)
        return Loss(state, guests, packing)

    def _hosts_for(
        self, state: HostState
    ) -> tuple[list[HostState], list[HostState]]:
        """Return the hosts that are like this one, and all of its kind."""
        if (profile := self._profile(state)) not in self._hosts:
            found = Filtered(self._in_service)
            hosts = found.apply(conductor.same_kind(state)).left
            alike = [h for h in hosts if self._profile(h) == profile]
            others = [h for h in hosts if self._profile(h) != profile]
            self._hosts[profile] = alike, alike + others
        return self._hosts[profile]

    def _new_profile(self, state: HostState) -> int:
        """Return one number for hosts that no request can tell apart."""
        node, scheduler = state.node, self._scheduler
        members = scheduler.snapshot.aggregate_members
        offers = {
            (name, each.traits - {DISABLED_TRAIT})
            for name, some in state.tree.resources.items()
            for each in some
        }
        has_choice = len(offers) > len(state.tree.resources)
        key = (
            # Only the server says which of two unlike providers it can use.
            node.id if has_choice or state.aggregates is None else None,
            (node.hypervisor_type, node.hypervisor_version, node.cpu),
            state.verdict.architecture,
            state.tree.root_traits - {DISABLED_TRAIT},
            frozenset(offers),
            frozenset(a.uuid for a in state.aggregates or () if a.metadata),
            frozenset(
                a.uuid
                for a in scheduler.aggregates_in_placement
                if node.id in (known(members.get(a.uuid)) or ())
            ),
            node.service_host in scheduler.config.isolated_hosts,
        )
        return self._profiles.setdefault(key, len(self._profiles))

    def _guest(
        self,
        state: HostState,
        uuid: str,
        shape: Shape,
        hosts: Sequence[HostState],
        server: Server | None = None,
    ) -> _Guest:
        group, pool = self._groups.get(uuid), self._pool(state)
        # Volumes would take a request each, and allocations show the disks.
        spec = server and request_spec.of_server(
            msgspec.structs.replace(server, volume_ids=()), group
        )
        chain = self._targets.chain(spec) if spec else None
        is_read, group_id = bool(server), group and group.id
        key = shape, id(hosts), pool, is_read, id(chain), group_id
        if key not in self._guests:
            tests, request, names = self._demands(shape, group, chain, is_read)
            found = Filtered(hosts, self._targets.cached).apply(tests)
            new = CandidateFinder(Packer(request), pool)
            its_finder = self._finders.setdefault((request, pool), new)
            self._guests[key] = _Guest(
                Candidates(its_finder, found.left, tests),
                found,
                (*names, *found.undecided),
            )
        return self._guests[key]

    def _demands(
        self,
        shape: Shape,
        group: ServerGroup | None,
        chain: FilterChain | Refusal | None,
        is_read: bool,
    ) -> tuple[Sequence[Filter], Request, Sequence[str]]:
        """Return a guest's filters and request, and what they leave open."""
        # Ask again for each amount, whole, from any one provider.
        parts = (
            RequestGroup(str(n), (part,)) for n, part in enumerate(shape, 1)
        )
        request = Request(tuple(parts), group_policy='none')
        if not isinstance(chain, FilterChain):
            why = f'a flavor that is {chain.name}' if chain else 'extra specs'
            tests = enabled_filters.of_any_flavor(group, self._scheduler)
            return tests, request, [why] if is_read else []
        if any(
            g.suffix and (g.required or g.forbidden)
            for g in chain.request.groups
        ):
            request = chain.request
        return (
            chain.filters,
            request,
            unchecked.asked_for(chain.not_checked, chain.for_all),
        )
