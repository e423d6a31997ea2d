"""A server to be placed, and all that it demands of a host."""

import dataclasses
from collections.abc import Collection

import msgspec

from osc_virtcheck.accel import architecture
from osc_virtcheck.model.base import Unknown, known
from osc_virtcheck.model.flavors import Image
from osc_virtcheck.model.providers import Vocabulary
from osc_virtcheck.model.reader import Microversion
from osc_virtcheck.model.servers import BootImage, Server, ServerFlavor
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
from osc_virtcheck.scheduler.settings import Refused, Settings

HIDDEN_SPECS = (
    'Nova does not show this login its extra specs (policy rule '
    'os_compute_api:os-flavor-extra-specs:index)'
)


@dataclasses.dataclass(frozen=True)
class Boot:
    flavor: ServerFlavor
    # None for any image that asks for nothing.
    image: Image | BootImage | None = None
    from_volume: bool = False
    zone: str | None = None
    # False if the server is in that zone, but may be free to leave it.
    is_pinned: bool = True
    # Of a server: its image as it is now, if that may have been edited since.
    edited_image: BootImage | None = None
    not_checked: tuple[str, ...] = ()

    @property
    def boot_image(self) -> BootImage | None:
        if isinstance(self.image, Image):
            return self.image.boot
        return self.image

    @property
    def architecture(self) -> str | None:
        """The one that the image asks for, if any."""
        image = self.boot_image or self.edited_image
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
    image, edited, is_whole = _images(server)
    not_checked = [] if is_whole else [unchecked.IMAGE_PROPERTIES]
    if server.from_volume is None:
        not_checked.append(unchecked.ROOT_DISK)
    return Boot(
        server.flavor,
        image,
        # In doubt, the smaller request keeps the count an upper bound.
        server.from_volume is not False,
        zone,
        is_pinned,
        edited_image=edited,
        not_checked=tuple(not_checked),
    )


def _images(server: Server) -> tuple[BootImage | None, BootImage | None, bool]:
    """Return its certain image, its edited one, and if the first is whole."""
    image, details = server.certain_image, known(server.boot_details)
    if image is None:
        return None, known(server.boot_image), False
    if details is None:
        return image, None, image.origin != 'nova'
    traits = details.image_traits
    if not isinstance(traits, BootImage):
        return image, None, traits is None
    merged = msgspec.structs.replace(
        image, properties=image.properties | traits.properties
    )
    if traits.may_be_edited:
        return image, merged, False
    return merged, None, True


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
        admission.check_topology(settings.read_by(scheduler.newest))
    except Refused as error:
        return Refusal(by_placement=False, reasons=(str(error),))
    if reasons := tuple(admission.rejections(request, scheduler.vocabulary)):
        return Refusal(by_placement=True, reasons=reasons)

    not_checked = list(unchecked.of(settings, request))
    of_image = list(image_filters.of_image(image)) if image else []
    if edited := boot.edited_image:
        if _asks_more(boot, request, not_checked, scheduler):
            not_checked.append(unchecked.EDITED_IMAGE)
        of_image = of_image or [
            dataclasses.replace(test, is_certain=False)
            for test in image_filters.of_image(edited)
        ]
    return Demands(
        Packer(request),
        (*_zone_filters(boot, scheduler), *filters.IN_SERVICE),
        tuple(trait_filters.of_request(request)),
        (*filters.of_flavor(flavor), *of_image),
        (*not_checked, *boot.not_checked),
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


def _asks_more(
    boot: Boot, request: Request, not_checked: list[str], scheduler: Scheduler
) -> bool:
    """Whether the edited image would change what the boot demands."""
    try:
        other = translate(
            boot.flavor,
            boot.edited_image,
            from_volume=boot.from_volume,
            newest=scheduler.newest,
        )
    except Refused:
        return True
    settings = Settings(boot.flavor, boot.edited_image)
    return other != request or not_checked != [*unchecked.of(settings, other)]
