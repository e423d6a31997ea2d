"""What the commands make of pools, of doubt and of what is writable."""

import pytest

from osc_virtcheck.capacity import provider_tree
from osc_virtcheck.facts import file
from osc_virtcheck.forecast import room
from osc_virtcheck.model.base import items
from osc_virtcheck.model.pools import BY_PROPERTY
from osc_virtcheck.model.snapshot import Part
from tests.result import pick
from tests.unit.storage.hosts import add_hosts, pools

SETTLE = (
    'Cannot tell whether the disks of a and b are shared or local, so some'
)
RULE = 'hypervisor audit --rule pool-nearly-full'


def add_cluster(cloud, writable, used=(100, 60, 9)):
    """A cluster with three replicas, whose raw size each host reports."""
    figures = (f'42476/{each}/{writable}' for each in used)
    add_hosts(cloud, **dict(zip('abc', figures, strict=True)))


def capacity_line(result):
    return pick(result.by('Topic')['Capacity'], 'Severity', 'Summary')


class TestDoubt:
    @pytest.fixture(autouse=True)
    def _alike(self, cloud):
        add_hosts(cloud, a='1000/100/900', b='1000/100/900')

    @pytest.mark.parametrize(
        'command', ['capacity --by zone', 'forecast', 'overview']
    )
    def test_one_line_and_no_failure(self, openstack, command):
        result = openstack(f'hypervisor {command}')
        assert (result.code, result.err.count(SETTLE)) == (0, 1)

    def test_fit_is_null_only_where_the_count_differs(self, cloud, openstack):
        cloud.add_flavor('large', disk=100)
        cloud.add_flavor('small', disk=1)
        result = openstack('flavor fit')
        assert (result.code, result.column('Fits')) == (0, [None, 128])
        assert result.err.count(SETTLE) == 1
        assert openstack('flavor fit small').err == ''
        reason = openstack('flavor fit large --explain').column('Reason')[-1]
        assert 'Room for 8 more if' in reason
        assert 'for 18 if' in reason

    @pytest.mark.parametrize(
        ('need', 'code'), [(8, 0), (9, 4), (18, 4), (19, 3)]
    )
    def test_need_is_settled_if_both_agree(self, cloud, openstack, need, code):
        cloud.add_flavor('f', disk=100)
        assert openstack('flavor fit f --need', need).code == code

    def test_a_pool_that_would_be_nearly_full(self, cloud, openstack):
        assert openstack(RULE).code == 0
        for provider in cloud.providers.values():
            provider['resources']['DISK_GB']['used'] = 460
        assert openstack(RULE).column('Severity') == ['unknown']
        assert capacity_line(openstack('hypervisor overview'))[0] == 'unknown'

    def test_no_metric_for_the_zone(self, openstack):
        text = openstack('hypervisor metrics --file -', output=None).out
        assert 'zone_memory_free_bytes' in text
        assert 'zone_disk' not in text


