"""The facts files that ``facts save`` refuses to replace."""

import pytest

from osc_virtcheck.facts import file
from osc_virtcheck.model.base import Listing, known
from tests.unit import snapshots
from tests.unit.audit.conftest import fleet, site
from tests.unit.fake_cloud import REGION
from tests.unit.maintenance.test_cpus import FEATURES, offer
from tests.unit.test_refresh import ago, of_cloud, rewrite

__all__ = ['fleet', 'site']

BOTH_WAYS = pytest.mark.parametrize('how', [[], ['--refresh']], ids=str)


@pytest.fixture
def path(cloud, saved):
    cloud.clock = ago(days=0)
    cloud.add_host('cmp')
    cloud.add_server('vm', 'cmp')
    return saved()


@pytest.fixture
def refusal(openstack):
    """Return the one line that says, even with -q, why a file is kept."""

    def run(path, *options):
        before = path.read_bytes()
        result = openstack(
            '-q hypervisor facts save --file', path, *options, output=None
        )
        assert path.read_bytes() == before
        assert f'{path} was not replaced: ' in result.error()
        return result.error()

    return run


@BOTH_WAYS
@pytest.mark.parametrize(
    ('failing', 'status', 'cause'),
    [
        ('/servers', 403, 'no server could be read: Nova answered 403'),
        ('/resource_providers', 403, 'no resource provider could be read'),
        ('/servers|/inventories', 500, 'answered 500'),
    ],
)
def test_a_whole_kind_is_not_lost(
    cloud, path, refusal, saved, how, failing, status, cause
):
    cloud.fail(failing, status)

    assert cause in refusal(path, *how)

    # A file that lacks them anyway has nothing to lose.
    for _ in range(2):
        saved(*how, name='new', code=4)


def test_nor_are_the_hypervisors(cloud, path, refusal):
    del cloud.hypervisors[0]['state']
    assert 'no hypervisor could be read' in refusal(path)


def test_a_part_may_be(cloud, path, saved):
    cloud.fail(f'{cloud.add_host("new")}/inventories', 500)
    saved('--refresh', code=4)
    assert len(file.load(str(path)).nodes.items) == 2


def make_strange(path):
    rewrite(path, nodes=Listing((snapshots.node('x'),)), servers=Listing())


@BOTH_WAYS
@pytest.mark.parametrize(
    ('fields', 'cause'),
    [
        ({'name': 'staging'}, 'it is of the cloud staging'),
        ({'project_id': 'c' * 32}, 'another cloud with the same name'),
    ],
)
def test_another_cloud(path, refusal, how, fields, cause):
    make_strange(path)
    of_cloud(**fields)(path)
    assert cause in refusal(path, *how)


def test_another_region(path, refusal, monkeypatch):
    of_cloud(region='north')(path)
    monkeypatch.setenv('OS_REGION_NAME', REGION)
    assert 'in north' in refusal(path, '--refresh')


def test_only_a_whole_save_renames_the_cloud(path, refusal, saved):
    of_cloud(name='old-name')(path)
    assert 'old-name' in refusal(path, '--refresh')
    assert file.load(str(saved())).cloud.name != 'old-name'


@BOTH_WAYS
def test_a_file_of_a_later_release(path, refusal, how):
    path.write_text(path.read_text().replace('"version":1', '"version":12', 1))
    assert 'format version 12' in refusal(path, *how)


@BOTH_WAYS
@pytest.mark.parametrize('name', ['cut.json', 'cut.json.gz'])
def test_a_damaged_facts_file_is_replaced(path, saved, how, name):
    cut = saved(name=name)
    cut.write_bytes(cut.read_bytes()[:-50])
    assert known(file.read(str(saved(*how, name=name))))


def test_real_names_and_stand_ins_never_replace_each_other(
    path, refusal, saved
):
    assert 'it has the real names' in refusal(path, '--redact')
    for _ in range(2):
        redacted = saved('--redact', '--facts', path, name='redacted')
    assert 'it is redacted' in refusal(redacted)
    assert 'it is redacted' in refusal(redacted, '--refresh')


def test_a_copy_does_not_replace_newer_facts(path, refusal, saved):
    rewrite(older := saved(name='older'), saved_at=ago(hours=1))
    assert 'its facts are newer' in refusal(path, '--facts', older)
    saved('--facts', path, name='older')


@pytest.fixture
def config(tmp_path):
    path = tmp_path / 'nova.conf'
    path.write_text(
        '[filter_scheduler]\n'
        'enabled_filters = ComputeFilter,IsolatedHostsFilter\n'
        'isolated_hosts = secret-host\n'
    )
    return path


def test_a_refresh_keeps_the_schedulers_options(path, refusal, saved, config):
    saved('--scheduler-config', config)
    assert 'saved with --scheduler-config' in refusal(path, '--refresh')
    saved('--refresh', '--scheduler-config', config)
    assert file.load(str(saved())).scheduler_config is None


def test_a_refresh_keeps_the_console_hints(cloud, path, refusal, saved):
    cloud.consoles[cloud.servers[0]['id']] = 'Hypervisor detected: KVM'
    saved('--console-log')
    assert 'saved with --console-log' in refusal(path, '--refresh')


def test_a_refresh_keeps_the_probes(site, refusal, saved):
    offer(site.add(), 'Newest', FEATURES)
    site.fleet.save()
    path = saved('--probe', 'ssh', '--cpu-models')

    assert 'saved with --probe and --cpu-models' in refusal(path, '--refresh')
    assert 'with --cpu-models;' in refusal(path, '--refresh', '--probe=ssh')


def test_probes_that_all_fail_replace_none(site, cloud, fleet, refusal, saved):
    tree = site.add()
    fleet.save()
    path = saved('--probe', 'ssh')
    tree.state['login'] = 'exit 255'
    fleet.save()

    assert 'no host could be probed' in refusal(path, '--probe', 'ssh')

    cloud.hypervisors[0]['state'] = 'down'
    saved('--probe', 'ssh')


def test_a_redacted_file_takes_in_no_real_name(
    path, saved, config, openstack, monkeypatch
):
    redacted = saved('--redact', name='redacted')
    given = openstack(
        'hypervisor facts save --file - --scheduler-config',
        *(config, '--facts', redacted),
        output=None,
    )
    assert (given.code, given.out) == (1, '')
    assert 'cannot take the real names' in given.lines[-1]

    monkeypatch.setenv('VIRTCHECK_SCHEDULER_CONFIG', str(config))
    copy = saved('--facts', redacted, name='copy')

    assert copy.read_bytes() == redacted.read_bytes()
    assert 'secret-host' in saved('--facts', path, name='real').read_text()
