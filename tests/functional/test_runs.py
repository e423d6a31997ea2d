"""``drain run`` and ``patch run`` meet what can go wrong, on real hosts."""

import collections
import contextlib
import itertools
import json
import re
import signal
import subprocess
import threading

import openstack as sdk
import pytest

from tests.functional.campaigns import ZONE, Campaign, Zone
from tests.functional.moving import Site
from tests.functional.waiting import delete_server, wait_until
from tools import environment
from tools.proxy import Ending, Response

pytestmark = [pytest.mark.lab, pytest.mark.slow]

HOSTS = 'compute-run1', 'compute-run2'
# Requests that only ask whether the login may write.
ASKS_FOR_RIGHTS = re.compile(rb'"virtcheck(-[0-9a-f-]+)?"')


@pytest.fixture(scope='module')
def zone(admin, lab):
    with contextlib.closing(Site(admin, lab)) as site:
        zone = Zone(site)
        zone.add_hosts(*(('add-host', host) for host in HOSTS))
        zone.boot(HOSTS[0], 'ACTIVE', 'SHUTOFF')
        yield zone


@pytest.fixture
def busy_host(zone):
    """The host that has the guests now."""
    return zone.site.host_of(next(iter(zone.guests)))


@pytest.fixture
def campaign(zone, tmp_path, busy_host):
    return Campaign(zone, tmp_path, [busy_host])


@pytest.fixture
def drain_run(probed, zone, busy_host):
    yield lambda *words: probed(
        'hypervisor drain run --yes', busy_host, *words
    )
    for service in zone.compute.services(host=busy_host):
        zone.compute.enable_service(service)


def step_of(request):
    """Name the step that a request is, or return None for a read."""
    if request.service != 'nova' or request.method == 'GET':
        return None
    if request.method == 'DELETE' or ASKS_FOR_RIGHTS.search(request.body):
        return None
    body = json.loads(request.body)
    reason = body.get('disabled_reason', '')
    return next(iter(body)), re.split(r' as | \(', reason)[0]


def migration_count(zone):
    return sum(len(zone.site.migrations_of(guest)) for guest in zone.guests)


def test_drain_run(openstack, zone, busy_host, drain_run):
    result = drain_run()

    assert (result.code, result.column('Result')) == (0, ['moved'] * 2)
    assert zone.site.running_domains(busy_host) == []
    assert zone.disabled()[busy_host].startswith('virtcheck:')
    zone.assert_guests_are_well()
    advice = result.lines[-1].partition('run: openstack ')[2]
    assert openstack(advice, output=None).code == 0
    assert zone.disabled() == {}


@pytest.mark.parametrize(
    'rules',
    [
        ['os-services:update'],
        [
            'os-migrate-server:migrate_live',
            'os-migrate-server:migrate_live:host',
        ],
        ['os-migrate-server:migrate:host', 'os-migrate-server:migrate'],
        ['servers:confirm_resize'],
        ['servers:migrations:delete'],
        ['os-migrations:index'],
    ],
    ids=lambda rules: rules[0],
)
def test_a_missing_permission(lab, zone, drain_run, undo, rules):
    policy = lab.dir / 'etc' / 'nova-policy.yaml'
    undo.callback(policy.write_text, policy.read_text())
    before = migration_count(zone)
    policy.write_text(json.dumps({f'os_compute_api:{r}': '!' for r in rules}))

    result = drain_run()

    undo.close()
    assert result.code == 1, result.err
    assert any(rule in result.lines[-1] for rule in rules)
    assert (zone.disabled(), migration_count(zone)) == ({}, before)


def test_killed_at_each_step(zone, campaign, proxy):
    before, seen, processes = migration_count(zone), set(), []

    def intercept(request, forward):
        response = forward(request)
        step = step_of(request)
        if step and response.status < 300 and step not in seen:
            seen.add(step)
            processes[-1].kill()
        return response

    proxy.intercept = intercept
    once = f'{campaign.dir}/killed'
    in_command = f'[ -e {once} ] || {{ touch {once}; kill -9 $PPID; exit; }}'
    for _ in range(15):
        processes.append(
            campaign.start(before=in_command, env=proxy.environment)
        )
        result = campaign.end(processes[-1])
        if result.code != -signal.SIGKILL:
            break

    campaign.assert_finished(result)
    # Three marks, enabling, two migrations, a confirmation, and the command.
    assert (len(seen), len(processes)) == (7, 9)
    assert migration_count(zone) == before + 2


def test_api_faults_and_an_expired_token(admin, zone, campaign, proxy):
    before, reads = migration_count(zone), itertools.count()
    sent = collections.Counter()

    def intercept(request, forward):
        if request.method == 'GET' and next(reads) % 11 == 10:
            return Response(503)
        response = forward(request)
        if not ((step := step_of(request)) and response.status < 300):
            return response
        sent[step] += 1
        if step[0] == 'migrate':
            # The migration's own token has to last, or Nova would fail it.
            wait_until(lambda: 'finished' in all_statuses(), 'the migration')
            token = {'X-Subject-Token': request.headers['x-auth-token']}
            assert admin.identity.delete('/auth/tokens', headers=token).ok
            revoked.add(token['X-Subject-Token'])
        return Response(None, ending=Ending.RESET)

    def all_statuses():
        return [s for g in zone.guests for s in zone.site.migrations_of(g)]

    # The services keep a token in their cache for minutes after that.
    revoked = set()
    proxy.intercept = lambda request, forward: (
        Response(401)
        if request.headers.get('x-auth-token') in revoked
        else intercept(request, forward)
    )

    campaign.assert_finished(campaign.run(env=proxy.environment))

    assert (len(sent), set(sent.values())) == (7, {1})
    assert migration_count(zone) == before + 2
    assert sum(r.path == '/v3/auth/tokens' for r in proxy.log) == 2


