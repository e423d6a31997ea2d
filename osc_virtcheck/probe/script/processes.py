"""Finds the nova-compute processes that belong to this machine."""

import os
import re
import time
from typing import Dict, List, NamedTuple, Optional, Tuple

from . import machine, mounts
from .files import HOST, Root, permission_error
from .outcome import Unreadable

_PROGRAM = 'nova-compute'
_PYTHON = re.compile(r'(platform-)?python[\d.]*')


class Process(NamedTuple):
    pid: int
    parent: int
    started_at: float
    # What follows the program's name.
    arguments: List[str]
    cgroup: str
    # Both are None without the permission to look into the process.
    environment: Optional[Dict[str, str]]
    directory: Optional[str]

    @property
    def root(self) -> Root:
        return Root(f'/proc/{self.pid}/root')


def nova_computes() -> List[Process]:
    pids = [int(name) for name in HOST.names('/proc') or () if name.isdigit()]
    found = [process for process in map(_inspect, pids) if process]
    if not found and not HOST.has('/proc/1/cmdline'):
        # /proc is mounted with hidepid, so finding none proves nothing.
        raise permission_error("other users' processes")
    # A fork keeps its parent's command line.
    parents = {process.pid for process in found}
    return [p for p in found if p.parent not in parents and _is_ours(p)]


def _inspect(pid: int) -> Optional[Process]:
    try:
        command = HOST.text(f'/proc/{pid}/cmdline') or ''
        arguments = _arguments(command.rstrip('\0').split('\0'))
        if arguments is None:
            return None
        status = HOST.text(f'/proc/{pid}/stat')
        cgroup = HOST.text(f'/proc/{pid}/cgroup') or ''
    except Unreadable:
        return None
    if not status:
        return None
    # The fields follow the program's name, which may hold anything.
    fields = status.rpartition(')')[2].split()
    started_at = _boot_time() + int(fields[19]) / os.sysconf('SC_CLK_TCK')
    try:
        environment: Optional[Dict[str, str]] = _environment(pid)
        directory = HOST.link(f'/proc/{pid}/cwd')
    except Unreadable:
        environment = directory = None
    parent = int(fields[1])
    return Process(
        pid, parent, started_at, arguments, cgroup, environment, directory
    )


def _arguments(argv: List[str]) -> Optional[List[str]]:
    """Return the arguments of nova-compute, or None for another program.

    Wrappers such as sg and dumb-init name it too, but only as an argument.
    """
    if _PYTHON.fullmatch(os.path.basename(argv[0])):
        argv = argv[1:]
        while argv and argv[0].startswith('-'):
            argv = argv[2 if argv[0] in ('-W', '-X') else 1 :]
    if argv and os.path.basename(argv[0]) == _PROGRAM:
        return argv[1:]
    return None


def _environment(pid: int) -> Dict[str, str]:
    entries = (HOST.text(f'/proc/{pid}/environ') or '').split('\0')
    pairs = (entry.partition('=') for entry in entries)
    return {name: value for name, _, value in pairs}


def _boot_time() -> float:
    # The btime of /proc/stat is rounded down to a second, which would put a
    # restart before the edit that it followed.
    return time.time() - machine.uptime_s()


def _is_ours(process: Process) -> bool:
    """Whether a process serves this machine and not a guest container of it.

    A host also sees the processes of its system containers, which have their
    own libvirt and host name. The host's own nova-compute shares its libvirt
    sockets or its host name, even from a container.
    """
    sockets = '/run/libvirt'
    if _storage(str(process.pid), sockets) == _storage('self', sockets):
        return True
    try:
        namespace = HOST.link(f'/proc/{process.pid}/ns/uts')
        if namespace and namespace == HOST.link('/proc/self/ns/uts'):
            return True
        # An engine copies the host's name to a container on its network.
        name = process.root.text('/etc/hostname') or ''
    except Unreadable:
        return False
    in_engine = 'docker' in process.cgroup or 'libpod' in process.cgroup
    return in_engine and name.strip() == os.uname().nodename


def _storage(pid: str, path: str) -> Optional[Tuple[str, str]]:
    """Return the device behind a process's path, and the place on it."""
    mount = mounts.find_mount(pid, path)
    return (mount.device, mount.inner_path(path)) if mount else None
