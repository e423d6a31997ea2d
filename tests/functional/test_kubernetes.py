"""``--probe kubectl`` through a real API server and kubelet."""

import os
import subprocess

import pytest

from tests.functional.recording import record_probe
from tests.functional.test_kvm_host import one
from tests.functional.waiting import wait_until
from tests.result import pick

pytestmark = [pytest.mark.lab, pytest.mark.slow, pytest.mark.fleet(0, 1)]

HOST = 'kube-01'
START_A_GUEST = (
    """echo '<domain type="kvm"><name>trial</name><memory>65536</memory>"""
    "<os><type>hvm</type></os></domain>'"
    ' | virsh create --paused /dev/stdin 2>&1'
)


@pytest.fixture(scope='module', autouse=True)
def _cluster(lab):
    programs = lab.dir / 'trees/kubernetes/bin'
    try:
        lab.run('kubernetes-host')
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv('KUBECONFIG', f'{lab.dir}/hosts/{HOST}/kubeconfig')
            patch.setenv('PATH', str(programs), prepend=os.pathsep)
            yield
    finally:
        lab.run('remove-host', HOST)


def run(*argv, check=True):
    done = subprocess.run(argv, check=check, stdout=subprocess.PIPE, text=True)
    return done.stdout


def inside(line, check=True):
    """Run a line in libvirt's pod."""
    pod = '--namespace=openstack', 'daemonset/libvirt-libvirt-default'
    return run('kubectl', 'exec', *pod, '--', 'sh', '-c', line, check=check)


@pytest.fixture
def ask(openstack):
    return lambda line: openstack(line, '--probe', 'kubectl', '--timeout', 400)


def test_a_dev_kvm_of_the_nodes_group(ask, admin, lab):
    # That login has only the rights that the manual asks for.
    line = f'hypervisor audit {HOST} --kube-context prober'
    assert 'FAIL' not in inside('virt-host-validate qemu')
    healthy = ask(line)
    assert set(healthy.column('Severity')) <= {'info'}
    assert healthy.code == 0
    record_probe(admin, HOST, 'pod-healthy', 'kubectl')

    lab.run('on', HOST, 'chgrp', 'kvm', '/dev/kvm')
    assert 'Permission denied' in inside(START_A_GUEST, check=False)
    result = ask(f'hypervisor audit {HOST} --rule dev-kvm')
    record_probe(admin, HOST, 'pod-wrong-group', 'kubectl')

    [row] = result.json
    assert (row['Severity'], result.code) == ('fail', 3)
    lab.run('on', HOST, 'sh', '-c', *one("Run '(.*?)'", [row['Remedy']]))
    assert 'created' in inside(START_A_GUEST)
    run('sh', '-c', *one('Restart libvirt: (.*)', [row['Remedy']]))
    wait_until(lambda: inside('virsh hostname', check=False), 'libvirt', 600)

    # The guest has outlived the pod, and the new pod has the same image.
    assert inside('virsh domstate trial').strip() == 'paused'
    [row] = ask(f'hypervisor patch list --long {HOST}').json
    assert pick(row, 'Needs', 'Guests', 'Old Guests') == ('nothing', 1, 0)
    release = lab.run('on', HOST, 'uname', '-r').strip()
    assert row['Installed Kernel'].split()[0] == release


def test_ssh_to_the_node_points_to_kubectl(probed):
    result = probed(f'hypervisor accel show {HOST} --timeout 400')

    assert 'use --probe kubectl' in result.err
    assert result.code == 4
