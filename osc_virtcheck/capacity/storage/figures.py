"""What hosts of one disk size report of their disks, and how to compare it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.pools import SIZE_TOLERANCE

# The figures are whole GiB, so a difference of one can be rounding.
ROUNDING_GIB = 1
# With four replicas a pool has 75 percent of the space that it has with three.
_REPLICA_STEP = 0.2


class Figures(NamedTuple):
    """In GiB. ``available`` is Nova's ``disk_available_least``."""

    size: int
    available: int
    used: int

    @property
    def overhead(self) -> int:
        """The space that is taken by anything but this host's guests."""
        return self.size - self.available - self.used


def figures_by_node(
    nodes: Iterable[ComputeNode], used_gib: Mapping[str, int]
) -> dict[ComputeNode, Figures]:
    """Leave out the nodes of which a figure is not known."""
    return {
        node: Figures(node.disk_gib, node.disk_available_gib, used)
        for node in nodes
        if node.disk_gib is not None
        and node.disk_available_gib is not None
        and (used := used_gib.get(node.id)) is not None
    }


def jitter_gib(size: int) -> float:
    """The hosts of a pool report at different times, while guests write."""
    return max(ROUNDING_GIB, size / 1000)


def slack_gib(size: int) -> float:
    """Even the hosts of a very busy pool differ by less than this."""
    return ROUNDING_GIB + size * SIZE_TOLERANCE


def may_differ_in_replicas(available: int, other: int) -> bool:
    """Tell whether these could be two pools of one Ceph cluster."""
    gap = abs(available - other)
    return gap > max(ROUNDING_GIB, _REPLICA_STEP * max(available, other))


def agree(available: int, other: int, within_gib: float) -> bool:
    return abs(available - other) <= within_gib and not may_differ_in_replicas(
        available, other
    )


def spread(numbers: Sequence[int]) -> int:
    return max(numbers) - min(numbers)
