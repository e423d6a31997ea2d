"""A host that misbehaves costs its own probe, and leaves no process."""

import concurrent.futures
import contextlib
import logging
import os
import pathlib
import signal
import subprocess
import sys
import time

import msgspec
import pytest

from osc_virtcheck.model.base import CannotAnswer, Failure, NotCollected
from osc_virtcheck.probe import ProbeSettings, probe_local
from osc_virtcheck.probe.script.programs import Programs
from osc_virtcheck.probe.visit import Shell, Visit

replace = msgspec.structs.replace


def eventually(condition, wait_s=20):
    deadline = time.monotonic() + wait_s
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def pid_in(file):
    eventually(lambda: file.exists() and file.read_text())
    return int(file.read_text())


def has_ended(pid):
    try:
        status = pathlib.Path(f'/proc/{pid}/stat').read_text()
    except OSError:
        return True
    return status.rpartition(')')[2].split()[0] == 'Z'


def ssh_error(text):
    return f"echo '{text}' >&2; exit 255"


@pytest.mark.parametrize(
    ('login', 'reason'),
    [
        (
            ssh_error('connect to host bad port 22: Connection refused'),
            'refused',
        ),
        (ssh_error('Host key verification failed.'), 'host key is not known'),
        (ssh_error('ops@bad: Permission denied (publickey).'), 'log in'),
        (ssh_error('Connection closed by bad port 22'), 'by <host> port'),
        ("printf '\\377\\0\\033[2J{]'; exit", 'gave no report'),
        ("printf '\\033[2Jno shell' >&2; exit 1", '([2Jno shell)'),
        ('exec cat', 'gave no report'),
        ('exec yes', 'printed more than 64 MiB'),
        ('exec yes >&2', 'printed more than 64 MiB'),
    ],
)
def test_bad_host(fleet, login, reason):
    fleet.add('bad').state['login'] = login
    fleet.add('good')

    bad, good = fleet.probe()

    assert reason in bad.reason
    assert 'bad' not in bad.reason
    assert good.proof == 'hostname'


def test_banner(tree):
    tree.state['login'] = "printf 'Welcome {'; trap 'echo bye' EXIT"

    assert tree.probe().capabilities.offers_kvm


def test_garbled_report(tree):
    tree.program(
        'python3',
        'while read -r line; do last=$line; done; '
        'fence=${last#*"\'fence\': \'"}; fence=${fence%%"\'"*}; '
        'printf \'\\n%s\\n{"machine": 1}\\n%s\\n\' $fence $fence',
    )

    assert 'garbled' in tree.probe().reason


def test_hanging_host(tree):
    pid_file = tree.path / 'pid'
    tree.state['login'] = f'sleep 600 & echo $! >{pid_file}; wait'

    assert 'no answer within 1.5 s' in tree.probe(timeout_s=1.5).reason
    pid = pid_in(pid_file)
    eventually(lambda: has_ended(pid))


def test_a_child_that_holds_the_output_open_is_not_waited_for(tree):
    pid_file = tree.path / 'pid'
    tree.state['login'] = f'sleep 600 & echo $! >{pid_file}'

    assert tree.probe(timeout_s=600).proof == 'hostname'
    os.kill(pid_in(pid_file), signal.SIGKILL)


def test_ctrl_c_ends_the_programs_here_and_on_the_host(tree):
    tree.libvirt['hangs'].append('capabilities')
    # As over a network, the host's side is out of reach of the signal.
    tree.fleet.program(
        'ssh',
        f'exec {sys.executable} -c "import subprocess, sys; '
        'p = subprocess.Popen(sys.argv[1:], stdout=-1, start_new_session=True)'
        f'; print(p.stdout.read())" {tree.path}/bin/python3',
    )
    tree.fleet.save()
    code = (
        'import signal\n'
        'from osc_virtcheck.model.nodes import ComputeNode\n'
        'from osc_virtcheck.probe import ProbeSettings, probe_hosts\n'
        'from osc_virtcheck.workers import Workers\n'
        'signal.signal(signal.SIGINT, signal.default_int_handler)\n'
        f'probe_hosts([{tree.host!r}], ProbeSettings("ssh", 600), Workers(1))'
    )
    with subprocess.Popen([sys.executable, '-c', code]) as client:
        try:
            virsh = pid_in(tree.path / 'hung.pid')
        finally:
            client.send_signal(signal.SIGINT)
        client.wait(20)

    eventually(lambda: has_ended(virsh))


def test_a_script_on_this_machine_takes_its_programs_with_it(tree):
    tree.libvirt['hangs'].append('capabilities')
    tree.fleet.save()
    programs = Programs(grace_s=20)
    # As in a local probe, the script is a child and can be signalled.
    shell = Shell(lambda argv: [f'{tree.path}/bin/python3'])
    visit = Visit(None, ProbeSettings('local', 600), programs)

    with concurrent.futures.ThreadPoolExecutor() as pool:
        pool.submit(visit.through_shell, shell)
        with contextlib.closing(programs):
            virsh = pid_in(tree.path / 'hung.pid')

    eventually(lambda: has_ended(virsh))


def test_another_hypervisor_of_the_same_name(fleet):
    tree = fleet.add().deploy()

    (probe,) = fleet.probe([replace(tree.host, id='another')])

    assert f'another hypervisor, {tree.host.id}' in probe.reason


@pytest.mark.parametrize('transport', ['ssh', 'libvirt'])
def test_another_machine(tree, transport):
    tree.answers['hostname'] = 'cmp-10'

    assert "calls itself 'cmp-10'" in tree.probe(transport).reason


def test_name_is_proof_while_libvirt_is_down(fleet):
    tree = fleet.add('cmp-1.example.test')
    tree.remove('bin/virsh')

    probe = tree.probe()

    assert probe.proof == 'hostname'
    assert 'virsh was not found' in probe.libvirt.reason


