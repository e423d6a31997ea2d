"""Compute hosts made of files, for the real probe script to read.

    host = fleet.add('cmp-1')           # a healthy Intel host with KVM
    host.deploy('kolla-docker', '[libvirt]\\nvirt_type = qemu')
    host.add_domain(1, 'qemu')
    probe = host.probe()

The script gets there through the real transports. Only the programs at the
far end are stand-ins, and none of this machine's own can be reached.
"""

import marshal
import os
import pathlib
import shlex
import shutil
import sys
import tempfile
import uuid

from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.probe import ProbeSettings, probe_hosts
from osc_virtcheck.workers import Workers
from tests.unit.probe import documents

_STANDINS = pathlib.Path(__file__).with_name('standins.py')
_BYTECODE = tempfile.TemporaryDirectory(prefix='virtcheck-bytecode-')
_UTILITIES = {
    name: shutil.which(name)
    for name in ('cat', 'env', 'sh', 'sleep', 'timeout', 'yes')
}
_HOST_MOUNTS = (
    '1 0 8:1 / / rw - ext4 sda rw\n2 1 0:25 / /run rw - tmpfs t rw\n'
)
_CONTAINER_MOUNTS = (
    '7 6 0:90 / / rw - overlay o rw\n'
    '8 7 0:25 /libvirt /run/libvirt rw - tmpfs t rw\n'
)
_SNAP_CONFIG = '/var/snap/openstack-hypervisor/common/etc/nova'
_TRIPLEO_CONFIG = '/var/lib/config-data/puppet-generated/nova_libvirt/etc/nova'

NOVA_PID = 700
JUJU_HEADER = (
    '# Configuration file maintained by Juju. Local changes may be '
    'overwritten.\n'
)
BASE_CONFIG = """\
[DEFAULT]
compute_driver = libvirt.LibvirtDriver
state_path = /var/lib/nova
"""


class _Directory:
    def __init__(self, path):
        self.path = path
        self.state = {}
        for directory in ('bin', 'container-bin'):
            (path / directory).mkdir(parents=True)
            for name, real in _UTILITIES.items():
                (path / directory / name).symlink_to(real)

    def write(self, path, text=''):
        file = self.path / path.lstrip('/')
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(text if isinstance(text, bytes) else text.encode())
        return file

    def remove(self, path):
        file = self.path / path.lstrip('/')
        if file.is_dir() and not file.is_symlink():
            shutil.rmtree(file)
        else:
            file.unlink(missing_ok=True)

    def program(self, name, script, directory='bin'):
        """Install a shell script as a program."""
        self.write(f'{directory}/{name}', f'#!/bin/sh\n{script}\n').chmod(
            0o755
        )

    def stand_in(self, name, directory='bin', python=sys.executable):
        argv = [python, '-IBS', str(_STANDINS), name, str(self.path)]
        self.program(name, f'exec {shlex.join(argv)} "$@"', directory)

    def save(self):
        # Importing json would double the time that a stand-in takes.
        self.write('state', marshal.dumps(self.state, 4))


class Fleet(_Directory):
    """The operator's machine, and the hosts that it can reach."""

    def __init__(self, path, monkeypatch):
        super().__init__(path)
        self.trees = []
        self.state['pods'] = []
        for name in ('ssh', 'kubectl', 'virsh'):
            self.stand_in(name)
        monkeypatch.setenv('PATH', str(path / 'bin'))

    def add(self, name='cmp-1', architecture='x86_64'):
        """Add a machine with KVM and libvirt, but no Nova yet."""
        self.trees.append(Tree(self, name, architecture))
        return self.trees[-1]

    def add_pod(self, tree, application, node=None, runs_libvirt=True):
        name = f'{application}-{len(self.state["pods"])}'
        is_started = runs_libvirt and application == 'libvirt'
        started = '2020-01-01T00:00:00Z' if is_started else '<none>'
        row = [name, application, node or tree.name, '192.0.2.1', started]
        self.state['pods'].append({'row': row, 'tree': str(tree.path)})

    def save(self):
        super().save()
        for tree in self.trees:
            tree.save()

    def probe(self, hosts=None, transport='ssh', **settings):
        """Return the probes in the order of the hosts."""
        self.save()
        hosts = hosts or [tree.host for tree in self.trees]
        settings = ProbeSettings(transport, **settings)
        probes = probe_hosts(hosts, settings, Workers(8))
        return [probes[host.id] for host in hosts]


