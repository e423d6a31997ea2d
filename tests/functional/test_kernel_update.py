"""A kernel flaw, from the advisory to the proof, on a host that reboots.

The host is emulated, so the update and the reboot take several minutes.
"""

import os
import pathlib
import re
import sys

import pytest

from tests.result import pick

pytestmark = [pytest.mark.lab, pytest.mark.slow, pytest.mark.fleet(0, 1)]

HOST = 'kvm-01'
PAGE = pathlib.Path(__file__).parents[2] / 'doc/source/patching.rst'


@pytest.fixture
def shell(lab):
    with lab.shell_on(HOST, 'kvm-host') as run:
        yield lambda line: run(line).strip()


@pytest.fixture
def _ansible(lab, monkeypatch, tmp_path):
    """Set Ansible up as an operator has it. It is beside this Python."""
    (tmp_path / 'inventory').write_text(f'{HOST}\n')
    monkeypatch.setenv('ANSIBLE_HOME', str(tmp_path))
    monkeypatch.setenv('ANSIBLE_INVENTORY', str(tmp_path / 'inventory'))
    monkeypatch.setenv('ANSIBLE_SSH_COMMON_ARGS', f'-F {lab.ssh_config}')
    programs = str(pathlib.Path(sys.executable).parent)
    monkeypatch.setenv('PATH', programs, prepend=os.pathsep)


@pytest.mark.usefixtures('_ansible')
def test_one_run_reboots_into_the_fixed_kernel(probed, admin, shell):
    # An advisory names the version of the source package.
    fixed = re.search(
        r'(?m)^Version: (.*)', shell('cat /srv/updates/Packages')
    )[1]
    [command] = re.findall(r"--exec '([^']*-m reboot)'", PAGE.read_text())
    options = '--fixed-kernel', fixed, '--timeout', 240
    old_release = shell('uname -r')
    assert f' {fixed} ' not in shell('uname -v')

    before = probed('hypervisor patch list --check', HOST, *options)

    assert pick(before.json[0], 'Needs', 'Certainty') == ('update', 'observed')
    assert before.code == 3

    run = probed('hypervisor patch run --yes --exec', command, HOST, *options)

    assert run.code == 0, run.err
    assert pick(run.json[0], 'Host', 'Result') == (HOST, 'patched')
    assert f' {fixed} ' in shell('uname -v')
    assert shell('uname -r') != old_release
    [service] = admin.compute.services(host=HOST)
    assert (service.state, service.status) == ('up', 'enabled')

    after = probed('hypervisor patch list --check', HOST, *options)

    assert pick(after.json[0], 'Needs', 'Certainty') == ('nothing', 'observed')
    assert after.code == 0
