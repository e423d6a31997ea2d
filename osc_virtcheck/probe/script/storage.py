"""Finds where nova-compute keeps guests' disks: in Ceph, or under a mount."""

import os
import re
from typing import Optional, Union

from . import mounts
from .files import HOST
from .mounts import Mount
from .nova import Nova
from .outcome import Json, Unreadable, not_collected

_FSID = re.compile(
    r'^[ \t]*fsid[ \t]*=[ \t]*"?([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})',
    re.I | re.M,
)
_LOCAL_TYPES = (
    *('bcachefs', 'btrfs', 'ext2', 'ext3', 'ext4', 'f2fs', 'jfs', 'overlay'),
    *('ramfs', 'reiserfs', 'tmpfs', 'xfs', 'zfs'),
)
_LOOPBACK = re.compile(r'localhost(\..*)?|127\..*|\[::1\]')
_BY_UUID = '/dev/disk/by-uuid'


def ceph_fsid(nova: Nova) -> Union[str, Json]:
    """Read only the file: ``ceph fsid`` would log in, and write its log."""
    config = nova.running_config()
    if nova.option('images_type') != 'rbd':
        return not_collected('[libvirt] images_type is not rbd')
    path = config.ceph_conf_path()
    if path is None:
        return not_collected('[libvirt] images_rbd_ceph_conf is not known')
    text = config.root.required_text(path)
    fsids = {match.group(1).lower() for match in _FSID.finditer(text)}
    if len(fsids) != 1:
        return not_collected(f'{path} does not give one fsid')
    return fsids.pop()


def instances_mount(nova: Nova) -> Json:
    config = nova.running_config()
    given = config.instances_path()
    if given is None:
        return not_collected('[DEFAULT] instances_path is not known')
    path = config.root.real_path(given)
    if path is None:
        raise Unreadable(f'{given} is missing')
    mount = mounts.find_mount(config.pid, path)
    if mount is None:
        raise Unreadable(f'no mount holds {given}')
    source = None
    if mount.type not in _LOCAL_TYPES:
        export = _export(mount)
        if export is None:
            return not_collected(
                f'the {mount.type} mount under instances_path does not show '
                'which hosts share it'
            )
        source = re.sub('/+', '/', export + mount.inner_path(path)).rstrip('/')
    return {'type': 'mount', 'file_system': mount.type, 'source': source}


def _export(mount: Mount) -> Optional[str]:
    """Name what is mounted, in the same way on every host."""
    if mount.type in ('gfs2', 'ocfs2'):
        return _by_uuid(mount.device)
    if mount.type == 'ceph':
        return _cephfs(mount)
    if mount.type in ('gpfs', 'lustre'):
        return f'{mount.type}:{mount.source}'
    if mount.type in ('nfs', 'nfs4', 'fuse.glusterfs'):
        match = re.fullmatch(r'(\[.*?\]|[^:]+):(.*)', mount.source)
    elif mount.type in ('cifs', 'smb3'):
        match = re.fullmatch(r'//(?:.*@)?([^/]+)(/.*)', mount.source)
    else:
        return None
    if match is None or _LOOPBACK.fullmatch(match.group(1)):
        return None
    return f'{match.group(1).lower()}:/{match.group(2)}'


def _cephfs(mount: Mount) -> Optional[str]:
    """The source is ``user@fsid.name=/path``, or ``monitors:/path``."""
    match = re.fullmatch(r'[^@]*@([0-9a-f-]{36}\.[^=]+)=(.*)', mount.source)
    if match:
        return f'{match.group(1)}:{match.group(2)}'
    monitors, _, path = mount.source.partition(':/')
    if not monitors or '@' in monitors:
        return None
    options = (option.partition('=') for option in mount.options)
    names = [value for key, _, value in options if key == 'mds_namespace']
    return ','.join([*sorted(monitors.split(',')), *names]) + f':/{path}'


def _by_uuid(device: str) -> Optional[str]:
    """Each host has a name of its own for a shared block device."""
    name = os.path.basename(HOST.link(f'/sys/dev/block/{device}') or '')
    for uuid in HOST.names(_BY_UUID) or ():
        target = HOST.link(f'{_BY_UUID}/{uuid}')
        if target and os.path.basename(target) == name:
            return f'UUID={uuid}:/'
    return None
