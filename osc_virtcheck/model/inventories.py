"""What each host can draw on: its own resources, and pools that it shares."""

import collections
import dataclasses
from collections.abc import Iterable, Mapping, Sequence

from osc_virtcheck.model.base import Fact, Failure, Unknown, known
from osc_virtcheck.model.nodes import Host
from osc_virtcheck.model.providers import Provider, SharingProvider, Tree

DISK = 'DISK_GB'

# The hosts of one pool report its size at different times.
SIZE_TOLERANCE = 0.02


@dataclasses.dataclass(frozen=True)
class Supply:
    """An amount of one resource class. A figure that is not known is None."""

    resource_class: str
    capacity: int | None = None
    used: int | None = None
    total: int | None = None
    reserved: int | None = None
    ratio: float | None = None
    # Set if other hosts draw on the same supply.
    pool: str | None = None
    remark: str | None = None

    @property
    def free(self) -> int | None:
        if self.capacity is None or self.used is None:
            return None
        return self.capacity - self.used


@dataclasses.dataclass(frozen=True)
class HostSupplies:
    host: Host
    supplies: tuple[Supply, ...] = ()
    # Why Placement's figures are missing, if they could not be read.
    failure: Failure | None = None

    def of_class(self, resource_class: str) -> list[Supply]:
        return [s for s in self.supplies if s.resource_class == resource_class]


@dataclasses.dataclass(frozen=True)
class DiskPool:
    """Hosts that each report the whole of one disk pool as their own."""

    name: str
    host_ids: frozenset[str]
    may_lack_hosts: bool = False


def add(supplies: Sequence[Supply]) -> Supply:
    """Return the sum of supplies of one class."""
    if len(supplies) == 1:
        return supplies[0]
    ratios = {supply.ratio for supply in supplies}
    return Supply(
        supplies[0].resource_class,
        capacity=total(supply.capacity for supply in supplies),
        used=total(supply.used for supply in supplies),
        total=total(supply.total for supply in supplies),
        reserved=total(supply.reserved for supply in supplies),
        ratio=ratios.pop() if len(ratios) == 1 else None,
    )


def total(figures: Iterable[int | None]) -> int | None:
    """Return a sum, which is not known if any part of it is not."""
    result = 0
    for figure in figures:
        if figure is None:
            return None
        result += figure
    return result


def of_hosts(
    hosts: Sequence[Host],
    trees: Mapping[str, Fact[Tree]],
    sharing: Sequence[SharingProvider] = (),
    pools: Sequence[DiskPool] = (),
) -> dict[str, HostSupplies]:
    """Return the supplies of each host, by ID. Pools need all their hosts."""
    shared_uuids = {lender.provider.uuid for lender in sharing}
    found = {h.id: _own(h, trees[h.id], shared_uuids) for h in hosts}
    for pool in pools:
        found.update(_pooled(pool, [found[key] for key in pool.host_ids]))
    for lender in sharing:
        provider = lender.provider
        lent = tuple(
            dataclasses.replace(supply, pool=provider.name)
            for supply in _of_provider(provider)
        )
        for key in found.keys() & {
            provider.root_uuid,
            *lender.served_root_uuids,
        }:
            supplies = found[key].supplies + lent
            found[key] = dataclasses.replace(found[key], supplies=supplies)
    return found


def _own(host: Host, tree: Fact[Tree], shared_uuids: set[str]) -> HostSupplies:
    if isinstance(tree, Failure):
        return HostSupplies(host, _from_nova(host), tree)
    if isinstance(tree, Unknown):
        return HostSupplies(host)
    by_class = collections.defaultdict(list)
    for provider in tree:
        if provider.uuid not in shared_uuids:
            for supply in _of_provider(provider):
                by_class[supply.resource_class].append(supply)
    return HostSupplies(host, tuple(map(add, by_class.values())))


def _from_nova(host: Host) -> tuple[Supply, ...]:
    """Return the totals alone: Nova's usage includes what is reserved."""
    totals = {
        'VCPU': host.vcpus,
        'MEMORY_MB': host.memory_mib,
        DISK: host.disk_gib,
    }
    return tuple(Supply(name, total=n) for name, n in totals.items() if n)


def _of_provider(provider: Provider) -> list[Supply]:
    inventories = {
        i.resource_class: i for i in known(provider.inventories) or ()
    }
    supplies = []
    for usage in known(provider.usages) or ():
        inventory = inventories.get(usage.resource_class)
        supplies.append(
            Supply(
                usage.resource_class,
                usage.capacity,
                usage.used,
                total=inventory.total if inventory else None,
                reserved=inventory.reserved if inventory else None,
                ratio=inventory.allocation_ratio if inventory else None,
            )
        )
    return supplies


def _pooled(
    pool: DiskPool, members: Sequence[HostSupplies]
) -> dict[str, HostSupplies]:
    """Give each member the pool's one disk in place of its own."""
    read = [m for m in members if m.of_class(DISK) and not m.failure]
    if not read:
        return {}
    # A host that is down reports the size that the pool once had.
    current = [member for member in read if member.host.is_up] or read
    disks = sorted(
        (member.of_class(DISK)[0] for member in current),
        key=lambda disk: (disk.capacity, disk.total or 0, disk.reserved or 0),
    )
    used = total(member.of_class(DISK)[0].used for member in read)
    remark = None
    if pool.may_lack_hosts or any(
        member.failure and not member.host.is_bare_metal for member in members
    ):
        used, remark = None, 'not all of its hosts were read'
    elif (disks[0].capacity or 0) < (disks[-1].capacity or 0) * (
        1 - SIZE_TOLERANCE
    ):
        remark = 'its hosts report different sizes, and the smallest counts'
    disk = dataclasses.replace(
        disks[0], used=used, pool=pool.name, remark=remark
    )
    return {
        member.host.id: dataclasses.replace(
            member,
            supplies=tuple(
                disk if supply.resource_class == DISK else supply
                for supply in member.supplies
            ),
        )
        for member in read
    }
