"""The query that Nova sends to Placement for a flavor and an image.

This follows ``ResourceRequest.from_request_spec`` and those request filters
that are always on.
"""

import collections
import dataclasses
import functools
import re
from collections.abc import Iterable, Iterator

from osc_virtcheck.model import releases
from osc_virtcheck.model.base import Microversion
from osc_virtcheck.model.providers import DISK
from osc_virtcheck.model.servers import BootImage, ServerFlavor
from osc_virtcheck.scheduler.request import pinning
from osc_virtcheck.scheduler.request.settings import (
    Refused,
    Settings,
    integer,
    is_true,
)

DISABLED_TRAIT = 'COMPUTE_STATUS_DISABLED'
ENCRYPTION_CONTEXT = 'MEM_ENCRYPTION_CONTEXT'
PMEM_PREFIX = 'CUSTOM_PMEM_NAMESPACE_'

GROUP_KEY = re.compile(r'(resources|trait)([a-zA-Z0-9_-]{1,64})?:(.*)')

# Those of os-resource-classes. Nova ignores any other that is not custom.
STANDARD_CLASSES = frozenset(
    {
        *('VCPU', 'PCPU', 'MEMORY_MB', DISK, ENCRYPTION_CONTEXT),
        *('NUMA_SOCKET', 'NUMA_CORE', 'NUMA_THREAD', 'NUMA_MEMORY_MB'),
        *('PCI_DEVICE', 'FPGA', 'PGPU', 'VGPU', 'VGPU_DISPLAY_HEAD'),
        *('SRIOV_NET_VF', 'IPV4_ADDRESS'),
        'NET_BW_EGR_KILOBIT_PER_SEC',
        'NET_BW_IGR_KILOBIT_PER_SEC',
        'NET_PACKET_RATE_KILOPACKET_PER_SEC',
        'NET_PACKET_RATE_EGR_KILOPACKET_PER_SEC',
        'NET_PACKET_RATE_IGR_KILOPACKET_PER_SEC',
    }
)

# Only a Nova with the capability asks for the trait, or reports it.
_Trait = tuple[str, releases.Capability]


@dataclasses.dataclass(frozen=True)
class RequestGroup:
    """A group with a suffix has to come whole from one provider."""

    suffix: str
    resources: tuple[tuple[str, int], ...]
    required: frozenset[str] = frozenset()
    forbidden: frozenset[str] = frozenset()


@dataclasses.dataclass(frozen=True)
class Request:
    groups: tuple[RequestGroup, ...]
    group_policy: str | None = None
    root_required: frozenset[str] = frozenset()
    root_forbidden: frozenset[str] = frozenset({DISABLED_TRAIT})
    # Whether Nova also asks for VCPU in place of PCPU, in a second query.
    has_fallback: bool = False
    # Traits that are left out because this Nova may be too old to ask.
    undecided_traits: tuple[str, ...] = ()
    # The extra specs that Nova ignores because they are malformed.
    ignored: tuple[str, ...] = ()

    @functools.cached_property
    def totals(self) -> dict[str, int]:
        """The amount of each class, over all groups."""
        totals: collections.Counter[str] = collections.Counter()
        for group in self.groups:
            totals.update(dict(group.resources))
        return dict(totals)

    def with_groups(self, amounts: Iterable[tuple[str, int]]) -> 'Request':
        """Add a group for each amount of a class that is not asked for yet."""
        more = tuple(
            RequestGroup(f'_held{number}', (amount,))
            for number, amount in enumerate(amounts)
            if amount[0] not in self.totals
        )
        if not more:
            return self
        return dataclasses.replace(
            self,
            groups=self.groups + more,
            group_policy=self.group_policy or 'none',
        )


