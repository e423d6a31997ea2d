"""Reads open migrations from Nova."""

import datetime
import itertools
from collections.abc import Iterator

import msgspec

from osc_virtcheck.collect.http.api import Params
from osc_virtcheck.collect.http.failures import convert
from osc_virtcheck.collect.nova import nodes
from osc_virtcheck.collect.nova.client import Json, Nova, in_utc
from osc_virtcheck.model.allocations import OPEN_STATUSES, Migration

_PAGE_SIZE = 200


class _Migration(msgspec.Struct):
    id: int
    uuid: str
    instance_uuid: str
    status: str
    created_at: datetime.datetime
    updated_at: datetime.datetime | None
    migration_type: str | None
    source_node: str | None
    dest_node: str | None


def read_open(nova: Nova) -> tuple[Migration, ...]:
    """Return the open migrations, from two reads: see ``check_cells``."""
    found = {migration.uuid: migration for migration in _open(nova)}
    nodes.check_cells(nova)
    found.update((migration.uuid, migration) for migration in _open(nova))
    return tuple(found[uuid] for uuid in sorted(found))


def _open(nova: Nova) -> Iterator[Migration]:
    """Yield the open migrations, without reading years of ended ones.

    Nova filters by one status at a time, so a long history takes a request
    for each. Asking in their order finds a migration that changes status.
    """
    newest = list(itertools.islice(_pages(nova, {}), 2))
    statuses = OPEN_STATUSES if len(newest) > 1 else ()
    by_status = (_pages(nova, {'status': status}) for status in statuses)
    for page in itertools.chain(newest, *by_status):
        yield from map(_migration, filter(_may_be_open, page))


def _pages(nova: Nova, filters: Params) -> Iterator[list[Json]]:
    params = {**filters, 'limit': _PAGE_SIZE}
    return nova.pages('/os-migrations', 'migrations', params, id_key='uuid')


def _may_be_open(record: Json) -> bool:
    return record.get('status') in (*OPEN_STATUSES, None)


def _migration(record: Json) -> Migration:
    # Do not skip a bad record: its allocation would look like a leak.
    wire = convert('Nova', record, _Migration)
    return Migration(
        id=wire.id,
        uuid=wire.uuid,
        server_id=wire.instance_uuid,
        kind=wire.migration_type,
        status=wire.status,
        updated_at=in_utc(wire.updated_at or wire.created_at),
        source=wire.source_node,
        target=wire.dest_node,
    )
