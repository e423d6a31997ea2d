import pytest

from tests.result import pick
from tests.unit.fake_cloud import KVM_TRAITS, TCG_TRAITS
from tests.unit.maintenance.racks import cpu


@pytest.fixture
def plan(openstack):
    def run(words='a', *more):
        return openstack(
            f'hypervisor drain plan --check --long {words}', *more
        )

    return run


def targets(result):
    return {row['Name']: row['Target'] for row in result.json}


def blockers(result):
    return {row['Name']: row['Blocker'] for row in result.json}


def test_room_is_counted_across_the_plan(rack, plan, saved):
    for name in 'abc':
        rack.host(name)
    rack.guest('one', 'a', 5)
    rack.guest('two', 'b', 5)

    result = plan('a b')

    assert targets(result) == {'one': 'c', 'two': None}
    assert (
        blockers(result)['two']
        == 'no room after the other moves: limited by VCPU'
    )
    assert result.code == 3
    replay = plan('a b --facts', saved())
    assert (replay.code, replay.json) == (3, result.json)


def test_a_tight_packing_is_found_where_spreading_fails(rack, plan):
    for name, vcpus in (('a', 12), ('b', 6), ('c', 6)):
        rack.host(name, vcpus)
    for number, vcpus in enumerate((3, 3, 2, 2, 2)):
        rack.guest(f'vm{number}', 'a', vcpus)

    result = plan()

    assert ''.join(result.column('Target')) in ('bbccc', 'ccbbb')
    assert (result.code, result.err) == (0, '')


def test_what_rules_a_host_out(rack, cloud, plan):
    rack.host('a')
    rack.host('b')
    rack.host('far', traits=(*KVM_TRAITS, 'CUSTOM_FAST'))
    cloud.add_aggregate('near', 'ab', availability_zone='near')
    cloud.add_aggregate('away', ['far'], availability_zone='away', ssd='true')
    here = {'OS-EXT-AZ:availability_zone': 'near'}
    fast = {'trait:CUSTOM_FAST': 'required'}
    rack.guest('plain', 'a', **here)
    rack.guest('trait', 'a', specs=fast, **here)
    rack.guest(
        'key', 'a', specs={'aggregate_instance_extra_specs:ssd': 'true'}
    )
    rack.guest('pinned', 'a', specs=fast, pinned_availability_zone='near')

    result = plan('a --cross-zone')

    assert targets(result) == {
        'plain': 'b',
        'trait': 'far',
        'key': 'far',
        'pinned': None,
    }
    rows = result.by('Name')
    assert rows['trait']['Not Checked'] == ['move to zone away']
    assert 'CUSTOM_FAST' in rows['pinned']['Blocker']
    assert set(plan('a --aggregate near').column('Target')) == {'b', None}
    assert set(plan().column('Target')) == {'b', None}
    assert blockers(plan())['trait'].endswith('add --cross-zone to use them')


@pytest.mark.parametrize(
    ('disabled', 'why'),
    [
        ('', 'there is no other host'),
        ('cb', 'the compute service is disabled on b and c'),
        ('bcdef', 'the compute service is disabled on 5 hosts'),
    ],
)
def test_a_blocker_starts_with_the_guests_own_zone(
    rack, cloud, plan, disabled, why
):
    rack.host('a')
    rack.host('far')
    rack.host('far-and-disabled', status='disabled')
    for name in disabled:
        rack.host(name, status='disabled')
    cloud.add_aggregate('near', f'a{disabled}', availability_zone='near')
    rack.guest('vm', 'a')

    assert blockers(plan()) == {
        'vm': f'no target in its zone: {why}; there is room on hosts in '
        'another zone; add --cross-zone to use them'
    }


