import re

import pytest

from tests.result import pick
from tests.unit.fake_cloud import BROKEN_TRAITS, KVM_TRAITS, stock
from tests.unit.maintenance.racks import TPM_TRAITS, cpu

VERDICT = ('Survives', 'Worst Host', 'Stranded', 'Limited By')


def zone(rack, name, *hosts):
    rack.cloud.add_aggregate(name, hosts, availability_zone=name)


def test_each_kind_of_zone(rack, cloud, openstack, saved):
    for name in ('a1', 'a2', 'a3', 'b1', 'b2', 'c1', 'd1', 'e1', 'f1', 'g1'):
        rack.host(name)
    # Eight are free in all, but no host has six.
    zone(rack, 'split', 'a1', 'a2', 'a3')
    for host, vcpus in (('a1', 6), ('a2', 4), ('a3', 4)):
        rack.guest('vm', host, vcpus)
    zone(rack, 'exact', 'b1', 'b2')
    rack.guest('vm', 'b1', 4)
    rack.guest('vm', 'b2', 4)
    zone(rack, 'lone', 'c1')
    rack.guest('vm', 'c1')
    zone(rack, 'empty', 'd1')
    zone(rack, 'unfit', 'e1', 'e2', 'e3', 'e4', 'e5')
    rack.guest('vm', 'e1')
    rack.host('e2', state='down')
    rack.host('e3', status='disabled')
    rack.host('e4', traits=BROKEN_TRAITS)
    rack.host('e5', cpu_info=cpu(arch='aarch64'))
    zone(rack, 'down', 'f1', 'f2')
    rack.host('f2', 16, state='down')
    rack.guest('vm', 'f2', 9)
    zone(rack, 'metal', 'ironic')
    cloud.add_bare_metal(used=1)

    result = openstack('hypervisor headroom --check --long')

    rows = result.by('Zone')
    assert {name: pick(row, *VERDICT) for name, row in rows.items()} == {
        'down': (False, 'f2', 1, 'VCPU'),
        'empty': (True, None, 0, None),
        'exact': (True, 'b1', 0, None),
        'lone': (False, 'c1', 1, 'no other host'),
        'metal': (None, None, None, None),
        'nova': (True, None, 0, None),
        'split': (False, 'a1', 1, 'VCPU'),
        'unfit': (False, 'e1', 1, 'KVM broken'),
    }
    assert pick(rows['unfit'], 'Hosts', 'Excluded') == (3, 2)
    assert result.code == 3
    assert result.lines == ['metal: no verdict: 1 bare-metal node left out']
    replay = openstack('hypervisor headroom --check --long --facts', saved())
    assert (replay.code, replay.json) == (3, result.json)


def test_a_device_comes_whole_from_one_provider(rack, cloud, openstack):
    first, second = rack.host('a'), rack.host('b')
    rack.host('plain')
    card = cloud.add_provider('a0', {'VGPU': stock(2)}, parent=first)
    for name in ('b0', 'b1'):
        cloud.add_provider(name, {'VGPU': stock(1)}, parent=second)
    cloud.allocate(rack.guest('vm', 'a'), card, VGPU=2)

    [row] = openstack('hypervisor headroom --by total').json

    assert pick(row, *VERDICT) == (False, 'a', 1, 'VGPU')


def test_many_devices_can_be_chosen_in_too_many_ways(rack, cloud, openstack):
    first, second = rack.host('a'), rack.host('b')
    guest = rack.guest('vm', 'a')
    for number in range(24):
        cloud.add_provider(f'b{number}', {'VGPU': stock(1)}, parent=second)
    for number in range(8):
        card = cloud.add_provider(
            f'a{number}', {'VGPU': stock(1)}, parent=first
        )
        cloud.allocate(guest, card, VGPU=1)

    assert openstack('hypervisor headroom').column('Survives') == [True]


def test_a_disk_that_stays_in_its_pool_takes_no_more_of_it(
    rack, cloud, openstack
):
    for name in 'abc':
        rack.host(name)
    cloud.add_aggregate('ceph', 'ab', virtcheck_shared_disk='true')
    cloud.add_aggregate('local', 'c')
    rack.guest('vm', 'a', disk=45)
    rack.guest('vm', 'b', disk=45)
    rack.guest('vm', 'c', disk=50)

    [row] = openstack('hypervisor headroom --long --local-disk local').json

    assert pick(row, 'Critical Hosts', 'Limited By') == (['c'], 'DISK_GB')


def test_unread_allocations_are_not_an_empty_host(rack, cloud, openstack):
    cloud.fail(f'{rack.host("a")}/allocations', 500)
    rack.host('b')

    result = openstack('hypervisor headroom --check')

    assert (result.column('Survives'), result.code) == ([None], 4)
    assert 'a.test: Placement answered 500' in result.err


