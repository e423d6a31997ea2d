"""The rules on aggregates, room, groups and drift, against planted faults."""

import concurrent.futures
import re
import uuid

import pytest

from tests.functional import flavors
from tests.functional.test_allocations import run_remedy
from tests.functional.test_drain import run_shell
from tests.functional.waiting import delete_server, wait_until
from tests.functional.zone import HOSTS, IN_ZONE, ZONE, zone

__all__ = ['zone']

pytestmark = [pytest.mark.lab, pytest.mark.slow]

FIRST, SECOND, THIRD = HOSTS
GHOST = """<domain type='qemu'><name>ghost</name><uuid>{}</uuid>
<metadata><n:instance xmlns:n='http://openstack.org/xmlns/libvirt/nova/1.1'/>
</metadata><memory>65536</memory><os><type>hvm</type></os></domain>"""


@pytest.fixture
def remedies(zone, probed):
    def run(rule_id):
        result = probed(
            f'hypervisor audit {IN_ZONE} --fail-on warn --rule', rule_id
        )
        assert result.code == (3 if result.json else 0), result
        return result.column('Remedy')

    return run


@pytest.fixture
def boot_on(boot):
    return lambda host, **more: boot(
        'planted', availability_zone=f'{ZONE}:{host}', **more
    )


@pytest.fixture
def large_disk(zone, admin, undo):
    """A flavor with 95 percent of a host's disk."""
    size = int(zone.figures()[FIRST, 'DISK_GB'][0] * 0.95)
    return undo.enter_context(
        flavors.created(
            admin, [flavors.case(flavors.unique(), 1, 256, size, {})]
        )
    )[0]


@pytest.fixture
def config(lab, undo):
    path = lab.dir / f'hosts/{THIRD}/etc/nova/nova-compute.conf'
    text = path.read_text()
    undo.callback(path.write_text, text)
    return lambda lines: path.write_text(f'{text}{lines}\n')


def test_aggregate_sync(zone, remedies, lab, placement, aggregate):
    first, second = (zone.path(h).rpartition('/')[2] for h in (FIRST, SECOND))
    foreign = str(uuid.uuid4())
    placement.put(first, 'aggregates', [])
    placement.put(
        second,
        'aggregates',
        [zone.aggregate.uuid, foreign, aggregate([]).uuid],
    )

    missing, extra = remedies('aggregate-sync')
    run_shell(missing)
    run_shell(extra.partition(': ')[2])

    assert remedies('aggregate-sync') == []
    assert set(placement.put(second, 'aggregates', [zone.aggregate.uuid])) == {
        zone.aggregate.uuid,
        foreign,
    }


def test_unmapped_host(zone, openstack, lab):
    line = 'hypervisor audit --rule unmapped-host'
    lab.sql(f"""
        delete from nova_api.host_mappings where host = '{THIRD}';
        update nova_cell1.compute_nodes set mapped = 0 where host = '{THIRD}'
    """)
    try:
        [row] = openstack(line).json
        assert THIRD in row['Finding']
        run_remedy(lab, row['Remedy'])
        assert openstack(line).json == []
    finally:
        lab.nova_manage('cell_v2', 'discover_hosts')


def test_allocation_size(remedies, boot_on, lab):
    server = boot_on(FIRST)
    lab.sql(
        'update placement.allocations set used = 2 * used where consumer_id '
        f"= '{server.id}'"
    )
    [remedy] = remedies('allocation-size')
    run_remedy(lab, remedy)
    assert remedies('allocation-size') == remedies('missing-allocation') == []


def test_stuck_server(remedies, boot_on, lab):
    server = boot_on(FIRST)
    lab.sql(f"""
        update nova_cell1.instances set task_state = 'powering-off',
        updated_at = utc_timestamp() - interval 3 hour
        where uuid = '{server.id}'
    """)
    [remedy] = remedies('stuck-server')
    # The client asks before it resets a state.
    run_shell(f'echo y | {remedy.rpartition(": ")[2]}')
    assert remedies('stuck-server') == []


