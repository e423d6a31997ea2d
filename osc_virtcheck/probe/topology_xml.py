"""Reads NUMA nodes and PCI addresses out of libvirt's documents.

libvirt prints every size in KiB, whatever unit it was given.
"""

import re
from xml.etree.ElementTree import Element

from osc_virtcheck.model.base import Fact, Failure
from osc_virtcheck.model.libvirt import GuestNode, NumaNode
from osc_virtcheck.probe.script import values

_PCI_SOURCES = (
    "devices/hostdev[@type='pci']/source/address",
    "devices/interface[@type='hostdev']/source/address",
)
_NAMED_SOURCES = (
    "devices/interface[@type='direct']/source[@mode='passthrough']",
    "devices/interface[@type='vdpa']/source",
)
_ADDRESS_DIGITS = {'domain': 4, 'bus': 2, 'slot': 2, 'function': 1}


def host_nodes(capabilities: Element) -> Fact[tuple[NumaNode, ...]]:
    cells = capabilities.iterfind('host/topology/cells/cell')
    try:
        return tuple(map(_host_node, cells))
    except ValueError:
        return Failure("the NUMA nodes in libvirt's capabilities do not parse")


def guest_nodes(domain: Element) -> Fact[tuple[GuestNode, ...]]:
    try:
        pins = {
            _number(each.get('vcpu')): _set(each.get('cpuset'))
            for each in domain.iterfind('cputune/vcpupin')
        }
        return tuple(
            _guest_node(domain, cell, pins)
            for cell in domain.iterfind('cpu/numa/cell')
        )
    except ValueError:
        return Failure('its NUMA nodes are not each bound to one host node')


def emulator_pin(domain: Element) -> int | None:
    pin = domain.find('cputune/emulatorpin')
    cpus = '' if pin is None else pin.get('cpuset', '')
    return int(cpus) if re.fullmatch('[0-9]{1,5}', cpus) else None


def pci_addresses(domain: Element) -> frozenset[str]:
    """Return the host's addresses, written as the kernel writes them."""
    return frozenset(
        '{}:{}:{}.{}'.format(
            *(
                address.get(name, '').removeprefix('0x').zfill(digits)
                for name, digits in _ADDRESS_DIGITS.items()
            )
        )
        for path in _PCI_SOURCES
        for address in domain.iterfind(path)
    )


def device_names(domain: Element) -> frozenset[str]:
    return frozenset(
        source.get('dev', '').removeprefix('/dev/')
        for path in _NAMED_SOURCES
        for source in domain.iterfind(path)
    )


def _host_node(cell: Element) -> NumaNode:
    # A CPU that is offline has an ID and nothing else.
    cpus = cell.findall('cpus/cpu[@siblings]')
    own = {_number(cpu.get('id')) for cpu in cpus}
    cores = {_set(cpu.get('siblings')) & own for cpu in cpus}
    sockets = {_number(cpu.get('socket_id')) for cpu in cpus}
    return NumaNode(
        id=_number(cell.get('id')),
        # libvirt leaves it out for a node that has only CPUs.
        memory_kib=_number(cell.findtext('memory', '0')),
        page_counts=tuple(
            (_size(each.get('size')), _number(each.text))
            for each in cell.iterfind('pages')
        ),
        cores=tuple(sorted(cores, key=min)),
        socket=sockets.pop() if len(sockets) == 1 else None,
    )


def _guest_node(
    domain: Element, cell: Element, pins: dict[int, frozenset[int]]
) -> GuestNode:
    number = _number(cell.get('id'))
    (host_node,) = (
        node
        for each in domain.iterfind(f"numatune/memnode[@cellid='{number}']")
        for node in _set(each.get('nodeset'))
    )
    vcpus = sorted(_set(cell.get('cpus')))
    sizes = (
        _size(page.get('size'))
        for page in domain.iterfind('memoryBacking/hugepages/page')
        if number in _set(page.get('nodeset', str(number)))
    )
    allowed = (pins.get(vcpu, frozenset()) for vcpu in vcpus)
    return GuestNode(
        host_node,
        memory_kib=_number(cell.get('memory')),
        vcpus=len(vcpus),
        pins=tuple(min(cpus) for cpus in allowed if len(cpus) == 1),
        page_size_kib=next(sizes, None),
    )


def _number(text: str | None) -> int:
    return values.count(text or '')


def _size(text: str | None) -> int:
    if not (size := _number(text)):
        raise ValueError
    return size


def _set(text: str | None) -> frozenset[int]:
    return frozenset(values.cpu_set(text or '') or ())
