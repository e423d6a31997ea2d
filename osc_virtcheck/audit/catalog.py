"""Every rule, in the order in which a host's findings are listed."""

import dataclasses

from osc_virtcheck.audit import (
    acceleration,
    aggregates,
    allocations,
    cpus,
    devices,
    drift,
    ghosts,
    groups,
    guests,
    hosts,
    kvm,
    migrations,
    mobility,
    providers,
    room,
    services,
    sizes,
    storage,
    tasks,
)

_FIRST_RELEASE = (
    acceleration.emulated_host,
    acceleration.kvm_broken,
    acceleration.driver,
    hosts.host_down,
    hosts.over_capacity,
    allocations.leaked_allocation,
    allocations.misplaced_allocation,
    allocations.missing_allocation,
    migrations.stuck_migration,
    providers.orphan_provider,
    providers.missing_provider,
    mobility.mixed_cpus,
    kvm.cpu_virtualization,
    kvm.kvm_module,
    kvm.dev_kvm,
    kvm.host_validate,
    acceleration.virt_type,
    guests.stale_guest,
    cpus.nesting,
    cpus.nested_migration,
    devices.iommu,
    devices.vhost_net,
    devices.huge_pages,
    cpus.cpu_sets,
    cpus.cpu_mode,
    guests.foreign_architecture,
    acceleration.tb_cache,
    storage.disk_backend,
    storage.image_format,
    services.libvirt,
    services.compute_log,
    services.restart_pending,
)

# A script that was written before these keeps its exit codes.
_LATER = (
    aggregates.aggregate_sync,
    aggregates.unmapped_host,
    sizes.allocation_size,
    room.pool_nearly_full,
    room.no_headroom,
    room.all_reserved,
    tasks.stuck_server,
    groups.broken_affinity,
    ghosts.ghost_domain,
    drift.config_drift,
)

RULES = (
    *_FIRST_RELEASE,
    *(dataclasses.replace(rule, always_counts=False) for rule in _LATER),
)
