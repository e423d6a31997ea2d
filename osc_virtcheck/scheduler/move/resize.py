"""The new flavors that Nova refuses for a server, wherever it would go."""

from collections.abc import Iterator

from osc_virtcheck.model.base import known
from osc_virtcheck.model.servers import Server, ServerFlavor
from osc_virtcheck.model.snapshot import Snapshot
from osc_virtcheck.scheduler.move.obstacles import Obstacle, removable


def find_obstacles(
    server: Server, old: ServerFlavor, new: ServerFlavor, snapshot: Snapshot
) -> Iterator[Obstacle]:
    # A server's copy of its flavor has no ID.
    if _identity(old) == _identity(new):
        yield Obstacle('same flavor', 'it has that flavor already')
    if (new.extra_specs or {}).get('accel:device_profile'):
        yield Obstacle(
            'accelerator',
            'Nova does not resize to a flavor with an accelerator',
        )
    if new.root_gib < old.root_gib and not server.from_volume:
        is_certain = server.from_volume is False
        yield _shrinks('root disk', old.root_gib, new.root_gib, is_certain)
    if (size := new.ephemeral_gib) < old.ephemeral_gib:
        # Its boot may have asked for a smaller disk than the flavor allows.
        yield _shrinks('ephemeral disk', old.ephemeral_gib, size, not size)
    secrets = {
        specs.get('hw:tpm_secret_security') == 'deployment'
        for flavor in (old, new)
        if (specs := flavor.extra_specs or {}).get('hw:tpm_version')
    }
    if len(secrets) > 1:
        yield Obstacle(
            'TPM', "its TPM's secret cannot change to or from deployment"
        )
    if new.ram_mib < old.ram_mib:
        yield from _min_ram(server, new, snapshot)


def _shrinks(disk: str, old: int, new: int, is_certain: bool) -> Obstacle:
    text = f'its {disk} cannot shrink from {old:,} to {new:,} GiB'
    return Obstacle(disk, text, is_certain, needs_room=not is_certain)


def _identity(flavor: ServerFlavor) -> tuple[str, int, int, int]:
    return flavor.name, flavor.vcpus, flavor.ram_mib, flavor.root_gib


def _min_ram(
    server: Server, new: ServerFlavor, snapshot: Snapshot
) -> Iterator[Obstacle]:
    """Nova uses the image as it was at the boot, which no API shows."""
    images = known(snapshot.images) or ()
    image = next((i for i in images if i.id == server.image_id), None)
    if not (
        image
        and image.updated_at
        and server.created_at
        and image.updated_at < server.created_at
    ):
        yield removable(
            'min_ram', "cannot tell its image's min_ram", is_certain=False
        )
    elif new.ram_mib < image.min_ram_mib:
        yield Obstacle(
            'min_ram',
            f'its image needs {image.min_ram_mib:,} MiB of memory (min_ram), '
            f'and the flavor has {new.ram_mib:,}',
        )
