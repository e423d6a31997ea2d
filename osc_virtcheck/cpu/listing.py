"""Which of these hosts have the same CPU, and where can their guests move?"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from osc_virtcheck import wording
from osc_virtcheck.cpu import cpu_groups
from osc_virtcheck.model import selection
from osc_virtcheck.model.answer import Answer
from osc_virtcheck.model.fetch import Fetch
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.selection import NodeSelector
from osc_virtcheck.model.snapshot import Snapshot


class Row(NamedTuple):
    nodes: Sequence[ComputeNode]
    name: str | None = None
    architecture: str | None = None
    vendor: str | None = None
    model: str | None = None
    reachable: Sequence[str] | None = None
    missing_flags: Mapping[str, Sequence[str]] | None = None


def read(fetch: Fetch, selector: NodeSelector) -> None:
    fetch.nodes(selector)


def answer(snapshot: Snapshot, selector: NodeSelector) -> Answer[Row]:
    nodes = selection.select_nodes(snapshot, selector)
    groups = cpu_groups.group_hosts(nodes)
    rows = (
        Row(
            group.nodes,
            group.name,
            group.signature.architecture,
            group.signature.vendor,
            ', '.join(group.models) or None,
            group.reachable(groups),
            group.missing_flags(groups),
        )
        for group in groups
    )
    result = Answer(snapshot, rows)
    if unknown := cpu_groups.ungrouped(nodes):
        result.rows.append(Row(unknown))
        names = wording.some(node.hypervisor_hostname for node in unknown)
        result.remarks.append(f'{names}: {cpu_groups.NO_CPU_INFO}')
    if others := len(nodes) - sum(len(row.nodes) for row in result.rows):
        result.remarks.append(
            f'Left out: {wording.count(others, "bare-metal node")}'
        )
    return result
