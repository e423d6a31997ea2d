"""The facts from the APIs that tie a server to some hosts."""

import datetime
import json

import pytest

from osc_virtcheck.facts import file
from osc_virtcheck.model.base import Failure, NotCollected
from osc_virtcheck.model.servers import Segment, Volume
from tests.unit.fake_cloud import OTHER_PROJECT

MANY = 60
BY_ID = r'/volumes/[0-9a-f-]{36}'


@pytest.fixture
def facts(cloud, saved):
    cloud.add_host('a')
    return lambda *options, **more: file.load(str(saved(*options, **more)))


@pytest.fixture
def read_only(cloud, monkeypatch):
    """The manual's account, to which Nova and Placement refuse nothing."""
    cloud.is_admin = False
    monkeypatch.setattr(cloud, '_enforce', lambda rule: None)


class TestConfigDrive:
    @pytest.mark.parametrize(
        ('shown', 'expected'), [('True', True), ('', False), (None, False)]
    )
    def test_it_is_read(self, cloud, facts, shown, expected):
        cloud.add_server('vm', 'a', config_drive=shown)
        assert facts().servers.items[0].has_config_drive is expected

    def test_a_refresh_adds_it_to_an_older_file(self, cloud, facts, saved):
        cloud.clock = datetime.datetime.now(datetime.timezone.utc)
        cloud.add_server('vm', 'a', config_drive='True')
        path = saved()
        older = json.loads(path.read_text())
        del older['servers']['items'][0]['has_config_drive']
        path.write_text(json.dumps(older))

        refreshed = facts('--refresh')

        assert refreshed.first_saved_at
        assert refreshed.servers.items[0].has_config_drive is True


class TestVolumes:
    @staticmethod
    def add_servers(cloud, count, **fields):
        """Give each a data volume, and a root volume with an image."""
        for number in range(count):
            volumes = [cloud.add_volume(), cloud.add_volume(os_type='linux')]
            cloud.add_server(f'vm{number}', 'a', volumes=volumes, **fields)

    def test_a_few_are_read_once_by_id(self, cloud, facts):
        secret = cloud.add_volume(encrypted=True, zone='east')
        root = cloud.add_volume()
        cloud.add_server('vm', 'a', volumes=[secret, root])

        assert facts().volumes == {
            secret: Volume(is_encrypted=True, zone='east'),
            root: Volume(is_encrypted=False, zone='nova'),
        }
        assert len(cloud.requests('/volumes/')) == 2

    def test_many_come_from_the_list(self, cloud, facts):
        self.add_servers(cloud, MANY, tenant_id=OTHER_PROJECT)
        cloud.page_size = 50

        found = facts()

        assert found.volumes == dict.fromkeys(
            cloud.volumes, Volume(False, 'nova')
        )
        assert [s.boot_image.properties for s in found.servers.items] == [
            {'os_type': 'linux'}
        ] * MANY
        assert len(cloud.requests('/volumes/|os-volume_attachments')) == 3

    def test_a_list_of_other_volumes_is_given_up(self, cloud, facts):
        for _ in range(4000):
            cloud.add_volume()
        self.add_servers(cloud, 25)

        assert set(facts().volumes.values()) == {Volume(False, 'nova')}
        assert len(cloud.requests('/volumes/detail')) == 1

    def test_nova_names_a_device_that_cinder_does_not(self, cloud, facts):
        def forget_devices(body):
            for volume in body['volumes']:
                volume['attachments'][0]['device'] = 'na'

        self.add_servers(cloud, MANY)
        cloud.edit('/volumes/detail', forget_devices)

        assert all(s.boot_image.properties for s in facts().servers.items)

    def test_the_marker_is_deleted(self, cloud, facts):
        self.add_servers(cloud, MANY)
        cloud.page_size = 100
        cloud.fail('/volumes/detail.*marker', 404)

        assert set(facts().volumes.values()) == {Volume(False, 'nova')}
        assert len(cloud.requests(BY_ID)) == 20

    @pytest.mark.parametrize('count', [1, MANY])
    def test_a_failure_is_a_read_error(self, cloud, facts, count):
        for _ in range(count):
            volumes = [cloud.add_volume()]
            cloud.add_server(
                'vm', 'a', image=cloud.add_image(), volumes=volumes
            )
        cloud.fail('/volumes/', 403)

        found = facts(code=4).volumes

        assert [type(each) for each in found.values()] == [Failure] * count
        assert len(cloud.requests('/volumes/')) == 1

    @pytest.mark.usefixtures('read_only')
    @pytest.mark.parametrize(('count', 'by_id'), [(1, 2), (MANY, 0)])
    def test_other_projects_are_hidden(self, cloud, facts, count, by_id):
        self.add_servers(cloud, count, tenant_id=OTHER_PROJECT)

        found = facts(code=4).volumes

        assert {type(found[key]) for key in cloud.volumes} == {NotCollected}
        assert len(cloud.requests(BY_ID)) == by_id

    def test_a_refresh_reads_them_anew(self, cloud, facts):
        cloud.clock = datetime.datetime.now(datetime.timezone.utc)
        key = cloud.add_volume()
        cloud.add_server('vm', 'a', volumes=[key])
        facts()
        cloud.volumes[key]['encrypted'] = True
        assert facts('--refresh').volumes[key].is_encrypted


