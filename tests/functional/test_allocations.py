"""The allocation audit, against planted faults and nova-manage."""

import concurrent.futures
import re
import shlex
import subprocess
import threading

import pytest

from tests.functional.waiting import delete_server
from tests.result import pick
from tools.environment import OPENSTACK

# The rule that reports each kind of fault that the fleet has.
RULES = {
    'tcg': 'emulated-host',
    'down': 'host-down',
    'leaked_allocation': 'leaked-allocation',
    'orphan_provider': 'orphan-provider',
    'node_without_service': 'orphan-provider',
}
REAL_HOSTS = {
    ('emulated-host', 'compute-01.lab.test'),
    ('kvm-broken', 'compute-02.lab.test'),
}
COSTLY_RULES = (
    'aggregate-sync',
    'allocation-size',
    'pool-nearly-full',
    'no-headroom',
    'all-reserved',
    'stuck-server',
    'broken-affinity',
    'unmapped-host',
)
# Those two rules read every server, which is slow.
WITHOUT_SERVERS = (
    'hypervisor audit --ignore no-headroom --ignore mixed-storage'
)
KEY = ('Severity', 'Rule', 'Hypervisor Hostname', 'Object')
ON_CONSUMERS = (
    '--rule leaked-allocation --rule misplaced-allocation '
    '--rule missing-allocation --rule stuck-migration'
)
# A planted leak can overfill its host too, so the database has to tell.
OVERFULL = """
    select p.name from placement.resource_providers p
    join placement.inventories i on i.resource_provider_id = p.id
    join placement.allocations a on a.resource_provider_id = p.id
        and a.resource_class_id = i.resource_class_id
    where p.name != p.uuid
    group by p.name, i.id, i.total, i.reserved, i.allocation_ratio
    having sum(a.used) > (i.total - i.reserved) * round(i.allocation_ratio, 3)
"""
MIGRATION = 'f1ee7000-0000-4000-8000-000000000001'


@pytest.fixture
def _discard_the_fleet(lab):
    """Remove a fleet that the test has changed, so that no other gets it."""
    yield
    lab.sql(f"delete from nova_cell1.migrations where uuid='{MIGRATION}'")
    lab.run('fleet', 0)


def found(lab, rows):
    """Return the rule and the host or provider of each finding, sorted."""
    names = dict(
        lab.sql('select uuid, name from placement.resource_providers')
    )
    return sorted(
        (row['Rule'], row['Hypervisor Hostname'] or names[row['Object']])
        for row in rows
        # The fleet has several kinds of CPU and storage, and tight zones.
        if row['Rule'] not in ('mixed-cpus', 'mixed-storage', 'no-headroom')
    )


def planted(lab):
    faults = lab.planted
    pairs = [(rule, n) for key, rule in RULES.items() for n in faults[key]]
    overfull = [name for (name,) in lab.sql(OVERFULL)]
    assert set(overfull) >= set(faults['over_capacity'])
    pairs += [('over-capacity', name) for name in overfull]
    return sorted([*pairs, *REAL_HOSTS])


def leaks_by_nova_manage(lab):
    oracle = lab.nova_manage('placement', 'audit', '--verbose')
    return set(re.findall(r'consumer UUID (\S+) on', oracle.stdout))


def objects(rows, rule):
    return {row['Object'] for row in rows if row['Rule'] == rule}


def assert_finds_what_was_planted(lab, result):
    assert found(lab, result.json) == planted(lab)
    assert (result.code, len(result.lines)) == (3, 1)
    leaks = objects(result.json, 'leaked-allocation')
    assert leaks == leaks_by_nova_manage(lab)


def run_remedy(lab, remedy):
    if guarded := re.search(r': (openstack .*) \(2\) Only then: (.*)', remedy):
        remedy = ' && '.join(guarded.groups())
    for command in filter(None, re.split(r' && | ?\(\d\) ', remedy)):
        program, *words = shlex.split(command)
        if program == 'nova-manage':
            lab.nova_manage(*words).check_returncode()
        else:
            assert program == 'openstack'
            subprocess.run([OPENSTACK, *words], check=True, timeout=120)


def muddle(lab):
    """Plant the faults that the fleet lacks; return each server's rule."""
    rows = lab.sql(
        'select min(i.uuid), p.id, p.name from nova_cell1.instances i '
        'join placement.resource_providers p on p.name = i.node '
        "where i.host like 'node-%' and i.vcpus = 2 group by p.id, p.name "
        'order by p.id limit 6'
    )
    astray, twice, bare, stuck, soft, _ = (row[0] for row in rows)
    (_, source_id, source), (_, other_id, other) = rows[3], rows[5]
    allocations = 'placement.allocations'
    columns = 'resource_provider_id, consumer_id, resource_class_id, used'
    columns += ', created_at'
    lab.sql(f"""
        insert into {allocations} ({columns})
            select {other_id}, consumer_id, resource_class_id, used, now()
            from {allocations} where consumer_id = '{twice}';
        insert into {allocations} ({columns})
            select {source_id}, '{MIGRATION}', resource_class_id, used, now()
            from {allocations} where consumer_id = '{stuck}';
        insert into placement.consumers (uuid, project_id, user_id, created_at)
            select '{MIGRATION}', project_id, user_id, now()
            from placement.consumers where uuid = '{stuck}';
        update {allocations} set resource_provider_id = {other_id}
            where consumer_id in ('{astray}', '{stuck}');
        delete from {allocations} where consumer_id = '{bare}';
        delete from placement.consumers where uuid = '{bare}';
        update nova_cell1.instances set vm_state = 'soft-delete'
            where uuid = '{soft}';
        update nova_cell1.instances set task_state = 'migrating'
            where uuid = '{stuck}';
        insert into nova_cell1.migrations set uuid = '{MIGRATION}',
            instance_uuid = '{stuck}', status = 'running', deleted = 0,
            migration_type = 'live-migration', hidden = 0,
            source_node = '{source}', dest_node = '{other}',
            created_at = utc_timestamp() - interval 1 day
    """)
    return {
        astray: 'misplaced-allocation',
        twice: 'misplaced-allocation',
        bare: 'missing-allocation',
        stuck: 'stuck-migration',
    }


