"""The rules on aggregates, room, server groups and drift."""

import json
import pathlib

import pytest

from tests.result import pick
from tests.unit.fake_cloud import stock
from tests.unit.maintenance.conftest import rack

__all__ = ['rack']


@pytest.fixture
def found(rack, openstack, saved):
    """Return a rule's findings, which a file and a plain audit have too."""
    for name in 'abc':
        rack.host(name)

    def run(rule_id):
        named = openstack('hypervisor audit --fail-on warn --rule', rule_id)
        path = saved()
        stored = openstack('hypervisor audit --rule', rule_id, '--facts', path)
        plain = openstack('hypervisor audit')
        assert (
            named.json
            == json.loads(stored.out.replace(f' --facts={path}', ''))
            == [r for r in plain.json if r['Rule'] == rule_id]
        )
        assert named.code == (3 if named.json else 0)
        assert plain.code == (3 if 'fail' in plain.column('Severity') else 0)
        return [
            pick(row, 'Severity', 'Hypervisor Hostname') for row in named.json
        ]

    return run


def test_aggregate_sync(found, rack, cloud):
    cloud.add_aggregate('east', 'ab', availability_zone='east')
    assert found('aggregate-sync') == []
    cloud.not_mirrored.add(rack.ids['a'])
    cloud.providers[rack.ids['c']]['aggregates'] = [
        cloud.aggregates[0]['uuid']
    ]
    assert found('aggregate-sync') == [('fail', 'a.test'), ('fail', 'c.test')]


def test_aggregate_sync_names_an_unread_host(rack, cloud, openstack):
    cloud.fail(f'{rack.host("a")}/|allocation_candidates', 500)
    cloud.add_aggregate('east', 'a')
    result = openstack('hypervisor audit --rule aggregate-sync')
    assert (result.column('Severity'), result.code) == (['unknown'], 4)
    assert result.column('Hypervisor Hostname') == ['a.test']


def test_allocation_size(found, rack, cloud):
    rack.guest('right', 'a', 2)
    rack.guest('wrong', 'a', 2)
    assert found('allocation-size') == []
    cloud.servers[-1]['flavor']['vcpus'] = 1
    cloud.hypervisors[0]['vcpus_used'] = 3
    assert found('allocation-size') == [('fail', 'a.test')]
    cloud.servers[-1]['OS-EXT-STS:task_state'] = 'resize_prep'
    assert found('allocation-size') == []


def test_pool_nearly_full(found, rack, cloud):
    cloud.add_aggregate('ceph', 'abc', virtcheck_shared_disk='true')
    rack.guest('vm', 'a', disk=45)
    rack.guest('vm', 'b', disk=44)
    assert found('pool-nearly-full') == []
    rack.guest('vm', 'c', disk=1)
    assert found('pool-nearly-full') == [('warn', None)]
    rack.guest('vm', 'c', disk=11)
    assert found('pool-nearly-full') == [('fail', None)]


@pytest.mark.parametrize('is_declared', [True, False])
def test_an_unread_pool_is_no_pass(rack, cloud, openstack, is_declared):
    uuid = rack.host('a')
    if is_declared:
        cloud.add_aggregate('ceph', 'a', virtcheck_shared_disk='true')
    else:
        cloud.providers[uuid]['aggregates'] = ['ceph']
        uuid = cloud.add_provider(
            'ceph',
            {'DISK_GB': stock(100)},
            ['MISC_SHARES_VIA_AGGREGATE'],
            aggregates=['ceph'],
        )
    cloud.fail(f'{uuid}/(usages|inventories)|allocation_candidates', 500)
    result = openstack('hypervisor audit --rule pool-nearly-full')
    assert (result.column('Severity'), result.code) == (['unknown'], 4)


def test_no_headroom(found, rack, openstack):
    rack.guest('vm', 'a', 5)
    rack.guest('vm', 'b', 5)
    assert found('no-headroom') == []
    rack.guest('vm', 'c', 5)
    assert found('no-headroom') == [('warn', None)]
    assert openstack('hypervisor audit a --rule no-headroom').json == []


