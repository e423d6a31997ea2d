"""Picks the properties of an image that become facts."""

from collections.abc import Mapping
from typing import Literal

from osc_virtcheck.model.servers import KEPT_NAMES, KEPT_PREFIXES, BootImage


def boot_image(
    origin: Literal['nova', 'glance', 'cinder'],
    properties: Mapping[str, object],
) -> BootImage:
    kind = properties.get('disk_format') if origin == 'glance' else None
    return BootImage(
        origin,
        {
            name: value
            for name, value in sorted(properties.items())
            if isinstance(value, str)
            and (name in KEPT_NAMES or name.startswith(KEPT_PREFIXES))
        },
        disk_format=kind if isinstance(kind, str) else None,
        has_os_properties=True,
    )
