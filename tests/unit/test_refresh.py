"""``facts save --refresh``. A whole save is the oracle."""

import datetime
import os

import msgspec
import pytest

from osc_virtcheck.collect.nova import changes
from osc_virtcheck.facts import file
from tests.facts import timeless
from tests.unit.churn import CHANGES, HOST, SMALL, Site

EVERYTHING = 'The file cannot be refreshed, so everything was read: '


@pytest.fixture
def site(cloud, monkeypatch):
    # So few servers would otherwise be read in one list.
    monkeypatch.setattr(changes, '_LISTED_PER_REQUEST', 1)
    return Site(cloud)


@pytest.fixture
def refresh(openstack, tmp_path):
    def run(*options):
        line = 'hypervisor facts save --refresh --file'
        path = tmp_path / 'facts.json'
        return openstack(line, path, *options, output=None)

    return run


@pytest.fixture
def assert_refreshes(site, saved, refresh, tmp_path):
    def check(code=0):
        site.wait()
        result = refresh()
        assert result.code == code
        assert EVERYTHING not in result.err
        assert timeless(tmp_path / 'facts.json') == timeless(
            saved(name='whole', code=code)
        )

    return check


def rewrite(path, **fields):
    snapshot = msgspec.structs.replace(file.load(str(path)), **fields)
    path.write_bytes(file.encode(snapshot, compress=False))


@pytest.mark.parametrize('change', CHANGES)
def test_each_change_is_seen(site, saved, assert_refreshes, change):
    before = timeless(saved())
    getattr(site, change)()
    assert_refreshes()
    assert timeless(saved()) != before


@pytest.mark.parametrize('seed', range(2))
def test_one_refresh_after_another(site, saved, assert_refreshes, seed):
    site.rng.seed(seed)
    saved()
    for _ in range(3):
        for change in site.rng.sample(CHANGES, 4):
            getattr(site, change)()
        assert_refreshes()


def test_what_has_not_changed_is_not_read(site, cloud, saved, refresh):
    site.leak()
    site.remove_hypervisor()
    saved()
    site.boot()
    site.wait()
    provider = site.hosts[cloud.servers[-1][HOST]]
    cloud.mocker.reset_mock()

    assert refresh().err == ''

    assert [r.path for r in cloud.requests('/resource_providers/')] == [
        f'/resource_providers/{provider}/allocations'
    ]
    assert not cloud.requests('test/allocations/|host=h')
    assert not [
        request.url
        for request in cloud.requests('/servers/detail')
        if {'changes-since', 'status', 'task_state'}.isdisjoint(request.qs)
    ]


def test_a_claim_during_the_refresh_hides_no_new_inventory(
    site, cloud, saved, refresh
):
    path = saved()
    provider = cloud.providers[site.hosts['h0']]
    provider['generation'] += 1
    provider['resources']['VCPU']['max_unit'] = 7
    claim = {cloud.new_id(): {'resources': SMALL}}
    cloud.edit(
        f'/{provider["uuid"]}/allocations',
        lambda body: body['allocations'].update(claim),
    )

    refresh()

    root = file.load(str(path)).roots[provider['uuid']]
    assert 7 in [inventory.max_unit for inventory in root.inventories]


def test_a_change_by_a_service_whose_clock_is_behind(
    site, cloud, saved, assert_refreshes
):
    saved()
    cloud.clock -= datetime.timedelta(seconds=50)
    site.stop()
    assert_refreshes()


def test_a_leak_on_a_host_that_no_longer_counts(site, cloud, saved, refresh):
    cloud.hypervisors[0]['state'] = 'down'
    path = saved()
    cloud.servers.remove(next(s for s in cloud.servers if s[HOST] == 'h0'))

    assert refresh().code == 0

    assert timeless(path) == timeless(saved(name='whole'))


