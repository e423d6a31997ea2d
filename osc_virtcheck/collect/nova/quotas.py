"""Reads what a project may boot: its quota, and private flavors."""

import urllib.parse

import msgspec

from osc_virtcheck.collect.http.api import Api
from osc_virtcheck.collect.nova.client import Nova
from osc_virtcheck.model import releases
from osc_virtcheck.model.flavors import UNIFIED_NAMES, Quota


class _Absolute(msgspec.Struct, rename='camel'):
    max_total_instances: int
    total_instances_used: int
    max_total_cores: int
    total_cores_used: int
    max_ram: int = msgspec.field(name='maxTotalRAMSize')
    ram_used: int = msgspec.field(name='totalRAMUsed')


class _Limits(msgspec.Struct):
    absolute: _Absolute


class _LimitsBody(msgspec.Struct):
    limits: _Limits


class _RegisteredLimit(msgspec.Struct):
    resource_name: str


class _RegisteredBody(msgspec.Struct):
    registered_limits: list[_RegisteredLimit]


class _Access(msgspec.Struct):
    tenant_id: str


class _AccessBody(msgspec.Struct):
    flavor_access: list[_Access]


def read(nova: Nova, keystone: Api, project_id: str) -> tuple[Quota, ...]:
    wire = nova.get(
        '/limits', _LimitsBody, {'tenant_id': project_id}
    ).limits.absolute
    figures = (
        ('instances', wire.max_total_instances, wire.total_instances_used),
        ('cores', wire.max_total_cores, wire.total_cores_used),
        ('ram', wire.max_ram, wire.ram_used),
    )
    if releases.UNIFIED_LIMITS.is_in(nova.newest) is False:
        return tuple(Quota(*each) for each in figures)
    # Nova shows 0 for a unified limit that is not registered.
    body = keystone.get('/registered_limits', _RegisteredBody)
    registered = {each.resource_name for each in body.registered_limits}
    return tuple(
        Quota(name, limit, used, UNIFIED_NAMES[name] in registered)
        for name, limit, used in figures
    )


def flavor_access(nova: Nova, flavor_id: str) -> frozenset[str]:
    """Return the IDs of the projects that may use a private flavor."""
    path = (
        f'/flavors/{urllib.parse.quote(flavor_id, safe="")}/os-flavor-access'
    )
    return frozenset(
        a.tenant_id for a in nova.get(path, _AccessBody).flavor_access
    )
