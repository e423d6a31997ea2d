"""Talking to Nova: the choice of microversion, and paging."""

import datetime
import functools
import http
import time
import urllib.parse
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import msgspec

from osc_virtcheck.collect.http.api import Api, Params
from osc_virtcheck.collect.http.failures import ApiError, malformed
from osc_virtcheck.collect.http.paging import Limit, Pace, Pages
from osc_virtcheck.collect.http.shared_read import SharedRead
from osc_virtcheck.model import decoding
from osc_virtcheck.model.base import Listing, Microversion, ReadError
from osc_virtcheck.model.nodes import Service

_T = TypeVar('_T')

Json = dict[str, Any]

# Nova 21's newest, and the last with cpu_info in a hypervisor. From 2.88 on
# the hypervisor list can also call every host to ask for its uptime.
BASE_MICROVERSION = (2, 87)
_AFTER_BASE = (2, 88)

# The default of [api] max_limit. A cloud that sets less sends shorter pages.
PAGE_SIZE = 1000

# The default of service_down_time. A service whose clock is further off than
# this shows as down.
MOST_CLOCK_SKEW = datetime.timedelta(seconds=60)

# How many records to step back when the marker has just been deleted.
_MARKER_FALLBACKS = 5


class Nova:
    """The compute API. Every call names its microversion, whatever the pin."""

    def __init__(self, api: Api) -> None:
        self.api = api
        self.services: SharedRead[tuple[Service, ...]] = SharedRead()
        # Set once ``servers.check_filters`` has passed.
        self.obeys_filters = False
        self._refuses_base = False

    @functools.cached_property
    def _offered(self) -> tuple[Microversion, Microversion]:
        oldest, newest = self.api.microversions()
        if newest < BASE_MICROVERSION:
            raise ApiError(
                'Nova offers microversions up to {}.{}, and osc-virtcheck '
                'needs 2.87 (Ussuri) or later'.format(*newest)
            )
        return oldest, newest

    @property
    def newest(self) -> Microversion:
        return self._offered[1]

    def microversion(
        self, wanted: Microversion = BASE_MICROVERSION
    ) -> Microversion:
        """Return the nearest microversion that the cloud accepts."""
        oldest, newest = self._offered
        if self._refuses_base:
            oldest = max(oldest, _AFTER_BASE)
        return max(oldest, min(wanted, newest))

    def get(
        self,
        path: str,
        shape: type[_T],
        params: Params | None = None,
        wanted: Microversion = BASE_MICROVERSION,
    ) -> _T:
        microversion = self.microversion(wanted)
        try:
            return self.api.get(path, shape, microversion, params)
        except ApiError as error:
            # A gateway can refuse a version that discovery still offers.
            refused = error.status == http.HTTPStatus.NOT_ACCEPTABLE
            if not refused or microversion != BASE_MICROVERSION:
                raise
        self._refuses_base = True
        return self.api.get(path, shape, self.microversion(wanted), params)

    def records(
        self,
        path: str,
        key: str,
        params: Params | None = None,
        wanted: Microversion = BASE_MICROVERSION,
    ) -> list[Json]:
        """Return the list that one answer holds under ``key``."""
        body = self.get(path, dict[str, msgspec.Raw], params, wanted)
        try:
            return decoding.from_json(body.get(key, b'null'), list[Json])
        except (msgspec.DecodeError, UnicodeError) as error:
            raise malformed('Nova', error) from error

    def record(
        self, path: str, key: str, wanted: Microversion = BASE_MICROVERSION
    ) -> list[Json]:
        """Return a list of the one record at a path, or of none on a 404."""
        try:
            body = self.get(path, dict[str, Json], wanted=wanted)
        except ApiError as error:
            if error.status == http.HTTPStatus.NOT_FOUND:
                return []
            raise
        return [body.get(key, {})]

    def pages(
        self,
        path: str,
        key: str,
        params: Params,
        wanted: Microversion = BASE_MICROVERSION,
        after: str | None = None,
        id_key: str = 'id',
        pace: Pace | None = None,
    ) -> Pages:
        """Yield pages until one is empty.

        The ``next`` link cannot be trusted. Nova drops some records after
        it has cut a page, and then takes the short page for the last one.
        """
        markers = [after]
        limit = Limit('Nova')
        while True:
            marker = markers[-1]
            query = {**params, 'marker': marker} if marker else params
            if pace:
                query = {**query, 'limit': pace.size}
            started = time.monotonic()
            try:
                page = self.records(path, key, query, wanted)
            except ApiError as error:
                vanished = error.status == http.HTTPStatus.BAD_REQUEST
                if not vanished or len(markers) < 2:
                    raise
                markers.pop()
                continue
            if not page:
                return
            if pace:
                pace.took(time.monotonic() - started)
            ids = [r[id_key] for r in page if _is_marker(r, id_key)]
            limit.count(ids)
            yield page
            if not ids:
                if all(is_stub(record) for record in page):
                    return
                raise malformed('Nova', 'a page has no IDs')
            markers = [marker, *ids][-_MARKER_FALLBACKS:]


def server_path(server_id: str) -> str:
    return f'/servers/{urllib.parse.quote(server_id, safe="")}'


def is_stub(record: Json) -> bool:
    """Whether a record stands in for one that is in a down cell."""
    return record.get('status') == 'UNKNOWN' and 'name' not in record


def _is_marker(record: Json, id_key: str) -> bool:
    return isinstance(record.get(id_key), str) and not is_stub(record)


def in_utc(when: datetime.datetime) -> datetime.datetime:
    """Nova's times are in UTC, but only some of them say so."""
    return when if when.tzinfo else when.replace(tzinfo=datetime.timezone.utc)


def joined(
    parts: Iterable[Listing[_T]],
    order: Callable[[Iterable[_T]], tuple[_T, ...]],
) -> Listing[_T]:
    parts = list(parts)
    return Listing(
        order(item for part in parts for item in part.items),
        tuple(dict.fromkeys(error for part in parts for error in part.errors)),
    )


def parse_each(
    records: Iterable[Json], parse: Callable[[Json], _T], name_key: str
) -> Listing[_T]:
    """Parse records one by one, so that a bad one costs only itself."""
    items, errors = [], []
    for record in records:
        try:
            items.append(parse(record))
        except msgspec.ValidationError as error:
            name = record.get(name_key) or record.get('id') or 'A record'
            reason = f"Nova's record cannot be read ({error})"
            errors.append(ReadError(str(name), reason))
    return Listing(tuple(items), tuple(errors))
