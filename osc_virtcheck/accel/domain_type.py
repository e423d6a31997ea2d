"""Whether a server runs on KVM or is emulated.

A domain keeps the type that it was defined with, and no API shows it. What
the APIs give is the type that Nova would define now, which is wrong for a
stale guest: one that has run since before ``virt_type`` changed.
"""

import dataclasses
import enum

from oslo_utils import strutils

from osc_virtcheck.accel import architecture, remedies
from osc_virtcheck.accel.accelerator import Accelerator, HostVerdict
from osc_virtcheck.model.answer import Certainty, Outcome
from osc_virtcheck.model.base import Fact, Microversion, Unknown, known
from osc_virtcheck.model.servers import ConsoleHint, Server

KVM = 'kvm'
QEMU = 'qemu'
FAILS = 'fails'

# A server in one of these states, and on no host, has no domain anywhere.
_WITHOUT_DOMAIN = frozenset({'DELETED', 'ERROR', 'SHELVED_OFFLOADED'})
_ORIGINS = {
    'nova': 'The image that it booted from',
    'glance': 'Its image, as Glance has it now,',
    'cinder': 'Its root volume, as Cinder has it now,',
}


class Cause(enum.Enum):
    """Why a guest is emulated."""

    HOST_CONFIGURED = 'host-configured'
    STALE = 'stale'
    FOREIGN_ARCHITECTURE = 'foreign-architecture'


@dataclasses.dataclass(frozen=True)
class GuestVerdict:
    server: Server
    domain_type: str | None
    certainty: Certainty
    evidence: tuple[str, ...]
    cause: Cause | None = None
    architecture: str | None = None
    after_hard_reboot: str | None = None
    next_step: str | None = None
    # Whether a probe would see its running domain.
    probe_would_tell: bool = False

    @property
    def may_be_emulated(self) -> bool:
        if self.domain_type is None:
            # Bare metal is known to have no domain.
            return self.certainty is not Certainty.INFERRED
        return self.domain_type == QEMU

    @property
    def is_inferred_kvm(self) -> bool:
        return self.domain_type == KVM and self.certainty is Certainty.INFERRED

    def outcome(self, *, accept_inferred: bool) -> Outcome:
        if self.certainty in (Certainty.HINTED, Certainty.UNKNOWN):
            return Outcome.UNSETTLED
        if self.domain_type == QEMU:
            return Outcome.FOUND
        if self.is_inferred_kvm and not accept_inferred:
            return Outcome.UNSETTLED
        return Outcome.CLEAR


def judge(
    server: Server, host: Fact[HostVerdict] | None, newest: Microversion
) -> GuestVerdict:
    """Return a server's verdict. ``host`` is None if it is on no host."""
    if host is None:
        return _without_host(server)
    if isinstance(host, Unknown):
        verdict = unknown(server, f'Its host is not known: {host.reason}.')
        return _with_console(verdict, None)
    if host.node.is_qemu:
        return _with_console(_on_qemu(server, host, newest), host)
    if host.accelerator is None:
        return unknown(server, *host.evidence)
    return GuestVerdict(
        server, host.virt_type, Certainty.INFERRED, host.evidence
    )


def unknown(server: Server, *evidence: str) -> GuestVerdict:
    return GuestVerdict(server, None, Certainty.UNKNOWN, evidence)


def _without_host(server: Server) -> GuestVerdict:
    if server.status in _WITHOUT_DOMAIN:
        evidence = ('It is on no host, so it has no domain.',)
        return GuestVerdict(server, None, Certainty.INFERRED, evidence)
    return unknown(server, 'It has no host yet.')


def _on_qemu(
    server: Server, host: HostVerdict, newest: Microversion
) -> GuestVerdict:
    foreign, guest_architecture, image_evidence = _check_architecture(
        server, host, newest
    )
    if foreign:
        step = remedies.avoid_foreign_architecture(
            host.architecture, guest_architecture
        )
        verdict = _emulated(server, Cause.FOREIGN_ARCHITECTURE, step)
    elif host.accelerator is Accelerator.TCG:
        step = f'Move its host to KVM first: {host.show_command}'
        seen = 'It is emulated, because its host has virt_type qemu.'
        verdict = _emulated(server, Cause.HOST_CONFIGURED, step, seen)
    elif host.accelerator in (None, Accelerator.OTHER):
        evidence = [f'About its host: {line}' for line in host.evidence]
        verdict = unknown(server, *evidence)
    elif host.accelerator is Accelerator.BROKEN:
        verdict = _on_broken(server, host, native=foreign is False)
    else:
        verdict = _on_kvm(server, host, native=foreign is False)

    evidence = [*verdict.evidence, *image_evidence]
    image = known(server.boot_image)
    if (
        image
        and image.may_be_edited
        and verdict.domain_type
        and host.accelerator is not Accelerator.TCG
        and architecture.emulates_foreign_guests(newest, host.traits)
        is not False
    ):
        evidence.append(
            'Its image may have been edited since it booted, and Nova does '
            'not show its own copy of the architecture.'
        )
        verdict = dataclasses.replace(
            verdict,
            certainty=Certainty.HINTED,
            after_hard_reboot=None,
            next_step=verdict.next_step or _confirm_by_probe(server, host),
        )
    if not host.node.is_up:
        evidence.append('Its host is down, so it may not be running at all.')
    return dataclasses.replace(
        verdict,
        evidence=tuple(evidence),
        architecture=guest_architecture,
        probe_would_tell=host.node.is_up and not server.is_stopped,
    )


