"""The filter chain for a request, for a new server or for a move."""

import dataclasses
import enum
import shlex
from collections.abc import Iterable, Iterator

import msgspec

from osc_virtcheck.model.base import known
from osc_virtcheck.model.flavors import Flavor, Image
from osc_virtcheck.model.providers import DISK
from osc_virtcheck.model.servers import HOST_HINTS
from osc_virtcheck.scheduler import unchecked
from osc_virtcheck.scheduler.allocation_candidates import Packer
from osc_virtcheck.scheduler.filters import (
    affinity,
    claim_filters,
    enabled_filters,
    filters,
    prefilters,
    spec_filters,
    trait_filters,
)
from osc_virtcheck.scheduler.filters.filters import Filter
from osc_virtcheck.scheduler.host_state import HostState
from osc_virtcheck.scheduler.numa import cell_fit, claim_reasons, claims
from osc_virtcheck.scheduler.numa.claims import ClaimRequest
from osc_virtcheck.scheduler.request import admission
from osc_virtcheck.scheduler.request.request import ENCRYPTION_CONTEXT, Request
from osc_virtcheck.scheduler.request.request_spec import RequestSpec
from osc_virtcheck.scheduler.request.settings import Refused, Settings
from osc_virtcheck.scheduler.site import Scheduler
from osc_virtcheck.scheduler.unchecked import NotChecked


class Service(enum.Enum):
    API = 'API'
    CONDUCTOR = 'Conductor'
    PLACEMENT = 'Placement'


@dataclasses.dataclass(frozen=True)
class Refusal:
    """Why the request fails before any host is considered."""

    by: Service
    reasons: tuple[str, ...]
    remedy: str = 'Correct the flavor or image, or choose another.'
    # For a move, the name of its obstacle.
    obstacle: str | None = None

    @property
    def name(self) -> str:
        service = 'Placement' if self.by is Service.PLACEMENT else 'Nova'
        return self.obstacle or f'refused by {service}'


@dataclasses.dataclass(frozen=True)
class FilterChain:
    """All that a request asks of a host. ``Filtered`` applies it."""

    packer: Packer
    # These do not depend on a host's data in Placement.
    host_filters: tuple[Filter, ...]
    # The packer checks the traits too, but cannot say which one failed.
    placement_filters: tuple[Filter, ...]
    # The scheduler runs these on the hosts that Placement returns.
    late_filters: tuple[Filter, ...]
    not_checked: NotChecked
    # Those of ``late_filters`` that check limits which Placement does not
    # know, and the entries that they have taken off ``not_checked``.
    claim_filters: tuple[Filter, ...] = ()
    claim_checks: tuple[str, ...] = ()
    # Clauses on why a move may not be safe. No option lets a check pass then.
    risks: tuple[str, ...] = ()

    @property
    def request(self) -> Request:
        return self.packer.request

    @property
    def filters(self) -> tuple[Filter, ...]:
        return self.host_filters + self.placement_filters + self.late_filters

    def with_filters(
        self, first: Iterable[Filter], last: Iterable[Filter] = ()
    ) -> 'FilterChain':
        return dataclasses.replace(
            self,
            host_filters=(*first, *self.host_filters),
            late_filters=(*self.late_filters, *last),
        )

    def may_fall_back(self, state: HostState) -> bool:
        """Whether Nova might pin the server's CPUs on a host without PCPU.

        It does if the host sets neither cpu_dedicated_set nor cpu_shared_set,
        which only a probe shows.
        """
        resources = state.tree.resources_of_class
        if not self.request.has_fallback or resources('PCPU'):
            return False
        probe = known(state.verdict.probe)
        config = known(probe.config) if probe else None
        if config and known(config.cpu_shared_set.value):
            return False
        return any(each.free > 0 for each in resources('VCPU')) and all(
            test.passes(state) is not False
            for test in self.late_filters
            if test.is_certain and test not in self.claim_filters
        )


def build_chain(
    spec: RequestSpec, scheduler: Scheduler
) -> FilterChain | Refusal | None:
    """Return the filters for a request, or None if its specs are hidden."""
    if spec.flavor.extra_specs is None:
        return None
    settings = Settings(spec.flavor, spec.boot_image)
    admitted = _admit(spec, settings, scheduler)
    if isinstance(admitted, Refusal):
        return admitted
    request, claim = admitted

    features = list(_unchecked_features(settings, request))
    if spec.edited_image and _edit_matters(spec, request, features, scheduler):
        # The image may not have asked for that when the server booted.
        features.append('edited image')
    request, undecided = prefilters.with_image_traits(request, spec, scheduler)
    if scheduler.config.disable_fallback_pcpu_query:
        request = dataclasses.replace(request, has_fallback=False)
    # No API shows which traits these need, such as a port's physical network.
    features += sorted(
        {name for name, _ in spec.device_amounts} - request.totals.keys()
    )
    request = request.with_groups(spec.device_amounts)
    not_checked = (
        unchecked.blocking([*features, *undecided])
        + spec.not_checked
        + unchecked.blocking(_not_checked(spec, scheduler))
    )
    enabled: Iterable[Filter] = ()
    if not spec.is_forced:
        enabled = enabled_filters.build_filters(spec, scheduler)
        not_checked += enabled_filters.not_checked(scheduler)

    packer = Packer(request)
    on_host: list[Filter] = []
    claim_checks: list[str] = []
    if scheduler.with_claims and claim:
        claim_checks = [name for name in not_checked if name in claim.checks]
        not_checked = not_checked.without(*claim_checks)
        on_host += claim_filters.filter_by_claim(claim, packer, scheduler)
    memory_mib = request.totals.get('MEMORY_MB')
    has_pages = any(settings.pair('hw:mem_page_size'))
    if scheduler.with_claims and memory_mib and not has_pages:
        on_host.append(claim_filters.filter_by_ordinary_memory(memory_mib))
    if disk_gib := request.totals.get(DISK):
        on_host.append(claim_filters.filter_by_writable_disk(disk_gib))
    return FilterChain(
        packer,
        (
            *prefilters.filter_by_zero_disk(spec, scheduler),
            *prefilters.filter_by_zone(spec, scheduler),
            *filters.IN_SERVICE,
        ),
        (
            filters.has_been_read(frozenset(request.totals)),
            filters.HAS_PROVIDER,
            *trait_filters.filter_by_traits(request),
        ),
        (
            # Placement applies these two. They come later here, so that the
            # explanation names them if the hosts they exclude have room.
            *prefilters.filter_by_tenant(spec, scheduler),
            *prefilters.filter_by_isolation(request, scheduler),
            *enabled,
            *on_host,
        ),
        not_checked,
        tuple(on_host),
        tuple(claim_checks),
    )


