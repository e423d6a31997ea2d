"""All that the scheduler knows of a compute node, in one record."""

import collections
import dataclasses
import functools
from collections.abc import Mapping, Sequence

from osc_virtcheck.accel import hosts
from osc_virtcheck.accel.accelerator import Accelerator, HostVerdict
from osc_virtcheck.capacity import provider_tree
from osc_virtcheck.capacity.provider_tree import ProviderTree
from osc_virtcheck.model.advice import NO_OPTIONS, Advice
from osc_virtcheck.model.base import grouped, known
from osc_virtcheck.model.fetch import CloudList, Fetch
from osc_virtcheck.model.nodes import Aggregate, ComputeNode
from osc_virtcheck.model.pools import PoolOptions
from osc_virtcheck.model.selection import NodeSelector
from osc_virtcheck.model.snapshot import PROVIDER_SUMMARY, Part, Snapshot


@dataclasses.dataclass(frozen=True, eq=False)
class HostState:
    node: ComputeNode
    verdict: HostVerdict
    tree: ProviderTree
    # None if they could not be read.
    aggregates: tuple[Aggregate, ...] | None

    @property
    def name(self) -> str:
        return self.node.hypervisor_hostname

    @functools.cached_property
    def metadata(self) -> Mapping[str, set[str]]:
        """The values of each key over its aggregates, split on commas."""
        values: dict[str, set[str]] = collections.defaultdict(set)
        for aggregate in self.aggregates or ():
            for key, text in aggregate.metadata.items():
                values[key].update(part.strip() for part in text.split(','))
        return dict(values)

    def emulates(self, architecture: str | None) -> bool | None:
        """Whether a new guest would be emulated. None means a native one."""
        accelerator = self.verdict.accelerator
        if accelerator is not Accelerator.KVM:
            return accelerator and accelerator is Accelerator.TCG
        if architecture is None:
            return False
        native = self.verdict.architecture
        return None if native is None else architecture != native


def read(
    fetch: Fetch,
    selector: NodeSelector,
    pools: PoolOptions,
    *lists: CloudList,
    parts: Part = Part.NOTHING,
    observed: bool = False,
) -> Sequence[ComputeNode]:
    """Return the selected nodes, and ask for what ``build_states`` uses.

    With ``observed`` and --probe, the nodes are probed too.
    """
    nodes = fetch.nodes(
        selector,
        CloudList.SHARING_PROVIDERS,
        CloudList.AGGREGATES,
        *lists,
        parts=PROVIDER_SUMMARY | parts,
    )
    if observed:
        hosts.read_evidence(fetch, nodes)
    fetch.pools(nodes, pools)
    return nodes


def build_states(
    snapshot: Snapshot,
    nodes: Sequence[ComputeNode],
    pools: PoolOptions,
    advice: Advice = NO_OPTIONS,
) -> dict[str, HostState]:
    """Return the state of each node, by its ID."""
    trees = provider_tree.build_trees(snapshot, nodes, pools, PROVIDER_SUMMARY)
    verdicts = hosts.verdicts(snapshot, nodes, advice)
    aggregates = known(snapshot.aggregates)
    by_host = grouped(
        (h, a) for a in aggregates or () for h in a.service_hosts
    )
    return {
        node.id: HostState(
            node,
            verdicts[node.id],
            trees[node.id],
            None if aggregates is None else tuple(by_host[node.service_host]),
        )
        for node in nodes
    }
