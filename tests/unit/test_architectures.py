"""What real Arm and POWER kernels answered.

``tools/long-checks architectures`` records it, and compares the expected
values with ``virsh`` and ``virt-host-validate``.
"""

import pathlib

import pytest

from tests.result import pick

DATA = pathlib.Path(__file__).with_name('data') / 'architectures'
RULES = '--rule cpu-virtualization --rule kvm-module --rule dev-kvm'


@pytest.mark.parametrize(
    ('name', 'accelerator', 'cpu', 'module', 'severities'),
    [
        ('arm-el1', 'broken', 'absent', 'kvm', ['fail']),
        ('arm-el2', 'kvm', 'el2', 'kvm', []),
        ('pseries', 'broken', 'absent', 'absent', ['fail']),
        ('pseries-nested', 'kvm', 'pSeries', 'kvm_hv', ['warn']),
        ('powernv', 'kvm', 'PowerNV', 'kvm_hv', []),
        ('powernv-blacklisted', 'broken', 'absent', 'absent', ['fail']),
        ('powernv-loaded-by-hand', 'kvm', 'PowerNV', 'kvm_hv', []),
        # An older probe listed the modules before it asked libvirt.
        ('powernv-before-first-use', 'kvm', None, None, ['unknown']),
    ],
)
def test_the_host(openstack, name, accelerator, cpu, module, severities):
    host = 'arm-01' if name.startswith('arm') else 'power-01'
    words = host, '--max-age=0', '--facts', DATA / f'{name}.json.gz'

    shown = openstack('hypervisor accel show', *words).json
    audit = openstack(f'hypervisor audit {RULES}', *words)

    assert pick(shown, 'accelerator', 'cpu_virtualization', 'kvm_module') == (
        accelerator,
        cpu,
        module,
    )
    assert audit.column('Severity') == severities
