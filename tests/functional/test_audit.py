"""Observed verdicts and the audit, over the lab's real ssh and libvirt.

Only the two real hosts are ever named: the fleet's have no address.
"""

import contextlib
import json
import shutil
import subprocess

import pytest

from tests.functional.waiting import await_heartbeat
from tests.result import pick
from tools.environment import LAB_SCRIPT, OPENSTACK

pytestmark = pytest.mark.lab

GUEST = ('Domain Type', 'Certainty', 'Cause', 'After Hard Reboot')
BROKEN_HOST = {
    ('fail', 'kvm-broken'),
    ('fail', 'stale-guest'),
    ('warn', 'foreign-architecture'),
}

# Lines for compute-01's configuration, by the finding that they cause.
FAULTS = {
    ('fail', 'cpu-sets'): '[compute]\ncpu_shared_set = 0',
    ('fail', 'cpu-mode'): '[libvirt]\ncpu_mode = custom',
    ('fail', 'disk-backend'): (
        '[libvirt]\nimages_type = rbd\n[DEFAULT]\nforce_raw_images = false'
    ),
    ('fail', 'driver'): '[DEFAULT]\ncompute_driver = hyperv.HyperVDriver',
    ('warn', 'tb-cache'): '[libvirt]\ntb_cache_size = 0',
    ('warn', 'huge-pages'): (
        '[DEFAULT]\nreserved_huge_pages = node:99,size:2048,count:64'
    ),
}


@pytest.fixture
def config(lab, tmp_path):
    """Add lines to compute-01's file for a while. Nova never reads them."""
    path = lab.dir / 'hosts/compute-01/etc/nova/nova-compute.conf'

    @contextlib.contextmanager
    def add(lines):
        backup = shutil.copy2(path, tmp_path)
        try:
            path.write_text(f'{path.read_text()}{lines}\n')
            yield
        finally:
            shutil.copy2(backup, path)

    return add


def found(rows):
    return {pick(row, 'Severity', 'Rule') for row in rows}


@pytest.mark.read_only
def test_guests(probed, lab):
    result = probed(
        'server domain-type --host compute-01 --host compute-02 --long --check'
    )

    rows = result.by('Name')
    expected = {
        'stale-guest': ('qemu', 'observed', 'stale', 'fails'),
        'i686-guest': ('qemu', 'observed', 'foreign-architecture', 'qemu'),
        'tcg-guest': ('qemu', 'observed', 'host-configured', 'qemu'),
        'stopped-guest': ('qemu', 'observed', 'host-configured', 'qemu'),
    }
    assert {name: pick(rows[name], *GUEST) for name in expected} == expected
    stale = rows['stale-guest']
    xml = lab.run('on', 'compute-02', 'virsh', 'dumpxml', stale['ID'])
    assert xml.startswith("<domain type='qemu' id=")
    assert stale['Next Step'].startswith('Fix its host before')
    assert (result.code, result.err) == (3, '')


@pytest.mark.read_only
def test_a_printed_probe_runs_as_it_stands(probed, openstack):
    [stale] = probed('server domain-type stale-guest --long').json
    _, _, printed = stale['Next Step'].partition(': openstack ')

    result = openstack(printed)

    assert pick(result.json, 'accelerator', 'certainty') == (
        'broken',
        'observed',
    )


@pytest.mark.read_only
def test_broken_host(probed):
    result = probed('hypervisor accel show compute-02')

    assert pick(
        result.json, 'accelerator', 'certainty', 'dev_kvm', 'emulated_guests'
    ) == ('broken', 'observed', 'absent', 2)
    assert result.json['next_steps'][0].startswith('Do not stop')
    assert 'reboot --hard' not in result.out
    assert (result.code, result.err) == (0, '')


@pytest.mark.read_only
def test_audit(probed):
    result = probed('hypervisor audit compute-02')

    assert found(result.json) >= BROKEN_HOST
    # Which of them it is depends on the machine that holds the lab.
    causes = {'cpu-virtualization', 'kvm-module', 'dev-kvm'}
    assert len(causes.intersection(result.column('Rule'))) == 1
    assert 'unknown' not in result.column('Severity')
    assert (result.code, result.err) == (3, '')


