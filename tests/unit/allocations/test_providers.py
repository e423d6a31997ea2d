"""Hosts that are down or overfull, and providers without their host."""

import pytest

from tests.unit.allocations.conftest import RULES, found
from tests.unit.fake_cloud import stock


def node():
    return {'VCPU': stock(8), 'MEMORY_MB': stock(1024)}


def test_sound_allocations_pass_every_rule(site):
    site.server('a', 'a')

    result = site.audit('--show-passed')

    assert found(result) == [('pass', rule, None, None) for rule in RULES]


@pytest.mark.parametrize(
    ('status', 'servers', 'severity'),
    [
        ('enabled', 0, 'fail'),
        ('disabled', 2, 'warn'),
        ('disabled', None, 'warn'),
        ('disabled', 0, 'info'),
    ],
)
def test_host_down(site, cloud, status, servers, severity):
    cloud.add_host('x', state='down', status=status, running_vms=servers)

    assert found(site.live()) == [(severity, 'host-down', 'x.test', None)]


def test_a_service_with_many_nodes_is_down_once(site, cloud):
    for _ in range(3):
        cloud.add_bare_metal()
        cloud.hypervisors[-1]['state'] = 'down'

    (row,) = site.live().json

    assert 'It serves 3 hypervisors.' in row['Finding']


def test_over_capacity(site, cloud):
    cloud.add_host('full', resources={'VCPU': stock(8, 16, ratio=2.0)})
    cloud.add_bare_metal(used=1, reserved=1)
    over = cloud.add_host('over', resources={'VCPU': stock(8, 7, reserved=2)})
    card = cloud.add_provider('gpu0', {'VGPU': stock(1, 2)}, parent=over)
    cloud.add_provider('gpu1', {'VGPU': stock(9)}, parent=over)
    pool = cloud.add_provider(
        'pool', {'DISK_GB': stock(5, 6)}, ['MISC_SHARES_VIA_AGGREGATE']
    )

    result = site.audit()

    assert found(result) == [
        ('warn', 'over-capacity', 'over.test', over),
        ('warn', 'over-capacity', 'over.test', card),
        ('warn', 'over-capacity', None, pool),
    ]
    assert result.json[0]['Finding'] == (
        'The host has 7 VCPU allocated, but a capacity of 6.'
    )


def test_an_orphan_is_deleted_from_its_leaves(site, cloud):
    root = cloud.add_provider('retired', node())
    card = cloud.add_provider('gpu', {'VGPU': stock(1)}, parent=root)
    cloud.add_provider('segment', {'IPV4_ADDRESS': stock(250)})
    cloud.add_provider('foreign', node(), ['OWNER_CYBORG'])

    result = site.audit()

    assert found(result) == [('warn', 'orphan-provider', None, root)]
    assert result.json[0]['Remedy'] == (
        f'openstack resource provider delete {card} && '
        f'openstack resource provider delete {root}'
    )
    assert found(site.audit('a')) == []


def test_a_host_that_is_not_mapped_keeps_its_provider(site, cloud):
    cloud.add_host('new', service=None)
    service = {'host': 'new', 'status': 'enabled', 'zone': 'nova'}
    cloud.fail('/os-services', {'json': {'services': [service]}})

    (row,) = site.live().json

    assert 'discover_hosts' in row['Remedy']


@pytest.mark.parametrize('is_deleted', [False, True])
def test_an_unmapped_ironic_service_keeps_its_providers(
    site, cloud, is_deleted
):
    uuid = cloud.add_bare_metal()
    cloud.hypervisors[-1]['service'] = None
    cloud.providers[uuid]['traits'].append('COMPUTE_NODE')
    hosts = ['a', 'b', 'c', *([] if is_deleted else ['ironic'])]
    services = [
        {
            'id': n,
            'binary': 'nova-compute',
            'host': h,
            'status': 'enabled',
            'zone': 'z',
        }
        for n, h in enumerate(hosts, 1)
    ]
    cloud.fail('/os-services', {'json': {'services': services}})

    (row,) = site.audit().json

    assert row['Remedy'] == (
        f'openstack resource provider delete {uuid}'
        if is_deleted
        else 'nova-manage cell_v2 discover_hosts --by-service'
    )


def test_a_host_that_the_list_missed_is_no_orphan(site, cloud):
    empty = {'json': {'hypervisors': []}}
    cloud.fail('/os-hypervisors/detail', empty)

    assert found(site.live()) == []


def test_a_down_cells_providers_are_no_orphans(site, cloud):
    uuid = cloud.add_provider('in-that-cell', node())
    cloud.down_cell_hosts.add('c')

    result = site.live()

    assert ('unknown', 'orphan-provider', None, uuid) in found(result)
    assert set(result.column('Severity')) == {'unknown'}
    assert result.code == 4


@pytest.mark.parametrize('hosts', [(), 'a'], ids=['cloud', 'named'])
def test_missing_provider(site, cloud, hosts):
    site.server('a', '')
    del cloud.providers[site.ids['a']]

    result = site.audit(*hosts)

    assert found(result) == [
        ('fail', 'missing-provider', 'a.test', site.ids['a'])
    ]
    assert result.code == 3


def test_an_older_provider_has_the_name(site, cloud):
    del cloud.providers[site.ids['a']]
    site.ids['a'] = old = cloud.add_provider('a.test', node())
    site.server('a', 'a')

    rows = site.audit().by('Rule')

    assert rows.keys() == {'missing-provider', 'orphan-provider'}
    assert rows['missing-provider']['Remedy'].endswith(
        f'set --name=a.test.old {old}'
    )
    assert 'delete' not in rows['orphan-provider']['Remedy']


def test_a_marker_that_is_ignored_proves_no_node(site, cloud):
    cloud.add_provider('gone.test', {'VCPU': stock(8), 'MEMORY_MB': stock(8)})
    cloud.fail(r'marker=.*limit=1$', {'json': {'hypervisors': []}})
    result = site.live()
    assert (set(result.column('Severity')), result.code) == ({'unknown'}, 4)
