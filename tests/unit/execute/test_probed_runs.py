"""Runs with --probe, whose script visits each host."""

import os
import types

import pytest

from osc_virtcheck.execute import marks, reader
from tests.unit.audit.conftest import fleet

__all__ = ['fleet']


@pytest.fixture
def add(cloud, fleet):
    """Add a host that has booted since the notice."""

    def add_host(name, **fields):
        tree = fleet.add(f'{name}.test').deploy()
        cloud.host(name, id=tree.host.id, **fields)
        fleet.save()
        return tree

    return add_host


@pytest.mark.parametrize(
    ('state', 'reason', 'result', 'detail'),
    [
        ('up', None, 'patched', 'it needs nothing'),
        ('up', 'bad fan', 'patched', 'it needs nothing'),
        ('down', None, 'blocked', 'its compute service is down'),
        # A run that broke this host has left no mark on it.
        ('down', 'bad fan', 'blocked', 'its compute service is down'),
        ('up', 'AUTO: Connection to libvirt lost: 1', 'blocked', 'libvirt'),
    ],
)
def test_a_host_that_needs_nothing_has_to_be_back(
    cloud, add, patch_run, state, reason, result, detail
):
    add('a', state=state)
    add('b')
    if reason:
        cloud.disable('a', reason)

    run = patch_run('--probe ssh')

    assert run.column('Result') == [result, 'patched']
    assert detail in run.json[0]['Detail']
    assert (run.code, cloud.writes) == (3 if result == 'blocked' else 0, [])
    assert patch_run('b --probe ssh').code == 0


def test_a_host_that_a_run_left_out_is_not_patched_yet(cloud, add, patch_run):
    add('a')
    add('b')
    ended = marks.Mark(marks.Step.WAITING, marks.Owner(1, 'ops2'))
    at_work = marks.Mark(marks.Step.DRAINING, marks.Owner(os.getpid(), 'ops1'))
    cloud.disable('a', str(ended))
    cloud.disable('b', str(at_work))

    run = patch_run('--probe ssh')

    assert (run.code, cloud.writes) == (3, [])
    assert run.column('Result') == ['waiting', 'blocked']


@pytest.fixture
def visits(monkeypatch):
    """The hosts that were probed, in order."""
    hosts, start = [], reader.Reader.__init__

    def start_and_count(self, open_fetch, prober):
        def probe(nodes):
            hosts.extend(node.service_host for node in nodes)
            return prober(nodes)

        start(self, open_fetch, probe)

    monkeypatch.setattr(reader.Reader, '__init__', start_and_count)
    return hosts


@pytest.mark.parametrize(('age_s', 'count'), [(599, 1), (601, 2)])
def test_no_guest_moves_on_an_old_probe(
    cloud, add, drain_run, visits, monkeypatch, age_s, count
):
    add('a')
    add('b')
    cloud.guest('vm', 'a', 'SHUTOFF')
    clock = types.SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr(reader, 'time', clock)
    before_the_move = []

    def on_write(write, apply):
        if write[0] == 'status':
            clock.monotonic = lambda: age_s
        if write[0] == 'migrate':
            before_the_move.extend(visits)
        apply()

    cloud.on_write = on_write
    run = drain_run('a --probe ssh')

    assert run.code == 0, run.err
    assert before_the_move.count('b') == count


@pytest.mark.parametrize('has_failed', [False, True])
def test_only_a_failed_probe_is_repeated_for_each_plan(
    cloud, add, fleet, drain_run, visits, has_failed
):
    add('a')
    other = add('c')
    if has_failed:
        other.state['login'] = 'exit 255'
    cloud.guest('vm', 'a', 'SHUTOFF')
    fleet.save()

    drain_run('a --probe ssh')

    assert (visits.count('c') > 1) == has_failed
