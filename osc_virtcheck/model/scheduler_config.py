"""The options of a site's nova.conf that change what the scheduler decides."""

import difflib
from collections.abc import Iterator
from typing import Annotated, Literal

from osc_virtcheck.model import releases
from osc_virtcheck.model.base import CannotAnswer, Microversion, Record
from osc_virtcheck.model.pci import PciAlias
from osc_virtcheck.model.text import HostName, Id, Public, Redact, ZoneName

DEFAULT_FILTERS = (
    'ComputeFilter',
    'ComputeCapabilitiesFilter',
    'ImagePropertiesFilter',
    'ServerGroupAntiAffinityFilter',
    'ServerGroupAffinityFilter',
)
# Of every release from Nova 21 on.
NOVA_FILTERS = frozenset(
    """
    AggregateCoreFilter AggregateDiskFilter AggregateImagePropertiesIsolation
    AggregateInstanceExtraSpecsFilter AggregateIoOpsFilter
    AggregateMultiTenancyIsolation AggregateNumInstancesFilter
    AggregateRamFilter AggregateTypeAffinityFilter AllHostsFilter
    AvailabilityZoneFilter DifferentHostFilter IoOpsFilter IsolatedHostsFilter
    JsonFilter MetricsFilter NUMATopologyFilter NumInstancesFilter
    PciPassthroughFilter RetryFilter SameHostFilter SimpleCIDRAffinityFilter
    """.split()
).union(DEFAULT_FILTERS)

NO_SCHEDULER_OPTION = (
    'sets none of the options in [filter_scheduler] and [scheduler] that '
    'choose hosts'
)
HOW_TO_SAY_DEFAULTS = (
    "Give nova-scheduler's file, or add '--scheduler-config defaults' if the "
    "scheduler has Nova's defaults"
)

# The fields that only nova-api or nova-conductor may have in their files.
_OF_OTHER_SERVICES = (
    'alias',
    'allow_resize_to_same_host',
    'cross_az_attach',
    'default_schedule_zone',
    'disable_fallback_pcpu_query',
    'has_unified_limits',
    'skip_hypervisor_version_check_on_lm',
    'unified_limits_resource_list',
    'unified_limits_resource_strategy',
)

_FilterName = Annotated[str, Redact('filter')]
_KeyPart = Annotated[str, Redact('key-part')]
_Architecture = Annotated[str, Redact('architecture')]


class SchedulerConfig(Record, frozen=True):
    """Names and defaults are Nova's. None if the default varies by release."""

    enabled_filters: tuple[_FilterName, ...] | None = None
    # The last part of each dotted name.
    available_filters: tuple[_FilterName, ...] = ()
    max_instances_per_host: int = 50
    isolated_hosts: tuple[HostName, ...] = ()
    isolated_images: tuple[Id, ...] = ()
    restrict_isolated_hosts_to_isolated_images: bool = True
    aggregate_image_properties_isolation_namespace: _KeyPart = ''
    aggregate_image_properties_isolation_separator: _KeyPart = '.'
    image_properties_default_architecture: _Architecture = ''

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

    # Whether [quota] driver names UnifiedLimitsDriver. None if it is not set.
    has_unified_limits: bool | None = None
    unified_limits_resource_strategy: Literal['require', 'ignore'] = 'require'
    unified_limits_resource_list: tuple[Public, ...] = ('servers',)

    default_schedule_zone: ZoneName = ''
    allow_resize_to_same_host: bool = False

    # None where the file does not set it.
    cross_az_attach: bool | None = None

    # Whether the scheduler is known to use these defaults.
    has_known_defaults: bool = False
    # The options that were read from [DEFAULT], as Nova does before 24.
    old_names: tuple[Public, ...] = ()

    @property
    def shows_scheduler(self) -> bool:
        """Whether it sets a scheduler option. If not, any filter may run."""
        defaults = SchedulerConfig()
        return any(
            getattr(self, name) != getattr(defaults, name)
            for name in self.__struct_fields__
            if name not in _OF_OTHER_SERVICES
        )

    @property
    def misspelt_filters(self) -> dict[str, str]:
        """Each unknown enabled filter, and the known one that it resembles."""
        available = NOVA_FILTERS.union(self.available_filters)
        by_stem = {_stem(name): name for name in sorted(available)}
        return {
            name: by_stem[stem]
            for name in self.enabled_filters or ()
            if name not in available
            for stem in difflib.get_close_matches(
                _stem(name), by_stem, n=1, cutoff=0.75
            )
        }

    def check_release(self, newest: Microversion) -> None:
        """Refuse options in a section where this Nova does not read them."""
        if self.old_names and releases.IGNORES_OLD_OPTION_NAMES.is_in(newest):
            raise CannotAnswer(
                f'The scheduler config has {self.old_names[0]} in [DEFAULT], '
                'which Nova ignores from release 24 on. Set it in '
                '[filter_scheduler] under its present name, or delete the '
                "line if Nova's own file has it in [DEFAULT] too"
            )

    def faults(self) -> Iterator[str]:
        """Yield each reason why the scheduler's filters are not known."""
        if not self.shows_scheduler:
            yield (
                f'The scheduler config {NO_SCHEDULER_OPTION}, so the filters '
                f'are not known. {HOW_TO_SAY_DEFAULTS}'
            )
        for name, meant in self.misspelt_filters.items():
            yield (
                f'The scheduler config enables {name}, which Nova does not '
                f'have. Correct it to {meant}, or name your own filter in '
                '[filter_scheduler] available_filters'
            )


def _stem(filter_name: str) -> str:
    return filter_name.rpartition('.')[2].lower().removesuffix('filter')
