"""The one place that sends requests."""

import http
import logging
import re
import threading
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import msgspec
from keystoneauth1.adapter import Adapter

from osc_virtcheck.cloud import failures
from osc_virtcheck.cloud.failures import ApiError, Retrier
from osc_virtcheck.facts.reader import Microversion

LOG = logging.getLogger(__name__)

_T = TypeVar('_T')

Params = Mapping[str, str | int]

# After so many reads in a row have failed for good, a service counts as gone,
# or that kind of read if others work. Thousands of providers would otherwise
# each wait for the timeout.
_GIVE_UP_AFTER = 8
_ANY_KIND = ''
_ID = re.compile(r'[0-9a-f-]{32,}')


class Api:
    """One service of the cloud. Safe to use from several threads.

    Each open request holds one of the ``slots``, which all services share.
    """

    def __init__(
        self,
        name: str,
        connect: Callable[[], Adapter],
        timeout_s: float,
        slots: threading.Semaphore,
    ) -> None:
        self.name = name
        self._connect = connect
        self.timeout_s = timeout_s
        self._retrier = Retrier(name, timeout_s, slots)
        self._adapter: Adapter | ApiError | None = None
        self._endpoint: str | None = None
        self._lock = threading.Lock()
        self._outages: dict[str, list[ApiError]] = {}

    def microversions(self) -> tuple[Microversion, Microversion]:
        """Return the oldest and newest microversion on offer."""
        adapter = self._connected()

        def discover() -> tuple[Microversion, Microversion]:
            data = adapter.get_endpoint_data()
            if not (data and data.min_microversion and data.max_microversion):
                raise failures.unreachable(self.name)
            oldest, newest = data.min_microversion, data.max_microversion
            return (
                (int(oldest[0]), int(oldest[1])),
                (int(newest[0]), int(newest[1])),
            )

        return self._retrier.call(discover)

    def get(
        self,
        path: str,
        shape: type[_T],
        microversion: Microversion | None = None,
        params: Params | None = None,
        *,
        keep_alive: bool = True,
    ) -> _T:
        """Return the body of a GET, checked against a type."""
        headers = {} if keep_alive else {'Connection': 'close'}
        adapter = self._connected()
        kinds = (_ANY_KIND, _ID.sub('', path))
        for kind in kinds:
            if len(outages := self._outages.get(kind, [])) >= _GIVE_UP_AFTER:
                raise ApiError(str(outages[-1]))
        try:
            body = self._retrier.call(
                lambda: self._send(
                    adapter,
                    'GET',
                    path,
                    shape,
                    microversion,
                    params=params,
                    headers=dict(headers),
                )
            )
        except ApiError as error:
            for kind in kinds if error.is_outage else ():
                self._outages.setdefault(kind, []).append(error)
            raise
        for kind in kinds:
            self._outages.pop(kind, None)
        return body

    def post_once(
        self,
        path: str,
        shape: type[_T],
        microversion: Microversion,
        body: object,
    ) -> _T:
        """Send a POST that changes nothing, and never repeat it."""
        adapter = self._connected()
        return self._retrier.call_once(
            lambda: self._send(
                adapter, 'POST', path, shape, microversion, json=body
            )
        )

    def _connected(self) -> Adapter:
        # The SDK builds a proxy on first use, with requests of its own.
        with self._lock:
            if self._adapter is None:
                try:
                    self._adapter = self._retrier.call(self._find)
                except ApiError as error:
                    self._adapter = error
        if isinstance(self._adapter, ApiError):
            raise ApiError(str(self._adapter))
        return self._adapter

    def _find(self) -> Adapter:
        adapter = self._connect()
        # keystoneauth would search the catalog anew for each request. The
        # SDK's identity proxy has another method of this name.
        self._endpoint = Adapter.get_endpoint(adapter)
        return adapter

    def _send(
        self,
        adapter: Adapter,
        method: str,
        path: str,
        shape: type[_T],
        microversion: Microversion | None,
        **options: Any,
    ) -> _T:
        if microversion is not None:
            options['microversion'] = '{}.{}'.format(*microversion)
        response = adapter.request(
            path,
            method,
            endpoint_override=self._endpoint,
            timeout=self.timeout_s,
            raise_exc=False,
            connect_retries=0,
            status_code_retries=0,
            skip_cache=True,
            # --debug would log the bodies, with user data and console logs.
            log=False,
            **options,
        )
        LOG.debug('%s %s: %d', method, response.url, response.status_code)
        if response.status_code != http.HTTPStatus.OK:
            raise failures.refusal(self.name, response)
        try:
            return msgspec.json.decode(response.content, type=shape)
        except (msgspec.DecodeError, UnicodeError) as error:
            raise failures.malformed(self.name, error) from error
