"""What the paged lists of all services share."""

import http
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, Protocol, TypeVar

from osc_virtcheck.collect.http.api import Params
from osc_virtcheck.collect.http.failures import ApiError
from osc_virtcheck.workers import Workers

Pages = Iterator[list[dict[str, Any]]]
Take = Callable[[list[dict[str, Any]]], object]

MAX_PAGES = 10_000
# Nearly as many servers as a facts file holds.
MAX_RECORDS = 500_000

# A shorter list is not worth reading in parts.
SPLIT_FROM = 200
_AT_ONCE = 4

# Requests that arrive together often go to one process of Nova's, and take
# turns there. After this long that process is busy, and another one accepts.
# Without it, 1,200 hypervisors take about a sixth longer to list.
HEAD_START_S = 0.1


class _Record(Protocol):
    @property
    def id(self) -> str: ...


_R = TypeVar('_R', bound=_Record)


class Limit:
    """Stops a list that would never end."""

    def __init__(self, service: str) -> None:
        self._service = service
        self._pages = self._records = 0
        self._seen: set[str] = set()

    def count(self, ids: Collection[str]) -> None:
        """Take the IDs of one more page, or raise if that is too many."""
        self._pages += 1
        self._records += len(ids)
        if ids and self._seen.issuperset(ids):
            problem = 'the same page again and again'
        elif self._pages > MAX_PAGES:
            problem = f'a list of more than {MAX_PAGES:,} pages'
        elif self._records > MAX_RECORDS:
            problem = f'a list of more than {MAX_RECORDS:,} records'
        else:
            self._seen.update(ids)
            return
        raise ApiError(
            f'{self._service} sends {problem}; check any proxy in front of it'
        )


class Pace:
    """Sizes each page of servers so that it takes a sixth of the timeout.

    A server takes Nova milliseconds, but 0.2 s if its host is in a zone of
    thousands and not yet in the cache. A page of 1,000 would then time out.
    """

    FIRST = 100
    LEAST = 25

    def __init__(self, most: int, timeout_s: float) -> None:
        self.size = self.FIRST
        self._most = most
        self._aim_s = timeout_s / 6

    def took(self, seconds: float) -> None:
        # Growth is slow, as the next page may go to a process with no cache.
        factor = self._aim_s / max(seconds, self._aim_s / 2)
        self.size = max(self.LEAST, min(int(self.size * factor), self._most))


def by_marker(
    service: str, read: Callable[[Params], tuple[Sequence[_R], bool]]
) -> Iterator[_R]:
    """Yield the records of a list whose pages say whether more follow."""
    limit = Limit(service)
    marker: Params = {}
    while True:
        records, has_more = read(marker)
        limit.count([record.id for record in records])
        yield from records
        if not (records and has_more):
            return
        marker = {'marker': records[-1].id}


def let_parts_start(length: int) -> None:
    """Wait until each part of a long list has found a process of Nova's.

    If another request kept one process busy then, the other would get all.
    """
    if length >= SPLIT_FROM:
        time.sleep(HEAD_START_S * _AT_ONCE)


def in_parts(
    workers: Workers,
    pages_after: Callable[[str | None], Pages],
    markers: Sequence[str],
    take: Take,
) -> None:
    """Read one of Nova's lists from its start and after each marker at once.

    A part ends only when it meets another's marker, so bad markers cost time
    and lose no record. Several threads call ``take``, and some records come
    twice.
    """
    ends = set(markers if workers.count > 1 else ())
    met: set[object] = set()
    refused: set[str] = set()

    def read(place: int, after: str | None) -> None:
        if 0 < place < _AT_ONCE:
            time.sleep(HEAD_START_S * place)
        try:
            for page in pages_after(after):
                take(page)
                if found := ends.intersection(str(r.get('id')) for r in page):
                    return met.update(found)
        except ApiError as error:
            if after is None or error.status != http.HTTPStatus.BAD_REQUEST:
                raise
            refused.add(after)

    parts = [None, *(marker for marker in markers if marker in ends)]
    Workers(min(workers.count, _AT_ONCE)).map(
        lambda part: read(*part), list(enumerate(parts))
    )
    if refused & met:
        in_parts(workers, pages_after, (), take)
