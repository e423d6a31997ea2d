"""The PCI devices that a host offers, and the aliases that ask for them."""

from typing import Annotated, Literal, TypeAlias

import msgspec
from oslo_utils import strutils

from osc_virtcheck.model import decoding
from osc_virtcheck.model.base import Record
from osc_virtcheck.model.text import Public, Redact, ResourceClass

AliasType: TypeAlias = Literal['type-PCI', 'type-PF', 'type-VF']
NumaPolicy: TypeAlias = Literal['required', 'preferred', 'legacy', 'socket']

_Id = Annotated[Public, msgspec.Meta(pattern='^[0-9a-fA-F]{4}$')]


class PciDevice(Record, frozen=True):
    """A device that ``[pci] device_spec`` lists. IDs are in lower case."""

    address: Public
    vendor_id: Public
    product_id: Public
    device_type: Literal[AliasType, 'vdpa'] = 'type-PCI'
    numa_node: int | None = None
    # The address of a virtual function's physical function.
    parent: Public | None = None
    # Its network interfaces and vDPA devices.
    names: Annotated[frozenset[str], Redact('device')] = frozenset()
    # The tags of the first entry that lists it.
    live_migratable: bool | None = None
    remote_managed: bool = False
    one_time_use: bool = False


class PciAlias(Record, frozen=True):
    """One value of ``[pci] alias``. Several values can have one name."""

    name: Annotated[
        str, msgspec.Meta(min_length=1, max_length=256), Redact('alias')
    ]
    vendor_id: _Id | None = None
    product_id: _Id | None = None
    device_type: AliasType | None = None
    numa_policy: NumaPolicy = 'legacy'
    live_migratable: bool | None = None
    capability_type: Literal['pci'] | None = None
    # Only Placement matches these two.
    resource_class: ResourceClass | None = None
    traits: Annotated[str | None, Redact('trait-list')] = None


def parse_alias(text: str) -> PciAlias:
    """Read one value of ``[pci] alias``.

    The text of a ``ValueError`` is a clause. It never quotes the value, which
    may include an indented password from the next line.
    """
    try:
        given = decoding.from_json(text, dict[str, object])
    except (ValueError, msgspec.DecodeError, RecursionError):
        raise ValueError('it is not a JSON object') from None
    if 'name' not in given:
        raise ValueError('it has no name')
    fields = {}
    for field in msgspec.structs.fields(PciAlias):
        if field.name in given:
            try:
                value = _normalize(field.name, given[field.name])
                fields[field.name] = decoding.convert(value, field.type)
            except (ValueError, msgspec.ValidationError):
                raise ValueError(
                    f'its key {field.name} has a bad value'
                ) from None
    return PciAlias(**fields)


def _normalize(key: str, value: object) -> object:
    # Nova takes only strings here, even for a boolean.
    if not isinstance(value, str):
        raise ValueError
    if key == 'live_migratable':
        return strutils.bool_from_string(value, strict=True)
    if key == 'name':
        return value.strip()
    return value.lower() if key.endswith('_id') else value
