"""Where do Nova's and Placement's books disagree?"""

import dataclasses
from collections.abc import Mapping, Sequence

import msgspec

from osc_virtcheck.audit import suspects
from osc_virtcheck.audit.allocation_rule import Inquiry, Unpaired
from osc_virtcheck.audit.rule import Evidence, Need
from osc_virtcheck.audit.suspects import Ledger
from osc_virtcheck.model.allocations import Consumer
from osc_virtcheck.model.base import Fact, Unknown, known
from osc_virtcheck.model.nodes import Host
from osc_virtcheck.model.providers import Detail, Tree
from osc_virtcheck.model.reader import HIDDEN_HOST, NO_PROVIDER
from osc_virtcheck.model.snapshot import Snapshot, SnapshotReader
from osc_virtcheck.model.source import Source
from osc_virtcheck.queries import capacity

NEEDS = Need.USAGES | Need.PAIRINGS | Need.CONSUMERS


@dataclasses.dataclass(frozen=True)
class _FirstLook:
    ledger: Ledger
    suspects: Sequence[str]
    unread: Mapping[str, Unknown]


def gather(source: Source, evidence: Evidence, needs: Need) -> Evidence:
    """Add what the rules on the books need to the evidence."""
    hosts, is_whole_cloud = evidence.hosts, evidence.is_whole_cloud
    trees = source.trees(hosts, Detail.USAGES)
    evidence = dataclasses.replace(evidence, trees=trees)
    if Need.USAGES in needs and is_whole_cloud:
        sharing = source.sharing_providers()
        evidence = dataclasses.replace(
            evidence,
            pools=sharing
            if isinstance(sharing, Unknown)
            else [lender.provider for lender in sharing],
        )
    if Need.PAIRINGS in needs:
        orphans = _orphans(source, hosts) if is_whole_cloud else {}
        unpaired = _unpaired(source, trees, orphans)
        evidence = dataclasses.replace(evidence, unpaired=unpaired)
    if Need.CONSUMERS in needs:
        inquiry = _inquiry(source, hosts, is_whole_cloud=is_whole_cloud)
        evidence = dataclasses.replace(evidence, inquiry=inquiry)
    return evidence


def with_second_looks(source: Source, snapshot: Snapshot) -> Snapshot:
    """Add each second look that any audit of these facts can ask for."""
    stored = Source(SnapshotReader(snapshot))
    hosts = stored.hosts()
    look = _first_look(stored, hosts, is_whole_cloud=True, every_host=True)
    suspects = () if isinstance(look, Unknown) else look.suspects
    unpaired = _unpaired(
        source, stored.trees(hosts, Detail.USAGES), _orphans(stored, hosts)
    )
    return msgspec.structs.replace(
        snapshot,
        consumers=_consumers(source, suspects),
        pairings=dict(unpaired.pairings),
    )


def _orphans(
    source: Source, hosts: Sequence[Host]
) -> Fact[dict[str, Fact[Tree]]]:
    """Return the trees of compute nodes that are none of these hosts."""
    if isinstance(roots := source.root_providers(), Unknown):
        return roots
    names = {p.uuid: p.name for p in capacity.orphan_providers(source, hosts)}
    trees = source.trees_by_root(names, Detail.USAGES | Detail.TRAITS)
    has_zun = source.cloud().has_zun
    return {
        uuid: tree
        for uuid, tree in trees.items()
        if isinstance(tree, Unknown)
        or suspects.is_compute_node(tree, cloud_has_zun=has_zun)
    }


def _unpaired(
    source: Source,
    trees: Mapping[str, Fact[Tree]],
    orphans: Fact[Mapping[str, Fact[Tree]]],
) -> Unpaired:
    lacking = [uuid for uuid, tree in trees.items() if tree == NO_PROVIDER]
    uuids = [*lacking, *(known(orphans) or ())]
    if not uuids:
        return Unpaired(orphans)
    pairings = source.reader.pairings(uuids)
    return Unpaired(
        orphans,
        {u: source.noted(pairings[u], f'Provider {u}') for u in uuids},
        known(source.root_providers()) or (),
        source.noted(source.services(), 'Compute services'),
    )


def _inquiry(
    source: Source, hosts: Sequence[Host], *, is_whole_cloud: bool
) -> Fact[Inquiry]:
    look = _first_look(
        source,
        hosts,
        is_whole_cloud=is_whole_cloud,
        every_host=not is_whole_cloud,
    )
    if isinstance(look, Unknown):
        return look
    return Inquiry(
        look.ledger,
        is_whole_cloud,
        _consumers(source, look.suspects),
        look.unread,
        source.cloud().has_zun,
    )


def _first_look(
    source: Source,
    hosts: Sequence[Host],
    *,
    is_whole_cloud: bool,
    every_host: bool,
) -> Fact[_FirstLook]:
    ledger = _ledger(source, hosts, is_whole_cloud=is_whole_cloud)
    if isinstance(ledger, Unknown):
        return ledger
    placed = None
    if is_whole_cloud:
        ids = source.noted(source.reader.placed_server_ids(), 'Servers')
        if isinstance(ids, Unknown):
            return ids
        placed = ids
    if not every_host:
        hosts = suspects.doubtful_hosts(ledger, placed or ())
    listed = source.reader.server_ids(hosts)
    by_host = {
        host.id: source.noted(listed[host.id], host.hypervisor_hostname)
        for host in hosts
    }
    migrations = source.noted(source.reader.migrations(), 'Migrations')
    if isinstance(migrations, Unknown):
        return migrations
    return _FirstLook(
        ledger,
        suspects.suspects(ledger, placed, by_host, migrations),
        {
            uuid: fact
            for uuid, fact in (*by_host.items(), *ledger.holders.items())
            # The servers of a host with no provider have missing-provider.
            if isinstance(fact, Unknown) and fact != NO_PROVIDER
        },
    )


def _ledger(
    source: Source, hosts: Sequence[Host], *, is_whole_cloud: bool
) -> Fact[Ledger]:
    sharing = source.sharing_providers()
    if isinstance(sharing, Unknown):
        return sharing
    names = {host.id: host.hypervisor_hostname for host in hosts}
    if is_whole_cloud:
        orphans = _orphans(source, hosts)
        if isinstance(orphans, Unknown):
            return orphans
        names.update((uuid, f'Provider {uuid}') for uuid in orphans)
    ledger = Ledger(
        hosts,
        source.trees_by_root(names, Detail.USAGES | Detail.ALLOCATIONS),
        frozenset(lender.provider.uuid for lender in sharing),
    )
    # One cause for every tree, such as a 403, makes one finding.
    distinct = set(ledger.holders.values()) - {NO_PROVIDER}
    if len(distinct) == 1 and isinstance(cause := distinct.pop(), Unknown):
        return cause
    return ledger


def _consumers(
    source: Source, uuids: Sequence[str]
) -> dict[str, Fact[Consumer]]:
    found = source.reader.consumers(uuids)

    def legible(fact: Fact[Consumer]) -> Fact[Consumer]:
        server = fact.server if isinstance(fact, Consumer) else None
        return HIDDEN_HOST if server and server.host_is_hidden else fact

    return {u: source.noted(legible(found[u]), f'Consumer {u}') for u in uuids}
