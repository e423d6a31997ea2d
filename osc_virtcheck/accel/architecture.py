"""The CPU architecture of a host and of a guest, in Nova's spelling."""

from collections.abc import Collection

from osc_virtcheck.model import releases
from osc_virtcheck.model.base import Microversion, known
from osc_virtcheck.model.libvirt import Domain
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.probe import Probe
from osc_virtcheck.model.servers import BootImage

_ALIASES = {
    'amd64': 'x86_64',
    **dict.fromkeys(('i386', 'i486', 'i586', 'x86_32', 'x86_32p'), 'i686'),
}

# In the order in which Nova consults them.
_IMAGE_PROPERTIES = (
    'hw_emulation_architecture',
    'hw_architecture',
    'architecture',
)

_NATIVE_TRAIT = 'HW_ARCH_'
_EMULATED_TRAIT = 'COMPUTE_ARCH_'
_WITH_TRAIT = ('aarch64', 'mipsel', 'ppc64le', 'riscv64', 's390x', 'x86_64')


def canonical(name: str) -> str:
    name = name.strip().lower()
    return _ALIASES.get(name, name)


def host_architecture(
    node: ComputeNode, traits: Collection[str]
) -> str | None:
    if node.cpu and node.cpu.architecture:
        return canonical(node.cpu.architecture)
    native = [trait for trait in traits if trait.startswith(_NATIVE_TRAIT)]
    if len(native) == 1:
        return canonical(native[0].removeprefix(_NATIVE_TRAIT))
    return None


def probed_architecture(probe: Probe) -> str | None:
    seen = known(probe.capabilities) or known(probe.machine)
    return canonical(seen.architecture) if seen else None


def domain_architecture(domain: Domain) -> str | None:
    return canonical(domain.architecture) if domain.architecture else None


def image_architecture(image: BootImage) -> str | None:
    """Return the architecture that an image asks for, if it asks for any."""
    for name in _IMAGE_PROPERTIES:
        if value := image.properties.get(name):
            return canonical(value)
    return None


def can_emulate(
    name: str, traits: Collection[str], virt_type: str | None
) -> bool | None:
    """Whether a host has an emulator for an architecture, if traits tell.

    They name what libvirt offers with the host's ``virt_type``. With kvm
    that is never another architecture, whatever emulators there are.
    """
    if f'{_EMULATED_TRAIT}{name.upper()}' in traits:
        return True
    has_any = any(trait.startswith(_EMULATED_TRAIT) for trait in traits)
    is_listed = virt_type == 'qemu' and has_any and name in _WITH_TRAIT
    return False if is_listed else None


def emulates_foreign_guests(
    newest: Microversion, traits: Collection[str]
) -> bool | None:
    """Whether a host's Nova emulates each guest of another architecture.

    Before Nova 25 it does not, and an i686 guest on x86_64 gets KVM.
    """
    if any(t.startswith((_NATIVE_TRAIT, _EMULATED_TRAIT)) for t in traits):
        return True
    return releases.EMULATES_ARCHITECTURES.is_in(newest)
