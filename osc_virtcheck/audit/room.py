"""Rules on capacity that is about to run out, or that cannot be used."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterable, Iterator

from osc_virtcheck import wording
from osc_virtcheck.audit.evidence import Evidence
from osc_virtcheck.audit.finding import (
    Finding,
    Severity,
    not_applicable,
    on,
    or_passed,
    passed,
    unknown,
)
from osc_virtcheck.audit.rule import Inconclusive, Rule, cloud_rule, given
from osc_virtcheck.capacity import provider_tree
from osc_virtcheck.capacity.provider_tree import Resource
from osc_virtcheck.capacity.storage.hosts import storage_by_node
from osc_virtcheck.maintenance import headroom
from osc_virtcheck.maintenance.host_loss import Headroom, HostLosses
from osc_virtcheck.model import pools, selection
from osc_virtcheck.model.base import (
    CannotAnswer,
    Fact,
    Failure,
    Unknown,
    known,
)
from osc_virtcheck.model.needs import Needs
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.providers import DISK, Tree
from osc_virtcheck.model.snapshot import Need
from osc_virtcheck.scheduler import host_state
from osc_virtcheck.scheduler.site import Scheduler

_NEARLY_FULL = 0.9


def _check_pools(evidence: Evidence) -> None:
    """A wrong declaration ends only the rules that need it."""
    try:
        storage_by_node(evidence.snapshot, evidence.nodes, evidence.pools)
    except CannotAnswer as error:
        raise Inconclusive(unknown(str(error))) from error


def _has_whole_pools(evidence: Evidence) -> bool:
    """An audit of a few hosts should not cost the list of all."""
    _check_pools(evidence)
    return evidence.has_whole_zones or not pools.may_have_peers(
        evidence.snapshot, evidence.nodes, evidence.pools
    )


def _read_pools(evidence: Evidence) -> Iterator[Needs]:
    with contextlib.suppress(Inconclusive):
        if _has_whole_pools(evidence):
            yield Needs(
                Need.USAGES,
                selection.these(evidence.nodes),
                pools=evidence.pools,
            )


@cloud_rule(
    'pool-nearly-full',
    Need.USAGES | Need.AGGREGATES | Need.SHARING_PROVIDERS,
    _read_pools,
)
def pool_nearly_full(evidence: Evidence) -> list[Finding]:
    """No shared disk pool is nearly all allocated.

    When a pool is full, all of its hosts stop taking servers at once. For a
    pool that you declare, Placement does not stop: each host counts only its
    own use.

    :fail: More is allocated than the pool's capacity.
    :warn: 90 percent or more is.
    """
    if not _has_whole_pools(evidence):
        return [not_applicable("Only some of a pool's hosts are audited.")]
    given(evidence.snapshot.aggregates)
    given(evidence.snapshot.sharing_providers)
    findings = (_of_pool(name, disk) for name, disk in _pool_disks(evidence))
    return or_passed(findings, 'No pool is nearly full.')


def _pool_disks(evidence: Evidence) -> Iterator[tuple[str, Resource | None]]:
    """Yield each pool's name and disk, which is None if it was not read."""
    snapshot, nodes = evidence.snapshot, evidence.nodes
    trees = provider_tree.of_nodes(
        snapshot, nodes, evidence.pools, Need.USAGES
    )
    disks = {d.key: d for t in trees.values() for d in t.of_class(DISK)}
    yield from ((disk.pool, disk) for disk in disks.values() if disk.pool)
    unread = {
        storage.pool
        for node, storage in storage_by_node(
            snapshot, nodes, evidence.pools
        ).items()
        if storage.pool and isinstance(evidence.tree(node), Failure)
    }
    yield from ((n, None) for n in sorted(unread) if (n, DISK) not in disks)
    for each in given(snapshot.sharing_providers):
        is_audited = not each.served_root_uuids.isdisjoint(trees)
        if is_audited and isinstance(each.provider.usages, Unknown):
            yield each.provider.name, None


def _of_pool(name: str, disk: Resource | None) -> Finding | None:
    if disk is None or disk.used is None or disk.capacity is None:
        return unknown(f'the use of the pool {name} is not known')
    if not disk.used or disk.used < disk.capacity * _NEARLY_FULL:
        return None
    return Finding(
        Severity.FAIL if disk.free < 0 else Severity.WARN,
        f'The pool {name} has {disk.used:,} of {disk.capacity:,} GiB '
        'allocated.',
        'Add storage to it, or delete servers that have disks there.',
        None if disk.is_host_disk else disk.provider.uuid,
        topic=name if disk.is_host_disk else None,
    )


