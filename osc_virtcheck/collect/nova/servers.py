"""Reads servers from Nova."""

import datetime
import functools
import itertools
import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import msgspec

from osc_virtcheck.collect.http import paging
from osc_virtcheck.collect.http.api import Params
from osc_virtcheck.collect.http.failures import ApiError, attempt, malformed
from osc_virtcheck.collect.nova import flavors, nodes
from osc_virtcheck.collect.nova.client import (
    PAGE_SIZE,
    Json,
    Nova,
    in_utc,
    is_stub,
    joined,
    parse_each,
    server_path,
)
from osc_virtcheck.model import decoding, selection
from osc_virtcheck.model.base import (
    NOT_ASKED,
    Fact,
    Failure,
    Listing,
    ReadError,
    Unknown,
)
from osc_virtcheck.model.nodes import down_cell
from osc_virtcheck.model.servers import (
    HOST_HINTS,
    WHOLE_LIST,
    Server,
    boot_image,
)
from osc_virtcheck.workers import Workers

# 2.98 added a server's own image properties, and 2.100 its hints.
_MICROVERSION = (2, 100)
_WITH_PINNED_ZONE = (2, 96)

EVERYONES: Params = {'all_tenants': 1, 'limit': PAGE_SIZE}

_ON_A_HOST = frozenset(
    {'ACTIVE', 'MIGRATING', 'PAUSED', 'SHUTOFF', 'SUSPENDED', 'VERIFY_RESIZE'}
)


class _Image(msgspec.Struct):
    id: str
    properties: dict[str, object] | None = None


class _Volume(msgspec.Struct):
    id: str


class _Fault(msgspec.Struct):
    """Its ``details`` are a traceback, which can hold anything."""

    message: str = ''


class _Stub(msgspec.Struct):
    id: str
    status: str
    tenant_id: str


class _Server(
    _Stub,
    rename={
        'power_state': 'OS-EXT-STS:power_state',
        'task_state': 'OS-EXT-STS:task_state',
        'zone': 'OS-EXT-AZ:availability_zone',
        'volumes': 'os-extended-volumes:volumes_attached',
    },
):
    name: str
    created: datetime.datetime
    # An empty string for a server that boots from a volume.
    image: _Image | str
    # Empty if Nova has lost its copy.
    flavor: Json
    power_state: int
    task_state: str | None
    zone: str | None
    volumes: list[_Volume]
    # Nova takes any text but an empty one for true.
    config_drive: str | bool | None
    fault: _Fault | None = None
    scheduler_hints: dict[str, list[str] | str] | None = None


class _Pin(msgspec.Struct):
    pinned_availability_zone: str | None


class _Place(msgspec.Struct, rename=lambda name: f'OS-EXT-SRV-ATTR:{name}'):
    """Policy shows all of these, or none."""

    host: str | None
    hypervisor_hostname: str | None
    instance_name: str
    root_device_name: str | None


_HIDDEN = _Place(None, None, '', None)


class ServerQuery(NamedTuple):
    """Filters for Nova's list. An empty field means any."""

    names: tuple[str, ...] = ()
    project_id: str | None = None
    service_hosts: tuple[str, ...] = ()


def read(
    nova: Nova,
    workers: Workers,
    query: ServerQuery,
    own_project_id: str | None,
) -> Listing[Server]:
    scope: Params = {}
    if query.project_id is None or query.project_id != own_project_id:
        scope = EVERYONES
        if query.project_id is not None:
            scope = {**scope, 'project_id': query.project_id}

    if query.names:
        found = _search(nova, workers, query.names, scope)
        return joined(found, selection.sorted_servers)
    by_host = [{**scope, 'host': host} for host in query.service_hosts]
    return read_filtered(nova, workers, by_host or [scope])


def read_filtered(
    nova: Nova, workers: Workers, filters: Sequence[Params]
) -> Listing[Server]:
    """Return the servers that match any of these filters."""
    with workers.progress('Reading servers') as advance:
        found = _CheckedRead(nova, workers, advance).read(filters)
    return joined(found, selection.sorted_servers)


def read_each(
    nova: Nova, workers: Workers, ids: Sequence[str]
) -> Listing[Server]:
    """Return those of these servers that Nova would list."""

    def search(key: str) -> Listing[Server]:
        params = {**EVERYONES, 'uuid': key}
        return _parse(
            nova,
            nova.records('/servers/detail', 'servers', params, _MICROVERSION),
        )

    found = workers.map(search, ids, 'Reading servers')
    errors = _down_cells(nova) if ids else ()
    return joined([*found, Listing(errors=errors)], selection.sorted_servers)