class TestSegments:
    def test_without_any_neutron_is_not_asked(self, cloud, facts):
        assert facts().segments == ()
        assert not cloud.requests('neutron')

    def test_hosts_and_servers(self, cloud, facts):
        cloud.add_host('b')
        servers = [cloud.add_server(f'vm{n}', 'a') for n in range(3)]
        used = cloud.add_segment(['a'], [*servers, 'a-router'])
        cloud.ports[-1]['device_owner'] = 'network:router_gateway'
        cloud.aggregates[-1]['name'] = 'renamed'
        empty = cloud.add_segment(['a', 'b'])
        cloud.page_size = 2

        assert set(facts().segments) == {
            Segment(used, frozenset('a'), frozenset(servers)),
            Segment(empty, frozenset('ab'), frozenset()),
        }

    @pytest.mark.parametrize('path', ['/subnets', '/ports', '/os-aggregates'])
    def test_a_failure_is_a_read_error(self, cloud, facts, path):
        cloud.add_segment(['a'])
        cloud.fail(path, 500)
        assert isinstance(facts(code=4).segments, Failure)

    def test_its_aggregate_is_missing(self, cloud, facts):
        key = cloud.add_segment(['a'], [cloud.add_server('vm', 'a')])
        cloud.aggregates.clear()
        assert key in facts(code=4).segments.reason

    @pytest.mark.usefixtures('read_only')
    def test_only_an_admin_sees_every_port(self, cloud, facts):
        cloud.add_segment(['a'])
        assert isinstance(facts().segments, NotCollected)


class TestCells:
    @pytest.fixture
    def cells(self, cloud, facts):
        for name in 'bcd':
            cloud.add_host(name)
        return lambda: [service.cell for service in facts().services]

    def test_two_cells(self, cloud, cells):
        cloud.cells = {'b': 2, 'd': 2}
        assert cells() == [1, 2, 1, 2]

    @pytest.mark.parametrize(
        ('rows', 'expected'),
        [
            ('a2 b3 c4 d5', [None] * 4),
            ('a4 b2 c5 d3', [None] * 4),
            ('-2 a5 b2 c3 d4', [None] * 4),
            ('a2 b3 -1 c5 d6', [None] * 4),
            ('a2 b3 -1 -2 -1 c3 d4', [1, 1, 2, 2]),
            ('a1 b2 c1 d1', [1, 1, 2, 3]),
            ('a1 b2 c3 a1 d2', [None] * 4),
        ],
        ids=[
            'one-cell',
            'one-cell-in-any-order',
            'cell0-and-any-order',
            'no-id-twice',
            'cell0-between',
            'three-cells',
            'a-host-in-both',
        ],
    )
    def test_rows(self, cloud, cells, rows, expected):
        """A row is a compute host, or - for a conductor, and its ID."""
        services = [
            {
                'id': int(number),
                'host': host,
                'binary': 'nova-conductor' if host == '-' else 'nova-compute',
            }
            for host, number in rows.split()
        ]
        cloud.fail('/os-services$', {'json': {'services': services}})
        assert cells() == expected

    def test_the_microversion_is_gone(self, cloud, cells):
        cloud.cells = {'b': 2}
        cloud.versions = ('2.60', '2.103')
        assert cells() == [None] * 4

    def test_a_failure_is_a_read_error(self, cloud, facts):
        cloud.fail('/os-services$', 500)
        assert isinstance(facts(code=4).services, Failure)
