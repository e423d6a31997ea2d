"""Finds the image properties that a server booted with."""

import datetime
import http
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec

from osc_virtcheck.collect.http.api import Api
from osc_virtcheck.collect.http.failures import (
    ApiError,
    attempt,
    convert,
    malformed,
)
from osc_virtcheck.collect.nova.client import Nova, in_utc, server_path
from osc_virtcheck.collect.volumes import Volumes
from osc_virtcheck.model.base import (
    NOT_ASKED,
    Fact,
    Failure,
    NotCollected,
    Unknown,
    known,
)
from osc_virtcheck.model.servers import (
    BootDetails,
    BootImage,
    DiskFormat,
    Server,
    boot_image,
)
from osc_virtcheck.workers import Workers


class _ImageBody(msgspec.Struct):
    id: str
    updated_at: datetime.datetime
    disk_format: str | None = None


class _Image(NamedTuple):
    boot: BootImage
    updated_at: datetime.datetime


class _Attachment(msgspec.Struct, rename='camel'):
    volume_id: str
    device: str | None = None


class _Attachments(msgspec.Struct, rename='camel'):
    volume_attachments: list[_Attachment]


class Images:
    """Asks Glance and Cinder for what Nova's record of a server lacks."""

    def __init__(
        self, nova: Nova, glance: Api, volumes: Volumes, workers: Workers
    ) -> None:
        self._nova = nova
        self._glance = glance
        self._volumes = volumes
        self._workers = workers
        self._images: dict[str, Fact[_Image]] = {}

    def boot_images(self, servers: Sequence[Server]) -> list[Fact[BootImage]]:
        unread = [
            s
            for s in servers
            if s.boot_image is NOT_ASKED and not s.cell_is_down
        ]
        self._read_images(server.image_id for server in unread)
        on_volumes = [s for s in unread if s.image_id is None]
        found = self._root_volume_images(on_volumes)
        for server in unread:
            if server.image_id:
                found[server.id] = self._glance_image(server.image_id, server)
        return [found.get(server.id, server.boot_image) for server in servers]

    def details(self, servers: Sequence[Server]) -> list[Fact[BootDetails]]:
        self._read_images(s.image_id for s in servers if _may_lack_traits(s))
        unsure = [server for server in servers if server.from_volume is None]
        self._volumes.list_if_many(v for s in unsure for v in s.volume_ids)
        answers = self._workers.map(
            lambda server: attempt(self._has_root_volume, server),
            unsure,
            'Reading volumes',
        )
        found = dict(zip([s.id for s in unsure], answers, strict=True))
        return [
            self._details(server, found.get(server.id, server.from_volume))
            for server in servers
        ]

    def disk_formats(
        self, image_ids: Sequence[str]
    ) -> dict[str, Fact[DiskFormat]]:
        self._read_images(image_ids)
        return {key: _disk_format(self._images[key]) for key in image_ids}

    def _details(
        self, server: Server, from_volume: Fact[bool | None]
    ) -> Fact[BootDetails]:
        if isinstance(from_volume, Unknown):
            return from_volume
        if not (server.image_id and _may_lack_traits(server)):
            return BootDetails(from_volume)
        image = self._glance_image(server.image_id, server)
        if isinstance(image, Failure):
            return image
        if isinstance(image, Unknown):
            return BootDetails(from_volume, image)
        if not (traits := _traits(image)):
            return BootDetails(from_volume)
        return BootDetails(
            from_volume, msgspec.structs.replace(image, properties=traits)
        )

    def _glance_image(self, image_id: str, server: Server) -> Fact[BootImage]:
        image = self._images[image_id]
        if isinstance(image, Unknown):
            return image
        # Each time is cut to whole seconds.
        if server.created_at and image.updated_at < server.created_at:
            return msgspec.structs.replace(image.boot, is_unedited=True)
        return image.boot

    def _read_images(self, image_ids: Iterable[str | None]) -> None:
        new = sorted(set(filter(None, image_ids)) - self._images.keys())
        images = self._workers.map(self._read_image, new, 'Reading images')
        self._images.update(zip(new, images, strict=True))

    def _read_image(self, image_id: str) -> Fact[_Image]:
        try:
            record = self._glance.get(f'/images/{image_id}', dict[str, object])
            wire = convert('Glance', record, _ImageBody)
        except ApiError as error:
            if error.status == http.HTTPStatus.NOT_FOUND:
                return NotCollected('its image is deleted or hidden in Glance')
            return Failure(str(error))
        if wire.id != image_id:
            return Failure(str(malformed('Glance', 'it is not the image')))
        return _Image(boot_image('glance', record), in_utc(wire.updated_at))

    def _root_volume_images(
        self, servers: Sequence[Server]
    ) -> dict[str, Fact[BootImage]]:
        self._volumes.list_if_many(v for s in servers for v in s.volume_ids)
        roots = self._workers.map(
            lambda server: attempt(self._root_volume_id, server),
            servers,
            'Reading volumes',
        )
        images = self._volumes.images([r for r in roots if isinstance(r, str)])

        def image_of(root: Fact[str]) -> Fact[BootImage]:
            if isinstance(root, Unknown):
                return root
            # Unlike an image, a root volume lasts as long as its server.
            image = images[root]
            return (
                Failure(image.reason) if isinstance(image, Unknown) else image
            )

        return {s.id: image_of(r) for s, r in zip(servers, roots, strict=True)}

    def _root_volume_id(self, server: Server) -> str | NotCollected:
        # Nova refuses to detach a root volume, so a lone one is the root.
        volume_id = next(iter(server.volume_ids), None)
        if len(server.volume_ids) > 1:
            volumes = self._volumes_by_device(server)
            volume_id = server.root_device and volumes.get(server.root_device)
        if not volume_id:
            return NotCollected('its root volume is not among those attached')
        return volume_id

    def _has_root_volume(self, server: Server) -> bool | None:
        # Devices get their names on the host, which a server may not reach.
        if server.root_device is None:
            return None
        volumes = self._volumes_by_device(server)
        if server.root_device in volumes:
            return True
        return None if None in volumes else False

    def _volumes_by_device(self, server: Server) -> dict[str | None, str]:
        if found := self._volumes.by_device(server):
            return found
        path = f'{server_path(server.id)}/os-volume_attachments'
        attachments = self._nova.get(path, _Attachments).volume_attachments
        return {each.device: each.volume_id for each in attachments}


def _disk_format(image: Fact[_Image]) -> Fact[DiskFormat]:
    if isinstance(image, Unknown):
        return image
    if not image.boot.disk_format:
        return NotCollected('Glance gives its image no disk format')
    return DiskFormat(image.boot.disk_format)


def _may_lack_traits(server: Server) -> bool:
    """Nova 32 omits an image's traits, and has Nova 31's microversion."""
    image = known(server.boot_image)
    return image is not None and image.origin == 'nova' and not _traits(image)


def _traits(image: BootImage) -> dict[str, str]:
    items = image.properties.items()
    return {name: value for name, value in items if name.startswith('trait:')}
