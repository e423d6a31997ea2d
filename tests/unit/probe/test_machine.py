"""What the script reads from the kernel and from logs."""

import os
import shutil
import subprocess

import pytest

from osc_virtcheck.model.base import Failure
from osc_virtcheck.model.deployment import LogMatch
from osc_virtcheck.model.machine import (
    DeviceNode,
    HugePages,
    Iommu,
    Nesting,
    Validation,
)
from osc_virtcheck.probe.script import logs
from tests.unit.probe import documents

PYTHON_36 = os.environ.get('VIRTCHECK_TEST_PYTHON36') or shutil.which(
    'python3.6'
)


def test_kvm_host(tree):
    tree.write(
        '/etc/passwd', 'root:x:0:0::/:\nnova:x:5:5::/:\nq:x:6:108::/:\n'
    )
    tree.write('/etc/group', 'root:x:0:\nkvm:x:108:nova\n')
    pool = '/sys/devices/system/node/node1/hugepages/hugepages-2048kB'
    tree.write(f'{pool}/nr_hugepages', '64\n')
    tree.write(f'{pool}/free_hugepages', '60\n')
    tree.write('/sys/kernel/iommu_groups/0/type')
    tree.write('/sys/firmware/acpi/tables/DMAR')
    tree.write('/sys/firmware/acpi/tables/APIC')
    tree.program(
        'virt-host-validate',
        "echo '  QEMU: Checking for hardware virtualization   : PASS (VMX)'\n"
        "echo '  QEMU: Checking if device /dev/kvm exists : FAIL (a (b): c)'\n"
        'exit 1',
    )

    machine = tree.probe().machine

    assert (machine.processor.count, machine.processor.extension) == (4, 'vmx')
    assert machine.online_cpus == {0, 1, 2, 3}
    assert machine.modules == {'kvm', 'kvm_intel'}
    assert machine.nesting == Nesting('kvm_intel', enabled=True)
    assert machine.dev_kvm == DeviceNode(
        True, 0o660, 0, 108, frozenset({5, 6})
    )
    assert machine.iommu == Iommu(1, frozenset({'DMAR'}))
    assert machine.huge_pages == (HugePages(1, 2048, total=64, free=60),)
    assert machine.validations == (
        Validation('for hardware virtualization', 'PASS', 'VMX'),
        Validation('if device /dev/kvm exists', 'FAIL', 'a (b): c'),
    )


def test_absent_is_not_unreadable(tree):
    tree.devices.clear()
    tree.remove('/sys/module/kvm_intel')
    tree.remove('/proc/cpuinfo')

    machine = tree.probe().machine

    assert machine.dev_kvm is machine.nesting is machine.validations is None
    assert machine.processor == Failure('/proc/cpuinfo is missing')


@pytest.mark.parametrize(
    ('architecture', 'cpuinfo', 'extension', 'platform'),
    [
        ('aarch64', 'processor\t: 0\nFeatures\t: fp asimd\n', None, None),
        ('ppc64le', 'processor : 0\n\nplatform\t: PowerNV\n', None, 'PowerNV'),
        (
            's390x',
            'features\t: zarch sie\nprocessor 0: version\n',
            'sie',
            None,
        ),
        (
            'x86_64',
            'processor : 0\nflags : svm_lock\nvmx flags : ept',
            None,
            None,
        ),
    ],
)
def test_architectures(fleet, architecture, cpuinfo, extension, platform):
    tree = fleet.add(architecture=architecture)
    tree.write('/proc/cpuinfo', cpuinfo)

    probe = tree.probe()

    processor = probe.machine.processor
    assert probe.machine.architecture == architecture
    assert (processor.extension, processor.platform) == (extension, platform)
    assert probe.capabilities.offers_kvm


def test_a_module_that_loads_when_libvirt_wakes_up(fleet):
    tree = fleet.add(architecture='ppc64le')
    tree.remove('/sys/module/kvm_intel')
    tree.stand_in('virsh', 'usr/bin')
    tree.program(
        'virsh',
        f'/bin/mkdir -p {tree.path}/sys/module/kvm_hv\n'
        f'exec {tree.path}/usr/bin/virsh "$@"',
    )

    assert tree.probe().machine.modules == {'kvm', 'kvm_hv'}


@pytest.mark.parametrize(
    ('line', 'messages'),
    [
        ('kvm: disabled by bios', ['disabled-in-firmware']),
        (
            'x86/cpu: VMX (outside TXT) disabled by BIOS',
            ['disabled-in-firmware'],
        ),
        ('SVM disabled (by BIOS) in MSR_VM_CR', ['disabled-in-firmware']),
        ('kvm [1]: HYP mode not available', ['no-hyp-mode']),
        (
            'kvm [1]: KVM disabled from command line',
            ['disabled-on-command-line'],
        ),
        ('kvm: loaded\nx86/cpu: SGX disabled by BIOS.', []),
    ],
)
def test_kernel_messages(line, messages):
    assert logs.kernel_messages(lambda argv: line) == messages


@pytest.mark.parametrize('in_journal', [False, True])
def test_compute_log(tree, in_journal):
    signature = "does not support virt type 'kvm'"
    log = (
        f'2026-01-02 03:04:05.678 ERROR {signature}\n'
        f'2026-01-03T04:05:06+0000 ERROR token=hunter2 {signature}\n'
    )
    if in_journal:
        tree.deploy().program('journalctl', f'cat {tree.write("/j", log)}')
    else:
        tree.deploy(config='log_dir = $state_path/log')
        tree.write('/var/lib/nova/log/nova-compute.log', log)

    assert tree.probe().deployment.log_matches == (
        LogMatch(signature, 2, '2026-01-03 04:05:06'),
    )


def test_a_pipe_named_as_config_is_not_opened(tree):
    os.mkfifo(tree.path / 'pipe')
    tree.start(['--config-file', '/pipe'])

    assert tree.probe().config == Failure('/pipe is not a regular file')


def test_nothing_is_written(tree):
    def snapshot():
        files = (p for p in tree.path.rglob('*') if p.is_file())
        ours = ('state', 'virsh.log')
        return {p: p.stat().st_mtime_ns for p in files if p.name not in ours}

    before = tree.deploy('kolla-docker') and snapshot()
    tree.probe()

    assert snapshot() == before


def test_python_3_6(tree):
    if not PYTHON_36 or subprocess.run([PYTHON_36, '-V']).returncode:
        pytest.skip('needs python3.6 on PATH or in VIRTCHECK_TEST_PYTHON36')
    tree.deploy('kolla-docker', '# caf\xe9\n[libvirt]\ncpu_mode = $virt_type')
    tree.add_domain(1, nova_name='caf\xe9')
    tree.answers['capabilities'] = documents.capabilities(kvm=False)
    expected = tree.probe(read_write=True)
    tree.stand_in('python3', python=PYTHON_36)

    probe = tree.probe(read_write=True)

    assert probe.config.cpu_mode.value == 'kvm'
    assert probe.config == expected.config
    assert probe.kernels == expected.kernels
    assert (probe.machine, probe.libvirt) == (
        expected.machine,
        expected.libvirt,
    )
