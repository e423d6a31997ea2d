"""Reads projects from Keystone."""

import http
import re

import msgspec

from osc_virtcheck.collect.http import paging
from osc_virtcheck.collect.http.api import Api, Params
from osc_virtcheck.collect.http.failures import ApiError, attempt
from osc_virtcheck.collect.identity import Identity
from osc_virtcheck.model.base import Fact, Unknown
from osc_virtcheck.model.servers import Project


class _Links(msgspec.Struct):
    next: str | None = None


class _Projects(msgspec.Struct):
    projects: tuple[Project, ...]
    links: _Links = msgspec.field(default_factory=_Links)
    truncated: bool = False


class _ProjectBody(msgspec.Struct):
    project: Project


def find(
    keystone: Api, login: Identity, name: str
) -> Fact[tuple[Project, ...]]:
    """A tenant may not list projects, but can still name its own."""
    own = login.project
    if own and name == own.id:
        return (own,)
    found = attempt(read, keystone, name)
    if own and name == own.name and isinstance(found, Unknown):
        return (own,)
    return found


def read(keystone: Api, name: str | None) -> tuple[Project, ...]:
    """Return the projects with this ID or name, or with none given, all."""
    if name is None:
        return _listed(keystone, {})
    if re.fullmatch(r'[0-9a-fA-F-]{32,}', name):
        try:
            return (keystone.get(f'/projects/{name}', _ProjectBody).project,)
        except ApiError as error:
            if error.status == http.HTTPStatus.FORBIDDEN:
                # Policy can allow the list and still refuse a single one.
                return read(keystone, None)
            if error.status != http.HTTPStatus.NOT_FOUND:
                raise
    return _listed(keystone, {'name': name})


def _listed(keystone: Api, filters: Params) -> tuple[Project, ...]:
    def page(marker: Params) -> tuple[tuple[Project, ...], bool]:
        params = {**filters, **marker}
        body = keystone.get('/projects', _Projects, params=params)
        # An older Keystone has no paging, but can still cut a list short.
        if body.truncated and not body.links.next:
            raise ApiError(
                f'Keystone lists only {len(body.projects)} projects; raise '
                'list_limit in keystone.conf'
            )
        return body.projects, bool(body.links.next)

    return tuple(paging.by_marker('Keystone', page))
