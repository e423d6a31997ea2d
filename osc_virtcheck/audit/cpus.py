"""Rules on the CPUs that guests get."""

import re
from collections.abc import Iterator

from osc_virtcheck import wording
from osc_virtcheck.accel import host_details, remedies, service
from osc_virtcheck.accel.nesting import can_nest
from osc_virtcheck.audit.evidence import Evidence
from osc_virtcheck.audit.finding import Finding, Severity
from osc_virtcheck.audit.rule import Reads, Subject, given, probe_rule
from osc_virtcheck.model.base import NotCollected
from osc_virtcheck.model.deployment import NovaConfig
from osc_virtcheck.model.fetch import CloudList, Fetch

_MODES = ('host-model', 'host-passthrough', 'custom', 'none')
_NESTING_FLAGS = frozenset({'vmx', 'svm'})
# The first that can migrate a guest while it runs guests itself, on Intel.
_NESTED_MIGRATION_KERNEL = (5, 3)
_NESTED_MIGRATION_QEMU = (4, 2)


@probe_rule('nesting')
def nesting(host: Subject) -> Iterator[Finding]:
    """The host can give guests the nesting that Nova asks for.

    Nesting is on by default since Linux 4.20, so that alone is no finding.

    :warn: ``cpu_model_extra_flags`` asks for ``vmx`` or ``svm`` while
        nesting is off, or for the other vendor's flag.
    :info: The host is itself a virtual machine, and runs KVM nested.
    """
    probe = host.probe
    processor = given(host.machine.processor)
    state = given(host.machine.nesting)
    if is_nested := host_details.is_vm(probe) and host.verdict.kvm_usable:
        yield Finding(
            Severity.INFO,
            'The host is a virtual machine, so KVM runs nested.',
            'If guests are slow, check that the outer host uses KVM too, or '
            'move to bare metal.',
        )
    if state is None or host.virt_types == {'qemu'}:
        if not is_nested:
            yield Finding.not_applicable(
                'Its guests get no KVM that could nest.'
            )
        return
    asked = set() if service.is_absent(probe) else _asked_flags(host.config)
    if wrong := sorted(asked - {processor.extension}):
        yield Finding(
            Severity.WARN,
            f'cpu_model_extra_flags asks for {wording.some(wrong)}, which '
            'this CPU lacks.',
            host.edit(
                host.config.cpu_model_extra_flags,
                f'Remove {wording.some(wrong)} from cpu_model_extra_flags',
            ),
        )
    elif asked and not state.enabled:
        yield Finding(
            Severity.WARN,
            f'cpu_model_extra_flags asks for {processor.extension}, but '
            f'{state.module} has nesting off.',
            f"Put 'options {state.module} nested=1' in /etc/modprobe.d and "
            'reload the module, for which no guest may be running.',
        )
    elif not is_nested:
        yield Finding.passed(f'Nesting is {"on" if state.enabled else "off"}.')


def _asked_flags(config: NovaConfig) -> set[str]:
    """Return the nesting flags that the options turn on."""
    flags = given(config.cpu_model_extra_flags.value)
    return {flag.lower().removeprefix('+') for flag in flags} & _NESTING_FLAGS


