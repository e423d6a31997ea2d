"""What KVM needs of a host: a CPU, a module, a device and an emulator.

Each needs the one before, so the first that is missing is the cause.
If libvirt offers KVM, all of them are there. The exception is access to the
device: libvirt tries QEMU with a privilege that overrides its mode.
"""

import dataclasses
import enum
import stat

from osc_virtcheck.accel import architecture, remedies
from osc_virtcheck.model.base import Unknown, known
from osc_virtcheck.model.libvirt import Owner
from osc_virtcheck.model.machine import DeviceNode, Machine, Processor
from osc_virtcheck.model.probe import Probe

_X86_MODULES = {'vmx': 'kvm_intel', 'svm': 'kvm_amd'}
_X86_EXTENSIONS = {'GenuineIntel': 'vmx', 'AuthenticAMD': 'svm'}
_X86_SETTINGS = {'vmx': 'VT-x', 'svm': 'SVM'}
# Elsewhere QEMU runs in a container, which has users and groups of its own.
_LIBVIRT_ON_THE_HOST = (
    None,
    'packages',
    'charm',
    'devstack',
    'openstack-ansible',
    'rhoso',
)


class State(enum.Enum):
    MET = enum.auto()
    # KVM works, in a form that is slow or not fit for production.
    LIMITED = enum.auto()
    MISSING = enum.auto()
    UNKNOWN = enum.auto()


@dataclasses.dataclass(frozen=True)
class Prerequisite:
    """``seen`` is a sentence, or for ``UNKNOWN`` the reason as a clause."""

    state: State
    seen: str
    remedy: str | None = None
    # For ``UNKNOWN``, the fact that could not be read, if that is why.
    missing: Unknown | None = None

    @property
    def is_met(self) -> bool | None:
        if self.state is State.UNKNOWN:
            return None
        return self.state is not State.MISSING


_OFFERED = Prerequisite(State.MET, 'libvirt offers KVM.')
_NOT_USED_YET = Prerequisite(
    State.UNKNOWN, 'the KVM module loads at its first use, and has not yet'
)


def offers_kvm(probe: Probe) -> bool | None:
    capabilities = known(probe.capabilities)
    return capabilities.offers_kvm if capabilities else None


def first_missing(probe: Probe) -> Prerequisite:
    """Return why KVM is not usable, as far as the probe shows."""
    found = [check(probe) for check in (cpu, module, device, emulator)]
    for each in found:
        if each.state is State.MISSING:
            return each
    for each in found:
        if each.state is State.UNKNOWN:
            return Prerequisite(
                State.UNKNOWN,
                f'The cause is not known: {each.seen}.',
                "Find the cause with 'virt-host-validate qemu' as root on the "
                'host, and fix it.',
            )
    return Prerequisite(
        State.MISSING,
        'The CPU, the module and /dev/kvm show no fault.',
        'Check that libvirt can reach /dev/kvm from its container or '
        f'security profile. {remedies.libvirt_log(probe)}',
    )


def cpu(probe: Probe) -> Prerequisite:
    """Whether the CPU, as the firmware left it, can run KVM."""
    machine = probe.machine
    offered = offers_kvm(probe)
    if isinstance(machine, Unknown):
        # On POWER an offer does not say which kind of KVM it is.
        if offered and family(probe) != 'power':
            return _OFFERED
        return _unknown(machine)
    kind = family(probe)
    if kind == 'arm':
        return _OFFERED if offered else _arm(machine)
    if isinstance(machine.processor, Unknown):
        is_enough = offered and kind != 'power'
        return _OFFERED if is_enough else _unknown(machine.processor)
    if kind == 'power':
        if awaits_first_use(probe):
            return _NOT_USED_YET
        return _power(machine, machine.processor, offered)
    if kind == 'other':
        reason = f'osc-virtcheck has no test for {machine.architecture} CPUs'
        return _OFFERED if offered else Prerequisite(State.UNKNOWN, reason)
    found = (_x86 if kind == 'x86' else _s390x)(machine, machine.processor)
    return _OFFERED if offered and not found.is_met else found


def family(probe: Probe) -> str:
    name = architecture.probed_architecture(probe) or ''
    for kind, prefixes in (
        ('x86', ('x86_64', 'i686')),
        ('arm', ('aarch64', 'arm')),
        ('power', ('ppc',)),
        ('s390x', ('s390',)),
    ):
        if name.startswith(prefixes):
            return kind
    return 'other'


