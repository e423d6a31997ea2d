"""Ironic with fake hardware, behind a real nova-compute."""

import contextlib
import subprocess

import openstack as sdk
import pytest

from tests.functional import flavors
from tests.functional.test_drain import run_shell
from tests.functional.waiting import delete_server, wait_until
from tests.result import pick

pytestmark = [pytest.mark.lab, pytest.mark.slow, pytest.mark.fleet(0, 1)]

HOST = 'compute-ironic'
ZONE = 'metal'
IN_ZONE = f'--availability-zone {ZONE}'
CLASS = 'CUSTOM_METAL'
SPECS = {f'resources:{CLASS}': '1'} | {
    f'resources:{name}': '0' for name in ('VCPU', 'MEMORY_MB', 'DISK_GB')
}


@pytest.fixture(scope='module')
def url(lab):
    try:
        lab.run('ironic-host', HOST)
        address = (lab.dir / 'hosts' / HOST / 'address').read_text().strip()
        yield f'http://{address}:6385'
    finally:
        lab.run('remove-host', HOST)


@pytest.fixture(scope='module')
def ironic(url):
    return sdk.connect(
        auth_type='none',
        baremetal_endpoint_override=url,
        load_envvars=False,
        load_yaml_config=False,
    ).baremetal


@pytest.fixture(scope='module')
def flavor(admin):
    case = flavors.case('metal', 8, 4096, 10, SPECS)
    with flavors.created(admin, [case]) as [flavor_id]:
        yield flavor_id


def figures(admin, node):
    """Return Placement's reserved and used, or None with no inventory."""
    path = f'/resource_providers/{node}'
    stock = admin.placement.get(f'{path}/inventories').json()
    if inventory := stock.get('inventories', {}).get(CLASS):
        usages = admin.placement.get(f'{path}/usages').json()['usages']
        return inventory['reserved'], usages[CLASS]
    return None


def candidates(admin, **query):
    response = admin.placement.get(
        '/allocation_candidates',
        params={'resources': f'{CLASS}:1', **query},
        microversion='1.36',
    )
    return len(response.json()['allocation_requests'])


@pytest.fixture(scope='module')
def nodes(admin, ironic, flavor, image):
    """Nodes in each state, by name, with their service in a zone."""
    compute, found = admin.compute, {}

    def enrol(name, *, is_provided=True, **options):
        node = found[name] = ironic.create_node(
            name=name, driver='fake-hardware', **options
        ).id
        if is_provided:
            ironic.set_node_provision_state(node, 'manage', wait=True)
            ironic.set_node_power_state(node, 'power off', wait=True)
            ironic.set_node_provision_state(node, 'provide', wait=True)
        return node

    def await_figures(name, *expected):
        wait_until(lambda: figures(admin, found[name]) == expected, name)

    with contextlib.ExitStack() as undo:
        enrol('in-use', resource_class='metal')
        await_figures('in-use', 0, 0)
        zone = compute.create_aggregate(name=ZONE, availability_zone=ZONE)
        undo.callback(compute.delete_aggregate, zone)
        compute.add_host_to_aggregate(zone, HOST)
        undo.callback(compute.remove_host_from_aggregate, zone, HOST)
        server = compute.create_server(
            name='metal', flavor_id=flavor, image_id=image.id, networks='none'
        )
        undo.callback(delete_server, admin, server)
        compute.wait_for_server(server, interval=1, wait=300)
        enrol('no-class', is_provided=False)
        enrol('enrolled', is_provided=False, resource_class='metal')
        ironic.set_node_maintenance(enrol('in-repair', resource_class='metal'))
        enrol('available-1', resource_class='metal')
        enrol('available-2', resource_class='metal')
        await_figures('available-2', 0, 0)
        await_figures('in-repair', 1, 0)
        await_figures('in-use', 1, 1)
        yield found


def test_accel(nodes, probed):
    result = probed(f'hypervisor accel list {IN_ZONE}')

    assert set(result.by('Hypervisor Hostname')) == set(nodes.values())
    assert set(result.column('Accelerator')) == {'bare-metal'}
    assert result.code == 0


def test_capacity(nodes, admin, openstack):
    result = openstack(f'hypervisor capacity --long {IN_ZONE}')

    rows = result.by('ID')
    assert {
        key: pick(row, 'Reserved', 'Used') for key, row in rows.items()
    } == {
        key: found for key in nodes.values() if (found := figures(admin, key))
    }
    assert sum(result.column('Free')) == candidates(admin) == 2
    assert rows[nodes['in-use']]['Note'] == 'in use'
    assert rows[nodes['in-repair']]['Note'] == 'unavailable'
    assert rows[nodes['enrolled']]['Note'] == 'unavailable'
    assert nodes['no-class'] in result.err


def test_no_node_is_patched_or_drained(nodes, admin, openstack, probed):
    listed = probed(f'hypervisor patch list --check {IN_ZONE}')
    assert (listed.json, listed.code) == ([], 4)
    assert 'Left out: 6 bare-metal nodes' in listed.lines

    [row] = openstack('hypervisor drain plan', HOST).json
    assert row['Blocker'] == 'a bare-metal server cannot be moved'

    for line, code in (('drain run', 1), ('patch run --exec false', 4)):
        for name in (HOST, nodes['available-1']):
            assert probed(f'hypervisor {line} --yes', name).code == code
            [service] = admin.compute.services(host=HOST)
            assert service.status == 'enabled'


def test_the_audit_leads_to_a_zone_that_has_every_node(
    nodes, admin, openstack, flavor
):
    def fits(options=''):
        return openstack(f'flavor fit {flavor} {options}').json[0]['Fits']

    [zone] = (a for a in admin.compute.aggregates() if a.name == ZONE)
    assert fits() == candidates(admin) == 2
    assert fits(IN_ZONE) == candidates(admin, member_of=zone.uuid) == 0
    line = f'hypervisor audit {IN_ZONE} --rule aggregate-sync'

    remedies = openstack(line).column('Remedy')

    assert len(remedies) == len(nodes) - 1
    for remedy in remedies:
        run_shell(remedy)
    assert openstack(line).json == []
    assert fits(IN_ZONE) == candidates(admin, member_of=zone.uuid) == 2


def test_the_audit_leads_to_a_resource_class(
    nodes, admin, lab, openstack, url
):
    line = f'hypervisor audit {IN_ZONE} --ignore aggregate-sync'

    [row] = openstack(line).json

    assert pick(row, 'Rule', 'Object') == (
        'missing-provider',
        nodes['no-class'],
    )
    command = row['Remedy'].partition(': ')[2].replace('<class>', 'metal')
    # Only the lab's own client has the commands for Ironic.
    programs = lab.run('python', '-c', 'import sys; print(sys.prefix)').strip()
    login = {'OS_AUTH_TYPE': 'none', 'OS_ENDPOINT': url}
    subprocess.run(
        command,
        shell=True,
        check=True,
        env={'PATH': f'{programs}/bin'} | login,
    )
    wait_until(lambda: figures(admin, nodes['no-class']), 'an inventory')
    assert openstack(line).json == []
