"""Change a snapshot as Nova and Placement would change their records."""

import collections
import itertools
import uuid
from collections.abc import (
    Callable,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
    Set,
)
from typing import TypeVar

from msgspec.structs import asdict, replace

from osc_virtcheck.capacity.provider_tree import ResourceKey
from osc_virtcheck.maintenance.packing.candidates import Candidate
from osc_virtcheck.model.base import (
    Fact,
    Failure,
    Listing,
    Unknown,
    items,
    known,
)
from osc_virtcheck.model.nodes import ComputeNode, Service
from osc_virtcheck.model.providers import (
    Allocation,
    Inventory,
    Provider,
    Usage,
)
from osc_virtcheck.model.servers import Server
from osc_virtcheck.model.snapshot import Snapshot, WhatIfSnapshot
from osc_virtcheck.scheduler.request.request import DISABLED_TRAIT

_T = TypeVar('_T')
_Figures = TypeVar('_Figures', Inventory, Usage)


def new_id(name: str) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_URL, f'what-if:{name}'))


def unchanged(actual: Snapshot) -> WhatIfSnapshot:
    return WhatIfSnapshot(**asdict(actual), actual=actual)


def without_nodes(
    snapshot: WhatIfSnapshot, nodes: Sequence[ComputeNode]
) -> WhatIfSnapshot:
    """Their servers go with them."""
    ids = {node.id for node in nodes}
    gone = {
        server.id for node in nodes for server in snapshot.servers_on(node)
    }
    snapshot = _with_allocations(snapshot, gone, {})
    rest = tuple(node for node in items(snapshot.nodes) if node.id not in ids)
    hosts = {n.service_host for n in nodes} - {n.service_host for n in rest}
    return replace(
        _with_nodes(snapshot, rest),
        servers=_servers(
            snapshot, (s for s in items(snapshot.servers) if s.id not in gone)
        ),
        providers=_only(snapshot.providers, lambda p: p.root_uuid not in ids),
        services=_only(snapshot.services, lambda s: s.host not in hosts),
        aggregates=_each(
            snapshot.aggregates,
            lambda a: replace(a, service_hosts=a.service_hosts - hosts),
        ),
    )


def with_servers(
    snapshot: WhatIfSnapshot, placed: Iterable[tuple[Server, Candidate]]
) -> WhatIfSnapshot:
    """Add servers that are not in the snapshot, each on its candidate."""
    zones, servers, chosen = known(snapshot.zones) or {}, [], {}
    for server, candidate in placed:
        node = candidate.target.node
        chosen[server.id] = candidate
        servers.append(
            replace(
                server,
                service_host=node.service_host,
                hypervisor_hostname=node.hypervisor_hostname,
                zone=zones.get(node.service_host),
            )
        )
    counts = collections.Counter(
        each.target.node.id for each in chosen.values()
    )
    nodes = (
        node
        if node.server_count is None
        else replace(node, server_count=node.server_count + counts[node.id])
        for node in items(snapshot.nodes)
    )
    return replace(
        _with_nodes(_with_allocations(snapshot, set(), chosen), nodes),
        servers=_servers(snapshot, (*items(snapshot.servers), *servers)),
        # These would not show what the new guests take.
        probes={
            key: p for key, p in snapshot.probes.items() if key not in counts
        },
    )


def with_copies(
    snapshot: WhatIfSnapshot, node: ComputeNode, count: int
) -> WhatIfSnapshot:
    """Add empty nodes that are up and enabled, in the node's aggregates."""
    host = node.service_host
    taken = {each.service_host for each in items(snapshot.nodes)}
    names = (f'{host}-copy-{n}' for n in itertools.count(1))
    copies = [
        replace(
            node,
            id=new_id(name + node.id),
            hypervisor_hostname=name,
            service_host=name,
            state='up',
            status='enabled',
            host_ip=None,
            disabled_reason=None,
            server_count=0,
        )
        for name in itertools.islice(
            (n for n in names if n not in taken), count
        )
    ]
    ids, hosts = {c.id for c in copies}, {c.service_host for c in copies}

    def copy_provider(provider: Provider) -> Iterator[Provider]:
        if provider.root_uuid == node.id:
            yield from (_copy(provider, c.service_host) for c in copies)

    def copy_service(service: Service) -> Iterator[Service]:
        if service.host == host:
            yield from (Service(c.service_host, service.zone) for c in copies)

    def and_copies(members: frozenset[str]) -> frozenset[str]:
        return members.union(
            ids if node.id in members else (), hosts if host in members else ()
        )

    return replace(
        _with_nodes(snapshot, (*items(snapshot.nodes), *copies)),
        added_nodes=snapshot.added_nodes
        | dict.fromkeys(ids, snapshot.original(node).id),
        providers=_with_more(snapshot.providers, copy_provider),
        services=_with_more(snapshot.services, copy_service),
        aggregates=_each(
            snapshot.aggregates,
            lambda a: replace(a, service_hosts=and_copies(a.service_hosts)),
        ),
        sharing_providers=_each(
            snapshot.sharing_providers,
            lambda s: replace(
                s, served_root_uuids=and_copies(s.served_root_uuids)
            ),
        ),
        aggregate_members={
            key: members
            if isinstance(members, Unknown)
            else and_copies(members)
            for key, members in snapshot.aggregate_members.items()
        },
    )


