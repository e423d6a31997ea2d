"""The filters that match a flavor's extra specs against a host."""

import functools
import re
from collections.abc import Iterator, Mapping

from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.scheduler.filters import operators
from osc_virtcheck.scheduler.filters.filters import Filter
from osc_virtcheck.scheduler.host_state import HostState
from osc_virtcheck.scheduler.request.request_spec import RequestSpec
from osc_virtcheck.scheduler.site import Scheduler

_AGGREGATE_FILTER = 'AggregateInstanceExtraSpecsFilter'
AGGREGATE_SCOPE = 'aggregate_instance_extra_specs:'
_CAPABILITY_SCOPE = 'capabilities:'

# The attributes of Nova's HostState, and the stats that every host can have.
_HOST_ATTRIBUTE = re.compile(
    r"""
    aggregates | allocation_candidates | cell_uuid | cpu_info | disk_mb_used
    | (cpu|disk|ram)_allocation_ratio | failed_builds | free_(disk|ram)_mb
    | host | host_ip | hypervisor_(hostname|type|version) | instances
    | io_workload | limits | metrics | nodename | numa_topology
    | num_(instances|io_ops|(os_type|proj|task|vm)_.+) | pci_stats | service
    | stats | supported_instances | total_usable_(disk_gb|ram_mb) | updated
    | uptime | uuid | vcpus_(total|used)
    """,
    re.VERBOSE,
)


def filter_by_aggregate(
    spec: RequestSpec, scheduler: Scheduler
) -> Iterator[Filter]:
    """Nova also matches every key with no scope, even ``group_policy``.

    If it is not known to be enabled, only the keys with its scope count.
    """
    is_enabled = scheduler.has_config
    for key, wanted in sorted((spec.flavor.extra_specs or {}).items()):
        if key.startswith(AGGREGATE_SCOPE) or (is_enabled and ':' not in key):
            yield _aggregate_key(
                key.removeprefix(AGGREGATE_SCOPE), wanted, is_enabled
            )


def unscoped_keys(specs: Mapping[str, str]) -> Iterator[str]:
    """Yield the keys that count only if the aggregate filter is enabled."""
    has_scoped = any(key.startswith(AGGREGATE_SCOPE) for key in specs)
    for key in sorted(specs):
        if ':' not in key and (has_scoped or key != 'group_policy'):
            yield f'unscoped key {key}'


def names_host_attribute(key: str) -> bool:
    """Whether ComputeCapabilitiesFilter can find this key on any host."""
    if key.startswith(_CAPABILITY_SCOPE):
        key = key.split(':')[1]
    return ':' not in key and bool(_HOST_ATTRIBUTE.fullmatch(key))


def filter_by_capabilities(
    spec: RequestSpec, scheduler: Scheduler
) -> Iterator[Filter]:
    """Nova also matches a key with no scope, on a host that has it."""
    for key, wanted in sorted((spec.flavor.extra_specs or {}).items()):
        if key.startswith(_CAPABILITY_SCOPE) or (
            ':' not in key and key != 'group_policy'
        ):
            yield _capability(key, wanted)


@functools.cache
def _aggregate_key(key: str, wanted: str, is_enabled: bool) -> Filter:
    def passes(state: HostState) -> bool | None:
        if state.aggregates is None:
            return None
        values = state.metadata.get(key, ())
        return any(operators.matches(value, wanted) for value in values)

    remedy = 'Add a host to such an aggregate, or take the key off the flavor.'
    if not is_enabled:
        remedy += f' It counts only if {_AGGREGATE_FILTER} is enabled.'
    return Filter(
        _AGGREGATE_FILTER,
        f'aggregate key {key}',
        passes,
        f"in no aggregate whose {key} matches '{wanted}'",
        remedy,
        is_certain=is_enabled,
    )


@functools.cache
def _capability(key: str, wanted: str) -> Filter:
    path = key.removeprefix(_CAPABILITY_SCOPE)
    is_attribute = names_host_attribute(key)

    def passes(state: HostState) -> bool | None:
        # Ironic adds each node's capabilities to its stats. libvirt adds none.
        if state.node.is_qemu and not is_attribute:
            return key == path
        value = _capability_of(state.node, path)
        return None if value is None else operators.matches(str(value), wanted)

    return Filter(
        'ComputeCapabilitiesFilter',
        f'capability {path}',
        passes,
        f"whose {path} does not match '{wanted}'",
        f"Change the flavor's {key}.",
    )


def _capability_of(node: ComputeNode, path: str) -> object:
    """Return what ComputeCapabilitiesFilter would see, if an API shows it."""
    cpu = node.cpu
    if cpu and path == 'cpu_info:features':
        return sorted(cpu.features) or None
    return {
        'host': node.service_host,
        'nodename': node.hypervisor_hostname,
        'uuid': node.id,
        'hypervisor_hostname': node.hypervisor_hostname,
        'hypervisor_type': node.hypervisor_type,
        'hypervisor_version': node.hypervisor_version,
        'cpu_info:arch': cpu and cpu.architecture,
        'cpu_info:model': cpu and cpu.model,
        'cpu_info:vendor': cpu and cpu.vendor,
    }.get(path)
