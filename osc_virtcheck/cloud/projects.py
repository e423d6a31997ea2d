"""Reads projects from Keystone."""

import http
import re

import msgspec

from osc_virtcheck.cloud.failures import ApiError
from osc_virtcheck.cloud.http import Api
from osc_virtcheck.facts.servers import Project


class _Projects(msgspec.Struct):
    projects: tuple[Project, ...]


class _ProjectBody(msgspec.Struct):
    project: Project


def read(keystone: Api, name: str | None) -> tuple[Project, ...]:
    """Return the projects with this ID or name, or with none given, all."""
    if name is None:
        return keystone.get('/projects', _Projects).projects
    if re.fullmatch(r'[0-9a-fA-F-]{32,}', name):
        try:
            return (keystone.get(f'/projects/{name}', _ProjectBody).project,)
        except ApiError as error:
            if error.status == http.HTTPStatus.FORBIDDEN:
                # Policy can allow the list and still refuse a single one.
                return read(keystone, None)
            if error.status != http.HTTPStatus.NOT_FOUND:
                raise
    return keystone.get('/projects', _Projects, params={'name': name}).projects
