"""Reads hypervisors, compute services and aggregates from Nova."""

import http
import math
from collections.abc import Callable, Iterable, Sequence

import msgspec

from osc_virtcheck.collect.http import paging
from osc_virtcheck.collect.http.failures import ApiError, attempt
from osc_virtcheck.collect.nova.client import (
    BASE_MICROVERSION,
    PAGE_SIZE,
    Json,
    Nova,
    joined,
    parse_each,
)
from osc_virtcheck.model import decoding, selection
from osc_virtcheck.model.base import Listing, Microversion, ReadError, Unknown
from osc_virtcheck.model.nodes import (
    Aggregate,
    ComputeNode,
    Cpu,
    Service,
    down_cell,
)
from osc_virtcheck.model.providers import Provider
from osc_virtcheck.model.selection import Match
from osc_virtcheck.workers import Workers

_DETAIL = '/os-hypervisors/detail'
_RECENT_S = 5
# Enough that no process of Nova's is left long with the last one.
_PARTS = 12


class _CpuInfo(msgspec.Struct):
    """Each driver has its own form of this."""

    arch: str | None = None
    vendor: str | None = None
    model: str | None = None
    features: frozenset[str] | None = None


class _LibvirtCpuInfo(msgspec.Struct):
    arch: str
    vendor: str | None
    model: str | None
    features: frozenset[str]


class _HypervisorService(msgspec.Struct):
    host: str
    disabled_reason: str | None


class _Hypervisor(msgspec.Struct):
    id: str
    hypervisor_hostname: str
    service: _HypervisorService
    state: str
    status: str
    hypervisor_type: str
    hypervisor_version: int
    host_ip: str | None


class _Figures(msgspec.Struct):
    """What a hypervisor has up to microversion 2.87."""

    cpu_info: Json | str
    vcpus: int
    vcpus_used: int
    memory_mb: int
    memory_mb_used: int
    local_gb: int
    disk_available_least: int | None
    running_vms: int | None


class _Service(msgspec.Struct):
    host: str
    status: str
    zone: str | None = None

    def __post_init__(self) -> None:
        if self.zone is None and self.status != 'UNKNOWN':
            raise ValueError('a service has no zone')


class _Services(msgspec.Struct):
    services: list[_Service]


class _Aggregate(msgspec.Struct):
    id: int
    uuid: str
    name: str
    hosts: frozenset[str]
    metadata: dict[str, str]


class _Aggregates(msgspec.Struct):
    aggregates: list[_Aggregate]


def list_all(
    nova: Nova, workers: Workers, roots: Sequence[Provider]
) -> Listing[ComputeNode]:
    """Return every hypervisor.

    Nova drops the nodes that have no service after it has cut a page, so an
    empty page need not be the last. Placement's root providers serve as the
    check: Nova is asked about each one that its list lacks.
    """
    parts = []
    seen: set[str] = set()
    with workers.progress('Reading hypervisors') as advance:

        def take(page: list[Json]) -> None:
            parts.append(_parse(nova, page))
            seen.update(str(record.get('id')) for record in page)
            advance(len(page))

        read_pages(nova, workers, roots, take)
    unlisted = [root for root in roots if root.uuid not in seen]
    parts += workers.map(
        lambda root: _find_provider_node(nova, root), unlisted
    )
    return joined(parts, selection.sorted_nodes)


