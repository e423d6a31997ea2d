"""Files from real hosts, which their licences keep out of this repository."""

import pathlib
from xml.etree import ElementTree

import msgspec
import pytest

from osc_virtcheck.collect.probe import libvirt_xml
from osc_virtcheck.collect.probe.script.machine import parse_cpuinfo
from osc_virtcheck.model.libvirt import Owner
from osc_virtcheck.model.machine import Processor

SAMPLES = pathlib.Path(__file__).parents[4] / 'shared' / 'samples'
pytestmark = pytest.mark.skipif(
    not SAMPLES.is_dir(), reason='needs ../shared/samples'
)


def sample(name):
    return (SAMPLES / name).read_text()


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
def test_cpuinfo(name, count, extension, is_vm, platform):
    cpu = msgspec.convert(
        parse_cpuinfo(sample(f'cpuinfo/{name}.txt')), Processor
    )

    assert count in (None, cpu.count)
    assert (cpu.extension, cpu.has_hypervisor_flag) == (extension, is_vm)
    assert cpu.platform == platform
    assert (cpu.flags is None) == name.startswith('ppc')


def domain(name):
    text = sample(f'domain/{name}.xml')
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
def test_domain(name, expected):
    found = domain(name)

    assert (found.type, found.is_active, found.made_by_nova) == expected


def test_domain_details():
    assert 'vmx' in domain('nova-kvm-persistent').cpu.added
    assert domain('nova-kvm-running-ns11').cpu.mode == 'host-passthrough'
    assert domain('qemu-stopped-tb-cache').tb_cache_kib == 102400
    assert domain('qemu-aarch64').architecture == 'aarch64'
    cpu = domain('kvm-stopped-host-model').cpu
    assert (cpu.mode, cpu.model) == ('host-model', None)


def capabilities(name):
    return libvirt_xml.parse_capabilities(sample(f'capabilities/{name}.xml'))


@pytest.mark.parametrize(
    ('name', 'owner', 'kvm_guests'),
    [
        ('x86_64-kvm', Owner(0, 0), {'i686', 'x86_64'}),
        ('x86_64-no-kvm', None, set()),
        ('x86_64-no-kvm-baselabel-kvm', Owner(107, 107), set()),
    ],
)
def test_capabilities(name, owner, kvm_guests):
    found = capabilities(name)

    assert (found.architecture, found.qemu_owner) == ('x86_64', owner)
    assert found.offers_kvm == bool(kvm_guests)
    assert kvm_guests == {
        guest for guest, types in found.domain_types.items() if 'kvm' in types
    }


def test_other_capabilities():
    arm = capabilities('aarch64-kvm')

    assert (arm.architecture, arm.offers_kvm) == ('aarch64', True)
    assert capabilities('no-guests').domain_types == {}


def test_domain_capabilities():
    rome, genoa = (
        libvirt_xml.parse_domain_capabilities(
            sample(f'capabilities/domcaps-kvm-epyc-{name}.xml')
        )
        for name in ('rome', 'genoa')
    )
    old, new = (
        {m.name: m for m in s.models if m.usable} for s in (rome, genoa)
    )

    assert rome.host_model.model == 'EPYC-Rome'
    assert genoa.host_model.model == 'EPYC-Genoa'
    assert (len(old), len(new), len(old.keys() & new.keys())) == (38, 80, 38)
    assert 'EPYC-Rome' not in old
    assert {'Intel', 'Hygon'} < {model.vendor for model in old.values()}
    assert old['EPYC-IBPB'].canonical == 'EPYC-v2'


def test_charm_config(tree):
    for name in ('nova.conf', 'nova-compute.conf'):
        tree.write(f'/etc/nova/{name}', sample(f'nova-conf/charm-{name}'))

    config = tree.probe().config

    assert (config.images_type.value, config.force_raw_images.value) == (
        'rbd',
        True,
    )
    assert config.compute_driver.value == 'libvirt.LibvirtDriver'
    assert config.virt_type.value == 'kvm'
    assert config.virt_type.origin.path == '/etc/nova/nova-compute.conf'


def test_rhoso_config(tree):
    tree.deploy('rhoso').write(
        '/container/etc/nova/nova.conf.d/01-nova.conf',
        sample('nova-conf/edpm-01-nova.conf'),
    )

    config = tree.probe().config

    assert config.compute_driver.value == 'libvirt.LibvirtDriver'
    assert (config.virt_type.value, config.virt_type.origin) == ('kvm', None)