@pytest.mark.parametrize('amounts', [{}, {'VCPU': 0}, {'VCPU': -1}])
def test_an_impossible_allocation_gives_no_verdict(
    rack, cloud, openstack, amounts
):
    cloud.allocate(cloud.new_id(), rack.host('a'), **amounts)
    rack.host('b')

    result = openstack('hypervisor headroom --check')

    assert (result.column('Survives'), result.code) == ([None], 4)
    assert 'a.test: an allocation on it has no usable amount' in result.err


def test_an_unread_host_may_have_the_room(rack, cloud, openstack):
    rack.host('a')
    rack.guest('vm', 'a')
    cloud.fail(f'{rack.host("b")}/inventories', 500)

    result = openstack('hypervisor headroom --check')

    assert (result.column('Survives'), result.code) == ([None], 4)


class TestFilters:
    @pytest.fixture
    def hosts(self, rack):
        """Only a and b have the trait, and b has 2 VCPU free."""
        for name in 'ab':
            rack.host(name, traits=(*KVM_TRAITS, 'CUSTOM_X'))
        rack.host('c', 32)
        rack.guest('filler', 'b', 6)

    def test_a_trait(self, hosts, rack, cloud, openstack):
        rack.guest('vm', 'a', 3, specs={'trait:CUSTOM_X': 'required'})

        [row] = openstack('hypervisor headroom').json

        assert pick(row, *VERDICT) == (False, 'a', 1, 'VCPU')
        assert row['Not Checked'] == []

    @pytest.mark.parametrize(
        ('specs', 'cause'),
        [
            ({'trait:CUSTOM_GONE': 'required'}, 'trait CUSTOM_GONE'),
            ({'hw:tpm_version': '2.0'}, 'TPM'),
        ],
        ids=['trait-that-no-host-has', 'tpm'],
    )
    def test_there_is_one_verdict(
        self, hosts, rack, cloud, openstack, saved, specs, cause
    ):
        cloud.unused_traits |= {'CUSTOM_GONE', *TPM_TRAITS}
        rack.guest('vm', 'a', specs=specs)
        facts = f'--facts {saved()}'

        for words in ('', '--check', facts, f'--check {facts}'):
            [row] = openstack(f'hypervisor headroom {words}').json
            assert pick(row, *VERDICT) == (False, 'a', 1, cause)
        metrics = openstack('hypervisor metrics', output=None).out
        assert re.search(r'zone_survives_host_loss\{.*\} 0', metrics)
        summaries = openstack('hypervisor overview').column('Summary')
        assert 'Zones that cannot lose a host: nova' in summaries

    def test_unknown_server_groups_give_no_verdict(
        self, hosts, cloud, openstack
    ):
        cloud.fail('os-server-groups', 500)
        assert openstack('hypervisor headroom').column('Survives') == [None]

    def test_servers_that_cannot_be_read(self, hosts, rack, cloud, openstack):
        rack.guest('vm', 'a', 3)
        cloud.fail('/servers/detail', 500)

        result = openstack('hypervisor headroom')

        assert (result.column('Survives'), result.code) == ([None], 4)

    @pytest.mark.parametrize('policy', ['anti-affinity', 'affinity'])
    def test_a_group(self, rack, cloud, openstack, policy):
        rack.host('a')
        rack.host('b')
        members = [
            rack.guest('vm', name)
            for name in ('aa' if policy == 'affinity' else 'ab')
        ]
        cloud.add_server_group('group', policy, members)

        [row] = openstack('hypervisor headroom').json

        assert pick(row, 'Survives', 'Limited By') == (False, 'server group')

    def test_a_pinned_zone(self, rack, cloud, openstack):
        rack.host('a')
        rack.host('b')
        zone(rack, 'east', 'a')
        rack.guest('vm', 'a', pinned_availability_zone='east')

        [row] = openstack('hypervisor headroom --by total').json

        assert pick(row, *VERDICT) == (False, 'a', 1, 'zone east')


def test_the_limit_is_what_strands_the_most_guests(rack, cloud, openstack):
    rack.host('a', 16)
    rack.host('b', 4)
    pair = [rack.guest('vm', 'a', 4) for _ in range(2)]
    cloud.add_server_group('together', 'affinity', pair)

    def limit_and_remedy():
        [row] = openstack('hypervisor headroom').json
        [finding] = openstack('hypervisor audit --rule no-headroom').json
        return row['Limited By'], finding['Remedy']

    limit, remedy = limit_and_remedy()
    assert limit == 'server group'
    assert remedy.startswith('More hosts may not help')
    plan = openstack(remedy.partition(': openstack ')[2])
    assert all('together' in blocker for blocker in plan.column('Blocker'))

    rack.guest('vm', 'b', 4)
    for _ in range(3):
        rack.guest('vm', 'a', 2)
    limit, remedy = limit_and_remedy()
    assert limit == 'VCPU'
    assert remedy.startswith('Add a host')
