"""NUMA nodes and PCI devices, from a host's files and from libvirt."""

import json
import pathlib

import msgspec
import pytest

from osc_virtcheck.model.base import Failure
from osc_virtcheck.model.libvirt import GuestNode
from osc_virtcheck.model.pci import PciDevice
from osc_virtcheck.probe import libvirt_xml
from osc_virtcheck.probe.script import ini, pci
from osc_virtcheck.probe.script.files import Root
from osc_virtcheck.probe.script.options import Options
from osc_virtcheck.probe.script.outcome import Unreadable
from tests.unit.probe import documents

KVM_HOST = pathlib.Path(__file__).parents[1] / 'data' / 'kvm-host'
GPU, PF, VF, VDPA = (
    f'0000:{end}' for end in ('1a:00.0', '3b:00.0', '3b:02.0', '3b:02.1')
)


def add_devices(tree):
    for address, files in {
        GPU: {'vendor': '0x10de', 'device': '0x1db4', 'numa_node': '-1'},
        PF: {'device': '0x1572', 'sriov_totalvfs': '64'},
        VF: {'net/ens1v0/mtu': '1500'},
        VDPA: {'vdpa0/vhost-vdpa-0/dev': '511:0'},
    }.items():
        usual = {'vendor': '0x8086', 'device': '0x154c', 'numa_node': '1'}
        for name, text in (usual | files).items():
            tree.write(f'/sys/bus/pci/devices/{address}/{name}', f'{text}\n')
    for address in (VF, VDPA):
        link = tree.path / f'sys/bus/pci/devices/{address}/physfn'
        link.symlink_to(f'../{PF}')
    link = tree.write('/sys/class/net/ens1/mtu').with_name('device')
    link.symlink_to(f'../../../bus/pci/devices/{PF}')


def test_a_probe_of_devices(tree):
    add_devices(tree)
    probe = tree.deploy(
        config='[compute]\npacking_host_numa_cells_allocation_strategy = on\n'
        '[pci]\n'
        'device_spec = {"vendor_id": "10DE", "live_migratable": "yes"}\n'
        'device_spec = {"address": "*", "physical_network": "private-text"}\n'
    ).probe()

    config = probe.config
    assert config.packing_host_numa_cells_allocation_strategy.value is True
    assert config.pci_devices == (
        PciDevice(GPU, '10de', '1db4', live_migratable=True),
        PciDevice(PF, '8086', '1572', 'type-PF', 1),
        PciDevice(VF, '8086', '154c', 'type-VF', 1, PF, {'ens1v0'}),
        PciDevice(VDPA, '8086', '154c', 'vdpa', 1, PF, {'vhost-vdpa-0'}),
    )
    assert b'private-text' not in msgspec.json.encode(probe)


@pytest.fixture
def listed(tree, monkeypatch):
    add_devices(tree)
    monkeypatch.setattr(pci, 'HOST', Root(str(tree.path)))

    def addresses(spec):
        text = f'[pci]\ndevice_spec = {json.dumps(spec)}'
        options = Options([('f', ini.parse(text, 'f'))], {})
        return [device['address'] for device in pci.listed_devices(options)]

    return addresses


@pytest.mark.parametrize(
    ('spec', 'addresses'),
    [
        ({'address': '0000:3b:00.0'}, [PF, VF, VDPA]),
        ({'address': '0000:3b:00.*'}, [PF]),
        ({'address': {'slot': '02', 'function': '[1-7]'}}, [VDPA]),
        ({'devname': 'ens1', 'product_id': '154c'}, [VF, VDPA]),
        ([{'devname': 'ens9'}, {'product_id': '1db4'}], [GPU]),
    ],
)
def test_device_spec(listed, spec, addresses):
    assert listed(spec) == addresses


def test_a_malformed_device_spec_is_not_quoted(listed):
    with pytest.raises(Unreadable, match=r'^\S+ device_spec has a \w+ value$'):
        listed({'vendor_id': 'secret'})


def test_the_documents_of_a_real_host():
    host = libvirt_xml.parse_capabilities(
        (KVM_HOST / 'capabilities.txt').read_text()
    )
    domain = libvirt_xml.parse_domain((KVM_HOST / 'domain.txt').read_text())

    node = host.numa_nodes[1]
    assert (node.id, node.socket, node.cores) == (1, 1, ({2}, {3}))
    assert node.pages[2048] == 128
    assert node.memory_kib == sum(kib * n for kib, n in node.pages.items())
    assert domain.numa_nodes == (
        GuestNode(0, 131072, 1, pins=(1,), page_size_kib=2048),
        GuestNode(1, 131072, 1, pins=(3,), page_size_kib=2048),
    )
    assert domain.emulator_pin is None


def test_the_devices_of_a_domain():
    extra = """<devices>
      <hostdev type='pci'>
        <source>
          <address domain='0x0000' bus='0x1a' slot='0x00' function='0x0'/>
        </source>
        <address type='pci' domain='0x0000' bus='0x05' slot='0x00'/>
      </hostdev>
      <interface type='hostdev'>
        <source>
          <address domain='0x0000' bus='0x3b' slot='0x02' function='0x0'/>
        </source>
      </interface>
      <interface type='direct'>
        <source dev='ens1v2' mode='passthrough'/>
      </interface>
      <interface type='direct'><source dev='ens1' mode='bridge'/></interface>
      <interface type='vdpa'><source dev='/dev/vhost-vdpa-0'/></interface>
    </devices>"""

    domain = libvirt_xml.parse_domain(documents.domain(1, extra=extra))

    assert domain.pci_addresses == {GPU, VF}
    assert domain.device_names == {'ens1v2', 'vhost-vdpa-0'}


def test_a_guest_node_that_is_not_bound_is_not_taken_for_none():
    extra = "<cpu><numa><cell id='0' cpus='0' memory='1024'/></numa></cpu>"

    domain = libvirt_xml.parse_domain(documents.domain(1, extra=extra))

    assert isinstance(domain.numa_nodes, Failure)
