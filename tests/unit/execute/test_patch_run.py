import datetime
import itertools
import os
import re
import shlex
import signal
import socket
import subprocess

import pytest

from osc_virtcheck.cli.run import _LONGEST_REASON
from osc_virtcheck.execute import marks
from osc_virtcheck.execute.patching.campaign import Campaign
from tests.result import pick
from tests.unit.execute import fleets
from tests.unit.execute.changing_cloud import NOTICE, REBOOTED


@pytest.fixture
def before(cloud):
    """Three hosts, each with a running and a stopped guest."""
    for host in 'abc':
        cloud.host(host)
        cloud.guest(f'{host}-running', host)
        cloud.guest(f'{host}-stopped', host, 'SHUTOFF')
    return cloud.statuses()


def results(result):
    return {row['Host']: row['Result'] for row in result.json}


def assert_finished(cloud, before, result):
    assert result.code == 0, result.err
    assert set(results(result).values()) == {'patched'}
    assert set(cloud.handed) == set('abc')
    assert (cloud.disabled, cloud.open_migrations) == ({}, [])
    assert cloud.statuses() == before


def test_a_campaign(cloud, before, patch_run, openstack):
    check = f'hypervisor patch list --booted-after {NOTICE} --check'
    assert openstack(check).code == 3

    result = patch_run()

    assert_finished(cloud, before, result)
    assert list(result.json[0]) == ['Wave', 'Host', 'Result', 'Detail']
    assert result.column('Wave') == [1, 2, 3]
    assert result.column('Host') == cloud.handed
    assert max(map(len, cloud.out_together)) == 1
    assert openstack(check).code == 0
    writes = len(cloud.writes)
    assert (patch_run().code, len(cloud.writes)) == (0, writes)


def test_guests_go_to_patched_hosts(cloud, before, patch_run):
    cloud.host('done', vcpus=16)
    cloud.booted_at['done'] = REBOOTED
    # The emptiest host would be the usual choice.
    cloud.allocate('other', cloud.hypervisors[-1]['id'], MEMORY_MB=8192)
    result = patch_run('a b c')
    assert result.code == 0, result.err
    assert len(cloud.migrations) == len(before)


def test_limits_and_requests(cloud, patch_run):
    fleets.assert_no_growth(fleets.check_campaign(cloud, patch_run, 32, 4, 2))


def test_it_needs_to_know_when_a_host_is_done(cloud, before, run):
    result = run('hypervisor patch run --yes --exec true')
    assert (result.code, cloud.requests()) == (2, [])
    option = re.search(r'--booted-after \S+', result.lines[-1])[0]
    assert run(f'hypervisor patch list {option} --check').code == 3


def test_a_fixed_version_needs_a_probe(cloud, before, patch_run):
    result = patch_run('--fixed-kernel 6.1.76-1')
    assert (result.code, cloud.requests()) == (2, [])
    assert result.lines[-1].endswith('need --probe')


def test_names_reach_the_command_only_as_variables(cloud, patch_run, tmp_path):
    name = f'$(touch {tmp_path}/hit)'
    cloud.host('a', hypervisor_hostname=name)
    result = patch_run(
        command=f'echo "$VIRTCHECK_HYPERVISOR"; {cloud.command}'
    )
    assert f'a| {name}' in result.err
    assert not (tmp_path / 'hit').exists()


def test_a_failing_command_ends_the_run(cloud, before, patch_run):
    result = patch_run(command=f'{cloud.command}; exit 7')

    [first] = cloud.handed
    assert result.code == 3
    assert sorted(results(result).values()) == ['failed', 'waiting', 'waiting']
    assert result.by('Host')[first]['Detail'] == 'the command exited with 7'
    assert list(cloud.disabled) == [first]

    assert_finished(cloud, before, patch_run())
    # It needed nothing, but its command had not succeeded.
    assert cloud.handed[:2] == [first, first]


@pytest.mark.parametrize(
    ('command', 'detail'),
    [('sleep 60', 'took longer than'), ('true', 'it still needs reboot')],
)
def test_a_command_that_does_not_patch(
    cloud, before, patch_run, command, detail
):
    result = patch_run('--host-timeout 0.01', command=command)
    assert (result.code, result.json[0]['Result']) == (3, 'failed')
    assert detail in result.json[0]['Detail']
    assert_finished(cloud, before, patch_run())


