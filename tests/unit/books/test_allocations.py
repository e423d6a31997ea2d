"""Leaked, misplaced and missing allocations, and what only looks like one."""

import time

import pytest

from osc_virtcheck.audit import suspects as analysis
from osc_virtcheck.collect import suspects
from tests.unit.books.conftest import ago, found
from tests.unit.fake_cloud import OTHER_PROJECT, stock

ZUN = {'type': 'container', 'name': 'zun', 'endpoints': []}


@pytest.fixture
def meanwhile(monkeypatch):
    """Run a function between the two looks at the suspects."""

    def install(change):
        monkeypatch.setattr(suspects, 'SETTLE_S', 0.0001)
        monkeypatch.setattr(
            time, 'sleep', lambda s: s == suspects.SETTLE_S and change()
        )

    return install


@pytest.mark.parametrize('hosts', [(), ('a', 'b')], ids=['cloud', 'named'])
def test_each_fault_and_its_remedy(books, hosts):
    a, b = books.ids['a'], books.ids['b']
    leak = books.hold('a')
    deleted = books.server('a', 'a', 'DELETED', updated=ago(minutes=11))
    failed = books.hold('a', books.move(books.server('a', 'a'), 'error'))
    twice, astray = books.server('a', 'ab'), books.server('a', 'b')
    shelved = books.server(None, 'a', 'SHELVED_OFFLOADED')
    bare = books.server('b', '', 'SHUTOFF')

    result = books.audit(*hosts)

    assert set(found(result)) == {
        ('fail', 'leaked-allocation', 'a.test', leak),
        ('fail', 'leaked-allocation', 'a.test', deleted),
        ('fail', 'leaked-allocation', 'a.test', failed),
        ('fail', 'misplaced-allocation', 'b.test', twice),
        ('fail', 'misplaced-allocation', 'b.test', astray),
        ('fail', 'misplaced-allocation', 'a.test', shelved),
        ('fail', 'missing-allocation', 'b.test', bare),
    }
    endings = {
        leak: f'allocation delete {leak}',
        twice: f'allocation unset --provider {b} {twice}',
        shelved: f'allocation unset --provider {a} {shelved}',
        # Nova 21 has no --force.
        astray: f'allocation delete {astray} (2) nova-manage placement '
        f'heal_allocations --instance {astray}',
        bare: f'heal_allocations --instance {bare}',
    }
    for key, ending in endings.items():
        assert result.by('Object')[key]['Remedy'].endswith(ending)
    assert (result.code, result.err) == (3, '')


@pytest.mark.parametrize('hosts', [(), 'a', 'b'], ids=['cloud', 'a', 'b'])
def test_what_is_no_fault(books, cloud, hosts):
    books.server(None, 'a', 'BUILD')
    books.server('a', '', 'BUILD', 'spawning')
    books.server('a', 'a', 'SOFT_DELETED')
    books.server('a', 'a', 'SHELVED')
    books.server(None, '', 'SHELVED_OFFLOADED')
    books.server(None, 'a', 'SHELVED_OFFLOADED', 'spawning')
    books.server('a', '', task='deleting')
    books.server('a', 'a', 'DELETED', updated=ago(minutes=9))
    moving = books.server('a', 'b', 'MIGRATING', 'migrating')
    books.hold('a', books.move(moving, 'running'))
    resized = books.server('b', 'b', 'VERIFY_RESIZE')
    books.hold('a', books.move(resized, 'finished', 'resize', hours=23))
    books.hold('a', books.move(books.server('b', 'b'), 'confirming', 'resize'))
    books.move(books.server('a', 'ab'), 'accepted', 'evacuation')
    books.move(books.server('b', 'ab'), 'done', 'evacuation', hours=999)

    cloud.consumer_types[books.hold('a')] = 'RESERVATION'
    card = cloud.add_provider(
        'card', {'CUSTOM_FPGA': stock(2)}, parent=books.ids['a']
    )
    cloud.allocate(cloud.new_id(), card, CUSTOM_FPGA=1)
    pool = cloud.add_provider(
        'pool', {'DISK_GB': stock(99)}, ['MISC_SHARES_VIA_AGGREGATE']
    )
    cloud.allocate(cloud.new_id(), pool, DISK_GB=1)
    cloud.allocate(books.server('a', 'a'), pool, DISK_GB=1)

    result = books.audit(*hosts)

    assert (found(result), result.code) == ([], 0)


@pytest.mark.parametrize('host', 'ab')
def test_either_host_shows_a_misplaced_allocation(books, host):
    astray = books.server('a', 'b')
    books.hold('c')
    books.server('c', '')

    assert found(books.audit(host)) == [
        ('fail', 'misplaced-allocation', f'{host}.test', astray)
    ]


def test_an_evacuation_from_a_host_that_is_gone_is_never_cleaned(books, cloud):
    server = books.server('b', 'ab')
    books.move(server, 'done', 'evacuation')
    del cloud.hypervisors[0]

    rows = books.audit().by('Rule')

    assert rows['misplaced-allocation']['Remedy'].endswith(
        f'--provider {books.ids["a"]} {server}'
    )
    assert 'delete' not in rows['orphan-provider']['Remedy']