def read_zone_pins(
    nova: Nova, workers: Workers, servers: Sequence[Server]
) -> list[Fact[str | None]]:
    """Return each server's pinned zone. A deleted one keeps its own zone."""
    listing = attempt(read_filtered, nova, workers, [EVERYONES])
    if isinstance(listing, Unknown):
        return [listing] * len(servers)
    pins = {server.id: server.pinned_zone for server in listing.items}
    missing = Failure(listing.errors[0].reason) if listing.errors else None
    return [pins.get(s.id, missing or s.zone) for s in servers]


def check_filters(nova: Nova) -> None:
    """Raise unless this login can search the servers of every project.

    Nova drops a filter that policy forbids, and does not say so.
    """
    params = {**EVERYONES, 'limit': 1, 'host': 'no such host'}
    if not nova.obeys_filters and nova.records('/servers', 'servers', params):
        raise ApiError(
            'Nova ignores the filters of this login (policy rule '
            'os_compute_api:servers:allow_all_filters, admin role by default)'
        )
    nova.obeys_filters = True


def list_ids(nova: Nova, params: Params) -> list[str]:
    """Return the IDs of a list, in Nova's order."""
    pages = nova.pages('/servers', 'servers', params)
    return [key for page in pages for key in ids_of(page)]


def ids_of(page: list[Json]) -> list[str]:
    if not all(isinstance(record.get('id'), str) for record in page):
        raise malformed('Nova', 'a server has no ID')
    return [record['id'] for record in page]


