"""Reads the servers that are busy or deleted, and since when.

Nova's lists skip a cell that does not answer, and do not say so. So the cells
are checked with each read: see ``nodes.check_cells``.
"""

import datetime
import heapq
import itertools
from collections.abc import Iterable

import msgspec

from osc_virtcheck.collect.http.api import Params
from osc_virtcheck.collect.http.failures import ApiError, malformed
from osc_virtcheck.collect.nova import nodes, servers
from osc_virtcheck.collect.nova.client import Json, Nova, in_utc
from osc_virtcheck.model import decoding
from osc_virtcheck.model.base import Fact, Listing, known
from osc_virtcheck.model.servers import HIDDEN_HOST, Server, ServerAt
from osc_virtcheck.workers import Workers

# Moves are left to the list of migrations, and snapshots can take hours.
_BUSY = (
    *(
        {'status': status}
        for status in ('BUILD', 'HARD_REBOOT', 'REBOOT', 'REBUILD')
    ),
    *(
        {'task_state': task}
        for task in ('deleting', 'powering-off', 'powering-on')
    ),
)

_DELETED: Params = {
    'all_tenants': 1,
    'deleted': 'true',
    'sort_key': 'updated_at',
    'sort_dir': 'desc',
    'limit': 500,
}
# About as long to read as the servers of 2,000 hosts.
_MOST_DELETED = 20_000


class _Times(msgspec.Struct):
    updated: datetime.datetime


def parse(record: Json) -> ServerAt:
    try:
        updated = decoding.convert(record, _Times).updated
        return ServerAt(servers.parse(record), in_utc(updated))
    except msgspec.ValidationError as error:
        raise malformed('Nova', error) from error


def busy(
    nova: Nova, workers: Workers, every_server: Fact[Listing[Server]]
) -> tuple[ServerAt, ...]:
    """If every server is known, ask only for the tasks that some have."""
    filters = list(_BUSY)
    if (listing := known(every_server)) and not listing.errors:
        seen = {
            text for s in listing.items for text in (s.status, s.task_state)
        }
        filters = [each for each in _BUSY if seen.issuperset(each.values())]
    if not filters:
        return ()
    servers.check_filters(nova)

    def read(params: Params) -> list[ServerAt]:
        pages = nova.pages(
            '/servers/detail', 'servers', {**servers.EVERYONES, **params}
        )
        return list(map(parse, itertools.chain.from_iterable(pages)))

    found = {
        each.server.id: each
        for some in workers.map(read, filters)
        for each in some
    }
    nodes.check_cells(nova)
    return tuple(found[key] for key in sorted(found))


def deleted(
    nova: Nova, workers: Workers, since: Params | None = None
) -> tuple[ServerAt, ...]:
    """Return the latest, once lists of IDs show that none is missing.

    With several cells, Nova cannot page deleted servers by a marker. So each
    page starts at the time at which the last one ended.
    """
    servers.check_filters(nova)
    params = {**_DELETED, **(since or {})}
    found: dict[str, ServerAt] = {}
    listed: set[str] = set()
    with workers.progress('Reading deleted servers') as advance:
        while len(found) < _MOST_DELETED:
            ids = deleted_ids(nova, params)
            if ids and ids <= found.keys():
                break
            records = nova.records('/servers/detail', 'servers', params)
            page = list(map(parse, records))
            new = {s.server.id: s for s in page if s.server.id not in found}
            found |= new
            listed.update(ids if len(found) < _MOST_DELETED else ())
            if not new:
                break
            oldest = min(each.updated_at for each in page)
            params['changes-before'] = oldest.isoformat()
            advance(len(new))
    # A refresh also finds out in other ways that a server is gone.
    nodes.check_cells(nova, may_be_recent=since is not None)
    if any(each.server.host_is_hidden for each in found.values()):
        raise ApiError(HIDDEN_HOST.reason)
    if listed.difference(found):
        raise ApiError(
            "Nova's list of deleted servers changed while it was read; check "
            'that every cell answers, and try again'
        )
    return tuple(found[key] for key in sorted(found))


def deleted_ids(nova: Nova, filters: Params) -> set[str]:
    """Return the IDs of one page of the latest deleted servers."""
    records = nova.records('/servers', 'servers', {**_DELETED, **filters})
    return set(servers.ids_of(records))


def latest(records: Iterable[ServerAt]) -> tuple[ServerAt, ...]:
    """Return as many as ``deleted`` would, and each server's last record."""
    found = {each.server.id: each for each in records}.values()
    kept = heapq.nlargest(_MOST_DELETED, found, lambda each: each.updated_at)
    return tuple(sorted(kept, key=lambda each: each.server.id))
