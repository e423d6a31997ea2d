"""The audit rule on migrations that the scheduler could get wrong."""

import re

import pytest

from tests.unit.storage.hosts import add_hosts, add_rbd

RULE = 'hypervisor audit --rule mixed-storage'
CEPH = 'CUSTOM_CEPH'


@pytest.fixture
def mixed(cloud):
    ids = add_hosts(
        cloud, a='60/6/18', b='60/0/18', c='251/5/71', d='251/0/76'
    )
    return dict(zip('abcd', ids, strict=True))


@pytest.fixture
def found(openstack):
    return lambda *words: openstack(RULE, *words).column('Severity')


def with_specs(cloud, specs):
    cloud.servers[-1]['flavor']['extra_specs'] = specs


def test_ceph_and_files_in_one_zone(cloud, mixed, openstack):
    cloud.add_server('vm', 'a')
    result = openstack(RULE)
    assert result.code == 3
    assert '1 server with disks in the pool pool-of-a to c and d' in result.out

    plan = openstack(re.search(': openstack (.*? plan a) ', result.out)[1])
    assert plan.column('Target') == ['b']
    assert 'for host in c d; do' in result.out
    for host in cloud.hypervisors[2:]:
        host['status'] = 'disabled'
    assert openstack(RULE).code == 0


@pytest.mark.parametrize('source', ['probe', 'facts', 'declaration'])
def test_the_plan_knows_what_the_audit_knew(
    cloud, site, openstack, saved, source
):
    """By their figures alone, these two pools look like one."""
    add_rbd(site, 'a', '60/6/55')
    add_rbd(site, 'b', '60/0/55', 'fast')
    cloud.add_aggregate('one', 'a')
    cloud.add_aggregate('two', 'b')
    cloud.add_server('vm', 'a')
    site.fleet.save()
    options = {
        'probe': ['--probe=ssh'],
        'facts': ['--facts', saved('--probe=ssh')],
        'declaration': ['--shared-disk=one', '--shared-disk=two'],
    }
    [remedy] = openstack(RULE, *options[source]).column('Remedy')

    plan = openstack(re.search(r': openstack (.*?) \(2\)', remedy)[1])

    assert plan.column('Target') == [None]


def test_a_server_on_volumes_is_safe(cloud, mixed, found):
    cloud.add_server('vm', 'a', volumes=[cloud.add_volume()], config_drive='')
    assert found() == []
    cloud.servers[0]['flavor']['ephemeral'] = 1
    assert found() == ['fail']


@pytest.mark.parametrize(
    ('version', 'pin', 'severities'),
    [('2.103', 'az', []), ('2.103', None, ['fail']), ('2.95', None, ['warn'])],
    ids=['pinned', 'free', 'not-shown'],
)
def test_zones(cloud, mixed, found, version, pin, severities):
    cloud.versions = '2.1', version
    cloud.add_aggregate('az', 'ab', availability_zone='az')
    cloud.add_flavor('f')
    zone = {'OS-EXT-AZ:availability_zone': 'az'}
    cloud.add_server('vm', 'a', pinned_availability_zone=pin, **zone)
    assert found() == severities


def test_cells(cloud, mixed, found):
    cloud.cells = {'c': 2, 'd': 2}
    cloud.add_flavor('f')
    cloud.add_server('vm', 'a')
    assert found() == []


def test_traits_hold_only_the_servers_that_ask_for_them(cloud, mixed, found):
    cloud.add_flavor('f')
    assert found() == ['warn']
    for host in 'ab':
        cloud.providers[mixed[host]]['traits'].append(CEPH)
    cloud.flavors[0]['extra_specs'] = specs = {f'trait:{CEPH}': 'required'}
    assert found() == []
    cloud.add_server('older', 'a')
    assert found() == ['fail']
    with_specs(cloud, specs)
    assert found() == []


@pytest.mark.parametrize(
    ('filters', 'severities'),
    [('AggregateInstanceExtraSpecsFilter', []), ('ComputeFilter', ['fail'])],
)
def test_aggregates(cloud, mixed, found, tmp_path, filters, severities):
    cloud.add_aggregate('ceph', 'ab', disk='ceph')
    cloud.add_server('vm', 'a')
    with_specs(cloud, {'aggregate_instance_extra_specs:disk': 'ceph'})
    config = tmp_path / 'nova.conf'
    config.write_text(f'[filter_scheduler]\nenabled_filters = {filters}\n')
    assert found('--scheduler-config', config) == severities


def test_storage_that_is_not_known(cloud, openstack, found):
    add_hosts(cloud, a='60/6/18', b='251/0/76')
    cloud.add_aggregate('both', 'ab')
    cloud.add_server('vm', 'a')
    assert openstack(RULE).code == 4
    assert found('--local-disk=both') == []
    add_hosts(cloud, c='900/50/300', d='900/0/300')
    assert found() == ['warn']


def test_one_storage_is_no_risk(cloud, ceph, found):
    cloud.add_server('vm', 'a')
    assert found() == []
