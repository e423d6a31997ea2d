import contextlib
import io
import threading

import pytest

from osc_virtcheck import workers
from osc_virtcheck.workers import Workers


def test_exactly_so_many_run_at_once_and_order_is_kept():
    together = threading.Barrier(3, timeout=30)
    threads = set()

    def square(number):
        threads.add(threading.get_ident())
        together.wait()
        return number**2

    assert Workers(3).map(square, range(12)) == [n**2 for n in range(12)]
    assert len(threads) == 3


def test_an_error_does_not_wait_for_a_stalled_call():
    release = threading.Event()
    ended = []

    def call(number):
        if number == 1:
            raise KeyError(number)
        release.wait(30)
        ended.append(number)

    with pytest.raises(KeyError):
        Workers(2).map(call, range(100))
    assert ended == []
    release.set()


def test_progress_is_drawn_on_the_terminal_given(monkeypatch):
    monkeypatch.setattr(workers, '_QUIET_S', 0)
    terminal = io.StringIO()
    Workers(2, terminal).map(str, range(5), 'Reading things')
    assert 'Reading things' in terminal.getvalue()


def test_the_cursor_returns_though_the_second_bar_ends_last(monkeypatch):
    monkeypatch.setattr(workers, '_QUIET_S', 0)
    terminal = io.StringIO()
    pool = Workers(2, terminal)
    with contextlib.ExitStack() as second:
        with pool.progress('First'):
            second.enter_context(pool.progress('Second'))
    assert terminal.getvalue().endswith('\r')


@pytest.mark.parametrize(('count', 'left'), [(8, 6), (3, 1), (2, 1), (1, 1)])
def test_fewer_workers_are_never_none(count, left):
    assert Workers(count).less(2).count == left