@pytest.mark.lab
@pytest.mark.read_only
def test_the_fleet(lab, openstack):
    assert_finds_what_was_planted(lab, openstack(WITHOUT_SERVERS))


@pytest.mark.lab
@pytest.mark.read_only
def test_the_fleets_facts(lab, openstack, facts_file):
    stored = openstack('hypervisor audit --facts', facts_file)

    assert found(lab, stored.json) == planted(lab)


@pytest.mark.lab
@pytest.mark.slow
@pytest.mark.fleet(210, 2)
def test_another_fleet(lab, openstack):
    assert_finds_what_was_planted(lab, openstack('hypervisor audit'))


@pytest.mark.lab
@pytest.mark.slow
@pytest.mark.fleet(210, 3)
@pytest.mark.usefixtures('_discard_the_fleet')
def test_each_remedy_clears_its_finding_and_makes_no_other(lab, openstack):
    # Asked first, since it takes a misplaced allocation for a leak.
    leaks = leaks_by_nova_manage(lab)
    muddled = muddle(lab)
    before = openstack(WITHOUT_SERVERS).json

    rules = {row['Object']: row['Rule'] for row in before}
    assert {key: rules.get(key) for key in muddled} == muddled
    others = [row for row in before if row['Object'] not in muddled]
    assert found(lab, others) == planted(lab)
    assert objects(before, 'leaked-allocation') == leaks

    mendable = [
        row
        for row in before
        if row['Rule'].endswith(('-allocation', '-provider'))
    ]
    for row in mendable:
        run_remedy(lab, row['Remedy'])
    after = openstack(WITHOUT_SERVERS).json

    # To free a host of what is not its own can end its lack of room too.
    left = [row for row in before if row not in mendable]
    assert {pick(row, *KEY) for row in after} <= {pick(r, *KEY) for r in left}
    assert all(row in after for row in left if row['Rule'] != 'over-capacity')


@pytest.mark.lab
@pytest.mark.read_only
def test_hidden_servers_are_unknown(lab, openstack, proxy):
    query = (
        'select uuid from nova_cell1.instances '
        "where host = 'node-2' and deleted = 0"
    )
    hidden = {uuid for (uuid,) in lab.sql(query)}

    def as_a_down_cell(body):
        if 'servers' in body:
            body['servers'] = []
        if 'services' in body:
            body['services'].append({'host': 'node-2', 'status': 'UNKNOWN'})

    def intercept(request, forward):
        response = forward(request)
        is_list = re.search(r'/(servers|os-services)\?', request.path)
        return response.edited(as_a_down_cell) if is_list else response

    proxy.intercept = intercept
    result = openstack('hypervisor audit node-2', env=proxy.environment)

    assert hidden
    # No allocation of theirs is called a leak.
    assert set(result.column('Severity')) == {'unknown'}
    assert all('cell is down' in text for text in result.column('Finding'))
    assert result.code == 4


@pytest.mark.lab
@pytest.mark.parametrize(
    ('host', 'ignored', 'most'),
    [
        ('node-1', COSTLY_RULES, 20),
        ('node-132', COSTLY_RULES, 30),
        ('node-1', (), 40),
        ('node-132', (), 50),
    ],
)
@pytest.mark.read_only
def test_one_host_takes_few_requests(openstack, proxy, host, ignored, most):
    words = [f'--ignore={rule_id}' for rule_id in ignored]
    result = openstack('hypervisor audit', host, *words, env=proxy.environment)

    assert result.code in (0, 3)
    assert 0 < len(proxy.log) <= most


@pytest.mark.slow
def test_no_alarm_while_servers_come_and_go(
    admin, openstack, compute_host, image, small_flavor
):
    compute, done = admin.compute, threading.Event()

    def churn(*, lets_it_boot):
        rounds = 0
        while not done.is_set():
            server = compute.create_server(
                name='virtcheck-churn',
                image_id=image.id,
                flavor_id=small_flavor.id,
                networks='none',
                availability_zone=f':{compute_host}',
            )
            try:
                if lets_it_boot:
                    compute.wait_for_server(server, interval=1, wait=300)
                    compute.stop_server(server)
                done.wait(2)
            finally:
                delete_server(admin, server)
            rounds += 1
        return rounds

    with concurrent.futures.ThreadPoolExecutor() as pool:
        loops = [pool.submit(churn, lets_it_boot=b) for b in (True, False)]
        try:
            results = [
                openstack(f'hypervisor audit {ON_CONSUMERS}', compute_host)
                for _ in range(10)
            ]
            whole = openstack(f'hypervisor audit {ON_CONSUMERS}')
        finally:
            done.set()

    assert all(loop.result() for loop in loops)
    assert [(result.json, result.code) for result in results] == [([], 0)] * 10
    # The lab's made-up nodes have leaks of their own.
    assert [
        row
        for row in whole.json
        if not (row['Object'] or '').startswith('f1ee7000')
    ] == []
