"""Change a snapshot as Nova and Placement would change their records."""

import collections
import itertools
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from typing import TypeVar

from msgspec.structs import replace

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
from osc_virtcheck.model.providers import Allocation, Provider
from osc_virtcheck.model.servers import Server
from osc_virtcheck.model.snapshot import Snapshot
from osc_virtcheck.scheduler.request import DISABLED_TRAIT

_T = TypeVar('_T')


def new_id(name: str) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_URL, f'what-if:{name}'))


def without_nodes(
    snapshot: Snapshot, nodes: Sequence[ComputeNode]
) -> Snapshot:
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
        providers=_each(
            snapshot.providers, lambda p: [p] * (p.root_uuid not in ids)
        ),
        services=_each(
            snapshot.services, lambda s: [s] * (s.host not in hosts)
        ),
        aggregates=_each(
            snapshot.aggregates,
            lambda a: [replace(a, service_hosts=a.service_hosts - hosts)],
        ),
    )


def with_servers(
    snapshot: Snapshot, placed: Iterable[tuple[Server, Candidate]]
) -> Snapshot:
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


def with_copies(snapshot: Snapshot, node: ComputeNode, count: int) -> Snapshot:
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

    def and_copies(members: frozenset[str]) -> frozenset[str]:
        return members.union(
            ids if node.id in members else (), hosts if host in members else ()
        )

    return replace(
        _with_nodes(snapshot, (*items(snapshot.nodes), *copies)),
        providers=_each(
            snapshot.providers,
            lambda p: [
                p,
                *(
                    _copy(p, c.service_host)
                    for c in copies
                    if p.root_uuid == node.id
                ),
            ],
        ),
        services=_each(
            snapshot.services,
            lambda s: [
                s,
                *(
                    Service(c.service_host, s.zone)
                    for c in copies
                    if s.host == host
                ),
            ],
        ),
        aggregates=_each(
            snapshot.aggregates,
            lambda a: [replace(a, service_hosts=and_copies(a.service_hosts))],
        ),
        sharing_providers=_each(
            snapshot.sharing_providers,
            lambda s: [
                replace(s, served_root_uuids=and_copies(s.served_root_uuids))
            ],
        ),
        aggregate_members={
            key: members
            if isinstance(members, Unknown)
            else and_copies(members)
            for key, members in snapshot.aggregate_members.items()
        },
    )


def with_ratio(
    snapshot: Snapshot, root_uuids: Set[str], name: str, ratio: float
) -> Snapshot:
    def changed(provider: Provider) -> Provider:
        inventories = provider.inventories
        if provider.root_uuid not in root_uuids:
            return provider
        if isinstance(inventories, Unknown):
            return replace(provider, usages=inventories)
        sizes = {i.resource_class: i.total - i.reserved for i in inventories}
        return replace(
            provider,
            inventories=tuple(
                replace(i, allocation_ratio=ratio)
                if i.resource_class == name
                else i
                for i in inventories
            ),
            usages=_each(
                provider.usages,
                lambda u: [
                    replace(u, capacity=int(sizes.get(name, 0) * ratio))
                    if u.resource_class == name
                    else u
                ],
            ),
        )

    return replace(
        snapshot, providers=_each(snapshot.providers, lambda p: [changed(p)])
    )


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
        usages=_each(provider.usages, lambda usage: [replace(usage, used=0)]),
        allocations=(),
    )


def _with_allocations(
    snapshot: Snapshot, deleted: Set[str], added: Mapping[str, Candidate]
) -> Snapshot:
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
        usages = _each(
            provider.usages,
            lambda u: [
                replace(u, used=u.used + more[provider.uuid, u.resource_class])
            ],
        )
        return replace(provider, usages=usages, allocations=held)

    return replace(
        snapshot,
        providers=_each(snapshot.providers, lambda p: [changed(p)]),
        sharing_providers=_each(
            snapshot.sharing_providers,
            lambda s: [replace(s, provider=changed(s.provider))],
        ),
    )


def _each(
    fact: Fact[tuple[_T, ...]], change: Callable[[_T], Iterable[_T]]
) -> Fact[tuple[_T, ...]]:
    """Put any number of records in the place of each, if the list is known."""
    if isinstance(fact, Unknown):
        return fact
    return tuple(itertools.chain.from_iterable(map(change, fact)))


def _with_nodes(snapshot: Snapshot, nodes: Iterable[ComputeNode]) -> Snapshot:
    listing = known(snapshot.nodes) or Listing()
    return replace(snapshot, nodes=Listing(tuple(nodes), listing.errors))


def _servers(
    snapshot: Snapshot, servers: Iterable[Server]
) -> Fact[Listing[Server]]:
    if isinstance(snapshot.servers, Failure):
        return snapshot.servers
    return Listing(
        tuple(servers), (known(snapshot.servers) or Listing()).errors
    )
