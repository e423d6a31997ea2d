"""What rules a host out for a server, whatever room it has."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping

from osc_virtcheck.accel.accelerator import Accelerator
from osc_virtcheck.model.base import Microversion
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.servers import ServerFlavor
from osc_virtcheck.scheduler import operators
from osc_virtcheck.scheduler.host_state import HostState

AGGREGATE_SCOPE = 'aggregate_instance_extra_specs:'
_CAPABILITY_SCOPE = 'capabilities:'

# Nova 24 left zones to Placement, and turned AvailabilityZoneFilter off.
WITHOUT_ZONE_FILTER = (2, 90)
ZONE_PREFILTER = 'map_az_to_placement_aggregate'


@dataclasses.dataclass(frozen=True)
class Filter:
    """Flavors that share one object share its answers, hence the caches."""

    # Nova's own name, or Placement, Conductor or Compute.
    name: str
    # What the columns Step and Limited By show.
    step: str
    # None where the facts cannot tell. Such a host stays in.
    passes: Callable[[HostState], bool | None]
    # Completes 'Out: 3 hosts ...'.
    fault: str
    remedy: str
    # False if the scheduler could still take a host that fails.
    is_certain: bool = True


IN_SERVICE = (
    Filter(
        'ComputeFilter',
        'disabled',
        lambda state: state.node.is_enabled,
        'whose compute service is disabled',
        "Enable one with 'openstack compute service set --enable <host> "
        "nova-compute'.",
    ),
    Filter(
        'ComputeFilter',
        'down',
        lambda state: state.node.is_up,
        'whose compute service is down',
        'Start nova-compute there, or undo a forced down.',
    ),
    Filter(
        'Compute',
        'KVM broken',
        lambda state: state.verdict.accelerator is not Accelerator.BROKEN,
        'set up for a KVM that libvirt does not offer',
        "'openstack hypervisor accel show' says how to fix that.",
    ),
)


HAS_PROVIDER = Filter(
    'Placement',
    'no provider',
    lambda state: bool(state.tree.providers),
    'with no resource provider in Placement',
    "nova-compute creates it when it starts; see that service's log.",
)


@functools.cache
def has_been_read(classes: frozenset[str]) -> Filter:
    return Filter(
        'Placement',
        'not read',
        lambda state: state.tree.is_read(classes),
        'whose inventory could not be read',
        'Fix what the warning names, and ask again.',
        is_certain=False,
    )


def of_zone(zone: str, *, has_aggregate: bool, newest: Microversion) -> Filter:
    """Return the filter for a zone. The default zone has no aggregate."""

    def passes(state: HostState) -> bool | None:
        if state.aggregates is None:
            return None
        zones = {aggregate.zone for aggregate in state.aggregates} - {None}
        if has_aggregate:
            return zone in zones
        # Placement knows a zone only by its aggregates.
        return newest >= WITHOUT_ZONE_FILTER or not zones

    return Filter(
        ZONE_PREFILTER
        if newest >= WITHOUT_ZONE_FILTER
        else 'AvailabilityZoneFilter',
        f'zone {zone}',
        passes,
        f'outside the zone {zone}',
        'Add a host to the zone, or boot in another.',
    )


def in_placement_zone(
    zones: Mapping[str, str], members: Mapping[str, frozenset[str] | None]
) -> Filter:
    """Return the filter for hosts that a boot into their zone can reach.

    ``zones`` has Nova's zone for each service host. ``members`` has the root
    providers in Placement's aggregates for each zone, or None if not known.
    """

    def passes(state: HostState) -> bool | None:
        zone = zones.get(state.node.service_host)
        if zone is None or zone not in members:
            return True
        if (uuids := members[zone]) is not None:
            return state.node.id in uuids
        # Nova copies only one node of each service to Placement.
        return None if state.node.is_bare_metal else True

    return Filter(
        ZONE_PREFILTER,
        'zone in Placement',
        passes,
        "missing from their zone's aggregate in Placement",
        "Add each one's resource provider to that aggregate. Nova does so for "
        'only one node of a compute service.',
    )


def of_flavor(flavor: ServerFlavor) -> Iterator[Filter]:
    for key, wanted in sorted((flavor.extra_specs or {}).items()):
        if key.startswith(AGGREGATE_SCOPE):
            yield _aggregate_key(key.removeprefix(AGGREGATE_SCOPE), wanted)
        elif key.startswith(_CAPABILITY_SCOPE):
            yield _capability(key.removeprefix(_CAPABILITY_SCOPE), wanted)


@functools.cache
def _aggregate_key(key: str, wanted: str) -> Filter:
    def passes(state: HostState) -> bool | None:
        if state.aggregates is None:
            return None
        values = state.metadata.get(key, ())
        return any(operators.matches(value, wanted) for value in values)

    return Filter(
        'AggregateInstanceExtraSpecsFilter',
        f'aggregate key {key}',
        passes,
        f"in no aggregate whose {key} matches '{wanted}'",
        'Add a host to such an aggregate, or take the key off the flavor. '
        'It counts only if AggregateInstanceExtraSpecsFilter is enabled.',
        is_certain=False,
    )


@functools.cache
def _capability(path: str, wanted: str) -> Filter:
    def passes(state: HostState) -> bool | None:
        value = _capability_of(state.node, path)
        return None if value is None else operators.matches(str(value), wanted)

    return Filter(
        'ComputeCapabilitiesFilter',
        f'capability {path}',
        passes,
        f"whose {path} does not match '{wanted}'",
        f"Change the flavor's {_CAPABILITY_SCOPE}{path}.",
    )


def _capability_of(node: ComputeNode, path: str) -> object:
    """Return what ComputeCapabilitiesFilter would see, if an API shows it."""
    cpu = node.cpu
    if cpu and path == 'cpu_info:features':
        return sorted(cpu.features) or None
    return {
        'host': node.service_host,
        'hypervisor_hostname': node.hypervisor_hostname,
        'hypervisor_type': node.hypervisor_type,
        'hypervisor_version': node.hypervisor_version,
        'cpu_info:arch': cpu and cpu.architecture,
        'cpu_info:model': cpu and cpu.model,
        'cpu_info:vendor': cpu and cpu.vendor,
    }.get(path)
