"""Find allocations that may be leaked or misplaced.

The lists compared here were read at different times from a cloud that keeps
changing. So this only names suspects, and the rules judge a second read.
"""

import collections
import dataclasses
import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence

from osc_virtcheck.audit.finding import Finding
from osc_virtcheck.model.allocations import Consumer
from osc_virtcheck.model.base import NOT_ASKED, Fact, Unknown, known
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.providers import NO_PROVIDER, Tree
from osc_virtcheck.model.servers import Server
from osc_virtcheck.model.snapshot import Part, Snapshot

# Every server that is not bare metal holds some of these on its host.
HOST_CLASSES = frozenset({'VCPU', 'PCPU', 'MEMORY_MB'})


@dataclasses.dataclass(frozen=True)
class AllocationAudit:
    snapshot: Snapshot
    audited: Sequence[ComputeNode]
    # The root UUIDs of the compute nodes that Nova does not list.
    orphans: Sequence[str]
    is_whole_cloud: bool

    @functools.cached_property
    def nodes(self) -> Mapping[str, ComputeNode]:
        return {node.id: node for node in self.audited}

    @functools.cached_property
    def trees(self) -> Mapping[str, Fact[Tree]]:
        parts = Part.USAGES | Part.ALLOCATIONS
        return {
            u: self.snapshot.tree(u, parts)
            for u in (*self.nodes, *self.orphans)
        }

    @functools.cached_property
    def sharing_uuids(self) -> frozenset[str]:
        sharing = known(self.snapshot.sharing_providers) or ()
        return frozenset(each.provider.uuid for each in sharing)

    @functools.cached_property
    def consumer_ids(self) -> Mapping[str, Fact[frozenset[str]]]:
        """The UUIDs of each tree's consumers, by root UUID."""
        return {root: self._consumer_ids(t) for root, t in self.trees.items()}

    @functools.cached_property
    def roots_held(self) -> Mapping[str, Sequence[str]]:
        """The root UUIDs of each consumer's trees, by consumer UUID."""
        roots = collections.defaultdict(list)
        for root, uuids in self.consumer_ids.items():
            for uuid in known(uuids) or ():
                roots[uuid].append(root)
        return dict(roots)

    @functools.cached_property
    def placed(self) -> Fact[frozenset[str]] | None:
        """The IDs of the servers on all nodes, in an audit of all."""
        return (
            self.snapshot.server_ids_on(None) if self.is_whole_cloud else None
        )

    @functools.cached_property
    def suspects(self) -> list[str]:
        """The UUIDs of consumers and servers that need a second read."""
        held, migrations = self.roots_held, self.snapshot.migrations
        if isinstance(migrations, Unknown):
            return []
        found = {
            u
            for u, roots in held.items()
            if len(roots) > 1 or roots[0] not in self.nodes
        }
        if (placed := known(self.placed)) is not None:
            found |= held.keys() ^ placed
        for node in self.audited:
            listed = self.snapshot.server_ids_on(node)
            uuids = self.consumer_ids[node.id]
            if isinstance(listed, Unknown):
                continue
            if isinstance(uuids, Unknown):
                # What its servers hold is not known, so none stands out.
                found -= {uuid for uuid in listed if uuid not in held}
            else:
                found |= uuids ^ listed
        found.update(
            move.server_id
            for move in migrations
            if not move.is_evacuated
            and (
                self.is_whole_cloud
                or move.uuid in held
                or move.server_id in held
                or self.first_named((move.source, move.target))
            )
        )
        return sorted(found - {move.uuid for move in migrations})

    @functools.cached_property
    def second_reads(self) -> Mapping[str, Fact[Consumer]]:
        found = self.snapshot.consumers
        return {u: found.get(u, NOT_ASKED) for u in self.suspects}

    @property
    def consumers(self) -> list[Consumer]:
        return [
            c for c in self.second_reads.values() if isinstance(c, Consumer)
        ]

    def node_of(self, server: Server) -> ComputeNode | None:
        """Return a server's node, if that is under audit."""
        nodes = self.snapshot.nodes_of(server)
        return self.first_node(node.id for node in nodes)

    def first_named(self, names: Iterable[str | None]) -> ComputeNode | None:
        """Return the first node under audit with one of these hostnames."""
        places = [self._places[name] for name in names if name in self._places]
        return self.audited[min(places)] if places else None

    def first_node(self, root_uuids: Iterable[str]) -> ComputeNode | None:
        return next(
            (self.nodes[u] for u in root_uuids if u in self.nodes), None
        )

    def unknowns(self) -> Iterator[Finding]:
        """Yield a finding for each tree and suspect that cannot be judged."""
        if isinstance(self.snapshot.migrations, Unknown):
            yield Finding.unknown(self.snapshot.migrations)
            return
        listed = ((n.id, self.snapshot.server_ids_on(n)) for n in self.audited)
        unread = {
            root: fact
            for root, fact in (*listed, *self.consumer_ids.items())
            # The rule missing-provider reports a node with no provider.
            if isinstance(fact, Unknown) and fact != NO_PROVIDER
        }
        for root, failure in unread.items():
            node = self.nodes.get(root)
            yield Finding.unknown(failure, None if node else root, node=node)
        for uuid, consumer in self.second_reads.items():
            if isinstance(consumer, Unknown):
                node = self.first_node(self.roots_held.get(uuid, ()))
                yield Finding.unknown(consumer, uuid, node=node)

    @functools.cached_property
    def _places(self) -> Mapping[str | None, int]:
        places = reversed(list(enumerate(self.audited)))
        return {node.hypervisor_hostname: place for place, node in places}

    def _consumer_ids(self, tree: Fact[Tree]) -> Fact[frozenset[str]]:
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
