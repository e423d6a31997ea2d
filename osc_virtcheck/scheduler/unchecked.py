"""What else the scheduler may demand of a server, which no API shows."""

from collections.abc import Collection, Iterable, Iterator, Mapping

from osc_virtcheck.scheduler.filters import spec_filters
from osc_virtcheck.scheduler.request.request import ENCRYPTION_CONTEXT, Request
from osc_virtcheck.scheduler.request.settings import Settings

# Nova also takes VCPU for a pinned guest, from a host that has no PCPU.
PCPU_FALLBACK = 'PCPU fallback'
IMAGE_PROPERTIES = 'image properties'
# The image asks for more now, and may not have when the server booted.
EDITED_IMAGE = 'edited image'
# Whether a volume is the root disk, or only attached.
ROOT_DISK = 'root disk'
ROUTED_NETWORKS = 'routed_networks_filter'
SERVER_GROUPS = 'server groups'


def asked_for(
    not_checked: Iterable[str], for_all: Collection[str] = ()
) -> list[str]:
    """Return the entries that a flavor or image is seen to ask for."""
    return [
        name
        for name in not_checked
        if name not in (IMAGE_PROPERTIES, *for_all)
    ]


def find(settings: Settings, request: Request) -> Iterator[str]:
    specs = settings.specs
    page_sizes = set(filter(None, settings.pair('hw:mem_page_size')))
    if (
        'PCPU' in request.totals
        or page_sizes
        or settings.pmem_labels
        or any(settings.pair('hw:numa_nodes'))
    ):
        yield 'NUMA'
    if page_sizes - {'small', 'any'}:
        yield 'huge pages'
    if specs.get('pci_passthrough:alias'):
        yield 'PCI alias'
    if specs.get('accel:device_profile'):
        yield 'device profile'
    if any(settings.pair('hw:maxphysaddr_bits')):
        yield 'address bits'
    if ENCRYPTION_CONTEXT in request.totals and not settings.has_image:
        yield 'UEFI image'
    if _trips_placement(request):
        yield 'class in mixed groups'
    for trait in request.undecided_traits:
        yield f'trait {trait}'


def unscoped_keys(specs: Mapping[str, str]) -> Iterator[str]:
    # AggregateInstanceExtraSpecsFilter, where it is on, takes any key with
    # no scope for one of its own. It does so even with group_policy.
    has_scoped = any(
        key.startswith(spec_filters.AGGREGATE_SCOPE) for key in specs
    )
    for key in sorted(specs):
        if ':' not in key and (has_scoped or key != 'group_policy'):
            yield f'unscoped key {key}'


def _trips_placement(request: Request) -> bool:
    """Whether Placement may offer candidates with the wrong amounts.

    Unless the policy is none, it adds a numbered group's amount to the
    unnumbered group's in place, and the sum leaks into other candidates.
    """
    return request.group_policy != 'none' and any(
        amount < request.totals[name]
        for group in request.groups
        if not group.suffix
        for name, amount in group.resources
    )
