"""Finds the devices of this host that ``[pci] device_spec`` lists.

Many clouds give all hosts one list, whether or not they have the devices.
"""

import contextlib
import json
import os
import re
from typing import Iterator, List, Optional, Tuple, Union

from .files import HOST
from .options import DEVICE_SPEC, Options
from .outcome import Json, Unreadable

_DEVICES = '/sys/bus/pci/devices'
_ADDRESS_FIELDS = ('domain', 'bus', 'slot', 'function')
# No other tag leaves the host, and these only as true or false.
_TAGS = ('live_migratable', 'one_time_use', 'remote_managed')
_TRUE = ('1', 't', 'true', 'on', 'y', 'yes')


def has_listed_device(options: Options) -> bool:
    with _specs(options) as specs:
        names = filter(None, (spec.get('devname') for spec in specs))
        return any(
            HOST.has(f'/sys/class/net/{name}/device') for name in names
        ) or any(_listed(specs))


def listed_devices(options: Options) -> List[Json]:
    with _specs(options) as specs:
        return [
            {**device, **_details(device), **_tags(spec)}
            for device, spec in _listed(specs)
        ]


@contextlib.contextmanager
def _specs(options: Options) -> Iterator[List[Json]]:
    """Give the entries of the option, and explain one that is malformed."""
    option = DEVICE_SPEC._replace(convert=_entries, combine=list)
    lines = options.setting(option)['value']
    if not isinstance(lines, list):
        raise Unreadable(lines['reason'])
    try:
        yield [spec for line in lines for spec in line]
    except (AttributeError, TypeError, ValueError, re.error):
        raise Unreadable('[pci] device_spec has a malformed value') from None


def _entries(text: str) -> List[Json]:
    value = json.loads(text or '[]')
    return value if isinstance(value, list) else [value]


def _listed(specs: List[Json]) -> Iterator[Tuple[Json, Json]]:
    """Yield each listed device, with the first entry that lists it."""
    if not specs:
        return
    addresses = [_address(spec) for spec in specs]
    for address in HOST.names(_DEVICES) or ():
        device = {
            'address': address,
            'vendor_id': _attribute(address, 'vendor')[2:],
            'product_id': _attribute(address, 'device')[2:],
            'parent': _target(f'{_DEVICES}/{address}/physfn'),
        }
        for spec, wanted in zip(specs, addresses):
            if wanted and _has_ids(spec, device) and _is_at(wanted, device):
                yield device, spec
                break


def _address(spec: Json) -> Union[str, Json, None]:
    """Return None for an interface that is not a PCI device of this host."""
    if not spec.get('devname'):
        return spec.get('address') or '*'
    address = _target(f'/sys/class/net/{spec["devname"]}/device')
    return address if address and ':' in address else None


def _has_ids(spec: Json, device: Json) -> bool:
    return all(
        _is_number(spec.get(key, '*'), device[key])
        for key in ('vendor_id', 'product_id')
    )


def _is_at(wanted: Union[str, Json], device: Json) -> bool:
    """The exact address of a physical function lists its virtual ones too."""
    own, parent = (
        re.split('[:.]', device[key] or '') for key in ('address', 'parent')
    )
    if isinstance(wanted, dict):
        patterns = [wanted.get(name, '.*') for name in _ADDRESS_FIELDS]
        return all(map(re.match, patterns, own)) or patterns == parent
    # The domain, or the domain and the bus, may be left out.
    slot, _, function = wanted.partition('.')
    globs = ['*', '*', *slot.split(':'), function][-4:]
    if all(map(_is_number, globs, own)):
        return True
    is_exact = not any(map(_is_any, globs))
    return (
        is_exact
        and device['parent'] is not None
        and all(map(_is_number, globs, parent))
    )


def _is_any(wanted: str) -> bool:
    return wanted.strip() in ('', '*')


def _is_number(wanted: str, number: str) -> bool:
    return _is_any(wanted) or int(wanted, 16) == int(number, 16)


def _details(device: Json) -> Json:
    address = device['address']
    path = f'{_DEVICES}/{address}'
    vdpas = [n for n in HOST.names(path) or () if re.fullmatch(r'vdpa\d+', n)]
    names = HOST.names(f'{path}/net') or []
    for vdpa in vdpas:
        children = HOST.names(f'{path}/{vdpa}') or ()
        names += [name for name in children if name.startswith('vhost-vdpa')]
    if int(_attribute(address, 'sriov_totalvfs') or 0):
        device_type = 'type-PF'
    elif device['parent']:
        device_type = 'vdpa' if vdpas else 'type-VF'
    else:
        device_type = 'type-PCI'
    node = int(_attribute(address, 'numa_node') or -1)
    return {
        'device_type': device_type,
        'numa_node': None if node < 0 else node,
        'names': names,
    }


def _tags(spec: Json) -> Json:
    return {
        tag: str(spec[tag]).strip().lower() in _TRUE
        for tag in _TAGS
        if spec.get(tag) is not None
    }


def _attribute(address: str, name: str) -> str:
    return (HOST.text(f'{_DEVICES}/{address}/{name}') or '').strip()


def _target(path: str) -> Optional[str]:
    return os.path.basename(HOST.link(path) or '') or None