@pytest.mark.parametrize('transport', ['ssh', 'libvirt'])
@pytest.mark.parametrize(
    'name',
    [
        *('-oProxyCommand=x', 'a;b', '$(x)', '`x`', 'a b', 'a\n', 'root@a'),
        *('a/?command=x', "a'", '%h', 'fe80::1%$(x)', '\u0430', '', '.'),
    ],
)
def test_a_name_cannot_become_syntax(tree, transport, name):
    for program in ('ssh', 'virsh'):
        tree.fleet.program(program, f': >{tree.path}/ran')
    host = replace(tree.host, hypervisor_hostname=name)

    (probe,) = tree.fleet.probe([host], transport)

    assert '--probe-address' in probe.reason
    assert not (tree.path / 'ran').exists()


def test_ssh_command(tree):
    config = tree.write('ssh_config')
    tree.fleet.program('ssh', f'printf "%s\\n" "$@" >{tree.path}/argv')
    host = replace(tree.host, host_ip='2001:db8::1')

    tree.fleet.probe(
        [host], address='ip', ssh_config=str(config), ssh_user='ops'
    )

    argv = (tree.path / 'argv').read_text().splitlines()
    assert argv[-7:-1] == ['-F', str(config), '-l', 'ops', '--', '2001:db8::1']
    assert 'BatchMode=yes' in argv
    assert not any('HostKey' in argument for argument in argv)


@pytest.mark.parametrize(
    ('transport', 'settings', 'message'),
    [
        ('ssh', {'ssh_config': '/no/such/file'}, 'Cannot read --ssh-config'),
        ('libvirt', {'libvirt_uri': 'qemu:///system'}, 'needs {host}'),
    ],
)
def test_bad_settings(tree, transport, settings, message):
    with pytest.raises(CannotAnswer, match=message):
        tree.probe(transport, **settings)


@pytest.mark.parametrize(
    ('transport', 'program'),
    [('ssh', 'ssh'), ('kubectl', 'kubectl'), ('libvirt', 'virsh')],
)
def test_missing_client(tree, transport, program):
    tree.fleet.remove(f'bin/{program}')

    assert program in tree.probe(transport).reason


def test_equal_faults_have_equal_reasons(fleet):
    host = fleet.add().host
    hosts = [replace(host, id=n, hypervisor_hostname=n) for n in ('n1', 'n2')]

    first, second = fleet.probe(hosts, 'libvirt')

    assert isinstance(first, Failure)
    assert first == second


def test_bare_metal_is_not_contacted(tree):
    node = replace(tree.host, hypervisor_type='ironic')

    assert isinstance(tree.fleet.probe([node])[0], NotCollected)


@pytest.mark.parametrize('transport', ['ssh', 'kubectl'])
def test_host_without_python(tree, transport):
    tree.deploy('kubernetes').remove('bin/python3')
    tree.state['login'] = 'echo Welcome'
    tree.add_domain(1)

    probe = tree.probe(transport)

    assert len(probe.domains.items) == 1
    assert 'no Python' in probe.machine.reason


def test_pods_are_matched_to_hosts(fleet):
    short, rolling, pending, twin = map(fleet.add, ['a.test', 'b', 'c', 'd'])
    fleet.add_pod(short, 'libvirt', node='a')
    fleet.add_pod(short, 'libvirt', node='b', runs_libvirt=False)
    fleet.add_pod(rolling, 'libvirt')
    fleet.add_pod(pending, 'libvirt', runs_libvirt=False)
    fleet.add_pod(twin, 'libvirt', node='d.east')
    fleet.add_pod(twin, 'libvirt', node='d.west')

    probes = fleet.probe(transport='kubectl')

    assert [probe.libvirt.hostname for probe in probes[:2]] == ['a.test', 'b']
    assert 'not running' in probes[2].libvirt.reason
    assert 'no libvirt pod' in probes[3].reason


def test_local(tree, monkeypatch):
    tree.deploy().save()
    monkeypatch.setenv('PATH', str(tree.path / 'bin'))
    monkeypatch.setattr(sys, 'executable', str(tree.path / 'bin/python3'))

    probe = probe_local(ProbeSettings('local'))

    assert (probe.proof, probe.machine.hostname) == (None, tree.name)


@pytest.mark.parametrize(
    'config',
    [
        'transport_url = rabbit://nova:hunter2@mq/\n[neutron]\npassword=hunter2',
        'password hunter2',
        '[hunter2',
        '\n  password = hunter2',
        '[libvirt]\nvirt_type = kvm\n  password = hunter2',
        '[libvirt]\ncpu_models = a,\n  password = hunter2',
        '[libvirt]\nvirt_type = kvm # hunter2\ntb_cache_size = hunter2',
        'password = hunter2\n[libvirt]\nvirt_type = $password',
        'log_dir = /var/log\n  password = hunter2',
        '[pci]\ndevice_spec = {"password": "hunter2"}',
        '[libvirt]\nconnection_uri = qemu+tcp://nova:hunter2@host/system',
    ],
)
def test_a_password_never_leaves_the_host(tree, caplog, config):
    caplog.set_level(logging.DEBUG)
    tree.deploy(config=config, environment={'OS_NEUTRON__PASSWORD': 'hunter2'})
    wire = tree.path / 'wire'
    (tree.fleet.path / 'bin/ssh').rename(tree.fleet.path / 'bin/inner-ssh')
    tree.fleet.program('ssh', f'inner-ssh "$@" >{wire} 2>&1; cat {wire}')

    probe = tree.probe()

    assert probe.deployment.layout == 'packages'
    assert 'hunter2' not in wire.read_text() + caplog.text
