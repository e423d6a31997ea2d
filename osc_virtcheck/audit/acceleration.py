"""Rules on a host's driver and virt_type."""

from osc_virtcheck.accel import remedies, service
from osc_virtcheck.accel.accelerator import Accelerator, HostVerdict
from osc_virtcheck.audit.finding import Finding, Severity
from osc_virtcheck.audit.rule import Subject, given, host_rule, probe_rule
from osc_virtcheck.model import releases
from osc_virtcheck.model.base import NotCollected, known

_MOVE_TO_LIBVIRT = "Move its servers to hosts that use Nova's libvirt driver"
_DRIVERS = {
    'libvirt': Finding.passed('It uses the libvirt driver.'),
    'ironic': Finding.not_applicable('It is a bare-metal node.'),
    'zvm': Finding.not_applicable('It uses the z/VM driver.'),
    'vmwareapi': Finding(
        Severity.WARN,
        'It uses the VMware driver, which Nova marks as experimental.',
        f'{_MOVE_TO_LIBVIRT}.',
    ),
    'fake': Finding(
        Severity.WARN,
        'It uses the fake driver, which accepts servers and runs none.',
        'Disable its service, unless this is a test cloud.',
    ),
    **{
        driver: Finding(
            Severity.FAIL,
            f'It uses the {name} driver, which Nova has removed.',
            f'{_MOVE_TO_LIBVIRT}, before the next upgrade.',
        )
        for driver, name in (
            ('hyperv', 'Hyper-V'),
            ('powervm', 'PowerVM'),
            ('xenapi', 'XenAPI'),
        )
    },
}
# The driver behind each hypervisor type that is not named after it.
_DRIVER_OF_TYPE = {
    **dict.fromkeys(('qemu', 'lxc', 'parallels', 'vz', 'xen'), 'libvirt'),
    'phyp': 'powervm',
    'vmware vcenter server': 'vmwareapi',
    'xenserver': 'xenapi',
}
_OTHER_ACCELERATORS = {
    Accelerator.TCG: 'Its guests are emulated.',
    Accelerator.BROKEN: 'Its KVM is broken.',
    Accelerator.BARE_METAL: 'It is a bare-metal node.',
    Accelerator.OTHER: 'It does not use QEMU.',
}
_NO_VERDICT = NotCollected('the accelerator is not known')
_FIRST_WITH_TB_CACHE = (8, 0, 0)


@host_rule('emulated-host')
def emulated_host(host: Subject) -> Finding:
    """Every new guest is emulated, since ``virt_type`` is ``qemu``.

    Emulated guests are many times slower. Installers choose ``qemu`` with no
    warning when they find no KVM.

    :fail: A probe shows that KVM is available.
    :warn: KVM is missing, or no probe has looked.
    """
    verdict = host.verdict
    if verdict.accelerator is not Accelerator.TCG:
        return _without_fault(verdict)
    severity, text = Severity.WARN, 'Guests are emulated: virt_type is qemu'
    if verdict.kvm_usable:
        severity, text = Severity.FAIL, f'{text}, although KVM is available'
    elif verdict.kvm_usable is False:
        text += ', and KVM is not available'
    return Finding(severity, f'{text}.', _remedy(verdict))


@host_rule('kvm-broken')
def kvm_broken(host: Subject) -> Finding:
    """``virt_type`` is ``kvm``, but libvirt offers no KVM.

    Nova has no fallback and never checks, so the host looks healthy while
    every build and hard reboot on it fails.

    :fail: The traits or a probe show that.
    """
    verdict = host.verdict
    if verdict.accelerator is not Accelerator.BROKEN:
        return _without_fault(verdict)
    probe = known(verdict.probe)
    text = (
        'KVM is not available, and Nova would use it by default.'
        if probe and service.is_absent(probe)
        else 'Guests cannot start: virt_type is kvm, but KVM is not available.'
    )
    return Finding(Severity.FAIL, text, _remedy(verdict))


def _without_fault(verdict: HostVerdict) -> Finding:
    if verdict.accelerator is Accelerator.KVM:
        certainty = verdict.certainty.value
        return Finding.passed(f'New guests get KVM ({certainty}).')
    if verdict.accelerator is not None:
        return Finding.not_applicable(_OTHER_ACCELERATORS[verdict.accelerator])
    return Finding(
        Severity.UNKNOWN,
        f'Its accelerator is not known. {" ".join(verdict.evidence)}',
        _remedy(verdict) or None,
        missing=_NO_VERDICT,
    )


def _remedy(verdict: HostVerdict) -> str:
    return remedies.in_order(*verdict.host_steps)


