"""Logs in again when a token is refused, without locking the account."""

import http
import threading
from typing import Any

import requests
from keystoneauth1 import exceptions
from keystoneauth1.access import AccessInfo
from keystoneauth1.identity import BaseIdentityPlugin

from osc_virtcheck.collect.http import failures


class Token:
    """The token that all threads share."""

    def __init__(self, auth: object) -> None:
        # A fixed token, or none, cannot be renewed.
        self._auth = auth if isinstance(auth, BaseIdentityPlugin) else None
        self._lock = threading.Lock()
        if self._auth:
            _stop_after_a_failed_login(self._auth)

    def drop_if_refused(self, response: requests.Response) -> bool:
        """Return whether the request should be sent with a new token.

        keystoneauth would also drop the token that another thread has just
        got, or give up while that thread logs in.
        """
        refused = response.status_code == http.HTTPStatus.UNAUTHORIZED
        if not (refused and self._auth):
            return False
        sent = response.request.headers.get('X-Auth-Token')
        with self._lock:
            current = self._auth.auth_ref
            if current and current.auth_token == sent:
                self._auth.invalidate()
        return True


def _stop_after_a_failed_login(auth: BaseIdentityPlugin) -> None:
    """Repeat Keystone's refusal, as a few more can lock the account."""
    refusals: list[exceptions.HttpError] = []

    # keystoneauth calls this under a lock, for each request with no token.
    def log_in(*args: Any, **kwargs: Any) -> AccessInfo:
        if refusals:
            raise refusals[0].with_traceback(None)
        try:
            return type(auth).get_auth_ref(auth, *args, **kwargs)
        except exceptions.HttpError as error:
            if error.http_status not in failures.RETRIABLE_STATUSES:
                refusals.append(error)
            raise

    auth.get_auth_ref = log_in  # type: ignore[method-assign]  # it has no hook
