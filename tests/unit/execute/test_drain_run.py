import io
import re
import sys

import pytest
import requests

from tests.result import pick
from tests.unit.execute.changing_cloud import TASK
from tests.unit.fake_cloud import Refusal

MOVES = ('os-migrateLive', 'migrate')


@pytest.fixture
def guests(cloud):
    for name in 'abc':
        cloud.host(name)
    return {
        status: cloud.guest(status.lower(), 'a', status)
        for status in ('ACTIVE', 'PAUSED', 'SHUTOFF')
    }


def results(result):
    return {row['Name']: row['Result'] for row in result.json}


def moves_of(cloud, key):
    return [w for w in cloud.writes if w[0] in MOVES and w[1] == key]


def test_it_empties_a_host(cloud, guests, drain_run):
    before = cloud.statuses()

    result = drain_run('a --reason "new disks"')

    assert result.code == 0, result.err
    assert list(result.json[0]) == [
        *('ID', 'Name', 'Source', 'Target', 'Method', 'Result', 'Detail')
    ]
    assert {
        row['ID']: pick(row, 'Source', 'Target', 'Method', 'Result')
        for row in result.json
    } == {
        key: ('a', cloud.host_of(key), method, 'moved')
        for key, method in zip(
            guests.values(), ('live', 'live', 'cold'), strict=True
        )
    }
    assert cloud.statuses() == before
    assert list(cloud.disabled) == ['a']
    assert re.fullmatch('virtcheck: .*: new disks', cloud.disabled['a'])
    assert re.match(r'\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\S+ Read', result.err)


def test_a_second_run_moves_nothing(cloud, guests, drain_run):
    drain_run('a')
    made = len(cloud.migrations)
    assert pick(vars(drain_run('a')), 'code', 'out') == (0, '[]\n')
    assert len(cloud.migrations) == made


def test_without_a_terminal_it_needs_yes(cloud, guests, run, monkeypatch):
    monkeypatch.setattr(sys, 'stdin', io.StringIO('y\n'))
    result = run('hypervisor drain run a')
    assert (result.code, cloud.requests()) == (2, [])
    assert '--yes' in result.err


@pytest.mark.parametrize(
    ('typed', 'code'), [('y\n', 0), ('n\n', 1), ('\n', 1), ('\x04', 1)]
)
def test_it_asks_first(cloud, guests, run, keyboard, typed, code):
    keyboard.write(typed.encode())
    result = run('hypervisor drain run a --shared-disk-all')
    shown = b''
    while b'[y/N]' not in shown:
        shown += keyboard.read(1000)
    assert b'Disable a, and move 3 guests?' in shown
    assert re.search(r'\| shutoff +\| a .* cold', result.err)
    sent = [r for r in cloud.requests('nova') if r.method != 'GET']
    assert (result.code, bool(sent)) == (code, code == 0)


def test_the_question_counts_the_guests_that_stay(guests, run, keyboard):
    keyboard.write(b'n\n')
    run('hypervisor drain run a')
    shown = b''
    while b'[y/N]' not in shown:
        shown += keyboard.read(1000)
    assert b'move 0 guests (3 cannot move now)?' in shown


def test_a_mistyped_column_changes_nothing(cloud, guests, drain_run):
    assert drain_run('a -c Reslt').code == 1
    assert cloud.writes == []


def test_storage_that_is_only_inferred_is_not_enough(cloud, guests, run):
    on_volume = cloud.guest('on-volume', 'a', volumes=[cloud.add_volume()])
    assert all(run('hypervisor drain plan a').column('Target'))

    result = run('hypervisor drain run a --yes')

    assert result.code == 3
    assert [m['instance_uuid'] for m in cloud.migrations] == [on_volume]
    row = result.by('Name')['active']
    assert row['Result'] == 'blocked'
    assert '--probe ssh' in row['Detail']


def test_what_is_not_checked_needs_consent(cloud, guests, drain_run):
    cloud.servers[0]['flavor']['extra_specs'] = {'hw:mem_page_size': 'large'}
    row = drain_run('a').by('Name')['active']
    assert row['Result'] == 'blocked'
    assert '--accept-unchecked' in row['Detail']
    assert drain_run('a --accept-unchecked').code == 0


def test_a_guest_that_cannot_migrate_live_is_not_stopped(
    cloud, guests, drain_run
):
    cloud.servers[0]['flavor']['extra_specs'] = {'hw:mem_encryption': 'true'}
    result = drain_run('a --accept-unchecked')
    assert (result.code, results(result)['active']) == (3, 'blocked')
    assert moves_of(cloud, guests['ACTIVE']) == []


def test_a_host_that_is_down_is_not_evacuated(cloud, guests, drain_run):
    cloud.set_state('a', 'down')
    result = drain_run('a')
    assert (result.code, set(results(result).values())) == (3, {'blocked'})
    assert cloud.migrations == []


