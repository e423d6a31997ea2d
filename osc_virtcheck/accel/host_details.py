"""Single facts from a probe, in the form in which a table shows them."""

import dataclasses

from osc_virtcheck.accel import prerequisites
from osc_virtcheck.model.base import Unknown, known
from osc_virtcheck.model.deployment import NovaConfig
from osc_virtcheck.model.machine import Machine
from osc_virtcheck.model.probe import Probe

# It was looked for and is not there. None means that it is not known.
_ABSENT = 'absent'


@dataclasses.dataclass(frozen=True)
class HostDetails:
    cpu_virtualization: str | None = None
    kvm_module: str | None = None
    dev_kvm: str | None = None
    kernel_version: str | None = None
    cpu_mode: str | None = None
    cpu_models: tuple[str, ...] | None = None
    nesting_enabled: bool | None = None
    host_is_vm: bool | None = None


def from_probe(probe: Probe | None) -> HostDetails:
    machine = known(probe.machine) if probe else None
    if probe is None or machine is None:
        return HostDetails()
    config = known(probe.config)
    nesting = known(machine.nesting)
    return HostDetails(
        cpu_virtualization=_cpu_virtualization(probe, machine),
        kvm_module=_kvm_module(probe),
        dev_kvm=_dev_kvm(machine),
        kernel_version=machine.kernel_version,
        cpu_mode=cpu_mode(probe, config) if config else None,
        cpu_models=known(config.cpu_models.value) if config else None,
        nesting_enabled=nesting.enabled if nesting else None,
        host_is_vm=is_vm(probe),
    )


def cpu_mode(probe: Probe, config: NovaConfig) -> str | None:
    """Return the mode that is set, or else the one that Nova chooses."""
    mode = config.cpu_mode.value
    if mode is not None:
        return known(mode)
    if config.virt_type.value in ('lxc', 'parallels'):
        return 'none'
    is_arm = prerequisites.family(probe) == 'arm'
    return 'host-passthrough' if is_arm else 'host-model'


def is_vm(probe: Probe) -> bool | None:
    """Only x86 has a flag for it, and an outer host can hide that."""
    machine = known(probe.machine)
    processor = known(machine.processor) if machine else None
    if processor is None:
        return None
    if processor.platform == 'PowerNV':
        return False
    if prerequisites.family(probe) == 'x86' and processor.flags is not None:
        return processor.has_hypervisor_flag
    return None


def _cpu_virtualization(probe: Probe, machine: Machine) -> str | None:
    is_met = prerequisites.cpu(probe).is_met
    if not is_met:
        return None if is_met is None else _ABSENT
    if prerequisites.family(probe) == 'arm':
        return 'el2'
    processor = known(machine.processor)
    name = processor and (processor.extension or processor.platform)
    return name or 'present'


def _kvm_module(probe: Probe) -> str | None:
    if name := prerequisites.loaded_module(probe):
        return name
    if prerequisites.module(probe).is_met is False:
        return _ABSENT
    if prerequisites.awaits_first_use(probe):
        return None
    return 'built-in' if prerequisites.offers_kvm(probe) else None


def _dev_kvm(machine: Machine) -> str | None:
    node = machine.dev_kvm
    if isinstance(node, Unknown):
        return None
    if node is None:
        return _ABSENT
    if not node.is_character_device:
        return 'not a device'
    return prerequisites.describe_device(node)