def _losses(evidence: Evidence) -> list[HostLosses]:
    _check_pools(evidence)
    snapshot, nodes = evidence.snapshot, evidence.nodes
    states = host_state.of_nodes(snapshot, nodes, evidence.pools)
    zones = headroom.zones_of(snapshot, nodes)
    return headroom.of_groups(snapshot, zones, states)


def _read_zones(evidence: Evidence) -> Iterator[Needs]:
    with contextlib.suppress(Inconclusive):
        _check_pools(evidence)
        if evidence.has_whole_zones:
            facts = host_state.FACTS | Need.ALLOCATIONS | Need.SERVER_GROUPS
            yield Needs(
                facts, selection.these(evidence.nodes), pools=evidence.pools
            )
            yield Needs(
                aggregates=Scheduler(evidence.snapshot).aggregates_in_placement
            )


def _read_servers(evidence: Evidence) -> Iterator[Needs]:
    with contextlib.suppress(Inconclusive):
        if evidence.has_whole_zones:
            yield from headroom.servers_to_read(_losses(evidence))


@cloud_rule(
    'no-headroom', Need.SERVICES | Need.AGGREGATES, _read_zones, _read_servers
)
def no_headroom(evidence: Evidence) -> list[Finding]:
    """Each zone can lose any one host.

    This is the answer of ``hypervisor headroom``, so it needs an audit of
    whole zones.

    :warn: If some host died, one of its guests would find no room in the zone.
    """
    return _of_zones(evidence, None)


def with_headroom(rule: Rule, rows: Iterable[Headroom]) -> Rule:
    """Let ``no-headroom`` use rows that the caller reads and computes."""
    if rule.id != no_headroom.id:
        return rule
    check = functools.partial(_of_zones, rows=rows)
    return dataclasses.replace(rule, check=check, reads=())


def _of_zones(
    evidence: Evidence, rows: Iterable[Headroom] | None
) -> list[Finding]:
    if not evidence.has_whole_zones:
        return [not_applicable("Only some of a zone's hosts are audited.")]
    given(evidence.snapshot.zones)
    if rows is None:
        rows = (losses.headroom() for losses in _losses(evidence))
    return [
        dataclasses.replace(_of_zone(row), topic=row.group.name)
        for row in rows
        if row.has_hypervisors
    ]


def _of_zone(row: Headroom) -> Finding:
    zone = f'zone {row.group.name}' if row.group.name else 'no known zone'
    if row.survives and row.unchecked:
        return unknown(f'{wording.some(row.unchecked)}, for {zone}')
    if row.survives:
        text = f'The hosts in {zone} can lose any one of them.'
        if row.not_checked:
            text += f' Not checked: {wording.some(row.not_checked)}.'
        return passed(text)
    if row.survives is None or row.worst_node is None:
        return unknown(f'for {zone}, {"; ".join(row.notes)}')
    guests = wording.count(row.stranded or 0, 'guest')
    return Finding(
        Severity.WARN,
        f'If {row.worst_node.hypervisor_hostname} died, {guests} would find '
        f'no room in {zone} ({row.limited_by}).',
        'Add a host like it to the zone, or move guests out. '
        "'openstack hypervisor headroom --long' names each such host.",
    )


@cloud_rule('all-reserved', Need.USAGES)
def all_reserved(evidence: Evidence) -> list[Finding]:
    """No host in service has all of its memory reserved.

    It looks up and enabled, and never gets a server. The usual cause is a
    reservation that was copied from a larger host.

    :warn: Placement has no ``MEMORY_MB`` to give out on a host that is up and
        enabled.
    """
    return or_passed(
        (_reserved(node, evidence.tree(node)) for node in evidence.nodes),
        'Each host has memory to give out.',
    )


def _reserved(node: ComputeNode, tree: Fact[Tree]) -> Finding | None:
    if isinstance(tree, Failure):
        return on(node, unknown(tree.reason))
    if node.is_bare_metal or not node.in_service:
        return None
    usages = [u for p in known(tree) or () for u in known(p.usages) or ()]
    memory = [u.capacity for u in usages if u.resource_class == 'MEMORY_MB']
    if not memory or max(memory) > 0:
        return None
    return Finding(
        Severity.WARN,
        'All of its memory is reserved, so it gets no server.',
        f"Lower '[DEFAULT] reserved_host_memory_mb' on {node.service_host}, "
        'and restart nova-compute.',
        node=node,
    )
