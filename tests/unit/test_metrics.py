import dataclasses
import pathlib
import re
import stat
import subprocess
import urllib.parse

import pytest
from prometheus_client.parser import text_string_to_metric_families

from osc_virtcheck.collect import identity
from osc_virtcheck.maintenance import host_loss
from osc_virtcheck.model.base import NOT_ASKED
from tests import programs
from tests.unit import prometheus
from tests.unit.fake_cloud import BROKEN_TRAITS, REGION, URLS, stock
from tests.unit.test_refresh import rewrite

HERE = pathlib.Path(__file__).parent
HOSTILE = 'a"} 1\nevil{x="\\ \x1b'
HOME = {'cloud': 'keystone.test', 'region': REGION}
GOOD = {'zone': 'az1', 'hypervisor': 'good.test', 'host': 'good'}


class Samples(dict):
    def __init__(self, text):
        for family in text_string_to_metric_families(text):
            for sample in family.samples:
                key = sample.name, frozenset(sample.labels.items())
                assert key not in self
                self[key] = sample.value

    def __call__(self, name, **labels):
        labels = {**HOME, **labels}
        return self.get((f'virtcheck_{name}', frozenset(labels.items())))


@pytest.fixture
def fleet(cloud):
    good = cloud.add_host(
        'good',
        resources={
            'VCPU': stock(8, ratio=2.0),
            'MEMORY_MB': stock(4096),
            'DISK_GB': stock(100),
        },
    )
    cloud.allocate(
        cloud.add_server('secret-name', 'good'),
        good,
        VCPU=1,
        MEMORY_MB=512,
        DISK_GB=1,
    )
    cloud.add_host('bad', BROKEN_TRAITS)
    cloud.add_aggregate('first', ['good'], availability_zone='az1')
    cloud.add_flavor('small', ram=1024)
    cloud.add_flavor(HOSTILE)


@pytest.fixture
def metrics(openstack):
    def run(*options, code=0):
        result = openstack('hypervisor metrics', *options, output=None)
        assert result.code == code, result.err
        return result.out

    return run


def test_figures_are_in_base_units(fleet, metrics):
    text = metrics()
    value = Samples(text)
    assert value('run_complete') == 1
    assert value('host_memory_free_bytes', **GOOD) == 3584 * 2**20
    assert value('zone_disk_capacity_bytes', zone='az1') == 100 * 2**30
    assert value('host_resource_free', **GOOD, resource_class='VCPU') == 15
    info = {'accelerator': 'kvm', 'certainty': 'inferred'}
    assert value('host_info', **GOOD, **info, hypervisor_version='8.2.2') == 1
    assert value('flavor_fits', flavor='small') == 3
    assert value('zone_flavor_fits', flavor='small', zone='nova') == 0
    assert value('findings', rule='kvm-broken', severity='fail') == 1
    assert value('findings', rule='driver', severity='fail') == 0
    assert 'secret-name' not in text


def test_headroom(cloud, fleet, metrics):
    value = Samples(metrics())
    assert value('zone_survives_host_loss', zone='az1') == 0
    assert value('zone_stranded_guests', zone='az1') == 1
    cloud.add_host('spare')
    cloud.aggregates[0]['hosts'].append('spare')
    assert Samples(metrics())('zone_survives_host_loss', zone='az1') == 1


def test_what_is_unknown_has_no_sample(cloud, fleet, metrics):
    assert Samples(metrics())('host_emulated_guests', **GOOD) is None
    cloud.fail('placement', 503)
    text = metrics(code=4)
    assert Samples(text)('run_complete') == 0
    assert Samples(text)('host_up', **GOOD) == 1
    assert not re.search('_bytes|_fits|_resource_|_survives', text)


def test_one_list_that_fails_costs_only_its_own_metrics(cloud, fleet, metrics):
    cloud.fail('/flavors', 500)
    value = Samples(metrics(code=4))
    assert value('flavor_fits', flavor='small') is None
    assert value('zone_disk_used_bytes', zone='az1') == 2**30


def test_an_ignored_rule_has_no_sample(fleet, metrics):
    assert 'kvm-broken' not in metrics('--ignore', 'kvm-broken')


def test_a_facts_file_gives_the_time_of_its_facts(fleet, metrics, saved):
    path = saved()
    path.write_text(
        re.sub(
            '"saved_at":"[^"]*"',
            '"saved_at":"2001-09-09T01:46:40Z"',
            path.read_text(),
        )
    )
    live = Samples(metrics())
    stored = Samples(metrics('--facts', path, '--max-age', 0))
    assert stored('facts_timestamp_seconds') == 1e9
    assert [key[0] for key in live if live[key] != stored[key]] == [
        'virtcheck_facts_timestamp_seconds'
    ]


