"""Reads which servers there are, at a tenth of the cost of their details.

Nova's lists skip a cell that does not answer, and do not say so. Each is
therefore read twice: see ``nodes.check_cells``.
"""

from collections.abc import Mapping, Sequence

from osc_virtcheck.collect import nodes, servers
from osc_virtcheck.collect.failures import ApiError, attempt
from osc_virtcheck.collect.http import Params
from osc_virtcheck.collect.nova import PAGE_SIZE, Nova
from osc_virtcheck.collect.workers import Workers
from osc_virtcheck.model.base import Fact, Unknown
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.servers import IDLE_STATUSES, ServerIndex

EVERYONES: Params = {'all_tenants': 1, 'limit': PAGE_SIZE}


def placed(nova: Nova, workers: Workers) -> frozenset[str]:
    """Return the ID of every server that is on some hypervisor."""
    check_filters(nova)
    params = {**EVERYONES, 'node': '.'}
    with workers.progress('Listing servers') as advance:
        first = servers.list_ids(nova, params, advance)
        nodes.check_cells(nova)
        return frozenset(first).union(servers.list_ids(nova, params, advance))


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
