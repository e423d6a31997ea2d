"""Reads which kernels are installed, and which package a file belongs to."""

import os
import re
from typing import Callable, Dict, List, Optional

from .files import HOST, Root
from .outcome import Json, Unreadable, attempt
from .programs import NOT_FOUND, Result

_DPKG = '/var/lib/dpkg'
_KERNEL_IMAGES = (
    '/lib/modules/{}/vmlinuz',
    '/boot/vmlinuz-{}',
    '/boot/vmlinux-{}',
)
_LIVE_PATCHES = '/sys/kernel/livepatch'
_RPM_VERSION = r'%|EPOCH?{%{EPOCH}:}|%{VERSION}-%{RELEASE}\n'
# Any other state is that of a package that is gone, or not yet set up.
_USABLE = ('installed', 'triggers-awaited', 'triggers-pending')


def kernels(in_pod: bool) -> Json:
    system = os.uname()
    debian = re.search(r' Debian (\d\S*)', system.version)
    return {
        'type': 'kernels',
        'running': {
            'release': system.release,
            'package_version': debian.group(1) if debian else None,
        },
        'installed': attempt(_installed_kernels, in_pod),
        'live_patches': attempt(_live_patches),
    }


def version_of(
    path: str, root: Root, run: Callable[[List[str]], Result]
) -> Optional[str]:
    """Return the version of QEMU's package, if one has this file."""
    paths = {path, root.real_path(path)}
    for name, version in _debian_packages(root, 'qemu').items():
        files = root.text(f'{_DPKG}/info/{name}.list') or ''
        if version and paths.intersection(files.splitlines()):
            return version
    if root.has(f'{_DPKG}/status'):
        return None
    result = run(['rpm', '--query', '--qf', _RPM_VERSION, '--file', path])
    versions = result.stdout.split()
    if result.status == 0 and len(versions) == 1:
        return versions[0]
    if result.status == NOT_FOUND or (result.status and not result.stderr):
        return None
    raise Unreadable(f'rpm named no single package ({result.complaint})')


def _installed_kernels(in_pod: bool) -> List[Json]:
    # A pod has files of its own. It sees those of the host through PID 1.
    root = Root('/proc/1/root') if in_pod else HOST
    if in_pod and root.identity('/') in (None, HOST.identity('/')):
        raise Unreadable("the pod does not see the host's files")
    releases = [
        release
        for release in root.names('/lib/modules') or ()
        if any(root.status(path.format(release)) for path in _KERNEL_IMAGES)
    ]
    versions = {
        re.sub('^linux-image-(unsigned-)?|-unsigned$', '', name): version
        for name, version in _debian_packages(root, 'linux-image-').items()
    }
    return [
        {'release': release, 'package_version': versions.get(release)}
        for release in releases
        if versions.get(release) != ''
    ]


def _debian_packages(root: Root, prefix: str) -> Dict[str, str]:
    """Return versions by name. One that is not fully installed is empty."""
    found = {}
    for stanza in (root.text(f'{_DPKG}/status') or '').split('\n\n'):
        if stanza.startswith(f'Package: {prefix}'):
            fields = dict(re.findall(r'(?m)^(\w+): (.*)', stanza))
            state = fields['Status'].split()[-1]
            if state not in ('config-files', 'not-installed'):
                version = fields['Version'] if state in _USABLE else ''
                found[fields['Package']] = version
    return found


def _live_patches() -> List[str]:
    return [
        name
        for name in HOST.names(_LIVE_PATCHES) or ()
        if (HOST.text(f'{_LIVE_PATCHES}/{name}/enabled') or '').strip() == '1'
    ]
