"""Drain plans and CPU baselines, with Placement and libvirt as the judges."""

import collections
import subprocess
import uuid

import msgspec
import pytest

from osc_virtcheck.cpu import models
from osc_virtcheck.probe import libvirt_xml
from tests import samples
from tests.functional.waiting import wait_until
from tools import environment

SOURCE_COUNT = 10


def placement(admin, method, path, **options):
    response = admin.placement.request(
        path, method, microversion='1.36', **options
    )
    assert response.ok, response.text
    return response.json() if response.content else None


@pytest.fixture(scope='module')
def zones(admin):
    """The zone of each made-up host, by service host."""
    return {
        host: aggregate.availability_zone
        for aggregate in admin.compute.aggregates()
        if aggregate.availability_zone
        for host in aggregate.hosts
    }


@pytest.fixture(scope='module')
def nodes(lab, zones):
    """The provider of each sound host of the big zones, by service host."""
    tight = lab.planted['tight_zones']
    planted = lab.planted.values()
    faulty = {n for names in planted if isinstance(names, list) for n in names}
    rows = lab.sql(
        'select host, hypervisor_hostname, uuid from nova_cell1.compute_nodes '
        "where deleted = 0 and hypervisor_type = 'QEMU' order by id"
    )
    return {
        host: key
        for host, name, key in rows
        if host.startswith('node-')
        and name not in faulty
        and zones[host] not in tight
    }


@pytest.fixture(scope='module')
def sources(admin, nodes):
    """Hosts of each big zone, among them one each with vGPUs and pinning."""
    members = {a.name: a.hosts for a in admin.compute.aggregates()}
    special = [
        next(host for host in nodes if host in members[name])
        for name in ('gpu', 'pinned')
    ]
    return list(dict.fromkeys([*special, *nodes]))[:SOURCE_COUNT]


@pytest.fixture
def few_hosts(admin, nodes):
    """An aggregate that is too small for the guests of ten hosts."""
    aggregate = admin.compute.create_aggregate(name=f'few-{uuid.uuid4().hex}')
    hosts = list(nodes)[-5:]
    for host in hosts:
        admin.compute.add_host_to_aggregate(aggregate, host)
    yield aggregate.name, hosts
    for host in hosts:
        admin.compute.remove_host_from_aggregate(aggregate, host)
    admin.compute.delete_aggregate(aggregate)


@pytest.fixture
def move(admin):
    """Move a server's allocation to a host if Placement finds it room."""
    originals = {}

    def put(server_id, allocations):
        path = f'/allocations/{server_id}'
        body = {**placement(admin, 'GET', path), 'allocations': allocations}
        placement(admin, 'PUT', path, json=body)

    def run(server_id, root_uuid):
        held = placement(admin, 'GET', f'/allocations/{server_id}')
        amounts = collections.Counter()
        for part in held['allocations'].values():
            amounts.update(part['resources'])
        query = {
            'in_tree': root_uuid,
            'resources': ','.join(f'{c}:{n}' for c, n in amounts.items()),
        }
        found = placement(admin, 'GET', '/allocation_candidates', params=query)
        for request in found['allocation_requests'][:1]:
            originals.setdefault(server_id, held['allocations'])
            put(server_id, request['allocations'])
            return True
        return False

    yield run
    for server_id, allocations in originals.items():
        put(server_id, allocations)


def over_capacity(lab):
    """Return the root providers of the trees that are over capacity."""
    rows = lab.sql(
        'select r.uuid from placement.inventories i '
        'join placement.resource_providers p on p.id = i.resource_provider_id '
        'join placement.resource_providers r on r.id = p.root_provider_id '
        'where (i.total - i.reserved) * i.allocation_ratio < ('
        'select sum(used) from placement.allocations a '
        'where a.resource_provider_id = p.id '
        'and a.resource_class_id = i.resource_class_id)'
    )
    return {key for (key,) in rows}


@pytest.mark.lab
def test_placement_accepts_a_plan(openstack, lab, nodes, sources, move):
    result = openstack('hypervisor drain plan', *sources)

    expected = lab.sql(
        'select uuid from nova_cell1.instances '
        f'where deleted = 0 and host in {tuple(sources)}'
    )
    assert sorted(result.column('ID')) == sorted(key for (key,) in expected)
    # The fleet has too few pinned hosts to take all the guests of one, and the
    # lab's QEMU is too old to migrate a vGPU live.
    placed = [row for row in result.json if row['Target']]
    assert {r['Flavor'] for r in result.json if r['Blocker']} <= {
        'p1.pinned',
        'g1.gpu',
    }
    assert {'g1.gpu', 'p1.pinned'} < {row['Flavor'] for row in placed}
    assert {row['CPU'] for row in placed} == {'likely'}
    assert set(result.column('Target')).isdisjoint(sources)
    roots = dict(lab.sql('select host, uuid from nova_cell1.compute_nodes'))
    for row in placed:
        assert move(row['ID'], roots[row['Target']]), row
    taken = {roots[row['Target']] for row in placed}
    # The fleet has such hosts, so the query is seen to work.
    assert (over := over_capacity(lab))
    assert over.isdisjoint(taken)