def test_a_failed_run_leaves_the_old_file(cloud, fleet, metrics, tmp_path):
    path = tmp_path / 'virtcheck.prom'
    assert metrics('--file', path) == ''
    assert stat.S_IMODE(path.stat().st_mode) == 0o644
    before = path.read_bytes()
    cloud.fail('os-hypervisors', 500)
    metrics('--file', path, code=1)
    assert path.read_bytes() == before


def test_promtool_accepts_the_metrics(fleet, metrics):
    command = [programs.find('promtool'), 'check', 'metrics']
    for text in (metrics(), metrics('--facts', 'demo')):
        done = subprocess.run(
            command, input=text, capture_output=True, text=True
        )
        assert (done.returncode, done.stderr) == (0, '')


def test_the_alert_rules_pass_their_tests():
    cases = HERE / 'data' / 'alerts_test.yml'
    command = [programs.find('promtool'), 'test', 'rules', cases]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_node_exporter_serves_the_file(fleet, metrics, tmp_path):
    path = tmp_path / 'virtcheck.prom'
    metrics('--file', path)
    with prometheus.node_exporter(tmp_path) as address:
        text = prometheus.wait_for(lambda: prometheus.get(address, '/metrics'))
    served = Samples(text)
    assert served['node_textfile_scrape_error', frozenset()] == 0
    assert Samples(path.read_text()).items() <= served.items()
    assert served('flavor_fits', flavor='a"} 1\\nevil{x="\\ \\x1b') == 7


@pytest.mark.parametrize('fault', ['all', 'one'])
def test_hosts_of_no_known_zone_make_up_no_zone(
    cloud, fleet, metrics, openstack, fault
):
    if fault == 'all':
        cloud.fail('os-services', 500)
    else:
        cloud.edit('os-services', lambda body: body['services'].pop(0))
    text = metrics(code=4)
    assert 'zone=""' not in text
    assert 'virtcheck_zone_' not in text
    assert Samples(text)('host_up', hypervisor='bad.test', host='bad') == 1
    assert Samples(text)('flavor_fits', flavor='small') == 3
    page = openstack('hypervisor report --file -', output=None).out
    assert 'Survives the loss' not in page
    if fault == 'one':
        rows = openstack('hypervisor headroom').by('Zone')
        assert rows[None]['Survives'] is None


def test_a_host_with_no_provider_is_a_finding_and_no_read_error(
    cloud, fleet, metrics, openstack
):
    del cloud.providers[cloud.add_host('new')]
    value = Samples(metrics())
    assert value('run_complete') == 1
    assert value('findings', rule='missing-provider', severity='fail') == 1
    report = openstack(
        'hypervisor report --no-shared-disk --file -', output=None
    )
    assert (report.code, report.err) == (0, '')
    assert 'report is incomplete' not in report.out


def test_an_incomplete_report_names_the_rules(cloud, openstack):
    cloud.add_host('silent', traits=())
    report = openstack('hypervisor report --file -', output=None)
    assert report.code == 4
    assert 'not be checked everywhere: emulated-host, kvm-broken' in report.out


def test_the_cloud_is_named_by_keystone_or_by_clouds_yaml(
    fleet, metrics, saved, openstack, tmp_path
):
    host = urllib.parse.urlsplit(URLS['identity']).hostname
    assert Samples(metrics())('cloud_info', cloud=host, region=REGION) == 1

    (tmp_path / 'clouds.yaml').write_text('clouds: {"<prod>": {}}\n')
    path = saved('--os-cloud', '<prod>')

    found = Samples(metrics('--facts', path))
    assert found('cloud_info', cloud='<prod>', region=REGION) == 1
    page = openstack('hypervisor report --file - --facts', path, output=None)
    assert f'<h1>Compute report: &lt;prod&gt;, {REGION}</h1>' in page.out


def test_unseen_server_groups_leave_the_run_incomplete(
    fleet, metrics, monkeypatch
):
    # Policy lets this login read all else, as it does the manual's account.
    monkeypatch.setattr(identity, 'from_token', lambda *_: identity.Identity())
    assert Samples(metrics(code=4))('run_complete') == 0


def test_so_does_a_rule_that_an_older_file_has_no_facts_for(
    fleet, metrics, saved, openstack
):
    rewrite(path := saved(), busy_servers=NOT_ASKED)

    value = Samples(metrics('--facts', path, code=4))

    assert value('run_complete') == 0
    assert value('findings', rule='stuck-server', severity='warn') is None
    for command in ('overview', 'audit'):
        result = openstack(
            f'hypervisor {command} --fail-on never --facts', path
        )
        assert result.code == 4
        assert 'Cannot check stuck-server' in result.err


def test_so_does_a_headroom_that_is_not_known(fleet, metrics, monkeypatch):
    monkeypatch.setattr(
        host_loss,
        'judge_group',
        lambda *args, real=host_loss.judge_group: dataclasses.replace(
            real(*args), survives=None
        ),
    )
    value = Samples(metrics('--ignore', 'no-headroom', code=4))
    assert value('run_complete') == 0
