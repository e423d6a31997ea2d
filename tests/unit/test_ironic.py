"""The nodes of tests/functional/test_ironic.py, as Nova 34 reported them."""

import pytest

from tests.result import pick
from tests.unit.test_zones import NODE_SPECS


@pytest.fixture
def nodes(cloud):
    found = {
        'in-use': cloud.add_bare_metal(used=1, reserved=1),
        'available': cloud.add_bare_metal(),
        'in-repair': cloud.add_bare_metal(reserved=1),
        'no-class': cloud.add_bare_metal(enrolled=False),
    }
    cloud.add_flavor('bm', specs=NODE_SPECS)
    return found


def test_a_node_without_a_resource_class(nodes, openstack):
    [row] = openstack('hypervisor audit --rule missing-provider').json

    assert pick(row, 'Severity', 'Object') == ('warn', nodes['no-class'])
    assert row['Remedy'].endswith(
        f'node set --resource-class <class> {nodes["no-class"]}'
    )


def test_nodes_that_nova_did_not_copy_to_their_zone(nodes, cloud, openstack):
    cloud.add_aggregate('rack', ['ironic'])
    cloud.add_aggregate('metal', ['ironic'], availability_zone='metal')

    result = openstack('hypervisor audit --rule aggregate-sync')

    assert set(result.by('Hypervisor Hostname')) == (
        set(nodes.values()) - {nodes['in-use']}
    )
    assert result.code == 3
    for row in result.json:
        assert 'aggregate metal' in row['Finding']
        assert row['Remedy'].endswith(row['Hypervisor Hostname'])


def test_no_node_is_available(cloud, openstack):
    cloud.add_bare_metal(used=1, reserved=1)
    cloud.add_flavor('bm', specs=NODE_SPECS)

    last = openstack('flavor fit bm --explain').json[-1]

    assert last['Reason'].endswith('that class available in Ironic.')


def test_patch_list_says_why_it_has_no_row(nodes, openstack):
    result = openstack('hypervisor patch list --check')

    assert (result.json, result.code) == ([], 4)
    assert 'Left out: 4 bare-metal nodes' in result.lines


def test_waves_say_why_a_named_node_has_no_row(nodes, openstack):
    result = openstack('hypervisor drain waves', nodes['available'])

    assert (result.json, result.lines) == ([], ['Left out: 1 bare-metal node'])
