"""Reads from Glance the images that a new server could boot."""

import datetime
import http
from collections.abc import Iterator

import msgspec

from osc_virtcheck.collect.http import paging
from osc_virtcheck.collect.http.api import Api, Params
from osc_virtcheck.collect.http.failures import ApiError, convert
from osc_virtcheck.collect.nova.client import Json, in_utc
from osc_virtcheck.model import selection
from osc_virtcheck.model.flavors import Image
from osc_virtcheck.model.servers import boot_image

# The default of api_limit_max. A cloud that sets less sends shorter pages.
_PAGE_SIZE = 1000


class _Image(msgspec.Struct):
    id: str
    status: str
    name: str | None
    min_ram: int
    min_disk: int
    size: int | None
    os_hidden: bool
    updated_at: datetime.datetime


class _Page(msgspec.Struct):
    images: list[Json]
    next: str | None = None


def read(glance: Api, name: str | None) -> tuple[Image, ...]:
    """Return every image that a name or ID could mean; with none, all."""
    if name is None:
        return (*_listed(glance, {}), *_listed(glance, {'os_hidden': 'true'}))
    if selection.is_uuid(name):
        try:
            return (_image(glance.get(f'/images/{name.lower()}', Json)),)
        except ApiError as error:
            if error.status != http.HTTPStatus.NOT_FOUND:
                raise
    # Without an operator, Glance would take part of 'a:b' for one.
    return tuple(_listed(glance, {'name': f'eq:{name}'}))


def _listed(glance: Api, filters: Params) -> Iterator[Image]:
    params = {'visibility': 'all', 'limit': _PAGE_SIZE, **filters}

    def page(marker: Params) -> tuple[list[Image], bool]:
        body = glance.get('/images', _Page, params={**params, **marker})
        return [_image(record) for record in body.images], bool(body.next)

    return paging.by_marker('Glance', page)


def _image(record: Json) -> Image:
    wire = convert('Glance', record, _Image)
    return Image(
        id=wire.id,
        status=wire.status,
        boot=boot_image('glance', record),
        name=wire.name,
        min_ram_mib=wire.min_ram,
        min_disk_gib=wire.min_disk,
        size_bytes=wire.size or 0,
        is_hidden=wire.os_hidden,
        updated_at=in_utc(wire.updated_at),
    )
