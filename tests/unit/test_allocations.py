"""Who holds what on a provider is read only where it is needed."""

import json

import pytest


@pytest.fixture
def host(cloud):
    host = cloud.add_host('cmp-1')
    cloud.add_flavor('small')
    cloud.allocate('a-consumer', host, VCPU=2, MEMORY_MB=512)
    return host


def test_a_facts_file_holds_allocations(host, saved):
    (provider,) = json.loads(saved().read_text())['providers']
    assert provider['allocations'] == [
        {
            'consumer_uuid': 'a-consumer',
            'amounts': {'MEMORY_MB': 512, 'VCPU': 2},
        }
    ]


@pytest.mark.parametrize('command', ['hypervisor capacity', 'flavor fit'])
def test_capacity_and_fit_do_not_read_them(cloud, host, openstack, command):
    cloud.add_provider('pool', {}, ['MISC_SHARES_VIA_AGGREGATE'])
    assert openstack(command).code == 0
    assert not cloud.requests('/allocations')
