"""The filters that a site can name in ``[filter_scheduler] enabled_filters``.

Each function yields what its filter asks of a host for one request.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator

import msgspec

from osc_virtcheck.model import releases
from osc_virtcheck.model.nodes import TENANT_KEY
from osc_virtcheck.model.servers import BootImage
from osc_virtcheck.scheduler import unchecked
from osc_virtcheck.scheduler.filters import (
    affinity,
    filters,
    image_filters,
    spec_filters,
)
from osc_virtcheck.scheduler.filters.filters import Filter, Slots
from osc_virtcheck.scheduler.host_state import HostState
from osc_virtcheck.scheduler.request.request_spec import RequestSpec
from osc_virtcheck.scheduler.request.settings import integer
from osc_virtcheck.scheduler.site import ZONE_FILTER, Scheduler
from osc_virtcheck.scheduler.unchecked import NotChecked

TENANTS = 'AggregateMultiTenancyIsolation'
_SERVER_LIMITS = ('NumInstancesFilter', 'AggregateNumInstancesFilter')

# Other steps cover these, or they act only on a hint that is seen otherwise.
_COVERED = frozenset(
    {
        *('AllHostsFilter', 'ComputeFilter', 'RetryFilter', ZONE_FILTER),
        *('NUMATopologyFilter', 'PciPassthroughFilter'),
        *('JsonFilter', 'SimpleCIDRAffinityFilter'),
    }
)


def build_filters(spec: RequestSpec, scheduler: Scheduler) -> Iterator[Filter]:
    if not scheduler.has_config:
        yield from spec_filters.filter_by_aggregate_keys(
            spec.flavor, is_enabled=False
        )
    for name in dict.fromkeys(scheduler.enabled_filters):
        if name in _FILTERS:
            yield from _FILTERS[name](spec, scheduler)
    yield from map(filters.not_known, scheduler.misspelt_filters)
    if not scheduler.has_config:
        for filters_for in (
            _filter_by_tenant,
            affinity.same_host,
            affinity.different_host,
        ):
            yield from map(filters.if_enabled, filters_for(spec, scheduler))


def not_checked(scheduler: Scheduler) -> NotChecked:
    """Return the enabled filters that nothing here can decide."""
    names = [
        n
        for n in scheduler.enabled_filters
        if n not in (*_FILTERS, *_COVERED, *scheduler.misspelt_filters)
    ]
    if scheduler.config.query_placement_for_routed_network_aggregates:
        names.append(unchecked.ROUTED_NETWORKS)
    return unchecked.informational(dict.fromkeys(names))


def _filter_by_image(
    spec: RequestSpec, scheduler: Scheduler
) -> Iterable[Filter]:
    def filters_for(image: BootImage) -> list[Filter]:
        default = scheduler.config.image_properties_default_architecture
        if default and 'architecture' not in image.properties:
            properties = {'hw_architecture': default} | image.properties
            image = msgspec.structs.replace(image, properties=properties)
        return list(image_filters.filter_by_image(image))

    found = filters_for(spec.boot_image or BootImage('glance'))
    if spec.edited_image and not (spec.boot_image and found):
        return [
            dataclasses.replace(f, is_certain=False)
            for f in filters_for(spec.edited_image)
        ]
    return found


def _filter_by_tenant(
    spec: RequestSpec, scheduler: Scheduler
) -> Iterator[Filter]:
    """This closes an aggregate to other projects. It confines none."""
    if scheduler.tenant_aggregates or scheduler.has_config:
        reads_suffixes = releases.TENANT_KEY_SUFFIXES.is_in(scheduler.newest)
        yield _for_project(spec.project_id, reads_suffixes)


@functools.cache
def _for_project(
    project_id: str | None, reads_suffixes: bool | None
) -> Filter:
    def admits(state: HostState, *, suffixes: bool) -> bool | None:
        allowed = {
            v
            for k, values in state.metadata.items()
            if (k.startswith(TENANT_KEY) if suffixes else k == TENANT_KEY)
            for v in values
        }
        return not allowed or (project_id in allowed if project_id else None)

    def passes(state: HostState) -> bool | None:
        if state.aggregates is None:
            return None
        if reads_suffixes is not None:
            return admits(state, suffixes=reads_suffixes)
        old, new = admits(state, suffixes=False), admits(state, suffixes=True)
        return new if new == old else None

    advice = (
        f'Set {TENANT_KEY}<suffix>={project_id} on that aggregate'
        if reads_suffixes
        else f"Add {project_id} to that aggregate's {TENANT_KEY}"
    )
    return Filter(
        TENANTS,
        'kept for other projects' if project_id else TENANTS,
        passes,
        'in an aggregate that is kept for other projects',
        f'{advice}, or add a host outside it.',
    )


def _filter_by_image_isolation(
    spec: RequestSpec, scheduler: Scheduler
) -> Iterator[Filter]:
    config, image = scheduler.config, spec.boot_image or spec.edited_image
    if image is None:
        return
    if prefix := config.aggregate_image_properties_isolation_namespace:
        prefix += config.aggregate_image_properties_isolation_separator
    for key in sorted({k for a in scheduler.aggregates for k in a.metadata}):
        if key.startswith(prefix) and key.startswith(('hw_', 'img_', 'os_')):
            default = '' if image.would_keep(key) else None
            test = _image_key(key, image.properties.get(key, default))
            if not spec.boot_image:
                test = dataclasses.replace(test, is_certain=False)
            yield test


@functools.cache
def _image_key(key: str, value: str | None) -> Filter:
    def passes(state: HostState) -> bool | None:
        if value == '' or key not in state.metadata:
            return True
        # Nova first rewrites booleans, and the case of some values.
        if (
            value is None
            or value != value.lower()
            or value in ('0', '1', 'true', 'false', 'yes', 'no')
        ):
            return None
        return value in state.metadata[key]

    return Filter(
        'AggregateImagePropertiesIsolation',
        f'image {key}',
        passes,
        f"in an aggregate whose {key} does not list the image's '{value}'",
        f"Add it to that aggregate's {key}, or add a host outside it.",
    )


def _filter_by_flavor_name(
    spec: RequestSpec, scheduler: Scheduler
) -> Iterator[Filter]:
    name = spec.flavor.name

    def passes(state: HostState) -> bool | None:
        if state.aggregates is None:
            return None
        return name in state.metadata.get('instance_type', [name])

    yield Filter(
        'AggregateTypeAffinityFilter',
        'aggregate key instance_type',
        passes,
        'in an aggregate that is kept for other flavors',
        f"Add {name} to that aggregate's instance_type, or add a host "
        'outside it.',
    )


def _filter_by_isolated_hosts(
    spec: RequestSpec, scheduler: Scheduler
) -> Iterator[Filter]:
    config = scheduler.config
    is_isolated = spec.image_id in config.isolated_images

    def passes(state: HostState) -> bool:
        if state.node.service_host in config.isolated_hosts:
            return (
                is_isolated
                or not config.restrict_isolated_hosts_to_isolated_images
            )
        return not is_isolated

    yield Filter(
        'IsolatedHostsFilter',
        'isolated hosts',
        passes,
        'outside isolated_hosts'
        if is_isolated
        else 'kept for isolated_images',
        'Change isolated_hosts or isolated_images in [filter_scheduler].',
    )


@functools.cache
def _server_limit(name: str, default: int) -> Filter:
    key = 'max_instances_per_host'

    def free(state: HostState) -> int | None:
        most = default
        if name.startswith('Aggregate'):
            if state.aggregates is None:
                return None
            found = [
                integer(a.metadata[key])
                for a in state.aggregates
                if key in a.metadata
            ]
            if found and None not in found:
                most = min(number or 0 for number in found)
        count = state.node.server_count
        return None if count is None else most - count

    return filters.counted(
        name,
        key,
        Slots(name, free),
        f'that have reached {key}',
        f'Raise {key}, or move servers away.',
    )


def _filter_by_server_limit(
    name: str, spec: RequestSpec, scheduler: Scheduler
) -> Iterator[Filter]:
    yield _server_limit(name, scheduler.config.max_instances_per_host)


_FILTERS: dict[str, Callable[[RequestSpec, Scheduler], Iterable[Filter]]] = {
    spec_filters.AGGREGATE_FILTER: lambda spec, _: (
        spec_filters.filter_by_aggregate_keys(spec.flavor, is_enabled=True)
    ),
    'AggregateImagePropertiesIsolation': _filter_by_image_isolation,
    TENANTS: _filter_by_tenant,
    'AggregateTypeAffinityFilter': _filter_by_flavor_name,
    'ComputeCapabilitiesFilter': lambda spec, _: (
        spec_filters.filter_by_capabilities(spec.flavor)
    ),
    'DifferentHostFilter': affinity.different_host,
    'ImagePropertiesFilter': _filter_by_image,
    'IsolatedHostsFilter': _filter_by_isolated_hosts,
    'SameHostFilter': affinity.same_host,
    affinity.FILTERS['affinity']: affinity.together,
    affinity.FILTERS['anti-affinity']: affinity.apart,
    **{
        name: functools.partial(_filter_by_server_limit, name)
        for name in _SERVER_LIMITS
    },
}
