"""A few lines of our own for each sample file, under the sample's name.

Each has the shape and the figures for which the tests read that sample.
"""


def _cpuinfo(count, *lines):
    block = ''.join(f'{line}\n' for line in lines)
    return ''.join(f'processor\t: {n}\n{block}\n' for n in range(count))


def _x86(count, flags, *more, model='Test CPU'):
    return _cpuinfo(
        count, f'model name\t: {model}', f'flags\t\t: fpu lm {flags}', *more
    )


def _power(count, platform):
    """The platform comes once, after the processors. There are no flags."""
    return _cpuinfo(count, 'cpu\t\t: POWER9') + f'platform\t: {platform}\n'


def _s390x(count, features):
    """The features come once, and a processor's number is in its key."""
    return f'# processors : {count}\nfeatures\t: {features} \n' + ''.join(
        f'processor {n}: machine = 8561\n' for n in range(count)
    )


def _domain(attributes, *more, architecture='x86_64'):
    return f"""<domain {attributes}>
  <name>guest</name>
  <uuid>00000000-0000-0000-0000-000000000001</uuid>
  <os><type arch='{architecture}'/></os>
  {''.join(more)}
</domain>"""


def _nova(version):
    namespace = f'http://openstack.org/xmlns/libvirt/nova/{version}'
    return f"<metadata><n:instance xmlns:n='{namespace}'/></metadata>"


def _capabilities(architecture, owner=None, **guests):
    # SELinux's label comes first. Both say kvm, even on a host without it.
    labels = {'selinux': 'u:r:t:s0', 'dac': owner} if owner else {}
    models = ''.join(
        f'<secmodel><model>{model}</model>'
        f"<baselabel type='kvm'>{label}</baselabel></secmodel>"
        for model, label in labels.items()
    )
    offered = ''.join(
        f"<guest><arch name='{name}'>"
        + ''.join(f"<domain type='{each}'/>" for each in types.split())
        + '</arch></guest>'
        for name, types in guests.items()
    )
    return f"""<capabilities>
  <host><cpu><arch>{architecture}</arch></cpu>{models}</host>
  {offered}
</capabilities>"""


def _domain_capabilities(host_model, runs_rome):
    return f"""<domainCapabilities>
  <domain>kvm</domain><arch>x86_64</arch>
  <cpu>
    <mode name='host-model' supported='yes'><model>{host_model}</model></mode>
    <mode name='custom' supported='yes'>
      <model vendor='Intel' usable='yes'>Nehalem</model>
      <model vendor='Hygon' usable='yes'>Dhyana</model>
      <model vendor='AMD' canonical='EPYC-v2' usable='yes'>EPYC-IBPB</model>
      <model vendor='AMD' usable='{runs_rome}'>EPYC-Rome</model>
    </mode>
  </cpu>
</domainCapabilities>"""


FILES = {
    'cpuinfo/intel-vmx.txt': _x86(8, 'vmx'),
    'cpuinfo/intel-vmx-flags-line.txt': _x86(8, 'vmx', 'vmx flags\t: ept'),
    # Padded with spaces, not tabs.
    'cpuinfo/amd-svm.txt': _x86(4, 'svm').expandtabs(),
    'cpuinfo/vm-no-virt-flag.txt': _x86(2, 'hypervisor'),
    'cpuinfo/vm-nested-vmx.txt': _x86(2, 'vmx hypervisor'),
    'cpuinfo/vm-tcg-emulated-svm.txt': _x86(
        1, 'hypervisor svm', model='QEMU Virtual CPU'
    ),
    'cpuinfo/aarch64.txt': _cpuinfo(8, 'Features\t: fp aes'),
    'cpuinfo/ppc64-powernv.txt': _power(2, 'PowerNV'),
    'cpuinfo/ppc64le-pseries.txt': _power(24, 'pSeries'),
    'cpuinfo/s390x-sie.txt': _s390x(2, 'zarch sie'),
    'cpuinfo/s390x-no-sie.txt': _s390x(3, 'zarch'),
    'domain/nova-kvm-persistent.xml': _domain(
        "type='kvm'",
        _nova('1.0'),
        "<cpu><feature name='vmx' policy='require'/></cpu>",
    ),
    'domain/nova-kvm-domstatus.xml': '<domstatus>'
    + _domain("type='kvm' id='7'", _nova('1.0'))
    + '</domstatus>',
    'domain/nova-kvm-running-ns11.xml': _domain(
        "type='kvm' id='7'", _nova('1.1'), "<cpu mode='host-passthrough'/>"
    ),
    'domain/qemu-running.xml': _domain("type='qemu' id='7'"),
    'domain/qemu-stopped-tb-cache.xml': _domain(
        "type='qemu'",
        '<features><tcg><tb-cache>102400</tb-cache></tcg></features>',
    ),
    'domain/qemu-aarch64.xml': _domain("type='qemu'", architecture='aarch64'),
    'domain/kvm-stopped-host-model.xml': _domain(
        "type='kvm'", "<cpu mode='host-model'/>"
    ),
    'domain/lxc.xml': _domain("type='lxc'"),
    'capabilities/x86_64-kvm.xml': _capabilities(
        'x86_64', '+0:+0', aarch64='qemu', i686='qemu kvm', x86_64='qemu kvm'
    ),
    'capabilities/x86_64-no-kvm.xml': _capabilities(
        'x86_64', i686='qemu', x86_64='qemu'
    ),
    'capabilities/x86_64-no-kvm-baselabel-kvm.xml': _capabilities(
        'x86_64', '+107:+107', riscv64='qemu'
    ),
    'capabilities/aarch64-kvm.xml': _capabilities(
        'aarch64', '+0:+0', armv7l='qemu kvm', aarch64='qemu kvm'
    ),
    'capabilities/no-guests.xml': _capabilities('x86_64'),
    'capabilities/domcaps-kvm-epyc-rome.xml': _domain_capabilities(
        'EPYC-Rome', runs_rome='no'
    ),
    'capabilities/domcaps-kvm-epyc-genoa.xml': _domain_capabilities(
        'EPYC-Genoa', runs_rome='yes'
    ),
    'nova-conf/charm-nova.conf': (
        '# The driver is in the second file.\n'
        '[DEFAULT]\nforce_raw_images = True\n'
        '[libvirt]\nimages_type = rbd\n'
    ),
    'nova-conf/charm-nova-compute.conf': (
        '[libvirt]\nvirt_type=kvm\n'
        '[DEFAULT]\ncompute_driver=libvirt.LibvirtDriver\n'
    ),
    'nova-conf/edpm-01-nova.conf': (
        '# With no libvirt section, its defaults hold.\n'
        '[DEFAULT]\ncompute_driver = libvirt.LibvirtDriver\n'
    ),
    'console/kvm-nova-guest-dmesg.log': (
        '[0.0] kernel: Linux version 6.1\n'
        '[0.0] kernel: Hypervisor detected: KVM\n'
        '[0.3] kernel: Freeing memory\n'
    ),
    # A serial line, and a CPU model that suggests emulation.
    'console/kvm-qemu-virtual-cpu-serial.log': (
        '[0.0] Linux version 6.1\r\n'
        '[0.0] kvm-clock: Using msrs 1 and 2\r\n'
        '[0.1] CPU0: QEMU Virtual CPU\r\r\n'
    ),
}
