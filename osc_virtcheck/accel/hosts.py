"""Do these hosts give their guests KVM or emulation?"""

import dataclasses
from collections.abc import Collection, Iterable, Iterator

from osc_virtcheck import wording
from osc_virtcheck.accel import accelerator, observation, service
from osc_virtcheck.accel.accelerator import HostVerdict
from osc_virtcheck.model import selection
from osc_virtcheck.model.answer import Answer
from osc_virtcheck.model.base import NOT_ASKED, known
from osc_virtcheck.model.needs import Needs
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.selection import ALL_NODES, NodeSelector
from osc_virtcheck.model.snapshot import Need, Snapshot

# For a verdict that is observed if there are probes.
OBSERVED = Need.ROOT_TRAITS | Need.PROBES | Need.CAPABILITIES | Need.DOMAINS


@dataclasses.dataclass(frozen=True)
class Options:
    nodes: NodeSelector = ALL_NODES
    # Only the hosts with one of these labels. With none, all.
    accelerators: Collection[str] = ()
    with_zones: bool = False
    check: bool = False


def _read(snapshot: Snapshot, options: Options) -> Iterator[Needs]:
    zones = Need.SERVICES if options.with_zones else Need.NOTHING
    yield Needs(OBSERVED | zones, options.nodes)


def _read_name(snapshot: Snapshot, options: Options) -> Iterator[Needs]:
    yield Needs(nodes=options.nodes)


def _read_one(snapshot: Snapshot, options: Options) -> Iterator[Needs]:
    yield Needs(OBSERVED, selection.these([_only_node(snapshot, options)]))


READS = (_read,)
# No host is probed for a name that means several.
READS_OF_ONE = (_read_name, _read_one)


def verdicts(
    snapshot: Snapshot, nodes: Iterable[ComputeNode]
) -> dict[str, HostVerdict]:
    """Return the verdict on each node, by its ID."""
    return {
        node.id: observation.observe(
            accelerator.judge(
                node, snapshot.root_traits(node) if node.is_qemu else NOT_ASKED
            ),
            snapshot.probes.get(node.id, NOT_ASKED),
        )
        for node in nodes
    }


def answer(snapshot: Snapshot, options: Options) -> Answer[HostVerdict]:
    nodes = selection.select_nodes(snapshot, options.nodes)
    found = verdicts(snapshot, nodes).values()
    wanted = options.accelerators
    result = Answer(
        snapshot, (v for v in found if not wanted or v.label in wanted)
    )
    # A host with no verdict could be one that the filter asks for.
    unknown = [verdict for verdict in found if verdict.accelerator is None]
    if unknown and result.is_complete:
        names = wording.some(v.node.hypervisor_hostname for v in unknown)
        result.remarks.append(
            f"{names}: no verdict; 'hypervisor accel show' says why"
        )
    if options.check:
        result.check(nodes, (v.outcome for v in result.rows + unknown))
    return result


def answer_for_one(
    snapshot: Snapshot, options: Options
) -> Answer[HostVerdict]:
    """The options name one node, of which the machine is shown too."""
    node = _only_node(snapshot, options)
    verdict = verdicts(snapshot, [node])[node.id]
    result = Answer(snapshot, [verdict])
    if (probe := known(verdict.probe)) and not service.is_absent(probe):
        result.errors += node.probe_errors(probe.machine, probe.config)
    if options.check:
        result.check([node], [verdict.outcome])
    return result


def _only_node(snapshot: Snapshot, options: Options) -> ComputeNode:
    nodes = selection.select_nodes(snapshot, options.nodes)
    return selection.only_node(nodes, options.nodes.names[0])
