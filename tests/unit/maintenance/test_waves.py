"""``drain waves`` as an operator types it. Every plan is replayed."""

import pytest

from tests import replay
from tests.planning import fleets, plans
from tests.result import pick
from tests.unit.maintenance.racks import cpu

WAVES = 'hypervisor drain waves'


@pytest.fixture
def plan(openstack, saved):
    """Return the rows by host, the moves, and the exit code of a check."""

    def run(words='', max_hosts=None):
        if max_hosts:
            words += f' --max-hosts {max_hosts}'
        hosts, path = openstack(f'{WAVES} --long --check {words}'), saved()
        moves = openstack(f'{WAVES} --moves --long {words} --facts', path).json
        replay.check(path.read_bytes(), hosts.json, moves, max_hosts)
        return hosts.by('Host'), moves, hosts.code

    return run


def fill(rack, vcpus, **hosts):
    for name, fields in hosts.items():
        rack.host(name, **fields)
        rack.guest(f'on-{name}', name, vcpus)


def waves(rows):
    return {name: row['Wave'] for name, row in rows.items()}


def test_half_full_hosts_take_two_waves(rack, plan):
    fill(rack, 4, a={}, b={}, c={}, d={})

    rows, moves, code = plan()

    assert sorted(waves(rows).values()) == [1, 1, 2, 2]
    assert {row['Lower Bound'] for row in rows.values()} == {2}
    assert [move['Wave'] for move in moves] == [1, 1, 2, 2, 2, 2]
    assert rows['a']['Projects'] == [moves[0]['Project']] == ['admin']
    assert (
        f'--host={moves[0]["Target"]} {moves[0]["ID"]}' in moves[0]['Command']
    )
    assert code == 0


def test_later_guests_go_to_patched_hosts(rack, plan):
    fill(rack, 1, a={}, b={}, c={}, d={})

    rows, moves, _ = plan(max_hosts=1)

    assert {row['Lower Bound'] for row in rows.values()} == {4}
    assert all(rows[m['Target']]['Wave'] < m['Wave'] for m in moves[1:])
    assert len(moves) == 5


@pytest.mark.parametrize(
    'newer', [{'hypervisor_version': 9000000}, {'cpu_info': cpu('avx512f')}]
)
def test_a_way_that_is_one_way_only(rack, plan, newer):
    """Old guests on the new hosts would leave those no room to trade."""
    usual = {'hypervisor_version': 8000000, 'cpu_info': cpu()}
    fill(rack, 4, a=usual, b=usual, c=usual | newer, d=usual | newer)

    rows, moves, code = plan()

    assert (max(waves(rows).values()), code) == (2, 0)
    assert {move['CPU'] for move in moves} == {'likely'}


def test_the_only_host_with_a_flag(rack, plan, openstack):
    fill(
        rack,
        1,
        a={'cpu_info': cpu('avx512f')},
        b={'cpu_info': cpu()},
        c={'cpu_info': cpu()},
    )

    rows, moves, code = plan()

    assert None not in waves(rows).values()
    assert [m['Name'] for m in moves if m['CPU'] == 'at-risk'] == ['on-a']
    assert code == 4
    [line] = openstack('hypervisor drain waves').lines
    assert line.startswith('1 move from a: the CPU is at risk')


def test_a_blocked_host_holds_up_no_other(rack, plan, openstack):
    fill(
        rack,
        1,
        a={},
        b={},
        c={'hypervisor_version': 99000000},
        d={'state': 'down'},
    )
    rack.guest('asleep', 'b', status='SUSPENDED')

    rows, _, code = plan()

    assert waves(rows) == {'a': 1, 'b': None, 'c': None, 'd': None}
    assert rows['b']['Blocker'] == 'asleep: resume it first'
    assert (
        'on-c: no target: it cannot go to hosts with a hypervisor older'
        in rows['c']['Blocker']
    )
    assert 'its host is down' in rows['d']['Blocker']
    assert code == 3
    moves = openstack(WAVES, '--moves')
    assert (moves.code, moves.lines) == (0, ['b, c and d: cannot be emptied'])


def test_too_full_for_any_wave(rack, plan):
    fill(rack, 5, a={}, b={}, c={})

    rows, moves, code = plan()

    assert pick(rows['a'], 'Wave', 'Guests', 'Blocker') == (
        None,
        None,
        'on-a: no room after the other moves: limited by VCPU',
    )
    assert (moves, code) == ([], 3)


