"""Reads volumes from Cinder: many from its list, and a few by their IDs."""

import collections
import http
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import msgspec

from osc_virtcheck.collect.http import paging
from osc_virtcheck.collect.http.api import Api, Params
from osc_virtcheck.collect.http.failures import ApiError
from osc_virtcheck.collect.identity import Identity
from osc_virtcheck.model.base import (
    Fact,
    Failure,
    NotCollected,
    Unknown,
    known,
)
from osc_virtcheck.model.servers import BootImage, Server, Volume, boot_image
from osc_virtcheck.workers import Workers

# The default of osapi_max_limit. A cloud that sets less sends shorter pages.
_PAGE_SIZE = 1000
# Reading one volume by its ID takes about as long as listing this many.
_LISTED_PER_REQUEST = 20


_DELETED = NotCollected('Cinder no longer has the volume')
_HIDDEN = NotCollected(
    "Cinder shows other projects' volumes to the admin role alone"
)


class _Attachment(msgspec.Struct):
    server_id: str | None = None
    device: str | None = None


class _Volume(msgspec.Struct):
    id: str
    encrypted: bool
    availability_zone: str | None
    attachments: list[_Attachment] = []
    volume_image_metadata: dict[str, object] = {}


class _Body(msgspec.Struct):
    volume: _Volume


class _Page(msgspec.Struct):
    volumes: list[_Volume]
    # Only a page that is not the last has a link.
    volumes_links: list[object] = []


class _Record(NamedTuple):
    volume: Volume
    image: BootImage
    attachments: Sequence[_Attachment]


class Volumes:
    """Reads each volume once, whichever of its facts is asked for."""

    def __init__(self, cinder: Api, workers: Workers, login: Identity) -> None:
        self._cinder = cinder
        self._workers = workers
        self._login = login
        self._records: dict[str, Fact[_Record]] = {}
        self._rest_of_list = paging.by_marker('Cinder', self._page)

    def details(self, ids: Sequence[str]) -> dict[str, Fact[Volume]]:
        return {
            key: record if isinstance(record, Unknown) else record.volume
            for key, record in self._read(ids).items()
        }

    def images(self, ids: Sequence[str]) -> dict[str, Fact[BootImage]]:
        """Return the properties of the image that each was made from."""
        return {
            key: record if isinstance(record, Unknown) else record.image
            for key, record in self._read(ids).items()
        }

    def by_device(self, server: Server) -> dict[str | None, str] | None:
        """Return a server's volume IDs, if what was read names each device."""
        found: dict[str | None, str] = {}
        for key in server.volume_ids:
            record = known(self._records.get(key))
            devices = {
                each.device or ''
                for each in (record.attachments if record else ())
                if each.server_id == server.id
            }
            if len(devices) != 1 or not min(devices).startswith('/dev/'):
                return None
            found[devices.pop()] = key
        return found if len(found) == len(server.volume_ids) else None

    def attached(self) -> Mapping[str | None, set[str]] | None:
        """Return all attached volumes by server ID, if this login sees all."""
        if not self._login.sees_all_volumes:
            return None
        if not self._login.may_have_cinder:
            return {}
        found = collections.defaultdict(set)
        with self._workers.progress('Reading volumes') as advance:
            for wire in paging.by_marker('Cinder', self._page):
                self._records[wire.id] = _record(wire)
                for each in wire.attachments:
                    found[each.server_id].add(wire.id)
                advance(1)
        return found

    def list_if_many(self, ids: Iterable[str]) -> None:
        """Read more of the list, while that is faster than reading by ID."""
        unread = set(ids) - self._records.keys()
        most = len(unread) * _LISTED_PER_REQUEST
        if most < _PAGE_SIZE:
            return
        try:
            count = self._take_from_list(unread, most)
        except ApiError as error:
            # The last volume of a page can be deleted before the next page.
            if error.status != http.HTTPStatus.NOT_FOUND:
                self._records.update(
                    dict.fromkeys(unread, Failure(str(error)))
                )
            self._rest_of_list = paging.by_marker('Cinder', self._page)
            return
        # Cinder ignores all_tenants from anyone but an admin, with no error.
        if count < most and not self._login.is_admin:
            self._records.update(dict.fromkeys(unread, _HIDDEN))

    def _take_from_list(self, unread: set[str], most: int) -> int:
        """Remove from ``unread`` what is found, and count the records."""
        count = 0
        with self._workers.progress('Reading volumes') as advance:
            for wire in itertools.islice(self._rest_of_list, most):
                self._records.setdefault(wire.id, _record(wire))
                unread.discard(wire.id)
                count += 1
                advance(1)
                if not unread:
                    break
        return count

    def _read(self, ids: Sequence[str]) -> Mapping[str, Fact[_Record]]:
        self.list_if_many(ids)
        unread = sorted(set(ids) - self._records.keys())
        found = self._workers.map(self._read_one, unread, 'Reading volumes')
        self._records.update(zip(unread, found, strict=True))
        return {key: self._records[key] for key in ids}

    def _read_one(self, key: str) -> Fact[_Record]:
        try:
            return _record(self._cinder.get(f'/volumes/{key}', _Body).volume)
        except ApiError as error:
            if error.status == http.HTTPStatus.NOT_FOUND:
                return _DELETED if self._login.is_admin else _HIDDEN
            return Failure(str(error))

    def _page(self, marker: Params) -> tuple[list[_Volume], bool]:
        params = {'all_tenants': 1, 'limit': _PAGE_SIZE, **marker}
        page = self._cinder.get('/volumes/detail', _Page, params=params)
        return page.volumes, bool(page.volumes_links)


def _record(wire: _Volume) -> _Record:
    return _Record(
        Volume(wire.encrypted, wire.availability_zone),
        boot_image('cinder', wire.volume_image_metadata),
        wire.attachments,
    )
