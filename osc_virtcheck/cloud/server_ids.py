"""Reads which servers there are, at a tenth of the cost of their details."""

from collections.abc import Mapping, Sequence

from osc_virtcheck.cloud import both_ends, servers
from osc_virtcheck.cloud.failures import ApiError, attempt, malformed
from osc_virtcheck.cloud.http import Params
from osc_virtcheck.cloud.nova import PAGE_SIZE, Json, Nova
from osc_virtcheck.facts.base import Fact, Unknown
from osc_virtcheck.facts.hosts import Host
from osc_virtcheck.workers import Workers

_EVERYONES: Params = {'all_tenants': 1, 'limit': PAGE_SIZE}


def placed(nova: Nova, workers: Workers) -> frozenset[str]:
    """Return the ID of every server that is on some hypervisor."""
    check_filters(nova)
    ids: set[str] = set()
    with workers.progress('Listing servers') as advance:

        def take(page: list[Json]) -> None:
            ids.update(_ids(page))
            advance(len(page))

        both_ends.read(
            workers,
            lambda order: _pages(nova, {'node': '.', **order}),
            take,
            PAGE_SIZE,
        )
    return frozenset(ids)


def by_host(
    nova: Nova, workers: Workers, hosts: Sequence[Host]
) -> Mapping[str, Fact[frozenset[str]]]:
    if isinstance(refusal := attempt(check_filters, nova), Unknown):
        return {host.id: refusal for host in hosts}
    found = workers.map(
        lambda host: attempt(_listed, nova, _filters(host)),
        hosts,
        "Listing hosts' servers",
    )
    return {host.id: ids for host, ids in zip(hosts, found, strict=True)}


def check_filters(nova: Nova) -> None:
    """Raise unless this login can search the servers of every project.

    Nova drops a filter that policy forbids, and does not say so.
    """
    params = {**_EVERYONES, 'limit': 1, 'host': 'no such host'}
    if nova.records('/servers', 'servers', params):
        raise ApiError(
            'Nova ignores the filters of this login (policy rule '
            'os_compute_api:servers:allow_all_filters, admin role by default)'
        )


def _filters(host: Host) -> Params:
    if host.is_qemu:
        return {'host': host.service_host}
    node = servers.pattern(host.hypervisor_hostname)
    return {'host': host.service_host, 'node': node}


def _listed(nova: Nova, filters: Params) -> frozenset[str]:
    return frozenset(
        key for page in _pages(nova, filters) for key in _ids(page)
    )


def _pages(nova: Nova, filters: Params) -> both_ends.Pages:
    return nova.pages('/servers', 'servers', {**_EVERYONES, **filters})


def _ids(page: list[Json]) -> list[str]:
    if not all(isinstance(record.get('id'), str) for record in page):
        raise malformed('Nova', 'a server has no ID')
    return [record['id'] for record in page]
