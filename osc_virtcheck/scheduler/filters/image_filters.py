"""The filters that match an image's properties against a host."""

import dataclasses
import functools
import operator
import re
from collections.abc import Callable, Iterator, Mapping

from osc_virtcheck.accel import architecture
from osc_virtcheck.accel.accelerator import Accelerator
from osc_virtcheck.model.servers import BootImage
from osc_virtcheck.scheduler.filters.filters import Filter
from osc_virtcheck.scheduler.host_state import HostState
from osc_virtcheck.scheduler.request.request_spec import RequestSpec
from osc_virtcheck.scheduler.site import Scheduler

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


def filter_by_properties(
    spec: RequestSpec, scheduler: Scheduler
) -> list[Filter]:
    """Nova compares the image with the kinds of guest that a host supports.

    No API shows those, so they are inferred from the host's type and traits.
    """
    default = scheduler.config.image_properties_default_architecture
    image_id = spec.image_id or '<image>'
    found = _filters(spec.boot_image or BootImage('glance'), image_id, default)
    if spec.edited_image and not (spec.boot_image and found):
        return [
            dataclasses.replace(test, is_certain=False)
            for test in _filters(spec.edited_image, image_id, default)
        ]
    return found


def _filters(
    image: BootImage, image_id: str, default_architecture: str
) -> list[Filter]:
    properties = image.properties
    if default_architecture and 'architecture' not in properties:
        properties = {'hw_architecture': default_architecture} | properties
    by = functools.partial(_filter, properties, image_id)
    # Each property has a current name, which wins, and a legacy one.
    found = [
        *by(_has_architecture, 'hw_architecture', 'architecture'),
        *by(_has_type, 'img_hv_type', 'hypervisor_type'),
        *by(_has_mode, 'hw_vm_mode', 'vm_mode'),
    ]
    # Nova looks at the version only if the image names a kind of guest.
    if found:
        found += by(
            _has_version,
            'img_hv_requested_version',
            'hypervisor_version_requires',
        )
    return found


def _filter(
    properties: Mapping[str, str], image_id: str, test: _Test, *keys: str
) -> Iterator[Filter]:
    key = next((key for key in keys if properties.get(key)), None)
    if key is None:
        return
    value = properties[key]
    is_guess = test is _has_type and value.lower() == 'kvm'
    fault = f"whose hypervisor does not offer the image's {key}={value}"
    if is_guess:
        # With virt_type = qemu, libvirt may have KVM all the same.
        fault = (
            f"not using KVM, so the image's {key}={value} is the likely cause"
        )
    yield Filter(
        'ImagePropertiesFilter',
        f'image {key}',
        lambda state: test(state, value.lower()),
        fault,
        "If the image does not need it, run 'openstack image unset "
        f"--property {key} {image_id}'.",
        is_certain=not is_guess,
    )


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


def filter_by_aggregate(
    spec: RequestSpec, scheduler: Scheduler
) -> Iterator[Filter]:
    config, image = scheduler.config, spec.boot_image or spec.edited_image
    if image is None:
        return
    if prefix := config.aggregate_image_properties_isolation_namespace:
        prefix += config.aggregate_image_properties_isolation_separator
    for key in sorted({k for a in scheduler.aggregates for k in a.metadata}):
        if key.startswith(prefix) and key.startswith(('hw_', 'img_', 'os_')):
            default = '' if image.would_keep(key) else None
            test = _image_key(key, image.properties.get(key, default))
            if not spec.boot_image:
                test = dataclasses.replace(test, is_certain=False)
            yield test


@functools.cache
def _image_key(key: str, value: str | None) -> Filter:
    def passes(state: HostState) -> bool | None:
        if value == '' or key not in state.metadata:
            return True
        # Nova first rewrites booleans, and the case of some values.
        if (
            value is None
            or value != value.lower()
            or value in ('0', '1', 'true', 'false', 'yes', 'no')
        ):
            return None
        return value in state.metadata[key]

    return Filter(
        'AggregateImagePropertiesIsolation',
        f'image {key}',
        passes,
        f"in an aggregate whose {key} does not list the image's '{value}'",
        f"Add it to that aggregate's {key}, or add a host outside it.",
    )
