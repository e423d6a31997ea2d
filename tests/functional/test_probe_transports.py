"""The probe against the lab's real sshd, libvirtd and nova-compute."""

import pathlib
import socket
import subprocess
import sys
from xml.etree import ElementTree

import msgspec
import pytest

from osc_virtcheck.model.base import NotCollected
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.probe import Probe
from osc_virtcheck.probe import ProbeSettings, probe_hosts
from osc_virtcheck.workers import Workers

pytestmark = pytest.mark.lab

NAMES = ('compute-01', 'compute-02')


@pytest.fixture(scope='module')
def hosts(lab):
    rows = lab.sql(
        'select uuid, hypervisor_hostname, host from nova_cell1.compute_nodes '
        f'where host in {NAMES} and deleted = 0 order by host'
    )
    return [ComputeNode(*row, 'up', 'enabled', 'QEMU') for row in rows]


@pytest.fixture
def probe(lab):
    def run(hosts, transport='ssh', **settings):
        settings.setdefault('ssh_config', str(lab.ssh_config))
        settings = ProbeSettings(transport, **settings)
        return list(probe_hosts(hosts, settings, Workers(2)).values())

    return run


@pytest.fixture
def ssh_config(lab, tmp_path):
    """Return the lab's ssh configuration with a line that overrides it."""

    def write(line):
        path = tmp_path / 'ssh_config'
        path.write_text(f'{line}\nHost *\nInclude {lab.ssh_config}\n')
        return str(path)

    return write


@pytest.fixture(scope='module')
def proof(lab):
    """What shows that a machine is the hypervisor. Nova 27 added the file."""
    return 'compute-id' if lab.major_version('nova') >= 27 else 'hostname'


def domains_of(probe):
    assert probe.domains.errors == ()
    return {
        domain.uuid: (domain.type, domain.is_active, domain.architecture)
        for domain in probe.domains.items
    }


def guests_of_compute_02(lab):
    ids = dict(
        lab.sql(
            'select display_name, uuid from nova_cell1.instances '
            "where host = 'compute-02' and deleted = 0"
        )
    )
    return {
        ids['stale-guest']: ('qemu', True, 'x86_64'),
        ids['i686-guest']: ('qemu', True, 'i686'),
    }


@pytest.mark.read_only
def test_ssh(lab, hosts, probe, proof):
    first, second = probe(hosts)

    # Each host also sees the other's nova-compute among its processes.
    assert first.config.virt_type.value == 'qemu'
    assert second.config.virt_type.value == 'kvm'
    assert first.proof == second.proof == proof
    assert second.machine.dev_kvm is None
    assert not second.capabilities.offers_kvm
    assert domains_of(second) == guests_of_compute_02(lab)
    origin = second.config.virt_type.origin
    line = lab.run('on', NAMES[1], 'sed', '-n', f'{origin.line}p', origin.path)
    assert line == 'virt_type = kvm\n'
    assert b'secret' not in msgspec.json.encode(second)


@pytest.mark.read_only
def test_libvirt_uri(lab, hosts, probe, tmp_path):
    ssh = tmp_path / 'ssh'
    ssh.write_text(f'#!/bin/sh\nexec ssh -F {lab.ssh_config} "$@"\n')
    ssh.chmod(0o755)
    uri = f'qemu+ssh://{{host}}/system?command={ssh}'

    (found,) = probe(hosts[1:], 'libvirt', libvirt_uri=uri)

    assert found.proof == 'hostname'
    assert domains_of(found) == guests_of_compute_02(lab)
    assert isinstance(found.machine, NotCollected)


def test_user_without_root(lab, hosts, probe, ordinary_user):
    first, second = probe(hosts, ssh_user=ordinary_user)

    assert not second.machine.probed_as_root
    assert domains_of(second) == guests_of_compute_02(lab)
    assert first.deployment.process.pid != second.deployment.process.pid
    assert second.config.virt_type.value == 'kvm'
    assert second.config.environment_is_hidden


@pytest.mark.read_only
def test_local(lab):
    code = (
        'import msgspec\n'
        'from osc_virtcheck.probe import ProbeSettings, probe_local\n'
        "probe = probe_local(ProbeSettings('local'))\n"
        'print(msgspec.json.encode(probe).decode())'
    )
    output = lab.run('on', NAMES[1], sys.executable, '-c', code)

    found = msgspec.json.decode(output, type=Probe)
    assert domains_of(found) == guests_of_compute_02(lab)


@pytest.mark.read_only
def test_cpu_models_match_libvirts_own_map(hosts, probe):
    (found,) = probe(hosts[:1], read_write=True)

    (support,) = found.libvirt.cpu_support
    model = next(each for each in support.models if each.name == 'Nehalem')
    path = pathlib.Path('/usr/share/libvirt/cpu_map/x86_Nehalem.xml')
    features = ElementTree.parse(path).iterfind('model/feature')
    assert (support.domain_type, model.usable) == ('qemu', True)
    assert model.features == {each.get('name') for each in features}
    assert model.features < support.host_features


@pytest.mark.read_only
def test_alias_that_leads_to_another_host(hosts, probe, ssh_config, proof):
    config = ssh_config('HostName 127.0.0.12')

    first, second = probe(hosts, ssh_config=config)

    other = {
        'compute-id': f'another hypervisor, {hosts[1].id}',
        'hostname': hosts[1].hypervisor_hostname,
    }
    assert other[proof] in first.reason
    assert second.proof == proof


@pytest.mark.read_only
def test_unknown_host_key(hosts, probe, ssh_config):
    config = ssh_config('UserKnownHostsFile /dev/null')

    first, second = probe(hosts, ssh_config=config)

    assert 'host key is not known' in first.reason
    assert first == second


@pytest.mark.parametrize(
    ('listens', 'reason'), [(False, 'refused'), (True, '--timeout')]
)
@pytest.mark.read_only
def test_dead_port(hosts, probe, ssh_config, listens, reason):
    with socket.socket() as server:
        server.bind(('127.0.0.1', 0))
        if listens:
            server.listen()
        port = server.getsockname()[1]
        config = ssh_config(f'HostName 127.0.0.1\nPort {port}')

        (found,) = probe(hosts[:1], ssh_config=config, timeout_s=2)

    assert reason in found.reason
    left = subprocess.run(['pgrep', '-f', config], capture_output=True)
    assert left.stdout == b''
