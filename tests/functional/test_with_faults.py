"""Every command through a proxy that watches it, and that injects faults."""

import concurrent.futures
import dataclasses
import importlib.metadata
import os
import random
import re
import threading
import time

import pytest

from tests.functional.faults import injection
from tests.functional.faults.commands import COMMANDS
from tests.result import Result
from tools.proxy import Proxy

pytestmark = [pytest.mark.lab, pytest.mark.read_only]

SEED = os.environ.get('LAB_FAULT_SEED', '1')
NAMED = os.environ.get('LAB_FAULTS', '').replace(',', ' ').split()
FAULTS = [getattr(injection, name) for name in NAMED] or injection.FAULTS
RUNS_PER_COMMAND = len(FAULTS)
SAMPLE = int(os.environ.get('LAB_FAULT_SAMPLE', RUNS_PER_COMMAND))
PARALLEL = 3
SERVICE = re.compile('Keystone|Nova|Placement|Glance|Cinder|cell is down')


@pytest.fixture(scope='module')
def recording():
    return injection.Recording()


@dataclasses.dataclass
class Run:
    result: Result
    answer: object
    log: list


@pytest.fixture(scope='module')
def run(openstack, lab, tmp_path_factory):
    directory = tmp_path_factory.mktemp('faults')

    def through(intercept, command, *options):
        path = directory / str(threading.get_ident())
        path.unlink(missing_ok=True)
        line = command.line.format(file=path, ssh=lab.ssh_config)
        with Proxy(intercept) as proxy:
            result = openstack(
                line, *options, output=command.output, env=proxy.environment
            )
        if result.code in (0, 4):
            return Run(result, command.read(result, path), proxy.log)
        assert not path.exists()
        return Run(result, None, proxy.log)

    return through


class Gauge:
    """Holds each request a moment, and counts those that are open."""

    def __init__(self, intercept):
        self.most_open = self._open = 0
        self._intercept = intercept
        self._lock = threading.Lock()

    def __call__(self, request, forward):
        with self._lock:
            self._open += 1
            self.most_open = max(self.most_open, self._open)
        time.sleep(0.01)
        response = self._intercept(request, forward)
        with self._lock:
            self._open -= 1
        return response


@dataclasses.dataclass
class Sound(Run):
    command: object
    most_open: int


@pytest.fixture(
    scope='module',
    params=[
        # A command's tests go to one worker, which makes this run once.
        pytest.param(c, id=c.line, marks=pytest.mark.xdist_group(str(number)))
        for number, c in enumerate(COMMANDS)
    ],
)
def sound(request, run, recording):
    """A command's run with no fault."""
    gauge = Gauge(recording)
    done = run(gauge, request.param, '--parallel', PARALLEL)
    assert (done.result.code, bool(done.answer)) == (0, True), done.result.err
    return Sound(*vars(done).values(), request.param, gauge.most_open)


def test_no_command_is_left_out():
    entry_points = importlib.metadata.distribution(
        'osc-virtcheck'
    ).entry_points
    # The diff reads two files, and no cloud.
    # The two that write meet their faults in test_runs.py.
    runs = {'hypervisor_drain_run', 'hypervisor_patch_run'}
    for name in entry_points.names - {'hypervisor_facts_diff', *runs}:
        words = name.replace('_', ' ')
        assert any(command.line.startswith(words) for command in COMMANDS)
    assert len(COMMANDS) * len(injection.FAULTS) >= 300


def test_it_only_reads(sound):
    login, *others = [r for r in sound.log if r.method != 'GET']
    assert (login.method, login.path) == ('POST', '/v3/auth/tokens')
    assert bool(others) == ('--console-log' in sound.command.line)
    for request in others:
        assert request.method == 'POST'
        assert request.body == b'{"os-getConsoleOutput": {}}'


def test_it_keeps_to_parallel(sound):
    assert 1 <= sound.most_open <= PARALLEL


def flaws(sound, fault, done):
    """Yield whatever makes this no proper ending."""
    result = done.result
    if fault.failed_logins > 2:
        yield f'{fault.failed_logins} failed logins'
    if fault.is_harmless and result.code != 0:
        yield f'exit code {result.code} after a fault that should cost nothing'
    if result.code == 0:
        if done.answer != sound.answer:
            yield 'exit code 0 with another answer'
            yield from sound.command.judge(sound.answer, done.answer)
    elif result.code == 4:
        if set(result.lines) <= set(sound.result.lines):
            yield 'exit code 4 with no word of why'
        yield from sound.command.judge(sound.answer, done.answer)
    elif (result.code, result.out, len(result.lines)) != (1, '', 1):
        yield f'exit code {result.code} with {len(result.lines)} lines'
    elif not SERVICE.search(result.err):
        yield 'the error names no service'


def test_it_ends_properly_whatever_the_fault(sound, run, recording):
    seed = f'{SEED} {sound.command.line}'
    planned = injection.plan(
        seed, sound.log, recording, RUNS_PER_COMMAND, FAULTS
    )
    faults = random.Random(seed).sample(planned, min(SAMPLE, len(planned)))

    def attempt(fault):
        options = '--parallel', PARALLEL, *fault.options
        return run(fault, sound.command, *options)

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        runs = list(pool.map(attempt, faults))
    wrong = []
    for fault, done in zip(faults, runs, strict=True):
        print(done.result.code, fault)
        if found := list(flaws(sound, fault, done)):
            wrong.append(f'{fault}\n{found[:3]}\n{done.result.err[:600]}')
    assert not wrong, '\n'.join(wrong)
    # On a busy machine, the short timeout can come before the stall.
    assert sum(fault.has_struck for fault in faults) >= len(faults) - 1
