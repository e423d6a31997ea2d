"""Whether a host gives new guests KVM or emulation.

Nova publishes no such fact. Two side effects of its libvirt driver reveal
it. The VIF model traits come from a table in which the rows for
``virt_type`` qemu and kvm differ by one model. The storage bus traits come
from what libvirt offers for that ``virt_type``, and vanish if it offers
nothing.
"""

import dataclasses
import enum
import functools
from collections.abc import Iterator

from osc_virtcheck.accel import architecture, remedies
from osc_virtcheck.model.advice import NO_OPTIONS, Advice
from osc_virtcheck.model.answer import Certainty, Outcome
from osc_virtcheck.model.base import NOT_ASKED, Fact, Listing, Unknown, known
from osc_virtcheck.model.libvirt import Domain
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.probe import Probe

KEEP_GUESTS_RUNNING = (
    'Do not stop or hard reboot its guests: they would not start again.'
)

_QEMU_ONLY_TRAIT = 'COMPUTE_NET_VIF_MODEL_LAN9118'
_QEMU_AND_KVM_TRAIT = 'COMPUTE_NET_VIF_MODEL_VIRTIO'
_STORAGE_BUS_TRAIT = 'COMPUTE_STORAGE_BUS_'

# Hypervisor types that are known to be neither KVM nor TCG, each with its
# virt_type if it is libvirt's.
_OTHER_TYPES = {
    'fake': None,
    'hyperv': None,
    'lxc': 'lxc',
    'parallels': 'parallels',
    'phyp': None,
    'vmware vcenter server': None,
    'vz': 'parallels',
    'xen': 'xen',
    'xenserver': None,
    'zvm': None,
}
_DOTTED_VERSION_TYPES = frozenset(
    {'lxc', 'parallels', 'qemu', 'vmware vcenter server', 'vz', 'xen'}
)


class Accelerator(enum.Enum):
    """What a new guest of the host's own architecture gets."""

    KVM = 'kvm'
    TCG = 'tcg'
    BROKEN = 'broken'
    BARE_METAL = 'bare-metal'
    OTHER = 'other'


_REASON_TO_PROBE = {
    Accelerator.KVM: 'find guests that are still emulated',
    Accelerator.TCG: 'see whether it can run KVM',
    Accelerator.BROKEN: 'find why KVM is missing',
    None: 'get a verdict',
}


@dataclasses.dataclass(frozen=True)
class HostVerdict:
    node: ComputeNode
    accelerator: Accelerator | None
    certainty: Certainty
    evidence: tuple[str, ...]
    # What to do to the host itself, before anything is done to a guest.
    host_steps: tuple[str, ...] = ()
    virt_type: str | None = None
    kvm_usable: bool | None = None
    traits: frozenset[str] = frozenset()
    probe: Fact[Probe] = NOT_ASKED
    # A probe saw KVM usable, and the running service's traits say so too.
    ready_for_hard_reboots: bool = False
    advice: Advice = NO_OPTIONS

    def with_trait_evidence(self) -> 'HostVerdict':
        """Add to the evidence what each trait shows, if traits were read."""
        more = _trait_evidence(self.traits) if self.traits else ()
        return dataclasses.replace(self, evidence=(*self.evidence, *more))

    @property
    def label(self) -> str:
        """The accelerator as a word, for places that allow no null."""
        return self.accelerator.value if self.accelerator else 'unknown'

    @property
    def show_command(self) -> str:
        return remedies.show_host(self.node, self.advice, known(self.probe))

    @functools.cached_property
    def architecture(self) -> str | None:
        probe = known(self.probe)
        seen = architecture.probed_architecture(probe) if probe else None
        return seen or architecture.host_architecture(self.node, self.traits)

    @property
    def _domains(self) -> Listing[Domain] | None:
        probe = known(self.probe)
        return known(probe.domains) if probe else None

    @functools.cached_property
    def domains_by_uuid(self) -> dict[str, Domain]:
        return {d.uuid: d for d in (self._domains or Listing()).items}

    @property
    def emulated_domains(self) -> list[Domain]:
        """Nova's active guests of type qemu, among those that were read."""
        return [
            domain
            for domain in self.domains_by_uuid.values()
            if domain.made_by_nova and domain.is_active
            if domain.type == 'qemu'
        ]

    @property
    def emulated_guests(self) -> int | None:
        """The number of emulated domains, if every domain was read."""
        if self._domains is None or self._domains.errors:
            return None
        return len(self.emulated_domains)

    def is_foreign(self, domain: Domain) -> bool:
        name = architecture.domain_architecture(domain)
        return name not in (None, self.architecture)

    @property
    def stale_domains(self) -> list[Domain]:
        """The emulated guests that KVM could run."""
        return [d for d in self.emulated_domains if not self.is_foreign(d)]

    @property
    def next_steps(self) -> tuple[str, ...]:
        """The steps for the host, or once it is ready, for its guests."""
        stale = self.stale_domains
        if not (stale and self.ready_for_hard_reboots):
            return self.host_steps
        return (
            'Hard reboot each guest that is still emulated. It '
            f'{remedies.HARD_REBOOT_DOWNTIME}.',
            *(remedies.hard_reboot(domain.uuid) for domain in stale),
        )

    @property
    def host_cpu(self) -> str | None:
        cpu = self.node.cpu
        words = (cpu.vendor, cpu.model) if cpu else ()
        return ' '.join(filter(None, words)) or None

    @property
    def hypervisor_version(self) -> str | None:
        """The dotted version, or the raw number for an unknown encoding."""
        number = self.node.hypervisor_version
        kind = (self.node.hypervisor_type or '').lower()
        if number is None:
            return None
        if kind in _DOTTED_VERSION_TYPES:
            return f'{number // 10**6}.{number // 1000 % 1000}.{number % 1000}'
        if kind in ('fake', 'hyperv'):
            return f'{number // 1000}.{number % 1000}'
        return str(number)

    @property
    def outcome(self) -> Outcome:
        lacks_kvm = self.accelerator in (Accelerator.TCG, Accelerator.BROKEN)
        if lacks_kvm or self.emulated_domains:
            return Outcome.FOUND
        return Outcome.CLEAR if self.accelerator else Outcome.UNSETTLED


