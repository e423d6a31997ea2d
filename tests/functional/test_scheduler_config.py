"""The real scheduler with a filter that is off by default."""

import openstack as sdk
import pytest

from tests.functional import flavors

pytestmark = pytest.mark.lab

WITH_AGGREGATE_KEYS = """
[filter_scheduler]
enabled_filters = ComputeFilter,AggregateInstanceExtraSpecsFilter
"""


@pytest.fixture
def ssd_flavor(admin):
    """A flavor that asks for a key which no aggregate has."""
    specs = {'aggregate_instance_extra_specs:ssd': 'true'}
    case = flavors.case(flavors.unique(), 1, 256, 1, specs)
    with flavors.created(admin, [case]) as [flavor_id]:
        yield flavor_id


def test_a_filter_refuses_a_boot_that_was_accepted(
    openstack, admin, configured, ssd_flavor, boot
):
    def boot_through_the_filters(name):
        # Unlike 'zone:host', this way to name a host skips no filter.
        return boot(
            name,
            flavor_id=ssd_flavor,
            availability_zone='nova',
            hypervisor_hostname='compute-01.lab.test',
        )

    with configured(WITH_AGGREGATE_KEYS):
        with pytest.raises(sdk.exceptions.ResourceFailure):
            boot_through_the_filters('virtcheck-refused')
        result = openstack('flavor fit --explain --server virtcheck-refused')

    refused = admin.compute.find_server('virtcheck-refused')
    fault = admin.compute.get_server(refused.id).fault
    assert fault['message'].startswith('No valid host')
    assert result.json[-1]['Hosts Left'] == 0
    assert 'ssd' in result.json[-1]['Reason']
    assert boot_through_the_filters('virtcheck-accepted').status == 'ACTIVE'
