"""How a run waits out an outage, on a clock that only its pauses move."""

import types

import pytest

from osc_virtcheck.execute import journal
from osc_virtcheck.model.base import CannotAnswer


@pytest.fixture
def pauses(monkeypatch):
    taken = []
    clock = types.SimpleNamespace(
        sleep=taken.append, monotonic=lambda: sum(taken)
    )
    monkeypatch.setattr(journal, 'time', clock)
    monkeypatch.setattr(journal, 'POLL_S', 2)
    monkeypatch.setattr(journal, 'OUTAGE_S', 120)
    return taken


def read_after(seconds, pauses, tries):
    def read():
        tries.append(sum(pauses))
        if sum(pauses) < seconds:
            raise CannotAnswer('Nova is down')
        return 'answer'

    return read


def test_a_short_outage_is_told_once(pauses, monkeypatch):
    log, said, tries = journal.Journal(), [], []
    monkeypatch.setattr(log, 'say', said.append)
    assert log.patiently(read_after(10, pauses, tries)) == 'answer'
    assert (tries, said) == ([0, 4, 8, 12], ['Trying again: Nova is down'])


@pytest.mark.parametrize(('is_stopping', 'last'), [(False, 120), (True, 0)])
def test_it_gives_up(pauses, is_stopping, last):
    log, tries = journal.Journal(), []
    log.is_stopping = is_stopping
    with pytest.raises(CannotAnswer):
        log.patiently(read_after(1000, pauses, tries))
    assert tries[-1] == last


def test_a_signal_shortens_a_pause(pauses):
    log = journal.Journal()
    log.pause(5)
    log.is_stopping = True
    log.pause(5)
    assert len(pauses) == 5 + 1
