"""A server to be placed: its flavor and image, and where it may go."""

from collections.abc import Mapping, Sequence

import msgspec

from osc_virtcheck.accel import architecture
from osc_virtcheck.model.base import Microversion, Unknown, known
from osc_virtcheck.model.flavors import Image
from osc_virtcheck.model.servers import (
    BootImage,
    Server,
    ServerFlavor,
    ServerGroup,
)
from osc_virtcheck.scheduler import unchecked
from osc_virtcheck.scheduler.request.request import Request, translate
from osc_virtcheck.scheduler.unchecked import NotChecked

HIDDEN_SPECS = (
    'Nova does not show this login its extra specs (policy rule '
    'os_compute_api:os-flavor-extra-specs:index)'
)


class RequestSpec(msgspec.Struct, frozen=True):
    flavor: ServerFlavor
    # None stands for an image that asks for nothing.
    image: Image | BootImage | None = None
    from_volume: bool = False
    zone: str | None = None
    # False if the server is in that zone, but may be free to leave it.
    is_pinned: bool = True
    # A server's image as it is now, if it may have been edited since the boot.
    edited_image: BootImage | None = None
    not_checked: NotChecked = unchecked.NOTHING
    image_id: str | None = None
    # None for any project.
    project_id: str | None = None
    # Set only for affinity or anti-affinity. Soft policies exclude no host.
    group: ServerGroup | None = None
    hints: Mapping[str, Sequence[str]] = msgspec.field(default_factory=dict)
    # A boot with ``--availability-zone <zone>:<host>`` skips the filters.
    is_forced: bool = False
    # The server that moves, which does not count against its own group.
    moving_id: str | None = None
    # Whether a server has this flavor already, and so keeps its PCI requests.
    is_built: bool = False
    # What its ports and PCI devices hold in Placement, from one provider each.
    device_amounts: tuple[tuple[str, int], ...] = ()

    @property
    def boot_image(self) -> BootImage | None:
        if isinstance(self.image, Image):
            return self.image.boot
        return self.image

    @property
    def architecture(self) -> str | None:
        """The architecture that the image asks for, if any."""
        image = self.boot_image or self.edited_image
        return architecture.image_architecture(image) if image else None

    def to_request(self, newest: Microversion) -> Request:
        """Return the query for Placement, or raise ``Refused``."""
        return translate(
            self.flavor,
            self.boot_image,
            from_volume=self.from_volume,
            newest=newest,
        )


def from_server(
    server: Server, group: ServerGroup | None = None
) -> RequestSpec | None:
    """Return a request like this server's, if its flavor is known."""
    if server.flavor is None:
        return None
    # A server with no host shows the zone that its boot asked for.
    zone, is_pinned = known(server.pinned_zone) or server.zone, True
    if server.service_host:
        is_pinned = not isinstance(server.pinned_zone, Unknown)
        zone = known(server.pinned_zone) if is_pinned else server.zone
    image, edited, is_complete = _images(server)
    not_checked = unchecked.NOTHING
    if not is_complete:
        not_checked += unchecked.informational(['image properties'])
    if server.from_volume is None:
        # A volume may be the root disk, or only attached.
        not_checked += unchecked.blocking(['root disk'])
    return RequestSpec(
        server.flavor,
        image,
        # In doubt, the smaller request keeps the count an upper bound.
        server.from_volume is not False,
        zone,
        is_pinned,
        edited_image=edited,
        not_checked=not_checked,
        image_id=server.image_id,
        project_id=server.project_id,
        group=group,
        hints=server.hints or {},
    )


def _images(server: Server) -> tuple[BootImage | None, BootImage | None, bool]:
    """Return the image, the edited image, and if the first is complete."""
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