@pytest.mark.lab
def test_placement_agrees_where_room_runs_out(
    openstack, lab, nodes, zones, sources, few_hosts, move
):
    name, hosts = few_hosts
    result = openstack(
        'hypervisor drain plan --check --aggregate', name, *sources
    )

    placed = [row for row in result.json if row['Target']]
    stranded = {
        (zones[row['Source']], row['Flavor']): row
        for row in result.json
        if not row['Target']
    }
    assert placed and stranded
    assert result.code == 3
    for row in placed:
        assert move(row['ID'], nodes[row['Target']]), row
    assert over_capacity(lab).isdisjoint(nodes[host] for host in hosts)
    for (zone, _), row in stranded.items():
        # Each guest is pinned to its zone, which Placement does not know.
        allowed = [nodes[host] for host in hosts if zones[host] == zone]
        assert allowed
        assert not any(move(row['ID'], root) for root in allowed), row


@pytest.mark.lab
def test_a_server_group_holds_its_member(
    openstack, admin, lab, nodes, few_hosts
):
    name, hosts = few_hosts
    source = next(iter(nodes))
    members = [
        lab.sql(
            f"select uuid from nova_cell1.instances where host = '{host}' "
            'and uuid not in '
            '(select instance_uuid from nova_api.instance_group_member) '
            'order by memory_mb limit 1'
        )[0][0]
        for host in (source, *hosts)
    ]
    group = admin.compute.create_server_group(
        name=name, policy='anti-affinity'
    )
    try:
        # The API takes members only as they boot, which these hosts cannot.
        for member in members:
            lab.sql(
                'insert into nova_api.instance_group_member '
                f"(instance_uuid, group_id) select '{member}', id "
                f"from nova_api.instance_groups where uuid = '{group.id}'"
            )
        result = openstack('hypervisor drain plan --aggregate', name, source)
    finally:
        admin.compute.delete_server_group(group)

    row = result.by('ID')[members[0]]
    assert row['Target'] is None
    assert f'anti-affinity group {name}' in row['Blocker']


@pytest.mark.read_only
def test_a_facts_file_gives_the_same_answers(
    openstack, facts_file, compute_host
):
    for line in (
        'hypervisor cpu list --long',
        'hypervisor headroom --long --aggregate gpu',
        f'hypervisor drain plan --long {compute_host}',
    ):
        live, replay = openstack(line), openstack(line, '--facts', facts_file)
        assert (live.code, live.json) == (0, replay.json), line


@pytest.fixture
def configure(admin, lab):
    """Add lines to compute-01's configuration for the length of a test."""
    path = lab.dir / 'hosts/compute-01/etc/nova/nova-compute.conf'
    original = path.read_text()
    [[key]] = lab.sql(
        "select uuid from nova_cell1.compute_nodes where host = 'compute-01'"
    )

    def traits():
        body = placement(admin, 'GET', f'/resource_providers/{key}/traits')
        return set(body['traits'])

    usual = traits()

    def add(lines):
        path.write_text(original + '\n'.join(lines) + '\n')
        lab.run('restart-compute', 'compute-01')
        # The CPU traits follow the model, once the service has started.
        wait_until(lambda: traits() != usual, 'nova-compute to start')

    yield add
    path.write_text(original)
    lab.run('restart-compute', 'compute-01')
    wait_until(lambda: traits() == usual, 'nova-compute to start again')


@pytest.mark.lab
def test_a_guest_boots_on_the_baseline(openstack, admin, lab, configure, boot):
    result = openstack(
        'hypervisor cpu baseline compute-01 --long --probe ssh --ssh-config',
        lab.ssh_config,
    )
    assert (result.code, result.err) == (0, '')
    [row] = result.json

    configure(row['Config'])
    server = boot('on-the-baseline')

    domain = lab.run('on', 'compute-01', 'virsh', 'dumpxml', server.id)
    assert f'>{row["Model"]}</model>' in domain
    wait_until(
        lambda: (
            'Run /init'
            in admin.compute.get_server_console_output(server)['output']
        ),
        'the kernel to start its first program',
    )


@pytest.mark.lab
@pytest.mark.read_only
def test_two_generations_of_epyc_share_an_amd_model(lab):
    """The documents hold no features, so the lab's libvirt gives those."""

    def with_features(model):
        if not model.usable:
            return model
        name = aliases.get(model.name, model.name)
        cpu = f'<cpu><arch>x86_64</arch><model>{name}</model></cpu>'
        answer = subprocess.run(
            [*virsh, 'cpu-baseline', '--features', '/dev/stdin'],
            input=cpu,
            capture_output=True,
            text=True,
        )
        features = libvirt_xml.parse_features(answer.stdout)
        return msgspec.structs.replace(model, features=features)

    virsh = [environment.LAB_SCRIPT, 'on', 'compute-01', 'virsh', '--readonly']
    rome, genoa = (
        libvirt_xml.parse_domain_capabilities(
            samples.path(
                f'capabilities/domcaps-kvm-epyc-{name}.xml'
            ).read_text()
        )
        for name in ('rome', 'genoa')
    )
    # The lab's libvirt is older, and knows each model only by its alias.
    aliases = {m.canonical: m.name for m in rome.models if m.canonical}
    rome = msgspec.structs.replace(
        rome, models=tuple(map(with_features, rome.models))
    )

    best = models.choose([rome, genoa], 'AMD')

    assert (best.name, best.vendor) == ('EPYC-IBPB', 'AMD')
