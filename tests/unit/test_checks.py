"""A check passes only on what was checked, whatever the command."""

import pytest

from tests.unit.fake_cloud import KVM_TRAITS
from tests.unit.maintenance.conftest import rack

__all__ = ['rack']

FIT = 'flavor fit --need 1'
DRAIN = 'hypervisor drain plan a --check'
HEADROOM = 'hypervisor headroom --check'
SSD = {'aggregate_instance_extra_specs:ssd': 'true'}


@pytest.fixture
def pair(rack, cloud):
    """Two hosts, and a flavor and a guest with the given extra specs."""

    def build(specs):
        rack.host('a')
        rack.host('b')
        cloud.add_flavor('f', specs=specs)
        return rack.guest('vm', 'a', specs=specs)

    return build


@pytest.mark.parametrize('line', [FIT, DRAIN, HEADROOM])
class TestUnchecked:
    @pytest.mark.parametrize(
        ('specs', 'entry'),
        [
            ({'pci_passthrough:alias': 'gpu:1'}, 'PCI alias'),
            ({'hw:mem_page_size': '1GB'}, 'huge pages'),
        ],
        ids=['pci', 'pages'],
    )
    def test_it_is_no_pass(self, pair, openstack, line, specs, entry):
        pair(specs)

        result = openstack(line)

        assert result.code == 4
        assert entry in result.json[0]['Not Checked']
        assert entry in result.err and '--accept-unchecked' in result.err
        accepted = openstack(line, '--accept-unchecked')
        assert (accepted.code, accepted.err) == (0, '')

    def test_a_plain_flavor_passes(self, pair, openstack, line):
        pair({'hw:watchdog_action': 'reset'})
        result = openstack(line)
        assert (result.code, result.err) == (0, '')

    def test_a_failed_read_cannot_be_accepted(
        self, pair, cloud, openstack, line
    ):
        pair({})
        cloud.fail('os-aggregates', 500)
        assert openstack(line, '--accept-unchecked').code == 4

    def test_a_certain_no_comes_first(self, pair, rack, openstack, line):
        pair({'hw:mem_page_size': '1GB'})
        rack.guest('rest', 'a', 7)
        rack.guest('all', 'b', 8)
        assert openstack(line).code == 3


def test_a_deleted_image_asks_for_nothing(pair, cloud, openstack):
    cloud.versions = ('2.1', '2.96')
    pair({})
    cloud.images.clear()

    result = openstack(DRAIN)

    assert result.column('Not Checked') == [['image properties']]
    assert result.code == 0


class TestHeadroom:
    @pytest.mark.parametrize(('others', 'code'), [((), 3), (('CUSTOM_X',), 0)])
    def test_a_trait_counts_if_a_host_lacks_it(
        self, rack, openstack, others, code
    ):
        rack.host('a', traits=(*KVM_TRAITS, 'CUSTOM_X'))
        rack.host('b', traits=(*KVM_TRAITS, *others))
        rack.guest('vm', 'a', specs={'trait:CUSTOM_X': 'required'})
        assert openstack(HEADROOM).code == code

    def test_a_host_that_placement_calls_disabled(self, pair, rack, openstack):
        pair({})
        rack.host('c', traits=(*KVM_TRAITS, 'COMPUTE_STATUS_DISABLED'))
        assert openstack(HEADROOM).code == 0

    def test_a_server_group(self, pair, rack, cloud, openstack):
        members = [pair({}), rack.guest('twin', 'b')]
        cloud.add_server_group('soft', 'soft-anti-affinity', members)
        assert openstack(HEADROOM).code == 0
        cloud.add_server_group('hard', 'anti-affinity', members)
        assert openstack(HEADROOM).code == 3

    def test_a_server_that_placement_lacks(self, pair, cloud, openstack):
        pair({})
        cloud.add_server('unseen', 'a')
        result = openstack(HEADROOM)
        assert result.code == 4
        assert 'servers with no allocation' in result.err


class TestEmptySelection:
    @pytest.mark.parametrize(
        'line',
        [
            f'{FIT} --by zone',
            f'{FIT} --by host --accept-unchecked',
            f'{FIT} --by aggregate --aggregate full',
            HEADROOM,
            f'{HEADROOM} --by total --accept-unchecked',
            f'{HEADROOM} --by aggregate --aggregate full',
            'hypervisor accel list --check',
            'server domain-type --check',
            'hypervisor audit',
        ],
    )
    def test_an_aggregate_with_no_hosts(self, pair, cloud, openstack, line):
        pair({})
        cloud.add_aggregate('full', 'ab')
        cloud.add_aggregate('empty', [])

        result = openstack(line, '--aggregate', 'empty')

        assert result.code == 4
        assert 'Nothing was checked' in result.err

    @pytest.mark.parametrize('line', [f'{FIT} --by zone', HEADROOM])
    def test_one_of_two_zones(self, pair, cloud, openstack, line):
        pair({})
        cloud.add_aggregate('new', [], availability_zone='new')
        zones = '--availability-zone nova --availability-zone new'
        assert openstack(f'{line} {zones}').code == 4

    def test_no_flavors(self, rack, openstack):
        rack.host('a')
        assert openstack(FIT).code == 4

    def test_only_bare_metal(self, cloud, openstack):
        cloud.add_bare_metal()
        assert openstack(HEADROOM).code == 4

    def test_hosts_that_a_filter_hides_were_checked(self, rack, openstack):
        rack.host('a')
        result = openstack('hypervisor accel list --check --accelerator tcg')
        assert (result.json, result.code) == ([], 0)


class TestOptionalFilter:
    """AggregateInstanceExtraSpecsFilter is not among Nova's defaults."""

    @pytest.mark.parametrize('line', [FIT, DRAIN])
    def test_it_rules_out_nothing_for_certain(self, pair, openstack, line):
        pair(SSD)
        assert openstack(line).code == 4
        assert openstack(line, '--accept-unchecked').code == 4

    def test_too_few_fit_even_without_it(self, pair, cloud, openstack):
        pair(SSD)
        cloud.add_aggregate('fast', 'b', ssd='true')
        codes = {
            need: openstack('flavor fit --need', need).code
            for need in (8, 9, 15, 16)
        }
        assert codes == {8: 0, 9: 4, 15: 4, 16: 3}


@pytest.mark.parametrize(
    ('newest', 'fits'), [('2.93', True), ('2.103', False), ('2.104', True)]
)
def test_an_older_nova_ignores_a_later_setting(cloud, openstack, newest, fits):
    """Nova 26's and 34's own code accept this image, and 33's refuses it."""
    cloud.versions = ('2.1', newest)
    cloud.add_host('a')
    cloud.add_flavor('plain')
    image = cloud.add_image(hw_firmware_stateless='true')

    [row] = openstack('flavor fit plain --image', image).json

    assert bool(row['Fits']) is fits