class _CheckedRead:
    """Reads the details of servers, and checks them against their IDs.

    The list of IDs costs a tenth as much. See ``nodes.check_cells`` for why
    two reads miss no server if the cells are checked between them.
    """

    def __init__(
        self, nova: Nova, workers: Workers, advance: Callable[[int], object]
    ) -> None:
        self._nova = nova
        self._workers = workers
        self._advance = advance
        self._parts: list[Listing[Server]] = []
        self._seen: set[str] = set()

    def read(self, filters: Sequence[Params]) -> list[Listing[Server]]:
        listed = self._workers.map(lambda f: list_ids(self._nova, f), filters)
        # A tenant may not look at the cells. Instead, a list with no filter
        # has a stub for each server of a down cell, on its first page.
        errors = _down_cells(self._nova, filters, required=any(filters))
        lists = list(zip(filters, listed, strict=True))
        self._workers.map(lambda pair: self._read(*pair), lists)
        short = [
            (f, ids) for f, ids in lists if not self._seen.issuperset(ids)
        ]
        if short and not errors:
            errors = _down_cells(self._nova, filters)
            for params, ids in () if errors else short:
                errors += self._read_missing(params, ids)
        return [*self._parts, Listing(errors=errors)]

    def _read(self, params: Params, ids: Sequence[str]) -> None:
        pages = functools.partial(_pages, self._nova, params)
        middle = [ids[len(ids) // 2]] if len(ids) >= paging.SPLIT_FROM else []
        paging.in_parts(self._workers, pages, middle, self._take)

    def _read_missing(
        self, params: Params, earlier: Sequence[str]
    ) -> tuple[ReadError, ...]:
        """Read again the servers that were left out, but not deleted."""
        ids = list_ids(self._nova, params)
        missing = set(earlier).intersection(ids) - self._seen
        if not missing:
            return ()
        first = next(n for n, key in enumerate(ids) if key in missing)
        for page in _pages(
            self._nova, params, ids[first - 1] if first else None
        ):
            self._take(page)
            if missing <= self._seen:
                return ()
        count = len(missing - self._seen)
        reason = (
            f"Nova's list left out {count} of them twice; check that every "
            'cell answers, and try again'
        )
        return (ReadError(WHOLE_LIST, reason),)

    def _take(self, page: list[Json]) -> None:
        self._parts.append(_parse(self._nova, page))
        self._seen.update(str(record.get('id')) for record in page)
        self._advance(len(page))


def _search(
    nova: Nova, workers: Workers, names: Sequence[str], scope: Params
) -> list[Listing[Server]]:
    def search(name: str) -> Listing[Server]:
        return _parse(nova, _named(nova, name, scope))

    found = dict(zip(names, workers.map(search, names), strict=True))
    missing = [name for name in found if not _has(found[name], name)]
    # A search skips a down cell. Only an admin can learn of one.
    errors = _down_cells(nova, required=False) if missing else ()
    if not errors:
        # The cell may have been down during that one request.
        found.update(zip(missing, workers.map(search, missing), strict=True))
    return [*found.values(), Listing(errors=errors)]


def _named(nova: Nova, name: str, scope: Params) -> Iterable[Json]:
    if selection.is_uuid(name):
        path = server_path(name.lower())
        if records := nova.record(path, 'server', _MICROVERSION):
            return records
    pages = _pages(nova, {**scope, 'name': pattern(name)})
    return itertools.chain.from_iterable(pages)


def _has(listing: Listing[Server], name: str) -> bool:
    return any(s.name == name or s.id == name.lower() for s in listing.items)


def pattern(name: str) -> str:
    """Return a filter that matches at least this name.

    It is a regular expression in the database's own dialect.
    """
    return '^{}$'.format(re.sub(r'[^A-Za-z0-9_-]+', '.+', name))


def _pages(
    nova: Nova, params: Params, after: str | None = None
) -> paging.Pages:
    is_long = 'limit' in params and params.keys().isdisjoint({'host', 'name'})
    return nova.pages(
        '/servers/detail',
        'servers',
        params,
        _MICROVERSION,
        after,
        pace=paging.Pace(PAGE_SIZE, nova.api.timeout_s) if is_long else None,
    )


def _down_cells(
    nova: Nova, filters: Sequence[Params] = (), *, required: bool = True
) -> tuple[ReadError, ...]:
    """Return an error if a down cell can hide servers from these lists."""
    services = attempt(nodes.services, nova)
    if isinstance(services, Unknown):
        reason = (
            f'cannot tell whether a down cell hides some: {services.reason}'
        )
        return (ReadError(WHOLE_LIST, reason),) if required else ()
    named = {params['host'] for params in filters if 'host' in params}
    failure = down_cell(s for s in services if not named or s.host in named)
    return (ReadError(WHOLE_LIST, failure.reason),) if failure else ()


def _parse(nova: Nova, records: Iterable[Json]) -> Listing[Server]:
    has_pin = nova.microversion(_MICROVERSION) >= _WITH_PINNED_ZONE
    return parse_each(records, lambda r: parse(r, has_pin=has_pin), 'name')


def parse(record: Json, *, has_pin: bool = False) -> Server:
    if is_stub(record):
        stub = decoding.convert(record, _Stub)
        return Server(stub.id, stub.status, stub.tenant_id)

    wire = decoding.convert(record, _Server)
    place = _place(record, wire.status)
    image = wire.image if isinstance(wire.image, _Image) else None
    return Server(
        id=wire.id,
        status=wire.status,
        project_id=wire.tenant_id,
        name=wire.name,
        power_state=wire.power_state,
        task_state=wire.task_state,
        zone=wire.zone or None,
        pinned_zone=(
            decoding.convert(record, _Pin).pinned_availability_zone or None
            if has_pin
            else NOT_ASKED
        ),
        flavor=flavors.parse_server_flavor(wire.flavor)
        if wire.flavor
        else None,
        image_id=image.id if image else None,
        volume_ids=tuple(volume.id for volume in wire.volumes),
        host_is_hidden=place is _HIDDEN,
        service_host=place.host,
        hypervisor_hostname=place.hypervisor_hostname,
        domain_name=place.instance_name or None,
        root_device=place.root_device_name,
        created_at=in_utc(wire.created),
        fault=wire.fault.message.strip().partition('\n')[0]
        if wire.fault and wire.status == 'ERROR'
        else None,
        has_config_drive=bool(wire.config_drive),
        hints=_hints(wire.scheduler_hints or {}) or None,
        boot_image=(
            boot_image('nova', image.properties)
            if image and image.properties is not None
            else NOT_ASKED
        ),
    )


def _hints(wire: dict[str, list[str] | str]) -> dict[str, tuple[str, ...]]:
    """A site's own hints can hold anything, so only their names are kept."""
    return {
        key: (
            tuple([value] if isinstance(value, str) else value)
            if key in HOST_HINTS
            else ()
        )
        for key, value in wire.items()
        if key != 'group'
    }


def _place(record: Json, status: str) -> _Place:
    if record.keys().isdisjoint(_Place.__struct_encode_fields__):
        return _HIDDEN
    place = decoding.convert(record, _Place)
    if status in _ON_A_HOST and not (place.host and place.hypervisor_hostname):
        raise msgspec.ValidationError(f'it is {status}, but on no host')
    return place
