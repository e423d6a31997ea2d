"""The manual's advice, followed on a host with real KVM.

That host is emulated, so each step takes up to a minute. With LAB_RECORD set
to a directory, its answers are saved there for the unit tests.
"""

import os
import pathlib
import re
import shlex

import pytest

from tests.functional import flavors
from tests.functional.waiting import wait_until
from tests.result import pick

pytestmark = [pytest.mark.lab, pytest.mark.slow, pytest.mark.fleet(0, 1)]

HOST = 'kvm-01'
PAGE = pathlib.Path(__file__).parents[2] / 'doc/source/move-to-kvm.rst'
STATE = ('accelerator', 'kvm_usable')


@pytest.fixture(scope='module')
def shell(lab):
    with lab.shell_on(HOST, 'kvm-host') as run:
        yield run


@pytest.fixture
def step(openstack, probed):
    """Run the command that the manual prints for a step."""
    sections = re.split(r'(?m)^\d\. ', PAGE.read_text().replace('\\\n', ''))

    def run(number):
        line = re.search(r'(?m)^ +(?:\$ )?openstack (.*)', sections[number])[1]
        if '--probe' in line:
            return probed(line, '--timeout', 240)
        return openstack(line.replace('--facts demo', ''))

    return run


@pytest.fixture
def record(openstack, lab, shell):
    """Save the cloud's facts under a name, and the output of some commands."""

    def save(name, **lines):
        if directory := os.environ.get('LAB_RECORD'):
            path = pathlib.Path(directory, f'{name}.json.gz')
            path.unlink(missing_ok=True)
            openstack(
                'hypervisor facts save --timeout 240 --probe ssh --ssh-config',
                *(lab.ssh_config, '--file', path),
                output=None,
            )
            for stem, line in lines.items():
                pathlib.Path(directory, f'{stem}.txt').write_text(shell(line))

    return save


def one(pattern, texts):
    """Return the groups of the only text in which the pattern is found."""
    [match] = filter(None, (re.search(pattern, text) for text in texts))
    return match.groups()


def domain_type(shell, server):
    xml = shell(f'virsh dumpxml {server.id}')
    return re.match(r"<domain type='(\w+)' id=", xml)[1]


def service(admin):
    [found] = admin.compute.services(host=HOST)
    return found


def await_nova(admin, shell):
    """Wait until the present nova-compute has started."""
    log = (
        'journalctl -o cat _SYSTEMD_INVOCATION_ID='
        '$(systemctl show nova-compute --property InvocationID --value)'
    )
    wait_until(lambda: 'Starting compute node' in shell(log), 'Nova', 600)
    before = service(admin).updated_at
    wait_until(lambda: service(admin).updated_at != before, 'a heartbeat', 600)


def test_move_a_fleet_from_emulation_to_kvm(
    openstack, probed, admin, shell, step, record, boot
):
    shell('modprobe --remove kvm_amd')
    server = boot('virtcheck-kvm', HOST)
    assert domain_type(shell, server) == 'qemu'

    assert step(1).by('Hypervisor Hostname')[f'{HOST}.lab.test'] == {
        'Hypervisor Hostname': f'{HOST}.lab.test',
        'Accelerator': 'tcg',
    }

    shown = step(2).json
    record('no-module')
    assert pick(shown, *STATE) == ('tcg', False)
    shell(*one("'(modprobe .*?)'", shown['next_steps']))

    shown = step(3).json
    assert pick(shown, *STATE) == ('tcg', True)
    setting, path, line = one(
        r"Set '\[libvirt\] (.*)' in (\S+) \(line (\d+)\)", shown['next_steps']
    )
    shell(f'sed -i {shlex.quote(f"{line}c{setting}")} {path}')
    audit = probed('hypervisor audit --timeout 240', HOST)
    assert 'restart-pending' in audit.column('Rule')
    failed = [row['Rule'] for row in audit.json if row['Severity'] == 'fail']
    assert failed == ['emulated-host']
    shell(*one('Restart nova-compute.*: (.*)', shown['next_steps']))
    await_nova(admin, shell)

    shown = step(4).json
    record('stale-guest')
    assert pick(shown, *STATE) == ('kvm', True)
    assert domain_type(shell, server) == 'qemu'
    assert server.id in step(5).column('ID')
    [reboot] = one('^openstack (server reboot .*)', shown['next_steps'])
    assert openstack(reboot, output=None).code == 0
    # A guest that runs on emulated KVM for long can hang the host.
    admin.compute.pause_server(server)

    assert domain_type(shell, server) == 'kvm'
    # The lab's other guests are still emulated.
    assert server.id not in step(5).column('ID')
    checked = probed('server domain-type --timeout 240 --check --host', HOST)
    assert pick(checked.json[0], 'ID', 'Domain Type', 'Certainty') == (
        server.id,
        'kvm',
        'observed',
    )
    assert checked.code == 0
    unprobed = openstack('hypervisor accel show', HOST).json
    assert pick(unprobed, 'accelerator', 'certainty') == ('kvm', 'inferred')


@pytest.fixture
def _set_to_kvm(admin, shell):
    if 'virt_type = qemu' in shell('cat /etc/nova/nova-compute.conf'):
        shell('modprobe kvm_amd')
        shell('sed -i s/qemu$/kvm/ /etc/nova/nova-compute.conf')
        shell('systemctl restart nova-compute')
        await_nova(admin, shell)


@pytest.fixture
def pinned_flavor(admin):
    specs = {
        'hw:cpu_policy': 'dedicated',
        'hw:mem_page_size': '2MB',
        'hw:numa_nodes': '2',
    }
    case = flavors.case('pinned-huge-pages', 2, 256, 1, specs)
    with flavors.created(admin, [case]) as [flavor_id]:
        yield flavor_id


@pytest.mark.usefixtures('_set_to_kvm')
def test_a_pinned_guest_with_huge_pages(
    probed, admin, shell, record, pinned_flavor, boot
):
    server = boot('virtcheck-pinned', HOST, flavor_id=pinned_flavor)
    admin.compute.pause_server(server)

    result = probed('hypervisor audit --timeout 240', HOST)
    record(
        'kvm-guest',
        capabilities='virsh capabilities',
        domcapabilities='virsh domcapabilities --virttype kvm',
        domain=f'virsh dumpxml {server.id}',
        cpuinfo='cat /proc/cpuinfo',
    )

    assert domain_type(shell, server) == 'kvm'
    assert shell('virsh freepages --all').count('2048KiB: 64') == 2
    assert result.code == 0, result.out


# This comes last, as Nova disables the host for a while when libvirt restarts.
@pytest.mark.usefixtures('_set_to_kvm')
def test_a_dev_kvm_of_the_wrong_group(probed, shell, record):
    line = f'hypervisor audit {HOST} --timeout 240 --rule dev-kvm'
    domain = (
        '<domain type="kvm"><name>trial</name><memory>65536</memory>'
        '<os><type>hvm</type></os></domain>'
    )
    start = f"echo '{domain}' | virsh create --paused /dev/stdin 2>&1 || true"
    shell('chgrp root /dev/kvm')
    assert 'failed to initialize kvm: Permission denied' in shell(start)

    result = probed(line)
    record('wrong-group')

    [row] = result.json
    assert (row['Severity'], result.code) == ('fail', 3)
    shell(*one("Run '(.*?)'", [row['Remedy']]))
    shell(*one('Restart libvirt: (.*)', [row['Remedy']]))
    assert 'created' in shell(start)
    shell('virsh destroy trial')
    result = probed(line)
    assert (result.json, result.code) == ([], 0)
