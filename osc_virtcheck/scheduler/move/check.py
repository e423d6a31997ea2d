"""The one check of a move."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence

import msgspec

from osc_virtcheck.accel.domain_type import KVM, QEMU
from osc_virtcheck.model.base import Unknown, grouped, known
from osc_virtcheck.model.servers import ServerGroup
from osc_virtcheck.scheduler import unchecked
from osc_virtcheck.scheduler.filters import (
    affinity,
    chain,
    claim_filters,
    site_filters,
)
from osc_virtcheck.scheduler.filters.chain import FilterChain, Refusal
from osc_virtcheck.scheduler.filters.filters import Filter
from osc_virtcheck.scheduler.host_state import HostState
from osc_virtcheck.scheduler.move import (
    guest_cpu,
    obstacles,
    resize,
    target_filters,
)
from osc_virtcheck.scheduler.move.guest_cpu import CpuVerdict, GuestCpuNeeds
from osc_virtcheck.scheduler.move.guests import Guest, Method
from osc_virtcheck.scheduler.move.obstacles import Obstacle
from osc_virtcheck.scheduler.move.target_filters import (
    Demands,
    Source,
    ZoneRule,
)
from osc_virtcheck.scheduler.request import request_spec
from osc_virtcheck.scheduler.request.request_spec import RequestSpec
from osc_virtcheck.scheduler.site import Scheduler
from osc_virtcheck.scheduler.unchecked import NotChecked


@dataclasses.dataclass(frozen=True, eq=False)
class TargetRules:
    """What a host has to pass. Guests with equal needs share one object.

    The caller has to exclude the host that a guest is on.
    """

    chain: FilterChain
    source: Source
    demands: Demands
    # None unless it moves while it runs.
    cpu: GuestCpuNeeds | None
    # The request's own chain, without the filters of the move.
    request_chain: FilterChain

    def judge_cpu(self, target: HostState) -> CpuVerdict:
        if self.cpu is None:
            return guest_cpu.STARTS_ANEW
        return self.cpu.judge(target.verdict)


class MoveCheck(msgspec.Struct, frozen=True):
    """A move is safe if it has no obstacle and the target passes ``rules``."""

    guest: Guest
    method: Method
    obstacles: Sequence[Obstacle]
    # None if an obstacle makes every target impossible.
    rules: TargetRules | None = None
    # What may refuse it on any target, beyond what the rules' chain names.
    not_checked: NotChecked = unchecked.NOTHING


class MoveChecker:
    """Checks any number of moves, and caches what they have in common.

    ``refused`` has the service hosts that each server cannot go to, by its ID.
    """

    def __init__(
        self,
        scheduler: Scheduler,
        *,
        cross_zone: bool,
        needs_proven_storage: bool = False,
        refused: Mapping[str, frozenset[str]] | None = None,
    ) -> None:
        self.scheduler, self._snapshot = scheduler, scheduler.snapshot
        self._cross_zone = cross_zone
        self._needs_proven_storage = needs_proven_storage
        self._refused = refused or {}
        segments = known(self._snapshot.segments) or ()
        self._segments = grouped(
            (key, s) for s in segments for key in s.server_ids
        )
        self._chains: dict[bytes, FilterChain | Refusal | None] = {}
        self._rules: dict[object, TargetRules] = {}
        self._source = functools.cache(
            lambda state: target_filters.describe_source(state, scheduler)
        )
        self._writable = functools.cache(target_filters.writable_on_move)
        self._tenant_filters = functools.cache(
            lambda test: list(target_filters.strict_tenant_filters(test))
        )
        self._filters = functools.cache(self._new_filters)

    def check(
        self,
        guest: Guest,
        method: Method,
        spec: RequestSpec | None = None,
        *,
        in_any_state: bool = False,
    ) -> MoveCheck:
        """``spec`` replaces the server's own request, as for a resize.

        ``in_any_state`` is for a move on some later day. It ignores the
        server's present status, and whether its host is over capacity.
        """
        server, snapshot = guest.server, self._snapshot
        spec = spec or request_spec.from_server(server, guest.group)
        if guest.source.node.is_bare_metal:
            return MoveCheck(guest, method, [_BARE_METAL])
        if spec is None or server.flavor is None:
            return MoveCheck(guest, method, [_NO_FLAVOR])
        found = list(obstacles.from_devices(guest, method, snapshot))
        if method is Method.RESIZE:
            found += resize.find_obstacles(
                server, server.flavor, spec.flavor, snapshot
            )
        if not in_any_state:
            found += obstacles.from_state(guest, method, snapshot)
        if not all(obstacle.needs_room for obstacle in found):
            return MoveCheck(guest, method, found)
        request_chain = self._chain(guest, spec, method)
        if request_chain is None:
            return MoveCheck(guest, method, [*found, _HIDDEN_SPECS])
        if isinstance(request_chain, Refusal):
            name, reasons = request_chain.name, request_chain.reasons
            refusal = Obstacle(name, f'{name}: {reasons[0]}')
            return MoveCheck(guest, method, [*found, refusal])
        demands = self._demands(guest, method, spec)
        return MoveCheck(
            guest,
            method,
            found,
            self._rules_from(guest.source, guest, request_chain, demands),
            unchecked.blocking(self._not_checked(guest, method)),
        )

    def onward(
        self, guest: Guest, rules: TargetRules, host: HostState
    ) -> TargetRules:
        """Return the rules for the next move, once the guest is on a host."""
        return self._rules_from(
            host, guest, rules.request_chain, rules.demands
        )

    def _chain(
        self, guest: Guest, spec: RequestSpec, method: Method
    ) -> FilterChain | Refusal | None:
        is_built = method is not Method.RESIZE
        # A guest that stays in its zone gets the same hosts with any pin.
        ignores_pin = not spec.is_pinned and (
            self._cross_zone
            or spec.zone not in self.scheduler.zones_out_of_sync
        )
        return self._shared_chain(
            msgspec.structs.replace(
                self.scheduler.simplified(spec),
                is_built=is_built,
                device_amounts=guest.device_amounts if is_built else (),
                zone=None if ignores_pin else spec.zone,
            )
        )

    def _shared_chain(self, spec: RequestSpec) -> FilterChain | Refusal | None:
        if (key := msgspec.json.encode(spec)) not in self._chains:
            self._chains[key] = self._group_chain(spec) or chain.build_chain(
                spec, self.scheduler
            )
        return self._chains[key]

    def _group_chain(self, spec: RequestSpec) -> FilterChain | None:
        """Let the chains of all server groups share their other filters."""
        group, scheduler = spec.group, self.scheduler
        if not (group and group.id and affinity.is_complete(group, scheduler)):
            return None
        empty = ServerGroup('', '', group.policy)
        shared = self._shared_chain(msgspec.structs.replace(spec, group=empty))
        if not isinstance(shared, FilterChain):
            return None
        (own,) = (
            *affinity.apart(spec, scheduler),
            *affinity.together(spec, scheduler),
        )
        late = (own if t.name == own.name else t for t in shared.late_filters)
        return dataclasses.replace(shared, late_filters=tuple(late))

    def _demands(
        self, guest: Guest, method: Method, spec: RequestSpec
    ) -> Demands:
        domain_type, has_disk = guest.verdict.domain_type, guest.has_local_disk
        if method is Method.EVACUATE:
            # Local disks are lost with their host, wherever the guest goes.
            is_lost = guest.source.tree.storage.is_local
            has_disk = guest.has_local_data and not is_lost
        return Demands(
            method,
            None if domain_type is None else domain_type == KVM,
            has_disk,
            guest.has_vgpu,
            _machine_type(guest, method),
            tuple(self._segments.get(guest.server.id, ())),
            self._zone_rule(guest, spec),
            self._needs_proven_storage,
            self._refused.get(guest.server.id, frozenset()),
        )

    def _zone_rule(self, guest: Guest, spec: RequestSpec) -> ZoneRule | None:
        zone = self._source(guest.source).zone
        # A guest that was forced out of its pinned zone can only go back.
        if spec.is_pinned and spec.zone not in (None, zone):
            return None
        if not self._cross_zone:
            if spec.is_pinned:
                return ZoneRule.NO_CROSS_ZONE
            return ZoneRule.NO_CROSS_ZONE_AND_HIDDEN_PIN
        volumes = [
            known(self._snapshot.volumes.get(key))
            for key in guest.server.volume_ids
        ]
        zones = {volume.zone if volume else None for volume in volumes}
        attaches = self.scheduler.config.cross_az_attach
        if volumes and attaches is False:
            return ZoneRule.VOLUMES
        # A volume can hold it back only if Cinder's zones have Nova's names.
        if attaches is None and zones & {None, zone}:
            return ZoneRule.PERHAPS_VOLUMES
        return None if spec.is_pinned else ZoneRule.HIDDEN_PIN

    def _rules_from(
        self,
        host: HostState,
        guest: Guest,
        request_chain: FilterChain,
        demands: Demands,
    ) -> TargetRules:
        source, cpu = self._source(host), None
        if demands.method is Method.LIVE:
            is_emulated = guest.verdict.domain_type == QEMU
            cpu = guest_cpu.needs(
                host.verdict, guest.domain, is_emulated=is_emulated
            )
        key = id(request_chain), source, demands, cpu
        if key not in self._rules:
            self._rules[key] = TargetRules(
                self._chain_of_move(request_chain, source, demands),
                source,
                demands,
                cpu,
                request_chain,
            )
        return self._rules[key]

    def _chain_of_move(
        self, request_chain: FilterChain, source: Source, demands: Demands
    ) -> FilterChain:
        first, last = self._filters(source, demands)
        claims = tuple(
            self._writable(test, source.storage.pool)
            if test.step == claim_filters.WRITABLE
            and demands.method is not Method.RESIZE
            else test
            for test in request_chain.claim_filters
        )
        late = [
            test
            for test in request_chain.late_filters
            if test not in request_chain.claim_filters
        ]
        tenants = [t for t in late if t.name == site_filters.TENANTS]
        late = [test for test in late if test not in tenants] + last
        for test in tenants:
            late += self._tenant_filters(test)
        return dataclasses.replace(
            request_chain,
            host_filters=(*first, *request_chain.host_filters),
            late_filters=(*late, *claims),
            claim_filters=claims,
            # A server's own segments are known, unlike those of a new one.
            not_checked=request_chain.not_checked.without(
                unchecked.ROUTED_NETWORKS
            ),
        )

    def _new_filters(
        self, source: Source, demands: Demands
    ) -> tuple[list[Filter], list[Filter]]:
        first = self.scheduler.shared_filters(
            target_filters.before_scheduler,
            source.hypervisor_type,
            source.architecture,
            source.cell,
            demands.method,
        )
        last = target_filters.after_scheduler(source, demands, self.scheduler)
        return list(first), list(last)

    def _not_checked(self, guest: Guest, method: Method) -> Iterator[str]:
        yield from obstacles.not_checked(guest, method, self._snapshot)
        if guest.server.hypervisor_hostname != guest.source.name:
            yield f'old node name {guest.server.hypervisor_hostname}'
        if isinstance(self._snapshot.server_groups, Unknown):
            yield unchecked.SERVER_GROUPS


_BARE_METAL = Obstacle('bare metal', 'a bare-metal server cannot be moved')
_NO_FLAVOR = Obstacle('flavor', 'its flavor is not known', is_certain=False)
_HIDDEN_SPECS = Obstacle(
    'extra specs', "its flavor's extra specs are hidden", is_certain=False
)


def _machine_type(guest: Guest, method: Method) -> str | None:
    """A guest that is restarted gets the type in its image properties."""
    if method is Method.LIVE and guest.domain and guest.domain.is_active:
        return guest.domain.machine_type
    image = guest.server.certain_image
    return image.properties.get('hw_machine_type') if image else None
