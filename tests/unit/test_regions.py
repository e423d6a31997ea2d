"""A repeated --facts, with one file for each region."""

import msgspec
import pytest

from osc_virtcheck.facts import file
from osc_virtcheck.model.base import Failure, Listing, ReadError
from tests.result import pick
from tests.unit.fake_cloud import BROKEN_TRAITS
from tests.unit.regions import facts, save_region
from tests.unit.test_metrics import Samples
from tests.unit.test_refresh import ago, rewrite

__all__ = ['save_region']

LISTS = [
    'flavor fit',
    'flavor fit small --explain',
    'hypervisor accel list --long',
    'hypervisor audit --show-passed',
    'hypervisor capacity',
    'hypervisor capacity --by project',
    'hypervisor capacity --by total --what-if ratio=VCPU:2',
    'hypervisor headroom',
    'hypervisor overview',
    'hypervisor patch list --long',
    'hypervisor patch list --by server',
]


def fill_east(rack):
    for name in ('a', 'b'):
        rack.host(name)
    rack.guest('web', 'a')
    rack.cloud.add_aggregate('fast', ['a', 'b'], availability_zone='az-e')
    rack.cloud.add_flavor('small')
    rack.cloud.add_flavor('large', vcpus=4)


def fill_west(rack):
    for name in ('a', 'c', 'd'):
        rack.host(name, vcpus=4)
    rack.guest('db', 'c')
    rack.cloud.add_aggregate('slow', ['a', 'c', 'd'], availability_zone='az-w')
    rack.cloud.add_flavor('small')


def fill_broken(rack):
    rack.host('x', traits=BROKEN_TRAITS)


@pytest.fixture
def east(save_region):
    return save_region('east', fill_east)


@pytest.fixture
def west(save_region):
    return save_region('west', fill_west)


@pytest.fixture
def both(openstack, east, west):
    return lambda *words, **more: openstack(*words, *facts(east, west), **more)


def rename(path, **names):
    cloud = msgspec.structs.replace(file.load(str(path)).cloud, **names)
    rewrite(path, cloud=cloud)


def regions_of(result):
    return list(dict.fromkeys(result.column('Region')))


def test_the_rows_and_remarks_are_those_of_each_file(
    openstack, both, east, west
):
    for line in LISTS:
        rows, remarks = [], []
        for region, path in (('east', east), ('west', west)):
            alone = openstack(line, '--facts', path)
            assert alone.json
            rows += [
                [('Cloud', 'prod'), ('Region', region), *row.items()]
                for row in alone.json
            ]
            remarks += [f'prod/{region}: {text}' for text in alone.lines[1:]]
        together = both(line)
        assert [list(row.items()) for row in together.json] == rows
        assert together.lines[0].startswith(f'prod/east: Facts from {east}')
        assert together.lines[2:] == remarks


def test_a_total_is_for_each_region(both):
    result = both('hypervisor capacity --by total --resource-class VCPU')
    assert [pick(row, 'Region', 'Free') for row in result.json] == [
        ('east', 15),
        ('west', 11),
    ]


def test_sorting_and_choosing_columns(both):
    line = 'hypervisor capacity --resource-class VCPU'
    by_free = both(line, *'--sort-column free -c region -c Free'.split())
    assert [tuple(row.values()) for row in by_free.json] == [
        *(('west', free) for free in (3, 4, 4)),
        *(('east', free) for free in (7, 8)),
    ]
    options = '--sort-column region --sort-descending -c Free'
    assert both(line, *options.split()).json == [
        {'Free': free} for free in (4, 3, 4, 7, 8)
    ]
    assert "'Cloud', 'Region'" in both(line, '-c', 'nothing').lines[-1]


def test_the_details_of_the_overview_run_on_their_own_region(both, openstack):
    zones = '--availability-zone az-e --availability-zone az-w'
    rows = both(f'hypervisor overview {zones}').by('Region', 'Topic')
    for region, zone in (('east', 'az-e'), ('west', 'az-w')):
        found = openstack(rows[region, 'Headroom']['Details'])
        assert found.column('Zone') == [zone]


