"""What Nova applies before it asks Placement: policy, and request filters.

These use Placement's copy of an aggregate, which can differ from Nova's.
"""

import dataclasses
from collections.abc import Iterator, Sequence

from osc_virtcheck import wording
from osc_virtcheck.model.flavors import Image
from osc_virtcheck.model.nodes import Aggregate
from osc_virtcheck.scheduler.filters import filters
from osc_virtcheck.scheduler.filters.filters import Filter, Test
from osc_virtcheck.scheduler.host_state import HostState
from osc_virtcheck.scheduler.request.request import Request
from osc_virtcheck.scheduler.request.request_spec import RequestSpec
from osc_virtcheck.scheduler.site import ZONE_FILTER, Scheduler

_ZONE_PREFILTER = 'map_az_to_placement_aggregate'
_HIDDEN_PIN = (
    'The likely cause is a pin to the zone, which this Nova does not show. '
)

# The prefix of the trait that image_metadata_prefilter makes of a property.
_IMAGE_TRAITS = {
    'hw_cdrom_bus': 'COMPUTE_STORAGE_BUS',
    'hw_disk_bus': 'COMPUTE_STORAGE_BUS',
    'hw_video_model': 'COMPUTE_GRAPHICS_MODEL',
    'hw_vif_model': 'COMPUTE_NET_VIF_MODEL',
    'hw_architecture': 'HW_ARCH',
    'hw_emulation_architecture': 'COMPUTE_ARCH',
    'hw_viommu_model': 'COMPUTE_VIOMMU',
}


_ZERO_DISK = Filter(
    'API',
    'zero disk',
    lambda state: False,
    'as only an admin may boot an image with a root disk of 0',
    'Boot from a volume, or give the flavor a disk. The policy rule is '
    'os_compute_api:servers:create:zero_disk_flavor.',
    # A site can change the policy, and an admin can boot in any project.
    is_certain=False,
)


def filter_by_zero_disk(
    spec: RequestSpec, scheduler: Scheduler
) -> Iterator[Filter]:
    """Assume that the users of a project other than ours are not admins."""
    has_image = isinstance(spec.image, Image) and not spec.from_volume
    if has_image and not spec.flavor.root_gib:
        ours = scheduler.snapshot.cloud.project_id
        is_ours = spec.project_id in (None, ours)
        yield filters.undecided(_ZERO_DISK.step) if is_ours else _ZERO_DISK


def with_image_traits(
    request: Request, spec: RequestSpec, scheduler: Scheduler
) -> tuple[Request, list[str]]:
    """Return the request with the image's traits, and what is not checked."""
    config, image = scheduler.config, spec.boot_image
    wanted: dict[str, set[str] | None] = {}
    if (
        image
        and config.query_placement_for_image_type_support
        and not spec.from_volume
    ):
        kind = image.disk_format
        wanted['require_image_type_support'] = (
            {f'COMPUTE_IMAGE_TYPE_{kind.upper()}'} if kind else None
        )
    if image and config.image_metadata_prefilter:
        wanted['transform_image_metadata'] = {
            f'{prefix}_{image.properties[key].replace("-", "_").upper()}'
            for key, prefix in _IMAGE_TRAITS.items()
            if key in image.properties
        }
    required, not_checked = set(request.root_required), []
    for name, traits in wanted.items():
        if traits is None or (traits and not scheduler.vocabulary):
            not_checked.append(name)
        # Nova skips a prefilter that would ask for a trait it does not know.
        elif scheduler.vocabulary and traits <= scheduler.vocabulary.traits:
            required |= traits
    request = dataclasses.replace(request, root_required=frozenset(required))
    return request, not_checked


def filter_by_zone(
    spec: RequestSpec, scheduler: Scheduler
) -> Sequence[Filter]:
    return scheduler.shared_filters(
        _zone_filters, spec.zone, spec.is_pinned, spec.is_forced
    )


