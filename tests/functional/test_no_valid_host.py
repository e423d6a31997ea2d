"""Requests that the real scheduler refuses, and the remedy for each."""

import uuid

import openstack as sdk
import pytest

from osc_virtcheck.model.scheduler_config import DEFAULT_FILTERS
from tests.functional import flavors
from tests.functional.waiting import wait_until

pytestmark = [pytest.mark.lab, pytest.mark.slow]

ONLY_HERE = 'CUSTOM_VIRTCHECK_ONLY_HERE'
CONFIG = f"""
[filter_scheduler]
enabled_filters = {','.join(DEFAULT_FILTERS)},AggregateMultiTenancyIsolation
[scheduler]
limit_tenants_to_placement_aggregate = true
enable_isolated_aggregate_filtering = true
[quota]
driver = nova.quota.DbQuotaDriver
instances = -1
cores = -1
ram = -1
"""


@pytest.fixture(scope='module')
def config(lab, tmp_path_factory):
    path = tmp_path_factory.mktemp('scheduler') / 'nova.conf'
    path.write_text(CONFIG)
    lab.run('configure-scheduler', path)
    yield path
    lab.run('configure-scheduler')


class Site:
    """The flavor ``here`` fits only compute-01, and ``wide`` all but that."""

    def __init__(self, admin, placement, undo, image, run):
        self.admin, self.placement, self.run = admin, placement, run
        self._undo, self._image = undo, image
        self.project = admin.current_project_id
        self.here = self.flavor(1, {f'trait:{ONLY_HERE}': 'required'})
        self.wide = self.flavor(8)

    def flavor(self, vcpus, specs=None):
        case = flavors.case(flavors.unique(), vcpus, 256, 1, specs or {})
        return self._undo.enter_context(flavors.created(self.admin, [case]))[0]

    def group(self, policy):
        group = self.admin.compute.create_server_group(
            name=flavors.unique(), policy=policy
        )
        self._undo.callback(self.admin.compute.delete_server_group, group)
        return {'scheduler_hints': {'group': group.id}}

    def boot(self, flavor, **options):
        """Return the server, once it has failed or has an allocation."""
        server = self.admin.compute.create_server(
            name=f'virtcheck-{uuid.uuid4().hex[:8]}',
            image_id=self._image.id,
            flavor_id=flavor,
            networks='none',
            **options,
        )
        self._undo.callback(self.delete, server)
        wait_until(
            lambda: self.status(server) == 'ERROR' or self.held(server),
            'the scheduler',
        )
        return server

    def running(self, flavor, **options):
        server = self.boot(flavor, **options)
        return self.admin.compute.wait_for_server(server, interval=1, wait=300)

    def passes(self, flavor, **options):
        return bool(self.held(self.boot(flavor, **options)))

    def status(self, server):
        return self.admin.compute.get_server(server.id).status

    def held(self, server):
        return self.placement.call('GET', f'/allocations/{server.id}')[
            'allocations'
        ]

    def delete(self, server):
        self.admin.compute.delete_server(server)
        self.admin.compute.wait_for_delete(server, interval=1, wait=120)
        wait_until(lambda: not self.held(server), 'the allocation to go')

    def cause(self, server, *words):
        """Return the last row for a server that has failed."""
        wait_until(lambda: self.status(server) == 'ERROR', 'the failure', 60)
        return self.explain('--server', server.id, *words)

    def explain(self, *words):
        row = self.run(*words).json[-1]
        return row['Filter'], row['Step'], row['Reason']


@pytest.fixture
def site(admin, placement, undo, usable, image, openstack, config):
    def run(*words):
        return openstack(
            'flavor fit --explain --long --scheduler-config', config, *words
        )

    (key,) = (key for key, (_, host) in usable.items() if host == 'compute-01')
    placement.create_name(f'/traits/{ONLY_HERE}')
    traits = placement.call('GET', f'/resource_providers/{key}/traits')[
        'traits'
    ]
    undo.callback(placement.put, key, 'traits', traits)
    placement.put(key, 'traits', [*traits, ONLY_HERE])
    return Site(admin, placement, undo, image, run)


def test_anti_affinity(site):
    group = site.group('anti-affinity')
    first = site.running(site.here, **group)
    assert (
        site.cause(site.boot(site.here, **group))[0]
        == 'ServerGroupAntiAffinityFilter'
    )
    site.delete(first)
    assert site.running(site.here, **group)


def test_affinity(site):
    hard, soft = site.group('affinity'), site.group('soft-affinity')
    site.running(site.here, **hard)
    assert (
        site.cause(site.boot(site.wide, **hard))[0]
        == 'ServerGroupAffinityFilter'
    )
    site.running(site.here, **soft)
    assert site.passes(site.wide, **soft)


