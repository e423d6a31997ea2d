"""Explain an allocation on a host whose list of servers lacks its consumer."""

from collections.abc import Iterable

from osc_virtcheck.model.allocations import Consumer, Migration
from osc_virtcheck.model.base import Fact, Unknown
from osc_virtcheck.model.nodes import Host


def migration_of(
    uuid: str, migrations: Iterable[Migration]
) -> Migration | None:
    """Return the open migration that is this consumer, or that moves it."""
    for migration in migrations:
        if not migration.is_evacuated and (
            uuid in (migration.uuid, migration.server_id)
        ):
            return migration
    return None


def describe_migration(migration: Migration) -> str:
    server = f'server {migration.server_id}'
    if migration.awaits_confirmation:
        return f'{server} is not gone yet; confirm or revert its migration'
    return f'{server} is moving to or from it; plan again when that ends'


def describe_consumer(
    uuid: str, consumer: Fact[Consumer], host: Host
) -> str | None:
    """Return why the host may have a guest, or None for a leak."""
    if isinstance(consumer, Unknown):
        return f'cannot tell what holds allocations on it: {consumer.reason}'
    if consumer.moves:
        return describe_migration(consumer.moves[0])
    server = consumer.server
    if server is None or server.status == 'DELETED':
        return None
    if server.is_on(host) or server.status == 'BUILD' or server.task_state:
        return (
            f'server {uuid} ({server.status}) has an allocation on it, and '
            'is not in the plan'
        )
    return None
