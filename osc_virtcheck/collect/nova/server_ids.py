"""Reads which servers there are, at a tenth of the cost of their details.

Nova's lists skip a cell that does not answer, and do not say so. They are
therefore read twice: see ``nodes.check_cells``.
"""

from collections.abc import Collection, Mapping, Sequence

from osc_virtcheck.collect.http import paging
from osc_virtcheck.collect.http.api import Params
from osc_virtcheck.collect.http.failures import ApiError, attempt
from osc_virtcheck.collect.nova import nodes, servers
from osc_virtcheck.collect.nova.client import PAGE_SIZE, Json, Nova
from osc_virtcheck.collect.nova.servers import EVERYONES
from osc_virtcheck.model.base import Fact, Unknown
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.servers import IDLE_STATUSES, ServerIndex
from osc_virtcheck.workers import Workers


def placed(
    nova: Nova, workers: Workers, consumers: Collection[str]
) -> frozenset[str]:
    """Return the ID of every server that is on some hypervisor.

    This list is read once. What it skips leaves a node with fewer servers than
    Nova counts, and the audit then reads that node's own list.
    """
    check_filters(nova)
    params = {**EVERYONES, 'node': '.', 'sort_key': 'uuid', 'sort_dir': 'asc'}
    # Nearly all consumers are servers. One page reaches from one to the next.
    step = PAGE_SIZE * 98 // 100
    found: set[str] = set()
    with workers.progress('Listing servers') as advance:

        def take(page: list[Json]) -> None:
            found.update(servers.ids_of(page))
            advance(len(page))

        paging.in_parts(
            workers,
            lambda after: nova.pages(
                '/servers', 'servers', params, after=after
            ),
            sorted(consumers)[step::step],
            take,
        )
    nodes.check_cells(nova)
    return frozenset(found)


def index(
    nova: Nova, workers: Workers, project_ids: Sequence[str]
) -> ServerIndex:
    lists: list[Params] = [
        *({**EVERYONES, 'project_id': key} for key in project_ids),
        *({**EVERYONES, 'status': status} for status in IDLE_STATUSES),
    ]
    found: list[frozenset[str]] = [frozenset()] * len(lists)
    for check in (check_filters, nodes.check_cells):
        check(nova)
        read = workers.map(
            lambda params: servers.list_ids(nova, params),
            lists,
            "Listing projects' servers",
        )
        found = [
            ids.union(more) for ids, more in zip(found, read, strict=True)
        ]
    return ServerIndex(
        dict(zip(project_ids, found, strict=False)),
        frozenset().union(*found[len(project_ids) :]),
    )


def by_node(
    nova: Nova, workers: Workers, hosts: Sequence[ComputeNode]
) -> Mapping[str, Fact[frozenset[str]]]:
    def add(
        node: ComputeNode, earlier: Fact[frozenset[str]]
    ) -> Fact[frozenset[str]]:
        if isinstance(earlier, Unknown):
            return earlier
        ids = attempt(servers.list_ids, nova, _filters(node))
        return ids if isinstance(ids, Unknown) else earlier.union(ids)

    found: list[Fact[frozenset[str]]] = [frozenset()] * len(hosts)
    for check in (check_filters, nodes.check_cells) if hosts else ():
        if isinstance(refusal := attempt(check, nova), Unknown):
            return {node.id: refusal for node in hosts}
        found = workers.map(
            lambda pair: add(*pair),
            list(zip(hosts, found, strict=True)),
            "Listing hosts' servers",
        )
    return {node.id: ids for node, ids in zip(hosts, found, strict=True)}


def check_filters(nova: Nova) -> None:
    """Raise unless this login can search the servers of every project.

    Nova drops a filter that policy forbids, and does not say so.
    """
    params = {**EVERYONES, 'limit': 1, 'host': 'no such host'}
    if nova.records('/servers', 'servers', params):
        raise ApiError(
            'Nova ignores the filters of this login (policy rule '
            'os_compute_api:servers:allow_all_filters, admin role by default)'
        )


def _filters(host: ComputeNode) -> Params:
    params = {**EVERYONES, 'host': host.service_host}
    if host.is_qemu:
        return params
    return {**params, 'node': servers.pattern(host.hypervisor_hostname)}