def test_devices_are_not_healed_away(books, cloud):
    card = cloud.add_provider('gpu', {'VGPU': stock(2)}, parent=books.ids['b'])
    cloud.allocate(books.server('a', 'b'), card, VGPU=1)

    (row,) = books.live().json

    assert 'heal_allocations' not in row['Remedy']


def test_a_leak_on_bare_metal(books, cloud):
    node, leak = cloud.add_bare_metal(reserved=1), cloud.new_id()
    cloud.allocate(leak, node, CUSTOM_BAREMETAL=1)

    assert found(books.audit()) == [('fail', 'leaked-allocation', node, leak)]


def test_a_stranger_may_be_a_container(books, cloud):
    cloud.other_services.append(ZUN)
    stranger, deleted = books.hold('a'), books.server('a', 'a', 'DELETED')

    rows = books.audit().by('Object')

    assert rows[deleted]['Severity'] == 'fail'
    assert rows[stranger]['Severity'] == 'warn'
    assert rows[stranger]['Remedy'].startswith(
        'Make sure that it is not a Zun'
    )


def test_what_mends_itself_is_not_reported(books, cloud, meanwhile):
    going, late = books.hold('a'), books.server('a', '')
    migration = books.hold('a')
    books.server('a', 'b', updated=ago(hours=1))

    def change():
        del cloud.providers[books.ids['a']]['allocations'][going]
        books.hold('a', late)
        books.move(cloud.new_id(), 'queued')
        cloud.migrations[-1]['uuid'] = migration
        cloud.servers[-1]['updated'] = ago(hours=0)

    meanwhile(change)
    result = books.live()

    assert (found(result), result.code) == ([], 0)


def test_a_404_is_not_enough_for_a_leak(books, cloud):
    key = books.server('a', 'a', 'SOFT_DELETED', tenant_id=OTHER_PROJECT)
    cloud.fail(f'/servers/{key}', 404)

    assert found(books.live()) == []


def test_a_cell_is_down(books, cloud):
    books.add_host('gone')
    for _ in range(3):
        books.server('gone', ['gone'])
        books.server('a', 'a')
    cloud.down_cell_hosts.add('gone')

    result = books.audit(save_code=4)

    assert found(result) == [('unknown', 'leaked-allocation', None, None)]
    assert (result.code, len(result.lines)) == (4, 1)
    assert 'a cell is down' in result.err
    # Each of these could stall for a minute.
    assert not cloud.requests('/servers/[0-9a-f]{8}')


def test_a_cell_goes_down_meanwhile(books, cloud, meanwhile):
    key = books.hold('a')
    meanwhile(lambda: cloud.down_cell_hosts.add('c'))

    assert found(books.live()) == [
        ('unknown', 'leaked-allocation', 'a.test', key)
    ]


@pytest.mark.parametrize('hosts', [(), 'a'], ids=['cloud', 'named'])
@pytest.mark.parametrize(
    ('url', 'answer'),
    [
        (r'/servers\?', 403),
        (r'/servers\?', {'json': {'servers': [{'id': 'unfiltered'}]}}),
        ('/servers/[0-9a-f]{8}', 500),
        ('/servers/detail', 403),
        ('/os-migrations', 403),
        ('/os-services', 403),
        ('test/allocations/', 403),
        ('/allocations$', 403),
    ],
)
def test_what_cannot_be_read_is_unknown(books, cloud, url, answer, hosts):
    books.hold('a')
    cloud.fail(url, answer)

    result = books.live(*hosts)

    assert (result.column('Severity'), result.code) == (['unknown'], 4)
    assert len(result.lines) == 1


def test_a_hidden_host_is_not_no_host(books, cloud):
    books.server('a', 'b')
    record = dict(cloud.servers[0])
    del record['OS-EXT-SRV-ATTR:host']
    cloud.fail(f'/servers/{record["id"]}', {'json': {'server': record}})

    assert books.live().column('Severity') == ['unknown']


def test_one_unread_provider_costs_only_its_host(books, cloud):
    books.server('a', 'a')
    leak = books.hold('b')
    cloud.fail(f'{books.ids["a"]}/allocations', 403)

    assert found(books.live()) == [
        ('fail', 'leaked-allocation', 'b.test', leak),
        ('unknown', 'leaked-allocation', 'a.test', None),
    ]


@pytest.mark.parametrize(
    ('counts', 'listed'), [((1, 0, 1), 'ab'), ((None,) * 3, 'abc')]
)
def test_a_large_cloud_lists_only_hosts_that_do_not_add_up(
    books, cloud, monkeypatch, counts, listed
):
    monkeypatch.setattr(analysis, 'FEW_HOSTS', 2)
    astray = books.server('a', 'b')
    books.server('c', 'c')
    for host, count in zip(cloud.hypervisors, counts, strict=True):
        host['running_vms'] = count

    result = books.live()

    assert result.column('Object') == [astray]
    asked = cloud.requests(r'/servers\?.*host=[abc]\b')
    assert {request.qs['host'][0] for request in asked} == set(listed)
    assert not cloud.requests('/servers/detail')


def test_facts_without_a_second_look_convict_nobody(books, saved):
    books.hold('a')
    path = saved()
    path.write_text(path.read_text().replace('"consumers"', '"unused"'))

    result = books.live('--facts', path)

    assert (result.column('Severity'), result.code) == (['unknown'], 4)
