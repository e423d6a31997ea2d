"""Reads from Nova what a project may boot: its quota, and private flavors."""

import urllib.parse

import msgspec

from osc_virtcheck.collect.nova import Nova
from osc_virtcheck.model.flavors import Quota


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


class _Access(msgspec.Struct):
    tenant_id: str


class _AccessBody(msgspec.Struct):
    flavor_access: list[_Access]


def read(nova: Nova, project_id: str) -> tuple[Quota, ...]:
    wire = nova.get(
        '/limits', _LimitsBody, {'tenant_id': project_id}
    ).limits.absolute
    return (
        Quota(
            'instances', wire.max_total_instances, wire.total_instances_used
        ),
        Quota('cores', wire.max_total_cores, wire.total_cores_used),
        Quota('ram', wire.max_ram, wire.ram_used),
    )


def flavor_access(nova: Nova, flavor_id: str) -> frozenset[str]:
    """Return the IDs of the projects that may use a private flavor."""
    path = (
        f'/flavors/{urllib.parse.quote(flavor_id, safe="")}/os-flavor-access'
    )
    return frozenset(
        a.tenant_id for a in nova.get(path, _AccessBody).flavor_access
    )