class TestNames:
    @pytest.mark.parametrize(
        ('line', 'name'),
        [
            ('hypervisor accel list --check --aggregate', 'fast'),
            ('hypervisor headroom --check --availability-zone', 'az-e'),
            ('hypervisor audit --show-passed', 'b'),
            ('hypervisor patch list', 'b'),
            ('flavor fit', 'large'),
            ('flavor fit small --need 1 --host', 'b'),
            ('flavor fit large --need 1 --availability-zone', 'az-e:b'),
            ('flavor fit --server', 'web'),
        ],
    )
    def test_a_region_without_the_name_is_left_out(self, both, line, name):
        result = both(line, name)
        assert (result.code, regions_of(result)) == (0, ['east'])
        assert result.lines[-1].startswith('prod/west: It has no ')
        assert result.lines[-1].endswith(f"'{name}', so it is left out")

        nowhere = both(line, name + 'x').error()
        assert nowhere.startswith('No region has any ')
        assert f"'{name}x'" in nowhere

    def test_each_region_answers_for_the_names_that_it_has(self, both):
        result = both('hypervisor capacity a b c --resource-class VCPU')
        assert list(result.by('Region', 'Hypervisor Hostname')) == [
            ('east', 'a.test'),
            ('east', 'b.test'),
            ('west', 'a.test'),
            ('west', 'c.test'),
        ]
        assert result.code == 0

    def test_names_that_no_one_region_has_together(self, both):
        result = both('hypervisor capacity b --aggregate slow')
        assert (result.code, result.out) == (1, '')

    @pytest.mark.parametrize(
        ('words', 'code'),
        [
            ('small --need 11', 0),
            ('small --need 12', 3),
            ('large --need 1', 4),
            ('small large --need 1', 4),
            ('small large --need 1 --accept-unchecked', 4),
            ('small large --need 4', 3),
            ('small large --need 1 --aggregate fast', 0),
        ],
    )
    def test_need_is_asked_of_each_region(self, both, words, code):
        assert both(f'flavor fit {words}').code == code

    def test_a_pool_is_declared_where_its_aggregate_is(self, both):
        line = 'hypervisor capacity --by total --resource-class DISK_GB --long'
        result = both(line, '--shared-disk', 'fast', '--local-disk', 'slow')
        assert result.column('Capacity') == [100, 300]
        assert "prod/west: It has no aggregate 'fast'" in result.lines

    def test_any_other_name_has_to_be_in_each_region(self, both):
        result = both('hypervisor headroom --what-if add-hosts=b:1')
        assert (result.code, regions_of(result)) == (4, ['east'])
        assert result.lines[-1].startswith('prod/west: No hypervisor has')

    def test_a_name_may_be_in_what_was_not_read(self, both, west):
        nodes = file.load(str(west)).nodes.items
        gap = ReadError('Cell 2', 'it is down')
        rewrite(west, nodes=Listing(nodes, (gap,)), aggregates=Failure('503'))
        for words in ('b', '--aggregate fast'):
            result = both(f'hypervisor capacity {words}')
            assert (result.code, regions_of(result)) == (4, ['east'])


class TestOneBadFile:
    CHECKS = ('hypervisor accel list --check', 'hypervisor audit')

    @pytest.fixture
    def broken(self, save_region):
        return save_region('north', fill_broken)

    def test_a_fault_in_any_region_counts(self, openstack, east, broken):
        for line in (*self.CHECKS, 'hypervisor overview'):
            assert openstack(line, *facts(east, broken)).code == 3
            assert openstack(line, *facts(broken, east, 'none')).code == 3
        line = 'hypervisor audit --fail-on never'
        assert openstack(line, *facts(east, broken)).code == 0

    def test_damaged(self, both, west):
        assert both(self.CHECKS[0]).code == 0
        west.write_bytes(west.read_bytes()[:200])
        result = both(self.CHECKS[0])
        assert (result.code, regions_of(result)) == (4, ['east'])
        assert f'Cannot read the facts file {west}' in result.lines[-1]

    def test_a_name_may_be_in_the_damaged_file(self, both, west):
        west.write_text('')
        zones = '--availability-zone az-e --availability-zone az-w'
        result = both(f'hypervisor headroom --check {zones}')
        assert (result.code, result.column('Zone')) == (4, ['az-e'])

    def test_none_can_be_read(self, openstack):
        result = openstack('hypervisor audit', *facts('one', 'two'))
        assert (result.code, result.out) == (1, '')
        assert [line.split(':')[0] for line in result.lines] == [
            'Cannot read the facts file one',
            'Cannot read the facts file two',
            'No region has an answer',
        ]

    def test_too_old(self, openstack, east, broken):
        rewrite(broken, saved_at=ago(days=2))
        result = openstack(self.CHECKS[0], *facts(east, broken))
        assert (result.code, regions_of(result)) == (4, ['east', 'north'])
        assert result.lines[-1].startswith('prod/north: The facts are older')

    def test_redacted(self, openstack, east, save_region):
        hidden = save_region('west', fill_west, '--redact')
        result = openstack('hypervisor headroom', *facts(east, hidden))
        assert result.column('Hosts') == [2, 3]
        assert 'west' not in result.out
        # It may have the zone, under another name.
        line = 'hypervisor headroom --check --availability-zone az-e'
        assert openstack(line, *facts(east, hidden)).code == 4

    def test_with_no_names(self, both, west):
        rename(west, name=None, region=None)
        result = both('hypervisor headroom')
        assert list(result.by('Cloud', 'Region')) == [
            ('prod', 'east'),
            (None, None),
        ]
        assert result.lines[1].startswith(f'{west}: Facts from')


