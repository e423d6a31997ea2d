"""Rules on who holds what in Placement."""

import collections
import datetime
import shlex
from collections.abc import Callable, Iterable, Sequence

from osc_virtcheck import wording
from osc_virtcheck.accel import remedies
from osc_virtcheck.audit.allocation_rule import Inquiry, or_passed
from osc_virtcheck.audit.finding import Finding, Severity
from osc_virtcheck.audit.rule import Evidence, Need, cloud_rule, given
from osc_virtcheck.audit.suspects import HOST_CLASSES
from osc_virtcheck.capacity import capacity
from osc_virtcheck.model.allocations import Consumer, Holding
from osc_virtcheck.model.base import known
from osc_virtcheck.model.servers import Server

_NOVA_CLASSES = HOST_CLASSES | {'DISK_GB', 'VGPU'}
# Nova sets no consumer type yet. These are the ones meant for it.
_NOVA_KINDS = (None, 'INSTANCE', 'MIGRATION')
# Statuses in which an allocation need not be where the server is.
_UNSETTLED = ('BUILD', 'VERIFY_RESIZE', 'SOFT_DELETED', 'DELETED')
# nova-compute marks a server as deleted and then waits for its resource
# tracker's lock, which a busy host holds for long, to free the allocation.
_FREED_WITHIN = datetime.timedelta(minutes=10)

# From 1.28 on, Placement refuses a write that races with one of Nova's.
_ALLOCATION = (
    'openstack --os-placement-api-version 1.28 resource provider allocation'
)


@cloud_rule('leaked-allocation', Need.CONSUMERS)
def leaked_allocation(evidence: Evidence) -> list[Finding]:
    """Each allocation on a compute node is a server's or a migration's.

    Placement counts a leaked allocation as used, so the scheduler turns
    servers away from a host that has room.

    :fail: The consumer is a server that was deleted ten minutes ago or more,
        or is neither a server nor an open migration.
    :warn: Nova has no record of the consumer, but it may be someone else's:
        the cloud runs Zun, or Nova does not list the hypervisor either.
    """
    return _judge_each(evidence, _leak, 'No allocation is leaked.')


@cloud_rule('misplaced-allocation', Need.CONSUMERS)
def misplaced_allocation(evidence: Evidence) -> list[Finding]:
    """No server holds resources on a host that it is not on.

    A move that fails half way can leave the allocation behind. One host
    then seems fuller than it is, and the other may be overfilled.

    :fail: A server at rest holds resources on another compute node, and no
        open migration or evacuation explains it.
    """
    return _judge_each(evidence, _misplaced, 'No allocation is misplaced.')


@cloud_rule('missing-allocation', Need.CONSUMERS)
def missing_allocation(evidence: Evidence) -> list[Finding]:
    """Each server on a host has an allocation.

    Without one the scheduler gives the server's resources away again, and
    Nova refuses to migrate or resize it.

    :fail: A server at rest on a host holds nothing on any compute node.
    """
    return _judge_each(evidence, _missing, 'No allocation is missing.')


def _judge_each(
    evidence: Evidence,
    judge: Callable[[Inquiry, Consumer], Finding | None],
    all_is_well: str,
) -> list[Finding]:
    inquiry = given(evidence.inquiry)
    findings = [judge(inquiry, consumer) for consumer in inquiry.consumers]
    return or_passed([*findings, *inquiry.unknowns()], all_is_well)


def _leak(inquiry: Inquiry, consumer: Consumer) -> Finding | None:
    server = consumer.server
    held = [
        holding
        for holding in _unshared(inquiry, consumer)
        if holding.root_uuid in inquiry.ledger.trees
    ]
    if not held or consumer.server_changed or consumer.moves:
        return None
    host = inquiry.first_host(holding.root_uuid for holding in held)
    severity = Severity.FAIL
    remedy = f'{_ALLOCATION} delete {shlex.quote(consumer.uuid)}'
    if server is not None:
        age = consumer.server_unchanged_for
        if server.status != 'DELETED' or age is None or age < _FREED_WITHIN:
            return None
        text = f'The deleted server {server.label} holds {_told(held)}.'
    elif consumer.kind in _NOVA_KINDS and any(
        _is_novas(inquiry, holding) for holding in held
    ):
        text = (
            'A consumer that is no server and no open migration holds '
            f'{_told(held)}.'
        )
        if inquiry.cloud_has_zun or host is None:
            other = 'a Zun container' if host else "another Nova's server"
            severity = Severity.WARN
            remedy = f'Make sure that it is not {other}. Then: {remedy}'
    else:
        return None
    return Finding(severity, text, remedy, consumer.uuid, host=host)


def _is_novas(inquiry: Inquiry, holding: Holding) -> bool:
    """Whether a holding is of the kind that a server or migration has."""
    if not _NOVA_CLASSES.isdisjoint(holding.amounts):
        return True
    # A bare-metal node has a custom class and nothing else.
    tree = known(inquiry.ledger.trees[holding.root_uuid]) or ()
    return holding.provider_uuid == holding.root_uuid and not any(
        usage.resource_class in HOST_CLASSES
        for provider in tree
        for usage in known(provider.usages) or ()
    )