def test_a_group_frees_its_hosts_as_it_moves(rack, cloud, plan):
    for name in 'abcd':
        rack.host(name)
    members = [rack.guest('member', name) for name in 'abc']
    cloud.add_server_group('apart', 'anti-affinity', members)

    rows, _, code = plan()

    assert sorted(waves(rows).values()) == [1, 2, 3, 4]
    assert (rows['a']['Lower Bound'], code) == (4, 0)


def test_guests_stay_in_their_zone_if_they_can(rack, cloud, plan):
    cloud.add_aggregate('east', 'ab', availability_zone='east')
    fill(rack, 1, c={}, d={})
    for name in 'ab':
        rack.host(name)
        rack.guest('vm', name, **{'OS-EXT-AZ:availability_zone': 'east'})

    _, moves, _ = plan()

    assert all((m['Source'] in 'ab') == (m['Target'] in 'ab') for m in moves)


def test_named_hosts_use_the_others_and_a_selector_does_not(rack, cloud, plan):
    fill(rack, 1, a={}, b={}, c={})
    cloud.add_aggregate('rack', 'ab')

    assert waves(plan('a b')[0]) == {'a': 1, 'b': 1}
    assert sorted(waves(plan('--aggregate rack')[0]).values()) == [1, 2]


def test_an_allocation_with_no_listed_server(rack, cloud, openstack):
    fill(rack, 1, a={}, b={}, c={})
    moving = rack.guest('moving', 'a', status='BUILD')
    cloud.allocate(moving, rack.ids['b'], VCPU=1)

    result = openstack(WAVES, '--check')

    assert waves(result.by('Host')) == {'a': None, 'b': None, 'c': 1}
    assert result.code == 4


def test_what_is_not_checked_is_no_pass(rack, openstack):
    fill(rack, 1, a={}, b={})
    rack.guest('vm', 'a', specs={'hw:mem_page_size': '1GB'})

    assert openstack(WAVES, '--check').code == 4
    assert openstack(WAVES, '--check', '--accept-unchecked').code == 0


def test_the_replay_refuses_an_overfilled_host(rack, openstack, saved):
    fill(rack, 4, a={}, b={}, c={}, d={})
    hosts, moves = (
        openstack(WAVES, *words).json for words in ((), ('--moves',))
    )
    moves[1]['Target'] = moves[0]['Target']
    with pytest.raises(AssertionError, match='VCPU'):
        replay.check(saved().read_bytes(), hosts, moves)


@pytest.mark.parametrize('seed', [1, 3, 4, 8, 11, 14])
def test_a_sample_against_the_solver(seed):
    ours, bound, best, is_whole = plans.against_the_solver(seed)
    assert (ours, bound, is_whole) == (best, best, True)


def test_tight_zones_against_the_solver():
    found = [plans.stranded(seed) for seed in range(8)]
    assert found == [(best, best, best) for *_, best in found]


def test_the_same_plan_every_time():
    hosts = fleets.plain_fleet(20, 0.7)
    first, second = (
        [
            (r.wave, r.node.id, [m.target.id for m in r.moves])
            for r in plans.waves_of(hosts)[0]
        ]
        for _ in range(2)
    )
    assert first == second


def test_a_split_affinity_group_stays(rack, cloud, plan):
    fill(rack, 1, a={}, b={}, c={}, d={})
    cloud.add_server_group(
        'near', 'affinity', [s['id'] for s in cloud.servers[:2]]
    )

    rows, _, code = plan()

    assert (rows['a']['Wave'], rows['b']['Wave'], code) == (None, None, 4)


def test_a_renamed_host_leaves_a_no_unproven(rack, openstack):
    fill(rack, 1, a={}, b={})
    rack.host('old', service={'host': 'b', 'disabled_reason': None})
    assert openstack(WAVES, 'a', '--check').code == 4


def test_the_moves_say_what_is_not_checked(rack, openstack):
    fill(rack, 1, a={}, b={})
    rack.guest('vm', 'a', specs={'hw:mem_page_size': '1GB'})
    assert 'huge pages' in openstack(WAVES, '--moves').err


def test_no_plan_without_the_servers(rack, cloud, openstack):
    rack.host('a')
    cloud.fail('/servers', 503)
    result = openstack('hypervisor drain waves')
    assert result.error().startswith('Cannot read the servers')


def test_a_long_table_ends_with_its_sum(openstack):
    line = 'hypervisor drain waves --facts demo'
    waves = openstack(line).column('Wave')
    planned = list(filter(None, waves))
    last = openstack(line, output='table').lines[-1]
    assert last.startswith(
        f'{len(planned)} of {len(waves)} hosts in {max(planned)} waves'
    )
