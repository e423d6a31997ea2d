"""``--booted-after`` from Nova alone, whose uptime can be old."""

import datetime
import re

import pytest
import requests

from osc_virtcheck.facts import file
from tests.result import pick

FIXED_AT = datetime.datetime(2026, 3, 1, 18, tzinfo=datetime.timezone.utc)
LIST = 'hypervisor patch list --booted-after 2026-03-01T19:00+01:00'
# Of Nova 21, Zed, 31 and 33.
RELEASES = ['2.87', '2.93', '2.100', '2.103']


def at(**after):
    return FIXED_AT + datetime.timedelta(**after)


def needs(result):
    return {
        row['Hypervisor Hostname'].removesuffix('.test'): row['Needs']
        for row in result.json
    }


@pytest.fixture
def add(cloud):
    cloud.clock = at(minutes=10)

    def add_host(name, booted_at, reported_at=None, **fields):
        cloud.booted_at[name] = booted_at
        if reported_at:
            cloud.reported_at[name] = reported_at
        return cloud.add_host(name, **fields)

    return add_host


@pytest.mark.parametrize('newest', RELEASES)
@pytest.mark.parametrize('hours', [0, -5, 5.75])
def test_the_cloud_and_a_file_agree(
    cloud, add, openstack, saved, newest, hours
):
    cloud.versions = ('2.1', newest)
    cloud.time_zone = datetime.timezone(datetime.timedelta(hours=hours))
    add('days', at(days=-40, hours=-3))
    add('minutes', at(minutes=-3), at(minutes=9))
    add('new', at(minutes=2), at(minutes=9, seconds=1))
    add('down', at(minutes=2), state='down')
    cloud.add_bare_metal()

    for source in ([], ['--facts', saved()]):
        result = openstack(LIST, '--check', *source)
        assert needs(result) == {
            'days': 'reboot',
            'minutes': 'reboot',
            'new': 'nothing',
            'down': None,
        }
        assert result.code == 3
        assert 'down.test: the compute service is down' in result.lines


@pytest.mark.parametrize('seconds', [1, 30, 59, 61])
@pytest.mark.parametrize('phase', [0, 29, 59])
def test_a_boot_just_before_is_never_after(
    cloud, add, openstack, saved, seconds, phase
):
    cloud.clock = at(minutes=10, seconds=phase)
    add('a', at(seconds=-seconds), at(minutes=9))
    for source in ([], ['--facts', saved()]):
        assert needs(openstack(LIST, *source))['a'] in ('reboot', None)


@pytest.mark.parametrize(
    'stuck_for', [{'minutes': 7}, {'hours': 3}, {'days': 2, 'minutes': 20}]
)
def test_an_old_report_does_not_look_like_a_reboot(
    cloud, add, openstack, saved, stuck_for
):
    cloud.clock = at(minutes=-1) + datetime.timedelta(**stuck_for)
    add('a', at(minutes=-3), at(minutes=-1))

    assert needs(openstack(LIST)) == {'a': 'reboot'}
    stored = openstack(LIST, '--check', '--facts', saved())
    assert (needs(stored), stored.code) == ({'a': None}, 4)


def test_only_the_host_proves_a_reboot(cloud, add, openstack):
    """A report that is one day old has the time of day of a new one."""
    add('a', at(days=-1), at(days=-1, minutes=10))
    cloud.clock = at(minutes=10, seconds=5)
    cloud.booted_at['a'] = at(days=-1, minutes=5)
    assert needs(openstack(LIST)) == {'a': 'reboot'}


def test_a_reboot_shows_before_the_next_report(cloud, add, openstack):
    add('a', at(minutes=3), at(minutes=3, seconds=20))
    cloud.clock = at(minutes=3, seconds=30)
    result = openstack(LIST, '--check', '--long')
    assert pick(result.json[0], 'Needs', 'Certainty', 'Booted') == (
        'nothing',
        'observed',
        '2026-03-01T18:03+00:00',
    )
    assert (result.code, result.err) == (0, '')


def uptime_requests(cloud):
    return [
        re.sub(r'.*hypervisors/|[0-9a-f-]{36}|\?.*', '', request.url)
        for request in cloud.requests('/os-hypervisors')
        if request.headers['OpenStack-API-Version'].endswith('2.88')
        or request.url.endswith('/uptime')
    ]


