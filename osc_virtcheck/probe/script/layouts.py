"""Recognises how Nova was deployed, and so where its parts are."""

import re
from typing import List, NamedTuple, Optional, Tuple

from .files import HOST
from .outcome import Json, attempt
from .processes import Process

_SNAP = 'openstack-hypervisor'
_SNAP_CONFIG = f'/var/snap/{_SNAP}/common/etc/nova'
_KOLLA_CONFIG = '/etc/kolla/nova-compute'
_TRIPLEO_CONFIG = '/var/lib/config-data/puppet-generated/nova_libvirt/etc/nova'
_RHOSO_CONFIGS = ('/var/lib/openstack/nova', '/var/lib/openstack/config/nova')
_DEVSTACK_CONFIG = '/etc/nova/nova-cpu.conf'
_JUJU_HEADER = '# Configuration file maintained by Juju'
_UNIT_DIRECTORIES = (
    '/etc/systemd/system',
    '/usr/lib/systemd/system',
    '/lib/systemd/system',
)


class Location(NamedTuple):
    """Where libvirt may be, and the command that runs a tool there."""

    runner: Optional[Json]
    enter: Tuple[str, ...] = ()
    virsh: str = 'virsh'


class Layout(NamedTuple):
    name: Optional[str]
    nova_runner: Optional[Json]
    # To be tried in order.
    libvirt_locations: List[Location]
    # What nova-compute is taken to start with when it is not running.
    usual_arguments: Tuple[str, ...] = ()
    # The host's directory from which the container copies its files.
    source_directory: Optional[str] = None
    # Whether nova-compute sees other files than the host does.
    is_contained: bool = False


def recognise(process: Optional[Process]) -> Layout:
    """Go by the running process, since old deployments leave files behind."""
    if process is None:
        return _from_files()
    if 'kubepods' in process.cgroup:
        return Layout('kubernetes', None, [Location(None)], is_contained=True)
    if f'snap.{_SNAP}' in process.cgroup:
        return _snap()
    for engine, mark in (('podman', 'libpod'), ('docker', 'docker')):
        if mark in process.cgroup and not _sees_host_files(process):
            return _containers(engine) or Layout(
                None, None, [_host_libvirt()], is_contained=True
            )
    return _on_host(process)


def _sees_host_files(process: Process) -> bool:
    """Tell a host that is itself a container from a container on the host."""
    mounts = HOST.text(f'/proc/{process.pid}/mountinfo')
    return mounts == HOST.text('/proc/self/mountinfo')


def _from_files() -> Layout:
    if HOST.has(_SNAP_CONFIG):
        return _snap()
    has_docker = HOST.has(_KOLLA_CONFIG) and HOST.has('/var/lib/docker')
    layout = _containers('docker' if has_docker else 'podman')
    if layout:
        return layout
    if HOST.has('/etc/nova'):
        return _on_host(None)
    return Layout(None, None, [_host_libvirt()])


def _snap() -> Layout:
    libvirt = Location(
        _runner('snap', f'{_SNAP}.libvirtd'), virsh=f'/snap/bin/{_SNAP}.virsh'
    )
    return Layout(
        'snap',
        _runner('snap', f'{_SNAP}.nova-compute'),
        [libvirt],
        (
            f'--config-file={_SNAP_CONFIG}/nova.conf',
            f'--config-dir={_SNAP_CONFIG}/nova.conf.d',
        ),
    )


def _containers(engine: str) -> Optional[Layout]:
    def inside(container: str, runner: Json) -> Location:
        return Location(runner, (engine, 'exec', '-i', container))

    def kolla(container: str) -> Json:
        # From 2023.1 on, a unit starts and stops each container.
        unit = _installed_unit(f'kolla-{container}-container')
        return unit or _runner(engine, container)

    # A host that RHOSO adopted from TripleO has the directories of both.
    # Both wrap each container in a unit, which would undo a plain restart.
    source = next(filter(HOST.has, _RHOSO_CONFIGS), None)
    if source:
        name, nova = 'rhoso', _runner('systemd', 'edpm_nova_compute.service')
        places = [_host_libvirt()]
    elif HOST.has(_TRIPLEO_CONFIG):
        name, source = 'tripleo', _TRIPLEO_CONFIG
        nova = _runner('systemd', 'tripleo_nova_compute.service')
        places = [
            inside(each, _runner('systemd', f'tripleo_{each}.service'))
            for each in ('nova_virtqemud', 'nova_libvirt')
        ]
    elif HOST.has(_KOLLA_CONFIG):
        name, source = f'kolla-{engine}', _KOLLA_CONFIG
        nova = kolla('nova_compute')
        places = [
            inside('nova_libvirt', kolla('nova_libvirt')),
            _host_libvirt(),
        ]
    else:
        return None
    if name == 'rhoso':
        usual = f'--config-dir={source}'
    else:
        usual = f'--config-file={source}/nova.conf'
    return Layout(name, nova, places, (usual,), source, is_contained=True)


def _on_host(process: Optional[Process]) -> Layout:
    if process:
        is_devstack = 'nova-cpu.conf' in ' '.join(process.arguments)
        unit = re.search(
            r'[^/\n]*(nova|n-cpu)[^/\n]*\.service', process.cgroup
        )
    else:
        is_devstack, unit = HOST.has(_DEVSTACK_CONFIG), None
    if unit:
        runner: Optional[Json] = _runner('systemd', unit.group())
    else:
        runner = _installed_unit(
            'devstack@n-cpu', 'nova-compute', 'openstack-nova-compute'
        )
    places = [_host_libvirt()]
    if is_devstack:
        usual = (f'--config-file={_DEVSTACK_CONFIG}',)
        return Layout('devstack', runner, places, usual)
    config = attempt(HOST.text, '/etc/nova/nova.conf')
    if isinstance(config, str) and _JUJU_HEADER in config:
        return Layout('charm', runner, places)
    name = 'openstack-ansible' if HOST.has('/openstack/venvs') else 'packages'
    return Layout(name, runner, places)


def _host_libvirt() -> Location:
    # The modular daemon is often installed beside libvirtd and left unused.
    is_modular = HOST.has('/run/libvirt/virtqemud-sock') or HOST.has(
        '/etc/systemd/system/sockets.target.wants/virtqemud.socket'
    )
    units = ('virtqemud',) if is_modular else ('libvirtd', 'virtqemud')
    return Location(_installed_unit(*units))


def _installed_unit(*names: str) -> Optional[Json]:
    for name in names:
        unit = f'{name}.service'
        if any(HOST.has(f'{where}/{unit}') for where in _UNIT_DIRECTORIES):
            return _runner('systemd', unit)
    return None


def _runner(manager: str, name: str) -> Json:
    return {'manager': manager, 'name': name}
