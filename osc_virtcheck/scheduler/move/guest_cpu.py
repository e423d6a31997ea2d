"""Whether a running guest's CPU is likely to be accepted by another host."""

import dataclasses
import enum

from osc_virtcheck import wording
from osc_virtcheck.accel.accelerator import Accelerator, HostVerdict
from osc_virtcheck.cpu import cpu_groups
from osc_virtcheck.cpu.cpu_groups import Signature
from osc_virtcheck.model.base import known
from osc_virtcheck.model.libvirt import Domain


class Match(enum.Enum):
    """libvirt decides in the end, so neither of these is a promise."""

    LIKELY = 'likely'
    AT_RISK = 'at-risk'


@dataclasses.dataclass(frozen=True)
class CpuVerdict:
    match: Match | None
    reason: str


STARTS_ANEW = CpuVerdict(Match.LIKELY, 'it starts anew on the target')


@dataclasses.dataclass(frozen=True)
class GuestCpuNeeds:
    """What a guest needs of a target's CPU: by default, every source flag."""

    # The CPU of the host that it runs on.
    source: Signature | None
    is_emulated: bool = False
    is_passthrough: bool = False
    # The guest's flags, if a probe saw them.
    flags: frozenset[str] | None = None
    # Without a custom model, Nova compares the source host's CPU too.
    nova_compares_hosts: bool = False

    def judge(self, target: HostVerdict) -> CpuVerdict:
        if self.is_emulated and target.accelerator is Accelerator.TCG:
            return CpuVerdict(Match.LIKELY, 'its CPU is emulated')
        theirs = cpu_groups.signature(target.node.cpu)
        if self.source is None or theirs is None:
            return CpuVerdict(None, cpu_groups.NO_CPU_INFO)
        if not self.source.is_same_kind(theirs):
            return _at_risk("the target's CPU is of another vendor or kind")
        if self.is_passthrough and self.source != theirs:
            return _at_risk('it has host-passthrough, and the CPUs differ')
        missing = self.source.flags - theirs.flags
        if not missing:
            return CpuVerdict(
                Match.LIKELY, 'the target has every flag of the source'
            )
        lacks = f'the target lacks {wording.some(sorted(missing))}'
        if self.flags is None:
            return _at_risk(f'{lacks}, which the source has')
        if used := sorted(missing & self.flags):
            return _at_risk(
                f'the target lacks {wording.some(used)}, which the guest has'
            )
        if self.nova_compares_hosts:
            return _at_risk(
                f'{lacks}; the guest does too, but Nova compares the hosts '
                'unless skip_cpu_compare_on_dest is set'
            )
        return CpuVerdict(
            Match.LIKELY, 'the target has every flag of the guest'
        )


def _at_risk(reason: str) -> CpuVerdict:
    return CpuVerdict(Match.AT_RISK, reason)


def needs(
    source: HostVerdict, domain: Domain | None, *, is_emulated: bool
) -> GuestCpuNeeds:
    found = GuestCpuNeeds(cpu_groups.signature(source.node.cpu), is_emulated)
    probe = known(source.probe)
    daemon = known(probe.daemon) if probe else None
    if not (probe and daemon and domain and domain.is_active and domain.cpu):
        return found
    cpu, config = domain.cpu, known(probe.config)
    if cpu.mode in ('host-passthrough', 'maximum'):
        return dataclasses.replace(found, is_passthrough=True)
    if (flags := daemon.model_features.get(cpu.model or '')) is None:
        return found
    return dataclasses.replace(
        found,
        flags=(flags | cpu.added) - cpu.removed,
        nova_compares_hosts=config is not None
        and config.cpu_mode.value != 'custom'
        and config.skip_cpu_compare_on_dest.value is not True,
    )
