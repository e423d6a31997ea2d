import pytest

from tests.result import pick
from tests.unit.fake_cloud import stock

POOL = (10000, 1000, 9000)
SUM = (30000, 1000, 29000)


@pytest.fixture
def ceph(cloud):
    """Three hosts that each report the same pool as their own disk."""
    ids = [
        cloud.add_host(
            name,
            resources={
                'MEMORY_MB': stock(4096),
                'DISK_GB': stock(10000, used),
            },
            disk_available_least=9400,
        )
        for name, used in (('a', 500), ('b', 300), ('c', 200))
    ]
    cloud.add_aggregate('ceph', 'abc')
    return ids


@pytest.fixture
def disk(openstack):
    def ask(options, code=0):
        result = openstack(
            f'hypervisor capacity --resource-class DISK_GB {options}'
        )
        assert result.code == code, result.err
        (row,) = result.json
        return pick(row, 'Capacity', 'Used', 'Free'), row['Note']

    return ask


@pytest.mark.parametrize('option', ['--shared-disk ceph', '--shared-disk-all'])
@pytest.mark.parametrize(
    'scope', ['--by total', '--by zone', 'a', 'a b --by total']
)
def test_a_declared_pool_counts_once(ceph, disk, option, scope):
    figures, note = disk(f'{scope} {option}')
    assert figures == POOL
    assert note.startswith('shared pool')


def test_the_property_declares_a_pool(cloud, ceph, disk):
    cloud.aggregates[0]['metadata']['virtcheck_shared_disk'] = 'True'
    assert disk('--by total')[0] == POOL
    assert disk('--by total --no-shared-disk')[0] == SUM


@pytest.mark.parametrize(
    ('name', 'value'),
    [('SHARED_DISK', 'ceph, ceph'), ('SHARED_DISK_ALL', 'true')],
)
def test_the_environment_declares_a_pool(ceph, disk, monkeypatch, name, value):
    monkeypatch.setenv(f'VIRTCHECK_{name}', value)
    assert disk('--by total')[0] == POOL
    assert disk('--by total --no-shared-disk')[0] == SUM


def test_the_use_of_excluded_hosts_counts(cloud, ceph, disk):
    cloud.hypervisors[0]['state'] = 'down'
    cloud.providers[ceph[0]]['resources']['DISK_GB']['total'] = 5000
    assert disk('--by total --shared-disk ceph') == (POOL, 'shared pool ceph')


def test_a_suspected_pool_is_never_merged(ceph, disk):
    figures, note = disk('--by total')
    assert figures == SUM
    assert note.startswith('suspected shared pool of 3 hosts')


def test_the_overview_names_a_suspected_pool(ceph, openstack):
    def summary(*options):
        result = openstack('hypervisor overview', *options)
        return result.column('Summary')[1]

    assert summary().endswith('share a disk pool: see --shared-disk')
    assert 'pool' not in summary('--shared-disk=ceph')


def test_local_disks_of_one_size_are_not_suspected(cloud, ceph, disk):
    for host, available in zip(
        cloud.hypervisors, (9480, 9690, 9790), strict=True
    ):
        host['disk_available_least'] = available
    assert disk('--by total') == (SUM, '')


def test_hosts_that_disagree_on_the_size(cloud, ceph, disk):
    cloud.providers[ceph[1]]['resources']['DISK_GB']['total'] = 4000
    figures, note = disk('--by total --shared-disk ceph')
    assert figures == (4000, 1000, 3000)
    assert 'different sizes' in note


def test_an_unread_member_leaves_the_use_unknown(cloud, ceph, disk):
    cloud.max_candidates = 0
    cloud.fail(f'{ceph[2]}/usages', 500)
    assert disk('a --shared-disk ceph', code=4)[0] == (10000, None, None)


def test_pools_must_not_overlap(cloud, ceph, openstack):
    cloud.add_aggregate('other', 'c')
    result = openstack(
        'hypervisor capacity --shared-disk ceph --shared-disk other'
    )
    assert result.error().startswith('c is in two disk pools, ceph and other')


@pytest.mark.parametrize('scope', ['--by total', 'a'])
def test_a_sharing_provider_counts_once(cloud, openstack, disk, scope):
    for name in 'ab':
        host = cloud.add_host(name, resources={'MEMORY_MB': stock(4096)})
        cloud.providers[host]['aggregates'] = ['storage']
    cloud.add_host('outside', resources={'MEMORY_MB': stock(4096)})
    cloud.add_provider(
        'nfs',
        {'DISK_GB': stock(10000, 1000)},
        ['MISC_SHARES_VIA_AGGREGATE'],
        aggregates=['storage'],
    )
    assert disk(scope) == (POOL, 'shared pool nfs')
    assert openstack('hypervisor capacity').err == ''
