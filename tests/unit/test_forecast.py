import datetime
import json
import random

import msgspec
import pytest

from osc_virtcheck.forecast import forecast
from osc_virtcheck.model.base import Listing
from osc_virtcheck.model.nodes import Service
from tests.planning import histories
from tests.result import pick
from tests.unit import snapshots
from tests.unit.fake_cloud import BROKEN_TRAITS
from tests.unit.maintenance.conftest import rack

__all__ = ['rack']

CPUS = 'hypervisor forecast --resource-class VCPU'
DAYS = ('Growth Per Day', 'Days Left', 'Earliest', 'Latest')


def ago(days):
    now = datetime.datetime.now(datetime.timezone.utc)
    return f'{now - datetime.timedelta(days=days):%Y-%m-%dT%H:%M:%SZ}'


@pytest.fixture
def growing(rack, cloud):
    """A vCPU more each day for four weeks, and 3 left."""
    rack.host('a', 31)
    for day in range(28):
        rack.guest('vm', 'a', created=ago(day + 0.5))
    cloud.add_server('old', 'a', 'DELETED', created=ago(40), updated=ago(28.5))


def test_from_created_and_deleted_servers(growing, openstack, saved):
    result = openstack(CPUS)
    assert pick(result.json[0], *DAYS) == (1.0, 3, 3, 3)
    assert result.column('Note') == ['deletions go back 28 days']
    assert openstack(CPUS, '--facts', saved()).json == result.json


def test_how_long_a_purchase_lasts(growing, openstack):
    [before], [after] = (
        openstack(CPUS, *more).json
        for more in ((), ('--what-if=add-hosts=a:1',))
    )
    assert after['Days Left'] - before['Days Left'] == 31


def test_only_room_that_can_be_used_counts(growing, rack, cloud, openstack):
    before = openstack(CPUS).json[0]['Days Left']
    rack.host('off', status='disabled')
    rack.host('broken', traits=BROKEN_TRAITS)
    cloud.allocate(cloud.new_id(), rack.host('no-memory'), MEMORY_MB=16384)

    [row] = openstack(CPUS).json

    assert row['Days Left'] == before
    assert '3 of 19 can be used' in row['Note']


@pytest.mark.parametrize(
    ('days', 'note'), [(None, 'no deleted server'), (10, 'too short')]
)
def test_an_archive_is_no_growth(growing, cloud, openstack, days, note):
    deleted = cloud.servers.pop()
    cloud.servers += [deleted | {'updated': ago(days)}] if days else []

    result = openstack(CPUS)

    assert (pick(result.json[0], *DAYS), result.code) == ((None,) * 4, 0)
    assert note in result.json[0]['Note']
    assert result.err.count('--history') == (days is None)


def test_a_server_with_no_host_vouches_for_nothing(growing, cloud, openstack):
    cloud.servers.pop()
    cloud.add_server('x', None, 'DELETED', created=ago(40), updated=ago(39))
    [row] = openstack(CPUS).json
    assert row['Days Left'] is None and 'no deleted server' in row['Note']


def flat_use(seed, mean_days, archived):
    """Return 600 servers, each replaced when it goes, for 150 days.

    As with ``--max_rows``, the first to be created are archived first.
    """
    rng, flavor = random.Random(seed), histories.FLAVORS[0]
    live, gone = [], []

    def at(day):
        return snapshots.NOW + datetime.timedelta(days=day)

    for _ in range(600):
        day = -150 - rng.expovariate(1 / mean_days)
        end = -150 + rng.expovariate(1 / mean_days)
        while end < 0:
            gone.append((flavor, at(day), at(end)))
            day, end = end, end + rng.expovariate(1 / mean_days)
        live.append((flavor, at(day)))
    kept = sorted(gone, key=lambda each: each[1])[int(len(gone) * archived) :]
    return histories.snapshot_of(live, kept, 600 * 1024, 800 * 1024)


def row_of(snapshot):
    [row] = forecast.answer(snapshot, forecast.Options(by='total')).rows
    return row


@pytest.mark.parametrize('mean_days', [10, 30, 100, 400])
@pytest.mark.parametrize('archived', [0.2, 0.4, 0.6, 0.8])
def test_a_partial_archive_is_no_growth(mean_days, archived):
    row = row_of(flat_use(1, mean_days, archived))
    assert row.trend.days_left is None
    assert bool(row.points) != row.needs_history
    assert all(point.used > 0.95 * 600 * 1024 for point in row.points)


@pytest.mark.parametrize('mean_days', [10, 30, 100, 400])
def test_a_whole_record_is_used_whole(mean_days):
    assert row_of(flat_use(1, mean_days, 0)).points[-1].day == -90


def test_one_cell_does_not_vouch_for_another():
    whole = flat_use(1, 100, 0)
    survivors = tuple(
        msgspec.structs.replace(s, id=f'b{s.id}', service_host='b')
        for s in whole.servers.items
    )
    snapshot = msgspec.structs.replace(
        whole,
        servers=Listing(whole.servers.items + survivors),
        services=tuple(
            Service(host, 'nova', cell=cell)
            for cell, host in enumerate('ab', 1)
        ),
    )
    row = row_of(snapshot)
    assert row.trend.days_left is None
    assert 'may be missing' in row.notes[-1]


def test_servers_that_cannot_be_read(growing, cloud, openstack):
    cloud.fail('deleted=true', 500)
    result = openstack(CPUS)
    assert (result.column('Days Left'), result.code) == ([None], 4)


@pytest.fixture
def files(rack, saved):
    """Four weekly files, and then today."""
    rack.host('a', 16)
    paths = []
    for weeks in range(4, 0, -1):
        paths.append(path := saved(name=f'{weeks}.json'))
        path.write_text(
            json.dumps(
                json.loads(path.read_text()) | {'saved_at': ago(weeks * 7)}
            )
        )
        rack.guest('vm', 'a', 2)
    return paths


def test_from_facts_files(files, cloud, openstack, tmp_path):
    start = len(cloud.requests('/servers'))
    [row] = openstack(CPUS, '--history', *reversed(files)).json
    assert (row['Growth Per Day'], row['Days Left']) == (0.29, 28)
    assert len(cloud.requests('/servers')) == start

    metrics = openstack(
        'hypervisor metrics --history', *files, output=None
    ).out
    assert (
        '_until_full_seconds{cloud="keystone.test",region="RegionOne",'
        'resource_class="VCPU",zone="nova"} 2.4192e+06' in metrics
    )
    short = openstack(CPUS, '--days', 15, '--history', *files)
    assert short.column('Days Left') == [None]


def test_a_file_of_another_cloud(files, openstack):
    assert (
        'no host of this cloud' in openstack(CPUS, '--history', 'demo').error()
    )


def test_a_sample_of_the_back_test():
    steady = histories.back_test('steady', 3)
    assert steady['narrow'] == 3 and steady['within'] >= 2
    assert histories.back_test('churn and archived', 3)['grows'] == 0


def test_a_what_if_is_no_growth(files, rack, cloud, openstack, saved):
    cloud.add_flavor('f', vcpus=4)
    [row] = openstack(CPUS, '--what-if=boot=f:1', '--history', *files).json
    assert (row['Growth Per Day'], row['Days Left']) == (0.29, 14)


def test_a_pool_that_other_zones_fill_too(growing, rack, cloud, openstack):
    rack.host('b')
    cloud.add_aggregate('east', 'b', availability_zone='east')
    line = 'hypervisor forecast --resource-class DISK_GB --shared-disk-all'
    assert openstack(line).column('Days Left') == [None, None]
    assert openstack(line, '--by=total').json[0]['Growth Per Day'] == 1
