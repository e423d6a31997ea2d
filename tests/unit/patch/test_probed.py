"""What hosts and servers need, from the real script's probe."""

import re

import pytest

from tests.result import pick
from tests.unit.probe.test_code import (
    DEBIAN,
    LIBRARY,
    install,
    install_qemu,
    start_guest,
)

LIST = 'hypervisor patch list --long --check'
OLD_QEMU, NEW_QEMU = '1:7.2+dfsg-7+deb12u2', '1:7.2+dfsg-7+deb12u3'
KERNEL_FIX, QEMU_FIX = '--fixed-kernel 6.1.85-1', f'--fixed-qemu {NEW_QEMU}'


def install_kernel(tree, release, version):
    files = f'/boot/vmlinuz-{release}', f'/lib/modules/{release}/modules.dep'
    install(tree, f'linux-image-{release}', version, *files)


def upgrade_qemu(tree):
    status = tree.path / 'var/lib/dpkg/status'
    status.write_text(status.read_text().replace(OLD_QEMU, NEW_QEMU))
    install_qemu(tree, NEW_QEMU)


@pytest.fixture
def host(site):
    tree = site.add()
    tree.state['uname'][2:4] = '6.1.0-18-amd64', DEBIAN
    install_kernel(tree, '6.1.0-18-amd64', '6.1.76-1')
    install_qemu(tree, OLD_QEMU)
    return tree


@pytest.fixture
def boot(site, host):
    def start(name, cpu="<cpu><feature name='vmx'/></cpu>"):
        number = len(site.cloud.servers) + 1
        uuid = start_guest(host, number, extra=cpu)
        site.cloud.allocate(uuid, host.host.id, VCPU=1, MEMORY_MB=512)
        site.cloud.add_server(name, 'cmp', id=uuid)

    return start


@pytest.fixture
def needs(site):
    def ask(options=''):
        result = site.run(f'{LIST} {options}')
        return result.json[0]['Needs'], result.code

    return ask


def test_a_kernel_fix_from_notice_to_reboot(host, needs):
    assert needs(KERNEL_FIX) == ('update', 3)
    assert needs() == ('nothing', 0)
    install_kernel(host, '6.1.0-20-amd64', '6.1.85-1')
    assert needs(KERNEL_FIX) == needs() == ('reboot', 3)
    host.state['uname'][2:4] = '6.1.0-20-amd64', DEBIAN.replace('76', '85')
    assert needs(KERNEL_FIX) == needs() == ('nothing', 0)


def test_a_new_package_of_the_same_release(host, needs):
    install_kernel(host, '6.1.0-18-amd64', '6.1.76-2')
    assert needs() == needs('--fixed-kernel 6.1.76-2') == ('reboot', 3)


def test_a_kernel_of_another_flavor_is_not_meant_to_boot(host, needs):
    install_kernel(host, '6.1.0-20-rt-amd64', '6.1.85-1')
    assert needs() == ('nothing', 0)


def test_another_series(site, host):
    result = site.run(f'{LIST} --fixed-kernel 5.10.209-2')
    assert (result.column('Needs'), result.code) == ([None], 4)
    assert result.lines == [
        'cmp.test: the kernel 6.1.0-18-amd64 (6.1.76-1) is of another series; '
        'add a --fixed-kernel for it'
    ]


def test_an_installed_kernel_of_another_series_may_be_fixed(site, host, needs):
    install_kernel(host, '6.5.0-0.deb12.4-amd64', '6.5.10-1~bpo12+1')
    [row] = site.run(f'{LIST} {KERNEL_FIX}').json
    assert pick(row, 'Needs', 'Certainty') == ('reboot', 'inferred')
    assert 'an update may be needed first' in row['Evidence']
    later = '--fixed-kernel 6.5.13-1~bpo12+1'
    assert needs(f'{KERNEL_FIX} {later}') == ('update', 3)


def test_a_live_patch_may_be_the_fix(host, needs):
    host.write('/sys/kernel/livepatch/fix/enabled', '1\n')
    assert needs(KERNEL_FIX) == (None, 4)
    assert needs('--fixed-kernel 6.1.76-1') == ('nothing', 0)


def test_a_host_that_was_not_read(site, host, needs, openstack):
    result = openstack(f'{LIST} {QEMU_FIX}')
    assert (result.column('Needs'), result.code) == ([None], 4)
    host.state['login'] = 'exit 255'
    assert needs() == needs(KERNEL_FIX) == (None, 4)


