"""Which hosts would take a guest if they had room, and which are best."""

import collections
import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence

from osc_virtcheck.accel.accelerator import Accelerator
from osc_virtcheck.maintenance import guest_cpu
from osc_virtcheck.maintenance.guest_cpu import (
    CpuVerdict,
    GuestCpuNeeds,
    Match,
)
from osc_virtcheck.maintenance.search import Cost
from osc_virtcheck.model.base import Fact, Unknown, items
from osc_virtcheck.model.servers import Server, ServerGroup
from osc_virtcheck.model.snapshot import Snapshot
from osc_virtcheck.scheduler.chain import FilterChain
from osc_virtcheck.scheduler.filtering import Filtered
from osc_virtcheck.scheduler.filters import Filter
from osc_virtcheck.scheduler.host_state import HostState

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
        name = target.node.service_host
        free = self.group.max_per_host - self.counts[name]
        return (Cost((name, self.group.id), 1, free),)

    def passes(self, target: HostState) -> bool:
        if self.group.policy == AFFINITY:
            # Nova counts the moving server too, so it cannot lead the way.
            return target.node.service_host in self.counts
        return all(cost.free > 0 for cost in self.costs(target))


def memberships(
    snapshot: Snapshot, servers: Iterable[Server]
) -> Fact[Mapping[str, Membership]]:
    """Return the group that binds each of the servers, by the server's ID."""
    if isinstance(snapshot.server_groups, Unknown):
        return snapshot.server_groups
    read = {s.id: s for s in items(snapshot.servers) if not s.cell_is_down}
    found = {}
    for group in binding_groups(
        snapshot.server_groups, (s.id for s in servers)
    ):
        seen = [read[key] for key in group.member_ids if key in read]
        counts = collections.Counter(
            filter(None, (s.service_host for s in seen))
        )
        membership = Membership(
            group, counts, len(seen) == len(group.member_ids)
        )
        found.update(dict.fromkeys(group.member_ids, membership))
    return found


@dataclasses.dataclass(frozen=True)
class MoveSpec:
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
    guest: MoveSpec,
    chain: FilterChain,
    states: Sequence[HostState],
    zones: Mapping[str, str],
) -> Choice:
    found = Filtered(states).apply(
        (*of_hypervisor(guest.source), *chain.filters, *_of_guest(guest))
    )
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


def _same(ours: object, theirs: object) -> bool | None:
    return None if ours is None or theirs is None else ours == theirs


def of_hypervisor(source: HostState) -> Iterator[Filter]:
    """Yield what any new host has to have in common with the old one."""
    kind = source.node.hypervisor_type
    yield Filter(
        'Conductor',
        'hypervisor type',
        lambda state: _same(kind, state.node.hypervisor_type),
        f'of another type than {kind}',
        'Add a host of that type.',
    )
    native = source.verdict.architecture
    yield Filter(
        'Compute',
        'architecture',
        lambda state: _same(native, state.verdict.architecture),
        f'of another architecture than {native}',
        'Add a host of that architecture.',
    )


def _of_guest(guest: MoveSpec) -> Iterator[Filter]:
    def offers_kvm(state: HostState) -> bool | None:
        has_kvm = _same(Accelerator.KVM, state.verdict.accelerator)
        return has_kvm or (has_kvm if guest.uses_kvm else None)

    def is_new_enough(state: HostState) -> bool | None:
        ours = guest.source.node.hypervisor_version
        theirs = state.node.hypervisor_version
        return None if ours is None or theirs is None else theirs >= ours

    if guest.source.node.is_qemu and guest.uses_kvm is not False:
        # To Nova both are QEMU, so it would let the guest go and fail.
        yield Filter(
            'Compute', 'KVM', offers_kvm, 'that emulate', 'Add a KVM host.'
        )
    if guest.cpu is not None:
        version = guest.source.verdict.hypervisor_version
        yield Filter(
            'Conductor',
            'hypervisor version',
            is_new_enough,
            f'with a hypervisor older than {version}',
            'Upgrade a target first, or migrate the guest cold.',
        )
    if member := guest.membership:
        policy, name = member.group.policy, member.group.name
        yield Filter(
            'ServerGroupAffinityFilter'
            if policy == AFFINITY
            else 'ServerGroupAntiAffinityFilter',
            'server group',
            member.passes,
            f'ruled out by the {policy} group {name}',
            'Move the guest with Nova forced past its scheduler.',
            is_certain=member.is_complete,
        )
