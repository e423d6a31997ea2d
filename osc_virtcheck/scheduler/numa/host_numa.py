"""A host's NUMA nodes as nova-compute tracks them, rebuilt from a probe."""

import collections
import dataclasses
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from osc_virtcheck.model.deployment import NovaConfig
from osc_virtcheck.model.libvirt import Domain, GuestNode, NumaNode
from osc_virtcheck.model.probe import Probe
from osc_virtcheck.scheduler.numa.undecided import Undecided, given

# Nova reports no NUMA nodes on other architectures.
_ARCHITECTURES = ('aarch64', 'i686', 'ppc64', 'ppc64le', 'x86_64')


class Core(NamedTuple):
    # The siblings that are in either of Nova's CPU sets.
    threads: int
    # Those that a guest can still be pinned to.
    free: int


@dataclasses.dataclass(frozen=True)
class Cell:
    """One NUMA node of the host. Only guests with NUMA nodes count as use."""

    id: int
    socket: int | None
    memory_mib: int
    used_mib: int
    shared_cpus: int
    used_vcpus: int
    cores: tuple[Core, ...]
    # Without cpu_dedicated_set and cpu_shared_set, each CPU is in both.
    is_legacy: bool
    # Both are by the size of a page in KiB.
    pages: Mapping[int, int]
    free_pages: Mapping[int, int]

    @property
    def free_pcpus(self) -> int:
        return sum(core.free for core in self.cores)


class _CpuSets(NamedTuple):
    shared: frozenset[int]
    dedicated: frozenset[int]
    # ``cpu_shared_set``, even where ``vcpu_pin_set`` wins for the vCPUs.
    emulator: frozenset[int]


def _nodes(probe: Probe) -> tuple[NumaNode, ...]:
    capabilities = given(probe.capabilities, "libvirt's capabilities")
    found = given(capabilities.numa_nodes, "the host's NUMA nodes")
    if not found or not all(node.pages for node in found):
        raise Undecided("libvirt does not list the host's memory pages")
    return found


def cells(
    probe: Probe, domains: Sequence[Domain], *, for_pinning: bool
) -> list[Cell]:
    """Return the host's nodes, with what these domains hold as used."""
    capabilities = given(probe.capabilities, "libvirt's capabilities")
    if capabilities.architecture not in _ARCHITECTURES:
        return []
    found = _nodes(probe)
    config = given(probe.config, "Nova's options")
    online = frozenset[int]().union(*map(_cpus, found))
    sets = _cpu_sets(config, online)
    needed = sets.shared | sets.dedicated if for_pinning else sets.shared
    if offline := needed - online:
        raise Undecided(
            f"CPU {min(offline)} of Nova's CPU sets is offline, so libvirt "
            'does not show its NUMA node and its siblings'
        )
    reserved = {
        (each.node, each.size_kib): each.count
        for each in given(config.reserved_huge_pages.value, 'reserved pages')
    }
    guests: dict[int, list[tuple[Domain, GuestNode]]] = {
        node.id: [] for node in found
    }
    for domain in domains:
        for part in given(domain.numa_nodes, domain.name):
            if part.host_node not in guests:
                raise Undecided(
                    f'{domain.name} is bound to NUMA node {part.host_node}, '
                    'which the host does not have'
                )
            guests[part.host_node].append((domain, part))
    return [
        _cell(node, sets, reserved, guests[node.id], for_pinning)
        for node in found
    ]


def pinned_cpus(probe: Probe, domain: Domain) -> set[int]:
    """Return the CPUs that Nova keeps for this domain alone."""
    nodes = {node.id: _cpus(node) for node in _nodes(probe)}
    online = frozenset[int]().union(*nodes.values())
    sets = _cpu_sets(given(probe.config, "Nova's options"), online)
    return {
        cpu
        for part in given(domain.numa_nodes, domain.name)
        for cpu in _held(
            domain, part, sets, nodes.get(part.host_node, frozenset())
        )
    }


