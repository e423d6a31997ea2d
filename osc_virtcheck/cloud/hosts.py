"""Reads hypervisors, compute services and aggregates from Nova."""

import http
import math
import time
from collections.abc import Iterable, Sequence

import msgspec

from osc_virtcheck.cloud.failures import ApiError
from osc_virtcheck.cloud.nova import (
    BASE_MICROVERSION,
    PAGE_SIZE,
    Json,
    Nova,
    parse_each,
)
from osc_virtcheck.facts import selection
from osc_virtcheck.facts.base import Listing
from osc_virtcheck.facts.hosts import Aggregate, Cpu, Host, Service
from osc_virtcheck.facts.selection import Match
from osc_virtcheck.workers import Workers

_DETAIL = '/os-hypervisors/detail'

# A shorter list is not worth reading from two places at once.
_SPLIT_FROM = 200

# Requests that arrive together often go to one process of Nova's, and take
# turns there. After this long that process is busy, and another one accepts.
_HEAD_START_S = 0.1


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
    memory_mb: int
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
    nova: Nova, workers: Workers, provider_uuids: Sequence[str]
) -> Listing[Host]:
    """Return every hypervisor.

    Nova spends milliseconds on each record, so a long list is read in two
    halves at once. Placement lists its providers in about Nova's order,
    and the middle one serves as the marker between the halves. That is a
    guess: if it is wrong the read takes longer, and loses nothing.
    """
    if len(provider_uuids) < _SPLIT_FROM or workers.count < 2:
        return _parse(nova, _chain(nova, PAGE_SIZE))

    half = len(provider_uuids) // 2
    middle = provider_uuids[half]
    # Pages that end just past the middle, even if it is a little off.
    reach = half + half // 100 + 1
    page_size = math.ceil(reach / math.ceil(reach / PAGE_SIZE))

    def second_half() -> list[Json] | None:
        time.sleep(_HEAD_START_S)
        try:
            return _chain(nova, PAGE_SIZE, after=middle)
        except ApiError as error:
            if error.status != http.HTTPStatus.BAD_REQUEST:
                raise
            return None

    first, second = workers.map(
        lambda read: read(),
        [lambda: _chain(nova, page_size, until=middle), second_half],
        'Reading hypervisors',
    )
    if second is None and any(r.get('id') == middle for r in first or ()):
        # The marker was refused, although the first half stopped at it.
        return _parse(nova, _chain(nova, PAGE_SIZE))
    return _parse(nova, [*(first or ()), *(second or ())])


def _chain(
    nova: Nova,
    page_size: int,
    after: str | None = None,
    until: str | None = None,
) -> list[Json]:
    records = []
    pages = nova.pages(
        _DETAIL, 'hypervisors', {'limit': page_size}, after=after
    )
    for page in pages:
        records += page
        if until and any(record.get('id') == until for record in page):
            break
    return records


def look_up(nova: Nova, name: str) -> Listing[Host] | None:
    """Return all that a name can mean, or None if only the full list tells."""
    records = []
    if selection.is_uuid(name):
        records = nova.record(f'/os-hypervisors/{name.lower()}', 'hypervisor')
    listing = _parse(nova, records or _search(nova, name))
    match, found = selection.match_hosts(listing.items, name)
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
        return bool(services(nova, host=name))
    except ApiError:
        return True


def _parse(nova: Nova, records: Iterable[Json]) -> Listing[Host]:
    has_figures = nova.microversion() == BASE_MICROVERSION
    parse = _host_with_figures if has_figures else _host
    listing = parse_each(records, parse, 'hypervisor_hostname')
    return Listing(selection.sorted_hosts(listing.items), listing.gaps)


def _host(record: Json) -> Host:
    wire = msgspec.convert(record, _Hypervisor)
    return Host(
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


def _host_with_figures(record: Json) -> Host:
    host, wire = _host(record), msgspec.convert(record, _Figures)
    return msgspec.structs.replace(
        host,
        cpu=_cpu(host, wire.cpu_info),
        vcpus=wire.vcpus,
        memory_mib=wire.memory_mb,
        disk_gib=wire.local_gb,
        disk_available_gib=wire.disk_available_least,
        server_count=wire.running_vms,
    )


def _cpu(host: Host, info: Json | str) -> Cpu | None:
    if isinstance(info, str) or not info:
        return None
    if host.is_qemu:
        msgspec.convert(info, _LibvirtCpuInfo)
    wire = msgspec.convert(info, _CpuInfo)
    if wire == _CpuInfo():
        return None
    return Cpu(
        wire.arch, wire.vendor, wire.model, wire.features or frozenset()
    )


def services(nova: Nova, **filters: str) -> tuple[Service, ...]:
    params = {'binary': 'nova-compute', **filters}
    return tuple(
        Service(wire.host, wire.zone, cell_is_down=wire.status == 'UNKNOWN')
        for wire in nova.get('/os-services', _Services, params).services
    )


def aggregates(nova: Nova) -> tuple[Aggregate, ...]:
    return tuple(
        Aggregate(wire.id, wire.uuid, wire.name, wire.hosts, wire.metadata)
        for wire in nova.get('/os-aggregates', _Aggregates).aggregates
    )
