"""Rules on the domains that a host has."""

from collections.abc import Iterator

from osc_virtcheck import wording
from osc_virtcheck.accel import live_domain
from osc_virtcheck.accel.domain_type import FAILS, Cause
from osc_virtcheck.audit.finding import Finding, Severity
from osc_virtcheck.audit.rule import Subject, probe_rule


@probe_rule('stale-guest')
def stale_guest(host: Subject) -> Iterator[Finding]:
    """No guest is still emulated on a host that is set to KVM.

    A domain keeps its type through a soft reboot, a live migration and a
    restart of nova-compute, and no API shows it. A suspended guest, for which
    libvirt has a managed save, resumes with its old type too.

    :fail: One of Nova's active or suspended guests, of the host's
        architecture, is of type ``qemu``. There is a finding for each.
    :info: Such domains that Nova did not make.
    """
    verdict, is_clean, not_novas = host.verdict, True, []
    for domain in host.domains():
        is_stopped = not domain.is_active and domain.is_suspended is False
        if domain.type != 'qemu' or is_stopped:
            continue
        cause = live_domain.cause(domain, verdict)
        if cause is None:
            yield Finding.unknown(
                'a guest is emulated, and virt_type is not known'
            )
            return
        if cause is not Cause.STALE:
            continue
        if not (domain.is_active or domain.is_suspended):
            is_clean = False
            yield Finding.unknown(
                'libvirt did not say which guests are suspended'
            )
        elif domain.made_by_nova:
            is_clean = False
            how = 'is' if domain.is_active else 'is suspended and will resume'
            yield Finding(
                Severity.FAIL,
                f'{domain.name} {how} emulated, although virt_type is kvm.',
                live_domain.next_step(domain, verdict),
                domain.uuid,
            )
        else:
            not_novas.append(domain.name)
    if not_novas:
        yield Finding(
            Severity.INFO,
            f'Emulated, but not made by Nova: {wording.some(not_novas)}.',
            'Ask their owner whether they are meant to be emulated.',
        )
    elif verdict.virt_type == 'qemu':
        yield Finding.not_applicable('virt_type is qemu.')
    elif is_clean:
        yield Finding.passed(
            'No guest is still emulated from before KVM was set.'
        )


@probe_rule('foreign-architecture')
def foreign_architecture(host: Subject) -> Iterator[Finding]:
    """No guest is emulated because of its architecture.

    Nova emulates a guest whose image names another architecture than the
    host's in ``hw_architecture`` or ``hw_emulation_architecture``, even
    ``i686`` on ``x86_64``. A hard reboot does not change that.

    :fail: libvirt has no emulator for such a guest, so it cannot start.
    :warn: Any other such guest. There is a finding for each.
    """
    verdict, is_clean = host.verdict, True
    for domain in host.domains():
        cause = live_domain.cause(domain, verdict)
        if not domain.made_by_nova or cause is not Cause.FOREIGN_ARCHITECTURE:
            continue
        is_clean = False
        seen = (
            f'{domain.name} is {domain.architecture} on a host that is '
            f'{verdict.architecture}'
        )
        if live_domain.after_hard_reboot(domain, verdict) == FAILS:
            yield Finding(
                Severity.FAIL,
                f'{seen}, and libvirt has no emulator to start it with.',
                f'Install QEMU and its firmware for {domain.architecture} '
                'where libvirt runs.',
                domain.uuid,
            )
        else:
            yield Finding(
                Severity.WARN,
                f'{seen}, so it is emulated.',
                live_domain.next_step(domain, verdict),
                domain.uuid,
            )
    if is_clean:
        yield Finding.passed('No guest is emulated for its architecture.')
