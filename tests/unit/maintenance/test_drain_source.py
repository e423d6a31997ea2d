"""What a drain plan has to notice about the host that is to be emptied."""

import pytest

from tests.result import pick
from tests.unit.fake_cloud import KVM_TRAITS

PLAN = 'hypervisor drain plan --long'
HUGE_PAGES = {'hw:mem_page_size': 'large'}


@pytest.fixture(autouse=True)
def _hosts(rack):
    rack.host('a')
    rack.host('b', 64)


@pytest.fixture
def plan(openstack, saved):
    """Plan live, and see that a facts file gives the same."""

    def run(words='a'):
        result = openstack(f'{PLAN} {words}')
        replay = openstack(f'{PLAN} {words} --facts', saved())
        assert (replay.code, replay.json) == (result.code, result.json)
        return result

    return run


def add_migration(cloud, server, status, source, target):
    cloud.migrations.append(
        {
            'id': 1,
            'uuid': cloud.new_id(),
            'instance_uuid': server,
            'status': status,
            'migration_type': 'migration',
            'source_node': f'{source}.test',
            'dest_node': f'{target}.test',
            'created_at': '2020-01-01T00:00:00',
            'updated_at': None,
        }
    )
    return cloud.migrations[-1]['uuid']


class TestNoGuests:
    def test_an_empty_host(self, plan, openstack):
        result = plan('a --check')
        assert (result.json, result.code) == ([], 0)
        assert result.lines == ['a.test: no guests']
        error = openstack(f'{PLAN} a --availability-zone typo').error()
        assert "named 'typo'" in error

    def test_a_leaked_allocation_is_no_guest(self, rack, cloud, plan):
        cloud.allocate(cloud.new_id(), rack.ids['a'], VCPU=1)
        result = plan('a --check')
        assert (result.code, result.lines[0]) == (0, 'a.test: no guests')
        assert 'leaked' in result.lines[1]

    def test_its_cell_goes_down_during_the_run(self, rack, cloud, openstack):
        rack.guest('vm', 'a')
        cloud.edit('os-hypervisors', lambda _: cloud.down_cell_hosts.add('a'))

        result = openstack(f'{PLAN} a')

        assert (result.json, result.code) == ([], 4)
        assert 'no guests' not in result.err

    def test_the_list_lacks_a_server(self, rack, cloud, openstack):
        rack.guest('vm', 'a')
        cloud.edit('servers/detail.*host=', lambda b: b['servers'].clear())

        result = openstack(f'{PLAN} a')

        assert result.code == 4
        assert 'no guests' not in result.err

    def test_an_unconfirmed_cold_migration(self, rack, cloud, plan):
        server = rack.guest('vm', 'b', status='VERIFY_RESIZE')
        migration = add_migration(cloud, server, 'finished', 'a', 'b')
        cloud.allocate(migration, rack.ids['a'], VCPU=1)

        result = plan()

        [line] = result.lines
        assert result.code == 4
        assert server in line and 'confirm or revert' in line

    def test_a_migration_is_coming_in(self, rack, cloud, plan):
        server = cloud.add_server('vm', 'b', 'MIGRATING')
        migration = add_migration(cloud, server, 'running', 'b', 'a')
        cloud.allocate(migration, rack.ids['b'], VCPU=1)
        cloud.allocate(server, rack.ids['a'], VCPU=1)

        result = plan()

        [line] = result.lines
        assert result.code == 4
        assert server in line and 'is moving' in line

    def test_a_server_is_being_built(self, rack, cloud, plan):
        server = cloud.add_server('vm', None, 'BUILD')
        cloud.allocate(server, rack.ids['a'], VCPU=1)
        result = plan()
        assert result.code == 4
        assert 'no guests' not in result.err

    def test_allocations_that_cannot_be_read(self, cloud, openstack):
        cloud.fail('/allocations', 500)
        result = openstack(f'{PLAN} a')
        assert result.code == 4
        assert 'no guests' not in result.err

    @pytest.mark.parametrize('name', ['new.test', 'a.test', 'a'])
    def test_its_node_was_renamed(self, rack, plan, name):
        rack.guest('vm', 'a')
        service = {'host': 'a', 'disabled_reason': None}
        rack.host('new', 128, service=service)
        rack.guest('ballast', 'b')

        result = plan(name)

        assert [pick(r, 'Name', 'Target') for r in result.json] == [
            ('vm', 'b')
        ]
        assert 'no guests' not in result.err


class TestOverCapacity:
    """Placement 14 came with Nova 32, which shares 2.100 with Nova 31."""

    @pytest.mark.parametrize(
        ('newest', 'code'), [('2.96', 3), ('2.100', 4), ('2.103', 0)]
    )
    def test_placement_may_refuse_the_move(
        self, rack, cloud, plan, newest, code
    ):
        cloud.versions = ('2.1', newest)
        rack.host('full', 64)
        rack.host('roomy', 128)
        for name in ('one', 'two'):
            rack.guest(name, 'full', 40)

        result = plan('full --check')

        assert result.code == code
        for row in result.json:
            assert row['Target']
            assert ('over capacity for VCPU' in str(row['Blocker'])) == bool(
                code
            )
            assert bool(row['Command']) == (not code)

    def test_only_a_class_that_the_guest_holds(self, rack, cloud, plan):
        cloud.versions = ('2.1', '2.96')
        rack.guest('large', 'a', disk=100)
        rack.guest('small', 'a')
        on_volume = cloud.add_server(
            'volume', 'a', volumes=[cloud.add_volume()]
        )
        cloud.allocate(on_volume, rack.ids['a'], VCPU=1, MEMORY_MB=512)

        rows = plan().by('Name')

        assert 'over capacity for DISK_GB' in rows['small']['Blocker']
        assert rows['volume']['Blocker'] is None


class TestShares:
    """Nova refuses to migrate or evacuate a server with a Manila share."""

    @pytest.fixture(autouse=True)
    def _manila(self, cloud):
        cloud.other_services.append({'type': 'sharev2', 'endpoints': []})

    @pytest.mark.parametrize(
        ('fields', 'specs'),
        [
            ({}, HUGE_PAGES),
            ({'state': 'down'}, HUGE_PAGES),
            ({'traits': (*KVM_TRAITS, 'COMPUTE_MEM_BACKING_FILE')}, {}),
        ],
        ids=['huge-pages', 'down', 'file-backed'],
    )
    def test_a_share_blocks_the_move(self, rack, cloud, plan, fields, specs):
        rack.host('c', **fields)
        cloud.shares[rack.guest('shared', 'c', specs=specs)] = ['data']
        rack.guest('plain', 'c', specs=specs)

        result = plan('c --check')

        rows = result.by('Name')
        assert 'Manila share' in rows['shared']['Blocker']
        assert (rows['shared']['Command'], result.code) == (None, 3)
        assert rows['plain']['Command']

    def test_unread_shares_are_not_no_shares(self, rack, cloud, openstack):
        rack.guest('vm', 'a', specs=HUGE_PAGES)
        cloud.fail('/shares', 403)

        result = openstack(f'{PLAN} a')

        assert 'Manila shares' in result.json[0]['Not Checked']
        assert result.code == 4

    def test_no_request_where_none_can_be(self, rack, cloud, plan):
        rack.guest('plain', 'a')
        plan()
        rack.guest('vm', 'a', specs=HUGE_PAGES)
        cloud.versions = ('2.1', '2.96')
        plan()
        cloud.versions = ('2.1', '2.103')
        cloud.other_services.clear()
        assert 'Manila shares' not in plan().by('Name')['vm']['Not Checked']
        assert not cloud.requests('/shares')