@dataclasses.dataclass
class _GroupBuilder:
    resources: dict[str, int] = dataclasses.field(default_factory=dict)
    required: set[str] = dataclasses.field(default_factory=set)
    forbidden: set[str] = dataclasses.field(default_factory=set)

    def add(self, prefix: str, name: str, value: str) -> bool:
        """Add an extra spec, unless it is malformed."""
        if prefix == 'trait':
            traits = {'required': self.required, 'forbidden': self.forbidden}
            if value in traits:
                traits[value].add(name)
            return value in traits
        amount = integer(value)
        is_class = name in STANDARD_CLASSES or name.startswith('CUSTOM_')
        if not is_class or amount is None or amount < 0:
            return False
        self.resources[name] = amount
        return True

    def build(self, suffix: str) -> RequestGroup:
        # An amount of 0 only cancels the flavor's own, as for bare metal.
        resources = sorted(item for item in self.resources.items() if item[1])
        # Nova does not check a trait's name, and Placement reads any comma,
        # space or exclamation mark in it as part of the query.
        forbidden = [f'!{name}' for name in self.forbidden]
        text = ','.join([*self.required, *forbidden])
        names = [name.strip() for name in text.split(',')] if text else []
        return RequestGroup(
            suffix,
            tuple(resources),
            frozenset(n for n in names if not n.startswith('!')),
            frozenset(n.lstrip('!') for n in names if n.startswith('!')),
        )


def translate(
    flavor: ServerFlavor,
    image: BootImage | None,
    *,
    from_volume: bool,
    newest: Microversion,
) -> Request:
    """Return Nova's request, or raise ``Refused`` where it builds none.

    ``newest`` is the cloud's newest compute microversion.
    """
    settings = Settings(flavor, image).read_by(newest)
    settings.check_image_choices()
    builders: dict[str, _GroupBuilder] = collections.defaultdict(_GroupBuilder)
    ignored = _add_extra_specs(settings, builders)

    main = builders['']
    main.required.update(settings.image_traits)
    pins = pinning.from_settings(settings)
    main.resources.update(pinning.cpus(settings, pins))
    if pins.thread_policy == 'require':
        main.required.add(pinning.HYPERTHREADING)
    elif pins.thread_policy == 'isolate':
        main.forbidden.add(pinning.HYPERTHREADING)

    named = {name for each in builders.values() for name in each.resources}
    main.resources.update(
        _flavor_amounts(flavor, named, from_volume=from_volume)
    )
    main.resources.update(_devices(settings))

    traits = dict(_traits(settings, newest))
    root_traits = dict(_root_traits(settings))
    undecided = {
        trait
        for trait, needed in (traits | root_traits).items()
        if not needed.is_in(newest)
    }
    main.required.update(traits.keys() - undecided)

    groups = (builders[suffix].build(suffix) for suffix in sorted(builders))
    policy = settings.specs.get('group_policy')
    if policy not in (None, 'none', 'isolate'):
        ignored.append(f'group_policy={policy}')
        policy = None
    return Request(
        tuple(g for g in groups if g.resources or g.required or g.forbidden),
        policy,
        root_required=frozenset(root_traits.keys() - undecided),
        has_fallback=pins.policy == 'dedicated',
        undecided_traits=tuple(sorted(undecided)),
        ignored=tuple(ignored),
    )


def _add_extra_specs(
    settings: Settings, builders: dict[str, _GroupBuilder]
) -> list[str]:
    """Fill the groups from the extra specs, and return the malformed ones."""
    ignored = []
    for key, value in sorted(settings.specs.items()):
        if match := GROUP_KEY.fullmatch(key):
            prefix, suffix, name = match.groups('')
            if not builders[suffix].add(prefix, name, value):
                ignored.append(f'{key}={value}')
    return ignored


