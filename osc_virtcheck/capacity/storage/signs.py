"""Tell a Ceph pool from disks in files by the figures of the hypervisors.

On Ceph, ``disk_available_least`` is the pool's MAX AVAIL, so the hosts agree
on it whatever each of them uses. With files it falls by the size of each disk
on the host. Where the hosts' use is equal, the figures cannot tell.
"""

import dataclasses
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

from osc_virtcheck.capacity.storage import figures, files
from osc_virtcheck.capacity.storage.figures import ROUNDING_GIB, Figures
from osc_virtcheck.capacity.storage.record import Backend, Storage
from osc_virtcheck.model import selection
from osc_virtcheck.model.answer import Certainty
from osc_virtcheck.model.nodes import ComputeNode

# On a pool, use differs at least this many times as much as available space.
_POOL_FACTOR = 5

_Figures = Mapping[ComputeNode, Figures]


@dataclasses.dataclass(eq=False)
class _Group:
    """Hosts that agree on their available space."""

    nodes: list[ComputeNode]
    least: int
    most: int
    # The figures of the hosts that are up, and whose use is known.
    current: set[Figures] = dataclasses.field(default_factory=set)

    @property
    def looks_like_pool(self) -> bool:
        if not self.current:
            return False
        _, available, used = zip(*self.current, strict=True)
        return figures.spread(used) >= max(
            ROUNDING_GIB + 1, _POOL_FACTOR * figures.spread(available)
        )

    def is_near(self, other: '_Group', within_gib: float) -> bool:
        lower, upper = sorted((self, other), key=lambda group: group.least)
        return figures.agree(lower.most, upper.least, within_gib)


def infer(
    nodes: Sequence[ComputeNode], used_gib: Mapping[str, int]
) -> dict[str, Storage]:
    """Return by ID the storage of nodes that all report one disk size."""
    size = nodes[0].disk_gib or 0
    reported = figures.figures_by_node(nodes, used_gib)
    groups = _by_available_space(nodes, reported, size)
    on_pools = sum(len(g.current) for g in groups if g.looks_like_pool)
    # Among many local disks, some agree by chance.
    current = _current(groups)
    has_pools = 2 * on_pools >= len(current) and not files.overhead_range(
        current
    )
    with_files = [] if has_pools else _with_files(groups, reported)

    rest = selection.sorted_nodes(set(nodes).difference(with_files))
    groups = _by_available_space(rest, reported, size)
    pools = [g for g in groups if has_pools and g.looks_like_pool]
    found: dict[str, Storage] = {}
    for near in _could_share(groups, pools, size):
        key = _name(node for group in near for node in group.nodes)
        # Two pools with such close figures may be one very busy pool.
        is_clear = sum(group in pools for group in near) == 1
        for group in near:
            storage = _infer_storage(group, key, is_clear and group in pools)
            found |= {node.id: storage for node in group.nodes}
    found |= {node.id: Storage() for node in rest if node.id not in found}
    if any(node.is_up and node.disk_available_gib is None for node in rest):
        key = _name(rest)
        found = {
            node_id: dataclasses.replace(storage, could_share=key)
            for node_id, storage in found.items()
        }
    if with_files:
        storage = Storage(
            Certainty.INFERRED, uses_files=True, could_share=_name(with_files)
        )
        found |= {node.id: storage for node in with_files}
    return found


def _infer_storage(group: _Group, could_share: str, is_pool: bool) -> Storage:
    name = _name(group.nodes)
    if not is_pool:
        return Storage(same_figures=name, could_share=could_share)
    return Storage(
        Certainty.INFERRED,
        f'pool-of-{name}',
        Backend.RBD,
        same_figures=name,
        could_share=could_share,
    )


def _name(nodes: Iterable[ComputeNode]) -> str:
    return min((node.service_host for node in nodes), key=selection.natural)


def _current(groups: Iterable[_Group]) -> list[Figures]:
    return [each for group in groups for each in group.current]


def _by_available_space(
    nodes: Sequence[ComputeNode], reported: _Figures, size: int
) -> list[_Group]:
    """Return the groups, the one with the least space first."""
    available = {
        node: node.disk_available_gib
        for node in nodes
        if node.disk_available_gib is not None
    }
    groups: list[_Group] = []
    jitter = figures.jitter_gib(size)
    up = (node for node in available if node.is_up)
    for node in sorted(up, key=available.__getitem__):
        space = available[node]
        if not (groups and figures.agree(groups[-1].most, space, jitter)):
            groups.append(_Group([], space, space))
        groups[-1].nodes.append(node)
        groups[-1].most = space
        if node in reported:
            groups[-1].current.add(reported[node])
    # The figures of a host that is down are old, so they may be far off.
    for node in (node for node in available if not node.is_up):
        space = available[node]
        near = [g for g in groups if figures.agree(g.most, space, math.inf)]
        if len(near) == 1:
            near[0].nodes.append(node)
    return groups


def _with_files(
    groups: Sequence[_Group], reported: _Figures
) -> list[ComputeNode]:
    overheads = files.overhead_range(
        _current(group for group in groups if not group.looks_like_pool)
    )
    # One host of a pool can match the overhead by chance, but not all.
    on_pools = {
        node
        for group in groups
        if group.looks_like_pool
        and any(each.overhead not in overheads for each in group.current)
        for node in group.nodes
    }
    return [
        node
        for node, each in reported.items()
        if each.overhead in overheads and node not in on_pools
    ]


def _could_share(
    groups: Sequence[_Group], pools: Sequence[_Group], size: int
) -> Iterator[list[_Group]]:
    """Yield the sets of groups whose figures one pool could explain."""
    slack = figures.slack_gib(size)
    found: list[_Group] = []
    reach = -math.inf
    for group in groups:
        if found and (group in pools or found[-1] in pools):
            is_linked = group.is_near(found[-1], slack)
        else:
            is_linked = group.least <= reach + slack
        if found and not is_linked:
            yield found
            found, reach = [], -math.inf
        found.append(group)
        # On NFS, a host takes up to its own use off the available space.
        most_used = max((each.used for each in group.current), default=0)
        reach = max(reach, group.most + (0 if group in pools else most_used))
    if found:
        yield found
