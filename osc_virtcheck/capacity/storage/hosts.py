"""Each host's storage, from the best evidence that there is."""

import collections
import dataclasses
from collections.abc import Mapping, Sequence

from osc_virtcheck.capacity.storage import contradictions, probed, signs
from osc_virtcheck.capacity.storage.contradictions import Evidence
from osc_virtcheck.capacity.storage.record import Storage
from osc_virtcheck.model import pools
from osc_virtcheck.model.answer import Certainty
from osc_virtcheck.model.base import items, known
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.pools import Declaration, PoolOptions
from osc_virtcheck.model.providers import DISK, Provider
from osc_virtcheck.model.snapshot import Need, Snapshot, WhatIfSnapshot


def storage_by_node(
    snapshot: Snapshot, nodes: Sequence[ComputeNode], options: PoolOptions
) -> dict[ComputeNode, Storage]:
    """Return the storage of these nodes, and of all that could share it.

    Bare-metal nodes are left out. Raises ``CannotAnswer`` if the evidence
    contradicts what is declared of one of these nodes.
    """
    if isinstance(snapshot, WhatIfSnapshot):
        return _as_before(snapshot, nodes, options)
    by_size = pools.with_peers(snapshot, nodes, options)
    peers = [node for group in by_size for node in group]
    evidence = _evidence(snapshot, by_size)
    declared = pools.declarations(snapshot, options)
    members = collections.defaultdict(list)
    for node in peers:
        if declaration := declared.get(node.service_host):
            members[declaration].append(node)
    _check(nodes, members, evidence, options)

    found = _undeclared(snapshot, peers, members, evidence)
    if options.none:
        found = {
            node: storage if storage.is_known else _declared(storage)
            for node, storage in found.items()
        }
    for declaration, its_nodes in members.items():
        for node in its_nodes:
            seen = evidence.probed.get(node.id, Storage())
            found[node] = Storage(
                Certainty.DECLARED,
                declaration.name if declaration.is_shared else None,
                seen.backend,
                seen.uses_files if seen.backend else not declaration.is_shared,
                evidence.inferred[node.id].same_figures,
            )
    return found


def _as_before(
    snapshot: WhatIfSnapshot,
    nodes: Sequence[ComputeNode],
    options: PoolOptions,
) -> dict[ComputeNode, Storage]:
    """A what-if changes the hosts' use, and so would change the signs."""
    found = storage_by_node(
        snapshot.actual, [snapshot.original(node) for node in nodes], options
    )
    return {
        node: storage
        for node in items(snapshot.nodes)
        if (storage := found.get(snapshot.original(node)))
    }


def _evidence(
    snapshot: Snapshot, by_size: Sequence[Sequence[ComputeNode]]
) -> Evidence:
    seen: dict[str, Storage] = {}
    inferred: dict[str, Storage] = {}
    used_gib = {}
    for nodes in by_size:
        for node in nodes:
            tree = known(snapshot.tree(node.id, Need.USAGES)) or ()
            if amounts := [n for p in tree for n in _used_gib(p)]:
                used_gib[node.id] = sum(amounts)
        seen |= probed.observe(snapshot, nodes)
        inferred |= signs.infer(nodes, used_gib)
    return Evidence(seen, inferred, used_gib)


def _used_gib(provider: Provider) -> list[int]:
    usages = known(provider.usages) or ()
    return [each.used for each in usages if each.resource_class == DISK]


def _check(
    nodes: Sequence[ComputeNode],
    members: Mapping[Declaration, Sequence[ComputeNode]],
    evidence: Evidence,
    options: PoolOptions,
) -> None:
    asked = [node for node in nodes if node.id in evidence.inferred]
    if options.none:
        contradictions.check_no_pools(asked, evidence)
    hosts = {node.service_host for node in asked}
    contradictions.check(
        {
            declaration: [
                node
                for node in its_nodes
                if declaration.is_shared or node.service_host in hosts
            ]
            for declaration, its_nodes in members.items()
            if declaration.service_hosts & hosts
        },
        evidence,
    )


def _undeclared(
    snapshot: Snapshot,
    nodes: Sequence[ComputeNode],
    members: Mapping[Declaration, Sequence[ComputeNode]],
    evidence: Evidence,
) -> dict[ComputeNode, Storage]:
    """Return each node's storage as if nothing were declared of that node."""
    declared_names = {}
    # By ``same_figures``: what probes saw there, and None for a declaration.
    others: dict[str | None, set[Storage | None]] = collections.defaultdict(
        set
    )
    for node in nodes:
        if (seen := evidence.probed.get(node.id)) and seen.is_known:
            others[evidence.inferred[node.id].same_figures].add(seen)
    for declaration, its_nodes in members.items():
        for node in its_nodes:
            others[evidence.inferred[node.id].same_figures].add(None)
            if (seen := evidence.observed(node)) and seen.pool:
                declared_names[seen.pool] = declaration.name
    others.pop(None, None)

    sharing, found = _sharing_providers(snapshot), {}
    for node in nodes:
        signed, seen = evidence.inferred[node.id], evidence.probed.get(node.id)
        if seen and seen.is_known:
            pool = declared_names.get(seen.pool or '', seen.pool)
            storage = dataclasses.replace(seen, pool=pool)
        elif node.id in sharing and node.id not in evidence.used_gib:
            storage = Storage(Certainty.OBSERVED, sharing[node.id])
        elif seen and not signed.pool:
            storage = seen
        else:
            storage = _like_others(signed, others[signed.same_figures])
        found[node] = dataclasses.replace(
            storage, same_figures=signed.same_figures
        )
    return found


def _like_others(inferred: Storage, others: set[Storage | None]) -> Storage:
    """Go by the hosts that report the same figures, if more is known of them.

    A host that a declaration leaves out may be forgotten, or on another pool
    of the same cluster.
    """
    if not others:
        return inferred
    other = next(iter(others))
    if len(others) > 1 or other is None:
        return Storage()
    return dataclasses.replace(other, certainty=Certainty.INFERRED)


def _declared(storage: Storage) -> Storage:
    return dataclasses.replace(storage, certainty=Certainty.DECLARED)


def _sharing_providers(snapshot: Snapshot) -> dict[str, str]:
    """Return by node ID the names of the providers of its disks."""
    names = collections.defaultdict(list)
    for each in known(snapshot.sharing_providers) or ():
        if _used_gib(each.provider):
            for uuid in each.served_root_uuids:
                names[uuid].append(each.provider.name)
    return {key: ', '.join(sorted(some)) for key, some in names.items()}
