"""Reads flavors from Nova, and the copy of one that a server keeps."""

import itertools

import msgspec

from osc_virtcheck.collect.nova.client import PAGE_SIZE, Json, Nova, parse_each
from osc_virtcheck.model import decoding
from osc_virtcheck.model.base import Listing
from osc_virtcheck.model.flavors import Flavor
from osc_virtcheck.model.servers import ServerFlavor


class _Sizes(msgspec.Struct, kw_only=True):
    vcpus: int
    ram_mib: int = msgspec.field(name='ram')
    root_gib: int = msgspec.field(name='disk')
    swap_mib: int = msgspec.field(name='swap')
    extra_specs: dict[str, str] | None = None


class _Listed(_Sizes):
    id: str
    name: str
    is_public: bool = msgspec.field(name='os-flavor-access:is_public')
    ephemeral_gib: int = msgspec.field(name='OS-FLV-EXT-DATA:ephemeral')


class _Copy(_Sizes):
    name: str = msgspec.field(name='original_name')
    ephemeral_gib: int = msgspec.field(name='ephemeral')


def read(nova: Nova) -> Listing[Flavor]:
    """Return every flavor, the private ones too."""
    pages = nova.pages(
        '/flavors/detail', 'flavors', {'is_public': 'None', 'limit': PAGE_SIZE}
    )
    return parse_each(itertools.chain.from_iterable(pages), _flavor, 'name')


def _flavor(record: Json) -> Flavor:
    return Flavor(**msgspec.structs.asdict(decoding.convert(record, _Listed)))


def parse_server_flavor(record: Json) -> ServerFlavor:
    wire = decoding.convert(record, _Copy)
    return ServerFlavor(**msgspec.structs.asdict(wire))
