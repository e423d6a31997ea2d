"""How many more servers a compute host would claim, booted one by one.

A claim covers NUMA nodes, pinned CPUs, huge pages and PCI devices. It applies
even if the scheduler's filters for these are off.
"""

import collections
import dataclasses
import itertools
from collections.abc import Iterator, Sequence

from osc_virtcheck.accel import service
from osc_virtcheck.model.base import Fact, Failure
from osc_virtcheck.model.libvirt import Domain
from osc_virtcheck.model.pci import PciAlias, PciDevice
from osc_virtcheck.model.probe import Probe
from osc_virtcheck.scheduler.numa import (
    cell_fit,
    claim_reasons,
    guest_numa,
    host_numa,
    pci,
    search,
)
from osc_virtcheck.scheduler.numa.claim_reasons import PCI_ALIAS, Stop
from osc_virtcheck.scheduler.numa.host_numa import Cell
from osc_virtcheck.scheduler.numa.undecided import Undecided, given
from osc_virtcheck.scheduler.request.settings import Settings


@dataclasses.dataclass(frozen=True)
class ClaimRequest:
    topology: guest_numa.Topology | None
    devices: tuple[pci.Request, ...]
    # The entries of Not Checked that ``count`` checks completely.
    checks: frozenset[str]


@dataclasses.dataclass(frozen=True)
class Claimed:
    """``reason`` and ``remedy`` are empty if nothing limits the count."""

    count: int
    limited_by: str | None = None
    reason: str = ''
    remedy: str = ''


@dataclasses.dataclass(frozen=True)
class _Host:
    cells: Sequence[Cell]
    listed: Sequence[PciDevice]
    free: Sequence[PciDevice]
    packs: bool


def build_request(
    settings: Settings, aliases: Sequence[PciAlias] | None
) -> ClaimRequest | None:
    """Return None if there is nothing to claim, or raise ``Refused``.

    With ``aliases`` of None, PCI devices are not checked.
    """
    topology = guest_numa.build_topology(settings)
    names_alias = pci.KEY in settings.specs
    if topology is None and not names_alias:
        return None
    devices = None
    if names_alias and aliases is not None:
        devices = pci.requests(settings, aliases)
    checks = {PCI_ALIAS} if devices else set()
    if topology:
        checks.add(cell_fit.NUMA)
        if set(settings.pair('hw:mem_page_size')) - {None, '', 'small', 'any'}:
            checks.add(cell_fit.HUGE_PAGES)
    return ClaimRequest(topology, devices or (), frozenset(checks))


def count(
    request: ClaimRequest,
    probe: Probe,
    *,
    at_most: int,
    cpu_allocation_ratio: float,
    ram_allocation_ratio: float,
) -> Fact[Claimed]:
    if not request.checks or at_most <= 0:
        return Claimed(at_most)
    ratios = cell_fit.Ratios(cpu_allocation_ratio, ram_allocation_ratio)
    try:
        domains = _domains(probe)
        host = _host(request, probe, domains)
        first, *others = (
            _boot_one_by_one(request, each, ratios, at_most)
            for each in _orders(request, host)
        )
        counts = sorted({each.count for each in (first, *others)})
        if len(counts) > 1:
            raise Undecided(
                f'{counts[0]} or {counts[-1]} fit, by the order in which Nova '
                'takes cores and devices, which the host does not show'
            )
        if first.count and request.topology:
            _check_wide_cores(request.topology, host)
        if first.count and request.devices:
            _check_unseen_holders(request, host, domains)
    except Undecided as error:
        return error.fact
    return first


def _domains(probe: Probe) -> Sequence[Domain]:
    listing = given(probe.domains, "the host's domains")
    if listing.errors:
        error = listing.errors[0]
        raise Undecided(Failure(f'domain {error.subject}: {error.reason}'))
    return listing.items


def _host(
    request: ClaimRequest, probe: Probe, domains: Sequence[Domain]
) -> _Host:
    config = given(probe.config, "Nova's options")
    if newer := service.newer_files(probe):
        raise Undecided(
            f'{newer[0]} changed after nova-compute started, so the service '
            'may run with other CPU sets and devices'
        )
    cells, packs = [], False
    if request.topology:
        cells = host_numa.cells(
            probe,
            [domain for domain in domains if domain.made_by_nova],
            for_pinning=request.topology.policies.is_pinned,
        )
        strategy = config.packing_host_numa_cells_allocation_strategy
        packs = given(strategy.value, strategy.name)
    # A guest that asks for no device avoids the nodes that have free ones.
    listed = given(config.pci_devices, "the host's PCI devices")
    holders = [d for d in domains if d.made_by_nova or d.is_active]
    return _Host(cells, listed, pci.free(listed, holders), packs)


