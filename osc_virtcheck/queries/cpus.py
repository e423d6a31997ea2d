"""Which CPU model could these hosts share?"""

from collections.abc import Sequence

from osc_virtcheck.cpu import cpu_baseline
from osc_virtcheck.cpu.cpu_baseline import Baseline
from osc_virtcheck.model.base import CannotAnswer, Failure
from osc_virtcheck.model.nodes import Host
from osc_virtcheck.model.source import Source
from osc_virtcheck.queries import accelerators


def baselines(source: Source, hosts: Sequence[Host]) -> list[Baseline]:
    """Return the baselines of QEMU hosts, from read-write probes."""
    if not source.reader.has_probes():
        raise CannotAnswer(
            'The facts file holds no CPU models; save one with --probe and '
            '--cpu-models'
        )
    verdicts = accelerators.judge_hosts(source, hosts)
    for verdict in verdicts:
        # A probe that failed as a whole has been noted already.
        if not isinstance(verdict.probe, Failure):
            source.note_probed(verdict.host, cpu_baseline.support(verdict))
    newest = source.cloud().newest_compute_microversion
    return cpu_baseline.of_hosts(verdicts, newest)
