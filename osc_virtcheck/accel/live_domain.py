"""A server's domain type, as libvirt on its host shows it."""

import dataclasses

import msgspec

from osc_virtcheck.accel import architecture, remedies
from osc_virtcheck.accel.accelerator import Accelerator, HostVerdict
from osc_virtcheck.accel.domain_type import (
    FAILS,
    KVM,
    QEMU,
    Cause,
    GuestVerdict,
    unknown,
)
from osc_virtcheck.model.answer import Certainty
from osc_virtcheck.model.base import Failure, Unknown, known
from osc_virtcheck.model.libvirt import Domain

# The statuses in which Nova accepts a hard reboot.
_REBOOTABLE = frozenset({'ACTIVE', 'ERROR', 'PAUSED', 'SHUTOFF', 'SUSPENDED'})
_MOVING = frozenset({'MIGRATING', 'RESIZE', 'REVERT_RESIZE'})


def observe(inferred: GuestVerdict, host: HostVerdict) -> GuestVerdict:
    """Correct a server's verdict by its host's probe, if there is one."""
    probe, server = host.probe, inferred.server
    if isinstance(probe, Failure):
        return _not_observed(inferred, probe.reason)
    if isinstance(probe, Unknown):
        return inferred
    domains = probe.domains
    if isinstance(domains, Unknown):
        return _not_observed(inferred, domains.reason)
    for error in domains.errors:
        if error.subject == server.id:
            return _not_observed(inferred, error.reason)

    domain = host.domains_by_uuid.get(server.id)
    # A suspended guest is not active, but resumes with the type that it had.
    if domain and (domain.is_active or server.status == 'SUSPENDED'):
        return _live(inferred, host, domain)
    if server.status in _MOVING:
        seen = 'It is moving, and does not run on the host Nova names.'
        return unknown(server, seen)
    if domain or server.is_stopped:
        return _stopped(inferred, host, domain)
    return unknown(server, 'libvirt on its host has no domain for it.')


def cause(domain: Domain, host: HostVerdict) -> Cause | None:
    """Return why a domain is emulated; None if it is not, or nothing says."""
    if domain.type != QEMU:
        return None
    if host.is_foreign(domain):
        return Cause.FOREIGN_ARCHITECTURE
    causes = {KVM: Cause.STALE, QEMU: Cause.HOST_CONFIGURED}
    return causes.get(host.virt_type or '')


def after_hard_reboot(domain: Domain, host: HostVerdict) -> str | None:
    """Return the type that the running service would define now."""
    probe = known(host.probe)
    capabilities = known(probe.capabilities) if probe else None
    if capabilities is None:
        return None
    if domain.type == QEMU and host.is_foreign(domain):
        offered = capabilities.domain_types.get(domain.architecture or '', ())
        return QEMU if QEMU in offered else FAILS
    if host.accelerator in (Accelerator.KVM, Accelerator.TCG):
        is_sure = host.certainty is Certainty.OBSERVED
        return host.virt_type if is_sure else None
    if host.accelerator is Accelerator.BROKEN:
        return FAILS
    return None if capabilities.native_domain_types else FAILS


def next_step(domain: Domain, host: HostVerdict) -> str | None:
    """Return what to do about one guest. Its host always comes first."""
    command = host.show_command
    why = cause(domain, host)
    if why is Cause.FOREIGN_ARCHITECTURE:
        return remedies.avoid_foreign_architecture(
            host.architecture, domain.architecture
        )
    if after_hard_reboot(domain, host) == FAILS:
        return f'Fix its host before a stop or hard reboot: {command}'
    if why is Cause.STALE and host.ready_for_hard_reboots:
        return (
            f'Hard reboot it; it {remedies.HARD_REBOOT_DOWNTIME}: '
            f'{remedies.hard_reboot(domain.uuid)}'
        )
    if why is Cause.STALE:
        return f'Do not hard reboot it yet; fix its host first: {command}'
    if domain.type == QEMU:
        return f'Move its host to KVM first: {command}'
    if domain.type == KVM and host.accelerator is Accelerator.TCG:
        return (
            'It would be emulated after a stop or hard reboot. Check its '
            f'host: {command}'
        )
    return None


