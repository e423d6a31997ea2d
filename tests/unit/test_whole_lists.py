"""No list loses a row in silence."""

import itertools
import json
import random
import re

import pytest

from osc_virtcheck.collect.http import paging
from osc_virtcheck.facts import file

EVERYONES = 'server domain-type --all-projects'
ORDERS = {
    'oldest first': lambda records: None,
    'newest first': list.reverse,
    'by the end of the UUID': lambda records: records.sort(
        key=lambda record: record['id'][::-1]
    ),
    'shuffled': random.Random(1).shuffle,
}


def during(cloud, pattern, numbers, change):
    """Call ``change(True)`` before these requests, and else with False."""
    count = itertools.count(1)

    def answer(request, context):
        change(next(count) in numbers)
        return cloud._answer(request, context)

    cloud.fail(pattern, {'text': answer})


def cell_out(cloud, pattern, numbers):
    """Take the cell of ``far`` out for these of the matching requests."""
    count = itertools.count(1)

    def answer(request, context):
        if next(count) in numbers:
            cloud.down_cell_hosts = {'far'}
        try:
            return cloud._answer(request, context)
        finally:
            cloud.down_cell_hosts = set()

    cloud.fail(pattern, {'text': answer})


@pytest.fixture
def two_cells(cloud):
    """Twelve servers, of which every other one is in the cell of ``far``."""
    cloud.page_size = 5
    cloud.add_host('near')
    cloud.add_host('far')
    return [
        cloud.add_server(f'vm{number}', ('near', 'far')[number % 2])
        for number in range(12)
    ]


@pytest.mark.parametrize('order', ORDERS)
def test_servers_in_any_order(cloud, openstack, order):
    cloud.page_size = 100
    cloud.add_host('cmp')
    ids = [cloud.add_server(f'vm{number}', 'cmp') for number in range(410)]
    ORDERS[order](cloud.servers)
    result = openstack(EVERYONES)
    assert (result.column('ID'), result.code) == (ids, 0)
    assert len(cloud.requests('/servers/detail')) <= 7


@pytest.mark.parametrize('options', ['--all-projects', '--host far', ''])
@pytest.mark.parametrize('page', [1, 2])
def test_a_cell_that_is_out_for_one_page(
    cloud, two_cells, openstack, options, page
):
    cloud.page_size = 3
    cell_out(cloud, '/servers/detail', {page})
    result = openstack(f'server domain-type {options}')
    wanted = two_cells[1::2] if 'far' in options else two_cells
    assert sorted(result.column('ID')) == sorted(wanted)
    # The first page of a project's own list has stubs for what it skips.
    assert result.code == (4 if (options, page) == ('', 1) else 0)


def test_a_cell_that_is_out_for_the_search_of_a_name(
    cloud, two_cells, openstack
):
    cell_out(cloud, '/servers/detail', {1})
    result = openstack(EVERYONES, 'vm1')
    assert (result.column('ID'), result.code) == ([two_cells[1]], 0)


@pytest.mark.parametrize('length', [1, 6])
@pytest.mark.parametrize('start', range(1, 11, 2))
def test_no_outage_of_a_cell_hides_servers(
    cloud, two_cells, openstack, start, length
):
    cell_out(cloud, '/servers|/os-services', range(start, start + length))
    result = openstack(EVERYONES)
    if result.code == 0:
        assert result.column('ID') == two_cells
    else:
        assert re.search('cell is down|Nova answered', result.err)


def test_servers_that_the_details_always_lack(cloud, two_cells, openstack):
    def drop(body):
        body['servers'] = [s for s in body['servers'] if s['name'] != 'vm1']

    cloud.edit('/servers/detail', drop)
    result = openstack(EVERYONES)
    assert (len(result.json), result.code) == (11, 4)
    assert 'left out 1 of them' in result.err


def test_a_server_that_is_deleted_meanwhile(cloud, two_cells, openstack):
    during(
        cloud, '/servers/detail', {1}, lambda now: now and cloud.servers.pop()
    )
    result = openstack(EVERYONES)
    assert (result.column('ID'), result.code) == (two_cells[:-1], 0)


@pytest.mark.parametrize(
    ('host', 'code', 'count'), [('far', 4, 0), ('near', 0, 6)]
)
def test_one_hosts_servers_while_a_cell_is_down(
    cloud, two_cells, openstack, host, code, count
):
    cloud.down_cell_hosts.add('far')
    result = openstack('server domain-type --host', host)
    assert (result.code, len(result.json)) == (code, count)


@pytest.mark.parametrize('words', [(), ('far',)], ids=['cloud', 'named'])
def test_the_audit_meets_a_cell_that_is_out_for_one_page(
    cloud, openstack, words
):
    cloud.add_host('far')
    server = cloud.add_server('vm', 'far')
    cell_out(cloud, r'/servers\?.*limit=1000', {1})
    result = openstack('hypervisor audit --rule missing-allocation', *words)
    assert result.column('Object') == [server]


