"""A plan reads few servers, and minds the limits of each host's inventory."""

import pytest

from tests.unit.fake_cloud import stock

PLAN = 'hypervisor drain plan source'


@pytest.fixture
def hosts(cloud):
    """The emptiest host comes first. The one guest has 4 vCPUs."""
    source = cloud.add_host('source')
    server = cloud.add_server('web', 'source')
    cloud.servers[0]['flavor']['vcpus'] = 4
    cloud.allocate(server, source, VCPU=4, MEMORY_MB=512, DISK_GB=1)
    cloud.add_bare_metal()
    found = []
    for number in range(20):
        resources = {
            'VCPU': stock(8),
            'MEMORY_MB': stock(16384, number),
            'DISK_GB': stock(100),
        }
        found.append(cloud.add_host(f'h{number}', resources=resources))
    return [cloud.providers[key] for key in found]


def test_only_the_servers_of_the_source_are_read(cloud, hosts, openstack):
    assert openstack(PLAN).column('Target') == ['h0']
    assert {r.qs['host'][0] for r in cloud.requests('/servers')} == {'source'}


@pytest.mark.parametrize(
    'limit', [{'max_unit': 2}, {'min_unit': 6}, {'step_size': 3}], ids=str
)
@pytest.mark.parametrize(
    ('count', 'target'), [(1, 'h1'), (3, 'h3'), (20, None)]
)
def test_a_limit_rules_a_host_out(
    hosts, openstack, saved, limit, count, target
):
    for host in hosts[:count]:
        host['resources']['VCPU'] |= limit
    result = openstack(PLAN, '--long')
    assert result.column('Target') == [target]
    assert result.json == openstack(PLAN, '--long', '--facts', saved()).json


def test_a_host_whose_limits_are_unread_is_no_target(cloud, hosts, openstack):
    cloud.fail(f'{hosts[0]["uuid"]}/inventories', 503)
    result = openstack(PLAN)
    assert (result.column('Target'), result.code) == (['h1'], 4)
    assert result.lines[0].startswith('h0.test: ')
