"""Rules on what KVM needs of a host."""

from collections.abc import Iterator

from osc_virtcheck import wording
from osc_virtcheck.accel import prerequisites
from osc_virtcheck.accel.prerequisites import Prerequisite, State
from osc_virtcheck.audit.finding import Finding, Severity
from osc_virtcheck.audit.rule import Subject, given, probe_rule

# The rules that can explain a line of virt-host-validate, by a word in it.
_KVM_RULES = ('cpu-virtualization', 'kvm-module', 'dev-kvm')
_EXPLAINED_BY = {
    'hardware virtualization': _KVM_RULES,
    '/dev/kvm': _KVM_RULES,
    'vhost-net': ('vhost-net',),
}


@probe_rule('cpu-virtualization')
def cpu_virtualization(host: Subject) -> Finding:
    """The CPU, as the firmware left it, can run KVM.

    That takes ``vmx`` or ``svm`` on x86, a kernel started at EL2 on Arm,
    ``kvm_hv`` on POWER and ``sie`` on s390x. It passes whenever libvirt
    offers KVM, except on POWER.

    :fail: It cannot, and the host is meant to use KVM.
    :warn: POWER runs KVM nested, or with the slow ``kvm_pr``.
    :info: It cannot, and ``virt_type`` is not ``kvm``.
    """
    return _finding(host, prerequisites.cpu(host.probe))


@probe_rule('kvm-module')
def kvm_module(host: Subject) -> Finding:
    """The KVM module for this CPU is loaded or built in.

    On x86, ``kvm`` without ``kvm_intel`` or ``kvm_amd`` is not enough. On
    POWER and s390x the module loads at its first use. Until libvirt has tried
    that, the result is unknown.

    :fail: It is not, and the host is meant to use KVM.
    :info: It is not, and ``virt_type`` is not ``kvm``.
    """
    if prerequisites.family(host.probe) == 'arm':
        return Finding.not_applicable('On Arm, KVM is not a module.')
    return _finding(host, prerequisites.module(host.probe), _KVM_RULES[:1])


@probe_rule('dev-kvm')
def dev_kvm(host: Subject) -> Finding:
    """``/dev/kvm`` exists, and QEMU's user may read and write it.

    The user that counts is QEMU's, by number: a container can give the same
    group name another ID. libvirt can offer KVM although that user is
    refused. The rule finds that only if the device has no ACL, and the probe
    can read the members of its group where libvirt runs. Otherwise it passes
    whenever libvirt offers KVM.

    :fail: It is missing or denied to QEMU, and the host is meant to use KVM.
    :info: The same, and ``virt_type`` is not ``kvm``.
    """
    return _finding(host, prerequisites.device(host.probe), _KVM_RULES[:2])


def _finding(
    host: Subject, found: Prerequisite, follows: tuple[str, ...] = ()
) -> Finding:
    if found.state is State.MET:
        return Finding.passed(found.seen)
    if found.state is State.UNKNOWN:
        return Finding.unknown(found.missing or found.seen)
    severity = Severity.WARN
    if host.virt_types and 'kvm' not in host.virt_types:
        severity = Severity.INFO
    elif host.virt_types and found.state is State.MISSING:
        severity = Severity.FAIL
    return Finding(severity, found.seen, found.remedy, follows=follows)


@probe_rule('host-validate')
def host_validate(host: Subject) -> Iterator[Finding]:
    """``virt-host-validate qemu`` fails no test.

    This is supporting evidence only. The tool tests access as its caller,
    not as QEMU, and healthy hosts get its warnings about cgroups, the IOMMU
    and secure guests.

    :info: A test fails.
    """
    machine = host.machine
    lines = given(machine.validations)
    if lines is None:
        yield Finding.not_applicable('virt-host-validate is not installed.')
        return
    failed = [
        line
        for line in lines
        if line.result == 'FAIL'
        and (machine.probed_as_root or 'accessible' not in line.subject)
    ]
    for line in failed:
        yield Finding(
            Severity.INFO,
            f'virt-host-validate fails its check {line.subject}.',
            line.hint or "Run 'virt-host-validate qemu' as root on the host.",
            follows=next(
                (ids for w, ids in _EXPLAINED_BY.items() if w in line.subject),
                (),
            ),
            topic=line.subject,
        )
    if not failed:
        tests = wording.count(len(lines), 'test')
        yield Finding.passed(f'virt-host-validate shows no fault in {tests}.')
