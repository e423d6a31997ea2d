"""Tells whether this host has a device that ``[pci] device_spec`` lists.

Many clouds give all hosts one list, whether or not they have the devices.
"""

import json
import os
import re
from typing import List, Union

from .files import HOST
from .options import DEVICE_SPEC, Options
from .outcome import Json, Unreadable

_DEVICES = '/sys/bus/pci/devices'
_ADDRESS_FIELDS = ('domain', 'bus', 'slot', 'function')


def has_listed_device(options: Options) -> bool:
    option = DEVICE_SPEC._replace(convert=_specs, combine=list)
    lines = options.setting(option)['value']
    if not isinstance(lines, list):
        raise Unreadable(lines['reason'])
    try:
        return any(_is_present(spec) for line in lines for spec in line)
    except (AttributeError, TypeError, ValueError, re.error):
        raise Unreadable('[pci] device_spec has a malformed value') from None


def _specs(text: str) -> List[Json]:
    value = json.loads(text or '[]')
    return value if isinstance(value, list) else [value]


def _is_present(spec: Json) -> bool:
    if spec.get('devname'):
        return HOST.has(f'/sys/class/net/{spec["devname"]}/device')
    return any(_matches(spec, name) for name in HOST.names(_DEVICES) or ())


def _matches(spec: Json, address: str) -> bool:
    path = f'{_DEVICES}/{address}'
    for key, file in (('vendor_id', 'vendor'), ('product_id', 'device')):
        number = HOST.text(f'{path}/{file}') or ''
        if not _is_number(spec.get(key, '*'), number):
            return False
    # The address of a physical function also lists its virtual functions.
    parent = os.path.basename(HOST.link(f'{path}/physfn') or address)
    wanted = spec.get('address') or '*'
    return _has_address(wanted, address) or _has_address(wanted, parent)


def _has_address(wanted: Union[str, Json], address: str) -> bool:
    fields = re.split('[:.]', address)
    if isinstance(wanted, dict):
        patterns = (wanted.get(name, '.*') for name in _ADDRESS_FIELDS)
        return all(map(re.match, patterns, fields))
    # The domain, or the domain and the bus, may be left out.
    slot, _, function = wanted.partition('.')
    globs = ['*', '*', *slot.split(':'), function][-4:]
    return all(map(_is_number, globs, fields))


def _is_number(wanted: str, number: str) -> bool:
    return wanted.strip() in ('', '*') or int(wanted, 16) == int(number, 16)
