"""Which entries in Placement's books deserve a second look?

The lists compared here were read at different times from a cloud that does
not stand still. So this only names suspects, and convicts none.
"""

import collections
import dataclasses
import functools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from osc_virtcheck.model.allocations import Migration
from osc_virtcheck.model.base import Fact, Unknown, known
from osc_virtcheck.model.nodes import Host
from osc_virtcheck.model.providers import Tree

# Every server that is not bare metal holds some of these on its host.
HOST_CLASSES = frozenset({'VCPU', 'PCPU', 'MEMORY_MB'})

# Up to this many hosts, to list the servers of each costs next to nothing.
FEW_HOSTS = 50


@dataclasses.dataclass(frozen=True)
class Ledger:
    """The allocations on some compute nodes, as first read."""

    hosts: Sequence[Host]
    # By root UUID: of those hosts, and of any compute node that Nova lacks.
    trees: Mapping[str, Fact[Tree]]
    sharing_uuids: frozenset[str] = frozenset()

    @functools.cached_property
    def holders(self) -> Mapping[str, Fact[frozenset[str]]]:
        """The UUIDs of each tree's consumers, by root UUID."""
        return {root: self._holders(tree) for root, tree in self.trees.items()}

    @functools.cached_property
    def roots_held(self) -> Mapping[str, Sequence[str]]:
        """The root UUIDs of each consumer's trees, by consumer UUID."""
        roots = collections.defaultdict(list)
        for root, holders in self.holders.items():
            for uuid in known(holders) or ():
                roots[uuid].append(root)
        return dict(roots)

    def _holders(self, tree: Fact[Tree]) -> Fact[frozenset[str]]:
        if isinstance(tree, Unknown):
            return tree
        uuids: set[str] = set()
        for provider in tree:
            if isinstance(provider.allocations, Unknown):
                return provider.allocations
            if provider.uuid not in self.sharing_uuids:
                uuids.update(a.consumer_uuid for a in provider.allocations)
        return frozenset(uuids)


def is_compute_node(tree: Tree, *, cloud_has_zun: bool) -> bool:
    """Whether nova-compute made these providers, and no other service."""
    root = tree[0]
    traits = known(root.traits) or frozenset()
    if owners := {trait for trait in traits if trait.startswith('OWNER_')}:
        return 'OWNER_NOVA' in owners
    if 'COMPUTE_NODE' in traits:
        return True
    # That trait came with Nova 21, and Zun's hosts look like the older ones.
    classes = {usage.resource_class for usage in known(root.usages) or ()}
    return len(classes & HOST_CLASSES) > 1 and not cloud_has_zun


def doubtful_hosts(ledger: Ledger, placed: Collection[str]) -> list[Host]:
    """Return the hosts whose own lists of servers are worth their price.

    ``placed`` holds the IDs of the servers on all hosts. A misplaced
    allocation leaves one host a consumer short of Nova's count of its
    servers, and gives another one too many.
    """
    if len(ledger.hosts) <= FEW_HOSTS:
        return list(ledger.hosts)

    def adds_up(host: Host) -> bool:
        holders = known(ledger.holders[host.id])
        # A host that is down has stopped counting.
        if holders is None or not host.is_up:
            return False
        return host.server_count == sum(uuid in placed for uuid in holders)

    return [host for host in ledger.hosts if not adds_up(host)]


def suspects(
    ledger: Ledger,
    placed: Collection[str] | None,
    by_host: Mapping[str, Fact[frozenset[str]]],
    migrations: Sequence[Migration],
) -> list[str]:
    """Return the UUIDs of consumers and servers that need a second look.

    ``placed`` is None unless the ledger is that of the whole cloud.
    ``by_host`` holds the IDs of the servers on some of its hosts.
    """
    host_ids = {host.id for host in ledger.hosts}
    found = {
        uuid
        for uuid, roots in ledger.roots_held.items()
        if len(roots) > 1 or roots[0] not in host_ids
    }
    if placed is not None:
        found |= ledger.roots_held.keys() ^ set(placed)
    for host_id, listed in by_host.items():
        holders = ledger.holders[host_id]
        if isinstance(listed, Unknown):
            continue
        if isinstance(holders, Unknown):
            # What its servers hold is not known, so none of them stands out.
            found -= listed - ledger.roots_held.keys()
        else:
            found |= holders ^ listed
    found.update(_moving(ledger, migrations, everywhere=placed is not None))
    return sorted(found - {migration.uuid for migration in migrations})


def _moving(
    ledger: Ledger, migrations: Iterable[Migration], *, everywhere: bool
) -> Iterator[str]:
    names = {host.hypervisor_hostname for host in ledger.hosts}
    for move in migrations:
        if not move.is_evacuated and (
            everywhere
            or move.uuid in ledger.roots_held
            or move.server_id in ledger.roots_held
            or names & {move.source, move.target}
        ):
            yield move.server_id
