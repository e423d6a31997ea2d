"""Rules on libvirt and nova-compute as running services."""

from collections.abc import Iterator

from osc_virtcheck import wording
from osc_virtcheck.accel import prerequisites, remedies, service
from osc_virtcheck.accel.prerequisites import State
from osc_virtcheck.audit.finding import Finding, Severity
from osc_virtcheck.audit.rule import Subject, given, probe_rule
from osc_virtcheck.model.base import NotCollected
from osc_virtcheck.model.libvirt import LibvirtDown


@probe_rule('libvirt')
def libvirt(host: Subject) -> Finding:
    """libvirt accepts a connection, and has an emulator.

    The daemon exits when it is idle and its socket starts it again, so the
    state of its unit says nothing.

    :fail: Its socket is missing or refuses, or it finds no QEMU for the
        host's architecture.
    """
    probe = host.probe
    if isinstance(probe.libvirt, LibvirtDown):
        return Finding(
            Severity.FAIL,
            f'{probe.libvirt.reason}.',
            remedies.in_order(
                remedies.libvirt_log(probe), remedies.restart_libvirt(probe)
            ),
        )
    version = '.'.join(map(str, given(probe.daemon).version or ()))
    emulator = prerequisites.emulator(probe)
    if emulator.state is State.MISSING:
        return Finding(Severity.FAIL, emulator.seen, emulator.remedy)
    if emulator.state is State.UNKNOWN:
        return Finding.unknown(emulator.missing or emulator.seen)
    return Finding.passed(f'libvirt {version}'.strip() + ' answers.')


@probe_rule('compute-log')
def compute_log(host: Subject) -> Iterator[Finding]:
    """The end of nova-compute's log has no complaint that KVM is missing.

    Old lines stay after a fix, so this is supporting evidence only. It does
    not apply where the service logs to neither a file nor the journal.

    :info: It has one. Only counts and times leave the host.
    """
    if service.is_absent(host.probe):
        yield Finding.not_applicable('Nova is not installed.')
        return
    log = given(host.probe.deployment).log_matches
    if isinstance(log, NotCollected):
        yield Finding.not_applicable(f'There is no log to read: {log.reason}.')
        return
    matches = given(log)
    for match in matches:
        when = f', last at {match.last_seen}' if match.last_seen else ''
        yield Finding(
            Severity.INFO,
            f'The log has {wording.count(match.count, "line")} with '
            f'"{match.signature}"{when}.',
            'KVM is available now. Look further only if new lines appear.'
            if host.verdict.kvm_usable
            else 'See the rules cpu-virtualization, kvm-module and dev-kvm.',
            follows=('kvm-broken',),
            topic=match.signature,
        )
    if not matches:
        yield Finding.passed('The end of the log has no complaint about KVM.')


@probe_rule('restart-pending')
def restart_pending(host: Subject) -> Finding:
    """nova-compute runs with the options that its files have now.

    The other rules read the files. This is a hint, since tools rewrite files
    without changing them, and a file mounted into a pod is never refreshed.

    :warn: A file is newer than the process, a container's copy differs from
        its source, or the traits show another ``virt_type``.
    :info: nova-compute is not running.
    """
    probe, verdict = host.probe, host.verdict
    restart = remedies.restart_nova(probe)
    if service.is_stopped(probe) and not service.is_absent(probe):
        steps = remedies.in_order(remedies.nova_log(probe), restart)
        return Finding(Severity.INFO, 'nova-compute is not running.', steps)
    on_disk = given(host.config.virt_type.value)
    given(given(probe.deployment).process)
    changed = service.newer_files(probe) + service.uncopied_files(probe)
    if verdict.virt_type not in (None, on_disk):
        seen = (
            f'nova-compute runs with virt_type {verdict.virt_type}, but its '
            f'configuration says {on_disk}.'
        )
        restart = remedies.in_order(*verdict.host_steps)
    elif changed:
        seen = (
            f'{wording.some(changed)} changed after nova-compute started, so '
            'it may run with other options.'
        )
        restart = f'Fix any other finding on this host first. {restart}'
        may_set_kvm = service.files_that_may_set_kvm(probe)
        if verdict.kvm_usable is False and may_set_kvm:
            restart = remedies.in_order(*verdict.host_steps) or restart
    else:
        return Finding.passed('No file is newer than the service.')
    return Finding(Severity.WARN, seen, restart)
