"""A server to be placed, and all that it demands of a host."""

import dataclasses
from collections.abc import Collection

from osc_virtcheck.analysis import architecture
from osc_virtcheck.analysis.scheduling import (
    admission,
    filters,
    image_filters,
    trait_filters,
    unchecked,
)
from osc_virtcheck.analysis.scheduling.filters import Filter
from osc_virtcheck.analysis.scheduling.packing import Packer
from osc_virtcheck.analysis.scheduling.request import Request, translate
from osc_virtcheck.analysis.scheduling.settings import Refused, Settings
from osc_virtcheck.analysis.scheduling.states import HostState
from osc_virtcheck.facts.base import Fact, Unknown, known
from osc_virtcheck.facts.flavors import Image
from osc_virtcheck.facts.providers import Vocabulary
from osc_virtcheck.facts.reader import Microversion
from osc_virtcheck.facts.servers import BootImage, Server, ServerFlavor

HIDDEN_SPECS = (
    'Nova does not show this login its extra specs (policy rule '
    'os_compute_api:os-flavor-extra-specs:index)'
)


@dataclasses.dataclass(frozen=True)
class Boot:
    flavor: ServerFlavor
    # None for any image that asks for nothing.
    image: Image | Fact[BootImage] | None = None
    from_volume: bool = False
    zone: str | None = None
    # False if the server is in that zone, but may be free to leave it.
    is_pinned: bool = True

    @property
    def boot_image(self) -> BootImage | None:
        if isinstance(self.image, Image):
            return self.image.boot
        return known(self.image)

    @property
    def architecture(self) -> str | None:
        """The one that the image asks for, if any."""
        image = self.boot_image
        return architecture.of_image(image) if image else None


def of_server(server: Server) -> Boot | None:
    """Return a boot like this server's, if Nova has told its flavor."""
    if server.flavor is None:
        return None
    # A server with no host shows the zone that its boot asked for.
    zone, is_pinned = known(server.pinned_zone) or server.zone, True
    if server.service_host:
        is_pinned = not isinstance(server.pinned_zone, Unknown)
        zone = known(server.pinned_zone) if is_pinned else server.zone
    return Boot(
        server.flavor,
        server.boot_image,
        server.image_id is None,
        zone,
        is_pinned,
    )


@dataclasses.dataclass(frozen=True)
class Scheduler:
    """What it takes from the cloud as a whole to judge a boot."""

    newest: Microversion
    vocabulary: Vocabulary | None = None
    zones_with_aggregate: Collection[str] = ()
    # None if no zone is asked for, or Nova does not leave zones to Placement.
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
class Demands:
    packer: Packer
    # These hold whatever Placement says of a host.
    host_filters: tuple[Filter, ...]
    # The packer checks the same, but cannot say which one failed.
    trait_filters: tuple[Filter, ...]
    # The scheduler runs these on the hosts that Placement returns.
    late_filters: tuple[Filter, ...]
    not_checked: tuple[str, ...]

    @property
    def request(self) -> Request:
        return self.packer.request

    def with_filter(self, test: Filter | None) -> 'Demands':
        more = (test,) if test else ()
        return dataclasses.replace(self, host_filters=more + self.host_filters)

    def may_fall_back(self, state: HostState) -> bool:
        """Whether Nova might pin the server's CPUs on a host without PCPU.

        It does if the host sets neither cpu_dedicated_set nor cpu_shared_set,
        which no API shows.
        """
        if not self.request.has_fallback or state.room.of_class('PCPU'):
            return False
        return any(each.free > 0 for each in state.room.of_class('VCPU'))


def demands(boot: Boot, scheduler: Scheduler) -> Demands | Refusal | None:
    """Return what a boot demands, or None if its extra specs are hidden."""
    flavor, image = boot.flavor, boot.boot_image
    if flavor.extra_specs is None:
        return None
    settings = Settings(flavor, image)
    try:
        if isinstance(boot.image, Image):
            admission.check_image(
                flavor, boot.image, from_volume=boot.from_volume
            )
        request = translate(
            flavor,
            image,
            from_volume=boot.from_volume,
            newest=scheduler.newest,
        )
        admission.check_topology(settings)
    except Refused as error:
        return Refusal(by_placement=False, reasons=(str(error),))
    if reasons := tuple(admission.rejections(request, scheduler.vocabulary)):
        return Refusal(by_placement=True, reasons=reasons)

    not_checked = list(unchecked.of(settings, request))
    if isinstance(boot.image, Unknown):
        not_checked.append(unchecked.IMAGE_PROPERTIES)
    return Demands(
        Packer(request),
        (*_zone_filters(boot, scheduler), *filters.IN_SERVICE),
        tuple(trait_filters.of_request(request)),
        (
            *filters.of_flavor(flavor),
            *(image_filters.of_image(image) if image else ()),
        ),
        tuple(not_checked),
    )


def _zone_filters(boot: Boot, scheduler: Scheduler) -> list[Filter]:
    if not boot.zone:
        return []
    has_aggregate = boot.zone in scheduler.zones_with_aggregate
    found = [
        filters.of_zone(
            boot.zone, has_aggregate=has_aggregate, newest=scheduler.newest
        )
    ]
    if has_aggregate and scheduler.in_placement_zone:
        found.append(scheduler.in_placement_zone)
    return [dataclasses.replace(f, is_certain=boot.is_pinned) for f in found]