@pytest.mark.parametrize(
    ('options', 'words'),
    [
        (
            {'hypervisor_hostname': 'compute-01.lab.test'},
            ('--host', 'compute-01'),
        ),
        (
            {'availability_zone': 'nova:compute-01'},
            ('--availability-zone', 'nova:compute-01'),
        ),
    ],
)
def test_a_named_host(site, options, words):
    server = site.boot(site.wide, **options)
    assert words[0] in site.cause(server)[2]
    assert 'names the host compute-01' in site.cause(server, *words)[2]
    assert site.passes(site.wide)


def test_several_servers_at_once(site, admin, undo):
    group = site.group('anti-affinity')
    server = site.boot(site.here, min_count=2, max_count=2, **group)
    name = admin.compute.get_server(server.id).name.rpartition('-')[0]
    for other in admin.compute.servers(name=name):
        undo.callback(site.delete, other)
    assert site.cause(server, '--need', 2)[1] == 'several servers'
    assert site.running(site.here, **group)


def test_a_zone_out_of_step(site, admin, lab, undo):
    (zone,) = (
        a for a in admin.compute.aggregates() if a.availability_zone == 'az-c'
    )
    undo.callback(lab.nova_manage, 'placement', 'sync_aggregates')
    lab.sql(
        'use placement; delete m from resource_provider_aggregates m join '
        'placement.placement_aggregates a '
        f"on a.id = m.aggregate_id where a.uuid = '{zone.uuid}'"
    )
    server = site.boot(site.wide, availability_zone='az-c')
    assert site.cause(server)[:2] == (
        'map_az_to_placement_aggregate',
        'zone in Placement',
    )
    lab.nova_manage('placement', 'sync_aggregates')
    assert site.passes(site.wide, availability_zone='az-c')


def test_other_projects_are_kept_out(site, admin, aggregate):
    kept = aggregate(['compute-01'], filter_tenant_id=uuid.uuid4().hex)
    name, _, reason = site.cause(site.boot(site.here))
    assert name == 'AggregateMultiTenancyIsolation'
    assert f'filter_tenant_id<suffix>={site.project}' in reason
    admin.compute.set_aggregate_metadata(
        kept, {'filter_tenant_id2': site.project}
    )
    assert site.running(site.here)


def test_a_project_is_kept_in(site, admin, aggregate):
    aggregate(['compute-01'], filter_tenant_id=site.project)
    assert site.cause(site.boot(site.wide))[0] == 'require_tenant_aggregate'
    aggregate(['node-1', 'node-2', 'node-3'], filter_tenant_id2=site.project)
    assert site.passes(site.wide)


def test_an_isolated_aggregate(site, aggregate):
    aggregate(['compute-01'], **{'trait:COMPUTE_NODE': 'required'})
    name, _, reason = site.cause(site.boot(site.here))
    assert name == 'isolate_aggregates'
    assert 'trait:COMPUTE_NODE=required' in reason
    traits = dict.fromkeys(
        ('trait:COMPUTE_NODE', f'trait:{ONLY_HERE}'), 'required'
    )
    assert site.running(site.flavor(1, traits))


def test_quota(site, admin, undo, openstack):
    path = f'/os-quota-sets/{site.project}'
    undo.callback(admin.compute.delete, path)
    admin.compute.put(path, json={'quota_set': {'cores': 4, 'force': True}})
    with pytest.raises(sdk.exceptions.ForbiddenException):
        site.boot(site.wide)
    name, step, reason = site.explain(site.wide, '--project', site.project)
    assert (name, step) == ('Quota', 'quota cores')
    command = reason.split("'")[1].replace('<limit>', '1000000')
    assert openstack(command.removeprefix('openstack'), output=None).code == 0
    assert site.passes(site.wide)


def test_a_build_that_fails_on_the_host(site):
    """compute-02 is set up for a KVM that it does not have."""
    server = site.boot(
        site.flavor(1), hypervisor_hostname='compute-02.lab.test'
    )
    assert site.cause(server)[:2] == ('Compute', 'fault')
    assert site.running(
        site.flavor(1), hypervisor_hostname='compute-01.lab.test'
    )


@pytest.mark.parametrize('operation', ['resize', 'live-migrate'])
def test_a_move_that_finds_no_host(site, admin, operation):
    server = site.running(site.here)
    words = []
    if operation == 'resize':
        words.append(site.flavor(2, {f'trait:{ONLY_HERE}': 'required'}))
        admin.compute.resize_server(server, words[0])
    else:
        admin.compute.live_migrate_server(server, block_migration='auto')
    wait_until(
        lambda: any(
            m.status == 'error'
            for m in admin.compute.migrations(server_id=server.id)
        ),
        'the move to fail',
    )
    cause = site.explain(
        *words, '--server', server.id, '--operation', operation
    )
    assert cause[:2] == ('Placement', f'trait {ONLY_HERE}')
