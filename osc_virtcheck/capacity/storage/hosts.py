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
            found[node] = _as_declared(node, declaration, evidence)
    return found


def _as_declared(
    node: ComputeNode, declaration: Declaration, evidence: Evidence
) -> Storage:
    signed = evidence.inferred[node.id]
    if seen := evidence.probed.get(node.id):
        backend, uses_files = seen.backend, seen.uses_files
    else:
        backend, uses_files = signed.backend, not declaration.is_shared
    return dataclasses.replace(
        signed,
        certainty=Certainty.DECLARED,
        pool=declaration.name if declaration.is_shared else None,
        backend=backend,
        uses_files=uses_files,
        rbd_pool=seen.rbd_pool if seen else None,
    )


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
        inferred |= signs.infer(nodes, used_gib)
        seen |= probed.observe(snapshot, nodes, inferred)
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
    better = {
        node: seen
        for node in nodes
        if (seen := evidence.probed.get(node.id)) and seen.is_known
    }
    declared_names = {}
    for declaration, its_nodes in members.items():
        for node in its_nodes:
            better[node] = _as_declared(node, declaration, evidence)
            if (seen := evidence.observed(node)) and seen.pool:
                declared_names[seen.pool] = declaration.name
    # What is better known of the hosts with like figures.
    others = collections.defaultdict(set)
    for node, storage in better.items():
        if storage.pool in declared_names:
            pool = declared_names[storage.pool]
            better[node] = storage = dataclasses.replace(storage, pool=pool)
        signed = evidence.inferred[node.id]
        others[_likeness(signed)].add(_with_figures(storage, signed))
    others.pop(None, None)

    providers, found = sharing.pools_by_node(snapshot, nodes, evidence), {}
    for node in nodes:
        signed, seen = evidence.inferred[node.id], evidence.probed.get(node.id)
        if node in better:
            found[node] = _with_figures(better[node], signed)
        elif node.id in providers:
            certainty, pool = providers[node.id]
            storage = _with_figures(seen or Storage(), signed)
            found[node] = dataclasses.replace(
                storage, certainty=certainty, pool=pool
            )
        else:
            storage = _like_others(signed, others[_likeness(signed)])
            found[node] = _with_backend(storage, seen) if seen else storage
    return found


def _likeness(signed: Storage) -> str | None:
    """Hosts with files agree in their size alone."""
    return signed.could_share if signed.uses_files else signed.same_figures


def _with_figures(storage: Storage, signed: Storage) -> Storage:
    return dataclasses.replace(
        storage,
        same_figures=signed.same_figures,
        could_share=signed.could_share,
    )


def _like_others(signed: Storage, others: set[Storage]) -> Storage:
    """Go by the hosts that report like figures, if more is known of them."""
    if signed.uses_files:
        if not any(other.pool for other in others):
            return signed
        # They are on NFS, or only seem to have files. So may this host.
        uses_files = all(other.uses_files for other in others)
        return _with_figures(Storage(uses_files=uses_files), signed)
    if not others:
        return signed
    if len({(other.pool, other.is_local) for other in others}) > 1:
        # These figures are seen on more than one storage, so prove nothing.
        return Storage(could_share=signed.could_share)
    if any(other.certainty is Certainty.DECLARED for other in others):
        # It may be forgotten, or on another pool of the same cluster.
        return _with_figures(Storage(), signed)
    other = min(others, key=lambda other: str(other.backend))
    return dataclasses.replace(other, certainty=Certainty.INFERRED)


def _with_backend(storage: Storage, seen: Storage) -> Storage:
    """Add a probe that saw the back end, and neither pool nor mount."""
    is_against = (storage.is_known or storage.uses_files) and (
        storage.uses_files != seen.uses_files
    )
    if is_against:
        return _with_figures(seen, storage)
    return dataclasses.replace(
        storage,
        backend=seen.backend,
        uses_files=seen.uses_files,
        rbd_pool=seen.rbd_pool,
    )


def _declared(storage: Storage) -> Storage:
    return dataclasses.replace(storage, certainty=Certainty.DECLARED)
