"""The filters with which a site reserves hosts, or limits their servers."""

import functools
from collections.abc import Iterator

from osc_virtcheck.model import releases
from osc_virtcheck.model.nodes import TENANT_KEY
from osc_virtcheck.scheduler.filters import filters
from osc_virtcheck.scheduler.filters.filters import Filter, Slots
from osc_virtcheck.scheduler.host_state import HostState
from osc_virtcheck.scheduler.request.request_spec import RequestSpec
from osc_virtcheck.scheduler.request.settings import integer
from osc_virtcheck.scheduler.site import Scheduler

TENANTS = 'AggregateMultiTenancyIsolation'


def filter_by_tenant(
    spec: RequestSpec, scheduler: Scheduler
) -> Iterator[Filter]:
    """Keep other projects out of an aggregate. Its own can go anywhere."""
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


def filter_by_flavor_name(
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


def filter_by_isolated_hosts(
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


def filter_by_server_limit(
    spec: RequestSpec, scheduler: Scheduler
) -> Iterator[Filter]:
    yield _server_limit(scheduler.config.max_instances_per_host, False)


def filter_by_aggregate_limit(
    spec: RequestSpec, scheduler: Scheduler
) -> Iterator[Filter]:
    yield _server_limit(scheduler.config.max_instances_per_host, True)


@functools.cache
def _server_limit(default: int, by_aggregate: bool) -> Filter:
    name = f'{"Aggregate" if by_aggregate else ""}NumInstancesFilter'
    key = 'max_instances_per_host'

    def free(state: HostState) -> int | None:
        most = default
        if by_aggregate:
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