def judge(
    node: ComputeNode,
    traits: Fact[frozenset[str]],
    advice: Advice = NO_OPTIONS,
) -> HostVerdict:
    """Return a host's verdict. The traits matter only if its type is QEMU."""
    if not node.is_qemu:
        return _by_type(node)
    verdict = dataclasses.replace(_by_traits(node, traits), advice=advice)
    evidence = verdict.evidence
    if verdict.accelerator and not node.is_up:
        evidence += ('The host is down, so this is what it last reported.',)
    purpose = _REASON_TO_PROBE[verdict.accelerator]
    return dataclasses.replace(
        verdict,
        evidence=evidence,
        host_steps=(
            *verdict.host_steps,
            f'Probe it to {purpose}: {verdict.show_command}',
        ),
        traits=known(traits) or frozenset(),
    )


def _by_type(node: ComputeNode) -> HostVerdict:
    kind = (node.hypervisor_type or '').lower()
    seen = f'The hypervisor type is {node.hypervisor_type}'
    if node.is_bare_metal:
        evidence = f'{seen}: a server gets the whole machine.'
        return HostVerdict(
            node, Accelerator.BARE_METAL, Certainty.INFERRED, (evidence,)
        )
    if kind in _OTHER_TYPES:
        return HostVerdict(
            node,
            Accelerator.OTHER,
            Certainty.INFERRED,
            (f'{seen}, so its guests do not run on QEMU or KVM.',),
            virt_type=_OTHER_TYPES[kind],
        )
    return _unknown(node, f'{seen}, which osc-virtcheck does not know.')


def _by_traits(node: ComputeNode, traits: Fact[frozenset[str]]) -> HostVerdict:
    if isinstance(traits, Unknown):
        return _unknown(node, f'Its traits are not known: {traits.reason}.')
    if _QEMU_ONLY_TRAIT in traits:
        return HostVerdict(
            node,
            Accelerator.TCG,
            Certainty.INFERRED,
            ('Its guests are emulated, because virt_type is qemu.',),
            virt_type='qemu',
        )
    if _QEMU_AND_KVM_TRAIT not in traits:
        return _unknown(
            node, 'The APIs do not show whether its guests are emulated.'
        )
    is_usable = _has_storage_bus(traits)
    how = 'and KVM was' if is_usable else 'but KVM was not'
    return HostVerdict(
        node,
        Accelerator.KVM if is_usable else Accelerator.BROKEN,
        Certainty.INFERRED,
        (f'Set to use KVM, {how} available when nova-compute started.',),
        () if is_usable else (KEEP_GUESTS_RUNNING,),
        virt_type='kvm',
        kvm_usable=is_usable,
    )


def _has_storage_bus(traits: frozenset[str]) -> bool:
    return any(trait.startswith(_STORAGE_BUS_TRAIT) for trait in traits)


def _trait_evidence(traits: frozenset[str]) -> Iterator[str]:
    is_qemu = _QEMU_ONLY_TRAIT in traits
    if not (is_qemu or _QEMU_AND_KVM_TRAIT in traits):
        yield 'It has no VIF model traits, which would show its virt_type.'
        return
    yield (
        f'It {"has" if is_qemu else "lacks"} the trait {_QEMU_ONLY_TRAIT}, '
        'which Nova sets only if virt_type is qemu.'
    )
    if not is_qemu:
        yield (
            f'It has {"some" if _has_storage_bus(traits) else "no"} '
            f'{_STORAGE_BUS_TRAIT}* traits, which Nova sets only if libvirt '
            'offers that virt_type.'
        )


def _unknown(node: ComputeNode, reason: str) -> HostVerdict:
    return HostVerdict(node, None, Certainty.UNKNOWN, (reason,))
