"""The rule on moves that do not end."""

import datetime
import shlex
from collections.abc import Iterator

from osc_virtcheck import wording
from osc_virtcheck.audit.allocations import READS
from osc_virtcheck.audit.evidence import Evidence
from osc_virtcheck.audit.finding import Finding, Severity, or_passed
from osc_virtcheck.audit.rule import cloud_rule, given
from osc_virtcheck.audit.suspects import AllocationAudit
from osc_virtcheck.model.allocations import Consumer, Migration
from osc_virtcheck.model.nodes import ComputeNode

_STUCK_AFTER = datetime.timedelta(hours=2)
_FORGOTTEN_AFTER = datetime.timedelta(days=1)

_KINDS = {
    'live-migration': 'live migration',
    'migration': 'cold migration',
    'resize': 'resize',
    'evacuation': 'evacuation',
}
_MOVING = ('MIGRATING', 'RESIZE', 'REVERT_RESIZE')
# The statuses in which Nova lets a live migration be aborted.
_ABORTABLE = ('queued', 'preparing', 'running')


@cloud_rule('stuck-migration', READS)
def stuck_migration(evidence: Evidence) -> list[Finding]:
    """No migration, resize or evacuation has stopped half way.

    Until it ends, a move holds resources on both hosts. That is no leak:
    Nova needs both allocations to finish the move or to undo it.

    :warn: An open migration, or a server that is being moved, has not
        changed for two hours.
    :info: A resize or cold migration has awaited confirmation for a day.
    """
    audit = given(evidence.allocations)
    findings = [
        finding
        for consumer in audit.consumers
        if not consumer.server_changed
        for finding in _stuck(audit, consumer)
    ]
    return or_passed([*findings, *audit.unknowns()], 'No move is stuck.')


def _stuck(audit: AllocationAudit, consumer: Consumer) -> Iterator[Finding]:
    server = consumer.server
    moves = [m for m in consumer.moves if m.server_id == consumer.uuid]
    for move in moves:
        age = consumer.read_at - move.updated_at
        waits = move.awaits_confirmation
        if age >= (_FORGOTTEN_AFTER if waits else _STUCK_AFTER):
            yield Finding(
                Severity.INFO if waits else Severity.WARN,
                _describe(consumer, move, wording.duration(age)),
                _remedy(consumer, move),
                consumer.uuid,
                node=_host(audit, consumer),
            )
    unchanged_for = consumer.server_unchanged_for
    if moves or server is None or unchanged_for is None:
        return
    if server.status in _MOVING and unchanged_for >= _STUCK_AFTER:
        yield Finding(
            Severity.WARN,
            f'The server {server.label} has been {server.status} for '
            f'{wording.duration(unchanged_for)}, with no open migration.',
            _investigate(server.id),
            server.id,
            node=_host(audit, consumer),
        )


def _host(audit: AllocationAudit, consumer: Consumer) -> ComputeNode | None:
    """Return the server's host, or else an audited one that the move uses."""
    if consumer.server and (node := audit.node_of(consumer.server)):
        return node
    names = {n for m in consumer.migrations for n in (m.source, m.target)}
    return audit.first_named(names) or audit.first_node(
        allocation.root_uuid for allocation in consumer.allocations
    )


def _describe(consumer: Consumer, move: Migration, age: str) -> str:
    name = consumer.server.label if consumer.server else consumer.uuid
    route = f' from {move.source}' if move.source else ''
    route += f' to {move.target}' if move.target else ''
    state = (
        'awaited confirmation'
        if move.awaits_confirmation
        else f"been '{move.status}' without progress"
    )
    kind = _KINDS.get(move.kind or '', 'migration')
    return f'The {kind} of {name}{route} has {state} for {age}.'


def _remedy(consumer: Consumer, move: Migration) -> str:
    status = consumer.server.status if consumer.server else None
    server_id = shlex.quote(move.server_id)
    if move.awaits_confirmation and status == 'VERIFY_RESIZE':
        return f'If it works: openstack server resize confirm {server_id}'
    if move.status in _ABORTABLE and status == 'MIGRATING':
        return (
            'Leave its allocations alone, and abort it: openstack server '
            f'migration abort {server_id} {move.id}'
        )
    return _investigate(move.server_id)


def _investigate(server_id: str) -> str:
    return (
        'Leave its allocations alone until you know where the guest runs. '
        "Look for the move's request ID in both hosts' nova-compute logs: "
        f'openstack server event list --long {shlex.quote(server_id)}'
    )