def test_an_old_nova_does_not_say_what_is_pinned(rack, cloud, plan):
    cloud.versions = ('2.1', '2.95')
    rack.host('a')
    rack.host('b')
    cloud.add_aggregate('near', 'a', availability_zone='near')
    rack.guest('vm', 'a', **{'OS-EXT-AZ:availability_zone': 'near'})

    result = plan()

    # Pinned or not, it stays in its zone.
    assert blockers(result)['vm'] == (
        'no target in its zone: there is no other host; there is room on '
        'hosts in another zone; add --cross-zone to use them, unless it is '
        'pinned to its zone'
    )
    assert result.code == 3
    assert plan('a', '--cross-zone').code == 4


@pytest.mark.parametrize(
    ('target', 'fault', 'takes_stopped'),
    [
        ({'traits': TCG_TRAITS}, 'that emulate', False),
        ({'cpu_info': cpu(arch='aarch64')}, 'another architecture', False),
        ({'hypervisor_version': 8002001}, 'older than 8.2.2', True),
        ({'state': 'down'}, 'is down', False),
    ],
    ids=['emulation', 'architecture', 'version', 'down'],
)
def test_an_unlike_host(rack, plan, target, fault, takes_stopped):
    rack.host('a')
    rack.host('b', **target)
    rack.guest('running', 'a')
    rack.guest('stopped', 'a', status='SHUTOFF')

    result = plan()

    assert fault in blockers(result)['running']
    assert result.column('Target') == [None, 'b' if takes_stopped else None]
    assert result.code == 3


def test_a_compatible_cpu_comes_before_room(rack, plan):
    rack.host('a', cpu_info=cpu('rtm'))
    rack.host('newer', 64, cpu_info=cpu('avx512f'))
    rack.host('alike', 4, cpu_info=cpu('rtm', 'pku'))
    rack.guest('one', 'a', 4)
    rack.guest('two', 'a', 4)

    result = plan()

    assert [pick(row, 'Target', 'CPU') for row in result.json] == [
        ('alike', 'likely'),
        ('newer', 'at-risk'),
    ]
    assert 'lacks rtm' in result.json[1]['CPU Reason']
    assert result.code == 4


def test_server_groups(rack, cloud, plan):
    cloud.page_size = 2
    for name in 'abcd':
        rack.host(name, 16)

    def group(name, policy, hosts, **rules):
        members = [rack.guest(f'{name}-{h}', h) for h in hosts]
        cloud.add_server_group(name, policy, members, **rules)

    group('apart', 'anti-affinity', 'abc')
    group('pairs', 'anti-affinity', 'accd', max_server_per_host='2')
    group('close', 'affinity', 'a')
    group('soft', 'soft-affinity', 'a')

    result = plan('a b')

    found, why = targets(result), blockers(result)
    assert pick(found, 'apart-a', 'apart-b', 'pairs-a') == ('d', None, 'd')
    assert why['apart-b'].endswith('anti-affinity group apart')
    assert 'affinity group close' in why['close-a']
    assert found['soft-a'] in ('c', 'd')
    assert result.code == 3


def test_unread_groups_are_not_no_groups(rack, cloud, plan):
    rack.host('a')
    rack.host('b')
    rack.guest('vm', 'a')
    cloud.fail('os-server-groups', 500)

    result = plan()

    assert (result.column('Not Checked'), result.code) == (
        [['server groups']],
        4,
    )


