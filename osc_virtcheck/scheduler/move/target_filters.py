"""What a move asks of its target, beyond what a new server would."""

import dataclasses
import enum
import shlex
import sys
from collections.abc import Iterator
from typing import NamedTuple

from osc_virtcheck.accel.accelerator import Accelerator
from osc_virtcheck.capacity.storage.record import HOW_TO_DECLARE, Storage
from osc_virtcheck.model.answer import Certainty
from osc_virtcheck.model.base import Fact, Failure, NotCollected, known
from osc_virtcheck.model.deployment import NovaConfig
from osc_virtcheck.model.probe import Probe
from osc_virtcheck.model.providers import DISK
from osc_virtcheck.model.servers import Segment
from osc_virtcheck.scheduler import unchecked
from osc_virtcheck.scheduler.filters import filters
from osc_virtcheck.scheduler.filters.filters import Filter, Slots, Test
from osc_virtcheck.scheduler.host_state import HostState
from osc_virtcheck.scheduler.move.guests import Method
from osc_virtcheck.scheduler.site import Scheduler

_VGPU_QEMU = 8_001_000
_VGPU_LIBVIRT = (8, 6, 0)
_LET_PROBE_READ = 'let the probe read nova.conf on both hosts'


class Source(NamedTuple):
    """The facts of a guest's host that decide where the guest can go."""

    hypervisor_type: str | None
    hypervisor_version: int | None
    dotted_version: str | None
    architecture: str | None
    accelerator: Accelerator | None
    storage: Storage
    # Whether a probe was to read its nova.conf, with any result.
    is_probed: bool
    probe_has_failed: bool
    zone: str | None
    cell: int | None


class ZoneRule(enum.Enum):
    """Why a guest with no known pin is kept in its zone, or may be."""

    NO_CROSS_ZONE = enum.auto()
    NO_CROSS_ZONE_AND_HIDDEN_PIN = enum.auto()
    HIDDEN_PIN = enum.auto()
    VOLUMES = enum.auto()
    PERHAPS_VOLUMES = enum.auto()


class Demands(NamedTuple):
    """The facts of a guest, beyond its request, that decide its targets."""

    method: Method
    uses_kvm: bool | None
    # Whether it has a disk, other than a volume, that this method can keep.
    has_local_disk: bool
    has_vgpu: bool
    # As its domain or its image names it, if that is known.
    machine_type: str | None
    segments: tuple[Segment, ...]
    zone_rule: ZoneRule | None
    # Whether storage that is only inferred from the figures is not enough.
    needs_proven_storage: bool
    # The service hosts to which its move has just failed.
    refused_by: frozenset[str]


def describe_source(state: HostState, scheduler: Scheduler) -> Source:
    node, verdict = state.node, state.verdict
    return Source(
        node.hypervisor_type,
        node.hypervisor_version,
        verdict.hypervisor_version,
        verdict.architecture,
        verdict.accelerator,
        state.tree.storage,
        not isinstance(_probed_config(state), NotCollected),
        _probe_has_failed(state),
        scheduler.zone_of(node),
        scheduler.cell_of(node),
    )


def before_scheduler(
    scheduler: Scheduler,
    hypervisor_type: str | None,
    architecture: str | None,
    cell: int | None,
    method: Method,
) -> Iterator[Filter]:
    """Yield what any new host has to have in common with the old one."""
    yield Filter(
        'Conductor',
        'hypervisor type',
        lambda state: _same(hypervisor_type, state.node.hypervisor_type),
        f'of another type than {hypervisor_type}',
        'Add a host of that type.',
    )
    yield Filter(
        'Compute',
        'architecture',
        lambda state: _same(architecture, state.verdict.architecture),
        f'of another architecture than {architecture}',
        'Add a host of that architecture.',
    )
    # Policy can let a resize cross cells. By default it lets nobody.
    yield Filter(
        'Conductor',
        'cell',
        lambda state: _same(cell, scheduler.cell_of(state.node)) is not False,
        'in another cell',
        'Add a host to its cell.',
        is_certain=method is not Method.RESIZE,
    )


def after_scheduler(
    source: Source, demands: Demands, scheduler: Scheduler
) -> Iterator[Filter]:
    """Yield the move's other filters. The uncertain ones come last."""
    is_qemu = (source.hypervisor_type or '').lower() == 'qemu'
    if is_qemu and demands.uses_kvm is not False:
        yield _keeps_kvm(demands.uses_kvm)
    if demands.method is Method.LIVE:
        if not scheduler.config.skip_hypervisor_version_check_on_lm:
            yield _not_older(source)
        if demands.has_vgpu:
            yield _VGPU
    if demands.refused_by:
        yield _not_refused(demands.refused_by)
    if demands.machine_type:
        yield _has_machine_type(demands.machine_type, source)
    yield from map(_in_segment, demands.segments)
    if demands.zone_rule:
        yield _in_zone(source.zone, demands.zone_rule, scheduler)
    if demands.has_local_disk and is_qemu:
        yield from keeps_disks(
            source, demands.method, needs_proof=demands.needs_proven_storage
        )