def test_the_cost(cloud, add, openstack):
    for number in range(30):
        add(f'old-{number}', at(days=-1))
    add('new', at(minutes=5))

    openstack(LIST)
    assert uptime_requests(cloud) == ['detail', 'detail', '/uptime']
    cloud.mocker.reset_mock()
    openstack(LIST, 'new')
    assert uptime_requests(cloud) == ['', '/uptime']


def test_neither_the_cache_nor_a_refresh_has_boot_times(
    cloud, add, openstack, saved, monkeypatch, tmp_path
):
    monkeypatch.delenv('VIRTCHECK_NO_CACHE')
    add('a', at(days=-1))
    cloud.add_server('vm', 'a')
    saved()
    assert openstack(LIST, '--by', 'server').column('Needs') == ['move']
    [cache] = tmp_path.glob('cache/*/*')
    assert not file.load(str(cache)).boot_times

    cloud.booted_at['a'] = at(minutes=5)
    assert openstack(LIST, '--by', 'server').column('Needs') == ['nothing']

    cloud.mocker.reset_mock()
    openstack('hypervisor headroom')
    refreshed = openstack(LIST, '--check', '--facts', saved('--refresh'))
    assert uptime_requests(cloud) == []
    assert (needs(refreshed), refreshed.code) == ({'a': None}, 4)
    assert 'without --refresh' in refreshed.err


def test_hosts_that_do_not_answer_are_not_all_waited_for(
    cloud, add, openstack
):
    for number in range(30):
        add(f'new-{number}', at(minutes=5))
    cloud.fail('/uptime', {'exc': requests.ReadTimeout})

    result = openstack(LIST)

    assert (set(result.column('Needs')), result.code) == ({None}, 4)
    assert len(cloud.requests('/uptime')) < 8


@pytest.mark.parametrize('uptime', [None, 'soon', 7])
def test_a_bad_uptime_costs_its_own_row(add, openstack, uptime):
    add('a', at(days=-1), uptime=uptime)
    add('b', at(days=-1))
    result = openstack(LIST)
    assert (needs(result), result.code) == ({'a': None, 'b': 'reboot'}, 4)


@pytest.mark.parametrize(
    'text',
    [
        ' 18:10:00 up 2 days,  3:07,  1 user,  load average: 0.1, 0.2, 0.3',
        ' 18:10:00  up 2 days  3:07,  0 users,  load average: 0.1, 0.2, 0.3',
    ],
    ids=['procps', 'coreutils'],
)
def test_the_forms_of_uptime(add, openstack, text):
    add('a', at(), uptime=text)
    result = openstack('hypervisor patch list --long')
    assert result.column('Booted') == ['2026-02-27T15:02+00:00']


def test_an_uptime_with_no_time_of_day_can_only_show_an_old_boot(
    add, openstack, saved
):
    add('a', at(), uptime=' up 41 days, 3:07')
    [row] = openstack(LIST, '--long', '--facts', saved()).json
    assert pick(row, 'Needs', 'Booted') == ('reboot', None)


@pytest.mark.parametrize(
    ('option', 'value', 'words'),
    [
        ('--booted-after', 'yesterday', 'ISO 8601'),
        ('--booted-after', '0001-01-01T00:00+05:00', 'ISO 8601'),
        ('--booted-after', '2999-01-01', 'in the future'),
        ('--fixed-kernel', 'CVE-2026-1234', 'names no kernel'),
        ('--fixed-kernel', '6.1.76-1,5.10.209-2', 'one version'),
        ('--fixed-kernel', '6.8.0-1015.16', 'flavor'),
        ('--fixed-qemu', '8.2.3', 'revision'),
    ],
)
def test_bad_input(openstack, option, value, words):
    result = openstack('hypervisor patch list', option, value)
    assert result.code == 2
    assert words in result.lines[-1]


@pytest.mark.parametrize('by', ['host', 'server'])
def test_a_named_host_that_is_not_selected(cloud, add, openstack, by):
    add('a', at(minutes=2))
    add('b', at(days=-1))
    cloud.add_aggregate('rack', ['a'])
    result = openstack(f'{LIST} --by {by} a b --aggregate rack')
    assert result.lines == ['b: not in the selected zones and aggregates']


def test_one_reason_for_several_hosts(add, openstack):
    add('a', at(minutes=2))
    add('b', at(minutes=2))
    assert openstack('hypervisor patch list').lines[0] == (
        'a.test and b.test: no probe was run; ask or save with --probe ssh'
    )