class TestWritable:
    @pytest.mark.parametrize(
        ('need', 'code'), [(2, 0), (3, 4), (42, 4), (43, 3)]
    )
    def test_need(self, cloud, openstack, need, code):
        add_cluster(cloud, 2662)
        cloud.add_flavor('f', disk=1000)
        result = openstack('flavor fit f --need', need)
        assert result.code == code
        assert pick(result.json[0], 'Fits', 'Limited By') == (
            2,
            'writable disk',
        )

    def test_local_disks(self, cloud, openstack):
        add_hosts(cloud, a='251/5/71', b='251/0/76')
        cloud.add_flavor('f', disk=75)
        result = openstack('flavor fit f --need 2')
        assert (result.code, result.column('Fits')) == (4, [1])
        assert openstack('flavor fit f --boot-from-volume --need 9').code == 0

    @pytest.mark.parametrize(
        ('writable', 'used', 'found', 'severity'),
        [
            (13450, (2, 0, 0), [], 'pass'),
            (2662, (100, 60, 9), [], 'pass'),
            (1000, (100, 60, 9), ['warn'], 'warn'),
            (5, (100, 60, 9), ['fail'], 'warn'),
            (5, (0, 0, 0), ['fail'], 'warn'),
        ],
        ids=['empty', 'in-use', 'nearly-full', 'full', 'full-of-volumes'],
    )
    def test_nearly_full(
        self, cloud, openstack, writable, used, found, severity
    ):
        add_cluster(cloud, writable, used)
        assert openstack(RULE).column('Severity') == found
        assert capacity_line(openstack('hypervisor overview'))[0] == severity

    def test_metrics_and_report(self, cloud, openstack):
        add_cluster(cloud, 5)
        text = openstack('hypervisor metrics --file -', output=None).out
        samples = {
            line.partition('{')[0]: float(line.split()[-1]) / 2**30
            for line in text.splitlines()
            if line.startswith('virtcheck_zone_disk')
        }
        assert samples['virtcheck_zone_disk_capacity_bytes'] == 42476
        assert samples['virtcheck_zone_disk_writable_bytes'] == 5
        page = openstack('hypervisor report --file -', output=None).out
        assert 'GiB</b> writable' in page

    def test_the_forecast_and_a_move_within_the_pool(self, cloud, saved):
        add_cluster(cloud, 5)
        snapshot = file.load(saved())
        trees = provider_tree.build_trees(
            snapshot, items(snapshot.nodes), BY_PROPERTY, Part.USAGES
        ).values()
        assert room.free(trees, 'DISK_GB') == 5
        moved = [tree.without_pool('pool-of-a') for tree in trees]
        assert room.free(moved, 'DISK_GB') == 3 * 42476 - 169


class TestWhatIf:
    def test_a_copy_joins_the_pool(self, ceph, disks, total):
        change = '--what-if add-hosts=a:2'
        assert set(pools(disks(change)).values()) == {
            ('pool-of-a', 'inferred')
        }
        assert total(f'--by total {change}') == (10000, 1000, 9000, 9400)

    def test_a_copy_has_an_empty_local_disk(self, cloud, total):
        add_hosts(cloud, a='1000/600/380', b='1000/0/980')
        sums = total('--by total --what-if add-hosts=a:1')
        assert sums == (3000, 600, 2400, 380 + 980 + 980)

    def test_new_servers_write_to_the_pool(self, cloud, ceph, total):
        cloud.add_flavor('f', disk=100)
        sums = total('--by total --what-if boot=f:4')
        assert sums == (10000, 1400, 8600, 9000)


def test_a_full_pool_shows_while_its_hosts_disagree(cloud, openstack):
    """As on real Ceph, in the minute after it filled up."""
    add_hosts(cloud, a='20/4/0', b='20/4/0', c='20/0/1', d='251/2/52')
    rows = openstack('hypervisor overview').by('Topic')
    assert 'unknown disk use' in rows['Capacity']['Summary']
    assert 'pool-nearly-full' in rows['Findings']['Summary']
    assert rows['Capacity']['Severity'] == 'warn'


@pytest.mark.parametrize('command', ['drain plan a', 'drain waves a'])
def test_a_plan_warns_if_its_pool_is_only_inferred(
    cloud, ceph, openstack, command
):
    cloud.add_server('vm', 'a')
    line = f'hypervisor {command}'
    assert 'pool-of-a are only inferred' in openstack(line).err
    assert 'inferred' not in openstack(line, '--shared-disk=ceph').err


def test_a_count_in_doubt_gives_its_range(cloud, openstack):
    add_hosts(cloud, a='100/0/100', b='100/0/100')
    cloud.add_flavor('f', disk=50)
    result = openstack('flavor fit f')
    assert result.column('Fits') == [None]
    assert result.lines[0] == 'No exact count for f (2 to 4)'


def test_a_blocker_says_that_the_pool_was_not_read(cloud, ceph, openstack):
    add_hosts(cloud, d='251/5/71', e='251/0/76')
    cloud.add_server('vm', 'a')
    cloud.fail(f'{ceph[2]}/', 500)
    result = openstack('hypervisor drain plan a --check')
    assert result.code == 4
    assert result.json[0]['Blocker'].endswith('some hosts could not be read')
