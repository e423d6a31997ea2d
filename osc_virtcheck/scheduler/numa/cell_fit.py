"""Whether one NUMA node of a guest fits on one NUMA node of a host."""

import dataclasses
import math
from collections.abc import Iterator
from typing import NamedTuple

from osc_virtcheck import wording
from osc_virtcheck.scheduler.numa import guest_numa
from osc_virtcheck.scheduler.numa.guest_numa import PageSize
from osc_virtcheck.scheduler.numa.host_numa import Cell, Core
from osc_virtcheck.scheduler.numa.undecided import Undecided
from osc_virtcheck.scheduler.request.pinning import Pinning

NUMA = 'NUMA'
PINNING = 'pinning'
HUGE_PAGES = 'huge pages'

_MOVE_GUESTS = 'Move guests with NUMA nodes off the host, or ask for less.'
_FREE_CPUS = (
    'Move pinned guests off the host, or add CPUs to [compute] '
    'cpu_dedicated_set.'
)
_OTHER_THREADS = 'Use another host, or set hw:cpu_thread_policy=prefer.'
_ADD_PAGES = (
    'Move guests with huge pages off the host, or allocate more and restart '
    'nova-compute.'
)


class Ratios(NamedTuple):
    cpu: float
    ram: float


NO_LIMITS = Ratios(math.inf, math.inf)


class Unit(NamedTuple):
    # Singular. None for memory, which is counted in MiB.
    noun: str | None
    qualifier: str = ''

    def amount(self, number: int) -> str:
        if self.noun is None:
            return f'{wording.size(mib=number)} of memory{self.qualifier}'
        return wording.count(number, self.noun) + self.qualifier

    def figure(self, number: int) -> str:
        return f'{number:,}' if self.noun else wording.size(mib=number)

    @property
    def plural(self) -> str:
        return (f'{self.noun}s' if self.noun else 'memory') + self.qualifier


class Miss(NamedTuple):
    """What a host node has too little of."""

    limited_by: str
    unit: Unit
    needed: int
    free: float
    remedy: str = _MOVE_GUESTS

    @property
    def nearness(self) -> float:
        return self.free / self.needed if self.needed else 0


def page_size(
    host: Cell, guest: guest_numa.Cell, asked: int | str
) -> int | Miss:
    """Return the largest of the allowed sizes that has enough free pages."""
    *huge, small = sorted(host.pages, reverse=True)
    by_name = {'small': [small], 'large': huge, 'any': [*huge, small]}
    sizes = [asked] if isinstance(asked, int) else by_name[asked]
    memory_kib = guest.memory_mib * 1024
    misses = []
    for size in sizes:
        if memory_kib % size:
            continue
        needed, free = memory_kib // size, host.free_pages.get(size, 0)
        if size in host.pages and needed <= free:
            return size
        if size == small:
            misses.append(_few_small_pages(guest, free * size))
        else:
            unit = Unit('page', f' of {_page_label(size)}')
            misses.append(Miss(HUGE_PAGES, unit, needed, free, _ADD_PAGES))
    none = Miss(
        HUGE_PAGES,
        Unit(None, ' in whole huge pages'),
        guest.memory_mib,
        0,
        'Use a page size that the host has, and give each NUMA node of the '
        'guest a multiple of it.',
    )
    return max(misses, key=lambda miss: miss.nearness, default=none)


def place(
    host: Cell,
    guest: guest_numa.Cell,
    size: PageSize,
    policies: Pinning,
    ratios: Ratios,
) -> Cell | Miss:
    """Return the host's node as it is with the guest's node on it."""
    small = min(host.pages)
    if size is not None:
        chosen = page_size(host, guest, size)
        if isinstance(chosen, Miss):
            return chosen
    else:
        chosen = small
        # Unpinned guests may overcommit memory, but each has to fit alone.
        pages = host.free_pages if policies.is_pinned else host.pages
        if guest.memory_mib * 1024 > pages[small] * small:
            return _few_small_pages(guest, pages[small] * small)
    if policies.policy != 'dedicated':
        for miss in _shared_limits(host, guest, ratios):
            if miss.needed > miss.free:
                return miss
    cores = host.cores
    if policies.is_pinned:
        pinned = _pin(host, guest.pinned_cpus, policies)
        if isinstance(pinned, Miss):
            return pinned
        cores = tuple(pinned)
    left = host.free_pages[chosen] - guest.memory_mib * 1024 // chosen
    return dataclasses.replace(
        host,
        used_mib=host.used_mib + guest.memory_mib,
        used_vcpus=host.used_vcpus + guest.shared_cpus,
        cores=cores,
        free_pages={**host.free_pages, chosen: left},
    )


