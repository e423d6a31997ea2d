"""Rules on the disk pools that hosts share."""

import collections
import contextlib
from collections.abc import Iterable, Iterator, Mapping

from osc_virtcheck import wording
from osc_virtcheck.audit.evidence import Evidence
from osc_virtcheck.audit.finding import Finding, Severity, or_passed
from osc_virtcheck.audit.rule import Inconclusive, Reads, cloud_rule, given
from osc_virtcheck.capacity import provider_tree
from osc_virtcheck.capacity.provider_tree import ProviderTree, Resource
from osc_virtcheck.capacity.storage.hosts import storage_by_node
from osc_virtcheck.capacity.storage.record import HOW_TO_SETTLE
from osc_virtcheck.model import pools
from osc_virtcheck.model.base import CannotAnswer, Failure, Unknown
from osc_virtcheck.model.fetch import CloudList, Fetch
from osc_virtcheck.model.providers import DISK
from osc_virtcheck.model.snapshot import Part

_NEARLY_FULL = 0.9


def check_declarations(evidence: Evidence) -> None:
    """A wrong declaration ends only the rules that need it."""
    snapshot, options = evidence.snapshot, evidence.pools
    try:
        if options.none or pools.declarations(snapshot, options):
            storage_by_node(snapshot, evidence.nodes, options)
    except CannotAnswer as error:
        raise Inconclusive(Finding.unknown(str(error))) from error


def _has_whole_pools(evidence: Evidence) -> bool:
    """An audit of a few hosts should not cost the list of all."""
    check_declarations(evidence)
    return evidence.has_whole_zones or not pools.may_have_peers(
        evidence.snapshot, evidence.nodes, evidence.pools
    )


def _read(fetch: Fetch, evidence: Evidence) -> None:
    with contextlib.suppress(Inconclusive):
        if _has_whole_pools(evidence):
            fetch.probes(evidence.nodes)
            fetch.pools(evidence.nodes, evidence.pools)


@cloud_rule(
    'pool-nearly-full',
    Reads(
        [CloudList.AGGREGATES, CloudList.SHARING_PROVIDERS],
        Part.USAGES,
        more=_read,
    ),
)
def pool_nearly_full(evidence: Evidence) -> list[Finding]:
    """No shared disk pool is nearly full, or nearly all allocated.

    When a pool is full, the writes of all of its guests stop at once.
    Placement does not prevent that: each host counts only its own use, against
    the raw size of the cluster. So the rule also looks at ``Writable``. A Ceph
    pool is taken to hold a third of the raw size, as with three replicas.

    :fail: Less than 3 percent of the pool is writable, or more is allocated
        than its capacity.
    :warn: Less than 10 percent is writable, or 90 percent is allocated.
    """
    if not _has_whole_pools(evidence):
        return [
            Finding.not_applicable("Only some of a pool's hosts are audited.")
        ]
    given(evidence.snapshot.aggregates)
    given(evidence.snapshot.sharing_providers)
    trees = provider_tree.build_trees(
        evidence.snapshot, evidence.nodes, evidence.pools, Part.USAGES
    )
    findings = [_check_pool(*pool) for pool in _pool_disks(evidence, trees)]
    findings += _check_possible_pools(trees.values())
    return or_passed(findings, 'No pool is nearly full.')


def _pool_disks(
    evidence: Evidence, trees: Mapping[str, ProviderTree]
) -> Iterator[tuple[str, Resource | None]]:
    """Yield each pool's name and disk, which is None if it was not read."""
    snapshot = evidence.snapshot
    disks = provider_tree.distinct(trees.values(), DISK)
    yield from ((disk.pool, disk) for disk in disks.values() if disk.pool)
    by_node = storage_by_node(snapshot, evidence.nodes, evidence.pools)
    unread = {
        storage.pool
        for node, storage in by_node.items()
        if storage.pool and isinstance(evidence.tree(node), Failure)
    }
    yield from ((n, None) for n in sorted(unread) if (n, DISK) not in disks)
    for each in given(snapshot.sharing_providers):
        is_audited = not each.served_root_uuids.isdisjoint(trees)
        if is_audited and isinstance(each.provider.usages, Unknown):
            yield each.provider.name, None


def _check_pool(name: str, disk: Resource | None) -> Finding | None:
    if disk is None:
        return Finding.unknown(f'the use of the pool {name} is not known')
    found = [
        _check_writable(f'The pool {name}', disk),
        _check_allocated(name, disk),
    ]
    return min(
        filter(None, found), key=lambda f: f.severity.rank, default=None
    )


def _check_possible_pools(trees: Iterable[ProviderTree]) -> Iterator[Finding]:
    """Report hosts that would be nearly full if they shared a pool."""
    hosts = collections.defaultdict(list)
    for tree in trees:
        if tree.possible_pool and not tree.storage.is_known:
            hosts[tree.possible_pool].append(tree.node.service_host)
    for disk, names in hosts.items():
        some = wording.some(names)
        if finding := _check_writable(f'The storage of {some}', disk):
            yield finding
        elif _check_allocated(some, disk):
            yield Finding.unknown(
                f'if the disks of {some} are on a pool, it is nearly full; '
                f'{HOW_TO_SETTLE}'
            )


def _check_writable(subject: str, disk: Resource) -> Finding | None:
    if not (disk.writable and disk.writable.is_nearly_full):
        return None
    left = wording.size(gib=max(0, disk.writable.gib))
    return Finding(
        Severity.FAIL if disk.writable.is_full else Severity.WARN,
        f'{subject} has only {left} left to write.',
        'Add storage to it, or delete servers, volumes or images there.',
        topic=disk.pool,
    )


def _check_allocated(name: str, disk: Resource) -> Finding | None:
    if disk.used is None or disk.capacity is None:
        return Finding.unknown(f'the use of the pool {name} is not known')
    if not disk.used or disk.used < disk.capacity * _NEARLY_FULL:
        return None
    used = wording.part_of(
        wording.size(gib=disk.used), wording.size(gib=disk.capacity)
    )
    return Finding(
        Severity.FAIL if disk.free < 0 else Severity.WARN,
        f'The pool {name} has {used} allocated.',
        'Add storage to it, or delete servers that have disks there.',
        None if disk.is_host_disk else disk.provider.uuid,
        topic=name if disk.is_host_disk else None,
    )
