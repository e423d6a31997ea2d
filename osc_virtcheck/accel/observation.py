"""Compare what a probe saw with what the APIs say of the same host.

The traits describe the running service, the files describe its next start,
and libvirt shows what the host can do. They can all differ.
"""

import dataclasses

from osc_virtcheck import wording
from osc_virtcheck.accel import prerequisites, remedies, service
from osc_virtcheck.accel.accelerator import (
    KEEP_GUESTS_RUNNING,
    Accelerator,
    HostVerdict,
)
from osc_virtcheck.model.answer import Certainty
from osc_virtcheck.model.base import Fact, Failure, Unknown, known
from osc_virtcheck.model.libvirt import Capabilities
from osc_virtcheck.model.probe import Probe

_AGAIN = 'Run this command again'


def observe(inferred: HostVerdict, probe: Fact[Probe]) -> HostVerdict:
    """Correct a host's verdict by its probe, if it has one."""
    if isinstance(probe, Failure):
        return _not_observed(inferred, probe, probe)
    if isinstance(probe, Unknown):
        return inferred
    if not inferred.node.is_qemu:
        return dataclasses.replace(inferred, probe=probe)
    if isinstance(probe.capabilities, Unknown):
        return _not_observed(inferred, probe, probe.capabilities)

    verdict = _observed(inferred, probe, probe.capabilities)
    steps = _host_steps(verdict, probe, inferred)
    return dataclasses.replace(
        verdict,
        evidence=(*verdict.evidence, *_guest_evidence(verdict, probe)),
        host_steps=steps,
        ready_for_hard_reboots=(
            verdict.accelerator is inferred.accelerator is Accelerator.KVM
            and not steps
        ),
    )


def _not_observed(
    inferred: HostVerdict, probe: Fact[Probe], why: Unknown
) -> HostVerdict:
    steps: tuple[str, ...] = (f'Fix what stopped the probe. {_AGAIN}.',)
    if inferred.accelerator is Accelerator.BROKEN:
        steps = (KEEP_GUESTS_RUNNING, *steps)
    line = f'The probe did not see libvirt: {why.reason}.'
    evidence = (*inferred.evidence, line)
    return dataclasses.replace(
        inferred, probe=probe, evidence=evidence, host_steps=steps
    )


def _observed(
    inferred: HostVerdict, probe: Probe, capabilities: Capabilities
) -> HostVerdict:
    virt_type, is_sure, evidence = _virt_type(inferred, probe)
    offer = 'KVM' if capabilities.offers_kvm else 'no KVM'
    evidence.append(f'libvirt offers {offer} for {capabilities.architecture}.')
    is_usable = capabilities.offers_kvm and not (
        prerequisites.is_denied_to_qemu(probe)
    )
    if not is_usable:
        evidence += [
            prerequisites.first_missing(probe).seen,
            *_log_evidence(probe),
        ]

    accelerator = None
    if virt_type == 'kvm':
        accelerator = Accelerator.KVM if is_usable else Accelerator.BROKEN
    elif virt_type == 'qemu' and 'qemu' in capabilities.native_domain_types:
        accelerator = Accelerator.TCG
    elif virt_type in ('lxc', 'parallels'):
        accelerator = Accelerator.OTHER
    certainty = Certainty.OBSERVED if is_sure else Certainty.INFERRED
    return dataclasses.replace(
        inferred,
        accelerator=accelerator,
        certainty=certainty if accelerator else Certainty.UNKNOWN,
        evidence=tuple(evidence),
        virt_type=virt_type,
        kvm_usable=is_usable,
        probe=probe,
    )


def _virt_type(
    inferred: HostVerdict, probe: Probe
) -> tuple[str | None, bool, list[str]]:
    """Return the virt_type in force, whether that is sure, and evidence."""
    if service.is_absent(probe):
        return 'kvm', True, ['Nova is not installed; its default is kvm.']
    running, on_disk = inferred.virt_type, service.virt_type_on_disk(probe)
    evidence = [_on_disk_evidence(probe)]
    if service.is_stopped(probe) and on_disk:
        evidence.append('nova-compute is not running, and will start with it.')
        return on_disk, True, evidence
    if running is None:
        if on_disk and service.files_are_current(probe):
            return on_disk, True, evidence
        evidence.append('What the running nova-compute uses is not known.')
        return None, False, evidence
    if on_disk in (None, running):
        evidence.append(f'nova-compute runs with {running}.')
        return running, inferred.node.is_up or bool(on_disk), evidence
    evidence.append(f'But Placement shows nova-compute using {running}.')
    if service.files_are_current(probe):
        evidence.append('Placement lags for about a minute after a restart.')
        return running, False, evidence
    return running, True, evidence


