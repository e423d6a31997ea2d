import datetime
import json

import pytest

from tests.planning import histories
from tests.result import pick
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
    assert 'only 3 of 19 free can be used' in row['Note']


@pytest.mark.parametrize(
    ('days', 'note'), [(None, 'no deleted server'), (10, 'too short')]
)
def test_an_archive_is_no_growth(growing, cloud, openstack, days, note):
    deleted = cloud.servers.pop()
    cloud.servers += [deleted | {'updated': ago(days)}] if days else []

    result = openstack(CPUS)

    assert (pick(result.json[0], *DAYS), result.code) == ((None,) * 4, 0)
    assert note in result.json[0]['Note']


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
        '_until_full_seconds{resource_class="VCPU",zone="nova"} 2.4192e+06'
        in metrics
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
