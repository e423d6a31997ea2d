"""Which CPU model could these hosts share?"""

import dataclasses

from osc_virtcheck import wording
from osc_virtcheck.accel import hosts
from osc_virtcheck.cpu import models
from osc_virtcheck.cpu.models import Baseline
from osc_virtcheck.model import selection
from osc_virtcheck.model.advice import NO_OPTIONS, Advice
from osc_virtcheck.model.answer import Answer, Outcome
from osc_virtcheck.model.base import Failure, known
from osc_virtcheck.model.fetch import Fetch
from osc_virtcheck.model.selection import NodeSelector
from osc_virtcheck.model.snapshot import Snapshot


@dataclasses.dataclass(frozen=True)
class Options:
    nodes: NodeSelector
    advice: Advice = NO_OPTIONS


def read(fetch: Fetch, options: Options) -> None:
    nodes = [node for node in fetch.nodes(options.nodes) if node.is_qemu]
    fetch.probes(nodes)
    fetch.root_traits(nodes)


def answer(snapshot: Snapshot, options: Options) -> Answer[Baseline]:
    nodes = selection.select_nodes(snapshot, options.nodes)
    on_qemu = (node for node in nodes if node.is_qemu)
    verdicts = list(hosts.verdicts(snapshot, on_qemu, options.advice).values())
    newest = snapshot.cloud.newest_compute_microversion
    result = Answer(snapshot, models.find_baselines(verdicts, newest))
    result.name_left_out(options.nodes, nodes)
    if others := len(nodes) - len(verdicts):
        count = wording.count(others, 'hypervisor')
        result.remarks.append(f'Left out: {count} of another type than QEMU')
    for verdict in verdicts:
        # A probe that failed as a whole is among the read errors already.
        if not isinstance(verdict.probe, Failure):
            result.errors += verdict.node.probe_errors(models.support(verdict))
        # nova-compute would not start on a host that the model does not suit.
        if not known(models.support(verdict)):
            result.outcomes.add(Outcome.UNSETTLED)
    for row in result.rows:
        kind = filter(None, (row.vendor, row.architecture, row.virt_type))
        if row.notes and row.nodes:
            result.remarks.append(f'{" ".join(kind)}: {"; ".join(row.notes)}')
        if row.config is None:
            result.outcomes.add(Outcome.UNSETTLED)
    return result
