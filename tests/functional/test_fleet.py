"""The core commands on the lab's fleet, against its databases."""

import collections

import pytest

from tests.result import pick

pytestmark = pytest.mark.lab
# More nodes than one page of Nova's holds.
large_fleet = pytest.mark.fleet(1200, 1)

LISTED = """
    select n.uuid, n.hypervisor_hostname from nova_cell1.compute_nodes n
    join nova_cell1.services s on s.host = n.host and s.deleted = 0
    where n.deleted = 0
"""
BOOKS = """
    select root.name, class.name, i.total, i.reserved, i.allocation_ratio,
        (select coalesce(sum(used), 0) from placement.allocations a
         where a.resource_provider_id = p.id
         and a.resource_class_id = class.id)
    from placement.inventories i
    join placement.resource_providers p on p.id = i.resource_provider_id
    join placement.resource_providers root on root.id = p.root_provider_id
    join placement.resource_classes class on class.id = i.resource_class_id
"""


# The class and the capacity that each host of a pool in az-b reports.
CEPH = (('DISK_GB', 500000), ('DISK_GB', 200000))


@pytest.fixture
def pools(inventories):
    """Each one's capacity and the use of all its hosts, by its entry above."""
    use = collections.Counter()
    for (_, name), (size, used) in inventories.items():
        use[name, size] += used
    assert all(use[pool] for pool in CEPH)
    return {pool: (pool[1], use[pool]) for pool in CEPH}


@pytest.fixture
def pooled(pools):
    """The capacity, use and free space of both pools together."""
    capacity, used = map(sum, zip(*pools.values(), strict=True))
    return capacity, used, capacity - used


@pytest.fixture
def inventories(lab):
    """Capacity and use by host and class, from Placement's database."""
    listed = {name for _, name in lab.sql(LISTED)}
    sums = {}
    for host, name, total, reserved, ratio, used in lab.sql(BOOKS):
        if host in listed:
            capacity = int((int(total) - int(reserved)) * float(ratio))
            so_far = sums.get((host, name), (0, 0))
            sums[host, name] = (so_far[0] + capacity, so_far[1] + int(used))
    return sums


@large_fleet
def test_every_host_has_its_verdict(lab, openstack, proxy):
    result = openstack(
        'hypervisor accel list --long --check', env=proxy.environment
    )
    assert set(result.by('ID')) == {key for key, _ in lab.sql(LISTED)}
    planted = lab.planted
    assert len(result.json) == planted['nodes'] + 2 - len(
        planted['node_without_service']
    )
    assert {
        name: row['Accelerator']
        for name, row in result.by('Hypervisor Hostname').items()
        if row['Accelerator'] not in ('kvm', 'bare-metal')
    } == {
        **dict.fromkeys(planted['tcg'], 'tcg'),
        'compute-01.lab.test': 'tcg',
        'compute-02.lab.test': 'broken',
    }
    assert (result.code, result.err) == (3, '')
    assert len(proxy.log) <= 60


@large_fleet
def test_capacity_equals_the_database(openstack, inventories, pools):
    rows = openstack('hypervisor capacity').by(
        'Hypervisor Hostname', 'Resource Class'
    )
    assert {
        key: pick(row, 'Capacity', 'Used') for key, row in rows.items()
    } == {
        key: pools.get((key[1], figures[0]), figures)
        for key, figures in inventories.items()
    }


def test_totals_equal_the_database(
    lab, openstack, inventories, pooled, aggregate
):
    out_of_service = {*lab.planted['down'], *lab.planted['disabled']}
    expected = {'DISK_GB': (0, *pooled)}
    for (host, name), (capacity, used) in inventories.items():
        if host not in out_of_service:
            figures = (1, capacity, used, max(0, capacity - used))
            if (name, capacity) in CEPH:
                figures = (1, 0, 0, 0)
            so_far = expected.get(name, (0, 0, 0, 0))
            expected[name] = tuple(map(sum, zip(so_far, figures, strict=True)))
    # The figures of the two real hosts are equal, so they could be a pool.
    local = aggregate(['compute-01', 'compute-02']).name
    rows = openstack('hypervisor capacity --by total --local-disk', local).by(
        'Resource Class'
    )
    assert {
        name: pick(row, 'Hosts', 'Capacity', 'Used', 'Free')
        for name, row in rows.items()
    } == expected


@pytest.mark.read_only
@pytest.mark.parametrize(
    'options', ['', '--shared-disk ceph-1 --shared-disk ceph-2']
)
def test_each_ceph_pool_counts_once(openstack, pooled, options):
    line = f'hypervisor capacity --by zone --resource-class DISK_GB {options}'
    row = openstack(line).by('Zone')['az-b']
    assert pick(row, 'Capacity', 'Used', 'Free') == pooled


@pytest.mark.parametrize(
    'line',
    [
        'hypervisor accel show node-1',
        'hypervisor capacity node-1 --resource-class VCPU',
        'hypervisor capacity {full} --resource-class MEMORY_MB',
        'server domain-type stale-guest',
        'server domain-type --host node-1',
    ],
)
@large_fleet
def test_one_host_or_server_takes_few_requests(lab, openstack, proxy, line):
    line = line.format(full=lab.planted['memory_full'][0])
    assert openstack(line, env=proxy.environment).code == 0
    assert 0 < len(proxy.log) <= 20


@pytest.mark.read_only
def test_a_facts_file_holds_every_server(lab, openstack, facts_file):
    stored = openstack('server domain-type --all-projects --facts', facts_file)
    query = 'select uuid from nova_cell1.instances where deleted = 0'
    assert set(stored.by('ID')) == {key for (key,) in lab.sql(query)}


@pytest.mark.slow
@large_fleet
def test_use_by_project_is_placements(lab, admin, openstack, placement, undo):
    own = admin.current_project_id
    others = [
        admin.identity.create_project(name=f'virtcheck-{n}').id
        for n in range(5)
    ]

    def give(project, where):
        lab.sql(f"""
            insert ignore into placement.projects (external_id)
                values ('{project}');
            update placement.consumers set project_id = (
                select id from placement.projects
                where external_id = '{project}'
            ) where uuid like '{where}';
            update nova_cell1.instances set project_id = '{project}'
                where uuid like '{where}';
            update nova_api.instance_mappings set project_id = '{project}'
                where instance_uuid like '{where}';
        """)

    undo.callback(give, own, 'f1ee7000-%')
    for digit, project in enumerate(others):
        undo.callback(admin.identity.delete_project, project)
        give(project, f'f1ee7000-{digit}%')
    give('deleted', 'f1ee7000-ff%')

    result = openstack('hypervisor capacity --by project --long')

    expected = {
        (key, name): used
        for (key,) in lab.sql('select external_id from placement.projects')
        for name, used in placement.call(
            'GET', '/usages', params={'project_id': key}
        )['usages'].items()
    }
    rows = result.by('Project ID', 'Resource Class')
    assert {key: row['Used'] for key, row in rows.items()} == expected
    assert {key for key, _ in rows} >= {own, 'deleted', *others}
    assert (rows[own, 'VCPU']['Idle'], result.code) == (1, 0)