def _orders(request: ClaimRequest, host: _Host) -> Iterator[_Host]:
    """Yield the host with its cores and devices in opposite orders.

    Nova's own order comes from hash tables. A count is trusted only if it is
    the same in each of these orders.
    """
    topology = request.topology
    cell_orders, device_orders = [host.cells], [host.free]
    if topology and topology.policies.thread_policy in ('require', 'isolate'):
        cell_orders = [
            [_sort_cores(cell, sign) for cell in host.cells]
            for sign in (1, -1)
        ]
    if request.devices and (topology or len(request.devices) > 1):
        device_orders = pci.orders(host.free)
    for cells, free in itertools.product(cell_orders, device_orders):
        yield dataclasses.replace(host, cells=cells, free=free)


def _check_wide_cores(guest: guest_numa.Topology, host: _Host) -> None:
    """With over two threads per core, another order can change the count."""
    if guest.policies.thread_policy != 'require':
        return
    for cell in host.cells:
        free = {core.free for core in cell.cores if core.free}
        if len(free) > 1 and max(free) > 2:
            raise Undecided(
                f'cores of NUMA node {cell.id} are partly free, and the host '
                'does not show in which order Nova takes them'
            )


def _sort_cores(cell: Cell, sign: int) -> Cell:
    cores = sorted(cell.cores, key=lambda core: sign * core.free)
    return dataclasses.replace(cell, cores=tuple(cores))


def _boot_one_by_one(
    request: ClaimRequest, host: _Host, ratios: cell_fit.Ratios, at_most: int
) -> Claimed:
    for booted in range(at_most):
        if request.topology:
            after = _boot_on_nodes(request, request.topology, host, ratios)
        else:
            after = _take_devices(request, host, None)
        if isinstance(after, Stop):
            return Claimed(booted, *after)
        host = after
    return Claimed(at_most)


def _boot_on_nodes(
    request: ClaimRequest,
    guest: guest_numa.Topology,
    host: _Host,
    ratios: cell_fit.Ratios,
) -> _Host | Stop:
    if len(host.cells) < len(guest.cells):
        return claim_reasons.few_nodes(guest, len(host.cells))
    rank: collections.Counter[int | None] = collections.Counter()
    for device in host.free:
        rank[device.numa_node] += -1 if request.devices else 1
    cells = search.sort_cells(
        host.cells, guest, packs=host.packs, device_rank=rank
    )
    attempt = search.Search(guest, ratios)
    stop = None
    for chosen in attempt.assignments(cells):
        after = _take_devices(request, host, _affinity(chosen, cells))
        if isinstance(after, _Host):
            claimed = {cell.id: cell for cell in attempt.claim(chosen)}
            return dataclasses.replace(
                after, cells=[claimed.get(c.id, c) for c in host.cells]
            )
        stop = after
    return stop or claim_reasons.full_nodes(guest, len(cells), attempt.misses)


def _affinity(chosen: Sequence[Cell], cells: Sequence[Cell]) -> pci.Affinity:
    sockets = {cell.socket for cell in chosen}
    # One node that spans sockets turns the policy socket off for the host.
    if any(cell.socket is None for cell in cells):
        sockets = set()
    return pci.Affinity(
        {cell.id for cell in chosen},
        {cell.id for cell in cells if cell.socket in sockets},
    )


def _take_devices(
    request: ClaimRequest, host: _Host, affinity: pci.Affinity | None
) -> _Host | Stop:
    left = pci.claim(request.devices, host.free, affinity)
    if isinstance(left, pci.Miss):
        return claim_reasons.few_devices(left, host.listed)
    return dataclasses.replace(host, free=left)


def _check_unseen_holders(
    request: ClaimRequest, host: _Host, domains: Sequence[Domain]
) -> None:
    """Raise ``Undecided`` if a device that looks free may not be."""
    for each in request.devices:
        if any(device.one_time_use for device in each.usable(host.free)):
            raise Undecided(
                f'devices of the alias {each.name} are for one use, and only '
                'Placement shows which of them wait to be cleaned'
            )
    for domain in domains:
        is_idle = domain.made_by_nova and not domain.is_active
        if is_idle and domain.is_suspended is not False:
            state = 'is' if domain.is_suspended else 'may be'
            raise Undecided(
                f'{domain.name} {state} suspended, and libvirt does not show '
                'the PCI devices that Nova keeps for such a server'
            )