def test_bare_metal_is_refused(cloud, drain_run):
    node = cloud.add_bare_metal()
    assert 'only a libvirt host' in drain_run(node).err
    assert cloud.writes == []


def test_a_refused_move_gets_another_target(cloud, guests, drain_run):
    cloud.refusing = {'b'}
    result = drain_run('a')
    assert result.code == 0, result.err
    assert set(result.column('Target')) == {'c'}
    assert 'its move to b had failed' in result.column('Detail')


def test_a_move_that_all_targets_refuse(cloud, guests, drain_run):
    cloud.refusing = {'b', 'c'}
    result = drain_run('a')
    assert (result.code, set(results(result).values())) == (3, {'failed'})
    assert len(cloud.migrations) == 2 * len(guests)


def test_a_late_arrival_and_a_deleted_guest(cloud, guests, drain_run):
    def on_write(write, apply):
        apply()
        if write[:2] == ('os-migrateLive', guests['ACTIVE']):
            cloud.guest('late', 'a')
            cloud.delete(guests['ACTIVE'])
            cloud.delete(guests['PAUSED'])

    cloud.on_write = on_write
    result = drain_run('a')
    assert result.code == 0, result.err
    assert results(result) == {'shutoff': 'moved', 'late': 'moved'}


def test_a_guest_that_starts_after_the_plan_migrates_live(
    cloud, guests, drain_run
):
    def on_write(write, apply):
        apply()
        if write[0] in MOVES:
            cloud.servers[2].update({'status': 'ACTIVE'})

    cloud.on_write = on_write
    assert drain_run('a').by('Name')['shutoff']['Method'] == 'live'


def test_a_volume_that_is_attached_after_the_plan(cloud, guests, drain_run):
    volume = {'id': cloud.add_volume(encrypted=True)}

    def on_write(write, apply):
        apply()
        if write[0] in MOVES:
            cloud.servers[2]['os-extended-volumes:volumes_attached'] = [volume]

    cloud.on_write = on_write
    row = drain_run('a').by('Name')['shutoff']
    assert (row['Result'], 'encrypted' in row['Detail']) == ('blocked', True)


def test_a_busy_guest_is_waited_for(cloud, guests, drain_run):
    cloud.servers[0][TASK] = 'image_uploading'
    looks = []

    def count(body):
        looks.append(body)
        if len(looks) == 20:
            cloud.servers[0][TASK] = None

    cloud.edit('/servers/detail', count)
    result = drain_run('a')
    assert (result.code, results(result)['active']) == (0, 'moved')
    assert 'Waiting for Nova to finish with active' in result.err


def test_a_migration_that_does_not_converge(cloud, guests, drain_run):
    cloud.never_converge = {guests['ACTIVE']}
    result = drain_run('a --move-timeout 0.005')
    row = result.by('Name')['active']
    assert (result.code, row['Result']) == (3, 'failed')
    assert 'given up after' in row['Detail']
    assert len(moves_of(cloud, guests['ACTIVE'])) == 1
    assert (cloud.open_migrations, results(result)['paused']) == ([], 'moved')


def test_a_migration_that_someone_aborts_is_not_repeated(
    cloud, guests, drain_run
):
    def on_write(write, apply):
        apply()
        if write[:2] == ('os-migrateLive', guests['ACTIVE']):
            cloud.abort(cloud.migrations[-1])

    cloud.on_write = on_write
    result = drain_run('a')
    assert (result.code, results(result)['active']) == (3, 'failed')
    assert len(moves_of(cloud, guests['ACTIVE'])) == 1


@pytest.mark.parametrize('status', ['ERROR', 'SHUTOFF'])
def test_a_guest_that_breaks_on_its_target(cloud, guests, drain_run, status):
    def on_write(write, apply):
        apply()
        if write[0] in MOVES:
            cloud.migrations[-1]['was'] = status

    cloud.on_write = on_write
    result = drain_run('a')
    assert (result.code, len(cloud.migrations)) == (3, 1)
    assert results(result) == {
        'active': 'failed',
        'paused': None,
        'shutoff': None,
    }
    assert f'it is {status} on' in result.by('Name')['active']['Detail']


def test_a_guest_that_runs_on_in_error(cloud, guests, drain_run):
    def on_write(write, apply):
        apply()
        if write[:2] == ('os-migrateLive', guests['ACTIVE']):
            cloud.migrations[-1]['was'] = 'ERROR'
            cloud.abort(cloud.migrations[-1])

    cloud.on_write = on_write
    reset = f'openstack server set --state active {guests["ACTIVE"]}'
    for expected in ('failed', 'blocked'):
        row = drain_run('a').by('Name')['active']
        assert (row['Result'], row['Detail'].endswith(reset)) == (
            expected,
            True,
        )
    assert cloud.host_of(guests['SHUTOFF']) != 'a'