def test_planted_faults_show_and_clear(probed, config, lab):
    expected = set(FAULTS)
    if lab.major_version('nova') < 28:
        expected.remove(('warn', 'tb-cache'))
        expected.add(('info', 'tb-cache'))

    with config('\n'.join(FAULTS.values())):
        planted = probed('hypervisor audit compute-01')
    mended = probed('hypervisor audit compute-01')

    assert found(planted.json) - found(mended.json) >= expected
    assert (planted.code, mended.code) == (3, 0)
    remedy = planted.by('Rule', 'Object')['cpu-sets', None]['Remedy']
    assert 'reserved_host_cpus in /etc/nova/nova-compute.conf' in remedy


def test_missing_libvirt_socket_shows_and_clears(probed, lab):
    socket = '/run/libvirt/libvirt-sock-ro'
    line = 'hypervisor audit compute-01 --rule libvirt --rule stale-guest'

    lab.run('on', 'compute-01', 'mv', socket, f'{socket}.aside')
    try:
        planted = probed(line)
        shown = probed('hypervisor accel show compute-01')
    finally:
        lab.run('on', 'compute-01', 'mv', f'{socket}.aside', socket)

    assert (found(planted.json), planted.code) == ({('fail', 'libvirt')}, 3)
    assert pick(shown.json, 'accelerator', 'certainty') == ('tcg', 'inferred')
    assert shown.code == 4
    assert 'libvirt is not running' in shown.err
    assert probed(line).json == []


def test_the_running_service_counts_and_not_the_file(probed, config):
    with config('[libvirt]\nvirt_type = kvm'):
        shown = probed('hypervisor accel show compute-01').json
        audit = probed('hypervisor audit compute-01 --rule restart-pending')

    assert pick(shown, 'accelerator', 'virt_type') == ('tcg', 'qemu')
    assert shown['next_steps'][0].startswith('Do not restart nova-compute')
    assert found(audit.json) == {('warn', 'restart-pending')}


def test_a_restart_clears_restart_pending(probed, lab, admin):
    line = 'hypervisor audit compute-01 --rule restart-pending'

    lab.run('on', 'compute-01', 'touch', '/etc/nova/nova-compute.conf')
    try:
        planted = probed(line)
    finally:
        lab.run('restart-compute', 'compute-01')
        await_heartbeat(admin, 'compute-01')

    assert found(planted.json) == {('warn', 'restart-pending')}
    assert probed(line).json == []


@pytest.mark.read_only
def test_libvirt_uri(openstack, lab, tmp_path):
    ssh = tmp_path / 'ssh'
    ssh.write_text(f'#!/bin/sh\nexec ssh -F {lab.ssh_config} "$@"\n')
    ssh.chmod(0o755)

    result = openstack(
        'hypervisor audit compute-02 --probe libvirt --libvirt-uri',
        f'qemu+ssh://{{host}}/system?command={ssh}',
    )

    assert found(result.json) == {
        *BROKEN_HOST,
        ('unknown', 'cpu-virtualization'),
    }
    assert result.code == 3


def test_user_without_root(probed, ordinary_user):
    result = probed('hypervisor audit compute-02 --ssh-user', ordinary_user)

    assert found(result.json) >= BROKEN_HOST
    assert result.code == 3


@pytest.mark.read_only
def test_local_needs_no_login():
    done = subprocess.run(
        [
            *(LAB_SCRIPT, 'on', 'compute-02'),
            *('env', '-i', 'PATH=/usr/bin:/bin'),
            *(OPENSTACK, 'hypervisor', 'audit', '--probe=local', '-f', 'json'),
        ],
        capture_output=True,
        text=True,
    )

    assert found(json.loads(done.stdout)) >= BROKEN_HOST
    assert done.returncode == 3