def test_all_reserved(found, rack, cloud):
    cloud.providers[rack.ids['a']]['resources']['MEMORY_MB']['reserved'] = (
        16384
    )
    cloud.add_bare_metal(reserved=1)
    assert found('all-reserved') == [('warn', 'a.test')]


def test_stuck_server(found, rack):
    rack.guest('vm', 'a', status='REBOOT', updated='2999-01-01T00:00:00Z')
    assert found('stuck-server') == []
    rack.guest('vm', 'b', **{'OS-EXT-STS:task_state': 'deleting'})
    assert found('stuck-server') == [('warn', 'b.test')]


@pytest.mark.parametrize(
    ('policy', 'hosts', 'rules', 'expected'),
    [
        ('anti-affinity', 'aab', {}, [('fail', 'a.test')]),
        ('anti-affinity', 'aab', {'max_server_per_host': 2}, []),
        ('soft-anti-affinity', 'aab', {}, []),
        ('affinity', 'aab', {}, [('fail', 'b.test')]),
        ('affinity', 'aaa', {}, []),
    ],
)
def test_broken_affinity(found, rack, cloud, policy, hosts, rules, expected):
    cloud.add_server_group(
        'g', policy, [rack.guest('vm', h) for h in hosts], **rules
    )
    assert found('broken-affinity') == expected


def test_a_failed_read_is_no_pass(found, rack, cloud, openstack):
    rack.guest('going', 'a', **{'OS-EXT-STS:task_state': 'deleting'})
    cloud.fail('task_state=deleting', 500)

    plain = openstack('hypervisor audit')

    assert (plain.column('Severity'), plain.code) == (['unknown'], 4)
    assert 'Busy servers: Nova answered 500' in plain.err


def test_a_bad_pool_property_ends_only_its_rules(found, cloud, openstack):
    cloud.add_aggregate('ceph', 'ab', virtcheck_shared_disk='maybe')
    result = openstack('hypervisor audit')
    assert (result.column('Severity'), result.code) == (['unknown'], 4)


def test_a_file_of_the_first_release(openstack):
    [path] = (pathlib.Path(__file__).parents[1] / 'data').glob('*1*')
    result = openstack(
        'hypervisor audit --rule stuck-server --max-age 0 --facts', path
    )
    assert result.code == 4
    assert 'Cannot check stuck-server: the file lacks facts' in result.err


def test_ghost_domain(site):
    tree, other = site.add(), site.add('other')
    site.guest(tree, 'known')
    ghost = tree.add_domain(7)
    moved = site.guest(other, 'moved')
    assert tree.add_domain(2, active=False) == moved

    rows = site.run('hypervisor audit --rule ghost-domain').json

    assert [pick(row, 'Severity', 'Object') for row in rows] == [
        ('fail', ghost),
        ('warn', moved),
    ]
    assert 'virsh destroy' not in rows[1]['Remedy']


def test_the_only_running_copy_is_not_destroyed(site):
    tree, other = site.add(), site.add('other')
    site.guest(other, 'moved', status='SHUTOFF')
    tree.add_domain(1)

    [row] = site.run('hypervisor audit --rule ghost-domain').json

    assert (row['Severity'], 'virsh' in row['Remedy']) == ('fail', False)


def test_no_host_is_told_to_give_up_kvm(site):
    for name in 'ab':
        site.add(name, config='[libvirt]\nvirt_type = qemu\n')
    site.add('first')
    assert site.run('hypervisor audit --rule config-drift').json == []


def test_a_config_that_was_not_read_is_no_pass(site):
    site.add()
    assert (
        site.run('hypervisor audit --rule config-drift', probe='libvirt').code
        == 4
    )


def test_config_drift(site):
    for name in 'ab':
        site.add(name, config='[libvirt]\nimages_type = raw\n')
    site.add('odd', config='[libvirt]\nimages_type = qcow2\n')

    [row] = site.run('hypervisor audit --rule config-drift').json

    assert row['Hypervisor Hostname'] == 'odd.test'
    assert "Set '[libvirt] images_type = raw'" in row['Remedy']
    site.cloud.add_aggregate('special', ['odd'])
    assert site.run('hypervisor audit --rule config-drift').json == []
