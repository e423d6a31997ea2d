"""Limits that Placement does not know: NUMA, pages, devices and disks."""

import dataclasses
import functools
import math
import sys
from collections.abc import Iterator

from osc_virtcheck.model.base import known
from osc_virtcheck.model.providers import DISK
from osc_virtcheck.scheduler.allocation_candidates import Packer
from osc_virtcheck.scheduler.filters import filters
from osc_virtcheck.scheduler.filters.filters import Filter, Slots
from osc_virtcheck.scheduler.host_state import HostState
from osc_virtcheck.scheduler.numa import cell_fit, claim_reasons, claims
from osc_virtcheck.scheduler.numa.claims import Claimed, ClaimRequest
from osc_virtcheck.scheduler.site import Scheduler

WRITABLE = 'writable disk'

# What can limit a claim, and Nova's filter that checks the same.
_FILTERS = {
    cell_fit.NUMA: 'NUMATopologyFilter',
    cell_fit.PINNING: 'NUMATopologyFilter',
    cell_fit.HUGE_PAGES: 'NUMATopologyFilter',
    claim_reasons.PCI_ALIAS: 'PciPassthroughFilter',
}
# A server that fails one of these can also fail after it was scheduled.
ON_HOST = frozenset({'Compute', *_FILTERS.values()})


def filter_by_claim(
    request: ClaimRequest, packer: Packer, scheduler: Scheduler
) -> Iterator[Filter]:
    """A host that the probe cannot judge stays in, and is not checked."""

    def ratio(state: HostState, resource_class: str) -> float:
        # Only the filter applies the allocation ratios to a NUMA node.
        is_applied = scheduler.runs(_FILTERS[cell_fit.NUMA])
        return _ratio(state, resource_class) if is_applied else math.inf

    @functools.cache
    def claimed(state: HostState) -> Claimed | None:
        if (probe := known(state.verdict.probe)) is None:
            return None
        return known(
            claims.count(
                request,
                probe,
                at_most=packer.count(state.tree).at_most,
                cpu_allocation_ratio=ratio(state, 'VCPU'),
                ram_allocation_ratio=ratio(state, 'MEMORY_MB'),
            )
        )

    def free(step: str, state: HostState) -> int | None:
        found = claimed(state)
        if found is None and step in request.checks:
            return None
        if found and found.limited_by == step:
            return found.count
        return packer.count(state.tree).at_most

    def host_remedy(state: HostState) -> str:
        found = claimed(state)
        return f'{state.name}: {found.reason} {found.remedy}' if found else ''

    for step, name in _FILTERS.items():
        test = filters.counted(
            name if scheduler.runs(name) else 'Compute',
            step,
            Slots(step, functools.partial(free, step)),
            f'that cannot meet its {step} request',
            f'Free some on a host, or ask for no {step}.',
        )
        yield dataclasses.replace(test, host_remedy=host_remedy)


@functools.cache
def filter_by_ordinary_memory(memory_mib: int) -> Filter:
    """Placement counts huge pages as memory, which other guests cannot use.

    Nova boots such a guest anyway, and the host then runs out.
    """

    def free(state: HostState) -> int:
        memory = state.tree.summed('MEMORY_MB')[0]
        probe = known(state.verdict.probe)
        capabilities = known(probe.capabilities) if probe else None
        domains = known(probe.domains) if probe else None
        if not (capabilities and capabilities.huge_pages_mib and domains):
            return memory.free // memory_mib
        held_kib = sum(
            node.memory_kib
            for domain in domains.items
            for node in known(domain.numa_nodes) or ()
            if node.page_size_kib
        )
        # The ratio counts for the huge pages in Placement's capacity too.
        in_pages_mib = capabilities.huge_pages_mib * _ratio(state, 'MEMORY_MB')
        return int(memory.free - in_pages_mib + held_kib // 1024) // memory_mib

    return filters.counted(
        'Compute',
        'ordinary memory',
        Slots('ordinary memory', free),
        'whose free memory is in huge pages',
        'Set hw:mem_page_size in the flavor, or give the host fewer huge '
        'pages.',
        is_certain=False,
    )


@functools.cache
def filter_by_writable_disk(disk_gib: int) -> Filter:
    """Placement does not count replicas, or what else is on the storage.

    Nova boots such a server anyway, and its writes fail later.
    """

    def free(state: HostState) -> int:
        return sum(
            max(0, disk.writable.gib) // disk_gib
            if disk.writable
            else sys.maxsize
            for disk in state.tree.summed(DISK)
        )

    return filters.counted(
        'Compute',
        WRITABLE,
        Slots(WRITABLE, free),
        'whose storage has too little left to write the disk',
        'Add storage, or delete data there. Nova would not refuse the server, '
        'but its writes could fail.',
        is_certain=False,
    )


def _ratio(state: HostState, resource_class: str) -> float:
    found = state.tree.resources_of_class(resource_class)
    return (found[0].allocation_ratio if found else None) or 1.0
