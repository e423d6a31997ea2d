import pytest

from tests.result import pick
from tests.unit.fake_cloud import stock
from tests.unit.maintenance.conftest import rack

__all__ = ['rack']

BY_PROJECT = 'hypervisor capacity --by project'
FIGURES = ('Servers', 'Used', 'Share Percent', 'Idle')


@pytest.fixture
def used(rack, cloud, openstack, saved):
    rack.host('a')
    rack.host('b')
    rack.guest('running', 'a', 3)
    rack.guest('stopped', 'b', 2, status='SHUTOFF')
    rack.guest('orphan', 'a', 2, status='ERROR', tenant_id='deleted')
    cloud.allocate(cloud.new_id(), rack.ids['b'], VCPU=1)

    def run(*words):
        live = openstack(BY_PROJECT, *words)
        assert (
            live.json == openstack(BY_PROJECT, *words, '--facts', saved()).json
        )
        assert live.code == 0
        return {row['Project']: pick(row, *FIGURES) for row in live.json}

    return run


def test_a_leak_and_a_deleted_project_count(used):
    assert used('--resource-class=VCPU') == {
        'admin': (2, 6, 75.0, 2),
        'deleted': (1, 2, 25.0, 2),
    }


def test_a_selection_with_a_sharing_provider(used, cloud):
    pool = cloud.add_provider(
        'ceph', {'DISK_GB': stock(1000)}, ['MISC_SHARES_VIA_AGGREGATE']
    )
    for server in cloud.servers:
        cloud.allocate(server['id'], pool, DISK_GB=100)
    assert used('b', '--resource-class=DISK_GB') == {
        'admin': (1, 101, 100.0, 101)
    }


def test_a_consumer_that_cannot_be_read(used, cloud, openstack):
    cloud.fail('test/allocations/', 500)
    result = openstack(BY_PROJECT, '--resource-class=VCPU')
    assert (result.json[-1]['Project'], result.code) == (None, 4)


def test_a_what_if(used):
    assert (
        used('--resource-class=VCPU', '--what-if=add-hosts=a:1')['admin'][1]
        == 6
    )
