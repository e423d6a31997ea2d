"""Which hosts ImagePropertiesFilter rules out for an image.

The filter consults the kinds of guest that a host supports. No API shows
that list, so it is inferred from the host's type and traits.
"""

import operator
import re
from collections.abc import Callable, Iterator

from osc_virtcheck.accel import architecture
from osc_virtcheck.accel.accelerator import Accelerator
from osc_virtcheck.model.servers import BootImage
from osc_virtcheck.scheduler.filters.filters import Filter
from osc_virtcheck.scheduler.host_state import HostState

_Test = Callable[[HostState, str], bool | None]

_VERSION_RULE = re.compile(
    r'\s*([<>]=?|[=!]=)\s*([0-9]{1,9}(\.[0-9]{1,9})*)\s*'
)
_COMPARISONS = {
    '<': operator.lt,
    '<=': operator.le,
    '==': operator.eq,
    '!=': operator.ne,
    '>=': operator.ge,
    '>': operator.gt,
}


def filter_by_image(image: BootImage) -> Iterator[Filter]:
    # Each has a current name, which wins, and a legacy one.
    kinds = [
        *_filter(image, _has_architecture, 'hw_architecture', 'architecture'),
        *_filter(image, _has_type, 'img_hv_type', 'hypervisor_type'),
        *_filter(image, _has_mode, 'hw_vm_mode', 'vm_mode'),
    ]
    yield from kinds
    # Nova looks at the version only if the image names a kind of guest.
    if kinds:
        yield from _filter(
            image,
            _has_version,
            'img_hv_requested_version',
            'hypervisor_version_requires',
        )


def _filter(image: BootImage, test: _Test, *keys: str) -> list[Filter]:
    key = next((key for key in keys if image.properties.get(key)), None)
    if key is None:
        return []
    value = image.properties[key]
    is_guess = test is _has_type and value.lower() == 'kvm'
    fault = f"whose hypervisor does not offer the image's {key}={value}"
    if is_guess:
        # With virt_type = qemu, libvirt may have KVM all the same.
        fault = (
            f"not using KVM, so the image's {key}={value} is the likely block"
        )
    return [
        Filter(
            'ImagePropertiesFilter',
            f'image {key}',
            lambda state: test(state, value.lower()),
            fault,
            f"If the image can do without it: 'openstack image unset "
            f"--property {key} <image>'.",
            is_certain=not is_guess,
        )
    ]


def _has_architecture(state: HostState, wanted: str) -> bool | None:
    wanted, native = architecture.canonical(wanted), state.verdict.architecture
    if wanted == native or (wanted, native) == ('i686', 'x86_64'):
        return True
    verdict = state.verdict
    return architecture.can_emulate(wanted, verdict.traits, verdict.virt_type)


def _has_type(state: HostState, wanted: str) -> bool | None:
    if state.node.is_bare_metal:
        return wanted == 'baremetal'
    if not state.node.is_qemu:
        return False if wanted in ('kvm', 'qemu', 'baremetal') else None
    if wanted != 'kvm':
        return wanted == 'qemu'
    verdict = state.verdict
    if verdict.kvm_usable is not None:
        return verdict.kvm_usable
    return False if verdict.accelerator is Accelerator.TCG else None


def _has_mode(state: HostState, wanted: str) -> bool | None:
    if state.node.is_qemu or state.node.is_bare_metal:
        return wanted in ('hvm', 'hv', 'baremetal')
    return None


def _has_version(state: HostState, wanted: str) -> bool | None:
    number = state.node.hypervisor_version
    if not number:
        return True
    # Nova splits any hypervisor's version into groups of three digits.
    version = _release(f'{number:,}'.replace(',', '.'))
    for text in wanted.split(','):
        if not (rule := _VERSION_RULE.fullmatch(text)):
            return None
        if not _COMPARISONS[rule[1]](version, _release(rule[2])):
            return False
    return True


def _release(text: str) -> list[int]:
    """Return a version in a form in which 8.2 equals 8.2.0."""
    parts = [int(part) for part in text.split('.')]
    while parts and not parts[-1]:
        parts.pop()
    return parts