class TestRefusals:
    def test_one_region_twice(self, openstack, east, saved):
        other_name = saved('--os-cloud', 'test')
        for again in (east, other_name):
            result = openstack('hypervisor audit', *facts(east, again))
            assert 'are of the same region' in result.error()

    def test_regions_that_cannot_be_told_apart(self, both, east, west):
        rename(west, region='east')
        error = both('hypervisor audit').error()
        assert 'are both from the cloud prod in east' in error
        rename(west, name='test')
        assert both('hypervisor headroom').column('Cloud') == ['prod', 'test']
        for path in (east, west):
            rename(path, name=None, region=None)
        assert 'name no cloud' in both('hypervisor audit').error()

    def test_two_redacted_files(self, openstack, save_region):
        one = save_region('east', fill_east, '--redact')
        two = save_region('west', fill_west, '--redact')
        result = openstack('hypervisor audit', *facts(one, two))
        assert 'are both redacted' in result.error()

    @pytest.mark.parametrize(
        'line',
        [
            'hypervisor accel show a',
            'hypervisor cpu list',
            'hypervisor drain plan a',
            'hypervisor facts save --file -',
            'hypervisor forecast',
            'hypervisor report --file -',
            'server domain-type',
        ],
    )
    def test_other_commands_take_one_file(self, openstack, line):
        result = openstack(line, *facts('one', 'two'), output=None)
        assert result.code == 2
        assert 'takes one file' in result.lines[-1]


class TestMetrics:
    @pytest.fixture
    def samples(self, openstack):
        def run(*words, code=0):
            result = openstack('hypervisor metrics', *words, output=None)
            assert result.code == code, result.err
            return Samples(result.out)

        return run

    def test_they_are_those_of_each_file(self, samples, east, west):
        one, two = samples(*facts(east)), samples(*facts(west))
        assert one.keys().isdisjoint(two)
        assert samples(*facts(east, west)) == {**one, **two}
        assert samples(*facts(east, 'none'), code=4) == one

    def test_no_facts_file_is_replaced(self, both, east):
        result = both('hypervisor metrics --file', east, output=None)
        assert result.code == 2

    def test_each_region_takes_its_own_history(
        self, samples, openstack, save_region, saved
    ):
        history = []

        def grow(rack):
            host = rack.host('a', vcpus=100)
            for days in (28, 21, 14, 7):
                path = saved(name=f'{len(history)}.json')
                rewrite(path, saved_at=ago(days=days))
                history.append(path)
                rack.cloud.allocate(rack.cloud.new_id(), host, VCPU=7)

        one, two = save_region('east', grow), save_region('west', grow)
        alone = {
            **samples(*facts(one), '--history', *history[:4]),
            **samples(*facts(two), '--history', *history[4:]),
        }
        assert samples(*facts(one, two), '--history', *history) == alone
        assert sum('until_full' in name for name, _ in alone) == 2

        line = 'hypervisor metrics --history demo'
        stray = openstack(line, *facts(one, two), output=None)
        assert "any host of the file 'demo'" in stray.error()