def not_own_host(source: HostState) -> Filter:
    host = source.node.service_host
    return Filter(
        'Conductor',
        'its own host',
        lambda state: state.node.service_host != host,
        remedy='Add a host. A resize can stay on its host only if '
        'allow_resize_to_same_host is set.',
        excluded="the server's current host",
    )


def strict_tenant_filters(tenants: Filter) -> Iterator[Filter]:
    """Also exclude a host that may be kept for other projects.

    The scheduler takes such a host if the filter is off, but its aggregate
    shows that it is not meant for this guest.
    """
    yield dataclasses.replace(
        tenants, passes=lambda state: tenants.passes(state) is not False
    )
    yield _until_known(
        tenants.name,
        'kept for other projects',
        lambda state: tenants.passes(state) is True,
        tenants.fault,
        'if the scheduler does not keep them, give --scheduler-config',
    )


def writable_on_move(writable: Filter, source_pool: str | None) -> Filter:
    """Adapt the filter for writable disk: a disk on a shared pool stays."""

    def free(state: HostState) -> int | None:
        if source_pool and source_pool == state.tree.storage.pool:
            return sys.maxsize
        count = writable.slots.free(state) if writable.slots else None
        # A ratio above 1 means that disks are expected to stay partly empty.
        disks = state.tree.resources_of_class(DISK)
        is_thin = any((disk.allocation_ratio or 1) > 1 for disk in disks)
        return None if is_thin and not count else count

    return filters.counted(
        writable.name,
        writable.step,
        Slots(writable.step, free),
        writable.fault,
        writable.remedy,
        is_certain=False,
    )


def _until_known(
    name: str, step: str, passes: Test, fault: str, next_step: str
) -> Filter:
    """Return a filter that excludes a host until more is known."""
    remedy = f'{next_step[0].upper()}{next_step[1:]}.'
    test = Filter(name, step, passes, fault, remedy, is_certain=False)
    return dataclasses.replace(test, next_step=next_step)


def can_migrate_vgpu(state: HostState) -> bool | None:
    """Whether QEMU and libvirt are new enough to live-migrate a vGPU."""
    probe = known(state.verdict.probe)
    daemon = known(probe.daemon) if probe else None
    qemu, libvirt = state.node.hypervisor_version, daemon and daemon.version
    if (qemu and qemu < _VGPU_QEMU) or (libvirt and libvirt < _VGPU_LIBVIRT):
        return False
    return True if qemu and libvirt else None


_VGPU = Filter(
    'Compute',
    'vGPU live migration',
    can_migrate_vgpu,
    'too old to take a running vGPU',
    'Upgrade a target to libvirt 8.6 and QEMU 8.1, or migrate the guest cold.',
)


def _keeps_kvm(uses_kvm: bool | None) -> Filter:
    """Nova calls both types QEMU, so it would let a KVM guest be emulated."""

    def passes(state: HostState) -> bool | None:
        has_kvm = _same(Accelerator.KVM, state.verdict.accelerator)
        return has_kvm or (has_kvm if uses_kvm else None)

    return Filter('Compute', 'KVM', passes, 'that emulate', 'Add a KVM host.')


def _not_refused(hosts: frozenset[str]) -> Filter:
    return Filter(
        'Conductor',
        'refused',
        lambda state: state.node.service_host not in hosts,
        'to which its move has failed',
        cause='its move has failed to',
    )


def _not_older(source: Source) -> Filter:
    """A live migration cannot go to an older hypervisor."""

    def passes(state: HostState) -> bool | None:
        ours, theirs = source.hypervisor_version, state.node.hypervisor_version
        return None if ours is None or theirs is None else theirs >= ours

    return Filter(
        'Conductor',
        'hypervisor version',
        passes,
        f'with a hypervisor older than {source.dotted_version}',
        'Upgrade a target first, or migrate the guest cold.',
    )


def _has_machine_type(name: str, source: Source) -> Filter:
    """Nova compares only QEMU's version, and vendors have their own types."""

    def passes(state: HostState) -> bool | None:
        probe = known(state.verdict.probe)
        capabilities = known(probe.capabilities) if probe else None
        if capabilities and (offered := known(capabilities.machine_types)):
            return any(
                name in some for some in offered.by_architecture.values()
            )
        # Every QEMU has the names with no version, such as q35.
        is_same_qemu = (
            state.node.hypervisor_version == source.hypervisor_version
        )
        return is_same_qemu or '.' not in name or None

    return Filter(
        'Compute',
        'machine type',
        passes,
        f'without the machine type {name}',
        'Add a host with the same QEMU as its own.',
    )


