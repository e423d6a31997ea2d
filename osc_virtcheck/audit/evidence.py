"""What the rules of one audit read: the snapshot, and what follows from it."""

import collections
import dataclasses
import functools
from collections.abc import Mapping, Sequence

from osc_virtcheck.accel import hosts
from osc_virtcheck.accel.accelerator import HostVerdict
from osc_virtcheck.audit import suspects
from osc_virtcheck.audit.suspects import AllocationAudit
from osc_virtcheck.maintenance.host_loss import Headroom
from osc_virtcheck.model import selection
from osc_virtcheck.model.advice import NO_OPTIONS, Advice
from osc_virtcheck.model.base import Fact, Unknown, known
from osc_virtcheck.model.fetch import Fetch
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.pools import BY_PROPERTY, PoolOptions
from osc_virtcheck.model.providers import NO_PROVIDER, Tree
from osc_virtcheck.model.selection import ALL_NODES, NodeSelector
from osc_virtcheck.model.snapshot import Part, Snapshot

# An architecture and a vendor.
_CpuKind = tuple[str | None, str | None]

_ORPHAN_PARTS = Part.USAGES | Part.TRAITS


@dataclasses.dataclass(frozen=True)
class Evidence:
    snapshot: Snapshot
    # The nodes under audit.
    nodes: Sequence[ComputeNode]
    is_whole_cloud: bool = False
    has_whole_zones: bool = False
    pools: PoolOptions = BY_PROPERTY
    # By zone, if the caller reads and computes it anyway.
    headroom: Sequence[Headroom] | None = None
    advice: Advice = NO_OPTIONS

    @functools.cached_property
    def verdicts(self) -> Mapping[str, HostVerdict]:
        """By node ID."""
        return hosts.verdicts(self.snapshot, self.nodes, self.advice)

    def updated(self, fetch: Fetch) -> 'Evidence':
        """Return the evidence with the facts that were read meanwhile."""
        if fetch.snapshot is self.snapshot:
            return self
        return dataclasses.replace(self, snapshot=fetch.snapshot)

    @property
    def selector(self) -> NodeSelector:
        return (
            ALL_NODES if self.is_whole_cloud else selection.these(self.nodes)
        )

    def tree(self, node: ComputeNode) -> Fact[Tree]:
        return self.snapshot.tree(node.id, Part.USAGES)

    @functools.cached_property
    def orphans(self) -> Fact[Mapping[str, Fact[Tree]]]:
        """The trees of compute nodes that Nova does not list, by root UUID."""
        snapshot = self.snapshot
        if not self.is_whole_cloud:
            return {}
        if isinstance(snapshot.providers, Unknown):
            return snapshot.providers
        roots = sorted(
            snapshot.orphans(), key=lambda p: selection.natural(p.name)
        )
        trees = {p.uuid: snapshot.tree(p.uuid, _ORPHAN_PARTS) for p in roots}
        return {
            uuid: tree
            for uuid, tree in trees.items()
            if isinstance(tree, Unknown)
            or suspects.is_compute_node(
                tree, cloud_has_zun=snapshot.cloud.has_zun
            )
        }

    @functools.cached_property
    def allocations(self) -> Fact[AllocationAudit]:
        """Unknown if all nodes failed for the same cause, such as a 403."""
        snapshot = self.snapshot
        for fact in (snapshot.sharing_providers, self.orphans):
            if isinstance(fact, Unknown):
                return fact
        orphans = list(known(self.orphans) or ())
        audit = AllocationAudit(
            snapshot, self.nodes, orphans, self.is_whole_cloud
        )
        distinct = set(audit.consumer_ids.values()) - {NO_PROVIDER}
        if len(distinct) == 1 and isinstance(cause := distinct.pop(), Unknown):
            return cause
        return audit.placed if isinstance(audit.placed, Unknown) else audit

    @functools.cached_property
    def cpu_models(self) -> Mapping[_CpuKind, Mapping[str, set[str]]]:
        """The service hosts that have each CPU model."""
        models: dict[_CpuKind, dict[str, set[str]]] = {}
        for node in self.nodes:
            if node.cpu and node.cpu.model:
                key = node.cpu.architecture, node.cpu.vendor
                alike = models.setdefault(key, collections.defaultdict(set))
                alike[node.cpu.model].add(node.service_host)
        return models


def read_orphans(fetch: Fetch, evidence: Evidence) -> None:
    if evidence.is_whole_cloud:
        roots = {root.uuid: root.name for root in fetch.snapshot.orphans()}
        fetch.providers(roots, _ORPHAN_PARTS)
