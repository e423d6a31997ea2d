"""Reads the last action on a server, such as a migration or a delete."""

import contextlib
import urllib.parse

import msgspec

from osc_virtcheck.collect.http.failures import ApiError, convert
from osc_virtcheck.collect.nova.client import Nova, server_path


class Event(msgspec.Struct):
    result: str | None
    details: str | None = None


class Action(msgspec.Struct):
    request_id: str
    action: str | None = None
    # Nova leaves these out of a list of actions.
    events: list[Event] = []


def read_last(nova: Nova, server_id: str) -> Action | None:
    records = nova.records(_path(server_id), 'instanceActions', {'limit': 1})
    return convert('Nova', records[0], Action) if records else None


def read_error(nova: Nova, server_id: str) -> str | None:
    """Return what Nova noted of a failure in the server's last action."""
    with contextlib.suppress(ApiError):
        if last := read_last(nova, server_id):
            path = f'{_path(server_id)}/{urllib.parse.quote(last.request_id)}'
            for whole in nova.record(path, 'instanceAction'):
                for event in convert('Nova', whole, Action).events:
                    if event.result == 'Error' and event.details:
                        return event.details.strip().rstrip('.')
    return None


def _path(server_id: str) -> str:
    return f'{server_path(server_id)}/os-instance-actions'
