"""Parses libvirt's XML documents. Each parser returns a fact."""

import re
from xml.etree.ElementTree import Element, ParseError

from defusedxml import ElementTree

from osc_virtcheck.model.base import Fact, Failure
from osc_virtcheck.model.libvirt import (
    Capabilities,
    CpuModel,
    CpuSupport,
    Domain,
    GuestCpu,
    MachineTypes,
    Owner,
)
from osc_virtcheck.model.nodes import Cpu
from osc_virtcheck.probe import topology_xml

_NOVA_NAMESPACE = '{http://openstack.org/xmlns/libvirt/nova/'
_USABLE = {'yes': True, 'no': False}


def parse_capabilities(text: str) -> Fact[Capabilities]:
    root = _root(text, 'capabilities')
    architecture = _text(root, 'host/cpu/arch')
    if root is None or architecture is None:
        return Failure("libvirt's capabilities do not parse")
    domain_types: dict[str, frozenset[str]] = {}
    for guest in root.iterfind('guest/arch[@name]'):
        name = guest.attrib['name']
        offered = _attributes(guest, 'domain', 'type')
        domain_types[name] = domain_types.get(name, frozenset()) | offered
    cpu = Cpu(
        architecture,
        vendor=_text(root, 'host/cpu/vendor'),
        model=_text(root, 'host/cpu/model'),
        features=_attributes(root, 'host/cpu/feature', 'name'),
    )
    label = _text(root, "host/secmodel[model='dac']/baselabel") or ''
    ids = re.fullmatch(r'\+?(\d{1,10}):\+?(\d{1,10})', label)
    owner = Owner(int(ids[1]), int(ids[2])) if ids else None
    nodes = topology_xml.host_nodes(root)
    return Capabilities(
        architecture, cpu, domain_types, owner, nodes, _machine_types(root)
    )


def _machine_types(capabilities: Element) -> MachineTypes:
    found: dict[str, frozenset[str]] = {}
    for guest in capabilities.iterfind('guest/arch[@name]'):
        # A domain type that has an emulator of its own lists its own.
        names = {
            name
            for machine in guest.iter('machine')
            for name in (machine.text, machine.get('canonical'))
            if name
        }
        architecture = guest.attrib['name']
        found[architecture] = found.get(architecture, frozenset()) | names
    return MachineTypes(found)


def parse_domain(text: str) -> Domain | Failure:
    root = _root(text, 'domain')
    uuid, name = _text(root, 'uuid'), _text(root, 'name')
    if root is None or not uuid or not name or not root.get('type'):
        return Failure("the domain's XML does not parse")
    system = root.find('os/type')
    guest = {} if system is None else system.attrib
    cpu = root.find('cpu')
    # An SR-IOV port is passed through too, though listed as an interface.
    ports = root.findall("devices/interface[@type='hostdev']")
    devices = [
        each.get('type', '') for each in root.iterfind('devices/hostdev')
    ]
    page_sizes = _attributes(root, 'memoryBacking/hugepages/page', 'size')
    return Domain(
        uuid=uuid.lower(),
        name=name,
        type=root.attrib['type'],
        is_active=root.get('id', '-1') != '-1',
        made_by_nova=any(
            each.tag.startswith(_NOVA_NAMESPACE)
            for each in root.iterfind('metadata/*')
        ),
        architecture=guest.get('arch'),
        machine_type=guest.get('machine'),
        cpu=None if cpu is None else _cpu(cpu, cpu.get('mode', 'custom')),
        # libvirt prints every size in KiB, whatever unit it was given.
        tb_cache_kib=_number(_text(root, 'features/tcg/tb-cache')),
        host_devices=(*devices, *['interface'] * len(ports)),
        huge_page_sizes_kib=frozenset(filter(None, map(_number, page_sizes))),
        numa_nodes=topology_xml.guest_nodes(root),
        emulator_pin=topology_xml.emulator_pin(root),
        pci_addresses=topology_xml.pci_addresses(root),
        device_names=topology_xml.device_names(root),
        has_tpm=root.find('devices/tpm') is not None,
    )


def parse_domain_capabilities(text: str) -> CpuSupport | Failure:
    """Return the CPU models. The document does not give their features."""
    root = _root(text, 'domainCapabilities')
    domain_type, architecture = _text(root, 'domain'), _text(root, 'arch')
    if root is None or not domain_type or not architecture:
        return Failure("libvirt's domain capabilities do not parse")
    custom = "cpu/mode[@name='custom']"
    blockers = {
        each.get('model'): _attributes(each, 'feature', 'name')
        for each in root.iterfind(f'{custom}/blockers')
    }
    models = tuple(
        CpuModel(
            name=each.text,
            usable=_USABLE.get(each.get('usable', '')),
            vendor=None
            if each.get('vendor') == 'unknown'
            else each.get('vendor'),
            deprecated=each.get('deprecated') == 'yes',
            canonical=each.get('canonical'),
            blockers=blockers.get(each.text, frozenset()),
        )
        for each in root.iterfind(f'{custom}/model')
        if each.text
    )
    host = root.find("cpu/mode[@name='host-model'][@supported='yes']")
    host_model = None if host is None else _cpu(host, 'host-model')
    return CpuSupport(domain_type, architecture, models, host_model)


def parse_features(text: str) -> Fact[frozenset[str]]:
    """Return the features of a CPU that libvirt has written out in full."""
    root = _root(text, 'cpu')
    if root is None:
        return Failure("libvirt's description of the model does not parse")
    return _cpu(root, 'custom').added


def _cpu(element: Element, mode: str) -> GuestCpu:
    def features(*policies: str) -> frozenset[str]:
        return frozenset(
            each.attrib['name']
            for each in element.iterfind('feature[@name]')
            if each.get('policy', 'require') in policies
        )

    return GuestCpu(
        mode,
        model=_text(element, 'model'),
        vendor=_text(element, 'vendor'),
        added=features('require', 'force'),
        removed=features('disable', 'forbid'),
    )


def _root(text: str, tag: str) -> Element | None:
    try:
        root = ElementTree.fromstring(text, forbid_dtd=True)
    except (ParseError, ValueError):
        return None
    return root if root.tag == tag else None


def _text(element: Element | None, path: str) -> str | None:
    if element is None:
        return None
    return element.findtext(path, '').strip() or None


def _attributes(element: Element, path: str, name: str) -> frozenset[str]:
    found = element.iterfind(f'{path}[@{name}]')
    return frozenset(each.attrib[name] for each in found)


def _number(text: str | None) -> int | None:
    return int(text) if text and re.fullmatch(r'\d{1,18}', text) else None
