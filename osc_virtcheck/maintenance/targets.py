"""Which hosts would take a guest if they had room, and which are best."""

import collections
import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence

from osc_virtcheck.accel.accelerator import Accelerator
from osc_virtcheck.maintenance import candidates, guest_cpu
from osc_virtcheck.maintenance.guest_cpu import (
    CpuVerdict,
    GuestCpuNeeds,
    Match,
)
from osc_virtcheck.maintenance.search import Cost
from osc_virtcheck.model.servers import ServerGroup
from osc_virtcheck.scheduler.filters import Filter
from osc_virtcheck.scheduler.host_state import HostState
from osc_virtcheck.scheduler.request_spec import Demands

AFFINITY = 'affinity'
ANTI_AFFINITY = 'anti-affinity'

_CPU_ORDER = (Match.LIKELY, None, Match.AT_RISK)


def binding_groups(
    groups: Iterable[ServerGroup], server_ids: Iterable[str]
) -> list[ServerGroup]:
    """Return the groups with a hard policy that hold one of the servers."""
    ids = frozenset(server_ids)
    return [
        group
        for group in groups
        if group.policy in (AFFINITY, ANTI_AFFINITY)
        and not group.member_ids.isdisjoint(ids)
    ]


@dataclasses.dataclass(frozen=True, eq=False)
class Membership:
    """A server group with a hard policy, and where its members are."""

    group: ServerGroup
    # How many are on each service host.
    counts: collections.Counter[str]
    is_complete: bool = True

    def costs(self, target: HostState) -> tuple[Cost, ...]:
        """Count the places that a group has on a host like any resource."""
        if self.group.policy != ANTI_AFFINITY:
            return ()
        name = target.host.service_host
        free = self.group.max_per_host - self.counts[name]
        return (Cost((name, self.group.id), 1, free),)

    def passes(self, target: HostState) -> bool:
        if self.group.policy == AFFINITY:
            # Nova counts the moving server too, so it cannot lead the way.
            return target.host.service_host in self.counts
        return all(cost.free > 0 for cost in self.costs(target))


@dataclasses.dataclass(frozen=True)
class Traveller:
    """All but its flavor and image that decides where a guest can go."""

    source: HostState
    # It stays in this zone if it can, even without a pin.
    zone: str | None
    uses_kvm: bool | None
    # None unless it moves while it runs.
    cpu: GuestCpuNeeds | None
    membership: Membership | None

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
    guest: Traveller,
    demands: Demands,
    states: Sequence[HostState],
    zones: Mapping[str, str],
) -> Choice:
    left, is_certain = states, True
    blocker = None if states else 'there is no other host'
    undecided = collections.defaultdict(list)
    for test in _filters(guest, demands):
        kept = []
        for state in left:
            if (passes := test.passes(state)) is None:
                undecided[state].append(test.name)
            if passes is not False:
                kept.append(state)
        is_certain &= test.is_certain or len(kept) == len(left)
        if left and not kept:
            blocker = f'only hosts {test.fault} are left'
        left = kept

    pool = candidates.declared_pool(guest.source)
    ranks: dict[HostState, tuple[int, ...]] = {
        state: (
            state in undecided,
            _CPU_ORDER.index(guest.judge_cpu(state).match),
            zones.get(state.host.service_host) != guest.zone,
            candidates.declared_pool(state) != pool,
            state.verdict.accelerator is not guest.source.verdict.accelerator,
        )
        for state in left
    }
    return Choice(ranks, undecided, blocker, is_certain)


def _filters(guest: Traveller, demands: Demands) -> Iterator[Filter]:
    yield from _of_hypervisor(guest)
    yield from demands.host_filters
    yield _has_been_read(demands.request.totals)
    yield from demands.trait_filters
    yield from demands.late_filters
    yield from _of_guest(guest)


def _has_been_read(classes: Iterable[str]) -> Filter:
    return Filter(
        'not read',
        lambda state: state.is_read(classes),
        'whose room could not be read',
        'Mend what the warning names, and plan again.',
        is_certain=False,
    )


def _same(ours: object, theirs: object) -> bool | None:
    return None if ours is None or theirs is None else ours == theirs


def _of_hypervisor(guest: Traveller) -> Iterator[Filter]:
    kind = guest.source.host.hypervisor_type
    yield Filter(
        'hypervisor type',
        lambda state: _same(kind, state.host.hypervisor_type),
        f'of another type than {kind}',
        'Add a host of that type.',
    )
    native = guest.source.verdict.architecture
    yield Filter(
        'architecture',
        lambda state: _same(native, state.verdict.architecture),
        f'of another architecture than {native}',
        'Add a host of that architecture.',
    )


def _of_guest(guest: Traveller) -> Iterator[Filter]:
    def offers_kvm(state: HostState) -> bool | None:
        has_kvm = _same(Accelerator.KVM, state.verdict.accelerator)
        return has_kvm or (has_kvm if guest.uses_kvm else None)

    def is_new_enough(state: HostState) -> bool | None:
        ours = guest.source.host.hypervisor_version
        theirs = state.host.hypervisor_version
        return None if ours is None or theirs is None else theirs >= ours

    if guest.source.host.is_qemu and guest.uses_kvm is not False:
        # To Nova both are QEMU, so it would let the guest go and fail.
        yield Filter('KVM', offers_kvm, 'that emulate', 'Add a KVM host.')
    if guest.cpu is not None:
        version = guest.source.verdict.hypervisor_version
        yield Filter(
            'hypervisor version',
            is_new_enough,
            f'with a hypervisor older than {version}',
            'Upgrade a target first, or migrate the guest cold.',
        )
    if member := guest.membership:
        policy, name = member.group.policy, member.group.name
        yield Filter(
            'server group',
            member.passes,
            f'ruled out by the {policy} group {name}',
            'Move the guest with Nova forced past its scheduler.',
            is_certain=member.is_complete,
        )
