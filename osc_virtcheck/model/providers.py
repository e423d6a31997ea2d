"""What Placement says of resource providers."""

import enum
from typing import Annotated

import msgspec

from osc_virtcheck.model.base import NOT_ASKED, Amount, Fact, Failure, Record
from osc_virtcheck.model.interning import intern_fields

SHARING_TRAIT = 'MISC_SHARES_VIA_AGGREGATE'

# Placement's own limits.
Ratio = Annotated[float, msgspec.Meta(ge=-3.5e38, le=3.5e38)]
StepSize = Annotated[int, msgspec.Meta(ge=1, le=2**31 - 1)]
# More than any amount at any ratio.
_MAX_CAPACITY = 10**60


class Detail(enum.Flag):
    """The parts of a provider to read. Each can cost a request a provider."""

    USAGES = enum.auto()
    INVENTORIES = enum.auto()
    TRAITS = enum.auto()
    # All that the scheduler sees of a provider.
    ALL = USAGES | INVENTORIES | TRAITS
    # Who holds what is used. There is no bulk read of this.
    ALLOCATIONS = enum.auto()
    EVERYTHING = ALL | ALLOCATIONS


class Inventory(Record, frozen=True):
    resource_class: str
    total: Amount
    reserved: Amount
    allocation_ratio: Ratio
    min_unit: Amount
    max_unit: Amount
    step_size: StepSize

    @property
    def capacity(self) -> int:
        # Placement truncates a binary float: 100 at 1.15 gives 114.
        return int((self.total - self.reserved) * self.allocation_ratio)


class Usage(Record, frozen=True):
    resource_class: str
    capacity: int
    used: Amount

    def __post_init__(self) -> None:
        if abs(self.capacity) > _MAX_CAPACITY:
            raise ValueError('a capacity is out of range')
        intern_fields(self, 'resource_class')


class Allocation(Record, frozen=True):
    """What one consumer, such as a server, holds on one provider."""

    consumer_uuid: str
    # By resource class.
    amounts: dict[str, Amount]

    def __post_init__(self) -> None:
        intern_fields(self, 'amounts')


class Provider(Record, frozen=True):
    uuid: str
    name: str
    root_uuid: str
    parent_uuid: str | None = None
    traits: Fact[frozenset[str]] = NOT_ASKED
    usages: Fact[tuple[Usage, ...]] = NOT_ASKED
    inventories: Fact[tuple[Inventory, ...]] = NOT_ASKED
    allocations: Fact[tuple[Allocation, ...]] = NOT_ASKED

    def __post_init__(self) -> None:
        intern_fields(self, 'traits', 'inventories')

    @property
    def is_root(self) -> bool:
        return self.uuid == self.root_uuid

    def failure(self, detail: Detail) -> Failure | None:
        """Return why one of these parts could not be read, if any."""
        parts = {
            Detail.USAGES: self.usages,
            Detail.INVENTORIES: self.inventories,
            Detail.TRAITS: self.traits,
            Detail.ALLOCATIONS: self.allocations,
        }
        for part, fact in parts.items():
            if part in detail and isinstance(fact, Failure):
                return fact
        return None


class SharingProvider(Record, frozen=True):
    """A provider that lends its resources to others, such as a disk pool."""

    provider: Provider
    served_root_uuids: frozenset[str]


class Vocabulary(Record, frozen=True, tag='vocabulary'):
    """The names that Placement knows. It rejects a request with any other."""

    traits: frozenset[str]
    # These change no count: no host has a class that does not exist.
    resource_classes: Fact[frozenset[str]] = NOT_ASKED


# A host's providers, the root first.
Tree = tuple[Provider, ...]