def _x86(machine: Machine, processor: Processor) -> Prerequisite:
    if processor.flags is None:
        return Prerequisite(State.UNKNOWN, '/proc/cpuinfo lists no flags')
    flag = processor.extension
    if flag is None and processor.has_hypervisor_flag:
        return _missing(
            'The host is a virtual machine, and its CPU has neither vmx nor '
            'svm.',
            'Enable nesting on the outer host and give this machine its CPU '
            f'(host-passthrough). {remedies.HOST_REBOOT}',
        )
    wanted = flag or _X86_EXTENSIONS.get(processor.vendor or '', '')
    setting = _X86_SETTINGS.get(wanted, 'VT-x or SVM')
    enable = f'Enable {setting} in the firmware set-up. {remedies.HOST_REBOOT}'
    # Older kernels keep the flag when the firmware disables the feature.
    if 'disabled-in-firmware' in (known(machine.kernel_messages) or ()):
        return _missing(
            f'The kernel log says that the firmware disables {setting}.',
            enable,
        )
    if flag is None:
        return _missing(
            f'The CPU has neither vmx nor svm: {setting} is absent or '
            'disabled.',
            enable,
        )
    if processor.has_hypervisor_flag:
        return Prerequisite(
            State.MET,
            f'The CPU has {flag}, in a virtual machine, where an emulator '
            'could also show it.',
        )
    return Prerequisite(State.MET, f'The CPU has {flag}.')


def _arm(machine: Machine) -> Prerequisite:
    messages = known(machine.kernel_messages) or ()
    at_el2 = (
        'Have the firmware start the kernel at EL2, or in a virtual machine '
        f'enable nesting on the outer host. {remedies.HOST_REBOOT}'
    )
    if 'disabled-on-command-line' in messages:
        return _missing(
            "The kernel's command line disables KVM.",
            f'Remove kvm-arm.mode=none from it. {remedies.HOST_REBOOT}',
        )
    if 'no-hyp-mode' in messages:
        return _missing('The kernel log says: HYP mode not available.', at_el2)
    if isinstance(machine.dev_kvm, Unknown):
        return _unknown(machine.dev_kvm)
    if machine.dev_kvm is None:
        return _missing(
            'The kernel made no /dev/kvm, so it did not start at EL2 or lacks '
            'KVM.',
            at_el2,
        )
    return Prerequisite(State.MET, 'The kernel made /dev/kvm, so it has EL2.')


def _power(
    machine: Machine, processor: Processor, offered: bool | None
) -> Prerequisite:
    modules, platform = machine.modules, processor.platform
    if isinstance(modules, Unknown):
        return _unknown(modules)
    if platform is None:
        return Prerequisite(State.UNKNOWN, '/proc/cpuinfo names no platform')
    bare_metal = platform == 'PowerNV'
    if bare_metal and 'kvm_hv' in modules:
        return Prerequisite(State.MET, 'The platform is PowerNV, with kvm_hv.')
    remedy = (
        remedies.load_module('kvm_hv')
        if bare_metal
        else 'Run the host on bare metal (PowerNV), or on POWER9 or later '
        'enable nested kvm_hv on the outer host.'
    )
    if 'kvm_pr' in modules and 'kvm_hv' not in modules:
        seen = 'Only kvm_pr is loaded, which is slow; kvm_hv is not.'
        return Prerequisite(State.LIMITED, seen, remedy)
    if bare_metal:
        return _missing('The platform is PowerNV without kvm_hv.', remedy)
    if offered or 'kvm_hv' in modules:
        return Prerequisite(
            State.LIMITED,
            f'The platform is {platform}, so KVM runs nested.',
            'Use bare metal (PowerNV) for production.',
        )
    return _missing(f'The platform is {platform}, not bare metal.', remedy)


def _s390x(machine: Machine, processor: Processor) -> Prerequisite:
    if processor.flags is None:
        return Prerequisite(State.UNKNOWN, '/proc/cpuinfo lists no features')
    if processor.extension == 'sie':
        return Prerequisite(State.MET, 'The CPU has sie.')
    return _missing(
        'The CPU lacks sie.',
        'Run the host in an LPAR, or load kvm with nested=1 on the outer '
        f'host. {remedies.HOST_REBOOT}',
    )


def _module_names(probe: Probe) -> tuple[str, ...]:
    """Return the modules of which KVM needs one here, the best first."""
    kind = family(probe)
    if kind == 'power':
        return 'kvm_hv', 'kvm_pr'
    if kind != 'x86':
        return ('kvm',)
    machine = known(probe.machine)
    processor = known(machine.processor) if machine else None
    flag = processor and (
        processor.extension or _X86_EXTENSIONS.get(processor.vendor or '')
    )
    if flag in _X86_MODULES:
        return (_X86_MODULES[flag],)
    return tuple(_X86_MODULES.values())


def loaded_module(probe: Probe) -> str | None:
    machine = known(probe.machine)
    loaded = (known(machine.modules) if machine else None) or ()
    return next(
        (name for name in _module_names(probe) if name in loaded), None
    )


def awaits_first_use(probe: Probe) -> bool:
    """Whether the module is not loaded, but the first guest may load it.

    On POWER and s390x, /dev/kvm exists from boot, and to open it loads the
    module. If libvirt offers no KVM, it has tried that.
    """
    machine = known(probe.machine)
    node = machine and known(machine.dev_kvm)
    return bool(
        family(probe) in ('power', 's390x')
        and machine
        and known(machine.modules) is not None
        and loaded_module(probe) is None
        and node
        and node.is_character_device
        and offers_kvm(probe) is not False
    )