def _cpus(node: NumaNode) -> frozenset[int]:
    return frozenset[int]().union(*node.cores)


def _cpu_sets(config: NovaConfig, online: frozenset[int]) -> _CpuSets:
    old, shared, dedicated = (
        given(setting.value or frozenset[int](), "Nova's CPU sets")
        for setting in (
            config.vcpu_pin_set,
            config.cpu_shared_set,
            config.cpu_dedicated_set,
        )
    )
    if dedicated or (shared and not old):
        return _CpuSets(old or shared, dedicated, shared)
    return _CpuSets(old or online, old or online, shared)


def _cell(
    node: NumaNode,
    sets: _CpuSets,
    reserved: Mapping[tuple[int, int], int],
    guests: Sequence[tuple[Domain, GuestNode]],
    for_pinning: bool,
) -> Cell:
    cpus = _cpus(node)
    shared, dedicated = cpus & sets.shared, cpus & sets.dedicated
    used_kib: collections.Counter[int] = collections.Counter()
    used_vcpus = 0
    held: dict[int, Domain] = {}
    for domain, part in guests:
        used_kib[part.page_size_kib or min(node.pages)] += part.memory_kib
        used_vcpus += part.vcpus - len(_pins(domain, part, shared, dedicated))
        for cpu in _held(domain, part, sets, cpus):
            if held.setdefault(cpu, domain) is not domain:
                raise Undecided(
                    f'{held[cpu].name} and {domain.name} are both pinned to '
                    f'CPU {cpu}, so one of them may not be on this host'
                )
    cores = [
        own for core in node.cores if (own := core & (shared | dedicated))
    ]
    if for_pinning and shared == dedicated:
        _check_siblings(cores, held)
    return Cell(
        node.id,
        node.socket,
        memory_mib=node.memory_kib // 1024,
        used_mib=used_kib.total() // 1024,
        shared_cpus=len(shared),
        used_vcpus=used_vcpus,
        cores=tuple(
            Core(len(core), len((core & dedicated).difference(held)))
            for core in cores
        ),
        is_legacy=shared == dedicated,
        pages=node.pages,
        free_pages={
            size: total
            - used_kib[size] // size
            - reserved.get((node.id, size), 0)
            for size, total in node.pages.items()
        },
    )


def _held(
    domain: Domain, part: GuestNode, sets: _CpuSets, cpus: frozenset[int]
) -> list[int]:
    """Return which of a node's CPUs its vCPUs and its emulator hold."""
    dedicated = cpus & sets.dedicated
    pins = _pins(domain, part, cpus & sets.shared, dedicated)
    emulator = domain.emulator_pin
    if emulator in dedicated - {*pins} and {emulator} != sets.emulator:
        pins.append(emulator)
    return pins


def _pins(
    domain: Domain,
    part: GuestNode,
    shared: frozenset[int],
    dedicated: frozenset[int],
) -> list[int]:
    """Tell pinned vCPUs from those that float over a single shared CPU."""
    for cpu in part.pins:
        if (cpu in dedicated) == (shared == {cpu}):
            raise Undecided(
                f"{domain.name} is bound to CPU {cpu}, and Nova's CPU sets "
                'do not show whether it is pinned there'
            )
    return [cpu for cpu in part.pins if cpu in dedicated]


def _check_siblings(
    cores: Sequence[frozenset[int]], held: Mapping[int, Domain]
) -> None:
    """The thread policy isolate holds siblings that libvirt shows as free."""
    alone: dict[str, bool] = {}
    names = set()
    for core in cores:
        owners = [held[cpu].name for cpu in core if cpu in held]
        for name in owners:
            alone[name] = alone.get(name, True) and len(owners) == 1
        if len(owners) < len(core):
            names.update(owners)
    if doubtful := sorted(name for name in names if alone[name]):
        raise Undecided(
            f'libvirt does not show whether {doubtful[0]} also holds the '
            'siblings of its CPUs, as it may without cpu_dedicated_set'
        )
