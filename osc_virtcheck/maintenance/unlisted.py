"""Allocations on a host whose consumer is not among the host's servers."""

from collections.abc import Iterable, Iterator, Sequence

from osc_virtcheck.model.allocations import Consumer, Migration
from osc_virtcheck.model.base import (
    NOT_ASKED,
    Fact,
    ReadError,
    Unknown,
    errors_of,
    known,
)
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.snapshot import Snapshot
from osc_virtcheck.scheduler.move import allocations


def consumers(snapshot: Snapshot, node: ComputeNode) -> list[str]:
    """Return the UUIDs with an allocation that are not its servers."""
    held = known(allocations.held_on(snapshot, node)) or {}
    return sorted(held.keys() - {s.id for s in snapshot.servers_on(node)})


def without_migration(
    snapshot: Snapshot, sources: Sequence[ComputeNode]
) -> list[str]:
    """Return the unlisted consumers that only a second read can explain."""
    uuids = {uuid for node in sources for uuid in consumers(snapshot, node)}
    return sorted(
        u
        for u in uuids - _guest_ids(snapshot, sources)
        if not _migration_of(snapshot, u)
    )


def reasons(
    snapshot: Snapshot, sources: Sequence[ComputeNode]
) -> Iterator[tuple[ComputeNode, dict[str, str | None]]]:
    """Yield why each consumer on a node may be a guest, or None for a leak."""
    ids = _guest_ids(snapshot, sources)
    for node in sources:
        found: dict[str, str | None] = {}
        for uuid in consumers(snapshot, node):
            migration = _migration_of(snapshot, uuid)
            if uuid in ids or (migration and migration.server_id in ids):
                continue
            consumer = snapshot.consumers.get(uuid, NOT_ASKED)
            found[uuid] = (
                _describe_migration(migration)
                if migration
                else _describe_consumer(uuid, consumer, node)
            )
        yield node, found


def errors(
    snapshot: Snapshot, sources: Sequence[ComputeNode]
) -> list[ReadError]:
    """Return why the sources may have guests that are not in their lists."""
    found: list[ReadError] = []
    for node, whys in reasons(snapshot, sources):
        name = node.hypervisor_hostname
        found += errors_of(name, allocations.held_on(snapshot, node))
        found += (ReadError(name, why) for why in whys.values() if why)
    return found


def why_not_empty(snapshot: Snapshot, node: ComputeNode) -> str | None:
    """Return why Placement does not confirm that a node has no other guest."""
    held = allocations.held_on(snapshot, node)
    if isinstance(held, Unknown):
        return f'cannot tell whether it is empty: {held.reason}'
    for uuid in consumers(snapshot, node):
        consumer = known(snapshot.consumers.get(uuid))
        if consumer and not consumer.is_novas:
            return (
                f'cannot tell whether it is empty: {uuid} has an allocation '
                'on it, and may belong to another service'
            )
    return None


def _guest_ids(snapshot: Snapshot, nodes: Iterable[ComputeNode]) -> set[str]:
    return {server.id for n in nodes for server in snapshot.servers_on(n)}


def _migration_of(snapshot: Snapshot, uuid: str) -> Migration | None:
    """Return the open migration that is this consumer, or that moves it."""
    for move in known(snapshot.migrations) or ():
        if not move.is_evacuated and uuid in (move.uuid, move.server_id):
            return move
    return None


def _describe_migration(migration: Migration) -> str:
    server = f'server {migration.server_id}'
    if migration.awaits_confirmation:
        return f'{server} is not gone yet; confirm or revert its migration'
    return f'{server} is moving to or from it; plan again when that ends'


def _describe_consumer(
    uuid: str, consumer: Fact[Consumer], node: ComputeNode
) -> str | None:
    """Return why the host may have a guest, or None for a leak."""
    if isinstance(consumer, Unknown):
        return f'cannot tell what holds allocations on it: {consumer.reason}'
    if consumer.moves:
        return _describe_migration(consumer.moves[0])
    server = consumer.server
    if server is None or server.status == 'DELETED':
        return None
    if server.is_on(node) or server.status == 'BUILD' or server.task_state:
        return (
            f'server {uuid} ({server.status}) has an allocation on it, and '
            'is not in the plan'
        )
    return None