def test_a_qemu_fix(site, host, boot, needs):
    def servers():
        result = site.run(f'{LIST} --by server {QEMU_FIX}')
        return {row['Name']: row['Needs'] for row in result.json}

    boot('old')
    site.guest(host, 'stopped', status='SHUTOFF')
    assert needs(QEMU_FIX) == ('update', 3)
    assert servers() == {'old': 'move', 'stopped': 'move'}

    upgrade_qemu(host)
    boot('new')

    assert servers() == {
        'old': 'restart',
        'new': 'nothing',
        'stopped': 'nothing',
    }
    [row] = site.run(f'{LIST} {QEMU_FIX}').json
    assert pick(
        row, 'Needs', 'QEMU', 'Guests', 'Nested Guests', 'Old Guests'
    ) == ('restart-guests', NEW_QEMU, 3, 2, 1)
    assert needs('--fixed-kernel 6.1.76-1') == ('nothing', 0)


def test_a_replaced_library_is_no_qemu_flaw(host, boot, needs):
    boot('vm')
    install(host, 'libglib', '2', LIBRARY)
    assert needs() == ('restart-guests', 3)
    assert needs(f'--fixed-qemu {OLD_QEMU}') == ('nothing', 0)


def test_without_root_only_guests_are_unknown(site, host, boot, needs):
    upgrade_qemu(host)
    host.drop_root()
    assert needs(QEMU_FIX) == ('nothing', 0)
    boot('vm')
    assert needs(KERNEL_FIX) == ('update', 3)
    result = site.run(f'hypervisor patch list {QEMU_FIX}')
    assert (result.column('Needs'), result.code) == ([None], 4)
    assert ['probe as root' in line for line in result.lines] == [True]


@pytest.mark.parametrize(
    ('cpu', 'nested', 'expected'),
    [
        ("<cpu mode='host-passthrough'/>", 'Y', True),
        ("<cpu mode='host-passthrough'/>", 'N', False),
        (
            "<cpu mode='host-passthrough'>"
            "<feature policy='disable' name='vmx'/></cpu>",
            'Y',
            False,
        ),
        ("<cpu><model fallback='forbid'>EPYC</model></cpu>", 'Y', True),
        (
            "<cpu><model fallback='forbid'>EPYC</model>"
            "<feature policy='disable' name='svm'/></cpu>",
            'Y',
            False,
        ),
        ("<cpu><model fallback='forbid'>Unread</model></cpu>", 'Y', None),
    ],
)
def test_nesting(site, host, boot, cpu, nested, expected):
    host.write('/sys/module/kvm_intel/parameters/nested', nested)
    host.answers['EPYC'] = "<cpu><feature policy='require' name='svm'/></cpu>"
    boot('vm', cpu)
    assert site.run(f'{LIST} --by server').column('Nested') == [expected]


@pytest.fixture
def save(site, tmp_path):
    def run(name, *options):
        path = tmp_path / name
        site.run('hypervisor facts save --file', path, *options, output=None)
        return path

    return run


def test_a_redacted_file_hides_a_sites_words(host, boot, save, openstack):
    boot('vm')
    upgrade_qemu(host)
    install_kernel(host, '6.1.0-20-amd64', '6.1.85-1+acme1')
    host.write('/sys/kernel/livepatch/acme_fix/enabled', '1\n')
    path = save('redacted.json', '--redact')

    assert 'acme' not in path.read_text()
    [row] = openstack(f'{LIST} {QEMU_FIX} --facts', path).json
    assert pick(row, 'Needs', 'Kernel', 'Installed Kernel', 'QEMU') == (
        'restart-guests',
        '6.1.0-18-amd64',
        '6.1.0-20-amd64',
        NEW_QEMU,
    )


def test_the_diff(host, boot, save, openstack):
    def changes(*paths):
        rows = openstack('hypervisor facts diff', *paths).json
        return {r['Field']: (r['Before'], r['After']) for r in rows}

    boot('vm')
    before = save('before.json')
    assert changes(before, save('same.json')) == {}
    upgrade_qemu(host)
    install_kernel(host, '6.1.0-20-amd64', '6.1.85-1')
    host.write('/proc/uptime', '200.5 0\n')

    found = changes(before, save('after.json'))

    assert found.pop('Booted')[0]
    assert found == {
        'Installed Kernel': ('6.1.0-18-amd64', '6.1.0-20-amd64'),
        'QEMU Package': (OLD_QEMU, NEW_QEMU),
        'Old Guests': (0, 1),
    }


def test_the_overview_and_the_metrics(site, host, boot, openstack):
    boot('vm')
    upgrade_qemu(host)
    assert 'Patches' not in openstack('hypervisor overview').column('Topic')

    row = site.run('hypervisor overview').by('Topic')['Patches']
    text = site.run('hypervisor metrics', output=None).out

    assert pick(row, 'Severity', 'Summary') == (
        'warn',
        'Hosts: 1 with guests to restart',
    )
    samples = dict(re.findall(r'virtcheck_host_(\w+)\{.*\} (\S+)', text))
    assert pick(samples, 'needs_reboot', 'old_guests', 'nested_guests') == (
        '0.0',
        '1.0',
        '1.0',
    )