def test_how_each_server_can_move(rack, cloud, plan):
    rack.host('a', 64)
    tpm = {'hw:tpm_version': '2.0'}
    rack.host(
        'b c',
        64,
        traits=(
            *KVM_TRAITS,
            'COMPUTE_SECURITY_TPM_2_0',
            'COMPUTE_SECURITY_TPM_TIS',
            'COMPUTE_SECURITY_TPM_SECRET_SECURITY_USER',
        ),
    )
    rack.host('dead', state='down')
    active = rack.guest('active', 'a')
    for status in ('SHUTOFF', 'SUSPENDED', 'MIGRATING', 'VERIFY_RESIZE'):
        rack.guest(status, 'a', status=status)
    rack.guest('tpm', 'a', specs=tpm)
    rack.guest('fpga', 'a', specs={'accel:device_profile': 'x'})
    rack.guest('lost', 'dead')
    node = cloud.add_bare_metal(used=1)
    cloud.add_server(
        'metal', 'ironic', **{'OS-EXT-SRV-ATTR:hypervisor_hostname': node}
    )

    rows = plan('a dead', node).by('Name')

    assert {
        name: (row['Method'], bool(row['Command']), row['Blocker'])
        for name, row in rows.items()
    } == {
        'active': ('live', True, None),
        'SHUTOFF': ('cold', True, None),
        'SUSPENDED': ('live', False, 'resume it first'),
        'MIGRATING': (
            None,
            False,
            'it is migrating; plan again when that ends',
        ),
        'VERIFY_RESIZE': (
            None,
            False,
            'confirm or revert its resize or migration first',
        ),
        'tpm': (
            'cold',
            False,
            'cannot live-migrate: it has a TPM; only its owner can read the '
            'secret '
            'of its TPM, so a cold migration by an admin ends in ERROR; ask '
            'its owner to resize it',
        ),
        'fpga': (
            None,
            False,
            'Nova cannot migrate its accelerator; shelve it',
        ),
        'lost': (
            'evacuate',
            True,
            'its host is down; fence it and evacuate: its disks are lost '
            'unless both hosts share them',
        ),
        'metal': (None, False, 'a bare-metal server cannot be moved'),
    }
    assert (
        f"--live-migration '--host=b c' {active}" in rows['active']['Command']
    )
    assert {request.method for request in cloud.requests('nova')} == {'GET'}


@pytest.mark.parametrize(('used', 'code'), [(0, 4), (8, 3)])
def test_nova_may_pin_on_a_host_without_pcpu(rack, plan, used, code):
    rack.host('a')
    rack.host('b')
    rack.guest('vm', 'a', specs={'hw:cpu_policy': 'dedicated'})
    if used:
        rack.guest('other', 'b', used)

    result = plan()

    assert blockers(result) == {'vm': 'no room: limited by PCPU'}
    assert result.column('Not Checked') == [[] if used else ['PCPU fallback']]
    assert result.code == code


def test_an_unread_target_leaves_the_check_open(rack, cloud, plan):
    rack.host('a')
    rack.guest('vm', 'a')
    cloud.fail(f'{rack.host("b")}/inventories', 500)

    result = plan()

    assert 'could not be read' in blockers(result)['vm']
    assert result.code == 4


@pytest.mark.parametrize(
    ('config', 'verdict'),
    [
        ('[libvirt]\ncpu_mode = custom\ncpu_models = Old\n', 'likely'),
        ('[workarounds]\nskip_cpu_compare_on_dest = true\n', 'likely'),
        ('', 'at-risk'),
    ],
    ids=['custom', 'left-to-libvirt', 'compared-by-nova'],
)
def test_a_probe_judges_the_guests_own_cpu(site, config, verdict):
    tree = site.add('a', config=config, cpu_info=cpu('rtm'))
    site.add('b', cpu_info=cpu())
    tree.answers['Old'] = "<cpu><feature name='sse2'/></cpu>"
    model = "<cpu mode='custom'><model fallback='forbid'>Old</model>{}</cpu>"
    rtm = "<feature policy='require' name='rtm'/>"
    site.guest(tree, 'modest', extra=model.format(''))
    site.guest(tree, 'greedy', extra=model.format(rtm))
    site.guest(tree, 'whole', extra="<cpu mode='host-passthrough'/>")

    result = site.run('hypervisor drain plan a')

    assert {row['Name']: row['CPU'] for row in result.json} == {
        'modest': verdict,
        'greedy': 'at-risk',
        'whole': 'at-risk',
    }
    assert (result.code, result.err) == (0, '')
