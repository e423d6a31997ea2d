"""Requests that the real scheduler refuses, and the remedy for each."""

import contextlib
import json
import re
import uuid

import msgspec
import openstack as sdk
import pytest

from osc_virtcheck.facts import file
from osc_virtcheck.model.scheduler_config import DEFAULT_FILTERS
from osc_virtcheck.probe import libvirt_xml
from tests import numa_hosts
from tests.functional import flavors, test_numa
from tests.functional.waiting import wait_until

pytestmark = [pytest.mark.lab, pytest.mark.slow]

ONLY_HERE = 'CUSTOM_VIRTCHECK_ONLY_HERE'
ALIAS = json.dumps({'name': 'gpu', 'vendor_id': '10de', 'product_id': '1db4'})
FILTERS = (
    *DEFAULT_FILTERS,
    'AggregateMultiTenancyIsolation',
    'NUMATopologyFilter',
    'PciPassthroughFilter',
)
CONFIG = f"""
[filter_scheduler]
enabled_filters = {','.join(FILTERS)}
[pci]
alias = {ALIAS}
[scheduler]
limit_tenants_to_placement_aggregate = true
enable_isolated_aggregate_filtering = true
[quota]
driver = nova.quota.DbQuotaDriver
instances = -1
cores = -1
ram = -1
server_groups = -1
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

    def flavor(self, vcpus, specs=None, ram=256):
        case = flavors.case(flavors.unique(), vcpus, ram, 1, specs or {})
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
    # For two minutes, the scheduler counts even the failed servers of that
    # group on the hosts that it chose.
    assert site.running(site.here, **site.group('anti-affinity'))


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
    command = re.search("'(openstack [^']*)'", reason)[1]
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


@pytest.fixture(scope='module')
def spare_host(lab):
    with lab.added_host('compute-spare') as name:
        yield name


@pytest.mark.parametrize('operation', ['resize', 'live-migrate'])
def test_a_move_that_finds_no_host(
    spare_host, site, admin, placement, undo, operation
):
    server, words = site.running(site.here), []
    if operation == 'resize':
        words.append(site.flavor(2, {f'trait:{ONLY_HERE}': 'required'}))

    def move_ends_as(status):
        if words:
            admin.compute.resize_server(server, words[0])
        else:
            # Before 2.34, which the SDK uses, Nova refuses at once.
            with contextlib.suppress(sdk.exceptions.BadRequestException):
                admin.compute.live_migrate_server(
                    server, block_migration='auto'
                )
        wait_until(
            lambda: (
                status
                in [
                    m.status
                    for m in admin.compute.migrations(server_id=server.id)
                ]
                and not admin.compute.get_server(server.id).task_state
            ),
            f'a move that is {status}',
        )

    move_ends_as('error')
    cause = site.explain(
        *words, '--server', server.id, '--operation', operation
    )
    assert cause[:2] == ('Placement', f'trait {ONLY_HERE}')

    [node] = admin.compute.hypervisors(hypervisor_hostname_pattern=spare_host)
    traits = placement.call('GET', f'/resource_providers/{node.id}/traits')[
        'traits'
    ]
    undo.callback(placement.put, node.id, 'traits', traits)
    placement.put(node.id, 'traits', [*traits, ONLY_HERE])
    move_ends_as('finished' if words else 'completed')


def numa_host(gpus):
    """Each of two nodes has 4 CPUs to pin, 4 to share and 3 pages of 1 GiB."""
    cells = ''.join(
        f"<cell id='{node}'><memory unit='KiB'>{11 << 20}</memory>"
        f"<pages unit='KiB' size='4'>{2 << 20}</pages>"
        f"<pages unit='KiB' size='{1 << 20}'>3</pages><cpus>"
        + ''.join(
            f"<cpu id='{n}' socket_id='{node}' core_id='{n}' siblings='{n}'/>"
            for n in range(node * 8, node * 8 + 8)
        )
        + '</cpus></cell>'
        for node in range(2)
    )
    device = {
        'vendor_id': '10de',
        'product_id': '1db4',
        'dev_type': 'type-PCI',
        'numa_node': 0,
        'parent_addr': None,
    }
    devices = [device | {'address': f'0000:0{n}:00.0'} for n in range(gpus)]
    return {
        'capabilities': '<capabilities><host><cpu><arch>x86_64</arch></cpu>'
        f'<topology><cells>{cells}</cells></topology></host><guest>'
        "<os_type>hvm</os_type><arch name='x86_64'><domain type='kvm'/>"
        '</arch></guest></capabilities>',
        'options': {
            'DEFAULT': {'vcpu_pin_set': None, 'reserved_huge_pages': []},
            'compute': {
                'cpu_shared_set': '0-3,8-11',
                'cpu_dedicated_set': '4-7,12-15',
            },
            'pci': {
                'alias': [ALIAS],
                'device_spec': [
                    json.dumps({'address': d['address']}) for d in devices
                ],
            },
        },
        'devices': devices,
        'ratios': {'cpu_allocation_ratio': 1.0, 'ram_allocation_ratio': 1.0},
        'guests': [],
        'server': {
            'flavor': {'vcpus': 1, 'memory_mb': 1, 'extra_specs': {}},
            'image': {},
        },
        'at_most': 0,
    }


def test_what_only_a_probe_shows(
    site, lab, placement, undo, usable, openstack, tmp_path
):
    """The host is a row that Nova's code wrote, and its probe a stand-in."""
    [row] = openstack(
        'flavor fit --by host --sort-column Fits', site.wide
    ).json[-1:]
    name = row['Hypervisor Hostname']
    (key,) = (key for key in usable if usable[key][0] == name)
    update = f"update nova_cell1.compute_nodes set {{}} where uuid = '{key}'"
    undo.callback(
        lab.sql, update.format('numa_topology = null, pci_stats = null')
    )

    def install(gpus):
        columns = test_numa.nova_answers([numa_host(gpus)])[0]['columns']
        lab.sql(
            update.format(
                ', '.join(f"{k} = '{v}'" for k, v in columns.items())
            )
        )

    install(gpus=1)
    stock = placement.call('GET', f'/resource_providers/{key}/inventories')[
        'inventories'
    ]
    undo.callback(placement.put, key, 'inventories', stock)
    placement.put(key, 'inventories', stock | {'PCPU': {'total': 8}})
    split = {'hw:numa_nodes': '2'}
    cases = {
        'huge pages': (2, 4096, {'hw:mem_page_size': '1GB'}),
        'NUMA': (6, 768, {'hw:numa_nodes': '3'}),
        'pinning': (6, 512, {'hw:cpu_policy': 'dedicated'}),
        'PCI alias': (1, 256, {'pci_passthrough:alias': 'gpu:2'}),
    }
    on_it = {'hypervisor_hostname': name}
    failed = {
        step: site.boot(site.flavor(vcpus, specs, ram), **on_it)
        for step, (vcpus, ram, specs) in cases.items()
    }

    path = tmp_path / 'facts.json'
    assert (
        openstack('hypervisor facts save --file', path, output=None).code == 0
    )
    host = numa_host(gpus=1)
    probe = numa_hosts.probe(
        libvirt_xml.parse_capabilities(host['capabilities']),
        test_numa.nova_conf(host['options']),
        devices=test_numa.devices_of(host),
    )
    snapshot = msgspec.structs.replace(
        file.load(str(path)), probes={key: probe}
    )
    path.write_bytes(file.encode(snapshot, compress=False))

    for step, server in failed.items():
        _, found, reason = site.cause(server, '--host', name, '--facts', path)
        assert found == step, reason
        vcpus, ram, specs = cases[step]
        if step == 'PCI alias':
            assert 'Add devices' in reason
            install(gpus=2)
        else:
            assert 'hw:numa_nodes' in reason or 'ask for fewer' in reason
            specs |= split
        assert site.passes(site.flavor(vcpus, specs, ram), **on_it), step
