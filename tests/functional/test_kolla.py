"""libvirt and nova-compute in podman's containers, as Kolla lays them out."""

import re
import shlex

import pytest

from tests.functional.recording import record_probe
from tests.functional.test_kvm_host import one
from tests.functional.waiting import wait_until
from tests.result import pick

pytestmark = [pytest.mark.lab, pytest.mark.slow, pytest.mark.fleet(0, 1)]

HOST = 'kolla-01'
SOURCE = '/etc/kolla/nova-compute/nova.conf'
# The kernel's answer to a process with the user and the groups of QEMU.
MAY_USE_KVM = (
    'setpriv --reuid nova --regid nova --init-groups '
    'test -r /dev/kvm -a -w /dev/kvm && echo yes'
)


@pytest.fixture(scope='module')
def shell(lab):
    with lab.shell_on(HOST, 'kolla-host') as run:
        yield run


@pytest.fixture
def inside(shell):
    """Return what a line prints in libvirt's container, even if it fails."""
    return lambda line: shell(
        f'podman exec nova_libvirt sh -c {shlex.quote(line)} || true'
    )


@pytest.fixture
def ask(shell, probed):
    return lambda line: probed(f'{line} --timeout 120')


@pytest.fixture
def record(admin, lab):
    config = str(lab.ssh_config)
    return lambda name: record_probe(
        admin, HOST, name, 'ssh', ssh_config=config
    )


def await_libvirt(inside):
    wait_until(lambda: inside('virsh hostname'), 'libvirt')


def test_the_verdicts_are_those_of_libvirts_tools(ask, shell, inside):
    assert shell('command -v virsh || true') == ''
    failed = re.findall(
        r'Checking (.*?) *: FAIL', inside('virt-host-validate qemu')
    )
    offers_kvm = "<domain type='kvm'" in inside('virsh capabilities')

    shown = ask(f'hypervisor accel show {HOST}').json
    result = ask(f'hypervisor audit {HOST} --rule host-validate')

    assert pick(shown, 'accelerator', 'kvm_usable', 'certainty') == (
        'tcg',
        offers_kvm,
        'observed',
    )
    assert failed
    assert sorted(result.column('Finding')) == [
        f'virt-host-validate fails its check {each}.'
        for each in sorted(failed)
    ]


# This is early, as Nova disables the host for a while when libvirt restarts.
def test_a_new_image_under_a_guest(ask, openstack, lab, inside, boot, record):
    def installed():
        return inside("dpkg-query -Wf '${Version}' qemu-system-x86")

    def running():
        answer = inside(
            f'virsh qemu-monitor-command {server.id} query-version'
        )
        return re.search(r'"Debian (.*?)"', answer)[1]

    def needs(options=''):
        result = ask(f'hypervisor patch list {HOST} {options}')
        assert result.code == 0, result.err
        return result.json[0]['Needs']

    server = boot('virtcheck-kolla', HOST)
    [row] = ask(f'server domain-type --host {HOST}').json
    xml = inside(f'virsh dumpxml {server.id}')
    assert row['Domain Type'] == re.match(r"<domain type='(\w+)' id=", xml)[1]
    assert needs() == 'nothing'

    lab.run('kolla-libvirt', 'old')
    assert running() == installed()
    assert needs() == 'nothing'

    lab.run('kolla-libvirt', 'new')
    assert running() != installed()
    assert needs() == 'restart-guests'
    assert needs(f'--by server --fixed-qemu {installed()}') == 'restart'
    record('new-image')

    rebooted = openstack('server reboot --hard --wait', server.id, output=None)
    assert rebooted.code == 0
    assert running() == installed()
    assert needs(f'--fixed-qemu {installed()}') == 'nothing'


def test_the_group_of_dev_kvm(ask, shell, inside, record):
    line = f'hypervisor audit {HOST} --rule dev-kvm'
    assert shell('stat -c %G /dev/kvm') == 'UNKNOWN\n'
    assert inside(MAY_USE_KVM)
    assert ask(line).json == []
    record('group-of-the-container')

    shell('chgrp kvm /dev/kvm')
    assert not inside(MAY_USE_KVM)
    [row] = ask(line).json
    record('group-of-the-host')

    shell(*one("Run '(.*?)'", [row['Remedy']]))
    shell(*one('Restart libvirt: (.*)', [row['Remedy']]))
    await_libvirt(inside)
    assert inside(MAY_USE_KVM)
    assert ask(line).json == []


def test_an_edit_and_a_stopped_nova_container(ask, shell):
    line = f'hypervisor audit {HOST} --rule restart-pending'
    shell(f"echo '# Edited.' >>{SOURCE}")

    [row] = ask(line).json

    assert SOURCE in row['Finding']
    # The host lacks KVM, but the edit leaves virt_type as it is.
    assert 'Do not restart' not in row['Remedy']

    shell('podman stop nova_compute')
    [row] = ask(line).json

    assert row['Finding'] == 'nova-compute is not running.'
    shell('test -s {}'.format(*one(r'Read (\S+)\.', [row['Remedy']])))
    shell(*one('Restart nova-compute.*: (.*)', [row['Remedy']]))
    assert ask(line).json == []


def test_a_stopped_libvirt_container(ask, shell, inside):
    line = f'hypervisor audit {HOST} --rule libvirt'
    shell('podman stop nova_libvirt')

    [row] = ask(line).json

    assert row['Severity'] == 'fail'
    shell('test -s {}'.format(*one(r'Read (\S+)\.', [row['Remedy']])))
    shell(*one('Restart libvirt: (.*)', [row['Remedy']]))
    await_libvirt(inside)
    assert ask(line).json == []
