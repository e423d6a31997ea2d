"""Ends a command on a signal, leaving no draft file or child process."""

import contextlib
import os
import signal
import threading
import time
from collections.abc import Collection, Iterator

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
    numbers = (getattr(signal, n) for n in _NAMES if hasattr(signal, n))
    return [n for n in numbers if signal.getsignal(n) in _DEFAULT_HANDLERS]
