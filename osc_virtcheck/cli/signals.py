"""Ends a command on a signal, leaving no draft file or child process."""

import contextlib
import os
import signal
import threading
import time
from collections.abc import Callable, Collection, Iterator
from types import FrameType

# Windows lacks the last two.
_NAMES = ('SIGINT', 'SIGTERM', 'SIGHUP', 'SIGQUIT')
_DEFAULT_HANDLERS = (signal.SIG_DFL, signal.default_int_handler)

# A second signal within this time is ignored, so that cleaning up can finish.
# timeout(1) sends its signal twice, and people press Ctrl-C twice.
_CLEAN_UP_S = 1.5
_REPEAT_S = 0.1


@contextlib.contextmanager
def unwind_on_signal(*, interactive: bool) -> Iterator[None]:
    """Let a signal unwind the stack as Ctrl-C does, then end by that signal.

    A plain exit would wait to flush into a pipe that nobody reads, and would
    let a shell's loop go on. In the client's own shell, Ctrl-C ends only the
    command.
    """
    caught: list[tuple[int, float]] = []

    def interrupt(number: int, frame: object) -> None:
        now = time.monotonic()
        if not caught or now - caught[-1][1] > _CLEAN_UP_S:
            caught.append((number, now))
            raise KeyboardInterrupt

    earlier = {
        n: signal.signal(n, interrupt) for n in _signals_with_default_handler()
    }
    try:
        with _repeating(earlier):
            yield
    finally:
        for number, _ in caught:
            if number != signal.SIGINT or not interactive:
                signal.signal(number, signal.SIG_DFL)
                signal.raise_signal(number)
        for number, handler in earlier.items():
            signal.signal(number, handler)


@contextlib.contextmanager
def deferred(on_first: Callable[[], None]) -> Iterator[list[int]]:
    """Let the first signal only call a function, and yield a list for it.

    The caller raises that signal again when it is ready. A later one has its
    usual effect.
    """
    caught: list[int] = []
    first_at = 0.0

    def note(number: int, frame: FrameType | None) -> None:
        nonlocal first_at
        if not caught:
            caught.append(number)
            first_at = time.monotonic()
            on_first()
        elif time.monotonic() - first_at > _CLEAN_UP_S:
            earlier[number](number, frame)

    if threading.current_thread() is not threading.main_thread():
        yield caught
        return
    handlers = {n: signal.getsignal(n) for n in _numbers()}
    earlier = {n: h for n, h in handlers.items() if callable(h)}
    wakeup = signal.set_wakeup_fd(-1)
    try:
        for number in earlier:
            signal.signal(number, note)
        yield caught
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
        signal.set_wakeup_fd(wakeup)


@contextlib.contextmanager
def _repeating(numbers: Collection[int]) -> Iterator[None]:
    """Once one of these signals has come, repeat it to the main thread.

    Python overlooks one that comes just before a blocking call, or that
    another thread receives, until the call returns.
    """
    if not (numbers and hasattr(signal, 'pthread_kill')):
        yield
        return
    main, ended = threading.get_ident(), threading.Event()
    arrivals, sink = os.pipe()
    os.set_blocking(sink, False)

    def repeat() -> None:
        while byte := os.read(arrivals, 1):
            while byte[0] in numbers and not ended.wait(_REPEAT_S):
                signal.pthread_kill(main, byte[0])
        os.close(arrivals)

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    earlier = signal.set_wakeup_fd(sink)
    try:
        yield
    finally:
        ended.set()
        signal.set_wakeup_fd(earlier)
        os.close(sink)
        thread.join()


def _signals_with_default_handler() -> list[int]:
    """Skip signals that nohup ignores or an embedding program handles."""
    if threading.current_thread() is not threading.main_thread():
        return []
    return [n for n in _numbers() if signal.getsignal(n) in _DEFAULT_HANDLERS]


def _numbers() -> list[int]:
    return [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]
