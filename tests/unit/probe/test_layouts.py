"""The script finds nova-compute, its files and libvirt in each deployment."""

import time

import msgspec
import pytest

from osc_virtcheck.model.base import Fact, Failure
from osc_virtcheck.model.deployment import Origin, Runner
from osc_virtcheck.model.libvirt import LibvirtDown
from osc_virtcheck.model.probe import Probe
from tests.unit.probe.tree import BASE_CONFIG, NOVA_PID

QEMU = '[libvirt]\nvirt_type = qemu\n'
# The file to edit, and what runs nova-compute and libvirt.
LAYOUTS = {
    'packages': (
        '/etc/nova/nova.conf',
        Runner('systemd', 'nova-compute.service'),
        Runner('systemd', 'libvirtd.service'),
    ),
    'openstack-ansible': (
        '/etc/nova/nova.conf',
        Runner('systemd', 'nova-compute.service'),
        Runner('systemd', 'libvirtd.service'),
    ),
    'devstack': (
        '/etc/nova/nova-cpu.conf',
        Runner('systemd', 'devstack@n-cpu.service'),
        Runner('systemd', 'libvirtd.service'),
    ),
    'kolla-docker': (
        '/etc/kolla/nova-compute/nova.conf',
        Runner('docker', 'nova_compute'),
        Runner('docker', 'nova_libvirt'),
    ),
    'kolla-podman': (
        '/etc/kolla/nova-compute/nova.conf',
        Runner('podman', 'nova_compute'),
        Runner('podman', 'nova_libvirt'),
    ),
    'tripleo': (
        '/var/lib/config-data/puppet-generated/nova_libvirt/etc/nova/nova.conf',
        Runner('systemd', 'tripleo_nova_compute.service'),
        Runner('systemd', 'tripleo_nova_libvirt.service'),
    ),
    'rhoso': (
        '/var/lib/openstack/nova/01-nova.conf',
        Runner('systemd', 'edpm_nova_compute.service'),
        Runner('systemd', 'virtqemud.service'),
    ),
    'snap': (
        '/var/snap/openstack-hypervisor/common/etc/nova/nova.conf',
        Runner('snap', 'openstack-hypervisor.nova-compute'),
        Runner('snap', 'openstack-hypervisor.libvirtd'),
    ),
}


@pytest.mark.parametrize('running', [True, False], ids=['running', 'stopped'])
@pytest.mark.parametrize('layout', LAYOUTS)
def test_layout(tree, layout, running):
    domain_id = tree.deploy(layout, QEMU).add_domain(1)
    if not running:
        tree.stop()

    probe = tree.probe()

    deployment, virt_type = probe.deployment, probe.config.virt_type
    assert deployment.layout == layout
    assert (deployment.process is not None) == running
    assert (virt_type.value, virt_type.origin.line) == ('qemu', 5)
    assert LAYOUTS[layout] == (
        probe.config.file_to_edit(virt_type.origin),
        deployment.nova_runner,
        deployment.libvirt_runner,
    )
    assert [domain.uuid for domain in probe.domains.items] == [domain_id]
    stored = msgspec.json.encode(probe)
    assert msgspec.json.decode(stored, type=Fact[Probe]) == probe


def test_kubernetes(tree):
    probe = tree.deploy('kubernetes', QEMU).probe('kubectl')

    assert (probe.proof, probe.config.virt_type.value) == (
        'compute-id',
        'qemu',
    )
    assert probe.deployment.layout == 'kubernetes'
    assert probe.deployment.nova_runner == Runner(
        'kubernetes', 'nova-1', 'openstack', 'cmp-1'
    )


def test_machine_without_nova(tree):
    probe = tree.probe()

    assert (probe.deployment.layout, probe.deployment.process) == (None, None)
    assert 'no nova.conf' in probe.config.reason
    assert probe.capabilities.offers_kvm


def test_edit_that_the_container_has_not_copied(tree):
    tree.deploy('kolla-docker', QEMU)
    tree.write('/etc/kolla/nova-compute/nova.conf', BASE_CONFIG)

    config = tree.probe().config

    assert config.virt_type.value == 'qemu'
    assert config.files[0].source_differs


def test_leftovers_of_another_deployment_do_not_count(tree):
    tree.deploy('packages').write('/etc/kolla/nova-compute/nova.conf', QEMU)

    assert tree.probe().deployment.layout == 'packages'


