"""Reads which QEMU is installed, and which guests run other code than that."""

import re
from typing import Dict, Iterator, List, Optional, Tuple

from . import packages
from .files import HOST, Root, is_root, permission_error
from .outcome import Json, Unreadable, attempt
from .tools import Tools

_DELETED = ' (deleted)'
# A line of /proc/PID/maps for code from a file: addresses, inode and path.
_CODE = re.compile(r'(?m)^0*(\w+-)0*(\w+) ..x. \S+ \S+ ([1-9]\d*) +(/.*)')
# Code that the process made itself, as TCG does.
_GENERATED = re.compile(r'/(memfd:|SYSV|dev/|run/|(var/)?tmp/)')


def package_version(tools: Tools, capabilities: str) -> Optional[str]:
    """Return that of the emulator for the host's own architecture."""
    host = re.search(r'<arch>(\w+)</arch>', capabilities)
    emulator = host and re.search(
        rf"(?s)<arch name='{host.group(1)}'>.*?<emulator>([^<]+)<",
        capabilities,
    )
    if not emulator:
        raise Unreadable('libvirt names no emulator')
    return packages.version_of(emulator.group(1), tools.root(), tools.run)


def replaced_code(tools: Tools, uuids: List[str]) -> Json:
    """Tell for each of these domains that runs what was replaced under it."""
    processes = [(pid, uuid) for pid, uuid in _guests() if uuid in uuids]
    installed = _Installed(tools.root() if processes else HOST)
    found: Json = {}
    for pid, uuid in processes:
        found[uuid] = found.get(uuid) or attempt(installed.replaced_in, pid)
    return {'type': 'guests', 'replaced': found}


def _guests() -> Iterator[Tuple[str, str]]:
    for pid in filter(str.isdigit, HOST.names('/proc') or ()):
        command = attempt(HOST.text, f'/proc/{pid}/cmdline')
        if isinstance(command, str) and '\0-name\0guest=' in command:
            for uuid in re.findall('\0-uuid\0([^\0]+)', command):
                yield pid, uuid


class _Installed:
    """The files from which libvirt would start a guest now."""

    def __init__(self, root: Root) -> None:
        self._root = root
        self._digests: Dict[Tuple[int, int], bytes] = {}

    def replaced_in(self, pid: str) -> Optional[str]:
        if not is_root():
            raise permission_error("the guests' processes")
        program = HOST.link(f'/proc/{pid}/exe')
        code = _CODE.findall(HOST.text(f'/proc/{pid}/maps') or '')
        root = HOST.identity(f'/proc/{pid}/root/')
        if not (program and code and root):
            raise Unreadable('its QEMU process has just ended; probe again')
        shares_root = root == self._root.identity('/')

        def is_installed(addresses: str, inode: int, path: str) -> bool:
            if shares_root:
                # The device is left out: on btrfs and overlayfs, the one in
                # the map is not the one that stat gives.
                status = self._root.status(path)
                return status is not None and status.st_ino == inode
            # It started in an earlier container, maybe from the same image.
            if path.endswith(_DELETED):
                path = path[: -len(_DELETED)]
            mapped = self._digest(HOST, f'/proc/{pid}/map_files/{addresses}')
            return mapped is not None and mapped == self._digest(
                self._root, path
            )

        replaced = {
            path
            for start, end, inode, path in code
            if (path == program or not _GENERATED.match(path))
            and not is_installed(start + end, int(inode), path)
        }
        if program in replaced:
            return 'program'
        return 'library' if replaced else None

    def _digest(self, root: Root, path: str) -> Optional[bytes]:
        key = root.identity(path)
        if key is None:
            return None
        if key not in self._digests:
            self._digests[key] = root.digest(path)
        return self._digests[key]