def _admit(
    spec: RequestSpec, settings: Settings, scheduler: Scheduler
) -> tuple[Request, ClaimRequest | None] | Refusal:
    """Return the query for Placement and the host's claim, unless refused."""
    flavor, newest = spec.flavor, scheduler.newest
    try:
        if isinstance(spec.image, Image):
            admission.check_image(spec, spec.image)
        request = spec.to_request(newest)
        claim = _claim_request(spec, settings.read_by(newest), scheduler)
    except Refused as error:
        return Refusal(Service.API, (str(error),))
    if _has_access(spec, scheduler) is False:
        return Refusal(
            Service.API,
            ('the flavor is private, and the project has no access to it',),
            'To give it access: openstack flavor set --project '
            f'{spec.project_id} -- {shlex.quote(flavor.name)}',
        )
    group = spec.group
    if group and not scheduler.runs(name := affinity.FILTERS[group.policy]):
        return Refusal(
            Service.CONDUCTOR,
            (f'the group {group.name} needs {name}, which is not enabled',),
            'Add it to [filter_scheduler] enabled_filters.',
        )
    if reasons := tuple(admission.rejections(request, scheduler.vocabulary)):
        return Refusal(
            Service.PLACEMENT,
            reasons,
            'Correct the flavor or image; more capacity will not help.',
        )
    return request, claim


def _claim_request(
    spec: RequestSpec, settings: Settings, scheduler: Scheduler
) -> ClaimRequest | None:
    try:
        # Only nova-api's file has to have the aliases.
        return claims.build_request(settings, scheduler.config.alias or None)
    except Refused:
        if not spec.is_built:
            raise
    # An alias that was renamed or removed since does not stop a move.
    return claims.build_request(settings, None)


def _has_access(spec: RequestSpec, scheduler: Scheduler) -> bool | None:
    flavor = spec.flavor
    is_new = spec.project_id and not spec.is_built
    if not (is_new and isinstance(flavor, Flavor)) or flavor.is_public:
        return True
    projects = known(scheduler.snapshot.flavor_access.get(flavor.id))
    return None if projects is None else spec.project_id in projects


def _unchecked_features(settings: Settings, request: Request) -> Iterator[str]:
    """Yield what the flavor and image ask for beyond what the APIs show."""
    specs = settings.specs
    page_sizes = set(filter(None, settings.pair('hw:mem_page_size')))
    if (
        'PCPU' in request.totals
        or page_sizes
        or settings.pmem_labels
        or any(settings.pair('hw:numa_nodes'))
    ):
        yield cell_fit.NUMA
    if page_sizes - {'small', 'any'}:
        yield cell_fit.HUGE_PAGES
    if specs.get('pci_passthrough:alias'):
        yield claim_reasons.PCI_ALIAS
    if specs.get('accel:device_profile'):
        yield 'device profile'
    if any(settings.pair('hw:maxphysaddr_bits')):
        yield 'address bits'
    if ENCRYPTION_CONTEXT in request.totals and not settings.has_image:
        yield 'UEFI image'
    if _hits_placement_bug(request):
        yield 'class in mixed groups'
    for trait in request.undecided_traits:
        yield f'trait {trait}'


def _hits_placement_bug(request: Request) -> bool:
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


def _not_checked(spec: RequestSpec, scheduler: Scheduler) -> Iterator[str]:
    if _has_access(spec, scheduler) is None:
        yield 'flavor access'
    if spec.is_forced:
        return
    if not scheduler.has_config:
        yield from spec_filters.unscoped_keys(spec.flavor.extra_specs or {})
    if spec.group and not affinity.is_complete(spec.group, scheduler):
        yield unchecked.SERVER_GROUPS
    yield from (
        f'hint {key}' for key in sorted(spec.hints) if key not in HOST_HINTS
    )


def _edit_matters(
    spec: RequestSpec,
    request: Request,
    features: list[str],
    scheduler: Scheduler,
) -> bool:
    """Whether the edited image would change the request."""
    edited = msgspec.structs.replace(spec, image=spec.edited_image)
    try:
        other = edited.to_request(scheduler.newest)
    except Refused:
        return True
    settings = Settings(spec.flavor, spec.edited_image)
    other_features = list(_unchecked_features(settings, other))
    return other != request or other_features != features