@probe_rule('nested-migration')
def nested_migration(host: Subject) -> Finding:
    """A guest that runs guests of its own can be migrated from this host.

    On AMD the result of migrating or suspending one is undefined. On Intel
    it takes Linux 5.3 and QEMU 4.2. Nothing on the host shows whether a
    guest does run others.

    :warn: That is unsafe here, and ``cpu_model_extra_flags`` offers nesting.
    :info: It is unsafe here, and active guests see the flag by default.
    """
    machine = host.machine
    flag, state = given(machine.processor).extension, given(machine.nesting)
    if flag is None or not (state and state.enabled):
        return Finding.not_applicable('Nesting is off.')
    if host.virt_types == {'qemu'}:
        return Finding.not_applicable('virt_type is qemu.')
    risk = _migration_risk(host, flag)
    if risk is None:
        return Finding.passed('Guests can be migrated while they run guests.')
    remedy = 'Stop the inner guests before you migrate or suspend a guest.'
    if flag in _asked_flags(host.config):
        seen = f'cpu_model_extra_flags offers {flag}, and {risk}.'
        return Finding(Severity.WARN, seen, remedy)
    on_kvm = (domain for domain in host.domains() if domain.type == 'kvm')
    found = [can_nest(d, host.probe) for d in on_kvm if d.is_active and d.cpu]
    if count := found.count(True):
        seen = f'{flag} is visible to {wording.count(count, "guest")}'
        return Finding(Severity.INFO, f'{seen}, and {risk}.', remedy)
    if None in found:
        why = "the probe has no features for a guest's CPU model"
        return Finding.unknown(NotCollected(why))
    return Finding.passed(f'No active guest sees {flag}.')


def _migration_risk(host: Subject, flag: str) -> str | None:
    unsafe = 'a guest that runs guests cannot be migrated safely'
    if flag != 'vmx':
        return f'on AMD {unsafe}' if flag == 'svm' else None
    release = host.machine.kernel_version
    kernel = tuple(int(n) for n in re.findall(r'\d{1,6}', release)[:2])
    if kernel < _NESTED_MIGRATION_KERNEL:
        return f'before Linux 5.3 {unsafe}'
    qemu = given(host.probe.daemon).qemu_version
    version = given(qemu or NotCollected('libvirt gave no version of QEMU'))
    if version < _NESTED_MIGRATION_QEMU:
        return f'before QEMU 4.2 {unsafe}'
    return None


@probe_rule('cpu-sets')
def cpu_sets(host: Subject) -> Iterator[Finding]:
    """The options that divide up the host's CPUs agree with each other.

    With ``cpu_power_management``, dedicated CPUs are offline on purpose.

    :fail: What nova-compute refuses: the dedicated and shared sets overlap;
        either is set beside ``reserved_host_cpus``; ``vcpu_pin_set`` is set
        beside the dedicated set; a set is empty or has offline CPUs.
    :warn: ``vcpu_pin_set``, which is deprecated, is in use.
    """
    is_sound = True
    for text, remedy in _refused_cpu_sets(host):
        is_sound = False
        yield Finding.refused(text, remedy)
    if not is_sound:
        return

    config = host.config
    if config.vcpu_pin_set.value:
        yield Finding(
            Severity.WARN,
            'vcpu_pin_set is deprecated.',
            host.edit(
                config.vcpu_pin_set,
                'Replace it with [compute] cpu_shared_set or '
                'cpu_dedicated_set',
            ),
        )
    elif config.cpu_dedicated_set.value and not config.cpu_shared_set.value:
        yield Finding.passed(
            'Only cpu_dedicated_set is set: it takes pinned guests.'
        )
    else:
        yield Finding.passed('The CPU sets are consistent.')


def _refused_cpu_sets(host: Subject) -> Iterator[tuple[str, str]]:
    probe, config = host.probe, host.config
    dedicated = host.value(config.cpu_dedicated_set) or frozenset()
    shared = host.value(config.cpu_shared_set) or frozenset()
    pinned = host.value(config.vcpu_pin_set)
    if pinned and dedicated:
        yield (
            'vcpu_pin_set is set beside cpu_dedicated_set',
            remedies.unset_option(probe, config.vcpu_pin_set),
        )
    if not pinned and (both := dedicated & shared):
        yield (
            'The dedicated and shared sets both have CPU '
            f'{wording.ranges(both)}',
            host.edit(
                config.cpu_shared_set, 'Take them out of one of the sets'
            ),
        )
    reserved = config.reserved_host_cpus
    if not pinned and (dedicated or shared) and host.value(reserved):
        yield (
            'reserved_host_cpus is set beside a CPU set',
            remedies.unset_option(probe, reserved),
        )

    for setting in (
        config.vcpu_pin_set,
        config.cpu_shared_set,
        config.cpu_dedicated_set,
    ):
        if setting.value == frozenset():
            yield (
                f'{setting.name} selects no CPU at all',
                remedies.unset_option(probe, setting),
            )
    must_be_online = [config.vcpu_pin_set if pinned else config.cpu_shared_set]
    if dedicated and not host.value(config.cpu_power_management):
        must_be_online.append(config.cpu_dedicated_set)
    for setting in must_be_online:
        cpus = given(setting.value)
        if cpus and (offline := cpus - given(host.machine.online_cpus)):
            yield (
                f'{setting.name} has the offline CPU '
                f'{wording.ranges(offline)}',
                host.edit(setting, 'Take them out of the set'),
            )