def test_broken_affinity(remedies, boot_on, admin, lab, undo):
    group = admin.compute.create_server_group(
        name='apart', policy='anti-affinity', rules={'max_server_per_host': 2}
    )
    undo.callback(admin.compute.delete_server_group, group)
    for _ in range(2):
        boot_on(FIRST, scheduler_hints={'group': group.id})
    assert remedies('broken-affinity') == []
    lab.sql(f"""
        update nova_api.instance_group_policy set rules = '{{}}' where group_id
        = (select id from nova_api.instance_groups where uuid = '{group.id}')
    """)
    [remedy] = remedies('broken-affinity')
    run_shell(remedy)
    assert remedies('broken-affinity') == []


def test_pool_nearly_full(
    zone, large_disk, openstack, boot_on, admin, aggregate
):
    def remedies():
        # A probe would show that the disks are local.
        line = f'hypervisor audit {IN_ZONE} --rule pool-nearly-full'
        return openstack(line).column('Remedy')

    aggregate(HOSTS, virtcheck_shared_disk='true')
    server = boot_on(FIRST, flavor_id=large_disk)
    [remedy] = remedies()
    assert 'delete servers' in remedy
    delete_server(admin, server)
    wait_until(lambda: remedies() == [], 'the host to report its disk')


def test_no_headroom(zone, remedies, admin, undo, boot_on):
    over_half = int(zone.figures()[FIRST, 'MEMORY_MB'][0] * 0.55)
    case = flavors.case(flavors.unique(), 1, over_half, 1, {})
    [flavor] = undo.enter_context(flavors.created(admin, [case]))
    for host in HOSTS:
        boot_on(host, flavor_id=flavor)
    [remedy] = remedies('no-headroom')
    assert remedy.startswith('Add a host')
    zone.add('compute-p4')
    assert remedies('no-headroom') == []
    zone.remove('compute-p4')


def test_all_reserved(zone, remedies, config, lab):
    def reserve(mib):
        config(f'[DEFAULT]\nreserved_host_memory_mb = {mib}')
        lab.run('restart-compute', THIRD)
        wait_until(
            lambda: (
                zone.get(THIRD, 'inventories')['MEMORY_MB']['reserved'] == mib
            ),
            'the reservation',
        )

    reserve(zone.get(THIRD, 'inventories')['MEMORY_MB']['total'])
    [remedy] = remedies('all-reserved')
    assert "Lower '[DEFAULT] reserved_host_memory_mb'" in remedy
    reserve(512)
    assert remedies('all-reserved') == []


def test_ghost_domain(remedies, lab):
    define = (
        'echo "$0" | virsh define /dev/stdin && virsh start --paused ghost'
    )
    lab.run('on', FIRST, 'sh', '-c', define, GHOST.format(uuid.uuid4()))
    [remedy] = remedies('ghost-domain')
    lab.run('on', FIRST, 'sh', '-c', remedy.rpartition(': ')[2])
    assert remedies('ghost-domain') == []


def test_config_drift(remedies, config):
    config('[libvirt]\nimages_type = raw')
    [remedy] = remedies('config-drift')
    config('\n'.join(re.search(r"Set '(\S+) (.+?)'", remedy).groups()))
    assert remedies('config-drift') == []


def test_no_alarm_while_servers_come_move_and_go(zone, probed, boot_on, admin):
    rule_ids = (
        'aggregate-sync unmapped-host allocation-size pool-nearly-full '
        'no-headroom all-reserved stuck-server broken-affinity ghost-domain '
        'config-drift'
    )
    named = ' '.join(f'--rule {rule_id}' for rule_id in rule_ids.split())
    compute = admin.compute
    group = compute.create_server_group(name='apart', policy='anti-affinity')

    def churn():
        for _ in range(2):
            servers = [
                boot_on(host, scheduler_hints={'group': group.id})
                for host in (FIRST, SECOND)
            ]
            run_shell(
                'openstack server migrate --live-migration --wait '
                f'{servers[0].id}'
            )
            for server in servers:
                delete_server(admin, server)

    results = []
    with concurrent.futures.ThreadPoolExecutor() as pool:
        running = pool.submit(churn)
        while not running.done():
            results.append(probed(f'hypervisor audit {IN_ZONE} {named}'))
    compute.delete_server_group(group)
    running.result()

    assert len(results) > 3
    assert {result.code for result in results} == {0}
    # A server can go between the read of the servers and that of Placement.
    for row in (row for result in results for row in result.json):
        assert (row['Rule'], row['Severity']) == ('no-headroom', 'info'), row
        assert 'but servers with no allocation could' in row['Finding']
