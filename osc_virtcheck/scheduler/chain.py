"""The filter chain for a request, which fit, drain and headroom all use."""

import dataclasses
from collections.abc import Collection, Iterable, Iterator

from osc_virtcheck.model.base import Microversion, known
from osc_virtcheck.model.flavors import Image
from osc_virtcheck.model.needs import Needs
from osc_virtcheck.model.providers import Vocabulary
from osc_virtcheck.model.snapshot import Need, Snapshot
from osc_virtcheck.scheduler import (
    admission,
    filters,
    image_filters,
    trait_filters,
    unchecked,
)
from osc_virtcheck.scheduler.filters import Filter
from osc_virtcheck.scheduler.host_state import HostState
from osc_virtcheck.scheduler.packing import Packer
from osc_virtcheck.scheduler.request import Request, translate
from osc_virtcheck.scheduler.request_spec import RequestSpec
from osc_virtcheck.scheduler.settings import Refused, Settings


@dataclasses.dataclass(frozen=True)
class Scheduler:
    """What it takes from the cloud as a whole to judge a request."""

    newest: Microversion
    vocabulary: Vocabulary | None = None
    zones_with_aggregate: Collection[str] = ()
    # None if Nova does not leave zones to Placement.
    in_placement_zone: Filter | None = None


@dataclasses.dataclass(frozen=True)
class Refusal:
    """Why no host is even looked at."""

    by_placement: bool
    reasons: tuple[str, ...]

    @property
    def name(self) -> str:
        return f'refused by {"Placement" if self.by_placement else "Nova"}'


@dataclasses.dataclass(frozen=True)
class FilterChain:
    """All that a request asks of a host. ``Filtered`` applies it."""

    packer: Packer
    # These hold whatever Placement says of a host.
    host_filters: tuple[Filter, ...]
    # The packer checks the traits too, but cannot say which one failed.
    placement_filters: tuple[Filter, ...]
    # The scheduler runs these on the hosts that Placement returns.
    late_filters: tuple[Filter, ...]
    not_checked: tuple[str, ...]

    @property
    def request(self) -> Request:
        return self.packer.request

    @property
    def filters(self) -> tuple[Filter, ...]:
        return self.host_filters + self.placement_filters + self.late_filters

    def with_filter(self, test: Filter | None) -> 'FilterChain':
        more = (test,) if test else ()
        return dataclasses.replace(self, host_filters=more + self.host_filters)

    def may_fall_back(self, state: HostState) -> bool:
        """Whether Nova might pin the server's CPUs on a host without PCPU.

        It does if the host sets neither cpu_dedicated_set nor cpu_shared_set,
        which no API shows.
        """
        if not self.request.has_fallback or state.tree.of_class('PCPU'):
            return False
        return any(each.free > 0 for each in state.tree.of_class('VCPU'))


def zone_needs(
    snapshot: Snapshot, zones: Iterable[str | None]
) -> Iterator[Needs]:
    """Yield what tells which hosts a request for these zones can reach."""
    needs = Needs(Need.SERVICES, zones=frozenset(zones))
    newest = snapshot.cloud.newest_compute_microversion
    if newest >= filters.WITHOUT_ZONE_FILTER and needs.zone_aggregates(
        snapshot
    ):
        yield needs


def scheduler_of(snapshot: Snapshot) -> Scheduler:
    newest = snapshot.cloud.newest_compute_microversion
    members: dict[str, frozenset[str] | None] = {}
    for aggregate in known(snapshot.aggregates) or ():
        if zone := aggregate.zone:
            others = members.get(zone, frozenset())
            own = known(snapshot.aggregate_members.get(aggregate.uuid))
            members[zone] = (
                None if others is None or own is None else others | own
            )
    in_zone = filters.in_placement_zone(known(snapshot.zones) or {}, members)
    return Scheduler(
        newest,
        known(snapshot.vocabulary),
        frozenset(members),
        in_zone if newest >= filters.WITHOUT_ZONE_FILTER else None,
    )


def of_spec(
    spec: RequestSpec, scheduler: Scheduler
) -> FilterChain | Refusal | None:
    """Return the filters for a request, or None if its specs are hidden."""
    flavor, image = spec.flavor, spec.boot_image
    if flavor.extra_specs is None:
        return None
    settings = Settings(flavor, image)
    try:
        if isinstance(spec.image, Image):
            admission.check_image(
                flavor, spec.image, from_volume=spec.from_volume
            )
        request = translate(
            flavor,
            image,
            from_volume=spec.from_volume,
            newest=scheduler.newest,
        )
        admission.check_topology(settings.read_by(scheduler.newest))
    except Refused as error:
        return Refusal(by_placement=False, reasons=(str(error),))
    if reasons := tuple(admission.rejections(request, scheduler.vocabulary)):
        return Refusal(by_placement=True, reasons=reasons)

    not_checked = list(unchecked.of(settings, request))
    of_image = list(image_filters.of_image(image)) if image else []
    if edited := spec.edited_image:
        if _asks_more(spec, request, not_checked, scheduler):
            not_checked.append(unchecked.EDITED_IMAGE)
        of_image = of_image or [
            dataclasses.replace(test, is_certain=False)
            for test in image_filters.of_image(edited)
        ]
    return FilterChain(
        Packer(request),
        (*_zone_filters(spec, scheduler), *filters.IN_SERVICE),
        (
            filters.has_been_read(frozenset(request.totals)),
            filters.HAS_PROVIDER,
            *trait_filters.of_request(request),
        ),
        (*filters.of_flavor(flavor), *of_image),
        (*not_checked, *spec.not_checked),
    )


def _zone_filters(spec: RequestSpec, scheduler: Scheduler) -> list[Filter]:
    if not spec.zone:
        return []
    has_aggregate = spec.zone in scheduler.zones_with_aggregate
    found = [
        filters.of_zone(
            spec.zone, has_aggregate=has_aggregate, newest=scheduler.newest
        )
    ]
    if has_aggregate and scheduler.in_placement_zone:
        found.append(scheduler.in_placement_zone)
    return [dataclasses.replace(f, is_certain=spec.is_pinned) for f in found]


def _asks_more(
    spec: RequestSpec,
    request: Request,
    not_checked: list[str],
    scheduler: Scheduler,
) -> bool:
    """Whether the edited image would change the request."""
    try:
        other = translate(
            spec.flavor,
            spec.edited_image,
            from_volume=spec.from_volume,
            newest=scheduler.newest,
        )
    except Refused:
        return True
    settings = Settings(spec.flavor, spec.edited_image)
    return other != request or not_checked != [*unchecked.of(settings, other)]