def read_pages(
    nova: Nova,
    workers: Workers,
    roots: Sequence[Provider],
    take: Callable[[list[Json]], None],
    wanted: Microversion = BASE_MICROVERSION,
) -> None:
    """Read a long list in parts, as each record takes milliseconds.

    Placement lists its providers in about Nova's order, so some of them serve
    as the markers between the parts.
    """
    is_long = len(roots) >= paging.SPLIT_FROM and workers.count > 1
    step = min(PAGE_SIZE * 9 // 10, math.ceil(len(roots) / _PARTS))
    markers = [root.uuid for root in roots[step::step]] if is_long else []
    # Pages that end just past a marker, even if it is a little off.
    params = {'limit': step + step // 100 + 2 if is_long else PAGE_SIZE}
    paging.in_parts(
        workers,
        lambda after: nova.pages(
            _DETAIL, 'hypervisors', params, wanted, after
        ),
        markers,
        take,
    )


def _find_provider_node(nova: Nova, root: Provider) -> Listing[ComputeNode]:
    path = f'/os-hypervisors/{root.uuid}'
    records = attempt(nova.record, path, 'hypervisor')
    if isinstance(records, Unknown):
        reason = f'cannot tell whether it is a hypervisor: {records.reason}'
        return Listing(errors=(ReadError(root.name, reason),))
    return _parse(nova, records)


def look_up(nova: Nova, name: str) -> Listing[ComputeNode] | None:
    """Return all that a name can mean, or None if only the full list tells."""
    records = []
    if selection.is_uuid(name):
        records = nova.record(f'/os-hypervisors/{name.lower()}', 'hypervisor')
    listing = _parse(nova, records or _search(nova, name))
    match, found = selection.match_nodes(listing.items, name)
    if match in (Match.ID, Match.HYPERVISOR_HOSTNAME):
        return listing
    # A libvirt service has one node; others can have more, named otherwise.
    if match is Match.SERVICE_HOST and all(host.is_qemu for host in found):
        return listing
    # A service host of that very name would win over a short name.
    if match is Match.SHORT_NAME and not _may_be_service_host(nova, name):
        return listing
    return None


def _search(nova: Nova, name: str) -> list[Json]:
    if not name.isascii() or not name.strip('%_ '):
        return []
    try:
        params = {'hypervisor_hostname_pattern': name}
        return nova.records(_DETAIL, 'hypervisors', params)
    except ApiError as error:
        if error.status == http.HTTPStatus.NOT_FOUND:
            return []
        raise


def _may_be_service_host(nova: Nova, name: str) -> bool:
    try:
        return bool(_services(nova, host=name))
    except ApiError:
        return True


def _parse(nova: Nova, records: Iterable[Json]) -> Listing[ComputeNode]:
    has_figures = nova.microversion() == BASE_MICROVERSION
    parse = _host_with_figures if has_figures else _host
    return parse_each(records, parse, 'hypervisor_hostname')


def _host(record: Json) -> ComputeNode:
    wire = decoding.convert(record, _Hypervisor)
    return ComputeNode(
        id=wire.id,
        hypervisor_hostname=wire.hypervisor_hostname,
        service_host=wire.service.host,
        state=wire.state,
        status=wire.status,
        hypervisor_type=wire.hypervisor_type,
        hypervisor_version=wire.hypervisor_version,
        host_ip=wire.host_ip,
        disabled_reason=wire.service.disabled_reason,
    )


def _host_with_figures(record: Json) -> ComputeNode:
    host, wire = _host(record), decoding.convert(record, _Figures)
    return msgspec.structs.replace(
        host,
        cpu=_cpu(host, wire.cpu_info),
        vcpus=wire.vcpus,
        memory_mib=wire.memory_mb,
        disk_gib=wire.local_gb,
        disk_available_gib=wire.disk_available_least,
        server_count=wire.running_vms,
        vcpus_used=wire.vcpus_used,
        memory_used_mib=wire.memory_mb_used,
    )


def _cpu(host: ComputeNode, info: Json | str) -> Cpu | None:
    if isinstance(info, str) or not info:
        return None
    if host.is_qemu:
        decoding.convert(info, _LibvirtCpuInfo)
    wire = decoding.convert(info, _CpuInfo)
    if wire == _CpuInfo():
        return None
    return Cpu(
        wire.arch, wire.vendor, wire.model, wire.features or frozenset()
    )


def services(nova: Nova, max_age_s: float = 0) -> tuple[Service, ...]:
    return nova.services.get(lambda: _services(nova), max_age_s)


def _services(nova: Nova, **filters: str) -> tuple[Service, ...]:
    params = {'binary': 'nova-compute', **filters}
    return tuple(
        Service(wire.host, wire.zone, cell_is_down=wire.status == 'UNKNOWN')
        for wire in nova.get('/os-services', _Services, params).services
    )


def check_cells(
    nova: Nova, *, may_be_recent: bool = False
) -> tuple[Service, ...]:
    """Return the compute services, or raise if a cell is down.

    Nova's lists of servers and migrations skip such a cell in silence, even
    for a single page. So they are read twice, with this check in between.
    An outage then either spoils only one of the reads, or is seen here.
    """
    found = services(nova, _RECENT_S if may_be_recent else 0)
    if failure := down_cell(found):
        raise ApiError(failure.reason)
    return found


def aggregates(nova: Nova) -> tuple[Aggregate, ...]:
    return tuple(
        Aggregate(wire.id, wire.uuid, wire.name, wire.hosts, wire.metadata)
        for wire in nova.get('/os-aggregates', _Aggregates).aggregates
    )
