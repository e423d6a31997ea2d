"""Lets threads that wait for the same read share one request."""

import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

_T = TypeVar('_T')


class SharedRead(Generic[_T]):
    def __init__(self) -> None:
        self._lock = threading.Lock()
        # When the last read began, and what it gave.
        self._last: tuple[float, _T] | None = None

    def get(self, read: Callable[[], _T], max_age_s: float = 0) -> _T:
        """Read, or reuse a read that began at most ``max_age_s`` ago."""
        oldest = time.monotonic() - max_age_s
        with self._lock:
            if self._last is None or self._last[0] <= oldest:
                self._last = time.monotonic(), read()
            return self._last[1]