def test_a_tenant_boots_and_deletes(
    admin, lab, placement, zone, campaign, busy_host, proxy
):
    site, made = zone.site, {}
    with contextlib.closing(sdk.connect(cloud='devstack')) as tenant:

        def boot(name):
            [other] = set(HOSTS) - {busy_host}
            [service] = zone.compute.services(host=other)
            zone.compute.disable_service(service)
            made[name] = site.boot(
                name,
                None,
                tenant,
                availability_zone=ZONE,
                **zone.disks.options,
            )
            zone.compute.enable_service(service)

        def intercept(request, forward):
            step = step_of(request)
            if step and step[0] == 'status' and 'late' not in made:
                boot('late')
            response = forward(request)
            if step and made['doomed'].id in request.path:
                tenant.compute.delete_server(made['doomed'])
            return response

        boot('doomed')
        proxy.intercept = intercept
        result = campaign.run(env=proxy.environment)

    # Nova can leak the allocation of a deleted server's migration.
    for (leak,) in lab.sql(
        'select distinct uuid from nova_cell1.migrations join '
        'placement.allocations on consumer_id = uuid '
        f"where instance_uuid = '{made['doomed'].id}'"
    ):
        placement.call('DELETE', f'/allocations/{leak}')
        assert (result.code, campaign.handed) == (3, [])
        assert f'{leak} has an allocation' in result.out
        result = campaign.run()
    campaign.assert_finished(result)
    assert site.host_of(made['late']) != busy_host
    assert zone.compute.find_server(made['doomed'].id) is None
    delete_server(admin, made['late'])


@pytest.mark.parametrize('by', ['an operator', 'the timeout'])
def test_an_aborted_migration(lab, zone, campaign, busy_host, by):
    guest = next(g for g, status in zone.guests.items() if status == 'ACTIVE')

    def virsh(command, *words):
        return lab.run('on', busy_host, 'virsh', command, guest.id, *words)

    def is_copying():
        with contextlib.suppress(subprocess.CalledProcessError):
            return 'Data processed' in virsh('domjobinfo')

    # Enough on its disk to take minutes at 1 MiB a second.
    zone.disks.write(guest, '-P 0xcd 100M 200M')
    virsh('migrate-setspeed', 1)
    try:
        minutes = '0.5' if by == 'the timeout' else '30'
        process = campaign.start('--move-timeout', minutes)
        if by == 'an operator':
            wait_until(is_copying, 'the migration to start')
            [migration] = zone.compute.server_migrations(guest.id)
            zone.compute.abort_server_migration(migration, guest.id)
        result = campaign.end(process)
    finally:
        virsh('migrate-setspeed', 10_000)

    [row] = result.json
    assert (result.code, row['Result'], campaign.handed) == (3, 'failed', [])
    assert guest.name in row['Detail']
    assert guest.id in zone.site.running_domains(busy_host)
    if advice := re.search(r'openstack (server set [^;]+)', row['Detail']):
        argv = [environment.OPENSTACK, *advice[1].split()]
        subprocess.run(argv, input=b'y\n', check=True)
    campaign.assert_finished(campaign.run())


def test_a_failing_command_and_a_host_that_does_not_return(
    lab, zone, tmp_path
):
    campaign = Campaign(zone, tmp_path)

    failed = campaign.run(before='exit 7')

    [first] = campaign.handed
    assert (failed.code, failed.column('Result')) == (3, ['failed', 'waiting'])
    assert list(zone.disabled()) == [first]

    stop = f'{environment.LAB_SCRIPT} stop nova-$VIRTCHECK_HOST'
    lost = campaign.run('--host-timeout', '0.5', after=stop)

    assert (lost.code, lost.column('Result')) == (3, ['failed', 'waiting'])
    assert list(zone.disabled()) == [first]

    lab.run('restart-compute', first)
    campaign.assert_finished(campaign.run())
    assert campaign.handed.count(first) == 2


@pytest.mark.parametrize('machines', [1, 2])
def test_two_runs_at_once(zone, tmp_path, machines):
    campaign = Campaign(zone, tmp_path)
    elsewhere = (
        'unshare',
        '--uts',
        'sh',
        '-c',
        'hostname ops2; exec "$@"',
        '-',
    )
    # Each command would fail if the other run's were under way.
    alone = {
        'before': f'mkdir {tmp_path}/alone; sleep 3',
        'after': f'rmdir {tmp_path}/alone',
    }
    both = [
        campaign.start(**alone),
        campaign.start(prefix=elsewhere if machines == 2 else (), **alone),
    ]
    most_out, ended = [0], threading.Event()

    def watch():
        while not ended.wait(1):
            most_out.append(len(zone.disabled()))

    threading.Thread(target=watch, daemon=True).start()
    results = list(map(campaign.end, both))
    ended.set()

    first, second = sorted(results, key=lambda result: result.code)
    assert 'another run' in second.err + second.out
    campaign.assert_finished(first)
    assert (len(campaign.handed), max(most_out)) == (2, 1)


def test_ctrl_c(zone, campaign, proxy):
    def intercept(request, forward):
        response = forward(request)
        if step_of(request) == ('migrate', ''):
            process.send_signal(signal.SIGINT)
        return response

    proxy.intercept = intercept
    # A shell makes its background jobs ignore the signal.
    prefix = 'env', '--default-signal=INT'
    process = campaign.start(env=proxy.environment, prefix=prefix)
    result = campaign.end(process)

    assert (result.code, campaign.handed) == (-signal.SIGINT, [])
    assert result.column('Result') == ['waiting']
    assert 'under way' in result.err
    zone.assert_guests_are_well()
    campaign.assert_finished(campaign.run())
