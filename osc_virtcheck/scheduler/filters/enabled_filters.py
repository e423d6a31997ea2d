"""The filters that a site can name in ``[filter_scheduler] enabled_filters``.

To add one, write a function that takes the request and the scheduler and
yields ``Filter`` records, and name it in ``FILTERS``. A short example is
``site_filters.filter_by_flavor_name``, and tests/unit/test_site_scheduler.py
has the tests. If the filter has an option, add a field of that name to
``SchedulerConfig``, and read it in collect/scheduler_config.py.
"""

from collections.abc import Callable, Iterable, Iterator

from osc_virtcheck.scheduler import unchecked
from osc_virtcheck.scheduler.filters import (
    affinity,
    filters,
    image_filters,
    site_filters,
    spec_filters,
)
from osc_virtcheck.scheduler.filters.filters import Filter
from osc_virtcheck.scheduler.request.request_spec import RequestSpec
from osc_virtcheck.scheduler.site import ZONE_FILTER, Scheduler
from osc_virtcheck.scheduler.unchecked import NotChecked

FILTERS: dict[str, Callable[[RequestSpec, Scheduler], Iterable[Filter]]] = {
    'AggregateImagePropertiesIsolation': image_filters.filter_by_aggregate,
    'AggregateInstanceExtraSpecsFilter': spec_filters.filter_by_aggregate,
    'AggregateMultiTenancyIsolation': site_filters.filter_by_tenant,
    'AggregateNumInstancesFilter': site_filters.filter_by_aggregate_limit,
    'AggregateTypeAffinityFilter': site_filters.filter_by_flavor_name,
    'ComputeCapabilitiesFilter': spec_filters.filter_by_capabilities,
    'DifferentHostFilter': affinity.different_host,
    'ImagePropertiesFilter': image_filters.filter_by_properties,
    'IsolatedHostsFilter': site_filters.filter_by_isolated_hosts,
    'NumInstancesFilter': site_filters.filter_by_server_limit,
    'SameHostFilter': affinity.same_host,
    'ServerGroupAffinityFilter': affinity.together,
    'ServerGroupAntiAffinityFilter': affinity.apart,
}

# Other steps do the work of these, or they act only on a hint that Not Checked
# names. Any other enabled filter is itself named there.
_COVERED = frozenset(
    {
        *('AllHostsFilter', 'ComputeFilter', 'RetryFilter', ZONE_FILTER),
        *('NUMATopologyFilter', 'PciPassthroughFilter'),
        *('JsonFilter', 'SimpleCIDRAffinityFilter'),
    }
)


def build_filters(spec: RequestSpec, scheduler: Scheduler) -> Iterator[Filter]:
    if not scheduler.has_config:
        yield from spec_filters.filter_by_aggregate(spec, scheduler)
    for name in dict.fromkeys(scheduler.enabled_filters):
        if name in FILTERS:
            yield from FILTERS[name](spec, scheduler)
    yield from map(filters.undecided, scheduler.misspelt_filters)
    if not scheduler.has_config:
        for filters_for in (
            site_filters.filter_by_tenant,
            affinity.same_host,
            affinity.different_host,
        ):
            yield from map(filters.if_enabled, filters_for(spec, scheduler))


def not_checked(scheduler: Scheduler) -> NotChecked:
    """Return the enabled filters that are not modelled here."""
    names = [
        n
        for n in scheduler.enabled_filters
        if n not in (*FILTERS, *_COVERED, *scheduler.misspelt_filters)
    ]
    if scheduler.config.query_placement_for_routed_network_aggregates:
        names.append(unchecked.ROUTED_NETWORKS)
    return unchecked.informational(dict.fromkeys(names))
