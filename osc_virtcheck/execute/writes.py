"""Sends a write to Nova, and finds out what became of it."""

import http
from collections.abc import Callable
from typing import NamedTuple

import msgspec
import requests

from osc_virtcheck.collect.http import failures
from osc_virtcheck.collect.http.failures import ApiError
from osc_virtcheck.collect.nova.client import Nova
from osc_virtcheck.execute.journal import Deadline, Journal
from osc_virtcheck.model import decoding

# A write that has left no trace after this long has not reached Nova.
LOOK_UP_S = 20.0

_MOST_CHARACTERS = 300


class Write(NamedTuple):
    method: str
    path: str
    body: object = None


class Refused(ApiError):
    """Nova has answered, and has changed nothing."""


class _Fault(msgspec.Struct):
    message: str


def send(nova: Nova, write: Write) -> None:
    """Send it once. After any error but ``Refused``, Nova may have it."""
    # From microversion 2.68, no request can force a host.
    response = nova.api.send_once(
        write.method, write.path, nova.microversion(), write.body
    )
    if response.ok:
        return
    error = failures.refusal('Nova', response)
    if error.is_outage or error.status is None or error.status >= 500:
        raise error
    if error.status != http.HTTPStatus.FORBIDDEN:
        raise Refused(_message(response) or str(error), error.status)
    raise Refused(str(error), error.status)


def send_or_look_up(
    nova: Nova, journal: Journal, write: Write, is_done: Callable[[], object]
) -> bool:
    """Send it once, and tell whether Nova took it. Raise ``Refused``."""
    try:
        send(nova, write)
    except Refused:
        raise
    except ApiError as error:
        journal.say(f'Looking whether Nova took the request: {error}')
        deadline = Deadline(LOOK_UP_S)
        while not journal.patiently(is_done):
            if deadline.has_passed:
                return False
            journal.pause()
    return True


def _message(response: requests.Response) -> str | None:
    try:
        [fault] = decoding.from_json(
            response.content, dict[str, _Fault]
        ).values()
    except ValueError:
        return None
    text = fault.message[:_MOST_CHARACTERS].rstrip('.')
    return f'Nova answered {response.status_code}: {text}'