def module(probe: Probe) -> Prerequisite:
    """Whether the module for this CPU is loaded or built in."""
    if name := loaded_module(probe):
        return Prerequisite(State.MET, f'{name} is loaded or built in.')
    if offers_kvm(probe):
        return _OFFERED
    machine = probe.machine
    if isinstance(machine, Unknown):
        return _unknown(machine)
    if family(probe) == 'arm':
        return Prerequisite(State.MET, 'On Arm, KVM is not a module.')
    if isinstance(machine.modules, Unknown):
        return _unknown(machine.modules)
    if awaits_first_use(probe):
        return _NOT_USED_YET
    names = _module_names(probe)
    return _missing(
        f'{" or ".join(names)} is not loaded.', remedies.load_module(names[0])
    )


def device(probe: Probe) -> Prerequisite:
    """Whether /dev/kvm is there, and open to the user that QEMU runs as."""
    if offers_kvm(probe) and not is_denied_to_qemu(probe):
        return _OFFERED
    machine = probe.machine
    node = machine if isinstance(machine, Unknown) else machine.dev_kvm
    if isinstance(node, Unknown):
        return _unknown(node)
    # udev makes no nodes, but it does give one its group and mode.
    remake = 'mknod /dev/kvm c 10 232 && udevadm trigger --name-match=kvm'
    if node is None:
        return _missing(
            '/dev/kvm does not exist.', f'Once the module is loaded: {remake}'
        )
    if not node.is_character_device:
        return _missing(
            '/dev/kvm is not a character device.',
            f'Remove it, and create it again: {remake}',
        )
    seen = f'/dev/kvm is {describe_device(node)}'
    capabilities = probe.capabilities
    owner = (
        None if isinstance(capabilities, Unknown) else capabilities.qemu_owner
    )
    if _may_use(node, owner):
        return Prerequisite(State.MET, f'{seen}, so QEMU may use it.')
    if isinstance(capabilities, Unknown):
        return _unknown(capabilities)
    # Blame the mode only if QEMU's user is known and QEMU is installed.
    if owner is None or not capabilities.native_domain_types:
        reason = f'{seen}, and libvirt does not show whether QEMU may use it'
        return Prerequisite(State.UNKNOWN, reason)
    return _missing(
        f'{seen}, but QEMU runs as {owner.uid}:{owner.gid}.',
        f"Run 'chgrp {owner.gid} /dev/kvm && chmod g+rw /dev/kvm', and give "
        'the udev rule for kvm that group and mode 0660. '
        f'{remedies.restart_libvirt(probe)}',
    )


def is_denied_to_qemu(probe: Probe) -> bool:
    """Whether QEMU's user certainly cannot open /dev/kvm."""
    machine, deployment = known(probe.machine), known(probe.deployment)
    capabilities = known(probe.capabilities)
    node = machine and known(machine.dev_kvm)
    owner = capabilities and capabilities.qemu_owner
    return bool(
        node
        and owner
        and deployment
        and (node.is_in_container or deployment.layout in _LIBVIRT_ON_THE_HOST)
        and not isinstance(node.group_uids, Unknown)
        and not _may_use(node, owner)
    )


def describe_device(node: DeviceNode) -> str:
    return f'mode {node.mode:04o}, owner {node.uid}:{node.gid}'


def _may_use(node: DeviceNode, owner: Owner | None) -> bool:
    if owner and owner.uid == 0:
        return True
    needed = stat.S_IROTH | stat.S_IWOTH
    if owner and owner.uid == node.uid:
        needed = stat.S_IRUSR | stat.S_IWUSR
    elif owner and (
        owner.gid == node.gid or owner.uid in (known(node.group_uids) or ())
    ):
        needed = stat.S_IRGRP | stat.S_IWGRP
    return node.mode & needed == needed


def emulator(probe: Probe) -> Prerequisite:
    """Whether libvirt has a QEMU for the host's own architecture."""
    capabilities = probe.capabilities
    if isinstance(capabilities, Unknown):
        return _unknown(capabilities)
    name = capabilities.architecture
    if capabilities.native_domain_types:
        return Prerequisite(State.MET, f'libvirt can run {name} guests.')
    return _missing(
        f'libvirt finds no emulator for {name}, so no such guest can start.',
        f'Install QEMU for {name} where libvirt runs. '
        f'{remedies.restart_libvirt(probe)}',
    )


def _missing(seen: str, remedy: str) -> Prerequisite:
    return Prerequisite(State.MISSING, seen, remedy)


def _unknown(fact: Unknown) -> Prerequisite:
    return Prerequisite(State.UNKNOWN, fact.reason, missing=fact)
