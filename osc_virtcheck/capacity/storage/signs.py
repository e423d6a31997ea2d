"""Tell a Ceph pool from disks in files by the figures of the hypervisors.

On Ceph, ``disk_available_least`` is the pool's MAX AVAIL, so the hosts agree
on it whatever each of them uses. With files it falls by the size of each disk
on the host. Where the hosts' use is equal, the figures cannot tell.
"""

import statistics
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from osc_virtcheck.capacity.storage.record import Backend, Storage
from osc_virtcheck.model import selection
from osc_virtcheck.model.answer import Certainty
from osc_virtcheck.model.nodes import ComputeNode

# The figures are whole GiB, so a difference of one can be rounding.
_LEAST_DIFFERENCE_GIB = 2
# On a pool, use differs at least this many times as much as available space.
_POOL_FACTOR = 5
# Other files, such as cached images, also take space from local disks.
_FILES_SLOPES = (-2.0, -0.5)
_FILES_CORRELATION = -0.7


class Figures(NamedTuple):
    """What a host reports of its disk, in GiB."""

    available: int
    used: int


def current_figures(
    nodes: Sequence[ComputeNode], used_gib: Mapping[str, int]
) -> dict[ComputeNode, Figures]:
    """Leave out a host that is down, as its figures are old."""
    return {
        node: Figures(node.disk_available_gib, used_gib[node.id])
        for node in nodes
        if node.is_up
        and node.disk_available_gib is not None
        and node.id in used_gib
    }


def infer(
    nodes: Sequence[ComputeNode], used_gib: Mapping[str, int]
) -> dict[str, Storage]:
    """Return by ID the storage of nodes that all report one disk size."""
    figures = current_figures(nodes, used_gib)
    groups = _by_available_space(nodes)
    distinct = [
        {figures[n] for n in group if n in figures} for group in groups
    ]
    on_pools = sum(len(each) for each in distinct if _looks_like_pool(each))
    # Among many local disks, a few agree by chance.
    has_pools = on_pools > 0 and 2 * on_pools >= sum(map(len, distinct))
    has_files = _looks_like_files(list(figures.values()), _tolerance(nodes))
    if has_files and not has_pools:
        files = Storage(Certainty.INFERRED, uses_files=True)
        return {node.id: files for node in nodes}

    found = dict.fromkeys((node.id for node in nodes), Storage())
    for group, its_figures in zip(groups, distinct, strict=True):
        name = selection.sorted_nodes(group)[0].service_host
        storage = Storage(same_figures=name)
        if has_pools and not has_files and _looks_like_pool(its_figures):
            storage = Storage(
                Certainty.INFERRED,
                f'pool-of-{name}',
                Backend.RBD,
                same_figures=name,
            )
        found.update((node.id, storage) for node in group)
    return found


def _tolerance(nodes: Sequence[ComputeNode]) -> float:
    """The hosts of a pool report at different times, while guests write."""
    return max(1, (nodes[0].disk_gib or 0) / 1000)


def _by_available_space(
    nodes: Sequence[ComputeNode],
) -> list[list[ComputeNode]]:
    """Group the hosts that agree. Those that are down join a single group."""
    available = {
        node: node.disk_available_gib
        for node in nodes
        if node.disk_available_gib is not None
    }
    up = [node for node in available if node.is_up]
    groups: list[list[ComputeNode]] = []
    tolerance = _tolerance(nodes)
    for node in sorted(up, key=available.__getitem__):
        if (
            not groups
            or available[node] - available[groups[-1][-1]] > tolerance
        ):
            groups.append([])
        groups[-1].append(node)
    if len(groups) == 1:
        groups[0] += (node for node in available if not node.is_up)
    return groups


def _looks_like_pool(figures: set[Figures]) -> bool:
    if not figures:
        return False
    available, used = zip(*figures, strict=True)
    return _spread(used) >= max(
        _LEAST_DIFFERENCE_GIB, _POOL_FACTOR * _spread(available)
    )


def _looks_like_files(figures: Sequence[Figures], tolerance: float) -> bool:
    if not figures:
        return False
    available, used = zip(*figures, strict=True)
    if (
        _spread(used) < _LEAST_DIFFERENCE_GIB
        or _spread(available) <= tolerance
    ):
        return False
    steepest, flattest = _FILES_SLOPES
    slope = statistics.linear_regression(used, available).slope
    return (
        steepest <= slope <= flattest
        and statistics.correlation(used, available) <= _FILES_CORRELATION
    )


def _spread(numbers: Sequence[int]) -> int:
    return max(numbers) - min(numbers)