@host_rule('driver')
def driver(host: Subject) -> Finding:
    """Nova still maintains the host's compute driver.

    The hypervisor type names the driver. A probe reads ``compute_driver``.

    :fail: Hyper-V, PowerVM or XenAPI, which are removed; or none is set.
    :warn: VMware, the fake driver, or one from outside Nova.
    """
    probe = known(host.verdict.probe)
    kind = host.verdict.node.hypervisor_type
    if probe and (known(probe.config) or host.verdict.node.is_local):
        setting = host.config.compute_driver
        if not (name := host.value(setting)):
            return Finding(
                Severity.FAIL,
                'compute_driver is not set, so nova-compute cannot start.',
                remedies.set_option(probe, setting, 'libvirt.LibvirtDriver'),
            )
        key = name.removeprefix('nova.virt.').partition('.')[0]
    elif kind:
        name, key = kind, _DRIVER_OF_TYPE.get(kind.lower(), kind.lower())
    else:
        return Finding.unknown('Nova gives no hypervisor type')
    return _DRIVERS.get(key) or Finding(
        Severity.WARN,
        f'Its driver ({name}) is not one of those in Nova.',
        "Check that its maker supports this cloud's release of Nova.",
    )


@probe_rule('virt-type')
def virt_type(host: Subject) -> Finding:
    """``[libvirt] virt_type`` has a value that Nova supports.

    :fail: Nova refuses the value, as it does ``xen``, ``uml`` and a value
        with a comment after it.
    :warn: ``lxc`` or ``parallels``, which are deprecated.
    """
    setting = host.config.virt_type
    value = host.value(setting)
    if value in ('kvm', 'qemu'):
        return Finding.passed(f'virt_type is {value}.')
    if value in ('lxc', 'parallels'):
        return Finding(
            Severity.WARN,
            f'virt_type is {value}, which is deprecated.',
            'Rebuild its servers on hosts that use KVM.',
        )
    return Finding(
        Severity.FAIL,
        f"virt_type is '{value}', with which a current nova-compute "
        'cannot start.',
        remedies.set_option(host.probe, setting, 'kvm'),
    )


@probe_rule('tb-cache')
def tb_cache(host: Subject) -> Finding:
    """The translation cache of each emulated guest has a limit.

    QEMU lets that cache grow to 1 GiB a guest, which Placement does not
    count. Nova has ``tb_cache_size`` from release 28 (2023.2) on, and applies
    it only if ``virt_type`` is ``qemu``.

    :warn: ``virt_type`` is ``qemu`` and the option is unset or 0.
    :info: The option is set and has no effect; or the cloud runs Nova 27 or
        28, which no API tells apart.
    """
    probe, setting = host.probe, host.config.tb_cache_size
    newest = host.evidence.snapshot.cloud.newest_compute_microversion
    has_option = releases.TB_CACHE_SIZE.is_in(newest)
    if not host.verdict.node.is_local and has_option is False:
        if setting.origin:
            return Finding(
                Severity.INFO,
                'tb_cache_size has no effect before Nova 28.',
                'Allow 1 GiB more for each emulated guest, or upgrade Nova.',
            )
        return Finding.not_applicable('Nova can limit the cache only from 28.')
    size_mib = host.value(setting)
    if given(host.config.virt_type.value) != 'qemu':
        if size_mib:
            return Finding(
                Severity.INFO,
                'tb_cache_size has no effect, as virt_type is not qemu.',
                remedies.unset_option(probe, setting),
            )
        return Finding.not_applicable('virt_type is not qemu.')
    if size_mib and has_option is None:
        return Finding(
            Severity.INFO,
            'tb_cache_size is set. Nova 28 applies it, and Nova 27 does not.',
            'On Nova 27, allow 1 GiB more for each emulated guest.',
        )
    if size_mib:
        return Finding.passed(
            f'The cache is limited to {size_mib} MiB a guest.'
        )
    if (given(probe.daemon).version or (99,)) < _FIRST_WITH_TB_CACHE:
        return Finding.not_applicable(
            'libvirt can limit the cache only from 8.0.'
        )
    return Finding(
        Severity.INFO if has_option is None else Severity.WARN,
        'Each emulated guest can take 1 GiB more than its flavor, for '
        'its translation cache. Nova 28 and later can limit that.',
        remedies.in_order(
            remedies.set_option(probe, setting, '128'),
            *remedies.restart_after_edit(probe),
            'A guest gets the limit at its next hard reboot.',
        ),
        # Where KVM is usable, the remedy is to use it.
        follows=('emulated-host',) if host.verdict.kvm_usable else (),
    )
