"""A plan's script stops at a move that fails, and can be run again."""

import concurrent.futures
import contextlib
import subprocess
import time

import pytest

from tests.functional.moving import (
    REPORT_SECONDS,
    Site,
    ask_once_reported,
    run_script,
    side_by_side,
)
from tests.functional.waiting import wait_until

pytestmark = [pytest.mark.lab, pytest.mark.slow]

SOURCE = 'compute-script1'
TARGET = 'compute-script2'


@pytest.fixture(scope='module')
def site(admin, lab):
    with contextlib.closing(Site(admin, lab)) as site:
        site.add_hosts(('add-host', SOURCE), ('add-host', TARGET))
        site.add_aggregate('compute-script', site.hosts)
        yield site


@pytest.fixture
def guests(site, image, small_flavor):
    def boot(name):
        return site.boot(
            name, SOURCE, image_id=image.id, flavor_id=small_flavor.id
        )

    yield side_by_side(boot, ('first', 'second'))
    site.delete_servers()


@pytest.fixture
def plan(openstack, guests):
    """Return the script, and the guests in the order of its lines."""

    def make():
        result = ask_once_reported(
            openstack,
            f'hypervisor drain plan {SOURCE} --aggregate {TARGET}',
            *('--local-disk', 'compute-script', '-c', 'Command'),
            output='value',
        )
        assert result.code == 0, result
        return result.out, *sorted(
            guests, key=lambda g: result.out.index(g.id)
        )

    return make


def assert_finishes_and_is_then_harmless(openstack, site, script, guests):
    def check_empty():
        return openstack(f'hypervisor drain plan {SOURCE} --check-empty').code

    assert check_empty() == 3

    done = run_script(script)

    assert done.returncode == 0, done.stdout + done.stderr
    assert [site.host_of(guest) for guest in guests] == [TARGET, TARGET]
    asked = [len(site.migrations_of(guest)) for guest in guests]

    again = run_script(script)

    assert again.returncode == 0, again.stdout + again.stderr
    assert [len(site.migrations_of(guest)) for guest in guests] == asked
    for guest in guests:
        site.await_status(guest, 'ACTIVE', 'SHUTOFF')
    # Nova frees the source's allocation after it has answered.
    wait_until(lambda: check_empty() == 0, 'the source to be empty', 60)


@pytest.mark.parametrize('method', ['live', 'cold'])
def test_a_refused_move(openstack, admin, site, guests, plan, method):
    if method == 'cold':
        side_by_side(site.stop, guests)
    script, first, second = plan()
    [service] = admin.compute.services(host=TARGET, binary='nova-compute')

    admin.compute.disable_service(service)
    try:
        done = run_script(script)
    finally:
        admin.compute.enable_service(service)

    assert done.returncode != 0, done.stdout
    assert site.migrations_of(first) == ['error']
    assert site.migrations_of(second) == []
    assert_finishes_and_is_then_harmless(openstack, site, script, guests)


def test_an_aborted_live_move(openstack, admin, lab, site, guests, plan):
    script, first, second = plan()

    def virsh(command, *words):
        return lab.run('on', SOURCE, 'virsh', command, first.id, *words)

    def is_copying_memory():
        with contextlib.suppress(subprocess.CalledProcessError):
            return 'Memory processed' in virsh('domjobinfo')

    # Once it has booted, its memory takes a minute at 1 MiB a second.
    wait_until(
        lambda: (
            'guest is up'
            in admin.compute.get_server_console_output(first)['output']
        ),
        'the guest to boot',
    )
    virsh('migrate-setspeed', 1)
    with concurrent.futures.ThreadPoolExecutor() as pool:
        running = pool.submit(run_script, script)
        wait_until(is_copying_memory, 'the migration to start')
        [migration] = admin.compute.server_migrations(first)
        admin.compute.abort_server_migration(migration, first)
        done = running.result()
    virsh('migrate-setspeed', 10_000)

    assert done.returncode != 0, done.stdout
    assert first.id in site.running_domains(SOURCE)
    assert site.migrations_of(second) == []
    # After the rollback, Nova 34 sets ERROR on the guest, though it runs.
    wait_until(
        lambda: not admin.compute.get_server(first.id).task_state,
        'the rollback to end',
    )
    time.sleep(REPORT_SECONDS)
    admin.compute.reset_server_state(first, 'active')
    assert_finishes_and_is_then_harmless(openstack, site, script, guests)
