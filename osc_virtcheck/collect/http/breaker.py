"""Stops reading from a service for a while when it keeps failing."""

import threading
import time

from osc_virtcheck.collect.http.failures import ApiError

# A service counts as down after this many reads in a row have failed, over
# at least this time. Thousands of reads would otherwise each wait for it.
READS = 8
OUTAGE_S = 20.0

# After this long, one read finds out whether the service is back.
REST_S = 20.0


class Breaker:
    """Safe to use from several threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._reason = ''
        self._failures = 0
        self._since = self._rest_until = 0.0

    def check(self) -> None:
        """Raise the last failure if no read should be tried now."""
        with self._lock:
            if not self._rest_until:
                return
            now = time.monotonic()
            if now < self._rest_until:
                raise ApiError(self._reason)
            self._rest_until = now + REST_S

    def succeeded(self) -> None:
        with self._lock:
            self._failures = 0
            self._rest_until = 0.0

    def failed(self, reason: str, took_s: float) -> None:
        with self._lock:
            now = time.monotonic()
            if not self._failures:
                self._since = now - took_s
            self._failures += 1
            self._reason = reason
            if self._failures >= READS and now - self._since >= OUTAGE_S:
                self._rest_until = now + REST_S
