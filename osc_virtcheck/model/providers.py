"""What Placement says of resource providers."""

from typing import Annotated

import msgspec

from osc_virtcheck.model.base import (
    NOT_ASKED,
    Amount,
    Fact,
    NotCollected,
    Record,
)
from osc_virtcheck.model.interning import intern_fields
from osc_virtcheck.model.text import Id, ProviderName, ResourceClass, Trait

DISK = 'DISK_GB'
SHARING_TRAIT = 'MISC_SHARES_VIA_AGGREGATE'
NO_PROVIDER = NotCollected('Placement has no resource provider for it')

# Placement's own limits.
Ratio = Annotated[float, msgspec.Meta(ge=-3.5e38, le=3.5e38)]
StepSize = Annotated[int, msgspec.Meta(ge=1, le=2**31 - 1)]
# More than any amount at any ratio.
_MAX_CAPACITY = 10**60


class Inventory(Record, frozen=True):
    resource_class: ResourceClass
    total: Amount
    reserved: Amount
    allocation_ratio: Ratio
    min_unit: Amount
    max_unit: Amount
    step_size: StepSize


class Usage(Record, frozen=True):
    resource_class: ResourceClass
    capacity: int
    used: Amount

    def __post_init__(self) -> None:
        if abs(self.capacity) > _MAX_CAPACITY:
            raise ValueError('a capacity is out of range')
        intern_fields(self, 'resource_class')


class Allocation(Record, frozen=True):
    """What one consumer, such as a server, holds on one provider."""

    consumer_uuid: Id
    # By resource class.
    amounts: dict[ResourceClass, Amount]

    def __post_init__(self) -> None:
        intern_fields(self, 'amounts')


class Provider(Record, frozen=True):
    uuid: Id
    name: ProviderName
    root_uuid: Id
    parent_uuid: Id | None = None
    traits: Fact[frozenset[Trait]] = NOT_ASKED
    usages: Fact[tuple[Usage, ...]] = NOT_ASKED
    inventories: Fact[tuple[Inventory, ...]] = NOT_ASKED
    allocations: Fact[tuple[Allocation, ...]] = NOT_ASKED
    # Read before the fields above, so that a later write is detected.
    generation: int | None = None

    def __post_init__(self) -> None:
        intern_fields(self, 'traits', 'inventories')

    @property
    def is_root(self) -> bool:
        return self.uuid == self.root_uuid

    @property
    def is_segment(self) -> bool:
        """Whether Neutron made it for a segment of a routed network."""
        return self.name == f'Neutron segment id {self.uuid}'


class SharingProvider(Record, frozen=True):
    """A provider that shares its resources, such as a disk pool."""

    provider: Provider
    served_root_uuids: frozenset[Id]


class Vocabulary(Record, frozen=True, tag='vocabulary'):
    """The names that Placement knows. It rejects a request with any other."""

    traits: frozenset[Trait]
    # These change no count: no host has a class that does not exist.
    resource_classes: Fact[frozenset[ResourceClass]] = NOT_ASKED


# A host's providers, the root first.
Tree = tuple[Provider, ...]
