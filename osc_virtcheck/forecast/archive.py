"""How far back Nova's record of deleted servers is complete.

``nova-manage db archive_deleted_rows`` removes deleted servers and leaves
the others, which looks like growth. It works on one cell's database at a time.
``--before`` spares what was deleted last. ``--max_rows`` spares what was
created last, so the rest may have been deleted as late as yesterday.

So if a deleted server is still on record, then so is every server in its cell
that was both created and deleted later. Nothing is known about other servers.
"""

import collections
import datetime
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from osc_virtcheck.model.base import items, known
from osc_virtcheck.model.servers import Server
from osc_virtcheck.model.snapshot import Snapshot

DAY = datetime.timedelta(days=1)

# A trend needs three weeks.
_LEAST_DAYS = 21
# Of the servers that existed at the start, the share that may be missing.
_TOLERANCE = 0.02


class _Lifetime(NamedTuple):
    """In days before the facts were read."""

    created: float
    # -inf for a server that still exists.
    deleted: float


class ServerRecords:
    """The servers that have been on a host, by cell."""

    def __init__(self, snapshot: Snapshot) -> None:
        services = known(snapshot.services) or ()
        cells = {service.host: service.cell for service in services}
        # A server with no host may be in cell0, which is often not archived.
        self._servers = [
            (server, cells.get(server.service_host), life)
            for server, life in _lifetimes(snapshot)
            if server.service_host
        ]
        self._deleted = _by_cell(
            (cell, life)
            for server, cell, life in self._servers
            # An archive leaves a soft-deleted server, however old.
            if life.deleted > -math.inf and server.status != 'SOFT_DELETED'
        )

    @property
    def has_deletions(self) -> bool:
        return bool(self._deleted)

    def complete_days(
        self, belongs: Callable[[Server], bool], most: int
    ) -> int:
        """Return how many days back almost none of these was archived."""
        deleted = (life for cell in self._deleted.values() for life in cell)
        first = max((life.deleted for life in deleted), default=0)
        most = max(0, min(most, math.floor(first)))
        cells = _by_cell(
            (cell, life)
            for server, cell, life in self._servers
            if belongs(server)
        )
        complete = 0
        for days in (*range(_LEAST_DAYS, most, 7), most):
            missing = sum(
                _likely_missing(lives, self._deleted.get(cell, ()), days)
                for cell, lives in cells.items()
            )
            if missing > _allowed_missing(cells.values(), days):
                break
            complete = days
        return complete


def _lifetimes(snapshot: Snapshot) -> Iterator[tuple[Server, _Lifetime]]:
    now = snapshot.saved_at
    # A server that was deleted between the two reads is in both lists.
    servers = {s.id: (s, -math.inf) for s in items(snapshot.servers)}
    for each in known(snapshot.deleted_servers) or ():
        servers[each.server.id] = each.server, (now - each.updated_at) / DAY
    for server, deleted in servers.values():
        if server.created_at:
            yield server, _Lifetime((now - server.created_at) / DAY, deleted)


def _by_cell(
    lives: Iterable[tuple[int | None, _Lifetime]],
) -> dict[int | None, list[_Lifetime]]:
    found = collections.defaultdict(list)
    for cell, life in lives:
        found[cell].append(life)
    return dict(found)


def _likely_missing(
    lives: Sequence[_Lifetime], on_record: Iterable[_Lifetime], days: int
) -> float:
    """Estimate how many servers deleted in the last days were archived.

    Only servers older than the oldest deleted one on record can be missing.
    Assume that they were deleted at the same rate as the next oldest servers.
    """
    ages = [life.created for life in on_record if life.deleted >= days]
    if not ages:
        return len(lives)
    oldest = max(ages)
    peer_age = oldest - (oldest - days) / 4
    existed = [life for life in lives if life.deleted < days]
    left, gone = _count_existing_and_deleted(
        life for life in existed if life.created > oldest
    )
    peers_left, peers_gone = _count_existing_and_deleted(
        life for life in existed if oldest >= life.created >= peer_age
    )
    # Small counts prove little: chance can leave none of three survivors, and
    # one more peer might have gone.
    expected = ((left + 3) * peers_gone + left) / (peers_left + 1)
    return max(0, expected - gone)


def _count_existing_and_deleted(lives: Iterable[_Lifetime]) -> tuple[int, int]:
    exists = collections.Counter(life.deleted == -math.inf for life in lives)
    return exists[True], exists[False]


def _allowed_missing(cells: Iterable[Sequence[_Lifetime]], days: int) -> float:
    """Return how many may be missing without changing the trend."""
    later = [life for cell in cells for life in cell if life.deleted < days]
    existed = sum(life.created >= days for life in later)
    _, deletions = _count_existing_and_deleted(later)
    return max(1, min(_TOLERANCE * existed, math.sqrt(deletions)))