class Tree(_Directory):
    def __init__(self, fleet, name, architecture):
        super().__init__(fleet.path / name)
        self.fleet = fleet
        self.name = name
        host_id = str(uuid.uuid5(uuid.NAMESPACE_DNS, name))
        self.host = ComputeNode(host_id, name, name, 'up', 'enabled', 'QEMU')
        # What virsh prints, by command.
        self.answers = {
            'hostname': name,
            'version --daemon': (
                'Running hypervisor: QEMU 8.2.2\n'
                'Running against daemon: 10.0.0'
            ),
            'capabilities': documents.capabilities(architecture),
            'list --all --uuid': '',
            'list --inactive --uuid --with-managed-save': '',
            'list --inactive --uuid --without-managed-save': '',
        }
        self.libvirt = {'answers': self.answers, 'error': None, 'hangs': []}
        # Character devices: their mode and group.
        self.devices = {'/dev/kvm': (0o660, 108), '/dev/vhost-net': (0o600, 0)}
        self.state.update(
            uname=['Linux', name, '6.8.0', '', architecture],
            root=True,
            # Shell commands that a login runs first.
            login='',
            # The starts of the paths that only root may read.
            private=[],
            # Whether each is running.
            containers={},
            devices=self.devices,
            # Extended attributes, by path.
            attributes={},
            libvirt=self.libvirt,
            # Where all hosts keep the script's modules, once compiled.
            bytecode=_BYTECODE.name,
        )
        self.set_cpu('fpu vmx')
        for path, text in {
            '/proc/1/cmdline': '/sbin/init\0',
            '/proc/uptime': '1000.50 0\n',
            '/proc/self/mountinfo': _HOST_MOUNTS,
            '/sys/devices/system/cpu/online': '0-3\n',
            '/sys/kernel/uevent_seqnum': '1\n',
            '/sys/module/kvm/refcnt': '1\n',
            '/sys/module/kvm_intel/parameters/nested': 'Y\n',
        }.items():
            self.write(path, text)
        self.program('id', 'echo 0')
        self.program('dmesg', 'echo "Linux version 6.8.0"')
        self.stand_in('python3')
        self.stand_in('virsh')
        self.stand_in('virsh', 'container-bin')

    def probe(self, transport='ssh', **settings):
        return self.fleet.probe([self.host], transport, **settings)[0]

    def set_cpu(self, flags, vendor='GenuineIntel'):
        block = (
            f'vendor_id\t: {vendor}\nmodel name\t: Xeon\nflags\t\t: {flags}'
        )
        blocks = (f'processor\t: {n}\n{block}\n\n' for n in range(4))
        self.write('/proc/cpuinfo', ''.join(blocks))

    def add_domain(self, number, *args, suspended=False, **kwargs):
        """Add a ``documents.domain`` and return its UUID."""
        domain_id = documents.domain_uuid(number)
        self.answers['list --all --uuid'] += f'{domain_id}\n'
        if not kwargs.get('active', True):
            which = 'with' if suspended else 'without'
            command = f'list --inactive --uuid --{which}-managed-save'
            self.answers[command] += f'{domain_id}\n'
        document = documents.domain(number, *args, **kwargs)
        self.answers[f'dumpxml {domain_id}'] = document
        return domain_id

    def drop_root(self, *, sudo=False):
        """Log in as an ordinary user."""
        self.state['root'] = False
        self.program('id', 'echo 1000')
        self.program('dmesg', '[ "$SUDO_USER" ]')
        self.program(
            'sudo',
            '[ "$1" = -n ] && shift && SUDO_USER=ops exec "$@"'
            if sudo
            else 'echo "sudo: a password is required" >&2; exit 1',
        )

    def start(
        self,
        arguments=(),
        *,
        pid=NOVA_PID,
        parent=1,
        program=('/usr/bin/python3', '/usr/bin/nova-compute'),
        environment=None,
        cgroup='system.slice/nova-compute.service',
        root='/',
        mounts=None,
    ):
        """Add a process that started 100 seconds after boot."""
        variables = (f'{k}={v}\0' for k, v in (environment or {}).items())
        ticks = 100 * os.sysconf('SC_CLK_TCK')
        usual_mounts = _HOST_MOUNTS if root == '/' else _CONTAINER_MOUNTS
        for name, text in {
            'cmdline': '\0'.join([*program, *arguments, '']),
            'stat': f'{pid} (nova) x) S {parent} {"0 " * 17}{ticks} 0\n',
            'cgroup': f'0::/{cgroup}\n',
            'environ': ''.join(variables),
            'mountinfo': mounts or usual_mounts,
        }.items():
            self.write(f'/proc/{pid}/{name}', text)
        directory = self.path / f'proc/{pid}'
        (directory / 'root').symlink_to(self.path / root.lstrip('/'))
        (directory / 'cwd').symlink_to('/var/lib/nova')
        self.state['private'] += [
            f'/proc/{pid}/{name}' for name in ('environ', 'root', 'cwd', 'ns')
        ]

    def stop(self, pid=NOVA_PID):
        self.remove(f'/proc/{pid}')

    def deploy(self, layout='packages', config='', environment=None):
        """Install and start Nova as a deployment tool would."""
        config = BASE_CONFIG + config
        process = {'environment': environment}
        arguments = []
        if layout == 'charm':
            config = JUJU_HEADER + config
        if layout in ('packages', 'charm', 'openstack-ansible'):
            self.write('/etc/nova/nova.conf', config)
            for unit in ('nova-compute', 'libvirtd'):
                self.write(f'/lib/systemd/system/{unit}.service')
            if layout == 'openstack-ansible':
                self.write('/openstack/venvs/nova-30/bin/nova-compute')
        elif layout == 'devstack':
            self.write('/etc/nova/nova.conf', '[libvirt]\nvirt_type = lxc')
            self.write('/etc/nova/nova-cpu.conf', config)
            self.write('/etc/systemd/system/devstack@n-cpu.service')
            self.write('/lib/systemd/system/libvirtd.service')
            arguments = ['--config-file', '/etc/nova/nova-cpu.conf']
            process['cgroup'] = 'system.slice/devstack@n-cpu.service'
        elif layout == 'snap':
            self.write(f'{_SNAP_CONFIG}/nova.conf', config)
            self.remove('bin/virsh')
            self.stand_in('openstack-hypervisor.virsh')
            arguments = ['--config-file', f'{_SNAP_CONFIG}/nova.conf']
            process['cgroup'] = (
                'snap.openstack-hypervisor.nova-compute.service'
            )
        else:
            process.update(self._contain(layout, config), root='/container')
        root = process.get('root', '')
        self.write(f'{root}/var/lib/nova/compute_id', self.host.id)
        self.start(arguments, **process)
        return self

    def _contain(self, layout, config):
        if layout == 'kubernetes':
            self.write('/container/etc/nova/nova.conf', config)
            self.fleet.add_pod(self, 'libvirt')
            self.fleet.add_pod(self, 'nova')
            return {'cgroup': 'kubepods.slice/cri-containerd-5f2a.scope'}
        if layout == 'rhoso':
            self.write('/container/etc/nova/nova.conf')
            self.write('/container/etc/nova/nova.conf.d/01-nova.conf', config)
            self.write('/var/lib/openstack/nova/01-nova.conf', config)
            self.write('/run/libvirt/virtqemud-sock')
            self.write('/usr/lib/systemd/system/virtqemud.service')
            return {'cgroup': 'machine.slice/libpod-5f2a.scope'}
        source, engine, container = {
            'kolla-docker': (
                '/etc/kolla/nova-compute',
                'docker',
                'nova_libvirt',
            ),
            'kolla-podman': (
                '/etc/kolla/nova-compute',
                'podman',
                'nova_libvirt',
            ),
            'tripleo': (_TRIPLEO_CONFIG, 'podman', 'nova_libvirt'),
        }[layout]
        self.write('/container/etc/nova/nova.conf', config)
        self.write(f'{source}/nova.conf', config)
        self.remove('bin/virsh')
        self.stand_in(engine)
        self.state['containers'][container] = True
        if engine == 'podman':
            return {'cgroup': 'machine.slice/libpod-5f2a.scope'}
        self.write('/var/lib/docker/engine-id')
        return {'cgroup': 'system.slice/docker-5f2a.scope'}
