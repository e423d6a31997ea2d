"""What a facts file is worth once it is old."""

import pytest

from osc_virtcheck.facts import file
from tests.unit.maintenance.conftest import rack
from tests.unit.test_refresh import ago, rewrite

__all__ = ['rack']


@pytest.fixture
def aged(rack, saved):
    """Save a healthy cloud, as if that long ago."""
    for name in 'abc':
        rack.host(name)
    rack.guest('vm', 'a')

    def save(**span):
        rewrite(path := saved(), saved_at=ago(**span))
        return path

    return save


@pytest.mark.parametrize(
    'line',
    [
        'hypervisor accel list --check',
        'hypervisor audit',
        'hypervisor capacity',
        'hypervisor drain plan b --check',
        'hypervisor headroom --check',
        'hypervisor headroom --check --what-if add-hosts=a:1',
        'hypervisor metrics',
        'hypervisor overview',
        'hypervisor report --file -',
    ],
)
def test_nothing_passes_on_an_old_file(aged, openstack, line):
    def run(path):
        return openstack(line, '--facts', path, output=None)

    assert run(aged(hours=23)).code == 0
    old = run(aged(hours=25))
    assert old.code == 4
    assert 'older than --max-age 24' in old.lines[-1]


@pytest.mark.parametrize(
    ('span', 'options', 'code'),
    [
        ({'days': 900}, '--max-age 0', 0),
        ({'hours': 25}, '--max-age 26', 0),
        ({'minutes': 31}, '--max-age 0.5', 4),
        ({'minutes': -2}, '', 0),
        ({'hours': -1}, '', 4),
        ({'hours': -1}, '--max-age 0', 0),
    ],
)
def test_the_limit(aged, openstack, span, options, code):
    result = openstack(f'hypervisor audit {options} --facts', aged(**span))
    assert result.code == code


@pytest.mark.parametrize('hours', ['-1', 'nan', 'inf', '2d', ''])
def test_a_bad_limit(openstack, hours):
    result = openstack('hypervisor audit --facts demo', f'--max-age={hours}')
    assert result.code == 2
    assert 'is not a number of hours' in result.lines[-1]


def test_the_demo_is_exempt(openstack):
    result = openstack('hypervisor capacity --facts demo --max-age 0.001')
    assert result.code == 0


def test_an_old_fault_may_have_been_repaired(aged, cloud, openstack):
    cloud.hypervisors[0]['state'] = 'down'
    line = 'hypervisor audit --rule host-down --facts'
    assert openstack(line, aged(hours=1)).code == 3
    old = openstack(line, aged(days=2))
    assert (old.column('Severity'), old.code) == (['fail'], 4)


@pytest.mark.parametrize('command', ['overview', 'audit --show-passed'])
def test_no_row_passes(aged, openstack, command):
    line = f'hypervisor {command} --facts'
    assert 'pass' in openstack(line, aged(hours=1)).column('Severity')
    assert 'pass' not in openstack(line, aged(days=2)).column('Severity')


def test_the_audit_does_not_say_that_all_is_well(aged, openstack):
    result = openstack('hypervisor audit --facts', aged(days=2))
    assert 'No findings' not in result.err


def test_the_details_of_the_overview_keep_the_limit(aged, openstack):
    result = openstack('hypervisor overview --max-age 0 --facts', aged(days=2))
    for details in result.column('Details'):
        assert openstack(details).code == 0


def test_the_metrics_give_no_old_figure_as_current(aged, openstack):
    out = openstack(
        'hypervisor metrics --facts', aged(days=2), output=None
    ).out
    samples = [line for line in out.splitlines() if line[0] != '#']
    assert samples[0].endswith(' 0.0')
    assert [line.split('{')[0] for line in samples] == [
        'virtcheck_run_complete',
        'virtcheck_facts_timestamp_seconds',
        'virtcheck_cloud_info',
    ]


def test_the_report_says_so(aged, openstack):
    page = openstack(
        'hypervisor report --file - --facts', aged(days=2), output=None
    ).out
    assert 'This report is incomplete' in page
    assert 'The facts are too old' in page


@pytest.mark.parametrize('options', [[], ['--redact']])
def test_a_copy_gets_no_younger(aged, saved, openstack, options):
    source = aged(days=2)
    copy = saved('--facts', source, *options, name='copy', code=4)
    assert file.load(str(copy)).saved_at == file.load(str(source)).saved_at
    assert openstack('hypervisor audit --facts', copy).code == 4
    assert openstack('hypervisor audit --max-age 0 --facts', copy).code == 0


def test_a_refresh_makes_it_young(aged, cloud, saved, openstack):
    cloud.clock = ago(days=0)
    path = aged(days=2)
    saved('--refresh')
    assert file.load(str(path)).first_saved_at < ago(days=1)
    assert openstack('hypervisor audit --facts', path).code == 0