def with_ratio(
    snapshot: WhatIfSnapshot, root_uuids: Set[str], name: str, ratio: float
) -> WhatIfSnapshot:
    def changed(provider: Provider) -> Provider:
        inventories = provider.inventories
        if provider.root_uuid not in root_uuids:
            return provider
        if isinstance(inventories, Unknown):
            return replace(provider, usages=inventories)
        sizes = {i.resource_class: i.total - i.reserved for i in inventories}
        capacity = int(sizes.get(name, 0) * ratio)

        def figures_for(record: _Figures, **changes: float) -> _Figures:
            is_meant = record.resource_class == name
            return replace(record, **changes) if is_meant else record

        return replace(
            provider,
            inventories=_each(
                inventories, lambda i: figures_for(i, allocation_ratio=ratio)
            ),
            usages=_each(
                provider.usages, lambda u: figures_for(u, capacity=capacity)
            ),
        )

    return replace(snapshot, providers=_each(snapshot.providers, changed))


def _copy(provider: Provider, host: str) -> Provider:
    traits, parent = provider.traits, provider.parent_uuid
    return replace(
        provider,
        uuid=new_id(host + provider.uuid),
        name=host if provider.is_root else f'{host} {provider.name}',
        root_uuid=new_id(host + provider.root_uuid),
        parent_uuid=parent and new_id(host + parent),
        traits=traits
        if isinstance(traits, Unknown)
        else traits - {DISABLED_TRAIT},
        usages=_each(provider.usages, lambda usage: replace(usage, used=0)),
        allocations=(),
    )


def _with_allocations(
    snapshot: WhatIfSnapshot, deleted: Set[str], added: Mapping[str, Candidate]
) -> WhatIfSnapshot:
    """Both go by the consumer's UUID."""
    more: collections.Counter[ResourceKey] = collections.Counter()
    new: dict[str, dict[str, dict[str, int]]] = collections.defaultdict(dict)
    for consumer, candidate in added.items():
        for resource, amount in candidate.allocation.items():
            key, name = resource.provider.uuid, resource.resource_class
            new[key].setdefault(consumer, {})[name] = amount
            more[key, name] += amount
    for provider in known(snapshot.providers) or ():
        for held in known(provider.allocations) or ():
            if held.consumer_uuid in deleted:
                more.subtract(
                    {(provider.uuid, c): n for c, n in held.amounts.items()}
                )

    def changed(provider: Provider) -> Provider:
        held = provider.allocations
        if not isinstance(held, Unknown):
            held = (
                *(each for each in held if each.consumer_uuid not in deleted),
                *itertools.starmap(Allocation, new[provider.uuid].items()),
            )
        key = provider.uuid
        usages = _each(
            provider.usages,
            lambda u: replace(u, used=u.used + more[key, u.resource_class]),
        )
        return replace(provider, usages=usages, allocations=held)

    return replace(
        snapshot,
        providers=_each(snapshot.providers, changed),
        sharing_providers=_each(
            snapshot.sharing_providers,
            lambda s: replace(s, provider=changed(s.provider)),
        ),
    )


def _each(
    fact: Fact[tuple[_T, ...]], change: Callable[[_T], _T]
) -> Fact[tuple[_T, ...]]:
    return fact if isinstance(fact, Unknown) else tuple(map(change, fact))


def _only(
    fact: Fact[tuple[_T, ...]], keep: Callable[[_T], bool]
) -> Fact[tuple[_T, ...]]:
    return fact if isinstance(fact, Unknown) else tuple(filter(keep, fact))


def _with_more(
    fact: Fact[tuple[_T, ...]], more: Callable[[_T], Iterable[_T]]
) -> Fact[tuple[_T, ...]]:
    """Add any number of records after each."""
    if isinstance(fact, Unknown):
        return fact
    return tuple(new for old in fact for new in (old, *more(old)))


def _with_nodes(
    snapshot: WhatIfSnapshot, nodes: Iterable[ComputeNode]
) -> WhatIfSnapshot:
    listing = known(snapshot.nodes) or Listing()
    return replace(snapshot, nodes=Listing(tuple(nodes), listing.errors))


def _servers(
    snapshot: WhatIfSnapshot, servers: Iterable[Server]
) -> Fact[Listing[Server]]:
    if isinstance(snapshot.servers, Failure):
        return snapshot.servers
    return Listing(
        tuple(servers), (known(snapshot.servers) or Listing()).errors
    )
