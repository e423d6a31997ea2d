"""The kernel, QEMU's package and replaced code, as the script reads them."""

import datetime
import os

import pytest

from osc_virtcheck.model.base import Failure
from osc_virtcheck.model.patching import Kernel

QEMU = '/usr/bin/qemu-system-x86_64'
LIBRARY = '/usr/lib/libglib.so'
# What the stand-in for the container engine says.
CONTAINER_PID = 800
DEBIAN = '#1 SMP PREEMPT_DYNAMIC Debian 6.1.76-1 (2024-02-01)'


def install(tree, name, version, *files, root='', state='installed'):
    status = tree.path / f'{root}/var/lib/dpkg/status'.lstrip('/')
    earlier = status.read_text() if status.exists() else ''
    tree.write(
        f'{root}/var/lib/dpkg/status',
        f'{earlier}Package: {name}\nStatus: install ok {state}\n'
        f'Version: {version}\nDescription: a package\n Version: 0\n\n',
    )
    tree.write(f'{root}/var/lib/dpkg/info/{name}.list', '\n'.join(files))
    for file in files:
        # dpkg renames a new file over the old one.
        new = tree.write(f'{root}{file}.dpkg-new', f'{file} {version}')
        new.rename(new.with_suffix(''))


def install_qemu(tree, version='1:7.2+dfsg-7', root=''):
    install(tree, 'qemu-system-x86', version, QEMU, root=root)


def start_guest(tree, number, root='', **domain):
    """Start a guest from the files that are installed now."""
    uuid, pid = tree.add_domain(number, **domain), 1000 + number
    argv = [QEMU, '-name', f'guest=instance-{number}', '-uuid', uuid]
    tree.start(argv[1:], pid=pid, program=argv[:1], root=root or '/')
    process = tree.path / f'proc/{pid}'
    (process / 'exe').symlink_to(QEMU)
    (process / 'map_files').mkdir()
    lines = [
        '1000-2000 rwxp 00000000 00:00 0 ',
        '2000-3000 r-xs 00000000 00:01 77   /memfd:tcg-jit (deleted)',
        '3000-4000 rw-s 00000000 00:01 78   /var/lib/ram (deleted)',
    ]
    if not (tree.path / f'{root}{LIBRARY}'.lstrip('/')).exists():
        tree.write(root + LIBRARY, 'glib')
    for start, path in ((0x40000, QEMU), (0x50000, LIBRARY)):
        file = tree.path / f'{root}{path}'.lstrip('/')
        os.link(file, process / f'map_files/{start:x}-{start + 1:x}')
        lines.append(
            f'{start:08x}-{start + 1:08x} r-xp 00000000 fe:00 '
            f'{file.stat().st_ino}    {path}'
        )
    tree.write(f'/proc/{pid}/maps', '\n'.join(lines) + '\n')
    return uuid


def replaced(probe):
    return [domain.replaced_code for domain in probe.domains.items]


def test_debians_kernels(tree):
    tree.state['uname'][2:4] = '6.1.0-18-amd64', DEBIAN
    for abi, version, state in (
        (17, '6.1.69-1', 'config-files'),
        (18, '6.1.76-1', 'installed'),
        (20, '6.1.85-1', 'installed'),
        (21, '6.1.90-1', 'half-configured'),
    ):
        release = f'6.1.0-{abi}-amd64'
        install(tree, f'linux-image-{release}', version, state=state)
        if state != 'config-files':
            tree.write(f'/boot/vmlinuz-{release}')
        # Removing a kernel can leave this behind.
        tree.write(f'/lib/modules/{release}/modules.dep')

    kernels = tree.probe().kernels

    assert kernels.running == Kernel('6.1.0-18-amd64', '6.1.76-1')
    assert kernels.installed == (
        kernels.running,
        Kernel('6.1.0-20-amd64', '6.1.85-1'),
    )
    assert kernels.live_patches == ()


