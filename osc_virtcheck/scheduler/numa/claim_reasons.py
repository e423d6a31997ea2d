"""Says why a compute host would claim no more servers, and what helps."""

import collections
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from osc_virtcheck import wording
from osc_virtcheck.model.pci import PciDevice
from osc_virtcheck.scheduler.numa import cell_fit, pci
from osc_virtcheck.scheduler.numa.guest_numa import Topology

PCI_ALIAS = 'PCI alias'

_MAX_NODES_NAMED = 8


class Stop(NamedTuple):
    limited_by: str
    reason: str
    remedy: str


def few_nodes(guest: Topology, host_nodes: int) -> Stop:
    return Stop(
        cell_fit.NUMA,
        f'A server needs {wording.count(len(guest.cells), "NUMA node")}, and '
        f'Nova sees {host_nodes} on the host.',
        'Use a host with more NUMA nodes, or ask for fewer.',
    )


def full_nodes(
    guest: Topology, host_nodes: int, misses: Mapping[int, cell_fit.Miss]
) -> Stop:
    nearest = max(misses.values(), key=lambda miss: miss.nearness)
    figures = []
    others: dict[cell_fit.Unit, list[str]] = collections.defaultdict(list)
    for node, miss in sorted(misses.items()):
        if (miss.unit, miss.needed) == (nearest.unit, nearest.needed):
            free = miss.unit.figure(max(0, int(miss.free)))
            figures.append(f'node {node} has {free}')
        else:
            others[miss.unit].append(f'node {node}')
    nodes = len(guest.cells)
    if nodes == 1:
        where = 'one NUMA node'
    elif len(set(guest.cells)) == 1 and not guest.policies.isolates_emulator:
        where = f'each of {nodes} NUMA nodes'
    else:
        where = f'one of its {nodes} NUMA nodes'
    reason = (
        f'The next server needs {nearest.unit.amount(nearest.needed)} on '
        f'{where}; {wording.some(figures, _MAX_NODES_NAMED)} free.'
    )
    if others:
        lacks = (
            f'{unit.plural} on {wording.some(at)}'
            for unit, at in others.items()
        )
        reason += f' It also lacks {", and ".join(lacks)}.'
    remedy = nearest.remedy
    in_all = sum(miss.free for miss in misses.values())
    if nodes < host_nodes and not others and in_all >= nearest.needed * nodes:
        remedy += ' A higher hw:numa_nodes needs less on each node.'
    return Stop(nearest.limited_by, reason, remedy)


def few_devices(miss: pci.Miss, listed: Sequence[PciDevice]) -> Stop:
    request = miss.request
    needs = (
        f'The next server needs {wording.count(request.count, "device")} of '
        f'the alias {request.name}'
    )
    if not (total := len(request.usable(listed))):
        return Stop(
            PCI_ALIAS,
            f'{needs}, and the host offers none.',
            'Use a host that has such a device, and list the device in its '
            '[pci] device_spec.',
        )
    if len(miss.usable) < request.count:
        return Stop(
            PCI_ALIAS,
            f'{needs}, and the host has {len(miss.usable):,} of {total:,} '
            'free.',
            'Add devices, or delete or shelve a server that holds one. A '
            'stopped server keeps its devices.',
        )
    by_node = collections.Counter(device.numa_node for device in miss.usable)
    places = sorted(
        f'{count:,} on {"no node" if node is None else f"node {node}"}'
        for node, count in by_node.items()
    )
    return Stop(
        PCI_ALIAS,
        f'{needs} near its own NUMA nodes, by the policy '
        f'{request.numa_policy}. Of the free devices ('
        f'{wording.some(places, _MAX_NODES_NAMED)}), too few are near the '
        'nodes that have room for it.',
        'Make room on the NUMA node of the devices, or set '
        'hw:pci_numa_affinity_policy=preferred.',
    )