def _read_aggregates(fetch: Fetch, evidence: Evidence) -> None:
    if any(len(models) > 1 for models in evidence.cpu_models.values()):
        fetch.lists(CloudList.AGGREGATES)


@probe_rule('cpu-mode', Reads(more=_read_aggregates))
def cpu_mode(host: Subject) -> Finding:
    """``cpu_mode`` and ``cpu_models`` agree, and suit the other hosts.

    Unset, the mode is ``host-model``, and on Arm ``host-passthrough``.

    :fail: What nova-compute refuses: an unknown mode, ``custom`` without
        models, models without ``custom``, or a mode for containers.
    :warn: The mode is ``none``, which hides most CPU features; or it is
        ``host-passthrough`` and the audited hosts have other CPU models of
        the same vendor, unless an aggregate has this host and none of those.
    """
    probe, config = host.probe, host.config
    setting = config.cpu_mode
    # These end the check if a value is malformed.
    host.value(setting)
    host.value(config.cpu_model_extra_flags)
    mode = host_details.cpu_mode(probe, config)
    models = host.value(config.cpu_models)
    has_cpus = given(config.virt_type.value) not in ('lxc', 'parallels')
    unset = remedies.unset_option(probe, setting)
    if mode not in _MODES or not (has_cpus or mode == 'none'):
        return Finding.refused(f"cpu_mode is '{mode}'", unset)
    if mode == 'custom' and not models:
        return Finding.refused(
            'cpu_mode is custom without cpu_models',
            host.edit(config.cpu_models, 'Name a model in cpu_models'),
        )
    if models and mode != 'custom':
        return Finding.refused(
            f'{config.cpu_models.name} is set in mode {mode}',
            remedies.set_option(probe, setting, 'custom'),
        )
    if mode == 'none' and has_cpus:
        return Finding(
            Severity.WARN,
            "cpu_mode is none, so guests get QEMU's minimal CPU.",
            unset,
        )
    if mode == 'host-passthrough' and (others := _other_models(host)):
        return Finding(
            Severity.WARN,
            'cpu_mode is host-passthrough, so guests cannot migrate live to '
            f'the hosts with {wording.some(others)}.',
            'Put the hosts of each CPU model in an aggregate of their own, '
            'and migrate only within it. On x86 you can instead give all '
            'hosts one custom model.',
        )
    named = f' ({", ".join(models)})' if models else ''
    return Finding.passed(f'cpu_mode is {mode}{named}.')


def _other_models(host: Subject) -> list[str]:
    """Return the vendor's other models, unless an aggregate excludes them."""
    node, evidence = host.verdict.node, host.evidence
    if not (node.cpu and node.cpu.model):
        return []
    models = evidence.cpu_models[node.cpu.architecture, node.cpu.vendor]
    others = {
        model: hosts
        for model, hosts in models.items()
        if model != node.cpu.model
    }
    is_apart = others and any(
        node.service_host in aggregate.service_hosts
        and all(map(aggregate.service_hosts.isdisjoint, others.values()))
        for aggregate in given(evidence.snapshot.aggregates)
    )
    return [] if is_apart else sorted(others)