def test_red_hats_kernels_and_live_patches(tree):
    release = '5.14.0-427.13.1.el9_4.x86_64'
    tree.write(f'/lib/modules/{release}/vmlinuz')
    tree.write('/boot/vmlinuz-0-rescue-5f2a')
    tree.write('/sys/kernel/livepatch/kpatch_1/enabled', '0\n')
    tree.write('/sys/kernel/livepatch/kpatch_2/enabled', '1\n')

    kernels = tree.probe().kernels

    assert kernels.installed == (Kernel(release),)
    assert kernels.live_patches == ('kpatch_2',)


def test_a_pod_reads_the_hosts_kernels_or_none(tree):
    tree.deploy('kubernetes')
    assert isinstance(tree.probe('kubectl').kernels.installed, Failure)

    tree.write('/host/boot/vmlinuz-6.8.0-45-generic')
    tree.write('/host/lib/modules/6.8.0-45-generic/modules.dep')
    (tree.path / 'proc/1/root').symlink_to(tree.path / 'host')
    installed = tree.probe('kubectl').kernels.installed
    assert installed == (Kernel('6.8.0-45-generic'),)


def test_the_boot_time(tree):
    span = datetime.timedelta(seconds=1000.5)
    before = datetime.datetime.now(datetime.timezone.utc)
    boot = tree.probe().boot_time
    after = datetime.datetime.now(datetime.timezone.utc)

    slack = datetime.timedelta(seconds=2)
    assert before - slack < boot.earliest + span < after
    assert before < boot.latest + span < after + slack


def test_the_package_is_the_one_with_the_emulator(tree):
    install(tree, 'qemu-system-arm', '1:9.0-1', '/usr/bin/qemu-system-arm')
    tree.write(QEMU, 'built by hand')
    assert tree.probe().qemu_package is None

    install_qemu(tree)
    assert tree.probe().qemu_package == '1:7.2+dfsg-7'


@pytest.mark.parametrize(
    ('script', 'expected'),
    [
        ('echo 17:8.2.0-11.el9_4', '17:8.2.0-11.el9_4'),
        ('echo "file $5 is not owned by any package"; exit 1', None),
        (
            'echo "error: rpmdb open failed" >&2; exit 1',
            Failure('rpm named no single package (error: rpmdb open failed)'),
        ),
    ],
)
def test_rpm(tree, script, expected):
    tree.program('rpm', script)
    assert tree.probe().qemu_package == expected


def test_replaced_code(tree):
    install_qemu(tree)
    start_guest(tree, 1)
    install_qemu(tree, '1:7.2+dfsg-8')
    start_guest(tree, 2)
    install(tree, 'libglib', '2', LIBRARY)
    start_guest(tree, 3)

    assert replaced(tree.probe()) == ['program', 'library', None]


def test_an_active_guest_with_no_process_is_unknown(tree):
    tree.add_domain(1)
    [found] = replaced(tree.probe())
    assert isinstance(found, Failure)


def test_without_root_only_the_guests_are_unknown(tree):
    install_qemu(tree)
    start_guest(tree, 1)
    tree.drop_root()

    probe = tree.probe()

    assert 'probe as root' in replaced(probe)[0].reason
    assert probe.qemu_package == '1:7.2+dfsg-7'
    assert probe.kernels.installed == ()


@pytest.mark.parametrize('layout', ['kolla-docker', 'tripleo'])
def test_a_guest_outlives_libvirts_container(tree, layout):
    tree.deploy(layout)
    # The host's own QEMU is not the one that libvirt runs.
    install_qemu(tree, '1:9.0-1')
    for number, version in ((1, '1:7.2-1'), (2, '1:7.2-2'), (3, '1:7.2-2')):
        install_qemu(tree, version, root=f'/image-{number}')
        start_guest(tree, number, root=f'/image-{number}')
    tree.start(pid=CONTAINER_PID, program=['libvirtd'], root='/image-3')

    probe = tree.probe()

    assert probe.qemu_package == '1:7.2-2'
    assert replaced(probe) == ['program', None, None]


def test_a_snap_is_unknown(tree):
    install_qemu(tree)
    start_guest(tree, 1)
    probe = tree.deploy('snap').probe()

    assert isinstance(probe.qemu_package, Failure)
    assert isinstance(replaced(probe)[0], Failure)
