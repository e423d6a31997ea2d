"""Files from real hosts, and the stand-ins for them."""

from xml.etree import ElementTree

import msgspec
import pytest

from osc_virtcheck.model.libvirt import Owner
from osc_virtcheck.model.machine import Processor
from osc_virtcheck.probe import libvirt_xml
from osc_virtcheck.probe.script.machine import parse_cpuinfo
from tests import samples

pytestmark = samples.both_kinds


@pytest.mark.parametrize(
    ('name', 'count', 'extension', 'is_vm', 'platform'),
    [
        ('intel-vmx', 8, 'vmx', False, None),
        ('intel-vmx-flags-line', 8, 'vmx', False, None),
        ('amd-svm', 4, 'svm', False, None),
        ('vm-no-virt-flag', 2, None, True, None),
        ('vm-nested-vmx', 2, 'vmx', True, None),
        ('vm-tcg-emulated-svm', 1, 'svm', True, None),
        ('aarch64', 8, None, False, None),
        ('ppc64-powernv', None, None, False, 'PowerNV'),
        ('ppc64le-pseries', 24, None, False, 'pSeries'),
        ('s390x-sie', 2, 'sie', False, None),
        ('s390x-no-sie', 3, None, False, None),
    ],
)
def test_cpuinfo(read, name, count, extension, is_vm, platform):
    cpu = msgspec.convert(
        parse_cpuinfo(read(f'cpuinfo/{name}.txt')), Processor
    )

    assert count in (None, cpu.count)
    assert (cpu.extension, cpu.has_hypervisor_flag) == (extension, is_vm)
    assert cpu.platform == platform
    assert (cpu.flags is None) == name.startswith('ppc')


def domain(read, name):
    text = read(f'domain/{name}.xml')
    # virsh prints a domain without the wrapper of libvirt's own state file.
    if name.endswith('domstatus'):
        inner = ElementTree.fromstring(text).find('domain')
        text = ElementTree.tostring(inner, encoding='unicode')
    return libvirt_xml.parse_domain(text)


@pytest.mark.parametrize(
    ('name', 'expected'),
    [
        ('nova-kvm-persistent', ('kvm', False, True)),
        ('nova-kvm-domstatus', ('kvm', True, True)),
        ('nova-kvm-running-ns11', ('kvm', True, True)),
        ('qemu-running', ('qemu', True, False)),
        ('qemu-stopped-tb-cache', ('qemu', False, False)),
        ('qemu-aarch64', ('qemu', False, False)),
        ('kvm-stopped-host-model', ('kvm', False, False)),
        ('lxc', ('lxc', False, False)),
    ],
)
def test_domain(read, name, expected):
    found = domain(read, name)

    assert (found.type, found.is_active, found.made_by_nova) == expected


def test_domain_details(read):
    assert 'vmx' in domain(read, 'nova-kvm-persistent').cpu.added
    assert domain(read, 'nova-kvm-running-ns11').cpu.mode == 'host-passthrough'
    assert domain(read, 'qemu-stopped-tb-cache').tb_cache_kib == 102400
    assert domain(read, 'qemu-aarch64').architecture == 'aarch64'
    cpu = domain(read, 'kvm-stopped-host-model').cpu
    assert (cpu.mode, cpu.model) == ('host-model', None)


def capabilities(read, name):
    return libvirt_xml.parse_capabilities(read(f'capabilities/{name}.xml'))


@pytest.mark.parametrize(
    ('name', 'owner', 'kvm_guests'),
    [
        ('x86_64-kvm', Owner(0, 0), {'i686', 'x86_64'}),
        ('x86_64-no-kvm', None, set()),
        ('x86_64-no-kvm-baselabel-kvm', Owner(107, 107), set()),
    ],
)
def test_capabilities(read, name, owner, kvm_guests):
    found = capabilities(read, name)

    assert (found.architecture, found.qemu_owner) == ('x86_64', owner)
    assert found.offers_kvm == bool(kvm_guests)
    assert kvm_guests == {
        guest for guest, types in found.domain_types.items() if 'kvm' in types
    }


def test_other_capabilities(read):
    arm = capabilities(read, 'aarch64-kvm')

    assert (arm.architecture, arm.offers_kvm) == ('aarch64', True)
    assert capabilities(read, 'no-guests').domain_types == {}


def test_domain_capabilities(read):
    counts = (38, 80, 38) if read is samples.real else (3, 4, 3)
    rome, genoa = (
        libvirt_xml.parse_domain_capabilities(
            read(f'capabilities/domcaps-kvm-epyc-{name}.xml')
        )
        for name in ('rome', 'genoa')
    )
    old, new = (
        {m.name: m for m in s.models if m.usable} for s in (rome, genoa)
    )

    assert rome.host_model.model == 'EPYC-Rome'
    assert genoa.host_model.model == 'EPYC-Genoa'
    assert (len(old), len(new), len(old.keys() & new.keys())) == counts
    assert 'EPYC-Rome' not in old
    assert {'Intel', 'Hygon'} < {model.vendor for model in old.values()}
    assert old['EPYC-IBPB'].canonical == 'EPYC-v2'


def test_charm_config(tree, read):
    for name in ('nova.conf', 'nova-compute.conf'):
        tree.write(f'/etc/nova/{name}', read(f'nova-conf/charm-{name}'))

    config = tree.probe().config

    assert (config.images_type.value, config.force_raw_images.value) == (
        'rbd',
        True,
    )
    assert config.compute_driver.value == 'libvirt.LibvirtDriver'
    assert config.virt_type.value == 'kvm'
    assert config.virt_type.origin.path == '/etc/nova/nova-compute.conf'


def test_rhoso_config(tree, read):
    tree.deploy('rhoso').write(
        '/container/etc/nova/nova.conf.d/01-nova.conf',
        read('nova-conf/edpm-01-nova.conf'),
    )

    config = tree.probe().config

    assert config.compute_driver.value == 'libvirt.LibvirtDriver'
    assert (config.virt_type.value, config.virt_type.origin) == ('kvm', None)
