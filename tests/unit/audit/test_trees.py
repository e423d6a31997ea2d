"""Other layouts and architectures, through the real probe script."""

import pytest

from osc_virtcheck.accel import host_details
from tests import samples
from tests.unit.audit.hosts import (
    QEMU,
    findings,
    settle,
    summary,
    verdict,
    without_kvm,
)
from tests.unit.fake_cloud import KVM_TRAITS, TCG_TRAITS
from tests.unit.probe.tree import BASE_CONFIG

# Where the change is made, and how nova-compute is restarted.
LAYOUTS = {
    'packages': (
        '/etc/nova/nova.conf',
        'systemctl restart nova-compute.service',
    ),
    'openstack-ansible': (
        "OpenStack-Ansible's variables",
        'systemctl restart nova-compute.service',
    ),
    'devstack': ('nova-cpu.conf', 'systemctl restart devstack@n-cpu.service'),
    'kolla-docker': (
        '/etc/kolla/nova-compute/',
        'docker restart nova_compute',
    ),
    'kolla-podman': (
        '/etc/kolla/nova-compute/',
        'podman restart nova_compute',
    ),
    'tripleo': (
        'puppet-generated/nova_libvirt/',
        'systemctl restart tripleo_nova_compute.service',
    ),
    'rhoso': (
        '/var/lib/openstack/nova/01-nova.conf',
        'systemctl restart edpm_nova_compute.service',
    ),
    'snap': (
        '/var/snap/openstack-hypervisor/common/etc/nova/nova.conf.d',
        'snap restart openstack-hypervisor.nova-compute',
    ),
}


@pytest.mark.parametrize('layout', LAYOUTS)
def test_layout(fleet, layout):
    trees = fleet.add('a').deploy(layout, QEMU), fleet.add('b').deploy(layout)
    for tree in trees:
        settle(tree).add_domain(1)

    emulating, sound = fleet.probe()

    change, restart, _ = verdict(emulating, TCG_TRAITS).next_steps
    assert LAYOUTS[layout][0] in change
    assert restart.endswith(f': {LAYOUTS[layout][1]}')
    assert summary(sound, KVM_TRAITS) == []


@pytest.mark.parametrize(
    ('layout', 'group', 'attributes', 'is_usable'),
    [
        ('packages', 'kvm:x:9:', [], False),
        ('packages', 'kvm:x:9:nova,qemu', [], True),
        ('packages', 'kvm:x:9:from-ldap', [], True),
        ('packages', 'other:x:10:', [], True),
        ('packages', 'kvm:x:9:', ['system.posix_acl_access'], True),
        ('kolla-docker', 'kvm:x:9:', [], True),
    ],
    ids=[
        'closed',
        'member',
        'remote-user',
        'remote-group',
        'acl',
        'container',
    ],
)
def test_an_offer_of_kvm_with_a_device_of_another_group(
    fleet, layout, group, attributes, is_usable
):
    tree = settle(fleet.add().deploy(layout))
    tree.devices['/dev/kvm'] = 0o660, 9
    tree.state['attributes']['/dev/kvm'] = attributes
    tree.write('/etc/passwd', 'nova:x:5:5::/:\nqemu:x:64055:108::/:\n')
    tree.write('/etc/group', f'root:x:0:\n{group}\n')

    probe = tree.probe()

    assert verdict(probe, KVM_TRAITS).kvm_usable is is_usable
    assert ('fail dev-kvm' in summary(probe, KVM_TRAITS)) is not is_usable


def test_only_a_differing_source_means_a_restart_for_a_copy(fleet):
    # Neither is settled: the container copies its files as it starts.
    fleet.add('a').deploy('kolla-docker')
    edited = fleet.add('b').deploy('kolla-docker')
    edited.write('/etc/kolla/nova-compute/nova.conf', BASE_CONFIG + QEMU)

    assert [summary(probe, KVM_TRAITS) for probe in fleet.probe()] == [
        [],
        ['warn restart-pending'],
    ]


@pytest.mark.parametrize(
    'edit',
    ['', '[libvirt]\nvirt_type = kvm\n', QEMU + 'not an option\n'],
    ids=['default', 'kvm', 'malformed'],
)
def test_no_restart_onto_a_source_that_may_need_kvm(fleet, edit):
    tree = without_kvm(fleet.add().deploy('kolla-docker', QEMU))
    tree.write('/etc/kolla/nova-compute/nova.conf', BASE_CONFIG + edit)
    probe = tree.probe()

    steps = verdict(probe, TCG_TRAITS).next_steps
    (pending,) = findings(probe, TCG_TRAITS, 'restart-pending')

    assert steps[0].startswith('Do not restart nova-compute yet')
    assert steps[0] in pending.remedy
    assert 'docker restart' not in pending.remedy


def test_a_restart_onto_a_source_that_keeps_qemu(fleet):
    tree = without_kvm(fleet.add().deploy('kolla-docker', QEMU))
    edited = f'{BASE_CONFIG}{QEMU}# Edited.\n'
    tree.write('/etc/kolla/nova-compute/nova.conf', edited)
    probe = tree.probe()

    steps = verdict(probe, TCG_TRAITS).next_steps
    (pending,) = findings(probe, TCG_TRAITS, 'restart-pending')

    assert 'Do not restart' not in ' '.join([*steps, pending.remedy])
    assert 'docker restart' in pending.remedy


