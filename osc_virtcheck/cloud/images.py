"""Finds the image properties that a server booted with."""

import http
from collections.abc import Mapping, Sequence
from typing import Literal

import msgspec

from osc_virtcheck.cloud.failures import ApiError, attempt, malformed
from osc_virtcheck.cloud.http import Api
from osc_virtcheck.cloud.nova import Nova
from osc_virtcheck.facts.base import (
    NOT_ASKED,
    Fact,
    Failure,
    NotCollected,
    Unknown,
)
from osc_virtcheck.facts.servers import BootImage, DiskFormat, Server
from osc_virtcheck.workers import Workers

# Anyone can put anything in an image's properties, passwords too. Only
# those that Nova acts on when it places or defines a guest become facts.
_KEPT_PREFIXES = ('hw_', 'img_hv_', 'trait:')
_KEPT_NAMES = frozenset(
    {
        'architecture',
        'hypervisor_type',
        'hypervisor_version_requires',
        'img_hide_hypervisor_id',
        'os_secure_boot',
        'vm_mode',
    }
)


class _Attachment(msgspec.Struct, rename='camel'):
    volume_id: str
    device: str | None = None


class _Attachments(msgspec.Struct, rename='camel'):
    volume_attachments: list[_Attachment]


class _Volume(msgspec.Struct):
    id: str
    volume_image_metadata: dict[str, object] = {}


class _VolumeBody(msgspec.Struct):
    volume: _Volume


def boot_image(
    origin: Literal['nova', 'glance', 'cinder'],
    properties: Mapping[str, object],
) -> BootImage:
    return BootImage(
        origin,
        {
            name: value
            for name, value in sorted(properties.items())
            if isinstance(value, str)
            and (name in _KEPT_NAMES or name.startswith(_KEPT_PREFIXES))
        },
    )


class Images:
    """Asks Glance and Cinder where Nova's record of a server does not tell."""

    def __init__(
        self, nova: Nova, glance: Api, cinder: Api, workers: Workers
    ) -> None:
        self._nova = nova
        self._glance = glance
        self._cinder = cinder
        self._workers = workers

    def of_servers(self, servers: Sequence[Server]) -> list[Fact[BootImage]]:
        open_questions = [
            server
            for server in servers
            if server.boot_image is NOT_ASKED and not server.cell_is_down
        ]
        image_ids = sorted({s.image_id for s in open_questions if s.image_id})
        on_volumes = [s for s in open_questions if s.image_id is None]
        images = self._workers.map(self._of_image, image_ids, 'Reading images')
        volumes = self._workers.map(
            lambda server: attempt(self._of_root_volume, server),
            on_volumes,
            'Reading volumes',
        )
        by_image = dict(zip(image_ids, images, strict=True))
        found = dict(zip([s.id for s in on_volumes], volumes, strict=True))
        for server in open_questions:
            if server.image_id:
                found[server.id] = by_image[server.image_id]
        return [found.get(server.id, server.boot_image) for server in servers]

    def disk_formats(self, image_ids: Sequence[str]) -> list[Fact[DiskFormat]]:
        return self._workers.map(self._format, image_ids, 'Reading images')

    def _format(self, image_id: str) -> Fact[DiskFormat]:
        image = self._record(image_id)
        if isinstance(image, Unknown):
            return image
        if isinstance(name := image.get('disk_format'), str):
            return DiskFormat(name)
        return NotCollected('Glance gives its image no disk format')

    def _of_image(self, image_id: str) -> Fact[BootImage]:
        image = self._record(image_id)
        if isinstance(image, Unknown):
            return image
        return boot_image('glance', image)

    def _record(self, image_id: str) -> Fact[dict[str, object]]:
        try:
            image = self._glance.get(f'/images/{image_id}', dict[str, object])
        except ApiError as error:
            if error.status == http.HTTPStatus.NOT_FOUND:
                return NotCollected('its image is deleted or hidden in Glance')
            return Failure(str(error))
        if image.get('id') != image_id:
            return Failure(str(malformed('Glance', 'it is not the image')))
        return image

    def _of_root_volume(self, server: Server) -> Fact[BootImage]:
        volume_id = self._root_volume_id(server)
        if volume_id is None:
            return NotCollected('its root volume is not among those attached')
        volume = self._cinder.get(f'/volumes/{volume_id}', _VolumeBody).volume
        return boot_image('cinder', volume.volume_image_metadata)

    def _root_volume_id(self, server: Server) -> str | None:
        # Nova refuses to detach a root volume, so a lone one is the root.
        if len(server.volume_ids) <= 1:
            return next(iter(server.volume_ids), None)
        path = f'/servers/{server.id}/os-volume_attachments'
        for attachment in self._nova.get(
            path, _Attachments
        ).volume_attachments:
            if attachment.device and attachment.device == server.root_device:
                return attachment.volume_id
        return None
