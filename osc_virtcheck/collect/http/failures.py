"""How a request can fail, what to say of it, and whether to try again."""

import contextlib
import http.client
import logging
import re
import threading
import time
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import msgspec
import openstack.exceptions
import requests
from keystoneauth1 import exceptions as keystoneauth

from osc_virtcheck.collect.http import limits
from osc_virtcheck.model import decoding
from osc_virtcheck.model.base import Fact, Failure

LOG = logging.getLogger(__name__)

_T = TypeVar('_T')
_P = ParamSpec('_P')

# The pauses between attempts. Together they outlast the restart of a service.
RETRY_DELAYS_S = (0.5, 1.5, 5.0)
_MAX_RETRY_AFTER_S = 10
RETRIABLE_STATUSES = frozenset({429, 500, 502, 503, 504})

_POLICY_RULE = re.compile(
    r'\b(?:os_compute_api|placement|identity|volume\w*):[\w:-]*\w'
)
_MEMBER_RULES = frozenset({'os_compute_api:os-console-output'})


class ApiError(Exception):
    """A request failed.

    The text is a clause that says what to do. It holds no URL, so that one
    line can stand for a thousand requests that failed alike.
    """

    def __init__(
        self,
        reason: str,
        status: int | None = None,
        retry_s: float | None = None,
    ) -> None:
        super().__init__(reason)
        self.status = status
        # The least pause before another attempt; None if one cannot help.
        self.retry_s = retry_s

    @property
    def is_outage(self) -> bool:
        """Whether the next read would probably fail in the same way."""
        return self.status in (
            None,
            http.HTTPStatus.UNAUTHORIZED,
            *RETRIABLE_STATUSES,
        )


def attempt(
    read: Callable[_P, _T], *args: _P.args, **kwargs: _P.kwargs
) -> Fact[_T]:
    """Return what a read gives, or its failure as a fact."""
    try:
        return read(*args, **kwargs)
    except ApiError as error:
        return Failure(str(error))


def malformed(service: str, problem: object) -> ApiError:
    return ApiError(
        f'{service} sent an answer that cannot be read ({problem}); check any '
        'proxy in front of it',
        retry_s=0,
    )


def convert(service: str, record: object, shape: type[_T]) -> _T:
    """Return a record checked against a type, or raise ``ApiError``."""
    try:
        return decoding.convert(record, shape)
    except msgspec.ValidationError as error:
        raise malformed(service, error) from error


def unreachable(service: str) -> ApiError:
    return ApiError(
        f'{service} cannot be reached; check that it runs, and its endpoint '
        'and certificate',
        retry_s=0,
    )


def refusal(service: str, response: requests.Response) -> ApiError:
    """Describe an answer whose status is not the one expected."""
    status = response.status_code
    if status == http.HTTPStatus.FORBIDDEN:
        return ApiError(_forbidden(service, response.text), status)
    phrase = http.client.responses.get(status, '')
    answer = f'{service} answered {status} {phrase}'.strip()
    if status == http.HTTPStatus.UNAUTHORIZED:
        return ApiError(f'{answer}; check the credentials', status)
    if status not in RETRIABLE_STATUSES:
        return ApiError(f'{answer}; try again, or see its log', status)
    wait = response.headers.get('Retry-After', '')
    return ApiError(
        f'{answer}; check the service and try again',
        status,
        min(float(wait), _MAX_RETRY_AFTER_S) if wait.isdecimal() else 0,
    )


def _forbidden(service: str, body: str) -> str:
    if not (match := _POLICY_RULE.search(body)):
        return (
            f'{service} answered 403 Forbidden; log in to a project with the '
            'admin role'
        )
    role = 'member' if match[0] in _MEMBER_RULES else 'admin'
    return (
        f'{service} answered 403: the policy rule {match[0]} needs the {role} '
        'role by default; log in to a project with that role, or override the '
        'rule'
    )


class Retrier:
    """Calls a service, and tries again where that can help.

    keystoneauth's own retries cover neither the login nor a body that is cut
    short. A timeout is final: a service that is so slow needs no more load.
    """

    def __init__(
        self,
        service: str,
        timeout_s: float,
        slots: threading.Semaphore | None = None,
    ) -> None:
        self._slots = slots or contextlib.nullcontext()
        self._service = service
        self._timeout_s = timeout_s

    def call(self, request: Callable[[], _T]) -> _T:
        for delay_s in RETRY_DELAYS_S:
            try:
                return self.call_once(request)
            except ApiError as error:
                if error.retry_s is None:
                    raise
                LOG.debug('Trying again: %s', error)
                time.sleep(max(delay_s, error.retry_s))
        return self.call_once(request)

    def call_once(self, request: Callable[[], _T]) -> _T:
        with self._slots:
            started = time.monotonic()
            try:
                return request()
            except (
                keystoneauth.ClientException,
                openstack.exceptions.SDKException,
            ) as error:
                elapsed_s = time.monotonic() - started
                raise self._describe(error, elapsed_s) from error
            except limits.BodyTooLarge as error:
                raise ApiError(
                    f'{self._service} sent an answer of more than '
                    f'{limits.MAX_BODY_MIB} MiB; check any proxy in front '
                    'of it'
                ) from error
            except (AttributeError, KeyError, TypeError, ValueError) as error:
                # keystoneauth does not validate tokens and version documents.
                problem = f'{type(error).__name__}: {error}'
                raise malformed(self._service, problem) from error

    def _describe(self, error: Exception, elapsed_s: float) -> ApiError:
        service = self._service
        if (
            isinstance(error, keystoneauth.HttpError)
            and error.response is not None
        ):
            # Only the login raises for a status, also in the middle of a run.
            return refusal('Keystone', error.response)
        if isinstance(
            error,
            keystoneauth.EndpointNotFound
            | openstack.exceptions.ServiceDisabledException,
        ):
            return ApiError(
                f'{service} is not in the service catalog; check the region '
                'and the interface'
            )
        # Version discovery hides a timeout behind an error of its own.
        if (
            isinstance(error, keystoneauth.ConnectTimeout)
            or elapsed_s >= self._timeout_s
        ):
            return ApiError(
                f'{service} did not answer within {self._timeout_s:g} s; '
                'check the service or raise --timeout'
            )
        if isinstance(error, keystoneauth.InvalidResponse):
            return malformed('Keystone', 'it is not a token')
        if 'SSL exception' in str(error):
            return ApiError(
                f'the TLS connection to {service} failed; check its '
                'certificate and --os-cacert'
            )
        if isinstance(
            error,
            keystoneauth.ConnectionError
            | keystoneauth.DiscoveryFailure
            | openstack.exceptions.NotSupported
            | openstack.exceptions.ServiceDiscoveryException,
        ):
            return unreachable(service)
        return ApiError(' '.join(str(error).split()))