def _page_label(size_kib: int) -> str:
    for unit, kib in (('GiB', 1 << 20), ('MiB', 1 << 10)):
        if size_kib % kib == 0:
            return f'{size_kib // kib} {unit}'
    return f'{size_kib} KiB'


def _few_small_pages(guest: guest_numa.Cell, free_kib: int) -> Miss:
    unit = Unit(None, ' outside huge pages')
    return Miss(NUMA, unit, guest.memory_mib, free_kib // 1024)


def _shared_limits(
    host: Cell, guest: guest_numa.Cell, ratios: Ratios
) -> Iterator[Miss]:
    yield Miss(
        NUMA,
        Unit('shared host CPU'),
        guest.shared_cpus,
        host.shared_cpus,
        'Put more CPUs of each NUMA node in [compute] cpu_shared_set.',
    )
    yield Miss(
        NUMA,
        Unit('vCPU', f' at an allocation ratio of {ratios.cpu:g}'),
        guest.shared_cpus,
        host.shared_cpus * ratios.cpu - host.used_vcpus,
    )
    yield Miss(
        NUMA,
        Unit(None, f' at an allocation ratio of {ratios.ram:g}'),
        guest.memory_mib,
        host.memory_mib * ratios.ram - host.used_mib,
    )


def _pin(host: Cell, count: int, policies: Pinning) -> list[Core] | Miss:
    emulator = int(policies.isolates_emulator)
    if count + emulator > host.free_pcpus:
        unit = Unit('dedicated CPU')
        return Miss(
            PINNING, unit, count + emulator, host.free_pcpus, _FREE_CPUS
        )
    cores = list(host.cores)
    if policies.thread_policy in (None, 'prefer') and (count or not emulator):
        # Any free CPU will do, so it does not matter which ones are taken.
        return _take(cores, count + emulator)
    if not count:
        raise Undecided(
            'the guest has a NUMA node with no pinned CPU, where a thread '
            'policy or an isolated emulator thread is not modelled'
        )
    if policies.thread_policy == 'isolate':
        return _take_whole_cores(host, count, emulator)
    # The policy require takes the same number of siblings from each core.
    most = 0
    for each in range(max(core.free for core in cores), 1, -1):
        offered = each * sum(core.free >= each for core in cores)
        if offered >= count:
            return _take(_take(cores, count, each), emulator)
        most = max(most, offered)
    unit = Unit('dedicated CPU', ' with a free sibling')
    return Miss(PINNING, unit, count, most, _OTHER_THREADS)


def _take(cores: list[Core], count: int, each: int = 0) -> list[Core]:
    """Take CPUs in order: ``each`` from a core, or else all that it has."""
    left = []
    for core in cores:
        taken = min(count, each or core.free) if core.free >= each else 0
        count -= taken
        left.append(Core(core.threads, core.free - taken))
    return left


def _take_whole_cores(
    host: Cell, count: int, emulator: int
) -> list[Core] | Miss:
    cores = list(host.cores)
    widest = max(core.threads for core in cores)
    if widest > 1 and not host.is_legacy:
        unit = Unit('dedicated CPU', ' without hyperthreading')
        return Miss(PINNING, unit, count, 0, _OTHER_THREADS)
    whole = [at for at, core in enumerate(cores) if core.free == widest]
    taken = whole[:count]
    others = [at for at, c in enumerate(cores) if c.free and at not in taken]
    if len(taken) < count or len(others) < emulator:
        unit, needed = Unit('whole core'), count + emulator
        return Miss(PINNING, unit, needed, len(whole), _OTHER_THREADS)
    for at in taken + others[:emulator]:
        if cores[at].free < cores[at].threads:
            raise Undecided(
                'Nova may put the emulator thread beside a pinned CPU, and '
                'then fail to isolate it'
            )
        cores[at] = Core(cores[at].threads, 0)
    return cores