def _misplaced(inquiry: Inquiry, consumer: Consumer) -> Finding | None:
    server = _at_rest(consumer)
    if server is None:
        return None
    at_home, elsewhere = _split(inquiry, consumer, server)
    left = {m.source for m in consumer.migrations if m.is_evacuated}
    strays = [
        holding
        for holding in elsewhere
        # Its nova-compute releases this when it next starts, if there is one.
        if not (left & {holding.root_name, None})
        or (inquiry.is_whole_cloud and holding.root_uuid not in inquiry.hosts)
    ]
    host = inquiry.first_host(holding.root_uuid for holding in strays)
    host = host or inquiry.host_of(server)
    if not strays or not (host or inquiry.is_whole_cloud):
        return None

    place = server.hypervisor_hostname or f'no host ({server.status})'
    text = f'The server {server.label} is on {place}, but'
    if at_home or server.service_host is None:
        text += f' {"also " if at_home else ""}holds {_told(strays)}.'
        options = [w for h in strays for w in ('--provider', h.provider_uuid)]
        remedy = f'{_ALLOCATION} unset {shlex.join([*options, server.id])}'
    else:
        text += f' holds nothing there and {_told(strays)}.'
        remedy = _heal(consumer, server)
    return Finding(Severity.FAIL, text, remedy, server.id, host=host)


def _missing(inquiry: Inquiry, consumer: Consumer) -> Finding | None:
    server = _at_rest(consumer)
    if server is None or server.service_host is None:
        return None
    host = inquiry.host_of(server)
    at_home, elsewhere = _split(inquiry, consumer, server)
    if at_home or not (host or inquiry.is_whole_cloud):
        return None
    if elsewhere and _misplaced(inquiry, consumer):
        return None
    return Finding(
        Severity.FAIL,
        f'The server {server.label} is on {server.hypervisor_hostname}, but '
        'holds no allocation there.',
        _heal(consumer, server),
        server.id,
        host=host,
    )


def _at_rest(consumer: Consumer) -> Server | None:
    """Return the server, unless anything is happening to it."""
    server = consumer.server
    if (
        server is None
        or consumer.server_changed
        or server.task_state
        or server.status in _UNSETTLED
        or consumer.moves
    ):
        return None
    return server


def _unshared(inquiry: Inquiry, consumer: Consumer) -> list[Holding]:
    shared = inquiry.ledger.sharing_uuids
    return [h for h in consumer.holdings if h.provider_uuid not in shared]


def _split(
    inquiry: Inquiry, consumer: Consumer, server: Server
) -> tuple[list[Holding], list[Holding]]:
    """Return the holdings on the server's host, and on other compute nodes."""
    host = inquiry.host_of(server)
    holdings = _unshared(inquiry, consumer)
    compute_nodes = {
        holding.root_uuid
        for holding in holdings
        if holding.root_uuid in inquiry.ledger.trees
        or not HOST_CLASSES.isdisjoint(holding.amounts)
        # Nova names a bare-metal node's provider by its UUID.
        or holding.root_name == holding.root_uuid
    }
    at_home, elsewhere = [], []
    for holding in holdings:
        if holding.root_name == server.hypervisor_hostname or (
            host and holding.root_uuid == host.id
        ):
            at_home.append(holding)
        elif holding.root_uuid in compute_nodes:
            elsewhere.append(holding)
    return at_home, elsewhere


def _heal(consumer: Consumer, server: Server) -> str:
    """Return the way to give a server the allocation that it should have."""
    specs = (server.flavor and server.flavor.extra_specs) or {}
    has_devices = any(
        key.endswith(':VGPU') or key == 'accel:device_profile' for key in specs
    )
    # heal_allocations puts a flavor's resources on the root, and no others.
    if has_devices or not all(
        holding.provider_uuid == holding.root_uuid
        and not HOST_CLASSES.isdisjoint(holding.amounts)
        for holding in consumer.holdings
    ):
        return (
            'nova-manage cannot heal a server with devices, pools or ports of '
            "this kind. Write its whole allocation with 'openstack resource "
            "provider allocation set'."
        )
    uuid = shlex.quote(server.id)
    heal = f'nova-manage placement heal_allocations --instance {uuid}'
    if not consumer.holdings:
        return heal
    # It skips a server that has an allocation, and Nova 21 has no --force.
    return remedies.in_order(f'{_ALLOCATION} delete {uuid}', heal)


def _told(holdings: Sequence[Holding]) -> str:
    """Return ``2 VCPU and 512 MEMORY_MB on cmp-1``, for each tree."""
    by_root: dict[str, collections.Counter[str]] = {}
    for holding in holdings:
        amounts = by_root.setdefault(holding.root_name, collections.Counter())
        amounts.update(holding.amounts)
    return '; '.join(
        f'{wording.some(_amounts(amounts))} on {name}'
        for name, amounts in by_root.items()
    )


def _amounts(amounts: collections.Counter[str]) -> Iterable[str]:
    for name in sorted(amounts, key=capacity.class_order):
        yield f'{amounts[name]:,} {name}'
