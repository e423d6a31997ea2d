"""Rules on the allocations in Placement."""

import collections
import shlex
from collections.abc import Callable, Sequence

from osc_virtcheck import wording
from osc_virtcheck.accel import remedies
from osc_virtcheck.audit.evidence import Evidence, read_orphans
from osc_virtcheck.audit.finding import Finding, Severity, or_passed
from osc_virtcheck.audit.rule import Reads, cloud_rule, given
from osc_virtcheck.audit.suspects import HOST_CLASSES, AllocationAudit
from osc_virtcheck.capacity.provider_tree import class_order
from osc_virtcheck.model.allocations import (
    DELETED_WITHIN,
    Consumer,
    ProviderAllocation,
)
from osc_virtcheck.model.base import known
from osc_virtcheck.model.fetch import CloudList, Fetch
from osc_virtcheck.model.servers import Server
from osc_virtcheck.model.snapshot import Part

_NOVA_CLASSES = HOST_CLASSES | {'DISK_GB', 'VGPU'}
# Nova sets no consumer type yet. These are the ones meant for it.
_NOVA_KINDS = (None, 'INSTANCE', 'MIGRATION')
# Statuses in which an allocation need not be where the server is.
_IN_TRANSIT = ('BUILD', 'VERIFY_RESIZE', 'SOFT_DELETED', 'DELETED')

# From 1.28 on, Placement refuses a write that races with one of Nova's.
_ALLOCATION = (
    'openstack --os-placement-api-version 1.28 resource provider allocation'
)


def _read(fetch: Fetch, evidence: Evidence) -> None:
    read_orphans(fetch, evidence)
    orphans = known(evidence.updated(fetch).orphans) or ()
    roots = {uuid: fetch.snapshot.roots[uuid].name for uuid in orphans}
    fetch.providers(roots, Part.ALLOCATIONS)
    fetch.lists(CloudList.MIGRATIONS)


def _suspects(evidence: Evidence) -> Sequence[str]:
    audit = known(evidence.allocations)
    return audit.suspects if audit else ()


READS = Reads(
    [CloudList.SHARING_PROVIDERS],
    Part.USAGES | Part.ALLOCATIONS,
    servers=True,
    more=_read,
    suspects=_suspects,
)


@cloud_rule('leaked-allocation', READS)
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


@cloud_rule('misplaced-allocation', READS)
def misplaced_allocation(evidence: Evidence) -> list[Finding]:
    """No server holds resources on a host that it is not on.

    A move that fails half way can leave the allocation behind. One host
    then seems fuller than it is, and the other may be overfilled.

    :fail: A server at rest holds resources on another compute node, and no
        open migration or evacuation explains it.
    """
    return _judge_each(evidence, _misplaced, 'No allocation is misplaced.')


@cloud_rule('missing-allocation', READS)
def missing_allocation(evidence: Evidence) -> list[Finding]:
    """Each server on a host has an allocation.

    Without one the scheduler gives the server's resources away again, and
    Nova refuses to migrate or resize it.

    :fail: A server at rest on a host holds nothing on any compute node.
    """
    return _judge_each(evidence, _missing, 'No allocation is missing.')


def _judge_each(
    evidence: Evidence,
    judge: Callable[[AllocationAudit, Consumer], Finding | None],
    pass_text: str,
) -> list[Finding]:
    audit = given(evidence.allocations)
    findings = [judge(audit, consumer) for consumer in audit.consumers]
    return or_passed([*findings, *audit.unknowns()], pass_text)


def _leak(audit: AllocationAudit, consumer: Consumer) -> Finding | None:
    server = consumer.server
    held = [
        allocation
        for allocation in _unshared(audit, consumer)
        if allocation.root_uuid in audit.trees
    ]
    if not held or consumer.server_changed or consumer.moves:
        return None
    node = audit.first_node(allocation.root_uuid for allocation in held)
    severity = Severity.FAIL
    uuid = shlex.quote(consumer.uuid)
    remedy = f'{_ALLOCATION} delete {uuid}'
    if server is not None:
        age = consumer.server_unchanged_for
        if server.status != 'DELETED' or age is None or age < DELETED_WITHIN:
            return None
        text = (
            f'The deleted server {server.label} holds {describe_held(held)}.'
        )
    elif consumer.kind in _NOVA_KINDS and any(
        _looks_like_nova(audit, allocation) for allocation in held
    ):
        text = (
            'A consumer that is neither a server nor an open migration holds '
            f'{describe_held(held)}.'
        )
        other = 'used by another service' if consumer.kind is None else None
        if audit.snapshot.cloud.has_zun or node is None:
            other = 'a Zun container' if node else "another Nova's server"
            severity = Severity.WARN
        if other:
            remedy = remedies.in_order(
                f'Check by its project and user that it is not {other}: '
                f'{_ALLOCATION} show {uuid}',
                f'Only then: {remedy}',
            )
    else:
        return None
    return Finding(severity, text, remedy, consumer.uuid, node=node)


def _looks_like_nova(
    audit: AllocationAudit, allocation: ProviderAllocation
) -> bool:
    """Whether an allocation is of the kind that a server or migration has."""
    if not _NOVA_CLASSES.isdisjoint(allocation.amounts):
        return True
    # A bare-metal node has a custom class and nothing else.
    tree = known(audit.trees[allocation.root_uuid]) or ()
    return allocation.provider_uuid == allocation.root_uuid and not any(
        usage.resource_class in HOST_CLASSES
        for provider in tree
        for usage in known(provider.usages) or ()
    )