def _zone_filters(
    scheduler: Scheduler, zone: str | None, is_pinned: bool, is_forced: bool
) -> Iterator[Filter]:
    """The default zone has no aggregate."""
    if not zone:
        return
    aggregates = scheduler.zone_aggregates(zone)
    has_filter = scheduler.runs(ZONE_FILTER) and not is_forced
    in_placement = bool(aggregates) and scheduler.has_zones_in_placement
    members = scheduler.placement_members(aggregates) if in_placement else None

    def passes(state: HostState) -> bool | None:
        if state.aggregates is None:
            return None
        zones = {aggregate.zone for aggregate in state.aggregates} - {None}
        if has_filter:
            return zone in zones if aggregates else not zones
        # A host that has left the zone only in Nova still gets its servers.
        return (
            not in_placement
            or zone in zones
            or state.node.id in (members or ())
        )

    cause = '' if is_pinned else _HIDDEN_PIN
    yield Filter(
        ZONE_FILTER if has_filter else _ZONE_PREFILTER,
        f'zone {zone}',
        passes,
        f'outside the zone {zone}',
        f'{cause}Add a host to the zone, or boot in another.',
        is_pinned,
    )
    if in_placement:
        yield _in_placement(_is_member(scheduler, aggregates), is_pinned)


def in_own_zone(scheduler: Scheduler) -> Filter | None:
    """Return a filter for hosts that Placement also has in their zone."""
    if not scheduler.has_zones_in_placement:
        return None
    tests = {
        a.zone: _is_member(scheduler, scheduler.zone_aggregates(a.zone))
        for a in scheduler.aggregates
        if a.zone
    }

    def passes(state: HostState) -> bool | None:
        test = tests.get(scheduler.zone_of(state.node) or '')
        return test(state) if test else True

    return _in_placement(passes, is_certain=True)


def _in_placement(passes: Test, is_certain: bool) -> Filter:
    return Filter(
        _ZONE_PREFILTER,
        'zone in Placement',
        passes,
        "missing from their zone's aggregate in Placement",
        f"{'' if is_certain else _HIDDEN_PIN}Add each host's resource "
        'provider to that aggregate. Nova adds only one node of a compute '
        'service.',
        is_certain,
    )


def filter_by_tenant(
    spec: RequestSpec, scheduler: Scheduler
) -> Iterator[Filter]:
    """Keep a project in its aggregates. Other projects can use them too."""
    config, project = scheduler.config, spec.project_id
    is_on = config.limit_tenants_to_placement_aggregate
    is_required = is_on and config.placement_aggregate_required_for_tenants
    # Unlike AggregateMultiTenancyIsolation, it does not split on commas.
    own = [
        a
        for a in scheduler.tenant_aggregates
        if project in a.metadata.values()
    ]
    test = Filter(
        'require_tenant_aggregate',
        'tenant aggregate',
        _is_member(scheduler, own, in_placement=is_on),
        f"outside the project's aggregates ({_names(own) or 'it has none'})",
        'Add a host to one of them, or set filter_tenant_id<suffix>='
        f'{project} on an aggregate that has room.',
    )
    if project is None:
        if is_required or (is_on and scheduler.tenant_aggregates):
            yield filters.undecided(test.name)
    elif is_on and (own or is_required):
        yield test
    elif own and not scheduler.has_config:
        yield filters.if_enabled(test)


def filter_by_isolation(
    request: Request, scheduler: Scheduler
) -> Iterator[Filter]:
    """Exclude an aggregate unless the request requires all of its traits."""
    is_on = scheduler.config.enable_isolated_aggregate_filtering
    required = {trait for group in request.groups for trait in group.required}
    closed = [
        a
        for a in scheduler.isolated_aggregates
        if a.required_traits - required
    ]
    if not closed or (scheduler.has_config and not is_on):
        return
    is_inside = _is_member(scheduler, closed, in_placement=is_on)
    traits = sorted({t for a in closed for t in a.required_traits - required})
    test = Filter(
        'isolate_aggregates',
        'isolated aggregate',
        lambda state: (
            None if (inside := is_inside(state)) is None else not inside
        ),
        f'in an isolated aggregate ({_names(closed)})',
        "Require all of the aggregate's traits in the flavor or image, as in "
        f'trait:{traits[0]}=required, or take a host out of it.',
    )
    yield test if is_on else filters.if_enabled(test)


def _is_member(
    scheduler: Scheduler,
    aggregates: Sequence[Aggregate],
    *,
    in_placement: bool = True,
) -> Test:
    uuids = scheduler.placement_members(aggregates) if in_placement else None
    hosts = {host for a in aggregates for host in a.service_hosts}

    def is_member(state: HostState) -> bool | None:
        if state.aggregates is None:
            return None
        if uuids is not None:
            return state.node.id in uuids
        # Nova copies only one node of each service to Placement.
        is_listed = state.node.service_host in hosts
        return None if is_listed and state.node.is_bare_metal else is_listed

    return is_member


def _names(aggregates: Sequence[Aggregate]) -> str:
    return wording.some(sorted(aggregate.name for aggregate in aggregates))