def test_a_host_that_never_returns(cloud, before, patch_run):
    cloud.never_return = set('abc')
    for _ in range(2):
        result = patch_run('--host-timeout 0.01')
        [first] = cloud.handed
        row = result.by('Host')[first]
        assert (result.code, row['Result']) == (3, 'failed')
        assert 'its compute service is down' in row['Detail']
        assert list(cloud.disabled) == [first]

    cloud.never_return = set()
    cloud.set_state(first, 'up')
    assert_finished(cloud, before, patch_run())
    assert len(cloud.handed) == 3


def test_going_on_without_a_host_that_never_returns(cloud, before, patch_run):
    cloud.never_return = set('abc')
    patch_run('--host-timeout 0.01')
    [first] = cloud.handed
    cloud.never_return = set()
    cloud.disable(first, 'dead board')

    result = patch_run()

    assert sorted(cloud.handed) == ['a', 'b', 'c']
    assert (result.code, results(result)[first]) == (3, 'blocked')


def test_one_host_goes_first_if_the_planned_one_cannot(
    cloud, patch_run, monkeypatch
):
    for host in 'abcd':
        cloud.host(host)

    plan = Campaign.plan

    def plan_and_lose_a_host(campaign):
        found = plan(campaign)
        if not cloud.writes:
            cloud.set_state(found.waves[0][0].service_host, 'down')
        return found

    monkeypatch.setattr(Campaign, 'plan', plan_and_lose_a_host)
    result = patch_run('--max-hosts 4')
    assert result.column('Wave') == [1, 2, 2, None]


def test_a_guest_that_stays_keeps_its_host_from_the_command(
    cloud, before, patch_run
):
    cloud.refusing = set('abc')
    result = patch_run()
    assert (result.code, result.json[0]['Result']) == (3, 'failed')
    assert (cloud.handed, len(cloud.disabled)) == ([], 1)


def test_a_guest_that_breaks_on_its_target_ends_the_run(cloud, patch_run):
    for host in 'abc':
        cloud.host(host)
        cloud.guest(f'on-{host}', host)

    def on_write(write, apply):
        apply()
        if write[0] == 'os-migrateLive':
            cloud.migrations[-1]['was'] = 'ERROR'

    cloud.on_write = on_write
    result = patch_run()
    assert (result.code, result.json[0]['Result']) == (3, 'failed')
    assert (cloud.handed, len(cloud.migrations)) == ([], 1)


def test_a_host_that_goes_down_before_its_wave(cloud, patch_run):
    for host in 'abc':
        cloud.host(host)

    def on_write(write, apply):
        apply()
        if len(cloud.handed) == 1:
            cloud.set_state(min(set('abc') - set(cloud.handed)), 'down')

    cloud.on_write = on_write
    result = patch_run()
    assert sorted(result.column('Result')) == ['blocked', 'patched', 'patched']
    assert cloud.disabled == {}


def test_killed_while_a_guest_leaves_a_host_with_no_mark(
    cloud, before, patch_run
):
    def on_write(write, apply):
        apply()
        if write[0] == 'migrate':
            cloud.on_write = lambda write, apply: apply()
            cloud.advance(cloud.migrations[-1])
            cloud.kill()

    cloud.disable('a', 'bad fan')
    cloud.on_write = on_write
    assert patch_run('a') is None
    assert patch_run('a').code == 0
    assert (cloud.statuses(), cloud.disabled) == (before, {'a': 'bad fan'})


def test_the_command_of_a_killed_run_is_left_alone(cloud, before, patch_run):
    until = datetime.datetime(2999, 1, 1, tzinfo=datetime.timezone.utc)
    with subprocess.Popen(
        ['cat'], stdin=subprocess.PIPE, start_new_session=True
    ) as orphan:
        command = marks.RunningCommand(orphan.pid, until)
        owner = marks.Owner(999_999_999, 'ops1')
        cloud.disable(
            'a', str(marks.Mark(marks.Step.COMMAND, owner, None, command))
        )
        assert (patch_run().code, cloud.writes) == (3, [])
    assert_finished(cloud, before, patch_run())


