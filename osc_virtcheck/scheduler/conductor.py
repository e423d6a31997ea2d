"""What a move asks of its target, beyond what a new server would."""

from collections.abc import Iterator

from osc_virtcheck.accel.accelerator import Accelerator
from osc_virtcheck.scheduler.filters import Filter
from osc_virtcheck.scheduler.host_state import HostState
from osc_virtcheck.scheduler.site import Scheduler


def of_operation(
    operation: str, source: HostState, scheduler: Scheduler
) -> tuple[list[Filter], list[Filter]]:
    """Return the filters before the scheduler's own, and those after them."""
    may_stay = (
        operation == 'resize' and scheduler.config.allow_resize_to_same_host
    )
    first = [*(() if may_stay else [_other_host(source)]), *same_kind(source)]
    if operation != 'live-migrate':
        return first, []
    uses_kvm = _same(Accelerator.KVM, source.verdict.accelerator)
    return first, [
        *keeps_kvm(source, uses_kvm),
        *new_enough(source, scheduler),
    ]


def _other_host(source: HostState) -> Filter:
    host = source.node.service_host
    return Filter(
        'Conductor',
        'its own host',
        lambda state: state.node.service_host != host,
        'that the server is on',
        'Add a host. A resize can stay if allow_resize_to_same_host is set.',
    )


def same_kind(source: HostState) -> Iterator[Filter]:
    """Yield what any new host has to have in common with the old one."""
    kind, native = source.node.hypervisor_type, source.verdict.architecture
    yield Filter(
        'Conductor',
        'hypervisor type',
        lambda state: _same(kind, state.node.hypervisor_type),
        f'of another type than {kind}',
        'Add a host of that type.',
    )
    yield Filter(
        'Compute',
        'architecture',
        lambda state: _same(native, state.verdict.architecture),
        f'of another architecture than {native}',
        'Add a host of that architecture.',
    )


def keeps_kvm(source: HostState, uses_kvm: bool | None) -> Iterator[Filter]:
    """To Nova both are QEMU, so it would let a KVM guest go and fail."""

    def passes(state: HostState) -> bool | None:
        has_kvm = _same(Accelerator.KVM, state.verdict.accelerator)
        return has_kvm or (has_kvm if uses_kvm else None)

    if source.node.is_qemu and uses_kvm is not False:
        yield Filter(
            'Compute', 'KVM', passes, 'that emulate', 'Add a KVM host.'
        )


def keeps_disks(source: HostState) -> Filter:
    """Nova moves a disk between Ceph and files, and the guest loses it.

    A host on Ceph reports the size of the cluster as that of its disk.
    """
    return Filter(
        'Compute',
        'storage',
        lambda state: state.node.disk_gib == source.node.disk_gib,
        'that may keep disks on other storage',
        'Add a host with the same storage.',
        is_certain=False,
    )


def new_enough(source: HostState, scheduler: Scheduler) -> Iterator[Filter]:
    """A live migration cannot go to an older hypervisor."""

    def passes(state: HostState) -> bool | None:
        ours = source.node.hypervisor_version
        theirs = state.node.hypervisor_version
        return None if ours is None or theirs is None else theirs >= ours

    if not scheduler.config.skip_hypervisor_version_check_on_lm:
        yield Filter(
            'Conductor',
            'hypervisor version',
            passes,
            'with a hypervisor older than '
            f'{source.verdict.hypervisor_version}',
            'Upgrade a target first, or migrate the guest cold.',
        )


def _same(ours: object, theirs: object) -> bool | None:
    return None if ours is None or theirs is None else ours == theirs