def _on_disk_evidence(probe: Probe) -> str:
    config = probe.config
    if isinstance(config, Unknown):
        return f'Its configuration was not read: {config.reason}.'
    value, origin = config.virt_type.value, config.virt_type.origin
    if isinstance(value, Unknown):
        return f'Its virt_type was not read: {value.reason}.'
    if origin is None:
        return f'virt_type is not set, which means {value}.'
    return f'{origin.path or origin.variable} sets virt_type to {value}.'


def _log_evidence(probe: Probe) -> list[str]:
    deployment = known(probe.deployment)
    matches = (known(deployment.log_matches) if deployment else None) or ()
    return [
        f"nova-compute's log has {wording.count(match.count, 'line')} with "
        f'"{match.signature}".'
        for match in matches
    ]


def _guest_evidence(verdict: HostVerdict, probe: Probe) -> list[str]:
    domains = probe.domains
    if isinstance(domains, Unknown):
        return [f'Its guests were not read: {domains.reason}.']
    lines = []
    if emulated := verdict.emulated_domains:
        lines.append(
            f'It has {wording.count(len(emulated), "emulated guest")}: '
            f'{wording.some(domain.name for domain in emulated)}.'
        )
    if domains.errors:
        unread = wording.count(len(domains.errors), 'domain')
        lines.append(f'{unread} could not be read.')
    return lines


def _host_steps(
    verdict: HostVerdict, probe: Probe, inferred: HostVerdict
) -> tuple[str, ...]:
    """Return what to do to the host, before anything is done to a guest."""
    if verdict.accelerator is Accelerator.OTHER:
        return ()
    if not verdict.kvm_usable:
        return _steps_without_kvm(verdict, probe)
    if service.is_absent(probe):
        return ()
    on_disk = service.virt_type_on_disk(probe)
    restart = remedies.restart_nova(probe)
    again = f'{_AGAIN}, to see which guests need a hard reboot.'
    config = known(probe.config)
    is_malformed = config and isinstance(config.virt_type.value, Failure)
    if is_malformed or (on_disk or verdict.virt_type) not in ('kvm', None):
        return _set_kvm(probe), *remedies.restart_after_edit(probe), again
    if verdict.virt_type == 'qemu' and service.files_are_current(probe):
        wait = f'Wait a minute. {_AGAIN}, and go on only if nothing changed.'
        return wait, restart, again
    if verdict.virt_type is None and on_disk is None:
        return ('Probe it over ssh as root, to read its virt_type.',)
    # The service looks for KVM once, when it starts.
    if (
        verdict.virt_type != 'kvm'
        or inferred.accelerator is Accelerator.BROKEN
        or service.is_stopped(probe)
    ):
        return restart, again
    if not verdict.node.is_up:
        return 'Find why Nova reports it down, and bring it back.', again
    if inferred.accelerator is None and verdict.stale_domains:
        return (
            'Do not hard reboot a guest until Placement confirms that '
            f'nova-compute runs with kvm: {verdict.show_command}',
        )
    return ()


def _steps_without_kvm(verdict: HostVerdict, probe: Probe) -> tuple[str, ...]:
    fix = prerequisites.first_missing(probe).remedy or ''
    if service.is_absent(probe):
        return fix, f'{_AGAIN}.'
    if verdict.accelerator is Accelerator.BROKEN:
        restart = remedies.restart_nova(probe)
        return KEEP_GUESTS_RUNNING, fix, restart, f'{_AGAIN}.'
    if service.virt_type_on_disk(probe) == 'kvm':
        return (
            'Do not restart nova-compute yet: with virt_type kvm it could '
            'start no guest.',
            fix,
            f'{_AGAIN}.',
        )
    steps = fix, f'{_AGAIN}. Set virt_type to kvm only once KVM is usable.'
    # The probe reads the container's copy, which a restart replaces.
    if changed := service.files_that_may_set_kvm(probe):
        return (
            f'Do not restart nova-compute yet: {wording.some(changed)} '
            'changed, and with virt_type kvm there it could start no guest.',
            *steps,
        )
    return steps


def _set_kvm(probe: Probe) -> str:
    config = known(probe.config)
    if config is None:
        return (
            "Set '[libvirt] virt_type = kvm' in nova-compute's configuration."
        )
    return remedies.set_option(probe, config.virt_type, 'kvm')
