"""Leaked, misplaced and missing allocations, and what only looks like one."""

import types

import pytest

from osc_virtcheck.collect import suspects
from tests.unit.allocations.conftest import ago, found
from tests.unit.fake_cloud import OTHER_PROJECT, stock

ZUN = {'type': 'container', 'name': 'zun', 'endpoints': []}


@pytest.fixture
def clock(monkeypatch):
    """The suspects' clock. It stands still, and records each pause."""
    clock = types.SimpleNamespace(now=0, pauses=[])
    clock.monotonic = lambda: clock.now
    clock.sleep = clock.pauses.append
    monkeypatch.setattr(suspects, 'time', clock)
    monkeypatch.setattr(suspects, 'SETTLE_S', 3)
    return clock


@pytest.fixture
def meanwhile(clock):
    """Run a function between the two looks at the suspects."""

    def install(change):
        clock.sleep = lambda seconds: change()

    return install


@pytest.mark.parametrize('hosts', [(), ('a', 'b')], ids=['cloud', 'named'])
def test_each_fault_and_its_remedy(site, hosts):
    a, b = site.ids['a'], site.ids['b']
    leak = site.hold('a')
    deleted = site.server('a', 'a', 'DELETED', updated=ago(minutes=11))
    failed = site.hold('a', site.move(site.server('a', 'a'), 'error'))
    twice, astray = site.server('a', 'ab'), site.server('a', 'b')
    shelved = site.server(None, 'a', 'SHELVED_OFFLOADED')
    bare = site.server('b', '', 'SHUTOFF')

    result = site.audit(*hosts)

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
def test_what_is_no_fault(site, cloud, hosts):
    site.server(None, 'a', 'BUILD')
    site.server('a', '', 'BUILD', 'spawning')
    site.server('a', 'a', 'SOFT_DELETED')
    site.server('a', 'a', 'SHELVED')
    site.server(None, '', 'SHELVED_OFFLOADED')
    site.server(None, 'a', 'SHELVED_OFFLOADED', 'spawning')
    site.server('a', '', task='deleting')
    site.server('a', 'a', 'DELETED', updated=ago(minutes=9))
    moving = site.server('a', 'b', 'MIGRATING', 'migrating')
    site.hold('a', site.move(moving, 'running'))
    resized = site.server('b', 'b', 'VERIFY_RESIZE')
    site.hold('a', site.move(resized, 'finished', 'resize', hours=23))
    site.hold('a', site.move(site.server('b', 'b'), 'confirming', 'resize'))
    site.move(site.server('a', 'ab'), 'accepted', 'evacuation')
    site.move(site.server('b', 'ab'), 'done', 'evacuation', hours=999)

    cloud.consumer_types[site.hold('a')] = 'RESERVATION'
    card = cloud.add_provider(
        'card', {'CUSTOM_FPGA': stock(2)}, parent=site.ids['a']
    )
    cloud.allocate(cloud.new_id(), card, CUSTOM_FPGA=1)
    pool = cloud.add_provider(
        'pool', {'DISK_GB': stock(99)}, ['MISC_SHARES_VIA_AGGREGATE']
    )
    cloud.allocate(cloud.new_id(), pool, DISK_GB=1)
    cloud.allocate(site.server('a', 'a'), pool, DISK_GB=1)

    result = site.audit(*hosts)

    assert (found(result), result.code) == ([], 0)


@pytest.mark.parametrize('host', 'ab')
def test_either_host_shows_a_misplaced_allocation(site, host):
    astray = site.server('a', 'b')
    site.hold('c')
    site.server('c', '')

    assert found(site.audit(host)) == [
        ('fail', 'misplaced-allocation', f'{host}.test', astray)
    ]


def test_an_evacuation_from_a_host_that_is_gone_is_never_cleaned(site, cloud):
    server = site.server('b', 'ab')
    site.move(server, 'done', 'evacuation')
    del cloud.hypervisors[0]

    rows = site.audit().by('Rule')

    assert rows['misplaced-allocation']['Remedy'].endswith(
        f'--provider {site.ids["a"]} {server}'
    )
    assert 'delete' not in rows['orphan-provider']['Remedy']


def test_devices_are_not_healed_away(site, cloud):
    card = cloud.add_provider('gpu', {'VGPU': stock(2)}, parent=site.ids['b'])
    cloud.allocate(site.server('a', 'b'), card, VGPU=1)

    (row,) = site.live().json

    assert 'heal_allocations' not in row['Remedy']


def test_a_leak_on_bare_metal(site, cloud):
    node, leak = cloud.add_bare_metal(reserved=1), cloud.new_id()
    cloud.allocate(leak, node, CUSTOM_BAREMETAL=1)

    assert found(site.audit()) == [('fail', 'leaked-allocation', node, leak)]


