"""Reads the segments of routed provider networks.

Neutron gives each segment that has an IPv4 subnet a resource provider, and
puts that in an aggregate with the hosts that reach the segment. Nova's
``routed_networks_filter`` uses that provider and that aggregate too.
"""

from collections.abc import Iterator, Sequence

import msgspec

from osc_virtcheck.collect.http import paging
from osc_virtcheck.collect.http.api import Api, Params
from osc_virtcheck.collect.http.failures import ApiError
from osc_virtcheck.collect.identity import Identity
from osc_virtcheck.collect.placement.client import Placement
from osc_virtcheck.model.base import Fact, NotCollected, Unknown
from osc_virtcheck.model.nodes import Aggregate
from osc_virtcheck.model.servers import Segment
from osc_virtcheck.workers import Workers

_PAGE_SIZE = 1000

_OWN_ONLY = NotCollected(
    "Neutron shows other projects' ports to the admin role alone"
)


class _Link(msgspec.Struct):
    rel: str


class _Subnet(msgspec.Struct):
    id: str
    # Policy hides it from a login that cannot see every port either.
    segment_id: str


class _Port(msgspec.Struct):
    id: str
    device_id: str
    device_owner: str


class _Subnets(msgspec.Struct):
    subnets: list[_Subnet]
    subnets_links: list[_Link] = []


class _Ports(msgspec.Struct):
    ports: list[_Port]
    ports_links: list[_Link] = []


_NEXT = _Link('next')


def read(
    neutron: Api,
    placement: Placement,
    workers: Workers,
    login: Identity,
    aggregates: Fact[Sequence[Aggregate]],
) -> Fact[tuple[Segment, ...]]:
    providers = placement.listed()
    if isinstance(providers, Unknown):
        return providers
    ids = sorted(p.uuid for p in providers if p.is_segment)
    if not ids:
        return ()
    if isinstance(aggregates, Unknown):
        return aggregates
    if not login.is_admin:
        return _OWN_ONLY
    hosts = {each.uuid: each.service_hosts for each in aggregates}

    def segment(key: str) -> Segment:
        uuids = hosts.keys() & placement.aggregates_of(key)
        server_ids = _server_ids(neutron, key)
        if server_ids and not uuids:
            raise ApiError(
                f'no aggregate has the hosts of the network segment {key}; '
                "see Neutron's log"
            )
        reach = frozenset(host for uuid in uuids for host in hosts[uuid])
        return Segment(key, reach, server_ids)

    return tuple(workers.map(segment, ids, 'Reading network segments'))


def _server_ids(neutron: Api, segment_id: str) -> frozenset[str]:
    subnet_ids = [subnet.id for subnet in _subnets(neutron, segment_id)]
    return frozenset(
        port.device_id
        for port in (_ports(neutron, subnet_ids) if subnet_ids else ())
        if port.device_id and port.device_owner.startswith('compute:')
    )


def _subnets(neutron: Api, segment_id: str) -> Iterator[_Subnet]:
    def page(marker: Params) -> tuple[list[_Subnet], bool]:
        params = {'segment_id': segment_id, 'limit': _PAGE_SIZE, **marker}
        body = neutron.get('/subnets', _Subnets, params=params)
        return body.subnets, _NEXT in body.subnets_links

    return paging.by_marker('Neutron', page)


def _ports(neutron: Api, subnet_ids: Sequence[str]) -> Iterator[_Port]:
    params: Params = {
        'fixed_ips': [f'subnet_id={key}' for key in subnet_ids],
        'fields': _Port.__struct_fields__,
        'limit': _PAGE_SIZE,
    }

    def page(marker: Params) -> tuple[list[_Port], bool]:
        body = neutron.get('/ports', _Ports, params={**params, **marker})
        return body.ports, _NEXT in body.ports_links

    return paging.by_marker('Neutron', page)
