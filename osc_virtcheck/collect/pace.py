"""Sizes the pages of a list whose cost is not known beforehand.

A server's details take Nova milliseconds, or a good part of a second if its
host's zone is not in the cache: Nova then loads the zone's whole aggregate.
"""

FIRST = 100
LEAST = 25

# The part of the timeout that a page should take.
_SHARE = 1 / 6


class Pace:
    def __init__(self, most: int, timeout_s: float) -> None:
        self.size = FIRST
        self._most = most
        self._aim_s = timeout_s * _SHARE

    def took(self, seconds: float) -> None:
        """Size the next page by how long the last one took."""
        # Growth is slow, as the next page may go to a process with no cache.
        factor = self._aim_s / max(seconds, self._aim_s / 2)
        self.size = max(LEAST, min(int(self.size * factor), self._most))
