"""Reads what the kernel shows in /proc, /sys and /dev."""

import os
import re
import stat
from typing import Dict, List, Optional

from . import values
from .files import HOST, Root, is_root
from .outcome import Json, Unreadable, attempt

_MODULES = ('kvm', 'kvm_intel', 'kvm_amd', 'kvm_hv', 'kvm_pr', 'vhost_net')
_IOMMU_TABLES = ('DMAR', 'IVRS', 'IORT')
_NODES = '/sys/devices/system/node'


def report() -> Json:
    system = os.uname()
    return {
        'type': 'machine',
        'hostname': system.nodename,
        'architecture': system.machine,
        'kernel_version': system.release,
        'probed_as_root': is_root(),
        'processor': attempt(_processor),
        'online_cpus': attempt(_online_cpus),
        'iommu': attempt(_iommu),
        'huge_pages': attempt(_huge_pages),
        **modules_report(),
    }


def modules_report() -> Json:
    """Return the facts that change when the kernel loads a module."""
    return {
        'modules': attempt(_modules),
        'nesting': attempt(_nesting),
        'dev_kvm': attempt(_device, '/dev/kvm'),
        'dev_vhost_net': attempt(_device, '/dev/vhost-net'),
    }


def uptime_s() -> float:
    return float(HOST.required_text('/proc/uptime').split()[0])


def parse_cpuinfo(text: str) -> Json:
    """Reduce /proc/cpuinfo, whose keys differ with the architecture."""
    fields: Dict[str, str] = {}
    count = 0
    for line in text.splitlines():
        key, _, value = (part.strip() for part in line.partition(':'))
        fields.setdefault(key, value)
        # s390x has "processor 0: ..." where the others have "processor : 0".
        count += bool(re.fullmatch(r'processor( \d+)?', key))
    if not count:
        raise Unreadable('/proc/cpuinfo lists no processor')

    def first(*keys: str) -> Optional[str]:
        return next((fields[key] for key in keys if key in fields), None)

    flags = first('flags', 'Features', 'features')
    return {
        'type': 'processor',
        'count': count,
        'vendor': first('vendor_id'),
        'model': first('model name', 'cpu'),
        'flags': None if flags is None else flags.split(),
        'platform': first('platform'),
    }


def _processor() -> Json:
    return parse_cpuinfo(HOST.required_text('/proc/cpuinfo'))


def _online_cpus() -> List[int]:
    return (
        values.cpu_set(HOST.required_text('/sys/devices/system/cpu/online'))
        or []
    )


def _modules() -> List[str]:
    # Unlike /proc/modules, this also lists code that is built in.
    return [name for name in _names('/sys/module') if name in _MODULES]


def _nesting() -> Optional[Json]:
    # The parameter of plain kvm, on s390x, comes last.
    for module in sorted(_modules(), reverse=True):
        value = HOST.text(f'/sys/module/{module}/parameters/nested')
        if value is not None:
            enabled = value.strip() in ('Y', '1')
            return {'type': 'nesting', 'module': module, 'enabled': enabled}
    return None


def dev_kvm_in_container(root: Root) -> Optional[Json]:
    """Return /dev/kvm, with the users and groups of libvirt's container."""
    return _device('/dev/kvm', root)


def _device(path: str, container: Optional[Root] = None) -> Optional[Json]:
    status = (container or HOST).status(path)
    if status is None:
        return None
    return {
        'type': 'device-node',
        'is_character_device': stat.S_ISCHR(status.st_mode),
        'mode': stat.S_IMODE(status.st_mode),
        'uid': status.st_uid,
        'gid': status.st_gid,
        'group_uids': attempt(_group_uids, path, status, container),
        'is_in_container': container is not None,
    }


def _group_uids(
    path: str, status: os.stat_result, container: Optional[Root]
) -> List[int]:
    """Return the users to whom a device's group bits apply."""
    root = container or HOST
    # With an ACL, those bits are the most that any of its entries grants.
    if not status.st_mode & stat.S_IRWXG:
        return []
    if root.has_acl(path):
        raise Unreadable(f'{path} has an ACL')
    gid = str(status.st_gid)
    users = re.findall(
        r'(?m)^([^:\n]+):[^:]*:(\d+):(\d+):', root.required_text('/etc/passwd')
    )
    lists = re.findall(
        rf'(?m)^[^:\n]+:[^:]*:{gid}:(.*)', root.required_text('/etc/group')
    )
    members = set(re.findall(r'[^,\s]+', ','.join(lists)))
    # A host can have more users and groups in a directory, such as LDAP.
    if container is None and (
        not lists or members.difference(name for name, _, _ in users)
    ):
        raise Unreadable(f'the group of {path} is not in the local files')
    return [
        int(uid)
        for name, uid, own_gid in users
        if own_gid == gid or name in members
    ]


def _iommu() -> Json:
    # A kernel built without IOMMU support has no such directory.
    supported = 'iommu_groups' in _names('/sys/kernel')
    groups = _names('/sys/kernel/iommu_groups') if supported else []
    return {
        'type': 'iommu',
        'group_count': len(groups),
        'acpi_tables': attempt(_iommu_tables),
    }


def _iommu_tables() -> List[str]:
    tables = HOST.names('/sys/firmware/acpi/tables') or ()
    return [name for name in tables if name in _IOMMU_TABLES]


def _huge_pages() -> List[Json]:
    directories = {
        int(name[4:]): f'{_NODES}/{name}/hugepages'
        for name in HOST.names(_NODES) or ()
        if re.fullmatch(r'node\d+', name)
    }
    # A kernel built without NUMA has only the totals.
    directories = directories or {0: '/sys/kernel/mm/hugepages'}
    return [
        {
            'node': node,
            'size_kib': int(re.sub(r'\D', '', pool)),
            'total': _number(f'{directory}/{pool}/nr_hugepages'),
            'free': _number(f'{directory}/{pool}/free_hugepages'),
        }
        for node, directory in sorted(directories.items())
        for pool in HOST.names(directory) or ()
    ]


def _number(path: str) -> int:
    return int(HOST.required_text(path))


def _names(path: str) -> List[str]:
    names = HOST.names(path)
    if names is None:
        raise Unreadable(f'{path} is missing')
    return names
