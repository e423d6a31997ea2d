"""Changes the small cloud into facts that are odd, but that still open."""

import collections
import contextlib
import datetime
import functools
import random
import struct
from collections.abc import Iterator
from typing import Any

import msgspec

from osc_virtcheck.model.base import NOT_ASKED, Failure
from osc_virtcheck.model.snapshot import Snapshot
from tools.fuzz import cloud

# One change: which field, in which of the records that have it, and to what.
_STEP = struct.Struct('<HBH')
_MAX_STEPS = 24

_Path = tuple[str | int, ...]

_NUMBERS = (0, 1, 2, -1, 7, 2**31 - 1, -(2**31), 2**63 - 1, 10**400)
_FLOATS = (0.0, -1.0, 5e-324, 0.001, 3.4e38, 1.7e308, -1.7e308)
_TIMES = ('0001-01-01T00:00:00+23:59', '9999-12-31T23:59:59-23:59')
_TEXTS = (
    *('', ' ', '0', '1', '-1', '3', '1.5', 'nan', 'inf', '1e999', '9' * 5000),
    *('\xb2', '\u0663', '\0', '{', '%s', '(', 'true', 'required', 'forbidden'),
    *('dedicated', 'mixed', 'isolate', 'large', '1GB', '0-99999999999', '^0'),
    *('>= 1', '= x', '<or>', '<in>', '<all-in> a', 's==', '>=1.x', 'a:1'),
    *('2147483647', 'aarch64', 'affinity', 'qemu', 'host-passthrough'),
)
_KEYS = """
    VCPU PCPU MEMORY_MB DISK_GB VGPU CUSTOM_X accel:device_profile
    aggregate_instance_extra_specs:a availability_zone capabilities:vcpus_total
    capabilities:cpu_info:features capabilities:hypervisor_version
    filter_tenant_id group_policy hw:cpu_dedicated_mask hw:cpu_policy
    hw:cpu_realtime hw:cpu_realtime_mask hw:cpu_thread_policy
    hw:emulator_threads_policy hw:maxphysaddr_bits hw:mem_encryption
    hw:mem_page_size hw:numa_nodes hw:pmem hw:tpm_version hw_architecture
    hw_cpu_policy hw_emulation_architecture hw_machine_type hw_mem_page_size
    hw_numa_nodes img_hv_requested_version img_hv_type pci_passthrough:alias
    resources:VCPU resources:PCPU resources:DISK_GB resources1:VGPU
    resources2:VGPU trait:HW_CPU_X86_AVX trait1:CUSTOM_X virtcheck_shared_disk
""".split()
_FREE_FORM = ('.extra_specs', '.properties', '.metadata')
_FAILURE = Failure('it failed')
_DECODER = msgspec.json.Decoder(Snapshot)


def apply(data: bytes) -> Snapshot:
    """Make the changes that the bytes stand for, but for those refused."""
    facts = cloud.small()
    fields = _fields()
    for field, record, choice in map(_STEP.unpack, _steps(data)):
        paths, peers = fields[field % len(fields)]
        # An earlier change may have taken the path away.
        with contextlib.suppress(
            LookupError, AttributeError, TypeError, ValueError
        ):
            path = paths[record % len(paths)]
            changed = _changed(facts, path, peers, choice)
            with contextlib.suppress(msgspec.ValidationError):
                facts = _DECODER.decode(msgspec.json.encode(changed))
    return facts


def vary(data: bytes, noise: random.Random) -> bytes:
    """Keep some changes and add more. A run is too slow to try just one."""
    steps = [step for step in _steps(data) if noise.random() < 0.6]
    count = noise.randint(1, _MAX_STEPS)
    steps += [noise.randbytes(_STEP.size) for _ in range(count)]
    return b''.join(steps[-_MAX_STEPS:])


def _steps(data: bytes) -> list[bytes]:
    ends = range(_STEP.size, len(data) + 1, _STEP.size)
    return [data[end - _STEP.size : end] for end in ends]


@functools.cache
def _fields() -> list[tuple[list[_Path], list[Any]]]:
    """Return where each field occurs, and the values that it has there."""
    found = collections.defaultdict(list)
    for name, path, value in _walk(cloud.small(), 'Snapshot', ()):
        found[name].append((path, value))
    return [
        ([path for path, _ in places], [value for _, value in places])
        for name, places in found.items()
        # These take many more kinds of value than the others.
        for _ in range(20 if name.endswith(_FREE_FORM) else 1)
    ]


def _walk(
    value: Any, name: str, path: _Path
) -> Iterator[tuple[str, _Path, Any]]:
    if path:
        yield name, path, value
    if isinstance(value, msgspec.Struct):
        for field in value.__struct_fields__:
            label = f'{type(value).__name__}.{field}'
            if label in ('Setting.value', 'Listing.items'):
                label = f'{name}.{field}'
            yield from _walk(getattr(value, field), label, (*path, field))
    elif isinstance(value, tuple | dict):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from _walk(value[key], f'{name}[]', (*path, key))


def _changed(value: Any, path: _Path, peers: list[Any], choice: int) -> Any:
    if not path:
        return _odd(value, peers, choice)
    key: Any = path[0]
    if isinstance(value, msgspec.Struct):
        new = _changed(getattr(value, key), path[1:], peers, choice)
        return msgspec.structs.replace(value, **{key: new})
    new = _changed(value[key], path[1:], peers, choice)
    if isinstance(value, dict):
        return {**value, key: new}
    return (*value[:key], new, *value[key + 1 :])


def _odd(value: Any, peers: list[Any], choice: int) -> Any:
    choice, kind = divmod(choice, 8)
    options: tuple[Any, ...]
    if kind == 0:
        options = (None, _FAILURE, NOT_ASKED)
    elif kind == 1 or isinstance(value, msgspec.Struct):
        options = tuple(peers)
    elif isinstance(value, bool):
        options = (not value,)
    elif isinstance(value, int):
        options = _NUMBERS
    elif isinstance(value, float):
        options = _FLOATS
    elif isinstance(value, datetime.datetime):
        options = _TIMES
    elif isinstance(value, tuple | frozenset):
        items = tuple(value) if isinstance(value, tuple) else sorted(value)
        options = ((), items[1:], items[:-1], items[::-1], items * 2)
    elif isinstance(value, dict):
        choice, key = divmod(choice, len(_KEYS))
        entries = _NUMBERS if kind == 2 else _TEXTS
        options = ({}, *({**value, _KEYS[key]: each} for each in entries))
    elif kind == 2:
        options = _ids()
    else:
        options = _TEXTS if value is not None else (*_TEXTS, *_NUMBERS)
    return options[choice % len(options)]


@functools.cache
def _ids() -> tuple[str, ...]:
    """Return every ID, with which to make duplicates, strays and cycles."""
    return tuple(
        sorted(
            {
                value
                for name, _, value in _walk(cloud.small(), 'Snapshot', ())
                if name.endswith(('.id', '.uuid')) and isinstance(value, str)
            }
        )
    )
