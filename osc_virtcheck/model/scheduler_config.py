"""The options of a site's nova.conf that change what the scheduler decides."""

from osc_virtcheck.model.base import Record
from osc_virtcheck.model.pci import PciAlias

DEFAULT_FILTERS = (
    'ComputeFilter',
    'ComputeCapabilitiesFilter',
    'ImagePropertiesFilter',
    'ServerGroupAntiAffinityFilter',
    'ServerGroupAffinityFilter',
)


class SchedulerConfig(Record, frozen=True):
    """Names and defaults are Nova's. None if the default varies by release."""

    enabled_filters: tuple[str, ...] | None = None
    max_instances_per_host: int = 50
    isolated_hosts: tuple[str, ...] = ()
    isolated_images: tuple[str, ...] = ()
    restrict_isolated_hosts_to_isolated_images: bool = True
    aggregate_image_properties_isolation_namespace: str = ''
    aggregate_image_properties_isolation_separator: str = '.'
    image_properties_default_architecture: str = ''

    limit_tenants_to_placement_aggregate: bool = False
    placement_aggregate_required_for_tenants: bool = False
    enable_isolated_aggregate_filtering: bool = False
    query_placement_for_image_type_support: bool = False
    query_placement_for_availability_zone: bool | None = None
    query_placement_for_routed_network_aggregates: bool = False
    image_metadata_prefilter: bool = False
    max_placement_results: int = 1000

    alias: tuple[PciAlias, ...] = ()

    disable_fallback_pcpu_query: bool = False
    skip_hypervisor_version_check_on_lm: bool = False

    # Whether [quota] driver names UnifiedLimitsDriver.
    has_unified_limits: bool = False

    default_schedule_zone: str = ''
    allow_resize_to_same_host: bool = False

    # None where the file does not set it.
    cross_az_attach: bool | None = None