def test_migrations_that_one_read_skips(cloud, saved):
    cloud.add_host('far')
    cloud.migrations.append(
        {
            'id': 1,
            'uuid': cloud.new_id(),
            'instance_uuid': cloud.new_id(),
            'status': 'finished',
            'migration_type': 'migration',
            'source_node': 'far.test',
            'dest_node': 'near.test',
            'created_at': '2020-01-01T00:00:00',
            'updated_at': None,
        }
    )
    cloud.fail('/os-migrations', {'json': {'migrations': []}}, None)
    (migration,) = file.load(str(saved())).migrations
    assert migration.uuid == cloud.migrations[0]['uuid']


@pytest.mark.parametrize(
    'line',
    [
        'hypervisor accel list --availability-zone nova',
        'hypervisor capacity --by zone',
    ],
)
def test_a_cell_that_is_out_for_the_list_of_zones(
    cloud, two_cells, openstack, line
):
    cell_out(cloud, '/os-services', {1})
    assert 'a cell is down' in openstack(line).error()


@pytest.mark.parametrize('hidden', [range(3), range(3, 8)], ids=str)
def test_a_page_of_hidden_nodes_is_not_the_last(cloud, openstack, hidden):
    cloud.page_size = 3
    ids = [cloud.add_host(f'cmp{number}') for number in range(11)]
    for number in hidden:
        cloud.hypervisors[number]['service'] = None
    del ids[hidden.start : hidden.stop]
    result = openstack('hypervisor accel list -c ID')
    assert (result.column('ID'), result.code) == (ids, 0)


def test_a_provider_that_may_be_a_hypervisor(cloud, openstack):
    cloud.add_host('cmp')
    cloud.fail(f'/os-hypervisors/{cloud.add_provider("other", {})}', 503)
    result = openstack('hypervisor accel list')
    assert result.code == 4
    assert result.err.startswith('other: cannot tell whether it is a hyp')


def projects(cloud, *, has_paging):
    """Let Keystone list two of five projects at a time."""
    records = [{'id': f'{n:032}', 'name': f'team{n}'} for n in range(5)]

    def answer(request, context):
        marker = request.qs.get('marker', [''])[0]
        page = [record for record in records if record['id'] > marker][:2]
        body = {'projects': page, 'links': {'next': None}}
        if len(page) == 2:
            body['truncated'] = True
            body['links']['next'] = request.url if has_paging else None
        return json.dumps(body)

    cloud.add_host('cmp')
    cloud.fail('/v3/projects', {'text': answer})
    return [record['name'] for record in records]


def test_projects_beyond_keystones_first_page(cloud, saved):
    names = projects(cloud, has_paging=True)
    assert [p.name for p in file.load(str(saved())).projects] == names


def test_projects_that_keystone_cuts_short(cloud, saved):
    projects(cloud, has_paging=False)
    assert 'raise list_limit' in file.load(str(saved(code=4))).projects.reason


@pytest.mark.parametrize('page_size', [1, 2, 3, 1000])
def test_server_groups_in_pages(cloud, saved, page_size):
    cloud.page_size = page_size
    cloud.add_host('cmp')
    for name in 'abcdef':
        cloud.add_server_group(name, 'affinity', [])
    groups = file.load(str(saved())).server_groups
    assert sorted(group.name for group in groups) == list('abcdef')


@pytest.mark.parametrize(
    'change',
    [lambda groups: groups.pop(0), list.reverse],
    ids=['gone', 'order'],
)
def test_server_groups_that_move_between_pages(cloud, saved, change):
    cloud.page_size = 3
    cloud.add_host('cmp')
    for name in 'abcdefg':
        cloud.add_server_group(name, 'affinity', [])
    groups = cloud.server_groups
    during(cloud, 'server-groups', {2}, lambda now: now and change(groups))
    found = file.load(str(saved())).server_groups
    assert {group.name for group in found} == {g['name'] for g in groups}


@pytest.mark.parametrize(
    ('path', 'unit'),
    [
        ('/os-hypervisors/detail', 'pages'),
        ('/servers', 'records'),
        ('/servers/detail', 'pages'),
        ('/flavors/detail', 'records'),
        ('/os-server-groups', 'pages'),
        ('/os-migrations', 'records'),
        ('/v2/images', 'pages'),
        ('/v3/projects', 'records'),
    ],
)
def test_a_list_that_never_ends(
    cloud, openstack, tmp_path, monkeypatch, path, unit
):
    cloud.add_host('cmp')
    cloud.add_server('vm', 'cmp')
    cloud.add_flavor('small')
    cloud.add_server_group('apart', 'affinity', [])
    cloud.migrations.append({'uuid': cloud.new_id(), 'status': 'completed'})
    first = {}

    def answer(request, context):
        if not first:
            first.update(json.loads(cloud._answer(request, context)))
        ((key, (record, *_)),) = first.items()
        page = [record | dict.fromkeys(('id', 'uuid'), cloud.new_id())]
        return json.dumps({key: page, 'next': '.', 'links': {'next': '.'}})

    others = 'limit=1&|task_state=|deleted=|status=[A-Z]'
    cloud.fail(rf'{path}(\?(?!.*({others}))|$)', {'text': answer})
    monkeypatch.setattr(paging, f'MAX_{unit.upper()}', 4)
    result = openstack(
        'hypervisor facts save --file', tmp_path / 'facts', output=None
    )
    assert result.code in (1, 4)
    assert [f'more than 4 {unit}' in line for line in result.lines].count(
        True
    ) == 1
