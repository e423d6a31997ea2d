"""Rows of Placement's database."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from fleet.rows import Rows, Templates


class Inventory(NamedTuple):
    total: int
    reserved: int = 0
    allocation_ratio: float = 1.0

    @property
    def capacity(self) -> int:
        return int((self.total - self.reserved) * self.allocation_ratio)


class Allocation(NamedTuple):
    provider_id: int
    resource_class: str
    used: int


class Placement:
    def __init__(self, rows: Rows, templates: Templates) -> None:
        self._rows = rows
        self._templates = templates

    def next_provider_id(self) -> int:
        return self._rows.next_id('placement.resource_providers')

    def add_provider(
        self,
        name: str,
        uuid: str,
        inventories: Mapping[str, Inventory],
        traits: Iterable[str] = (),
        parent_id: int | None = None,
    ) -> int:
        provider_id = self._rows.add(
            'placement.resource_providers',
            uuid=uuid,
            name=name,
            generation=1,
            parent_provider_id=parent_id,
            root_provider_id=parent_id or self.next_provider_id(),
        )
        class_ids = self._templates.resource_class_ids
        for resource_class, inventory in inventories.items():
            self._rows.add(
                'placement.inventories',
                resource_provider_id=provider_id,
                resource_class_id=class_ids[resource_class],
                total=inventory.total,
                reserved=inventory.reserved,
                allocation_ratio=inventory.allocation_ratio,
                min_unit=1,
                max_unit=inventory.total,
                step_size=1,
            )
        for trait in traits:
            self._rows.link(
                'placement.resource_provider_traits',
                resource_provider_id=provider_id,
                trait_id=self._templates.trait_ids[trait],
            )
        return provider_id

    def add_consumer(
        self, uuid: str, allocations: Iterable[Allocation]
    ) -> int:
        """Add a consumer and return how many there are now."""
        self._rows.add(
            'placement.consumers', self._templates.consumer, uuid=uuid
        )
        class_ids = self._templates.resource_class_ids
        for provider_id, resource_class, used in allocations:
            self._rows.add(
                'placement.allocations',
                resource_provider_id=provider_id,
                consumer_id=uuid,
                resource_class_id=class_ids[resource_class],
                used=used,
            )
        return self._rows.count('placement.consumers')

    def add_aggregate(self, uuid: str) -> int:
        return self._rows.add('placement.placement_aggregates', uuid=uuid)

    def join_aggregate(self, provider_id: int, aggregate_id: int) -> None:
        self._rows.link(
            'placement.resource_provider_aggregates',
            resource_provider_id=provider_id,
            aggregate_id=aggregate_id,
        )