def _in_segment(segment: Segment) -> Filter:
    return Filter(
        unchecked.ROUTED_NETWORKS,
        'network segment',
        lambda state: state.node.service_host in segment.service_hosts,
        f'outside its network segment {segment.id}',
        'Add a host to that segment, or make room on one.',
    )


def _in_zone(zone: str | None, rule: ZoneRule, scheduler: Scheduler) -> Filter:
    def is_inside(state: HostState) -> bool:
        return bool(_same(zone, scheduler.zone_of(state.node)))

    if zone is None:
        return Filter(
            'Conductor',
            'zone not known',
            is_inside,
            'not known to be in its zone',
            'Fix what the warning names, and ask again.',
            is_certain=False,
        )
    if rule in (ZoneRule.NO_CROSS_ZONE, ZoneRule.NO_CROSS_ZONE_AND_HIDDEN_PIN):
        is_known = rule is ZoneRule.NO_CROSS_ZONE
        unless = '' if is_known else ', unless it is pinned to its zone'
        return Filter(
            'Conductor',
            'own zone',
            is_inside,
            'in another zone',
            f'Add --cross-zone to use them{unless}. To see why its own zone '
            f'has no host, add --availability-zone={shlex.quote(zone)}.',
            next_step=f'add --cross-zone to use them{unless}',
        )
    if rule is ZoneRule.HIDDEN_PIN:
        return Filter('Conductor', 'zone pin', lambda s: is_inside(s) or None)
    fault = 'outside the zone of its volumes'
    if rule is ZoneRule.VOLUMES:
        remedy = 'With cross_az_attach off, it needs a host in that zone.'
        return Filter('Compute', 'volume zone', is_inside, fault, remedy)
    next_step = (
        'if those reach other zones, give --scheduler-config a file with '
        '[cinder] cross_az_attach = true'
    )
    return _until_known('Compute', 'volume zone', is_inside, fault, next_step)


def keeps_disks(
    source: Source, method: Method, *, needs_proof: bool
) -> Iterator[Filter]:
    ours = source.storage
    probe = _LET_PROBE_READ if source.is_probed else 'add --probe ssh'

    def is_safe(state: HostState) -> bool | None:
        theirs = state.tree.storage
        if method is Method.EVACUATE and ours.pool:
            # From another file system too, Nova would rebuild the disk.
            return ours.pool == theirs.pool or (
                False if theirs.is_known else None
            )
        if method is Method.LIVE and not ours.keeps_format_on(theirs):
            return False
        return ours.keeps_disks_on(theirs)

    yield Filter(
        'Compute',
        'storage',
        lambda state: is_safe(state) is not False,
        'with other storage (it would lose its disk)',
        'Add a host with the same storage, or make room on one.',
    )
    yield _until_known(
        'Compute',
        'storage not known',
        lambda state: is_safe(state) is True,
        'whose storage may differ (it could lose its disk)',
        f'to settle that, {probe}, or put them in its declared pool'
        if ours.pool and ours.certainty is Certainty.DECLARED
        else f'to settle that, {probe}, or {HOW_TO_DECLARE}',
    )
    # Two pools can report the same figures. If a probe was asked for to tell
    # them apart and has failed, do not fall back on the figures.
    yield _until_known(
        'Compute',
        'storage not probed',
        lambda state: (
            not (source.probe_has_failed or _probe_has_failed(state))
        ),
        'for which the probe could not compare storage',
        f'{_LET_PROBE_READ}, or {HOW_TO_DECLARE}',
    )
    if needs_proof:
        yield _until_known(
            'Compute',
            'storage not proven',
            lambda state: ours.is_proven and state.tree.storage.is_proven,
            'whose storage is only inferred from their figures',
            f'to settle that, {probe}, or {HOW_TO_DECLARE}',
        )


def _probed_config(state: HostState) -> Fact[NovaConfig]:
    probe = state.verdict.probe
    return probe.config if isinstance(probe, Probe) else probe


def _probe_has_failed(state: HostState) -> bool:
    """Whether a probe was to read the host's storage, and could not."""
    storage = state.tree.storage
    if not state.node.is_up or storage.certainty is Certainty.DECLARED:
        return False
    return isinstance(_probed_config(state), Failure)


def _same(ours: object, theirs: object) -> bool | None:
    return None if ours is None or theirs is None else ours == theirs
