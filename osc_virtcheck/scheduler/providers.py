"""What one host's providers have left, as bins to pack requests into."""

import collections
import dataclasses
from collections.abc import Mapping, Sequence

from osc_virtcheck.model.base import Fact, Failure, known
from osc_virtcheck.model.inventories import DISK, HostSupplies
from osc_virtcheck.model.providers import (
    Inventory,
    Provider,
    SharingProvider,
    Tree,
)

# A provider's UUID or a declared pool's name, and a resource class.
Account = tuple[str, str]


@dataclasses.dataclass(frozen=True, eq=False)
class Bin:
    """One provider's inventory of one class."""

    provider: Provider
    inventory: Inventory
    traits: frozenset[str]
    # Negative over capacity.
    free: int
    # The same for the bins of all hosts that draw on one pool.
    account: Account
    pool: str | None = None

    def allows(self, amount: int) -> bool:
        """Whether one allocation can be of this size, were the bin empty."""
        limits = self.inventory
        return (
            limits.min_unit <= amount <= limits.max_unit
            and amount % limits.step_size == 0
        )


@dataclasses.dataclass(frozen=True, eq=False)
class Room:
    root_traits: frozenset[str]
    # By class, the host's own before those of pools.
    bins: Mapping[str, tuple[Bin, ...]]
    providers: tuple[Provider, ...]
    # The classes of which a pool's use could not be read.
    unread_classes: frozenset[str] = frozenset()

    def of_class(self, resource_class: str) -> tuple[Bin, ...]:
        return self.bins.get(resource_class, ())

    @property
    def has_pool(self) -> bool:
        return any(each.pool for bins in self.bins.values() for each in bins)


def of_host(
    tree: Tree,
    supplies: HostSupplies,
    sharing: Fact[Sequence[SharingProvider]],
) -> Room:
    """Return a host's room, from its providers read in full detail."""
    root = tree[0]
    lenders = {
        lender.provider.uuid: lender.provider
        for lender in known(sharing) or ()
        if root.uuid in lender.served_root_uuids
        or root.uuid == lender.provider.root_uuid
    }
    own = [provider for provider in tree if provider.uuid not in lenders]
    bins = [each for provider in own for each in _bins(provider)]
    unread = set()

    # The host's own disk comes first, or the declared pool in its place.
    disks = supplies.of_class(DISK)
    if not disks and isinstance(sharing, Failure):
        unread.add(DISK)
    if disks and (pool := disks[0].pool):
        free = disks[0].free
        for index, each in enumerate(bins):
            if each.inventory.resource_class != DISK:
                continue
            if free is None:
                unread.add(DISK)
            bins[index] = dataclasses.replace(
                each, free=free or 0, account=(pool, DISK), pool=pool
            )
    for lender in lenders.values():
        bins += _bins(lender, pool=lender.name)
        if known(lender.usages) is None:
            # Without its inventory, it could be the pool that Nova can use.
            unread.add(DISK)

    by_class = collections.defaultdict(list)
    for each in bins:
        by_class[each.inventory.resource_class].append(each)
    return Room(
        known(root.traits) or frozenset(),
        {name: tuple(found) for name, found in by_class.items()},
        (*own, *lenders.values()),
        frozenset(unread),
    )


def _bins(provider: Provider, pool: str | None = None) -> list[Bin]:
    used = {u.resource_class: u.used for u in known(provider.usages) or ()}
    return [
        Bin(
            provider,
            inventory,
            known(provider.traits) or frozenset(),
            inventory.capacity - used[inventory.resource_class],
            (provider.uuid, inventory.resource_class),
            pool,
        )
        for inventory in known(provider.inventories) or ()
        if inventory.resource_class in used
    ]