def test_an_abort_that_is_refused_at_first(cloud, guests, drain_run):
    cloud.never_converge = {guests['ACTIVE']}
    refusals = [Refusal(400, 'not yet')]

    def on_write(write, apply):
        if write[0] == 'abort' and refusals:
            raise refusals.pop()
        apply()

    cloud.on_write = on_write
    result = drain_run('a --move-timeout 0.005')
    assert 'given up after' in result.by('Name')['active']['Detail']
    assert (refusals, cloud.most_moves) == ([], 1)


def test_a_record_alone_proves_no_move(cloud, guests, drain_run):
    def on_write(write, apply):
        apply()
        if write[:2] == ('os-migrateLive', guests['ACTIVE']):
            cloud.abort(cloud.migrations[-1])
            cloud.migrations[-1]['status'] = 'completed'

    cloud.on_write = on_write
    result = drain_run('a')
    assert (result.code, results(result)['active']) == (3, 'failed')


@pytest.mark.parametrize(
    ('kind', 'user', 'declared', 'is_confirmed'),
    [
        ('migration', 'u', '--shared-disk-all', True),
        ('migration', 'u', '', False),
        ('migration', 'other', '--shared-disk-all', False),
        ('resize', 'u', '--shared-disk-all', False),
    ],
)
def test_what_an_earlier_run_can_have_left_unconfirmed(
    cloud, run, kind, user, declared, is_confirmed
):
    cloud.host('a'), cloud.host('b')
    key = cloud.guest('stopped', 'a', 'SHUTOFF')
    cloud.advance(cloud.migrate(key, 'b', kind, user))

    result = run(f'hypervisor drain run a --yes {declared}')

    assert (('confirmResize', key) in cloud.writes) == is_confirmed
    assert result.code == (0 if is_confirmed else 4)
    assert ('confirm or revert' in result.err) or is_confirmed


@pytest.mark.parametrize('is_applied', [True, False])
@pytest.mark.parametrize(
    'fault', [Refusal(504), requests.ConnectionError(), requests.ReadTimeout()]
)
def test_each_write_loses_its_answer_once(
    cloud, guests, drain_run, fault, is_applied
):
    seen = []

    def on_write(write, apply):
        if write in seen or is_applied:
            apply()
        if write not in seen:
            seen.append(write)
            raise fault

    cloud.on_write = on_write
    result = drain_run('a')

    assert result.code == 0, result.err
    assert len(cloud.writes) == len(set(cloud.writes)) == 5
    assert cloud.open_migrations == []


@pytest.mark.parametrize(
    'action', ['status', 'os-migrateLive', 'migrate', 'confirmResize', 'abort']
)
def test_a_missing_permission_changes_nothing(
    cloud, guests, drain_run, action
):
    cloud.forbidden = {action}
    result = drain_run('a')
    assert (result.code, cloud.writes) == (1, [])
    assert f'os_compute_api:{action}' in result.lines[-1]


def test_an_outage_that_does_not_end(cloud, guests, drain_run):
    def on_write(write, apply):
        apply()
        if write[0] in MOVES:
            cloud.fail('nova', 503)

    cloud.on_write = on_write
    result = drain_run('a')
    assert result.code == 4
    assert 'cannot tell' in result.by('Name')['active']['Detail']
    assert len(cloud.migrations) == 1


@pytest.mark.parametrize('limit', [1, 2])
def test_moves_run_side_by_side_within_the_limit(cloud, drain_run, limit):
    for name in 'abcd':
        cloud.host(name, vcpus=20)
    keys = [cloud.guest(f'{h}{n}', h) for h in 'abc' for n in range(2)]
    cloud.never_converge = set(keys)

    def on_write(write, apply):
        apply()
        if len(cloud.open_migrations) == limit:
            cloud.never_converge = set()

    cloud.on_write = on_write
    assert drain_run(f'a b c --max-moves {limit}').code == 0
    assert cloud.most_moves == limit


def test_a_host_that_someone_else_disabled_keeps_its_reason(
    cloud, guests, drain_run
):
    cloud.disable('a', 'bad fan')
    assert drain_run('a').code == 0
    assert cloud.disabled == {'a': 'bad fan'}


def test_it_ends_if_someone_enables_the_host(cloud, guests, drain_run):
    def on_write(write, apply):
        apply()
        if write[0] in MOVES:
            cloud.enable('a')

    cloud.on_write = on_write
    result = drain_run('a')
    assert (result.code, len(cloud.migrations)) == (4, 1)
    assert 'a: someone else has enabled it' in result.err
