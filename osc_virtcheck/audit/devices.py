"""Rules on what the kernel provides for guests' devices and memory."""

import collections
from collections.abc import Iterator

from osc_virtcheck import wording
from osc_virtcheck.accel import remedies
from osc_virtcheck.audit.finding import Finding, Severity
from osc_virtcheck.audit.rule import Subject, given, probe_rule
from osc_virtcheck.model.base import known

# The size of an ordinary page is up to this on Arm and POWER.
_LARGEST_BASE_KIB = 64


@probe_rule('iommu')
def iommu(host: Subject) -> Finding:
    """A host that passes PCI devices through has its IOMMU on.

    :fail: ``[pci] device_spec`` lists a device that this host has, and the
        kernel has no IOMMU groups.
    """
    found = given(host.machine.iommu)
    if found.group_count:
        groups = wording.count(found.group_count, 'group')
        return Finding.passed(f'The IOMMU is on, with {groups}.')
    setting = host.config.device_spec
    if not (given(setting.value) and given(host.config.has_listed_device)):
        return Finding.not_applicable(
            'The IOMMU is off, and no device needs it.'
        )
    tables = known(found.acpi_tables)
    if tables and 'DMAR' in tables:
        remedy = "Add intel_iommu=on to the kernel's command line"
    elif tables:
        remedy = "Remove what turns it off from the kernel's command line"
    else:
        remedy = 'Enable the IOMMU (VT-d, AMD-Vi or SMMU) in the firmware'
    return Finding(
        Severity.FAIL,
        f'{remedies.option(setting)} lists a device of this host, but the '
        'IOMMU is off.',
        f'{remedy}. {remedies.HOST_REBOOT}',
    )


@probe_rule('vhost-net')
def vhost_net(host: Subject) -> Finding:
    """A KVM host has vhost-net, which moves guests' packets in the kernel.

    The module loads on first use, so the device alone is enough.

    :fail: It is missing, and ``rx_queue_size`` makes Nova demand it.
    :warn: It is missing. Networking is slower, and a guest with multiqueue
        cannot start.
    """
    machine, probe = host.machine, host.probe
    if host.virt_types and 'kvm' not in host.virt_types:
        return Finding.not_applicable('Only KVM guests use vhost-net.')
    if (
        known(machine.dev_vhost_net)
        or 'vhost_net' in given(machine.modules)
        or given(machine.dev_vhost_net)
    ):
        return Finding.passed('vhost-net is available.')
    config = known(probe.config)
    is_demanded = config and known(config.rx_queue_size.value)
    return Finding(
        Severity.FAIL if is_demanded else Severity.WARN,
        'The vhost_net module is missing, '
        + (
            'and with rx_queue_size no guest starts without it.'
            if is_demanded
            else 'so networking is slower and multiqueue fails.'
        ),
        remedies.load_module('vhost_net'),
    )


@probe_rule('huge-pages')
def huge_pages(host: Subject) -> Iterator[Finding]:
    """The host has the huge pages that Nova and its guests count on.

    Having none is normal. Transparent huge pages do not count.

    :warn: ``reserved_huge_pages`` reserves more than a NUMA node has, or a
        guest is defined with a page size of which the host has none; or nine
        tenths of the memory are huge pages, which Placement also gives to
        guests that cannot use them.
    """
    pools = given(host.machine.huge_pages)
    on_node = {(pool.node, pool.size_kib): pool.total for pool in pools}
    by_size: collections.Counter[int] = collections.Counter()
    for pool in pools:
        by_size[pool.size_kib] += pool.total
    allocate = (
        "Allocate them on the kernel's command line, with hugepagesz= and "
        f'hugepages=. {remedies.HOST_REBOOT}'
    )

    is_sound = True
    setting = host.config.reserved_huge_pages
    for reserved in host.value(setting):
        total = on_node.get((reserved.node, reserved.size_kib), 0)
        # The option can also reserve ordinary pages, which have no pool.
        if reserved.count > total and reserved.size_kib > _LARGEST_BASE_KIB:
            is_sound = False
            yield Finding(
                Severity.WARN,
                f'reserved_huge_pages reserves {reserved.count} pages of '
                f'{reserved.size_kib} KiB on node {reserved.node}, which has '
                f'{total}.',
                host.edit(setting, 'Allocate more, or reserve fewer'),
            )
    for domain in host.domains():
        for size_kib in sorted(domain.huge_page_sizes_kib):
            if size_kib > _LARGEST_BASE_KIB and not by_size[size_kib]:
                is_sound = False
                yield Finding(
                    Severity.WARN,
                    f'{domain.name} needs pages of {size_kib} KiB, and the '
                    'host has none.',
                    allocate,
                    domain.uuid,
                )
    if crowded := _nearly_all_memory(host):
        yield crowded
    elif is_sound:
        sizes = [f'{n:,} of {kib} KiB' for kib, n in by_size.items() if n]
        yield Finding.passed(f'Huge pages: {wording.some(sizes) or "none"}.')


def _nearly_all_memory(host: Subject) -> Finding | None:
    capabilities = known(host.probe.capabilities)
    if not (capabilities and (huge_mib := capabilities.huge_pages_mib)):
        return None
    total_mib = (
        sum(n.memory_kib for n in known(capabilities.numa_nodes) or ()) // 1024
    )
    if huge_mib < 0.9 * total_mib:
        return None
    return Finding(
        Severity.WARN,
        f'Huge pages take {wording.size(mib=huge_mib)} of its '
        f'{wording.size(mib=total_mib)}. Placement gives them to any guest, '
        'but one with small pages cannot use them.',
        'Keep flavors without hw:mem_page_size off this host, or allocate '
        'fewer huge pages.',
    )
