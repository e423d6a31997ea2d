"""The script of a drain plan, run by a shell with a stand-in client."""

import os
import subprocess

import pytest

from tests.unit.maintenance.racks import cpu

# Logs its arguments, and shows each status of $STATUSES in turn.
CLIENT = """#!/bin/sh
echo "$*" >>calls
case "$*" in *'server show'*)
    echo "$STATUSES" | cut -d' ' -f"$(grep -c 'server show' calls)"
esac
"""
PIN = '--os-compute-api-version 2.87'


@pytest.fixture
def script(openstack):
    def get(words='a'):
        line = f'hypervisor drain plan {words} -c Command'
        return openstack(line, output='value').out

    return get


@pytest.fixture
def shell(tmp_path):
    """Run a script, and return the calls that it made to the client."""
    for name, text in (('openstack', CLIENT), ('sleep', '#!/bin/sh\n')):
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)

    def run(text, statuses=''):
        (tmp_path / 'calls').write_text('')
        done = subprocess.run(
            ['sh', '-e'],
            input=text,
            text=True,
            capture_output=True,
            cwd=tmp_path,
            env={'PATH': f'{tmp_path}:{os.defpath}', 'STATUSES': statuses},
            timeout=30,
        )
        assert (done.returncode, done.stderr) == (0, '')
        return (tmp_path / 'calls').read_text().splitlines()

    return run


def test_a_paused_guest_is_awaited(rack, script, shell):
    rack.host('a')
    rack.host('b')
    key = rack.guest('vm', 'a', status='PAUSED')

    assert shell(script(), 'MIGRATING MIGRATING PAUSED') == [
        f'{PIN} server migrate --live-migration --host=b {key}',
        *[f'server show -f value -c status {key}'] * 3,
    ]


def test_a_cold_migration_is_confirmed(rack, script, shell):
    rack.host('a')
    rack.host('b')
    key = rack.guest('vm', 'a', status='SHUTOFF')

    assert shell(script(), 'RESIZE VERIFY_RESIZE') == [
        f'{PIN} server migrate --host=b {key}',
        *[f'server show -f value -c status {key}'] * 2,
        f'server migration confirm {key}',
    ]


def test_nothing_is_evacuated_until_the_host_is_fenced(rack, script, shell):
    rack.host('a', state='down')
    rack.host('b')
    key = rack.guest('vm', 'a')

    warning, _, command = script().partition(': ')

    assert warning.startswith('# Fence the host first')
    assert shell(script()) == []
    assert shell(command, 'REBUILD ACTIVE') == [
        f'{PIN} server evacuate --host=b {key}',
        *[f'server show -f value -c status {key}'] * 2,
    ]


def test_no_running_guest_is_stopped_unasked(rack, cloud, script, shell):
    cloud.versions = ('2.1', '2.96')
    rack.host('a')
    rack.host('b')
    rack.guest('vm', 'a', specs={'pci_passthrough:alias': 'gpu:1'})

    assert script().startswith('# This stops and starts the guest: openstack')
    assert shell(script()) == []


def test_a_cpu_at_risk_is_marked(rack, script, shell):
    rack.host('a', cpu_info=cpu('rtm'))
    rack.host('b', cpu_info=cpu())
    key = rack.guest('vm', 'a')

    assert script().endswith('  # CPU at risk\n')
    assert shell(script()) == [
        f'{PIN} server migrate --live-migration --host=b --wait {key}'
    ]


def test_a_row_with_no_command(rack, openstack, script, shell):
    rack.host('a')
    rack.host('b', 1)
    key = rack.guest('large\nopenstack x', 'a', 4)
    rack.guest('small', 'a')

    assert script().startswith(f'# No command for {key}')
    assert len(shell(script())) == 1
    rows = openstack('hypervisor drain plan a -c Command').json
    assert rows[0] == {'Command': None}


def test_a_host_name_cannot_leave_the_comment(rack, openstack, shell):
    rack.host('a', state='down')
    rack.host('b\nopenstack x\n')
    rack.guest('vm', 'a')

    [command] = openstack('hypervisor drain plan a --long').column('Command')

    assert shell(command) == []