def test_a_stranger_may_be_a_container(site, cloud):
    cloud.other_services.append(ZUN)
    stranger, deleted = site.hold('a'), site.server('a', 'a', 'DELETED')

    rows = site.audit().by('Object')

    assert rows[deleted]['Severity'] == 'fail'
    assert rows[stranger]['Severity'] == 'warn'
    assert rows[stranger]['Remedy'].startswith(
        '(1) Check by its project and user that it is not a Zun'
    )


def test_only_a_server_of_novas_gets_a_bare_delete(site):
    stranger, deleted = site.hold('a'), site.server('a', 'a', 'DELETED')

    rows = site.audit().by('Object')

    assert rows[deleted]['Remedy'].startswith('openstack ')
    check, _, delete = rows[stranger]['Remedy'].partition(' Only then: ')
    assert 'another service' in check and f'show {stranger}' in check
    assert delete.endswith(f'allocation delete {stranger}')


def test_what_fixes_itself_is_not_reported(site, cloud, meanwhile):
    going, late = site.hold('a'), site.server('a', '')
    migration = site.hold('a')
    site.server('a', 'b', updated=ago(hours=1))

    def change():
        del cloud.providers[site.ids['a']]['allocations'][going]
        site.hold('a', late)
        site.move(cloud.new_id(), 'queued')
        cloud.migrations[-1]['uuid'] = migration
        cloud.servers[-1]['updated'] = ago(hours=0)

    meanwhile(change)
    result = site.live()

    assert (found(result), result.code) == ([], 0)


@pytest.mark.parametrize('command', ['audit', 'drain waves'])
def test_all_suspects_share_one_pause(site, openstack, clock, command):
    for host in 'abc':
        site.hold(host)

    openstack(f'hypervisor {command}')

    assert clock.pauses == [3]


def test_a_404_is_not_enough_for_a_leak(site, cloud):
    key = site.server('a', 'a', 'SOFT_DELETED', tenant_id=OTHER_PROJECT)
    cloud.fail(f'/servers/{key}', 404)

    assert found(site.live()) == []


def test_a_cell_is_down(site, cloud):
    site.add_host('gone')
    for _ in range(3):
        site.server('gone', ['gone'])
        site.server('a', 'a')
    cloud.down_cell_hosts.add('gone')

    result = site.audit(save_code=4)

    assert found(result) == [('unknown', 'leaked-allocation', None, None)]
    assert (result.code, len(result.lines)) == (4, 1)
    assert 'a cell is down' in result.err
    # Each of these could stall for a minute.
    assert not cloud.requests('/servers/[0-9a-f]{8}')


def test_a_cell_goes_down_meanwhile(site, cloud, meanwhile):
    key = site.hold('a')
    meanwhile(lambda: cloud.down_cell_hosts.add('c'))

    assert found(site.live()) == [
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
def test_what_cannot_be_read_is_unknown(site, cloud, url, answer, hosts):
    site.hold('a')
    cloud.fail(url, answer)

    result = site.live(*hosts)

    assert (result.column('Severity'), result.code) == (['unknown'], 4)
    # Servers and migrations each depend on the list of services.
    assert len(result.lines) == (2 if url == '/os-services' else 1)


def test_a_hidden_host_is_not_no_host(site, cloud):
    site.server('a', 'b')
    record = dict(cloud.servers[0])
    del record['OS-EXT-SRV-ATTR:host']
    cloud.fail(f'/servers/{record["id"]}', {'json': {'server': record}})

    assert site.live().column('Severity') == ['unknown']


def test_one_unread_provider_costs_only_its_host(site, cloud):
    site.server('a', 'a')
    leak = site.hold('b')
    cloud.fail(f'{site.ids["a"]}/allocations', 403)

    assert found(site.live()) == [
        ('fail', 'leaked-allocation', 'b.test', leak),
        ('unknown', 'leaked-allocation', 'a.test', None),
    ]


def test_two_misplaced_allocations_do_not_cancel_out(site, cloud):
    for number in range(60):
        site.add_host(f'h{number}')
    astray = {site.server('a', 'b'), site.server('b', 'a')}
    for host, count in zip(cloud.hypervisors, [1, 1], strict=False):
        host['running_vms'] = count

    assert set(site.live().column('Object')) == astray


def test_facts_without_a_second_read_convict_nobody(site, saved):
    site.hold('a')
    path = saved()
    path.write_text(path.read_text().replace('"consumers"', '"unused"'))

    result = site.live('--facts', path)

    assert (result.column('Severity'), result.code) == (['unknown'], 4)


def test_a_server_that_is_deleted_as_it_boots(site, cloud):
    """Nova 34 showed it as ACTIVE, with no task and no allocation."""
    server = site.server('a', holds='', updated=ago(seconds=2) + 'Z')
    assert site.audit().column('Rule') == ['missing-allocation']
    cloud.last_actions[server] = 'delete'
    assert site.audit().json == []
    cloud.servers[0]['updated'] = ago(hours=1) + 'Z'
    assert site.audit().column('Rule') == ['missing-allocation']
