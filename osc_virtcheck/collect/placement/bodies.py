"""The parts of Placement's answers that are read."""

import msgspec

from osc_virtcheck.model.base import Amount
from osc_virtcheck.model.interning import intern_fields
from osc_virtcheck.model.providers import Ratio, StepSize


class Provider(msgspec.Struct):
    uuid: str
    name: str
    root_provider_uuid: str
    parent_provider_uuid: str | None
    generation: int


class Providers(msgspec.Struct):
    resource_providers: list[Provider]


class Amounts(msgspec.Struct):
    capacity: int
    used: Amount


class Summary(msgspec.Struct):
    resources: dict[str, Amounts]
    traits: frozenset[str]

    def __post_init__(self) -> None:
        intern_fields(self, 'traits')


class Candidates(msgspec.Struct):
    provider_summaries: dict[str, Summary]


class Inventory(msgspec.Struct):
    total: Amount
    reserved: Amount
    allocation_ratio: Ratio
    min_unit: Amount
    max_unit: Amount
    step_size: StepSize


class Inventories(msgspec.Struct):
    inventories: dict[str, Inventory]


class Usages(msgspec.Struct):
    usages: dict[str, Amount]


class Allocation(msgspec.Struct):
    resources: dict[str, Amount]


class Allocations(msgspec.Struct):
    # By consumer for a provider, and by provider for a consumer.
    allocations: dict[str, Allocation]
    consumer_type: str = 'unknown'
    project_id: str | None = None


class Traits(msgspec.Struct):
    traits: frozenset[str]


class ResourceClass(msgspec.Struct):
    name: str


class ResourceClasses(msgspec.Struct):
    resource_classes: list[ResourceClass]


class Aggregates(msgspec.Struct):
    aggregates: list[str]
