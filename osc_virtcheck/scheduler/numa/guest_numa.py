"""The NUMA nodes that a flavor and an image give a guest."""

import dataclasses
import itertools
from typing import Literal, TypeAlias

from oslo_utils import strutils

from osc_virtcheck.scheduler.request import admission, pinning
from osc_virtcheck.scheduler.request.settings import (
    Refused,
    Settings,
    image_key,
    integer,
)

# A number is in KiB.
PageSize: TypeAlias = int | Literal['small', 'large', 'any'] | None


@dataclasses.dataclass(frozen=True)
class Cell:
    """One NUMA node of the guest."""

    shared_cpus: int
    pinned_cpus: int
    memory_mib: int


@dataclasses.dataclass(frozen=True)
class Topology:
    cells: tuple[Cell, ...]
    page_size: PageSize
    policies: pinning.Pinning


def build_topology(settings: Settings) -> Topology | None:
    """Return None for a guest that floats over the whole host."""
    policies = admission.check_topology(settings)
    page_size = _page_size(settings)
    ours, theirs = settings.pair('hw:numa_nodes')
    nodes = int(ours or theirs or 0)
    if not (nodes or page_size or policies.is_pinned or settings.pmem_labels):
        return None
    pinned = pinning.pinned_cpus(settings, policies)
    cells = tuple(
        Cell(len(cpus - pinned), len(cpus & pinned), memory_mib)
        for cpus, memory_mib in _layout(settings, nodes or 1)
    )
    return Topology(cells, page_size, policies)


def _page_size(settings: Settings) -> PageSize:
    ours, theirs = settings.pair('hw:mem_page_size')
    match text := theirs or ours:
        case 'small' | 'large' | 'any':
            return text
    if not text:
        return None
    if text.isdigit():
        return int(text) or None
    try:
        size = strutils.string_to_bytes(text, return_int=True)
    except (ValueError, OverflowError):
        raise Refused(f"hw:mem_page_size is '{text}', not a size") from None
    return int(size) // 1024 or None


def _layout(settings: Settings, nodes: int) -> list[tuple[set[int], int]]:
    """Return the CPUs and the memory of each node."""
    vcpus, ram_mib = settings.flavor.vcpus, settings.flavor.ram_mib
    masks = _numbered(settings, 'hw:numa_cpus')
    sizes = _numbered(settings, 'hw:numa_mem')
    if not (masks or sizes):
        each = vcpus // nodes
        return [
            (set(range(node * each, (node + 1) * each)), ram_mib // nodes)
            for node in range(nodes)
        ]
    if not len(masks) == len(sizes) == nodes:
        raise Refused(
            'hw:numa_cpus.N and hw:numa_mem.N have to be set for each NUMA '
            f'node from 0 to {nodes - 1}, and for no other'
        )
    cpus = [
        pinning.expand(f'hw:numa_cpus.{node}', mask)
        for node, mask in enumerate(masks)
    ]
    if sorted(itertools.chain(*cpus)) != list(range(vcpus)):
        raise Refused(
            f'hw:numa_cpus.N has to name each of the CPUs 0 to {vcpus - 1} '
            'once'
        )
    memory = [size for size in map(integer, sizes) if size is not None]
    if len(memory) != nodes or sum(memory) != ram_mib:
        raise Refused(f'hw:numa_mem.N has to add up to {ram_mib:,} MiB')
    return list(zip(cpus, memory, strict=True))


def _numbered(settings: Settings, key: str) -> list[str]:
    """Return the values of ``key.0``, ``key.1`` and on, up to a gap."""
    ours: list[str] = []
    theirs: list[str] = []
    for found, source, name in (
        (ours, settings.specs, key),
        (theirs, settings.properties, image_key(key)),
    ):
        while (value := source.get(f'{name}.{len(found)}')) is not None:
            found.append(value)
    if ours and theirs:
        raise Refused(f'the flavor and the image cannot both set {key}.N')
    return ours or theirs
