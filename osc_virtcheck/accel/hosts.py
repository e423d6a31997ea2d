"""Do these hosts give their guests KVM or emulation?"""

import dataclasses
from collections.abc import Collection, Iterable, Sequence

from osc_virtcheck import wording
from osc_virtcheck.accel import accelerator, observation, remedies, service
from osc_virtcheck.accel.accelerator import HostVerdict
from osc_virtcheck.model import selection
from osc_virtcheck.model.advice import NO_OPTIONS, Advice
from osc_virtcheck.model.answer import Answer
from osc_virtcheck.model.base import NOT_ASKED, known
from osc_virtcheck.model.fetch import CloudList, Fetch
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.selection import ALL_NODES, NodeSelector
from osc_virtcheck.model.snapshot import Part, Snapshot


@dataclasses.dataclass(frozen=True)
class Options:
    nodes: NodeSelector = ALL_NODES
    # Only the hosts with one of these labels. With none, all.
    accelerators: Collection[str] = ()
    with_zones: bool = False
    check: bool = False
    # Only the hosts that are down or disabled.
    out_of_service: bool = False
    advice: Advice = NO_OPTIONS


def read(fetch: Fetch, options: Options) -> None:
    zones = [CloudList.SERVICES] if options.with_zones else []
    nodes = fetch.nodes(options.nodes, *zones, parts=Part.ROOT_TRAITS)
    read_evidence(fetch, _listed(nodes, options))


def read_one(fetch: Fetch, options: Options) -> None:
    fetch.nodes(options.nodes)
    # No host is probed for a name that means several.
    read_evidence(fetch, [_only_node(fetch.snapshot, options)])


def read_evidence(fetch: Fetch, nodes: Sequence[ComputeNode]) -> None:
    """Ask for what ``verdicts`` uses."""
    fetch.probes(nodes, capabilities=True, domains=True)
    fetch.root_traits(nodes)


def verdicts(
    snapshot: Snapshot,
    nodes: Iterable[ComputeNode],
    advice: Advice = NO_OPTIONS,
) -> dict[str, HostVerdict]:
    """Return the verdict on each node, by its ID."""
    return {
        node.id: observation.observe(
            accelerator.judge(
                node,
                snapshot.root_traits(node) if node.is_qemu else NOT_ASKED,
                advice,
            ),
            snapshot.probes.get(node.id, NOT_ASKED),
        )
        for node in nodes
    }


def answer(snapshot: Snapshot, options: Options) -> Answer[HostVerdict]:
    nodes = _listed(selection.select_nodes(snapshot, options.nodes), options)
    found = verdicts(snapshot, nodes, options.advice).values()
    wanted = options.accelerators
    result = Answer(
        snapshot, (v for v in found if not wanted or v.label in wanted)
    )
    # A host with no verdict could be one that the filter asks for.
    unknown = [verdict for verdict in found if verdict.accelerator is None]
    if unknown and result.is_complete:
        names = wording.some(v.node.hypervisor_hostname for v in unknown)
        result.remarks.append(
            f'{names}: no verdict. To see why: '
            + options.advice.command(
                'accel show', remedies.argument(unknown[0].node)
            )
        )
    if options.check:
        result.check(nodes, (v.outcome for v in result.rows + unknown))
    return result


def answer_for_one(
    snapshot: Snapshot, options: Options
) -> Answer[HostVerdict]:
    """Also report what the probe missed of the machine and nova.conf."""
    node = _only_node(snapshot, options)
    verdict = verdicts(snapshot, [node], options.advice)[node.id]
    result = Answer(snapshot, [verdict])
    if (probe := known(verdict.probe)) and not service.is_absent(probe):
        result.errors += node.probe_errors(probe.machine, probe.config)
    if options.check:
        result.check([node], [verdict.outcome])
    return result


def _listed(
    nodes: Sequence[ComputeNode], options: Options
) -> Sequence[ComputeNode]:
    if not options.out_of_service:
        return nodes
    return [node for node in nodes if not node.in_service]


def _only_node(snapshot: Snapshot, options: Options) -> ComputeNode:
    nodes = selection.select_nodes(snapshot, options.nodes)
    return selection.only_node(nodes, options.nodes.names[0])
