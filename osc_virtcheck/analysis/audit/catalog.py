"""Every rule, in the order in which a host's findings are listed."""

from osc_virtcheck.analysis.audit import (
    acceleration,
    cpus,
    devices,
    guests,
    kvm,
    mobility,
    services,
    storage,
)

RULES = (
    acceleration.emulated_host,
    acceleration.kvm_broken,
    acceleration.driver,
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