def test_a_leak_that_was_healed_or_was_a_server(
    site, cloud, saved, assert_refreshes
):
    healed, found = cloud.new_id(), cloud.new_id()
    for consumer in (healed, found):
        cloud.allocate(consumer, site.hosts['h0'], **SMALL)
    saved()
    cloud.free(healed)
    # As when a cell's database is restored.
    cloud.add_server('found', 'h0', image=site.image, id=found)
    assert_refreshes()


@pytest.mark.parametrize('url', ['/inventories', '/allocations$', 'glance'])
def test_a_read_that_had_failed_is_made_again(
    site, cloud, saved, assert_refreshes, url
):
    cloud.fail(url, 503)
    saved(code=4)
    cloud.fail(url, None)
    assert_refreshes()


def test_a_down_cell_deletes_no_server(
    site, cloud, saved, refresh, assert_refreshes
):
    path = saved()
    cloud.down_cell_hosts.add('h1')
    result = refresh()
    assert result.code == 4
    assert 'cell' in result.err

    cloud.down_cell_hosts.clear()
    assert refresh().lines == [
        f'{EVERYTHING}it lacks some servers, or their hosts'
    ]
    assert timeless(path) == timeless(saved(name='whole'))


def test_the_history_outlasts_an_archive(site, cloud, saved, refresh):
    site.delete()
    path = saved()
    ids = {server['id'] for server in cloud.servers}
    site.wait()
    site.delete_and_archive()

    assert refresh().code == 0

    deleted = {each.server.id for each in file.load(str(path)).deleted_servers}
    assert deleted == ids - {server['id'] for server in cloud.servers}
    assert len(deleted) == 2


def ago(**span):
    now = datetime.datetime.now(datetime.timezone.utc)
    return now - datetime.timedelta(**span)


def of_cloud(**fields):
    def change(path):
        cloud = msgspec.structs.replace(file.load(str(path)).cloud, **fields)
        rewrite(path, cloud=cloud)

    return change


@pytest.mark.parametrize(
    ('spoil', 'reason'),
    [
        (os.unlink, 'No such file'),
        (lambda p: p.write_bytes(p.read_bytes()[:99]), 'cut short'),
        (lambda p: rewrite(p, saved_at=ago(days=8)), 'too old'),
        (lambda p: rewrite(p, first_saved_at=ago(days=8)), 'too old'),
        (lambda p: rewrite(p, saved_at=ago(days=-1)), 'clock'),
        (lambda p: rewrite(p, servers_read_after=None), 'does not say when'),
        (of_cloud(name=None), 'another name'),
        (of_cloud(project_id='c' * 32), "another project's"),
        (of_cloud(newest_compute_microversion=(2, 96)), 'upgraded'),
    ],
)
def test_a_file_that_is_no_start(site, cloud, saved, refresh, spoil, reason):
    spoil(path := saved())
    # No refresh would see this.
    cloud.servers[0]['name'] = 'edited in the database'

    result = refresh()

    [line] = result.lines
    assert line.startswith(EVERYTHING)
    assert reason in line
    assert result.code == 0
    assert timeless(path) == timeless(saved(name='whole'))


def test_refreshes_do_not_put_off_the_next_whole_read(site, saved, refresh):
    rewrite(path := saved(), saved_at=(first := ago(days=6)))
    for _ in range(2):
        assert refresh().err == ''
        assert file.load(str(path)).first_saved_at == first


def test_a_refresh_that_fails_leaves_the_file(site, cloud, saved, refresh):
    before = (path := saved()).read_bytes()
    cloud.fail('/os-hypervisors', 503)
    assert refresh().code == 1
    assert path.read_bytes() == before


@pytest.mark.parametrize('options', ['--facts demo', '--redact', '--file -'])
def test_options_that_do_not_go_with_it(cloud, refresh, options):
    result = refresh(*options.split())
    assert result.code == 2
    assert 'refresh' in result.lines[-1]
    assert not cloud.requests()
