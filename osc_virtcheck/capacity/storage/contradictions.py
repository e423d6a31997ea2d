"""Refuse a declaration that a probe or the hosts' figures contradict."""

import collections
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from osc_virtcheck import wording
from osc_virtcheck.capacity.storage import figures
from osc_virtcheck.capacity.storage.record import Storage
from osc_virtcheck.model import pools, selection
from osc_virtcheck.model.answer import Certainty
from osc_virtcheck.model.base import CannotAnswer
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.pools import Declaration


class Evidence(NamedTuple):
    """Each mapping is keyed by node ID."""

    probed: Mapping[str, Storage]
    inferred: Mapping[str, Storage]
    used_gib: Mapping[str, int]

    def observed(self, node: ComputeNode) -> Storage | None:
        found = self.probed.get(node.id)
        is_seen = found and found.certainty is Certainty.OBSERVED
        return found if is_seen else None


def check(
    members: Mapping[Declaration, Sequence[ComputeNode]], evidence: Evidence
) -> None:
    """Raise ``CannotAnswer`` for the first declaration that is wrong."""
    owners: dict[str, Declaration] = {}
    for declared, nodes in members.items():
        if not declared.is_shared:
            _refuse('--local-disk', _against_local_disks(nodes, evidence))
            continue
        _refuse(
            f'The disk pool {declared.name}', _against_pool(nodes, evidence)
        )
        for node in nodes:
            if (seen := evidence.observed(node)) and seen.pool:
                other = owners.setdefault(seen.pool, declared)
                if other != declared:
                    raise CannotAnswer(
                        f'The disk pools {other.name} and {declared.name} are '
                        f'one: a probe shows {_names([node])} on {seen.pool}; '
                        'declare one aggregate for all of its hosts'
                    )


def check_no_pools(nodes: Sequence[ComputeNode], evidence: Evidence) -> None:
    _refuse('--no-shared-disk', _against_local_disks(nodes, evidence))


def could_be_one_pool(
    nodes: Sequence[ComputeNode], evidence: Evidence
) -> bool:
    return not any(_against_pool(nodes, evidence))


def _refuse(declaration: str, reasons: Iterator[str]) -> None:
    if reason := next(reasons, None):
        raise CannotAnswer(
            f'{declaration} does not match the hosts: {reason}; correct the '
            'declaration, or leave it out'
        )


def _against_local_disks(
    nodes: Sequence[ComputeNode], evidence: Evidence
) -> Iterator[str]:
    probed = [n for n in nodes if n.id in evidence.probed]
    if shared := [n for n in probed if not evidence.probed[n.id].is_local]:
        yield f'a probe shows {_names(shared)} on a pool'
    unprobed = (n for n in nodes if n.id not in evidence.probed)
    if shared := [n for n in unprobed if evidence.inferred[n.id].pool]:
        yield (
            f"Nova's disk figures show {_names(shared)} on a Ceph pool "
            '(after a boot, they need a minute to be right)'
        )


def _against_pool(
    nodes: Sequence[ComputeNode], evidence: Evidence
) -> Iterator[str]:
    seen = {n: storage for n in nodes if (storage := evidence.observed(n))}
    if local := [node for node in seen if seen[node].is_local]:
        yield f'a probe shows local disks on {_names(local)}'
    probed = {
        n: evidence.probed[n.id] for n in nodes if n.id in evidence.probed
    }
    pooled = {n: (s.pool, s.uses_files) for n, s in probed.items() if s.pool}
    if others := _minority(pooled):
        yield f'a probe shows {_names(others)} on another pool than the rest'
    if others := _minority({n: s.uses_files for n, s in probed.items()}):
        yield f'a probe shows another images_type on {_names(others)}'
    if len(seen) == len(nodes):
        return

    up = [node for node in nodes if node.is_up and node.disk_gib]
    sizes = pools.by_disk_size(up)
    if others := _minority({n: id(each) for each in sizes for n in each}):
        yield f'the disk of {_names(others)} has another size than the rest'
    if others := _other_available_space(up, evidence):
        yield f'the available space of {_names(others)} differs from the rest'


def _other_available_space(
    nodes: Sequence[ComputeNode], evidence: Evidence
) -> list[ComputeNode]:
    inferred = {node: evidence.inferred[node.id] for node in nodes}
    if any(storage.pool for storage in inferred.values()):
        return _minority({n: s.could_share for n, s in inferred.items()})
    # On a shared file system, a host takes at most its own use off the space.
    reported = figures.figures_by_node(nodes, evidence.used_gib)
    most = min((f.available + f.used for f in reported.values()), default=0)
    return [
        node
        for node, each in reported.items()
        if each.available - most > figures.slack_gib(each.size)
    ]


def _minority(values: Mapping[ComputeNode, Hashable]) -> list[ComputeNode]:
    """Return the nodes that do not have the most common value."""
    common = collections.Counter(values.values()).most_common(1)
    return [node for node, value in values.items() if value != common[0][0]]


def _names(nodes: Iterable[ComputeNode]) -> str:
    return wording.some(n.service_host for n in selection.sorted_nodes(nodes))
