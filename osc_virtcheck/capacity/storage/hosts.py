"""Each host's storage, from the best evidence that there is."""

import collections
import dataclasses
from collections.abc import Mapping, Sequence

from osc_virtcheck.capacity.storage import (
    contradictions,
    probed,
    sharing,
    signs,
)
from osc_virtcheck.capacity.storage.contradictions import Evidence
from osc_virtcheck.capacity.storage.record import Storage
from osc_virtcheck.model import pools
from osc_virtcheck.model.answer import Certainty
from osc_virtcheck.model.base import items, known
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.pools import Declaration, PoolOptions
from osc_virtcheck.model.providers import DISK
from osc_virtcheck.model.snapshot import Part, Snapshot, WhatIfSnapshot


def storage_by_node(
    snapshot: Snapshot, nodes: Sequence[ComputeNode], options: PoolOptions
) -> dict[ComputeNode, Storage]:
    """Return the storage of these nodes, and of all that could share it.

    Bare-metal nodes are left out. Raises ``CannotAnswer`` if the evidence
    contradicts what is declared of one of these nodes.
    """
    if isinstance(snapshot, WhatIfSnapshot):
        return _before_what_if(snapshot, nodes, options)
    by_size = pools.with_peers(snapshot, nodes, options)
    peers = [node for group in by_size for node in group]
    evidence = _evidence(snapshot, by_size)
    declared = pools.declarations(snapshot, options)
    members = collections.defaultdict(list)
    for node in peers:
        if declaration := declared.get(node.service_host):
            members[declaration].append(node)
    _check_declarations(nodes, members, evidence, options)

    found = _undeclared(snapshot, peers, members, evidence)
    for node, storage in found.items():
        if options.none and not storage.is_known:
            found[node] = dataclasses.replace(
                storage, certainty=Certainty.DECLARED
            )
    for declaration, its_nodes in members.items():
        for node in its_nodes:
            found[node] = _as_declared(node, declaration, evidence)
    return found


def _as_declared(
    node: ComputeNode, declaration: Declaration, evidence: Evidence
) -> Storage:
    inferred = evidence.inferred[node.id]
    if seen := evidence.probed.get(node.id):
        backend, uses_files = seen.backend, seen.uses_files
    else:
        backend, uses_files = inferred.backend, not declaration.is_shared
    return dataclasses.replace(
        inferred,
        certainty=Certainty.DECLARED,
        pool=declaration.name if declaration.is_shared else None,
        backend=backend,
        uses_files=uses_files,
        rbd_pool=seen.rbd_pool if seen else None,
    )


def _before_what_if(
    snapshot: WhatIfSnapshot,
    nodes: Sequence[ComputeNode],
    options: PoolOptions,
) -> dict[ComputeNode, Storage]:
    """Use the real figures, since changed use would mislead ``signs``."""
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
    used = {}
    for nodes in by_size:
        for node in nodes:
            if (amount := used_gib(snapshot, node)) is not None:
                used[node.id] = amount
        inferred |= signs.infer(nodes, used)
        seen |= probed.observe(snapshot, nodes, inferred)
    return Evidence(seen, inferred, used)


def used_gib(snapshot: Snapshot, node: ComputeNode) -> int | None:
    """Return the disk that is allocated on a node, if it has any to give."""
    tree = known(snapshot.tree(node.id, Part.USAGES)) or ()
    usages = (each for p in tree for each in known(p.usages) or ())
    amounts = [each.used for each in usages if each.resource_class == DISK]
    return sum(amounts) if amounts else None


def _check_declarations(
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
    confirmed = {
        node: seen
        for node in nodes
        if (seen := evidence.probed.get(node.id)) and seen.is_known
    }
    declared_names = {}
    for declaration, its_nodes in members.items():
        for node in its_nodes:
            confirmed[node] = _as_declared(node, declaration, evidence)
            if (seen := evidence.observed(node)) and seen.pool:
                declared_names[seen.pool] = declaration.name
    # The probed or declared storage of the hosts with similar figures.
    peers = collections.defaultdict(set)
    for node, storage in confirmed.items():
        if storage.pool in declared_names:
            pool = declared_names[storage.pool]
            confirmed[node] = storage = dataclasses.replace(storage, pool=pool)
        inferred = evidence.inferred[node.id]
        peers[_peer_key(inferred)].add(_with_groups(storage, inferred))
    peers.pop(None, None)

    providers, found = sharing.pools_by_node(snapshot, nodes, evidence), {}
    for node in nodes:
        inferred = evidence.inferred[node.id]
        seen = evidence.probed.get(node.id)
        if node in confirmed:
            found[node] = _with_groups(confirmed[node], inferred)
        elif node.id in providers:
            certainty, pool = providers[node.id]
            storage = _with_groups(seen or Storage(), inferred)
            found[node] = dataclasses.replace(
                storage, certainty=certainty, pool=pool
            )
        else:
            storage = _infer_from_peers(inferred, peers[_peer_key(inferred)])
            found[node] = _with_backend(storage, seen) if seen else storage
    return found


def _peer_key(inferred: Storage) -> str | None:
    """Group hosts with files by size, and others by available space too."""
    return (
        inferred.could_share if inferred.uses_files else inferred.same_figures
    )


def _with_groups(storage: Storage, inferred: Storage) -> Storage:
    return dataclasses.replace(
        storage,
        same_figures=inferred.same_figures,
        could_share=inferred.could_share,
    )


def _infer_from_peers(inferred: Storage, peers: set[Storage]) -> Storage:
    """Copy from probed or declared hosts that report similar figures."""
    if inferred.uses_files:
        if not any(peer.pool for peer in peers):
            return inferred
        # A peer has a pool, such as NFS. This host may be on it too.
        uses_files = all(peer.uses_files for peer in peers)
        return _with_groups(Storage(uses_files=uses_files), inferred)
    if not peers:
        return inferred
    if len({(peer.pool, peer.is_local) for peer in peers}) > 1:
        # These figures are seen on more than one storage, so prove nothing.
        return Storage(could_share=inferred.could_share)
    if any(peer.certainty is Certainty.DECLARED for peer in peers):
        # The declaration may have missed it, or it may be on another pool.
        return _with_groups(Storage(), inferred)
    peer = min(peers, key=lambda peer: str(peer.backend))
    return dataclasses.replace(peer, certainty=Certainty.INFERRED)


def _with_backend(storage: Storage, seen: Storage) -> Storage:
    """Add the back end from a probe that saw no pool and no mount."""
    is_contradicted = (storage.is_known or storage.uses_files) and (
        storage.uses_files != seen.uses_files
    )
    if is_contradicted:
        return _with_groups(seen, storage)
    return dataclasses.replace(
        storage,
        backend=seen.backend,
        uses_files=seen.uses_files,
        rbd_pool=seen.rbd_pool,
    )
