"""The site's scheduler: its options, and what it knows of the whole cloud."""

import collections
import functools
from collections.abc import Iterable, Mapping, Sequence

import msgspec

from osc_virtcheck.model import releases
from osc_virtcheck.model.base import items, known
from osc_virtcheck.model.fetch import CloudList, Fetch
from osc_virtcheck.model.nodes import Aggregate, ComputeNode
from osc_virtcheck.model.scheduler_config import (
    DEFAULT_FILTERS,
    SchedulerConfig,
)
from osc_virtcheck.model.snapshot import Snapshot
from osc_virtcheck.scheduler.request.request_spec import RequestSpec

ZONE_FILTER = 'AvailabilityZoneFilter'

_ANY_OTHER_PROJECT = '<project>'


class Scheduler:
    def __init__(
        self, snapshot: Snapshot, *, with_claims: bool = False
    ) -> None:
        self.snapshot = snapshot
        # Whether to judge NUMA nodes, pages and devices by the hosts' probes.
        self.with_claims = with_claims and bool(snapshot.probes)
        self.newest = snapshot.cloud.newest_compute_microversion
        self.vocabulary = known(snapshot.vocabulary)
        self.aggregates = known(snapshot.aggregates) or ()
        self.config = config = snapshot.scheduler_config or SchedulerConfig()
        # Calls a function that builds filters once for each set of arguments.
        self.shared_filters = functools.cache(
            lambda build, *arguments: tuple(build(self, *arguments))
        )
        # If false, Nova's defaults are assumed, but any filter may be on.
        self.has_config = config.shows_scheduler

        by_default = releases.ZONES_IN_PLACEMENT_BY_DEFAULT.is_in(self.newest)
        old = () if by_default else (ZONE_FILTER,)
        self.enabled_filters: Sequence[str] = (*old, *DEFAULT_FILTERS)
        if config.enabled_filters is not None:
            self.enabled_filters = config.enabled_filters
        # Only a facts file can have these. A nova.conf with one is refused.
        self.misspelt_filters = config.misspelt_filters
        asks = config.query_placement_for_availability_zone
        self.has_zones_in_placement = bool(
            releases.ZONES_ONLY_IN_PLACEMENT.is_in(self.newest)
            or (by_default if asks is None else asks)
        )

    def runs(self, name: str) -> bool:
        return name in self.enabled_filters

    def zone_of(self, node: ComputeNode) -> str | None:
        return (known(self.snapshot.zones) or {}).get(node.service_host)

    def cell_of(self, node: ComputeNode) -> int | None:
        return self._cells.get(node.service_host)

    @functools.cached_property
    def _cells(self) -> Mapping[str, int | None]:
        return {s.host: s.cell for s in known(self.snapshot.services) or ()}

    def zone_aggregates(self, zone: str | None) -> list[Aggregate]:
        return [a for a in self.aggregates if zone and a.zone == zone]

    @functools.cached_property
    def zones_out_of_sync(self) -> set[str]:
        """The zones of which Placement may lack a host that Nova has."""
        if not self.has_zones_in_placement:
            return set()
        members = {
            a.zone: self.placement_members(self.zone_aggregates(a.zone)) or ()
            for a in self.aggregates
            if a.zone
        }
        return {
            zone
            for node in items(self.snapshot.nodes)
            if node.id in self.snapshot.roots and not node.is_bare_metal
            if (zone := self.zone_of(node)) in members
            and node.id not in members[zone]
        }

    @functools.cached_property
    def tenant_aggregates(self) -> Sequence[Aggregate]:
        return [a for a in self.aggregates if a.names_tenants]

    @functools.cached_property
    def isolated_aggregates(self) -> Sequence[Aggregate]:
        return [a for a in self.aggregates if a.required_traits]

    def simplified(self, spec: RequestSpec) -> RequestSpec:
        """Drop the IDs that no filter uses, so that more specs are equal."""
        project_id, image_id = spec.project_id, spec.image_id
        if project_id is not None and project_id not in self._tenants:
            project_id = _ANY_OTHER_PROJECT
        if image_id not in self.config.isolated_images:
            image_id = None
        return msgspec.structs.replace(
            spec, project_id=project_id, image_id=image_id
        )

    @functools.cached_property
    def _tenants(self) -> set[str]:
        return {
            part.strip()
            for aggregate in self.tenant_aggregates
            for text in aggregate.metadata.values()
            for part in text.split(',')
        }

    def placement_members(
        self, aggregates: Iterable[Aggregate]
    ) -> frozenset[str] | None:
        """Return the providers that Placement has in these aggregates."""
        found = [
            known(self.snapshot.aggregate_members.get(a.uuid))
            for a in aggregates
        ]
        return (
            None if None in found else frozenset().union(*filter(None, found))
        )

    def hosts_of(self, server_ids: Iterable[str]) -> collections.Counter[str]:
        """Return how many of these servers are on each service host."""
        return collections.Counter(
            filter(None, map(self.server_hosts.get, server_ids))
        )

    @functools.cached_property
    def server_hosts(self) -> Mapping[str, str | None]:
        """Each server's host, from Nova's record or else its allocation."""
        found: dict[str, str | None] = {
            allocation.consumer_uuid: node.service_host
            for node in items(self.snapshot.nodes)
            if (root := self.snapshot.roots.get(node.id))
            for allocation in known(root.allocations) or ()
        }
        return found | {
            s.id: s.service_host
            for s in items(self.snapshot.servers)
            if not (s.cell_is_down or s.host_is_hidden)
        }

    def read_aggregates(
        self, fetch: Fetch, zones: Iterable[str | None]
    ) -> None:
        """Ask for Placement's aggregates that requests for these zones use."""
        wanted = [a for zone in set(zones) for a in self.zone_aggregates(zone)]
        if wanted and self.has_zones_in_placement:
            fetch.lists(CloudList.SERVICES)
            fetch.aggregate_members(sorted(wanted, key=lambda a: a.name))
        if self.config.limit_tenants_to_placement_aggregate:
            fetch.aggregate_members(self.tenant_aggregates)
        if self.config.enable_isolated_aggregate_filtering:
            fetch.aggregate_members(self.isolated_aggregates)

    def read_all_aggregates(self, fetch: Fetch) -> None:
        self.read_aggregates(fetch, (each.zone for each in self.aggregates))
