"""Whether a guest's CPU lets it run guests of its own."""

from osc_virtcheck.model.base import Unknown, known
from osc_virtcheck.model.libvirt import Domain, GuestCpu
from osc_virtcheck.model.probe import Probe

_FLAGS = frozenset({'vmx', 'svm'})


def can_nest(domain: Domain, probe: Probe) -> bool | None:
    """Tell whether an active x86 guest has ``vmx`` or ``svm``."""
    cpu, daemon = domain.cpu, known(probe.daemon)
    is_x86 = domain.architecture in ('x86_64', 'i686')
    if not (cpu and daemon and domain.is_active and is_x86):
        return None
    if cpu.added & _FLAGS:
        return True
    if cpu.mode in ('host-passthrough', 'maximum'):
        return _is_passed_on(cpu, probe) if domain.type == 'kvm' else None
    features = daemon.model_features.get(cpu.model or '')
    return None if features is None else bool(features & _FLAGS - cpu.removed)


def _is_passed_on(cpu: GuestCpu, probe: Probe) -> bool | None:
    machine = known(probe.machine)
    processor = known(machine.processor) if machine else None
    if not (machine and processor) or isinstance(machine.nesting, Unknown):
        return None
    is_offered = machine.nesting is not None and machine.nesting.enabled
    return is_offered and processor.extension in _FLAGS - cpu.removed