def test_absolute_link_is_followed_inside_the_container(tree):
    tree.deploy('kolla-docker')
    tree.write('/srv/nova.conf', '[libvirt]\nvirt_type = lxc')
    tree.write('/container/srv/nova.conf', QEMU)
    tree.remove('/container/etc/nova/nova.conf')
    (tree.path / 'container/etc/nova/nova.conf').symlink_to('/srv/nova.conf')

    assert tree.probe().config.virt_type.value == 'qemu'


def test_stopped_libvirt_container(tree):
    tree.deploy('kolla-docker').state['containers']['nova_libvirt'] = False

    probe = tree.probe()

    assert isinstance(probe.libvirt, LibvirtDown)
    assert probe.deployment.libvirt_runner == Runner('docker', 'nova_libvirt')


def test_kolla_with_libvirt_on_the_host(tree):
    tree.deploy('kolla-docker').state['containers'].clear()
    tree.stand_in('virsh')

    assert tree.probe().capabilities.offers_kvm


def test_environment_beats_the_files(tree):
    tree.deploy(environment={'OS_LIBVIRT__VIRT_TYPE': 'qemu'})

    config = tree.probe().config

    assert config.virt_type.value == 'qemu'
    assert config.virt_type.origin == Origin(variable='OS_LIBVIRT__VIRT_TYPE')
    assert config.file_to_edit(config.virt_type.origin) is None


def test_start_time(tree):
    before = time.time()
    process = tree.deploy().probe().deployment.process

    # Up for 1000.5 seconds, and started 100 seconds after boot.
    assert before <= process.started_at + 900.5 <= time.time()


def test_wrappers_forks_and_other_services_are_passed_over(tree):
    tree.deploy(config=QEMU)
    tree.write(
        '/etc/ironic.conf', '[DEFAULT]\ncompute_driver=ironic.IronicDriver'
    )
    tree.start(['--config-file=/etc/ironic.conf'], pid=10)
    tree.start(pid=11, program=['sg', 'libvirt', '/usr/bin/nova-compute'])
    tree.start(pid=12, program=['less', '/usr/bin/nova-compute'])
    tree.start(pid=13, parent=NOVA_PID)
    assert tree.probe().deployment.process.pid == NOVA_PID

    tree.stop()
    tree.stop(13)
    assert tree.probe().deployment.process is None


def test_nova_of_a_system_container_is_not_this_machines(tree):
    tree.deploy().stop()
    tree.write('/lxd/etc/nova/nova.conf', QEMU)
    tree.start(root='/lxd', mounts='9 8 0:77 / / rw - zfs z rw\n')

    probe = tree.probe()

    assert probe.deployment.process is None
    assert probe.config.virt_type.value == 'kvm'


def test_two_services_are_told_apart_by_compute_id(tree):
    tree.deploy(config=QEMU).write('/etc/other.conf')
    tree.start(['--config-file=/etc/other.conf'], pid=10)
    assert tree.probe().deployment.process.pid == NOVA_PID

    tree.remove('/var/lib/nova/compute_id')
    assert '2 nova-compute services' in tree.probe().config.reason


def test_without_root(tree):
    tree.deploy().drop_root()
    tree.state['private'].append('/etc/nova/')

    probe = tree.probe()

    assert probe.proof == 'hostname'
    assert probe.capabilities.offers_kvm
    assert probe.deployment.process.pid == NOVA_PID
    for fact in (probe.config, probe.machine.kernel_messages):
        assert 'probe as root' in fact.reason


def test_without_root_the_environment_is_flagged(tree):
    tree.deploy().drop_root()

    assert tree.probe().config.environment_is_hidden


def test_without_root_the_hosts_file_is_not_taken_for_the_containers(tree):
    tree.deploy('kolla-docker').drop_root()
    tree.write('/etc/nova/nova.conf', QEMU)

    probe = tree.probe()

    assert 'container' in probe.config.reason
    assert isinstance(probe.libvirt, Failure)


def test_hidden_processes_are_not_reported_as_stopped(tree):
    tree.deploy().drop_root()
    tree.stop()
    tree.stop(1)

    assert isinstance(tree.probe().deployment.process, Failure)


def test_sudo_is_used_where_it_is_free(tree):
    tree.deploy('kolla-docker').drop_root(sudo=True)

    probe = tree.probe()

    assert probe.machine.probed_as_root
    assert probe.proof == 'compute-id'