def _misplaced(audit: AllocationAudit, consumer: Consumer) -> Finding | None:
    server = server_at_rest(consumer)
    if server is None:
        return None
    at_home, elsewhere = _split(audit, consumer, server)
    left = {m.source for m in consumer.migrations if m.is_evacuated}
    strays = [
        allocation
        for allocation in elsewhere
        # Its nova-compute releases this when it next starts, if there is one.
        if not (left & {allocation.root_name, None})
        or (audit.is_whole_cloud and allocation.root_uuid not in audit.nodes)
    ]
    node = audit.first_node(allocation.root_uuid for allocation in strays)
    node = node or audit.node_of(server)
    if not strays or not (node or audit.is_whole_cloud):
        return None

    place = server.hypervisor_hostname or f'no host ({server.status})'
    text = f'The server {server.label} is on {place}, but'
    if at_home or server.service_host is None:
        text += f' {"also " if at_home else ""}holds {describe_held(strays)}.'
        options = [w for h in strays for w in ('--provider', h.provider_uuid)]
        remedy = f'{_ALLOCATION} unset {shlex.join([*options, server.id])}'
    else:
        text += f' holds nothing there and {describe_held(strays)}.'
        remedy = heal_remedy(consumer, server)
    return Finding(Severity.FAIL, text, remedy, server.id, node=node)


def _missing(audit: AllocationAudit, consumer: Consumer) -> Finding | None:
    server = server_at_rest(consumer)
    if server is None or server.service_host is None:
        return None
    node = audit.node_of(server)
    at_home, elsewhere = _split(audit, consumer, server)
    if at_home or not (node or audit.is_whole_cloud):
        return None
    if elsewhere and _misplaced(audit, consumer):
        return None
    return Finding(
        Severity.FAIL,
        f'The server {server.label} is on {server.hypervisor_hostname}, but '
        'holds no allocation there.',
        heal_remedy(consumer, server),
        server.id,
        node=node,
    )


def server_at_rest(consumer: Consumer) -> Server | None:
    """Return the server, unless it is busy, moving or has just changed."""
    server = consumer.server
    if (
        server is None
        or consumer.server_changed
        or server.task_state
        or server.status in _IN_TRANSIT
        or consumer.moves
    ):
        return None
    return server


def _unshared(
    audit: AllocationAudit, consumer: Consumer
) -> list[ProviderAllocation]:
    shared = audit.sharing_uuids
    return [h for h in consumer.allocations if h.provider_uuid not in shared]


def _split(
    audit: AllocationAudit, consumer: Consumer, server: Server
) -> tuple[list[ProviderAllocation], list[ProviderAllocation]]:
    """Return the allocations on the server's node, and on other nodes."""
    node = audit.node_of(server)
    allocations = _unshared(audit, consumer)
    compute_nodes = {
        allocation.root_uuid
        for allocation in allocations
        if allocation.root_uuid in audit.trees
        or not HOST_CLASSES.isdisjoint(allocation.amounts)
        # Nova names a bare-metal node's provider by its UUID.
        or allocation.root_name == allocation.root_uuid
    }
    at_home, elsewhere = [], []
    for allocation in allocations:
        if allocation.root_name == server.hypervisor_hostname or (
            node and allocation.root_uuid == node.id
        ):
            at_home.append(allocation)
        elif allocation.root_uuid in compute_nodes:
            elsewhere.append(allocation)
    return at_home, elsewhere


def heal_remedy(consumer: Consumer, server: Server) -> str:
    """Return the way to give a server the allocation that it should have."""
    specs = (server.flavor and server.flavor.extra_specs) or {}
    has_devices = any(
        key.endswith(':VGPU') or key == 'accel:device_profile' for key in specs
    )
    # heal_allocations puts a flavor's resources on the root, and no others.
    if has_devices or not all(
        allocation.provider_uuid == allocation.root_uuid
        and not HOST_CLASSES.isdisjoint(allocation.amounts)
        for allocation in consumer.allocations
    ):
        return (
            'nova-manage cannot heal a server with devices, pools or ports of '
            "this kind. Write its whole allocation with 'openstack resource "
            "provider allocation set'."
        )
    uuid = shlex.quote(server.id)
    heal = f'nova-manage placement heal_allocations --instance {uuid}'
    if not consumer.allocations:
        return heal
    # It skips a server that has an allocation, and Nova 21 has no --force.
    return remedies.in_order(f'{_ALLOCATION} delete {uuid}', heal)


def describe_held(allocations: Sequence[ProviderAllocation]) -> str:
    """Return ``2 VCPU and 4 GiB of memory on cmp-1``, for each tree."""
    by_root: dict[str, collections.Counter[str]]
    by_root = collections.defaultdict(collections.Counter)
    for allocation in allocations:
        by_root[allocation.root_name].update(allocation.amounts)
    parts = []
    for root, amounts in by_root.items():
        names = sorted(amounts, key=class_order)
        held = (wording.resource(amounts[name], name) for name in names)
        parts.append(f'{wording.some(held)} on {root}')
    return '; '.join(parts)
