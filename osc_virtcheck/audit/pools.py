"""Rules on the disk pools that hosts share."""

import contextlib
from collections.abc import Iterator

from osc_virtcheck.audit.evidence import Evidence
from osc_virtcheck.audit.finding import (
    Finding,
    Severity,
    not_applicable,
    or_passed,
    unknown,
)
from osc_virtcheck.audit.rule import Inconclusive, cloud_rule, given
from osc_virtcheck.capacity import provider_tree
from osc_virtcheck.capacity.provider_tree import Resource
from osc_virtcheck.capacity.storage.hosts import storage_by_node
from osc_virtcheck.model import pools, selection
from osc_virtcheck.model.base import CannotAnswer, Failure, Unknown
from osc_virtcheck.model.needs import Needs
from osc_virtcheck.model.providers import DISK
from osc_virtcheck.model.snapshot import Need

_NEARLY_FULL = 0.9


def check_declarations(evidence: Evidence) -> None:
    """A wrong declaration ends only the rules that need it."""
    try:
        storage_by_node(evidence.snapshot, evidence.nodes, evidence.pools)
    except CannotAnswer as error:
        raise Inconclusive(unknown(str(error))) from error


def _has_whole_pools(evidence: Evidence) -> bool:
    """An audit of a few hosts should not cost the list of all."""
    check_declarations(evidence)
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
