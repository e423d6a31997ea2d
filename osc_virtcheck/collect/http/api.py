"""The one place that sends requests."""

import datetime
import email.utils
import functools
import http
import logging
import re
import threading
import time
import urllib.parse
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import msgspec
import requests
from keystoneauth1.adapter import Adapter
from openstack.connection import Connection

from osc_virtcheck.collect.http import breaker, failures
from osc_virtcheck.collect.http.failures import ApiError, Retrier
from osc_virtcheck.collect.http.tokens import Token
from osc_virtcheck.model import decoding
from osc_virtcheck.model.base import Microversion

LOG = logging.getLogger(__name__)

_T = TypeVar('_T')

Params = Mapping[str, str | int | Sequence[str]]

# A service has one breaker for all reads, and one for each kind of read.
_ANY_KIND = ''
_ID = re.compile(r'[0-9a-f-]{32,}')

# A host gives its uptime at once or never, so it gets this part of --timeout.
_HOST_TIMEOUT_SHARE = 1 / 9


class Api:
    """One service of the cloud. Safe to use from several threads.

    Each open request holds one of the ``slots``, which all services share.
    """

    def __init__(
        self,
        name: str,
        connect: Callable[[], Adapter],
        token: Token,
        timeout_s: float,
        slots: threading.Semaphore,
    ) -> None:
        self.name = name
        self._connect = connect
        self._token = token
        self.timeout_s = timeout_s
        self._retrier = Retrier(name, timeout_s, slots)
        self._adapter: Adapter | None = None
        self._unreachable = ''
        self._connect_after = 0.0
        self._endpoint: str | None = None
        self._lock = threading.Lock()
        self._breakers: dict[str, breaker.Breaker] = {}
        self._date = ''

    @property
    def clock(self) -> datetime.datetime | None:
        """When the service last answered, by its own ``Date`` header."""
        try:
            date = email.utils.parsedate_to_datetime(self._date)
        except ValueError:
            return None
        return date if date.tzinfo else None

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

    def region(self) -> str | None:
        """Return the endpoint's region, after ``microversions``."""
        data = self._connected().get_endpoint_data()
        return data.region_name if data else None

    def get(
        self,
        path: str,
        shape: type[_T],
        microversion: Microversion | None = None,
        params: Params | None = None,
    ) -> _T:
        """Return the body of a GET, checked against a type."""
        adapter = self._connected()
        breakers = [
            self._breakers.setdefault(kind, breaker.Breaker())
            for kind in (_ID.sub('', path), _ANY_KIND)
        ]
        for each in breakers:
            each.check()
        started = time.monotonic()
        try:
            body = self._retrier.call(
                lambda: self._send(
                    adapter, 'GET', path, shape, microversion, params=params
                )
            )
        except ApiError as error:
            for each in breakers if error.is_outage else ():
                each.failed(str(error), time.monotonic() - started)
            raise
        for each in breakers:
            each.succeeded()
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

    def send_once(
        self, method: str, path: str, microversion: Microversion, body: object
    ) -> requests.Response:
        """Send any request, and return the answer whatever its status."""
        adapter = self._connected()
        return self._retrier.call_once(
            lambda: self._exchange(
                adapter, method, path, microversion, json=body
            )[0]
        )

    def _connected(self) -> Adapter:
        # The SDK builds a proxy on first use, with requests of its own.
        with self._lock:
            if not self._adapter and time.monotonic() >= self._connect_after:
                try:
                    self._adapter = self._retrier.call(self._find)
                except ApiError as error:
                    self._unreachable = str(error)
                    self._connect_after = time.monotonic() + breaker.REST_S
            if not self._adapter:
                raise ApiError(self._unreachable)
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
        response, is_renewed = self._exchange(
            adapter, method, path, microversion, **options
        )
        if response.status_code != http.HTTPStatus.OK:
            refusal = failures.refusal(self.name, response)
            if is_renewed and refusal.status == http.HTTPStatus.UNAUTHORIZED:
                # Keystone revokes all the tokens of the same second.
                refusal.retry_s = 0
            raise refusal
        self._date = response.headers.get('Date', '')
        try:
            return decoding.from_json(response.content, shape)
        except (msgspec.DecodeError, UnicodeError) as error:
            raise failures.malformed(self.name, error) from error

    def _exchange(
        self,
        adapter: Adapter,
        method: str,
        path: str,
        microversion: Microversion | None,
        **options: Any,
    ) -> tuple[requests.Response, bool]:
        """Return the answer, and whether it took a new token."""
        if microversion is not None:
            options['microversion'] = '{}.{}'.format(*microversion)
        send = functools.partial(
            adapter.request,
            path,
            method,
            endpoint_override=self._endpoint,
            timeout=self.timeout_s,
            raise_exc=False,
            allow_reauth=False,
            connect_retries=0,
            status_code_retries=0,
            skip_cache=True,
            # --debug would log the bodies, with user data and console logs.
            log=False,
            **options,
        )
        response = send()
        if is_renewed := self._token.drop_if_refused(response):
            response = send()
        LOG.debug('%s %s: %d', method, response.url, response.status_code)
        return response, is_renewed


class Apis:
    """The services of one login. They share its token."""

    def __init__(
        self, connection: Connection, timeout_s: float, parallel: int
    ) -> None:
        token = Token(connection.session.auth)
        slots = threading.Semaphore(parallel)

        def api(name: str, service: str, share: float = 1) -> Api:
            connect = functools.partial(getattr, connection, service)
            return Api(name, connect, token, timeout_s * share, slots)

        self.cloud_name = _cloud_name(connection)
        self.nova = api('Nova', 'compute')
        self.impatient_nova = api('Nova', 'compute', _HOST_TIMEOUT_SHARE)
        self.placement = api('Placement', 'placement')
        self.keystone = api('Keystone', 'identity')
        self.glance = api('Glance', 'image')
        self.cinder = api('Cinder', 'block_storage')
        self.neutron = api('Neutron', 'network')


def _cloud_name(connection: Connection) -> str | None:
    # These are the SDK's names for a cloud that is in no clouds.yaml.
    if connection.config.name not in ('', None, 'defaults', 'envvars'):
        return str(connection.config.name)
    url = connection.config.get_auth_args().get('auth_url') or ''
    return urllib.parse.urlsplit(str(url)).hostname