def _not_observed(inferred: GuestVerdict, reason: str) -> GuestVerdict:
    line = f'The probe did not see its domain: {reason}.'
    return dataclasses.replace(inferred, evidence=(*inferred.evidence, line))


def _is_emulated_at_next_start(
    inferred: GuestVerdict, host: HostVerdict, domain: Domain
) -> bool:
    """Before Nova 25, a foreign image got a domain of the host's kind."""
    is_asked_for = inferred.cause is Cause.FOREIGN_ARCHITECTURE
    return is_asked_for and not host.is_foreign(domain)


def _live(
    inferred: GuestVerdict, host: HostVerdict, domain: Domain
) -> GuestVerdict:
    server, why = inferred.server, cause(domain, host)
    evidence = [f"libvirt shows {domain.name} as type '{domain.type}'."]
    if why is Cause.FOREIGN_ARCHITECTURE:
        evidence.append(
            f'It is {domain.architecture} and its host is '
            f'{host.architecture}, so Nova emulates it.'
        )
    elif why is Cause.STALE:
        evidence.append(
            'Its host has virt_type kvm, so it started earlier or elsewhere.'
        )
    elif why is Cause.HOST_CONFIGURED:
        evidence.append('Its host has virt_type qemu.')
    after = after_hard_reboot(domain, host)
    if after == FAILS:
        evidence.append('libvirt does not offer what its next start needs.')

    step = next_step(domain, host)
    if after != FAILS and _is_emulated_at_next_start(inferred, host, domain):
        evidence.append(
            f'Its image asks for {inferred.architecture}, which Nova now '
            'emulates when it defines a domain.'
        )
        next_domain = msgspec.structs.replace(
            domain, type=QEMU, architecture=inferred.architecture
        )
        # Cinder does not show whether a volume's metadata was edited.
        image = server.certain_image
        is_sure = image is not None and image.origin != 'cinder'
        after = after_hard_reboot(next_domain, host) if is_sure else None
        step = f'Do not stop or hard reboot it yet. {inferred.next_step}'
    if is_rescued := server.status == 'RESCUE':
        evidence.append(
            'That is its rescue domain; unrescue brings back its old type.'
        )
    if is_rescued or (why is Cause.STALE and server.status not in _REBOOTABLE):
        step = f'Look again when it is no longer in status {server.status}.'
    return GuestVerdict(
        server,
        domain.type,
        Certainty.OBSERVED,
        tuple(evidence),
        why,
        architecture.domain_architecture(domain),
        after,
        step,
    )


def _stopped(
    inferred: GuestVerdict, host: HostVerdict, domain: Domain | None
) -> GuestVerdict:
    """Nova redefines a domain at each start, with the same architecture."""
    if domain is None or not host.node.is_qemu:
        return inferred
    after = after_hard_reboot(domain, host)
    if after != FAILS and _is_emulated_at_next_start(inferred, host, domain):
        return inferred
    if after not in (KVM, QEMU):
        result = 'will fail' if after == FAILS else 'is not predictable'
        seen = f'It is not running, and its next start {result}.'
        return dataclasses.replace(
            unknown(inferred.server, seen),
            architecture=architecture.domain_architecture(domain),
            after_hard_reboot=after,
            next_step=f'Fix its host before you start it: {host.show_command}',
        )
    next_domain = msgspec.structs.replace(domain, type=after)
    return GuestVerdict(
        inferred.server,
        after,
        Certainty.OBSERVED,
        (f'It is not running, and its next start gives it {after}.',),
        cause(next_domain, host),
        architecture.domain_architecture(domain),
        after,
        next_step(next_domain, host),
    )
