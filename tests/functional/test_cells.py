"""A second cell whose database is stopped and started."""

import concurrent.futures
import re
import threading

import pytest

from tests.functional.faults.commands import COMMANDS, Command
from tests.functional.waiting import await_heartbeat
from tests.result import pick
from tools.proxy import Proxy

pytestmark = pytest.mark.lab

# Each of these has the far host or its server in its answer.
ABOUT_THE_CELL = [
    Command(line, None)
    for line in (
        'server domain-type',
        'server domain-type --host compute-far',
        'hypervisor drain plan compute-far',
        'hypervisor accel list --availability-zone nova',
    )
]
EVERY_COMMAND = [*ABOUT_THE_CELL, *COMMANDS]

# The request before which the cell stops, if a command makes it.
AT_THE_START = '.'
AFTER_THE_HOSTS = r'/servers|/os-migrations|/os-hypervisors/detail\?.*marker'
AT_THE_DETAILS = '/servers/detail|/os-server-groups'
AT_THE_ZONES = '/os-services'


@pytest.fixture(scope='module')
def far_host(lab):
    with lab.added_host('compute-far', 'cell2') as name:
        yield name


def test_a_cell_goes_down_and_comes_back(lab, openstack, far_host, boot):
    server = boot('virtcheck-far', far_host)
    line = f'server domain-type --host {far_host}'
    before = openstack(line)
    assert [pick(row, 'ID', 'Host') for row in before.json] == [
        (server.id, far_host)
    ]

    with lab.stopped('cell2'):
        during = openstack(line)
        by_name = openstack('server domain-type --all-projects', server.name)

    assert (before.code, during.code in (1, 4)) == (0, True), during
    assert 'cell' in by_name.error()
    assert openstack(line) == before


class Gate:
    """Holds a command at its first request of some kind, until opened."""

    def __init__(self, pattern, opened):
        self.reached = threading.Event()
        self._pattern = pattern
        self._opened = opened

    def __call__(self, request, forward):
        if request.service == 'nova' and re.search(
            self._pattern, request.path
        ):
            self.reached.set()
            self._opened.wait()
        return forward(request)


def slow(*values, id):
    return pytest.param(*values, id=id, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    'runs',
    [
        slow(
            [
                (command, moment)
                for command, later in zip(
                    ABOUT_THE_CELL,
                    (*[AT_THE_DETAILS] * 3, AT_THE_ZONES),
                    strict=True,
                )
                for moment in (AT_THE_START, later)
            ],
            id='some',
        ),
        *(
            slow([(command, moment) for command in EVERY_COMMAND], id=name)
            for name, moment in {
                'all-at-the-start': AT_THE_START,
                'all-after-the-hosts': AFTER_THE_HOSTS,
                'all-at-the-details': AT_THE_DETAILS,
                'all-at-the-zones': AT_THE_ZONES,
            }.items()
        ),
    ],
)
def test_no_command_loses_the_cell_in_silence(
    lab, admin, openstack, far_host, boot, tmp_path, runs
):
    boot('virtcheck-far', far_host)
    opened = threading.Event()
    gates = [Gate(moment, opened) for _, moment in runs]

    def run(command, gate):
        path = tmp_path / str(id(gate))
        line = command.line.format(file=path, ssh=lab.ssh_config)
        with Proxy(gate) as proxy:
            result = openstack(
                line,
                '--timeout=600',
                output=command.output,
                env=proxy.environment,
            )
        return result, result.code == 0 and command.read(result, path)

    with concurrent.futures.ThreadPoolExecutor(len(runs)) as pool:
        futures = []
        try:
            for (command, _), gate in zip(runs, gates, strict=True):
                futures.append(pool.submit(run, command, gate))
                futures[-1].add_done_callback(
                    lambda _, g=gate: g.reached.set()
                )
                gate.reached.wait()
            is_held = [not future.done() for future in futures]
            with lab.stopped('cell2'):
                opened.set()
                endings = [future.result() for future in futures]
        finally:
            opened.set()

    # The host has missed its heartbeats, and shows as down for a while.
    await_heartbeat(admin, far_host)
    assert sum(is_held) >= len(ABOUT_THE_CELL)
    for (command, moment), held, (result, answer) in zip(
        runs, is_held, endings, strict=True
    ):
        print(result.code, held, command.line, moment, result.err)
        if result.code != 0:
            assert result.code in (1, 4)
            assert re.search('cell is down|Nova answered 50', result.err)
        elif held:
            assert answer == run(command, None)[1], (command.line, moment)