def test_the_longest_mark_fits_in_nova():
    until = datetime.datetime.now(datetime.timezone.utc)
    command = marks.RunningCommand(4_194_304, until.replace(microsecond=0))
    owner = marks.Owner(4_194_304, 'm' * 64)
    mark = marks.Mark(
        marks.Step.COMMAND, owner, 'r' * _LONGEST_REASON, command
    )
    assert len(str(mark)) <= 255
    assert marks.parse(str(mark)) == mark


def test_a_guest_that_arrives_at_the_last_moment(cloud, before, patch_run):
    def on_write(write, apply):
        apply()
        if 'running the command' in write[2].get('disabled_reason', ''):
            cloud.on_write = lambda write, apply: apply()
            cloud.guest('late', write[1].removeprefix('service-'))

    cloud.on_write = on_write
    result = patch_run()
    assert (result.code, result.json[0]['Result']) == (3, 'blocked')
    assert cloud.handed == []
    assert_finished(cloud, before | {'late': 'ACTIVE'}, patch_run())


def test_a_blocked_host_holds_up_no_other(cloud, before, patch_run):
    cloud.guest('rescued', 'a', 'RESCUE')
    cloud.host('dead', state='down')
    result = patch_run()
    assert result.code == 3
    assert results(result) == {
        **dict.fromkeys('bc', 'patched'),
        **dict.fromkeys(('a', 'dead'), 'blocked'),
    }
    assert 'unrescue it first' in result.by('Host')['a']['Detail']
    assert cloud.disabled == {}


def test_a_host_that_changes_before_its_wave(cloud, before, patch_run):
    def on_write(write, apply):
        apply()
        if write[2] == {'status': 'enabled'} and len(cloud.handed) == 1:
            blocked, by_hand = sorted(set('abc') - set(cloud.handed))
            cloud.guest('rescued', blocked, 'RESCUE')
            cloud.booted_at[by_hand] = REBOOTED

    cloud.on_write = on_write
    result = patch_run()
    assert sorted(results(result).values()) == [
        'blocked',
        'patched',
        'patched',
    ]
    assert (len(cloud.handed), cloud.disabled) == (1, {})


@pytest.mark.parametrize(
    'reason', ['bad fan', None, 'virtcheck: drain run (process 1 on ops2)']
)
def test_a_host_that_someone_else_disabled(cloud, before, patch_run, reason):
    cloud.disable('a', reason)
    result = patch_run()
    assert (result.code, sorted(cloud.handed)) == (0, ['a', 'b', 'c'])
    assert cloud.disabled == {'a': reason}
    assert 'stays disabled' in result.by('Host')['a']['Detail']


def test_a_host_that_could_enable_itself(cloud, before, patch_run):
    cloud.disable('a', 'AUTO: Connection to libvirt lost: 1')
    assert results(patch_run())['a'] == 'blocked'
    assert 'a' not in cloud.handed


@pytest.mark.parametrize('is_applied', [False, True])
def test_killed_at_each_write(cloud, before, patch_run, is_applied):
    """Each run is killed at the first write that no earlier run got to."""
    seen = set()

    def on_write(write, apply):
        action, key, body = write
        step = body.get('disabled_reason', '').split(' as ')[0].split('(')[0]
        turn = action, key, step.strip(), len(set(cloud.handed))
        if turn in seen or is_applied:
            apply()
        if turn not in seen:
            seen.add(turn)
            cloud.kill()

    cloud.on_write = on_write
    for runs in itertools.count(1):
        assert runs < 100
        if result := patch_run():
            break
    assert runs > 20
    assert_finished(cloud, before, result)
    # A command is run again unless its end was noted.
    assert len(cloud.handed) == (3 if is_applied else 6)
    assert max(map(len, cloud.out_together)) == 1


def test_a_run_on_this_machine_is_left_alone(cloud, before, patch_run):
    owner = marks.Owner(os.getppid(), socket.gethostname())
    cloud.disable('a', str(marks.Mark(marks.Step.DRAINING, owner)))
    result = patch_run(machine=owner.machine)
    assert (result.code, cloud.writes) == (3, [])
    assert str(owner) in result.by('Host')['a']['Detail']


