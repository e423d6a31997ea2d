"""Our verdicts against libvirt's own tools, on real kernels.

Each test boots a machine. With LAB_RECORD set to a directory, its facts are
saved there for the unit tests.
"""

import os
import pathlib
import re
from xml.etree import ElementTree

import pytest

from tests.functional.lab import Lab
from tests.result import pick

RULES = '--rule cpu-virtualization --rule kvm-module --rule dev-kvm'
CPU_INFO = {'vendor': None, 'model': None, 'features': []}
ARCHITECTURES = {'arm': 'aarch64', 'power': 'ppc64le'}


class Machine:
    def __init__(self, family, cloud, openstack, directory):
        self.name = f'{family}-01'
        self._verb = f'{family}-host'
        self._lab = Lab()
        self._openstack = openstack
        self._directory = pathlib.Path(os.environ.get('LAB_RECORD', directory))
        cloud.add_host(
            self.name,
            traits=(),
            hypervisor_hostname=f'{self.name}.lab.test',
            cpu_info=CPU_INFO | {'arch': ARCHITECTURES[family]},
        )

    def boot(self, kind):
        self._lab.run(self._verb, kind)

    def power_off(self):
        self.shell('sync')
        self._lab.run('stop', self.name)

    def remove(self):
        self._lab.run('remove-host', self.name)

    def shell(self, line):
        return self._lab.run('on', self.name, 'sh', '-ec', line)

    def look(self, title):
        """Probe it once, and return ``accel show`` and the audit's rows."""
        path = self._directory / f'{title}.json.gz'
        path.unlink(missing_ok=True)
        saved = self._openstack(
            'hypervisor facts save --timeout 900 --probe ssh --ssh-config',
            *(self._lab.ssh_config, '--file', path),
            output=None,
        )
        assert saved.code == 0, saved.err
        shown, audit = (
            self._openstack(line, self.name, '--facts', path).json
            for line in ('hypervisor accel show', f'hypervisor audit {RULES}')
        )
        assert shown['certainty'] == 'observed'
        assert shown['architecture'] == self.shell('uname -m').strip()
        assert shown['kvm_usable'] == self.offers_kvm(shown['architecture'])
        return shown, audit

    def offers_kvm(self, architecture):
        offers = ElementTree.fromstring(self.shell('virsh capabilities'))
        path = f'guest/arch[@name="{architecture}"]/domain[@type="kvm"]'
        return bool(offers.findall(path))

    def validation(self, subject):
        text = self.shell('virt-host-validate qemu || true')
        return re.search(rf'{subject} +: (\w+)', text)[1]


@pytest.fixture
def machine(request, cloud, openstack, tmp_path):
    made = Machine(request.param, cloud, openstack, tmp_path)
    yield made
    made.remove()


arm = pytest.mark.parametrize('machine', ['arm'], indirect=True)
power = pytest.mark.parametrize('machine', ['power'], indirect=True)


@arm
def test_arm_needs_el2(machine):
    machine.boot('el1')
    shown, [row] = machine.look('arm-el1')

    assert shown['accelerator'] == 'broken'
    assert machine.validation('/dev/kvm exists') == 'FAIL'
    assert pick(row, 'Rule', 'Severity') == ('cpu-virtualization', 'fail')
    assert 'start the kernel at EL2' in row['Remedy']

    machine.power_off()
    machine.boot('el2')
    shown, rows = machine.look('arm-el2')

    assert pick(shown, 'accelerator', 'cpu_virtualization') == ('kvm', 'el2')
    assert machine.validation('/dev/kvm exists') == 'PASS'
    assert rows == []


@power
def test_powernv_loads_its_module_at_first_use(machine):
    machine.boot('powernv')
    assert machine.validation('KVM module loaded') == 'WARN'

    shown, rows = machine.look('powernv')

    assert pick(shown, 'accelerator', 'kvm_module') == ('kvm', 'kvm_hv')
    assert machine.validation('KVM module loaded') == 'PASS'
    assert rows == []

    machine.shell(
        'echo blacklist kvm_hv >/etc/modprobe.d/lab.conf; '
        'systemctl stop libvirtd.service; modprobe --remove kvm_hv'
    )
    shown, [row] = machine.look('powernv-blacklisted')

    assert pick(shown, 'accelerator', 'kvm_module') == ('broken', 'absent')
    assert machine.validation('KVM module loaded') == 'WARN'
    assert row['Severity'] == 'fail'

    machine.shell(re.search("'(modprobe .*?)'", row['Remedy'])[1])
    shown, rows = machine.look('powernv-loaded-by-hand')

    assert (shown['accelerator'], rows) == ('kvm', [])


@power
def test_pseries_needs_nesting(machine):
    machine.boot('pseries')
    shown, [row] = machine.look('pseries')

    assert shown['accelerator'] == 'broken'
    assert machine.validation('KVM module loaded') == 'WARN'
    assert pick(row, 'Rule', 'Severity') == ('cpu-virtualization', 'fail')
    assert 'enable nested kvm_hv on the outer host' in row['Remedy']

    machine.power_off()
    machine.boot('pseries-nested')
    shown, [row] = machine.look('pseries-nested')

    assert pick(shown, 'accelerator', 'kvm_module') == ('kvm', 'kvm_hv')
    assert machine.validation('KVM module loaded') == 'PASS'
    assert pick(row, 'Rule', 'Severity') == ('cpu-virtualization', 'warn')
