"""The hosts whose disks are on a sharing provider of Placement."""

import collections
from collections.abc import Iterator, Sequence

from osc_virtcheck.capacity.storage import contradictions
from osc_virtcheck.capacity.storage.contradictions import Evidence
from osc_virtcheck.model.answer import Certainty
from osc_virtcheck.model.base import Unknown, known
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.pools import SIZE_TOLERANCE
from osc_virtcheck.model.providers import DISK, Provider
from osc_virtcheck.model.snapshot import Part, Snapshot


def is_reported_by(provider: Provider, node: ComputeNode) -> bool:
    """Tell whether the node reports a disk of this provider's size."""
    return any(
        abs(size - (node.disk_gib or 0)) <= size * SIZE_TOLERANCE
        for size in _sizes(provider)
    )


def pools_by_node(
    snapshot: Snapshot, nodes: Sequence[ComputeNode], evidence: Evidence
) -> dict[str, tuple[Certainty, str]]:
    """Return by node ID the name of its pool, and how that is known.

    Nova's libvirt driver reports a disk even if a sharing provider has it.
    """
    observed = collections.defaultdict(list)
    inferred = collections.defaultdict(list)
    for each in known(snapshot.sharing_providers) or ():
        if not any(_sizes(each.provider)):
            continue
        served = [n for n in nodes if n.id in each.served_root_uuids]
        alike = [n for n in served if is_reported_by(each.provider, n)]
        if contradictions.could_be_one_pool(alike, evidence):
            for node in alike:
                inferred[node.id].append(each.provider.name)
        for node in served:
            is_read = not isinstance(
                snapshot.tree(node.id, Part.USAGES), Unknown
            )
            if is_read and node.id not in evidence.used_gib:
                observed[node.id].append(each.provider.name)
    return {
        node_id: (certainty, ', '.join(sorted(names)))
        for certainty, found in (
            (Certainty.INFERRED, inferred),
            (Certainty.OBSERVED, observed),
        )
        for node_id, names in found.items()
    }


def _sizes(provider: Provider) -> Iterator[int]:
    """Yield the size of its disk, before and after ratio and reservation."""
    for inventory in known(provider.inventories) or ():
        if inventory.resource_class == DISK:
            yield inventory.total
    for usage in known(provider.usages) or ():
        if usage.resource_class == DISK:
            yield usage.capacity