def test_a_command_on_another_machine_is_waited_for(cloud, before, patch_run):
    def on_write(write, apply):
        if 'waiting' in write[2].get('disabled_reason', ''):
            cloud.on_write = lambda write, apply: apply()
            cloud.kill()
        apply()

    cloud.on_write = on_write
    assert patch_run() is None
    writes = len(cloud.writes)

    result = patch_run(machine='ops2')

    assert (result.code, len(cloud.writes)) == (3, writes)
    words = shlex.split(result.json[0]['Detail'].partition(' run: ')[2])
    cloud.disable(words[-2], words[words.index('--disable-reason') + 1])
    assert_finished(cloud, before, patch_run(machine='ops2'))


@pytest.mark.parametrize(
    'step', ['draining', 'running the command', 'waiting']
)
@pytest.mark.parametrize('takes', ['the same host', 'another host'])
def test_another_run_starts_meanwhile(cloud, before, patch_run, step, takes):
    other = marks.Mark(marks.Step.DRAINING, marks.Owner(1, 'ops2'))

    def on_write(write, apply):
        apply()
        if step in write[2].get('disabled_reason', ''):
            [host] = cloud.disabled
            if takes == 'another host':
                host = min(set('abc') - {host})
            cloud.disable(host, str(other))

    cloud.on_write = on_write
    result = patch_run()

    assert result.code in (3, 4)
    assert 'process 1 on ops2' in result.err
    assert str(other) in cloud.disabled.values()
    is_its_own = takes == 'another host' and step != 'draining'
    assert len(cloud.handed) == (is_its_own or step == 'waiting')


@pytest.fixture
def raised(monkeypatch):
    """The signals by which the command would have ended."""
    numbers = []
    monkeypatch.setattr(signal, 'raise_signal', numbers.append)
    # A shell makes its background jobs ignore the signal.
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield numbers
    signal.signal(signal.SIGINT, earlier)


@pytest.mark.parametrize('action', ['os-migrateLive', 'migrate'])
def test_ctrl_c_starts_nothing_new(cloud, before, patch_run, raised, action):
    def on_write(write, apply):
        apply()
        if write[0] == action:
            if action == 'os-migrateLive':
                cloud.never_converge = {write[1]}
            signal.getsignal(signal.SIGINT)(signal.SIGINT, None)

    cloud.on_write = on_write
    result = patch_run()

    assert raised == [signal.SIGINT]
    assert (set(results(result).values()), cloud.handed) == ({'waiting'}, [])
    last = 'confirmResize' if action == 'migrate' else action
    assert (cloud.writes[-1][0], 'under way' in result.err) == (last, True)

    cloud.on_write, cloud.never_converge = lambda write, apply: apply(), set()
    assert_finished(cloud, before, patch_run())


def test_ctrl_c_lets_the_command_end(cloud, before, patch_run, raised):
    result = patch_run(
        command=f'kill -INT {os.getpid()}; sleep 0.3; {cloud.command}'
    )
    assert (raised, len(cloud.handed)) == ([signal.SIGINT], 1)
    assert 'under way; waiting for the command' in result.err
    assert list(cloud.disabled) == cloud.handed
    assert_finished(cloud, before, patch_run())
    assert len(cloud.handed) == 3


def test_waves_for_the_hosts_that_need_something(cloud, before, openstack):
    cloud.booted_at['b'] = REBOOTED
    cloud.host('dead', state='down')
    line = f'hypervisor drain waves --shared-disk-all --booted-after {NOTICE}'

    rows = openstack(f'{line} --max-per-zone 1 --long').by('Host')

    assert sorted(rows) == ['a', 'c', 'dead']
    assert {pick(rows[h], 'Wave', 'Lower Bound') for h in 'ac'} == {
        (1, 2),
        (2, 2),
    }
    assert 'cannot tell what it needs' in rows['dead']['Blocker']
    assert set(openstack(f'{line} --moves').column('Target')) == {'b'}
