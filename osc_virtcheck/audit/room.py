"""Rules on room that is about to run out, or that cannot be used."""

import contextlib
import dataclasses
from collections.abc import Iterator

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
from osc_virtcheck.audit.rule import Inconclusive, cloud_rule, given
from osc_virtcheck.capacity import provider_tree
from osc_virtcheck.maintenance import headroom
from osc_virtcheck.maintenance.host_loss import Headroom, HostLosses
from osc_virtcheck.model import groups, pools, selection
from osc_virtcheck.model.base import CannotAnswer, Failure, known
from osc_virtcheck.model.needs import Needs
from osc_virtcheck.model.providers import DISK
from osc_virtcheck.model.snapshot import Need
from osc_virtcheck.scheduler import host_state
from osc_virtcheck.scheduler.site import Scheduler

_NEARLY_FULL = 0.9


def _check_pools(evidence: Evidence) -> None:
    """A wrong declaration ends only the rules that need it."""
    try:
        pools.declared(evidence.snapshot, evidence.nodes, evidence.pools)
    except CannotAnswer as error:
        raise Inconclusive(unknown(str(error))) from error


def _has_whole_pools(evidence: Evidence) -> bool:
    """An audit of a few hosts should not cost the list of all."""
    _check_pools(evidence)
    return evidence.has_whole_zones or not pools.have_other_nodes(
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
    snapshot, findings = evidence.snapshot, []
    given(snapshot.aggregates)
    given(snapshot.sharing_providers)
    trees = provider_tree.of_nodes(
        snapshot, evidence.nodes, evidence.pools, Need.USAGES
    )
    disks = {
        d.key: d
        for tree in trees.values()
        for d in tree.of_class(DISK)
        if d.pool
    }
    for disk in disks.values():
        if disk.used is None or disk.capacity is None:
            findings.append(
                unknown(f'the use of the pool {disk.pool} is not known')
            )
        elif disk.used and disk.used >= disk.capacity * _NEARLY_FULL:
            findings.append(
                Finding(
                    Severity.FAIL if disk.free < 0 else Severity.WARN,
                    f'The pool {disk.pool} has {disk.used:,} of '
                    f'{disk.capacity:,} GiB allocated.',
                    'Add storage to it, or delete servers that have disks '
                    'there.',
                    None if disk.is_declared else disk.provider.uuid,
                )
            )
    return or_passed(findings, 'No pool is nearly full.')


def _losses(evidence: Evidence) -> list[HostLosses]:
    _check_pools(evidence)
    snapshot, scheduler = evidence.snapshot, Scheduler(evidence.snapshot)
    states = host_state.of_nodes(snapshot, evidence.nodes, evidence.pools)
    return [
        HostLosses(
            dataclasses.replace(zone, unreadable=snapshot.unreadable_nodes),
            states,
            scheduler,
        )
        for zone in groups.by_zone(evidence.nodes, given(snapshot.zones))
        if not all(node.is_bare_metal for node in zone.nodes)
    ]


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
def no_headroom(evidence: Evidence) -> Iterator[Finding]:
    """Each zone can lose any one host.

    This is the answer of ``hypervisor headroom``, so it needs an audit of
    whole zones.

    :warn: If some host died, one of its guests would find no room in the zone.
    """
    if not evidence.has_whole_zones:
        yield not_applicable("Only some of a zone's hosts are audited.")
        return
    yield from (_of_zone(losses.headroom()) for losses in _losses(evidence))


def _of_zone(row: Headroom) -> Finding:
    zone = f'zone {row.group.name}' if row.group.name else 'no known zone'
    if row.survives and row.unchecked:
        return unknown(f'{wording.some(row.unchecked)}, for {zone}')
    if row.survives:
        return passed(f'The hosts in {zone} can lose any one of them.')
    if row.survives is None or row.worst_node is None:
        return unknown(f'for {zone}, {"; ".join(row.notes)}')
    return Finding(
        Severity.WARN,
        f'If {row.worst_node.hypervisor_hostname} died, '
        f'{wording.count(row.stranded or 0, "guest")} would find no room in '
        f'{zone} '
        f'({row.limited_by}).',
        "Add a host like it to the zone, or move guests out. 'openstack "
        'hypervisor '
        "headroom --long' names each such host.",
    )


@cloud_rule('all-reserved', Need.USAGES)
def all_reserved(evidence: Evidence) -> list[Finding]:
    """No host in service has all of its memory reserved.

    It looks up and enabled, and never gets a server. The usual cause is a
    reservation that was copied from a larger host.

    :warn: Placement has no ``MEMORY_MB`` to give out on a host that is up and
        enabled.
    """
    findings = []
    for node in evidence.nodes:
        tree = evidence.tree(node)
        usages = [u for p in known(tree) or () for u in known(p.usages) or ()]
        memory = [
            u.capacity for u in usages if u.resource_class == 'MEMORY_MB'
        ]
        if isinstance(tree, Failure):
            findings.append(on(node, unknown(tree.reason)))
        elif (
            memory
            and max(memory) <= 0
            and node.in_service
            and not node.is_bare_metal
        ):
            findings.append(
                Finding(
                    Severity.WARN,
                    'All of its memory is reserved, so it gets no server.',
                    "Lower '[DEFAULT] reserved_host_memory_mb' on "
                    f'{node.service_host}, '
                    'and restart nova-compute.',
                    node=node,
                )
            )
    return or_passed(findings, 'Each host has memory to give out.')
