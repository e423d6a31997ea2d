"""A drain plan's commands, run by a shell. libvirt is the oracle."""

import pytest

from tests.functional.moving import run_script
from tests.functional.waiting import wait_until

pytestmark = [pytest.mark.lab, pytest.mark.slow]

SOURCE = 'compute-drained'
TARGET = 'compute-spare'


@pytest.fixture(scope='module')
def plan_line(admin, lab):
    """Two real hosts, and the command that plans from one to the other."""
    with lab.added_host(SOURCE), lab.added_host(TARGET):
        aggregate = admin.compute.create_aggregate(name=TARGET)
        admin.compute.add_host_to_aggregate(aggregate, TARGET)
        yield f'hypervisor drain plan {SOURCE} --aggregate {TARGET} --check'
        admin.compute.remove_host_from_aggregate(aggregate, TARGET)
        admin.compute.delete_aggregate(aggregate)


def domains(lab, host, state):
    return lab.run('on', host, 'virsh', 'list', '--uuid', state).split()


def run_shell(script):
    done = run_script(script)
    assert done.returncode == 0, done.stderr


def test_the_printed_commands_empty_the_host(
    openstack, admin, lab, plan_line, boot
):
    compute = admin.compute
    guests = {
        status: boot(f'virtcheck-{status.lower()}', SOURCE)
        for status in ('ACTIVE', 'PAUSED', 'SHUTOFF')
    }
    compute.pause_server(guests['PAUSED'])
    # Nova would wait a minute for this guest to shut itself down.
    lab.run('on', SOURCE, 'virsh', 'destroy', guests['SHUTOFF'].id)
    compute.stop_server(guests['SHUTOFF'])

    def have_settled_on(host):
        servers = {s: compute.get_server(g.id) for s, g in guests.items()}
        return all(
            (server.status, server.task_state, server.compute_host)
            == (status, None, host)
            for status, server in servers.items()
        )

    wait_until(lambda: have_settled_on(SOURCE), 'the pause and the stop')
    plan = openstack(plan_line, '-c', 'Command', output='value')
    assert (plan.code, len(plan.out.splitlines())) == (0, 3), plan

    run_shell(plan.out)

    # Nova confirms a migration after it has answered the request.
    wait_until(lambda: have_settled_on(TARGET), 'the confirmation')
    [node] = compute.hypervisors(hypervisor_hostname_pattern=SOURCE)
    path = f'/resource_providers/{node.id}/allocations'
    wait_until(
        lambda: not admin.placement.get(path).json()['allocations'],
        'Nova to free the allocations on the source',
    )
    assert domains(lab, SOURCE, '--all') == []
    for status, state in (
        ('ACTIVE', '--state-running'),
        ('PAUSED', '--state-paused'),
        ('SHUTOFF', '--inactive'),
    ):
        assert domains(lab, TARGET, state) == [guests[status].id]
    again = openstack(plan_line)
    assert (again.code, again.json) == (0, [])
    assert again.err.strip().endswith('no guests')
