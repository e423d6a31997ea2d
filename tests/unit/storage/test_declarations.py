"""Pools and local disks that the operator declares, and sharing providers."""

import pytest

from tests.unit.fake_cloud import stock
from tests.unit.storage.hosts import NULL, add_hosts, fields, pools

POOL = (10000, 1000, 9000, 9400)


@pytest.fixture
def alike(cloud):
    """The figures of these fit a pool and local disks equally."""
    add_hosts(cloud, a='1000/100/850', b='1000/100/850')
    cloud.add_aggregate('both', 'ab')


SHARED, LOCAL = (1000, 200, 800, 850), (2000, 200, 1800, 1700)


@pytest.mark.parametrize(
    'option', ['', '--shared-disk ceph', '--shared-disk-all']
)
@pytest.mark.parametrize('scope', ['--by zone', 'a', 'a b --by total'])
def test_a_pool_counts_once(ceph, total, option, scope):
    assert total(f'{scope} {option}') == POOL


@pytest.mark.parametrize(
    ('option', 'sums'),
    [
        ('', NULL),
        ('--shared-disk both', SHARED),
        ('--local-disk both', LOCAL),
        ('--no-shared-disk', LOCAL),
    ],
)
def test_an_option_settles_a_doubt(alike, total, option, sums):
    assert total(f'--by total {option}') == sums


def test_the_property_declares_a_pool(cloud, alike, total):
    cloud.aggregates[0]['metadata']['virtcheck_shared_disk'] = 'True'
    assert total() == SHARED
    assert total('--by total --no-shared-disk') == LOCAL


@pytest.mark.parametrize(
    ('name', 'value', 'sums'),
    [
        ('SHARED_DISK', 'both, both', SHARED),
        ('SHARED_DISK_ALL', 'true', SHARED),
        ('LOCAL_DISK', 'both', LOCAL),
    ],
)
def test_the_environment(alike, total, monkeypatch, name, value, sums):
    monkeypatch.setenv(f'VIRTCHECK_{name}', value)
    assert total() == sums


@pytest.mark.parametrize('option', ['', '--shared-disk ceph'])
def test_a_host_that_is_down_gives_only_its_use(cloud, ceph, total, option):
    cloud.hypervisors[0].update(state='down', disk_available_least=9000)
    cloud.providers[ceph[0]]['resources']['DISK_GB']['total'] = 5000
    assert total(f'--by total {option}') == POOL


def test_the_smallest_capacity_counts(cloud, ceph, total):
    cloud.providers[ceph[1]]['resources']['DISK_GB']['reserved'] = 6000
    assert total() == (4000, 1000, 3000, 9400)


def test_an_unread_member_leaves_the_use_unknown(cloud, ceph, total):
    cloud.max_candidates = 0
    cloud.fail(f'{ceph[2]}/usages', 500)
    assert total('a', code=4) == (10000, None, None, 9400)


def test_a_host_that_is_left_out_is_not_known(cloud, ceph, disks, total):
    cloud.add_aggregate('pair', 'ab')
    assert pools(disks('--shared-disk pair'))['c'] == (None, 'unknown')
    assert total('--by total --shared-disk pair') == NULL


@pytest.mark.parametrize(
    ('figures', 'option', 'reason'),
    [
        ('20/0/18', '--shared-disk-all', 'the disk of d has another size'),
        ('10000/0/3100', '--shared-disk-all', 'available space of d differs'),
        ('20/0/18', '--local-disk ceph', 'show a, b and c on a Ceph pool'),
        ('20/0/18', '--no-shared-disk', 'show a, b and c on a Ceph pool'),
        (
            '20/0/18',
            '--shared-disk ceph --shared-disk other',
            'c is in two disk pools, ceph and other',
        ),
        (
            '20/0/18',
            '--shared-disk ceph --local-disk other',
            'c is in the disk pool ceph, and --local-disk names it too',
        ),
    ],
)
def test_a_contradiction(cloud, ceph, disks, figures, option, reason):
    add_hosts(cloud, d=figures)
    cloud.add_aggregate('other', 'c')
    assert reason in disks(option).error()


def test_two_pools_with_a_host_each_are_not_one(cloud, disks):
    add_hosts(cloud, a='60/6/18', b='60/2/55')
    line = disks('--shared-disk-all').error()
    assert 'the available space of b differs' in line


def test_nfs_and_a_late_report_are_no_contradiction(cloud, total):
    add_hosts(cloud, a='9000/100/5900', b='9000/900/5100')
    assert total('--by total --shared-disk-all') == (9000, 1000, 8000, 5100)
    add_hosts(cloud, c='9000/0/5900', d='9000/500/5880')
    cloud.add_aggregate('ceph', 'acd')
    assert total('a --shared-disk ceph') == (9000, 600, 8400, 5880)


class TestSharingProvider:
    @pytest.fixture
    def share(self, cloud):
        def add(size, used, hosts):
            for host in hosts:
                cloud.providers[host]['aggregates'] = ['storage']
            cloud.add_provider(
                'nfs',
                {'DISK_GB': stock(size, used)},
                ['MISC_SHARES_VIA_AGGREGATE'],
                aggregates=['storage'],
            )

        return add

    @pytest.mark.parametrize('scope', ['--by total', 'a'])
    def test_it_counts_once(self, cloud, share, disks, total, scope):
        memory = {'MEMORY_MB': stock(4096)}
        share(10000, 1000, [cloud.add_host(n, resources=memory) for n in 'ab'])
        cloud.add_host('outside', resources=memory)
        assert total(scope) == (10000, 1000, 9000, None)
        assert pools(disks('a')) == {'a': ('nfs', 'observed')}

    def test_hosts_that_report_it_too(self, cloud, share, total, openstack):
        share(1000, 300, add_hosts(cloud, a='1000/50/600', b='1000/50/600'))
        assert total() == total('a') == (1000, 400, 600, 600)
        cloud.add_flavor('f', disk=100)
        assert openstack('flavor fit').column('Fits') == [6]

    def test_it_adds_to_a_disk_of_another_size(self, cloud, share, total):
        share(5000, 300, add_hosts(cloud, a='100/50/50', b='100/0/100'))
        assert total() == (5200, 350, 4850, None)

    def test_a_host_that_was_not_read(self, cloud, share, disks):
        host = cloud.add_host('a', **fields('100/0/100'))
        share(5000, 300, [host])
        cloud.max_candidates = 0
        cloud.fail(f'{host}/usages', 500)
        assert pools(disks('a'))['a'][1] == 'unknown'