def _flavor_amounts(
    flavor: ServerFlavor, named: set[str], *, from_volume: bool
) -> dict[str, int]:
    """Return the flavor's own amounts, for the classes that no group names."""
    swap_gib = -(-flavor.swap_mib // 1024)
    root_gib = 0 if from_volume else flavor.root_gib
    figures = {
        'VCPU': 0 if 'PCPU' in named else flavor.vcpus,
        'MEMORY_MB': flavor.ram_mib,
        DISK: root_gib + flavor.ephemeral_gib + swap_gib,
    }
    return {name: n for name, n in figures.items() if name not in named}


def pmem_class(label: str) -> str:
    """Return the resource class for a label of ``hw:pmem``."""
    return re.sub('[^0-9A-Za-z]+', '_', PMEM_PREFIX + label).upper()


def _devices(settings: Settings) -> dict[str, int]:
    devices = collections.Counter(map(pmem_class, settings.pmem_labels))
    if _encrypts_memory(settings):
        devices[ENCRYPTION_CONTEXT] = 1
    return devices


def _encrypts_memory(settings: Settings) -> bool:
    if not settings.flag('hw:mem_encryption'):
        return False
    if settings.has_image:
        _require_uefi(settings, 'memory encryption')
    if 'q35' not in settings.properties.get('hw_machine_type', 'q35'):
        raise Refused('memory encryption needs a q35 hw_machine_type')
    return True


def _require_uefi(settings: Settings, feature: str) -> None:
    if settings.properties.get('hw_firmware_type') != 'uefi':
        raise Refused(f'{feature} needs an image with hw_firmware_type=uefi')


def _traits(settings: Settings, newest: Microversion) -> Iterator[_Trait]:
    if _encrypts_memory(settings):
        model = settings.choice('hw:mem_encryption_model') or 'amd-sev'
        _check_encryption_model(settings, model, newest)
        name = model.upper().replace('-', '_')
        yield f'HW_CPU_X86_{name}', releases.MEM_ENCRYPTION_MODELS
    yield from _tpm_traits(settings)
    if settings.choice('hw:pci_numa_affinity_policy') == 'socket':
        yield 'COMPUTE_SOCKET_PCI_NUMA_AFFINITY', releases.SOCKET_PCI_AFFINITY
    if settings.choice('os:secure_boot') == 'required':
        yield 'COMPUTE_SECURITY_UEFI_SECURE_BOOT', releases.SECURE_BOOT
    if mode := settings.choice('hw:maxphysaddr_mode'):
        kind = 'EMULATED' if mode == 'emulate' else 'PASSTHROUGH'
        yield f'COMPUTE_ADDRESS_SPACE_{kind}', releases.MAXPHYSADDR
    if is_true(settings.properties.get('hw_firmware_stateless')):
        if settings.properties.get('hw_firmware_type') == 'uefi':
            yield (
                'COMPUTE_SECURITY_STATELESS_FIRMWARE',
                releases.STATELESS_FIRMWARE,
            )
        elif not releases.STATELESS_WITHOUT_UEFI.is_in(newest):
            _require_uefi(settings, 'hw_firmware_stateless')


def _check_encryption_model(
    settings: Settings, model: str, newest: Microversion
) -> None:
    if model in ('amd-sev', 'amd-sev-es'):
        return
    if not releases.SEV_SNP_AND_TDX.is_in(newest):
        raise Refused(f'memory encryption with {model} needs Nova 34')
    if not settings.has_image:
        return
    image = settings.properties
    if not is_true(image.get('hw_firmware_stateless')):
        raise Refused(f'{model} needs an image with hw_firmware_stateless')
    if model == 'intel-tdx' and image.get('hw_video_model') != 'none':
        raise Refused(f'{model} needs an image with hw_video_model=none')


def _tpm_traits(settings: Settings) -> Iterator[_Trait]:
    if not (version := settings.choice('hw:tpm_version')):
        return
    is_crb = settings.choice('hw:tpm_model') == 'tpm-crb'
    if is_crb and version != '2.0':
        raise Refused('the TPM model tpm-crb needs hw:tpm_version=2.0')
    yield f'COMPUTE_SECURITY_TPM_{version.replace(".", "_")}', releases.TPM
    model = 'CRB' if is_crb else 'TIS'
    yield f'COMPUTE_SECURITY_TPM_{model}', releases.TPM_MODEL_TRAITS


def _root_traits(settings: Settings) -> Iterator[_Trait]:
    if settings.specs.get('accel:device_profile'):
        yield 'COMPUTE_ACCELERATORS', releases.ACCELERATORS
    if settings.flag('hw:virtio_packed_ring'):
        yield 'COMPUTE_NET_VIRTIO_PACKED', releases.VIRTIO_PACKED_RING
    if settings.flag('hw:ephemeral_encryption'):
        yield 'COMPUTE_EPHEMERAL_ENCRYPTION', releases.EPHEMERAL_ENCRYPTION
        if kind := settings.choice('hw:ephemeral_encryption_format'):
            trait = f'COMPUTE_EPHEMERAL_ENCRYPTION_{kind.upper()}'
            yield trait, releases.EPHEMERAL_ENCRYPTION
    if settings.choice('hw:sound_model') == 'virtio':
        yield 'COMPUTE_SOUND_MODEL_VIRTIO', releases.SOUND_MODELS
    if settings.choice('hw:tpm_version'):
        owner = settings.flavor_value('hw:tpm_secret_security') or 'user'
        trait = f'COMPUTE_SECURITY_TPM_SECRET_SECURITY_{owner.upper()}'
        yield trait, releases.TPM_SECRET_SECURITY
