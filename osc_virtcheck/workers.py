"""Runs blocking calls side by side, a bounded number at a time."""

import contextlib
import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import TextIO, TypeVar

_T = TypeVar('_T')
_R = TypeVar('_R')

# Work that ends sooner than this shows no progress bar.
_QUIET_S = 1.0


class Workers:
    """Bounded threads with a progress bar.

    The threads are daemons, unlike those of ``concurrent.futures``, which
    Python joins at exit: Ctrl-C would then wait for every stalled call.
    """

    def __init__(self, count: int, terminal: TextIO | None = None) -> None:
        self.count = count
        self._terminal = terminal

    def less(self, count: int) -> 'Workers':
        """Return ``count`` fewer workers, but at least one."""
        return Workers(max(1, self.count - count), self._terminal)

    def map(
        self,
        function: Callable[[_T], _R],
        items: Sequence[_T],
        label: str | None = None,
    ) -> list[_R]:
        """Apply a function to each item and return the results in order.

        The first exception is raised at once, and no further call starts.
        """
        waiting = enumerate(items)
        lock = threading.Lock()
        stopped = threading.Event()
        ended: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()
        results: dict[int, _R] = {}

        def work() -> None:
            while not stopped.is_set():
                with lock:
                    job = next(waiting, None)
                if job is None:
                    return
                try:
                    results[job[0]] = function(job[1])
                except BaseException as error:
                    stopped.set()
                    ended.put(error)
                else:
                    ended.put(None)

        try:
            for _ in range(min(self.count, len(items))):
                threading.Thread(target=work, daemon=True).start()
            with self.progress(label, len(items)) as advance:
                for _ in items:
                    if error := ended.get():
                        raise error
                    advance(1)
        finally:
            stopped.set()
        return [results[index] for index in range(len(items))]

    def run(self, jobs: Sequence[Callable[[], _R]]) -> list[_R]:
        """Call each function, as ``map`` does."""
        return self.map(lambda job: job(), jobs)

    def say(self, line: str) -> None:
        """Print a line about the progress, on a terminal only."""
        if self._terminal:
            print(line, file=self._terminal, flush=True)

    @contextlib.contextmanager
    def progress(
        self, label: str | None, total: int | None = None
    ) -> Iterator[Callable[[int], object]]:
        """Yield a function that advances a bar, drawn on a terminal only."""
        if self._terminal is None or label is None:
            yield lambda steps: None
            return

        import tqdm  # slow to import, and scripts never see it

        bar = tqdm.tqdm(
            desc=label,
            total=total,
            file=self._terminal,
            delay=_QUIET_S,
            leave=False,
            unit='',
        )
        try:
            yield bar.update
        finally:
            bar.close()
            # Of several bars, only the first puts the cursor back.
            print(end='\r', file=self._terminal, flush=True)
