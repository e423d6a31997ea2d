"""Reads flavors from Nova."""

import itertools

import msgspec

from osc_virtcheck.cloud.nova import PAGE_SIZE, Json, Nova, parse_each
from osc_virtcheck.facts.base import Listing
from osc_virtcheck.facts.flavors import Flavor


class _Flavor(
    msgspec.Struct, rename={'ephemeral': 'OS-FLV-EXT-DATA:ephemeral'}
):
    id: str
    name: str
    vcpus: int
    ram: int
    disk: int
    ephemeral: int
    swap: int
    extra_specs: dict[str, str] | None = None


def read(nova: Nova) -> Listing[Flavor]:
    """Return every flavor, the private ones too."""
    pages = nova.pages(
        '/flavors/detail', 'flavors', {'is_public': 'None', 'limit': PAGE_SIZE}
    )
    return parse_each(itertools.chain.from_iterable(pages), _flavor, 'name')


def _flavor(record: Json) -> Flavor:
    wire = msgspec.convert(record, _Flavor)
    return Flavor(
        id=wire.id,
        name=wire.name,
        vcpus=wire.vcpus,
        ram_mib=wire.ram,
        root_gib=wire.disk,
        ephemeral_gib=wire.ephemeral,
        swap_mib=wire.swap,
        extra_specs=wire.extra_specs,
    )
