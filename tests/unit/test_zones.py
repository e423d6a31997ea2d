"""Which hosts a zone gives a server, in a fit and in a drain plan."""

import pytest

from tests.result import pick
from tests.unit.maintenance.conftest import rack

__all__ = ['rack']

NODE_SPECS = {
    'resources:CUSTOM_BAREMETAL': '1',
    **{f'resources:{name}': '0' for name in ('VCPU', 'MEMORY_MB', 'DISK_GB')},
}


def fits(result):
    return {row['Zone']: row['Fits'] for row in result.json}


@pytest.mark.parametrize(
    ('newest', 'pin', 'fit_code', 'drain_code'),
    [('2.103', None, 0, 0), ('2.103', 'near', 3, 3), ('2.95', None, 4, 4)],
    ids=['not-pinned', 'pinned', 'pin-not-shown'],
)
def test_fit_and_drain_agree_on_a_pin(
    rack, cloud, openstack, newest, pin, fit_code, drain_code
):
    cloud.versions = ('2.1', newest)
    rack.host('a', status='disabled')
    rack.host('b')
    cloud.add_aggregate('near', 'a', availability_zone='near')
    zone = {'OS-EXT-AZ:availability_zone': 'near'}
    rack.guest('vm', 'a', pinned_availability_zone=pin, **zone)

    assert openstack('flavor fit --server vm --need 1').code == fit_code
    assert (
        openstack('hypervisor drain plan a --check --cross-zone').code
        == drain_code
    )


class TestDefaultZone:
    @pytest.fixture(autouse=True)
    def _hosts(self, cloud):
        cloud.default_zone = 'main'
        for name in 'abc':
            cloud.add_host(name)
        cloud.add_flavor('f')

    def test_it_has_any_name(self, cloud, openstack):
        cloud.add_aggregate('old', 'a', availability_zone='nova')
        result = openstack('flavor fit --by zone')
        assert fits(result) == {'main': 16, 'nova': 8}

    @pytest.mark.parametrize(('newest', 'count'), [('2.88', 24), ('2.90', 8)])
    def test_an_aggregate_with_its_name_narrows_it(
        self, cloud, openstack, newest, count
    ):
        cloud.versions = ('2.1', newest)
        cloud.add_aggregate('some', 'a', availability_zone='main')
        assert fits(openstack('flavor fit --by zone')) == {'main': count}


class TestPlacementsAggregates:
    @pytest.fixture
    def nodes(self, cloud):
        for _ in range(3):
            cloud.add_bare_metal()
        cloud.add_aggregate('metal', ['ironic'], availability_zone='metal')
        cloud.add_flavor('bm', specs=NODE_SPECS)

    @pytest.mark.parametrize(
        ('words', 'count'),
        [('--by zone', 1), ('--availability-zone metal', 1), ('', 3)],
    )
    def test_nova_mirrors_one_node_of_a_service(
        self, nodes, openstack, saved, words, count
    ):
        line = f'flavor fit {words}'
        assert openstack(line).column('Fits') == [count]
        assert openstack(line, '--facts', saved()).column('Fits') == [count]

    def test_nodes_that_were_added_by_hand(self, nodes, cloud, openstack):
        for provider in cloud.providers.values():
            provider['aggregates'].append(cloud.aggregates[0]['uuid'])
        assert fits(openstack('flavor fit --by zone')) == {'metal': 3}

    def test_they_cannot_be_read(self, nodes, cloud, openstack):
        cloud.fail('member_of', 500)
        result = openstack('flavor fit --by zone')
        assert result.column('Not Checked') == [['zone in Placement']]
        assert result.code == 4

    def test_a_drain_avoids_a_host_that_is_missing_there(
        self, rack, cloud, openstack
    ):
        rack.host('a')
        cloud.not_mirrored.add(rack.host('b'))
        cloud.add_aggregate('near', 'ab', availability_zone='near')
        rack.guest('vm', 'a', pinned_availability_zone='near')

        [row] = openstack('hypervisor drain plan a').json

        assert pick(row, 'Target', 'Blocker') == (
            None,
            "no target: it cannot go to hosts missing from their zone's "
            'aggregate in Placement',
        )
