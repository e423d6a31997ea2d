"""Reads servers from Nova."""

import datetime
import itertools
import re
from collections.abc import Iterable, Iterator

import msgspec

from osc_virtcheck import wording
from osc_virtcheck.cloud import both_ends, flavors, hosts, images, pace
from osc_virtcheck.cloud.failures import attempt
from osc_virtcheck.cloud.http import Params
from osc_virtcheck.cloud.nova import (
    PAGE_SIZE,
    Json,
    Nova,
    in_utc,
    is_stub,
    parse_each,
)
from osc_virtcheck.facts import selection
from osc_virtcheck.facts.base import NOT_ASKED, Gap, Listing, Unknown, known
from osc_virtcheck.facts.hosts import Service
from osc_virtcheck.facts.reader import ServerQuery
from osc_virtcheck.facts.servers import Server
from osc_virtcheck.workers import Workers

# The first with the image properties that a server booted with.
_MICROVERSION = (2, 98)
_WITH_PINNED_ZONE = (2, 96)

_ON_A_HOST = frozenset(
    {'ACTIVE', 'MIGRATING', 'PAUSED', 'SHUTOFF', 'SUSPENDED', 'VERIFY_RESIZE'}
)

# A list by host costs Nova twice as much for each server as the whole list.
_FEW_HOSTS = 50


class _Image(msgspec.Struct):
    id: str
    properties: dict[str, object] | None = None


class _Volume(msgspec.Struct):
    id: str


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


class _Pin(msgspec.Struct):
    pinned_availability_zone: str | None


class _Place(msgspec.Struct, rename=lambda name: f'OS-EXT-SRV-ATTR:{name}'):
    """Policy shows all of these, or none."""

    host: str | None
    hypervisor_hostname: str | None
    instance_name: str
    root_device_name: str | None


_HIDDEN = _Place(None, None, '', None)


def read(
    nova: Nova,
    workers: Workers,
    query: ServerQuery,
    own_project_id: str | None,
) -> Listing[Server]:
    scope: dict[str, str | int] = {}
    if query.project_id is None or query.project_id != own_project_id:
        scope = {'all_tenants': 1, 'limit': PAGE_SIZE}
        if query.project_id is not None:
            scope['project_id'] = query.project_id

    if query.names:
        found = workers.map(
            lambda name: _parse(nova, _named(nova, name, scope)), query.names
        )
        if not all(map(_has, found, query.names)):
            # A search skips a down cell. Only an admin can learn of one.
            services = known(attempt(hosts.services, nova)) or ()
            found.append(Listing(gaps=_in_down_cells(services)))
    elif 0 < len(query.service_hosts) <= _FEW_HOSTS:
        found = workers.map(
            lambda host: _parse(nova, _listed(nova, {**scope, 'host': host})),
            sorted(query.service_hosts),
            'Reading hosts',
        )
    elif scope:
        found = _whole_list(nova, workers, scope)
        found.append(Listing(gaps=_down_cells(nova)))
    else:
        # Only a list with no filter has a stub for each server of a down cell.
        found = [_parse(nova, _listed(nova, {}))]

    items = itertools.chain.from_iterable(part.items for part in found)
    gaps = itertools.chain.from_iterable(part.gaps for part in found)
    return Listing(selection.sorted_servers(items), tuple(gaps))


def _named(nova: Nova, name: str, scope: Params) -> Iterable[Json]:
    if selection.is_uuid(name):
        path = f'/servers/{name.lower()}'
        if records := nova.record(path, 'server', _MICROVERSION):
            return records
    return _listed(nova, {**scope, 'name': pattern(name)})


def _has(listing: Listing[Server], name: str) -> bool:
    return any(s.name == name or s.id == name.lower() for s in listing.items)


def pattern(name: str) -> str:
    """Return a filter that matches at least this name.

    It is a regular expression in the database's own dialect.
    """
    return '^{}$'.format(re.sub(r'[^A-Za-z0-9_-]+', '.+', name))


def _listed(nova: Nova, params: Params) -> Iterator[Json]:
    return itertools.chain.from_iterable(_pages(nova, params))


def _pages(
    nova: Nova, params: Params, sizes: pace.Pace | None = None
) -> both_ends.Pages:
    return nova.pages(
        '/servers/detail', 'servers', params, _MICROVERSION, pace=sizes
    )


def _whole_list(
    nova: Nova, workers: Workers, scope: Params
) -> list[Listing[Server]]:
    def pages(order: Params) -> both_ends.Pages:
        sizes = pace.Pace(PAGE_SIZE, nova.api.timeout_s)
        return _pages(nova, {**scope, **order}, sizes)

    parts = []
    with workers.progress('Reading servers') as advance:

        def take(page: list[Json]) -> None:
            parts.append(_parse(nova, page))
            advance(len(page))

        both_ends.read(workers, pages, take, pace.FIRST)
    return parts


def _down_cells(nova: Nova) -> tuple[Gap, ...]:
    services = attempt(hosts.services, nova)
    if isinstance(services, Unknown):
        reason = (
            f'cannot tell whether a down cell hides some: {services.reason}'
        )
        return (Gap('Servers', reason),)
    return _in_down_cells(services)


def _in_down_cells(services: Iterable[Service]) -> tuple[Gap, ...]:
    down = sorted(service.host for service in services if service.cell_is_down)
    if not down:
        return ()
    reason = f'a cell is down, so those on {wording.some(down)} are missing'
    return (Gap('Servers', reason),)


def _parse(nova: Nova, records: Iterable[Json]) -> Listing[Server]:
    has_pin = nova.microversion(_MICROVERSION) >= _WITH_PINNED_ZONE
    return parse_each(records, lambda r: parse(r, has_pin=has_pin), 'name')


def parse(record: Json, *, has_pin: bool = False) -> Server:
    if is_stub(record):
        stub = msgspec.convert(record, _Stub)
        return Server(stub.id, stub.status, stub.tenant_id)

    wire = msgspec.convert(record, _Server)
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
            msgspec.convert(record, _Pin).pinned_availability_zone or None
            if has_pin
            else NOT_ASKED
        ),
        flavor=flavors.of_server(wire.flavor) if wire.flavor else None,
        image_id=image.id if image else None,
        volume_ids=tuple(volume.id for volume in wire.volumes),
        host_is_hidden=place is _HIDDEN,
        service_host=place.host,
        hypervisor_hostname=place.hypervisor_hostname,
        domain_name=place.instance_name or None,
        root_device=place.root_device_name,
        created_at=in_utc(wire.created),
        boot_image=(
            images.boot_image('nova', image.properties)
            if image and image.properties is not None
            else NOT_ASKED
        ),
    )


def _place(record: Json, status: str) -> _Place:
    if record.keys().isdisjoint(_Place.__struct_encode_fields__):
        return _HIDDEN
    place = msgspec.convert(record, _Place)
    if status in _ON_A_HOST and not (place.host and place.hypervisor_hostname):
        raise msgspec.ValidationError(f'it is {status}, but on no host')
    return place
