"""The script of a drain plan, run by a shell with a stand-in client."""

import os
import subprocess

import pytest

from tests.unit.maintenance.racks import cpu

# 'server show' gives the first line of a file named by the server. It drops
# that line, unless it is the last. Other commands are logged.
CLIENT = """#!/bin/sh
for server; do :; done
case "$*" in
*'server show'*)
    head -n 1 "$server" | tr ' ' '\\n'
    [ "$(wc -l <"$server")" = 1 ] || sed -i 1d "$server" ;;
*)
    echo "$*" >>calls
    exit "$STATUS" ;;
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
    """Run a script, and return its exit code and what it changed."""
    for name, text in (('openstack', CLIENT), ('sleep', '#!/bin/sh\n')):
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)

    def run(text, states=None, status=0):
        (tmp_path / 'calls').write_text('')
        for key, some in (states or {}).items():
            (tmp_path / key).write_text(some.replace(', ', '\n') + '\n')
        done = subprocess.run(
            ['sh', '-e'],
            input=text,
            text=True,
            capture_output=True,
            cwd=tmp_path,
            env={'PATH': f'{tmp_path}:{os.defpath}', 'STATUS': str(status)},
            timeout=30,
        )
        assert bool(done.stderr) == bool(done.returncode and not status)
        return done.returncode, (tmp_path / 'calls').read_text().splitlines()

    return run


@pytest.fixture
def hosts(rack):
    rack.host('a')
    rack.host('b')


@pytest.mark.parametrize('status', ['ACTIVE', 'PAUSED'])
def test_a_live_migration_is_awaited(hosts, rack, script, shell, status):
    key = rack.guest('vm', 'a', status=status)
    states = f'a {status}, a MIGRATING, a MIGRATING, b {status}'

    assert shell(script(), {key: states}) == (
        0,
        [f'{PIN} server migrate --live-migration --host=b {key}'],
    )


def test_a_cold_migration_is_confirmed(hosts, rack, script, shell):
    key = rack.guest('vm', 'a', status='SHUTOFF')
    states = f'a SHUTOFF, a RESIZE, {"b VERIFY_RESIZE, " * 4}b SHUTOFF'

    assert shell(script(), {key: states}) == (
        0,
        [
            f'{PIN} server migrate --host=b {key}',
            f'server migration confirm {key}',
        ],
    )


@pytest.mark.parametrize(
    ('planned', 'states', 'status', 'calls'),
    [
        ('ACTIVE', 'a ACTIVE', 1, 1),
        ('ACTIVE', 'a ACTIVE, a MIGRATING, a ACTIVE', 0, 1),
        ('ACTIVE', 'a ACTIVE, a MIGRATING, b ERROR', 0, 1),
        ('ACTIVE', 'c ACTIVE', 0, 0),
        ('SHUTOFF', 'a SHUTOFF', 1, 1),
        ('SHUTOFF', 'a SHUTOFF, a RESIZE, a SHUTOFF', 0, 1),
        ('SHUTOFF', 'a ACTIVE', 0, 0),
        ('SHUTOFF', 'b VERIFY_RESIZE', 0, 0),
    ],
    ids=[
        'live-refused',
        'live-aborted',
        'live-ends-in-error',
        'moved-elsewhere-since',
        'cold-refused',
        'cold-finds-no-host',
        'started-since',
        'resize-of-someone-else',
    ],
)
def test_the_script_stops_unless_the_guest_arrives(
    hosts, rack, script, shell, planned, states, status, calls
):
    first = rack.guest('first', 'a', status=planned)
    second = rack.guest('second', 'a')

    code, made = shell(
        script(), {first: states, second: 'a ACTIVE, b ACTIVE'}, status
    )

    assert (code, len(made)) == (1, calls)
    assert second not in ' '.join(made)


def test_a_second_run_goes_past_guests_that_have_arrived(
    hosts, rack, script, shell
):
    states = {
        rack.guest('1', 'a'): 'b ACTIVE',
        rack.guest('2', 'a', status='SHUTOFF'): 'b SHUTOFF',
        rack.guest('3', 'a'): 'a MIGRATING, a MIGRATING, b ACTIVE',
        (last := rack.guest('4', 'a')): 'a ACTIVE, b ACTIVE',
    }

    code, [call] = shell(script(), states)

    assert (code, call.split()[-1]) == (0, last)


def test_a_second_run_of_waves_finds_a_guest_where_it_ended(
    rack, openstack, shell
):
    for name in 'abc':
        rack.host(name)
    keys = [rack.guest('vm', name, 4) for name in 'abc']
    moves = openstack(
        'hypervisor drain waves --moves --long --max-hosts 1'
    ).json
    ends = {move['ID']: f'{move["Target"]} ACTIVE' for move in moves}
    assert len(moves) > len(keys)
    # One that is back on its first host would just make the same trip again.
    homes = {move['ID']: move['Source'] for move in reversed(moves)}
    lines = [
        move['Command']
        for move in moves
        if not ends[move['ID']].startswith(homes[move['ID']])
    ]

    assert shell('\n'.join(lines), ends) == (0, [])


def test_nothing_is_evacuated_until_the_host_is_fenced(rack, script, shell):
    rack.host('a', state='down')
    rack.host('b')
    key = rack.guest('vm', 'a')

    warning, _, command = script().partition(': ')

    assert warning.startswith('# Fence the host first')
    assert shell(script()) == (0, [])
    assert shell(command, {key: 'a ACTIVE, a REBUILD, b ACTIVE'}) == (
        0,
        [f'{PIN} server evacuate --host=b {key}'],
    )


@pytest.mark.parametrize(
    ('option', 'from_volume', 'warning'),
    [
        ('--local-disk all', False, '. Local disks are lost'),
        ('--local-disk all', True, ''),
        ('--shared-disk all', False, ''),
        ('', False, '. Its disks are lost unless both hosts share them'),
    ],
)
def test_only_a_guest_that_loses_a_disk_is_warned_of_it(
    rack, cloud, script, option, from_volume, warning
):
    rack.host('a', state='down')
    rack.host('b')
    cloud.add_aggregate('all', 'ab')
    rack.guest('vm', 'a', volumes=[cloud.add_volume()] * from_volume)

    comment, _, _ = script(f'a {option}').partition(': ')

    assert comment == f'# Fence the host first{warning}'


def test_no_running_guest_is_stopped_unasked(
    hosts, rack, cloud, script, shell
):
    cloud.versions = ('2.1', '2.96')
    rack.guest('vm', 'a', specs={'pci_passthrough:alias': 'gpu:1'})

    assert script().startswith('# This stops and starts the guest: (')
    assert shell(script()) == (0, [])


def test_what_is_not_checked_stands_in_the_comment(rack, script, shell):
    rack.host('a', cpu_info=cpu('rtm'))
    rack.host('b', cpu_info=cpu())
    key = rack.guest('vm', 'a', specs={'hw:numa_nodes': '1'})

    assert script().endswith('  # CPU at risk. Not checked: NUMA\n')
    assert shell(script(), {key: 'a ACTIVE, b ACTIVE'})[0] == 0


def test_a_row_with_no_command(rack, openstack, script, shell):
    rack.host('a')
    rack.host('b', 1)
    key = rack.guest('large\nopenstack x', 'a', 4)
    small = rack.guest('small', 'a')

    assert script().startswith(f'# No command for {key}')
    assert len(shell(script(), {small: 'a ACTIVE, b ACTIVE'})[1]) == 1
    rows = openstack('hypervisor drain plan a -c Command').json
    assert rows[0] == {'Command': None}


@pytest.mark.parametrize(
    'change', ['add-hosts=a:1', 'boot=small:2', 'remove-host=b']
)
def test_a_made_up_move_has_no_command(rack, cloud, openstack, change):
    rack.host('a', 64)
    rack.host('b', 1)
    rack.host('c', 1, status='enabled' if 'add' not in change else 'disabled')
    cloud.providers[rack.ids['c']]['resources']['MEMORY_MB']['total'] = 4096
    cloud.add_flavor('small')
    rack.guest('on-b', 'b')
    if 'add' in change:
        rack.guest('on-a', 'a')

    rows = openstack('hypervisor drain plan a --long --what-if', change).json

    assert any(row['Target'] for row in rows)
    assert {row['Command'] for row in rows} == {None}


def test_a_host_name_cannot_leave_the_comment(rack, openstack, shell):
    rack.host('a', state='down')
    rack.host('b\nopenstack x\n')
    rack.guest('vm', 'a')

    [command] = openstack('hypervisor drain plan a --long').column('Command')

    assert shell(command) == (0, [])