def test_the_environment_is_where_to_change_it(fleet):
    tree = fleet.add().deploy(environment={'OS_LIBVIRT__VIRT_TYPE': 'qemu'})

    steps = verdict(tree.probe(), TCG_TRAITS).next_steps

    assert 'through OS_LIBVIRT__VIRT_TYPE' in steps[0]


@pytest.mark.parametrize(
    ('architecture', 'cpuinfo', 'module', 'details'),
    [
        (
            'aarch64',
            'processor : 0\nFeatures : fp asimd',
            'kvm',
            ('el2', 'host-passthrough'),
        ),
        (
            'ppc64le',
            'processor : 0\n\nplatform : PowerNV',
            'kvm_hv',
            ('PowerNV', 'host-model'),
        ),
        (
            's390x',
            'features : zarch sie\nprocessor 0: version',
            'kvm',
            ('sie', 'host-model'),
        ),
    ],
)
def test_architecture(fleet, architecture, cpuinfo, module, details):
    tree = settle(fleet.add('cmp', architecture).deploy())
    tree.write('/proc/cpuinfo', cpuinfo)
    tree.remove('/sys/module/kvm_intel')
    tree.write(f'/sys/module/{module}/refcnt')
    tree.add_domain(1, architecture=architecture)
    tree.add_domain(2, 'qemu', architecture=architecture)

    probe = tree.probe()

    assert summary(probe, KVM_TRAITS) == ['fail stale-guest']
    seen = host_details.from_probe(probe)
    assert (seen.cpu_virtualization, seen.cpu_mode) == details


def result_of(tree, rule_id):
    (found,) = findings(tree.probe(), rule_id=rule_id)
    return f'{found.severity.value}: {found.text} {found.remedy}'


@pytest.mark.parametrize(
    ('name', 'architecture', 'severity', 'words'),
    [
        ('intel-vmx', 'x86_64', 'pass', 'has vmx.'),
        ('intel-vmx-flags-line', 'x86_64', 'pass', 'has vmx.'),
        ('amd-svm', 'x86_64', 'pass', 'has svm.'),
        ('vm-no-virt-flag', 'x86_64', 'fail', 'nesting on the outer host'),
        ('vm-nested-vmx', 'x86_64', 'pass', 'in a virtual machine'),
        ('vm-tcg-emulated-svm', 'x86_64', 'pass', 'an emulator could also'),
        ('aarch64', 'aarch64', 'unknown', '/dev/kvm'),
        ('ppc64-powernv', 'ppc64le', 'fail', 'modprobe kvm_hv'),
        ('ppc64le-pseries', 'ppc64le', 'fail', 'pSeries, not bare metal'),
        ('s390x-sie', 's390x', 'pass', 'has sie'),
        ('s390x-no-sie', 's390x', 'fail', 'lacks sie'),
    ],
)
@samples.both_kinds
def test_sample_cpuinfo(fleet, read, name, architecture, severity, words):
    """Neither libvirt nor /dev/kvm is there to overrule the file."""
    tree = without_kvm(settle(fleet.add('cmp', architecture).deploy()))
    tree.write('/proc/cpuinfo', read(f'cpuinfo/{name}.txt'))
    tree.drop_root()
    tree.state['private'].append('/dev/kvm')

    result = result_of(tree, 'cpu-virtualization')

    assert result.startswith(severity) and words in result


@pytest.mark.parametrize(
    ('name', 'listed'),
    [
        ('x86_64-kvm', []),
        ('aarch64-kvm', []),
        ('x86_64-no-kvm', ['fail kvm-broken', 'unknown dev-kvm']),
        (
            'x86_64-no-kvm-baselabel-kvm',
            ['fail kvm-broken', 'fail libvirt', 'unknown dev-kvm'],
        ),
        ('no-guests', ['fail kvm-broken', 'fail libvirt', 'unknown dev-kvm']),
    ],
)
@samples.both_kinds
def test_sample_capabilities(fleet, read, name, listed):
    tree = settle(fleet.add().deploy())
    tree.answers['capabilities'] = read(f'capabilities/{name}.xml')

    assert summary(tree.probe()) == listed


@samples.both_kinds
def test_sample_configuration(fleet, read):
    charm, edpm = fleet.add('a'), fleet.add('b').deploy('rhoso')
    files = {
        (charm, '/etc/nova/nova.conf'): 'charm-nova',
        (charm, '/etc/nova/nova-compute.conf'): 'charm-nova-compute',
        (edpm, '/container/etc/nova/nova.conf.d/01-nova.conf'): 'edpm-01-nova',
    }
    for (tree, path), name in files.items():
        tree.write(path, read(f'nova-conf/{name}.conf'))

    for probe, disks in zip(fleet.probe(), ('rbd', 'qcow2'), strict=True):
        texts = {finding.rule_id: finding.text for finding in findings(probe)}
        assert texts['driver'] == 'It uses the libvirt driver.'
        assert texts['virt-type'] == 'virt_type is kvm.'
        assert texts['disk-backend'] == f'Local disks are {disks}.'
