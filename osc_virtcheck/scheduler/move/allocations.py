"""What each consumer holds on a host, over all of the host's providers."""

import collections
from collections.abc import Mapping

from osc_virtcheck.model.base import Fact, Failure, Unknown
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.snapshot import Part, Snapshot

# A class and an amount, for each that is held on each provider.
Shape = tuple[tuple[str, int], ...]
# By the consumer's UUID.
Allocations = Mapping[str, Shape]


def held_on(snapshot: Snapshot, node: ComputeNode) -> Fact[Allocations]:
    tree = snapshot.tree(node.id, Part.ALLOCATIONS)
    if isinstance(tree, Unknown):
        return tree
    held: dict[str, list[tuple[str, int]]] = collections.defaultdict(list)
    for provider in tree:
        if isinstance(provider.allocations, Unknown):
            reason = provider.allocations.reason
            return Failure(f'the list of its allocations is missing: {reason}')
        for allocation in provider.allocations:
            # Placement never stores that, so the record is damaged.
            if min(allocation.amounts.values(), default=0) < 1:
                return Failure('an allocation on it has no usable amount')
            held[allocation.consumer_uuid] += allocation.amounts.items()
    return {uuid: tuple(sorted(shape)) for uuid, shape in held.items()}