def _check_architecture(
    server: Server, host: HostVerdict, newest: Microversion
) -> tuple[bool | None, str | None, tuple[str, ...]]:
    """Return whether its architecture is foreign, its name and evidence."""
    image = server.boot_image
    if isinstance(image, Unknown):
        return None, None, (f'Its architecture is not known: {image.reason}.',)
    wanted = architecture.image_architecture(image)
    if wanted is None or wanted == host.architecture:
        return False, host.architecture, ()

    asks = f'{_ORIGINS[image.origin]} asks for {wanted}'
    emulates = architecture.emulates_foreign_guests(newest, host.traits)
    if emulates is False:
        return False, wanted, (f'{asks}, which this Nova does not emulate.',)
    if host.architecture is None:
        line = f"{asks}; its host's architecture is not known."
        return None, wanted, (line,)
    differs = f'{asks} and its host is {host.architecture}'
    if emulates is None:
        line = f'{differs}; Nova 25 emulates that, 24 does not.'
        return None, wanted, (line,)
    return True, wanted, (f'{differs}, so Nova emulates it.',)


def _emulated(
    server: Server, cause: Cause, next_step: str, *evidence: str
) -> GuestVerdict:
    verdict = GuestVerdict(server, QEMU, Certainty.INFERRED, evidence, cause)
    return dataclasses.replace(
        verdict, after_hard_reboot=QEMU, next_step=next_step
    )


def _on_kvm(
    server: Server, host: HostVerdict, *, native: bool
) -> GuestVerdict:
    configured = 'Its host gives new guests KVM.'
    if not native:
        return unknown(server, configured)
    caveat = (
        'It is stopped, and its next start gives it KVM.'
        if server.is_stopped
        else 'It may still be emulated, if it started before its host got KVM.'
    )
    step = None if server.is_stopped else _confirm_by_probe(server, host)
    return GuestVerdict(
        server,
        KVM,
        Certainty.INFERRED,
        (configured, caveat),
        after_hard_reboot=KVM,
        next_step=step,
    )


def _on_broken(
    server: Server, host: HostVerdict, *, native: bool
) -> GuestVerdict:
    evidence = ['Its host is set to use KVM, but KVM is not available.']
    if not server.is_stopped:
        evidence.append(
            'It started before that, and no API shows with which type.'
        )
    elif native:
        evidence.append('It is stopped, and its next start will fail.')
    return dataclasses.replace(
        unknown(server, *evidence),
        after_hard_reboot=FAILS if native else None,
        next_step='Fix its host before a stop or hard reboot: '
        + host.show_command,
    )


def _confirm_by_probe(server: Server, host: HostVerdict) -> str:
    command = remedies.probe_server(server.id, host.advice, known(host.probe))
    return f'Confirm it with a probe: {command}'


def _with_console(
    verdict: GuestVerdict, host: HostVerdict | None
) -> GuestVerdict:
    """Add the hint in the console log, which the guest can falsify."""
    server = verdict.server
    hint = known(server.console)
    if hint is None:
        return verdict
    hinted, line = _hinted_type(server, hint)
    verdict = dataclasses.replace(verdict, evidence=(*verdict.evidence, line))
    if hinted in (None, verdict.domain_type):
        return verdict
    if verdict.domain_type == QEMU:
        # The log is false, or the guest started before its host changed.
        return dataclasses.replace(
            verdict, domain_type=None, certainty=Certainty.UNKNOWN, cause=None
        )

    verdict = dataclasses.replace(
        verdict, domain_type=hinted, certainty=Certainty.HINTED
    )
    if hinted == QEMU and host and verdict.after_hard_reboot in (KVM, FAILS):
        return dataclasses.replace(
            verdict,
            cause=Cause.STALE,
            next_step=verdict.next_step or _confirm_by_probe(server, host),
        )
    return verdict


def _hinted_type(server: Server, hint: ConsoleHint) -> tuple[str | None, str]:
    if hint.platform == 'kvm':
        return KVM, 'Its console log says that it booted on KVM.'
    if hint.platform == 'not-stated':
        return None, 'Its console log does not say what it booted on.'
    if _hides_hypervisor(server):
        return None, 'Its console log cannot tell: KVM is hidden from it.'
    return QEMU, 'Its console log says that it found no KVM when it booted.'


def _hides_hypervisor(server: Server) -> bool:
    specs = (server.flavor and server.flavor.extra_specs) or {}
    image = known(server.boot_image)
    values = (
        specs.get('hw:hide_hypervisor_id'),
        specs.get('hide_hypervisor_id'),
        image.properties.get('img_hide_hypervisor_id') if image else None,
    )
    return any(map(strutils.bool_from_string, values))
