import itertools

import pytest

from osc_virtcheck.execute import drain, journal, marks, move, writes
from osc_virtcheck.execute.patching import host
from tests.unit.execute.changing_cloud import NOTICE, ChangingCloud, Killed

# Above any number that Linux gives a process.
_NO_PROCESS = 900_000_000


@pytest.fixture(autouse=True)
def _no_waiting(monkeypatch):
    monkeypatch.setattr(journal, 'POLL_S', 0.001)
    monkeypatch.setattr(journal, 'OUTAGE_S', 0.5)
    monkeypatch.setattr(writes, 'LOOK_UP_S', 0)
    monkeypatch.setattr(move, 'GRACE_S', 5)
    monkeypatch.setattr(drain, 'SETTLE_S', 0.2)
    monkeypatch.setattr(host, 'IN_FLIGHT_S', 0)


@pytest.fixture
def cloud(cloud, requests_mock, tmp_path):
    changing = ChangingCloud(requests_mock, tmp_path)
    yield changing
    changing.take_commands()
    assert changing.faults == []


@pytest.fixture
def run(openstack, monkeypatch):
    """Run a command as a new process would. Return None if it is killed."""
    pids = itertools.count(_NO_PROCESS)

    def run_once(line, *words, machine='ops1', **more):
        owner = marks.Owner(next(pids), machine)
        monkeypatch.setattr(marks, 'this_run', lambda: owner)
        try:
            return openstack(line, *words, **more)
        except Killed:
            return None

    return run_once


@pytest.fixture
def drain_run(run):
    def run_drain(line, **more):
        return run(
            f'hypervisor drain run --yes --shared-disk-all {line}', **more
        )

    return run_drain


@pytest.fixture
def patch_run(run, cloud):
    def run_patch(line='', command=None, **more):
        return run(
            'hypervisor patch run --yes --shared-disk-all '
            f'--booted-after {NOTICE} {line} --exec',
            command or cloud.command,
            **more,
        )

    return run_patch
