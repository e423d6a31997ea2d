"""Which hosts would take a guest if they had room, and which are best."""

import collections
import dataclasses
from collections.abc import Mapping, Sequence

from osc_virtcheck.maintenance import guest_cpu
from osc_virtcheck.maintenance.guest_cpu import (
    CpuVerdict,
    GuestCpuNeeds,
    Match,
)
from osc_virtcheck.model.base import known
from osc_virtcheck.scheduler import conductor
from osc_virtcheck.scheduler.chain import FilterChain
from osc_virtcheck.scheduler.filtering import Filtered
from osc_virtcheck.scheduler.filters import Filter
from osc_virtcheck.scheduler.host_state import HostState
from osc_virtcheck.scheduler.site import Scheduler

_CPU_ORDER = (Match.LIKELY, None, Match.AT_RISK)


@dataclasses.dataclass(frozen=True)
class MoveSpec:
    """All but its ``RequestSpec`` that decides where a guest can go."""

    source: HostState
    # It stays in this zone if it can, even without a pin.
    zone: str | None
    uses_kvm: bool | None
    # None unless it moves while it runs.
    cpu: GuestCpuNeeds | None

    def judge_cpu(self, target: HostState) -> CpuVerdict:
        if self.cpu is None:
            return guest_cpu.STARTS_ANEW
        return self.cpu.judge(target.verdict)


@dataclasses.dataclass(frozen=True)
class Choice:
    # A lower rank is better.
    ranks: Mapping[HostState, tuple[int, ...]]
    # The filters that could not tell, for the hosts that have any.
    undecided: Mapping[HostState, Sequence[str]]
    # Why no host is left, if none is.
    blocker: str | None
    # False if the scheduler might take a host that is left out here.
    is_certain: bool


def choose(
    guest: MoveSpec,
    chain: FilterChain,
    states: Sequence[HostState],
    scheduler: Scheduler,
) -> Choice:
    source, zones = guest.source, known(scheduler.snapshot.zones) or {}
    found = (
        Filtered(states)
        .apply(conductor.same_kind(source))
        .apply(chain.filters)
    )
    found.apply(conductor.keeps_kvm(source, guest.uses_kvm))
    if guest.cpu is not None:
        found.apply(conductor.new_enough(source, scheduler))
    left, blocker = found.left, None
    if not states:
        blocker = 'there is no other host'
    elif not left and isinstance(last := found.steps[-1].test, Filter):
        blocker = f'only hosts {last.fault} are left'
    undecided = collections.defaultdict(list)
    for step, some in found.undecided.items():
        for state in some:
            undecided[state].append(step)

    pool = guest.source.tree.declared_pool
    ranks: dict[HostState, tuple[int, ...]] = {
        state: (
            state in undecided,
            _CPU_ORDER.index(guest.judge_cpu(state).match),
            zones.get(state.node.service_host) != guest.zone,
            state.tree.declared_pool != pool,
            state.verdict.accelerator is not guest.source.verdict.accelerator,
        )
        for state in left
    }
    return Choice(ranks, undecided, blocker, found.is_certain)
