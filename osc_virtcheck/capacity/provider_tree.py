"""The resources of a compute node, from its own and sharing providers."""

import collections
import dataclasses
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence

import msgspec

from osc_virtcheck.capacity import writable
from osc_virtcheck.capacity.storage import sharing
from osc_virtcheck.capacity.storage.hosts import storage_by_node, used_gib
from osc_virtcheck.capacity.storage.record import Storage, possible_pools
from osc_virtcheck.capacity.writable import Writable
from osc_virtcheck.model.base import Failure, Unknown, known
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.pools import SIZE_TOLERANCE, PoolOptions
from osc_virtcheck.model.providers import DISK, Provider
from osc_virtcheck.model.snapshot import Part, Snapshot, WhatIfSnapshot

# Placement's default, used where the inventory was not read.
_NO_MAX_UNIT = 2**31 - 1

_FIRST_CLASSES = ('VCPU', 'PCPU', 'MEMORY_MB', DISK)

# A provider's UUID or the name of the hosts' pool, and a resource class.
ResourceKey = tuple[str, str]

_DiskByNode = dict[ComputeNode, 'Resource | None']


@dataclasses.dataclass(frozen=True, eq=False)
class Resource:
    """One provider's inventory of a class, and its use. None is not known."""

    provider: Provider
    resource_class: str
    capacity: int | None = None
    used: int | None = None
    total: int | None = None
    reserved: int | None = None
    allocation_ratio: float | None = None
    min_unit: int = 1
    max_unit: int = 0
    step_size: int = 1
    # The name of a sharing provider, or of the pool of the host's storage.
    pool: str | None = None
    # Whether each host of the pool reports it as its own disk.
    is_host_disk: bool = False
    remark: str | None = None
    # Only for a disk that a host reports.
    writable: Writable | None = None
    # For a disk in a pool: the provider's own figures, as Placement has them.
    in_placement: 'Resource | None' = None

    @property
    def is_known(self) -> bool:
        return self.capacity is not None and self.used is not None

    @functools.cached_property
    def free(self) -> int:
        """Negative over capacity, and 0 if it is not known."""
        if self.capacity is None or self.used is None:
            return 0
        return self.capacity - self.used

    @functools.cached_property
    def key(self) -> ResourceKey:
        """The same for all nodes that take from one pool."""
        owner = self.pool if self.is_host_disk else None
        return owner or self.provider.uuid, self.resource_class

    @functools.cached_property
    def traits(self) -> frozenset[str]:
        return known(self.provider.traits) or frozenset()

    def allows(self, amount: int) -> bool:
        """Tell whether one allocation can have this size, free or not."""
        return (
            self.min_unit <= amount <= self.max_unit
            and amount % self.step_size == 0
        )


@dataclasses.dataclass(frozen=True, eq=False)
class ProviderTree:
    node: ComputeNode
    # The root first, and sharing providers last. Empty if there is no root.
    providers: tuple[Provider, ...]
    # By class, the node's own before those of sharing providers.
    resources: Mapping[str, tuple[Resource, ...]]
    # Why the providers were not read. The resources then are Nova's totals.
    failure: Failure | None = None
    # The classes of which a pool's use could not be read.
    unread_classes: frozenset[str] = frozenset()
    storage: Storage = dataclasses.field(default_factory=Storage)
    # The pool that the node may or may not share, with the use of all hosts.
    possible_pool: Resource | None = None

    def resources_of_class(self, resource_class: str) -> tuple[Resource, ...]:
        return self.resources.get(resource_class, ())

    def summed(self, resource_class: str) -> list[Resource]:
        """Return the sum of the node's own resources, and each pool once."""
        found = self.resources_of_class(resource_class)
        own = [resource for resource in found if not resource.pool]
        shared = {r.key: r for r in found if r.pool}
        return [*([add(own)] if own else ()), *shared.values()]

    @functools.cached_property
    def root_traits(self) -> frozenset[str]:
        traits = known(self.providers[0].traits) if self.providers else None
        return traits or frozenset()

    @functools.cached_property
    def has_pool(self) -> bool:
        return any(r.pool for found in self.resources.values() for r in found)

    def without_pool(self, pool: str | None) -> 'ProviderTree':
        """Return the tree for a disk that is in this pool already.

        It writes nothing to the pool, so it has to fit only in Placement.
        """
        if pool is None or pool != self.storage.pool:
            return self
        return self._with_disks(
            dataclasses.replace(disk.in_placement or disk, writable=None)
            for disk in self.resources_of_class(DISK)
        )

    def on_possible_pool(self) -> 'ProviderTree':
        """Return the tree, assuming that the node shares its possible pool."""
        if not (pool := self.possible_pool):
            return self
        disks = self.resources_of_class(DISK)
        return self._with_disks(_in_pool(d, pool, self.node) for d in disks)

    def _with_disks(self, disks: Iterable[Resource]) -> 'ProviderTree':
        resources = {**self.resources, DISK: tuple(disks)}
        return dataclasses.replace(
            self, resources=resources, possible_pool=None
        )

    def is_read(self, classes: Iterable[str]) -> bool:
        """Tell whether it is known how much of these classes is free."""
        return not self.failure and self.unread_classes.isdisjoint(classes)


def class_order(resource_class: str) -> tuple[int, str]:
    """Return a sort key that puts CPU, memory and disk first."""
    if resource_class in _FIRST_CLASSES:
        return _FIRST_CLASSES.index(resource_class), resource_class
    return len(_FIRST_CLASSES), resource_class


def add(resources: Sequence[Resource]) -> Resource:
    """Return the sum of resources of one class."""
    if len(resources) == 1:
        return resources[0]
    ratios = {resource.allocation_ratio for resource in resources}
    return dataclasses.replace(
        resources[0],
        capacity=total(resource.capacity for resource in resources),
        used=total(resource.used for resource in resources),
        total=total(resource.total for resource in resources),
        reserved=total(resource.reserved for resource in resources),
        allocation_ratio=ratios.pop() if len(ratios) == 1 else None,
        writable=writable.add(resource.writable for resource in resources),
    )


def distinct(
    trees: Iterable[ProviderTree], name: str
) -> dict[ResourceKey, Resource]:
    """Return the nodes' resources of one class, with each pool once."""
    return {r.key: r for tree in trees for r in tree.resources_of_class(name)}


def total(figures: Iterable[int | None]) -> int | None:
    """Return a sum, which is not known if any part of it is not."""
    figures = list(figures)
    return None if None in figures else sum(filter(None, figures))


def resources_of(
    provider: Provider, pool: str | None = None
) -> list[Resource]:
    inventories = {
        i.resource_class: i for i in known(provider.inventories) or ()
    }
    resources = []
    for usage in known(provider.usages) or ():
        name = usage.resource_class
        found = inventories.get(name)
        fields = (
            msgspec.structs.asdict(found)
            if found
            else {'resource_class': name, 'max_unit': _NO_MAX_UNIT}
        )
        fields |= {'capacity': usage.capacity, 'used': usage.used}
        resources.append(Resource(provider, pool=pool, **fields))
    return resources


def build_trees(
    snapshot: Snapshot,
    nodes: Sequence[ComputeNode],
    options: PoolOptions | None,
    parts: Part,
) -> dict[str, ProviderTree]:
    """Return each node's tree by its ID, from these parts of providers.

    With no ``options`` the storage stays unknown, for a question about other
    classes than disks.
    """
    storage = storage_by_node(snapshot, nodes, options) if options else {}
    sharers = known(snapshot.sharing_providers) or ()
    shared_uuids = {each.provider.uuid for each in sharers}
    served = collections.defaultdict(list)
    for each in sharers:
        resources = resources_of(each.provider, pool=each.provider.name)
        for uuid in {each.provider.root_uuid, *each.served_root_uuids}:
            served[uuid].append((each.provider, resources))

    def tree(
        node: ComputeNode,
        parts: Part,
        pool_disk: Resource | None = None,
        possible_pool: Resource | None = None,
    ) -> ProviderTree:
        its_storage = storage.get(node, Storage())
        found = snapshot.tree(node.id, parts)
        providers = [
            p
            for p in known(found) or ()
            if p.uuid not in shared_uuids or p.is_root
        ]
        if isinstance(found, Failure):
            resources = _from_nova(node)
        else:
            own = (p for p in providers if p.uuid not in shared_uuids)
            resources = [each for p in own for each in resources_of(p)]
            resources = _with_writable(resources, snapshot, node, its_storage)
        resources += (r for _, some in served[node.id] for r in some)
        if pool_disk and not isinstance(found, Failure):
            resources = [_in_pool(r, pool_disk, node) for r in resources]
        by_class = collections.defaultdict(list)
        for resource in resources:
            by_class[resource.resource_class].append(resource)
        shared = [provider for provider, _ in served[node.id]]
        is_disk_unread = (
            any(not disk.is_known for disk in by_class.get(DISK, ()))
            # Any pool that was not read could be the one that Nova can use.
            or any(isinstance(provider.usages, Unknown) for provider in shared)
            or (
                DISK not in by_class
                and isinstance(snapshot.sharing_providers, Failure)
            )
        )
        return ProviderTree(
            node,
            (*providers, *shared) if providers else (),
            {name: tuple(some) for name, some in by_class.items()},
            found if isinstance(found, Failure) else None,
            frozenset({DISK} if providers and is_disk_unread else ()),
            its_storage,
            possible_pool if DISK in by_class else None,
        )

    disks, possible = _pool_disks(
        storage,
        lambda node: tree(node, Part.USAGES),
        bool(snapshot.unreadable_nodes),
    )
    return {
        node.id: tree(node, parts, disks.get(node), possible.get(node))
        for node in nodes
    }


def _pool_disks(
    storage: Mapping[ComputeNode, Storage],
    tree: Callable[[ComputeNode], ProviderTree],
    may_lack_nodes: bool,
) -> tuple[_DiskByNode, _DiskByNode]:
    """Return the disks of the known pools, and those of the possible ones."""
    members = collections.defaultdict(list)
    for node, its_storage in storage.items():
        if its_storage.pool:
            members[its_storage.pool].append(node)
    disks: _DiskByNode = {}
    for name, nodes in members.items():
        disk = _pool_disk(name, list(map(tree, nodes)), may_lack_nodes)
        disks |= dict.fromkeys(nodes, disk)
    possible: _DiskByNode = {}
    for nodes in possible_pools(storage):
        trees = [each for each in map(tree, nodes) if not each.failure]
        disk = _pool_disk(f'pool-of-{storage[nodes[0]].could_share}', trees)
        possible |= {each.node: disk for each in trees}
    return disks, possible


def _with_writable(
    resources: Sequence[Resource],
    snapshot: Snapshot,
    node: ComputeNode,
    storage: Storage,
) -> list[Resource]:
    """Set ``writable`` on the node's own disk, from Nova's figures."""
    disks = [each for each in resources if each.resource_class == DISK]
    left = writable.reported_by(node, storage)
    if not left or len(disks) != 1:
        return list(resources)
    if isinstance(snapshot, WhatIfSnapshot):
        before = used_gib(snapshot.actual, snapshot.original(node))
        added_gib = (disks[0].used or 0) - (before or 0)
        # A disk that leaves a pool may never have been written.
        left = left.minus(max(0, added_gib) if storage.pool else added_gib)
    return [
        dataclasses.replace(each, writable=left) if each in disks else each
        for each in resources
    ]


def _from_nova(node: ComputeNode) -> list[Resource]:
    """Return the totals alone: Nova's usage includes what is reserved."""
    root = Provider(node.id, node.hypervisor_hostname, node.id)
    totals = {
        'VCPU': node.vcpus,
        'MEMORY_MB': node.memory_mib,
        DISK: node.disk_gib,
    }
    return [Resource(root, name, total=n) for name, n in totals.items() if n]


def _pool_disk(
    name: str, members: Sequence[ProviderTree], may_lack_nodes: bool = False
) -> Resource | None:
    """Return the one disk of a pool, with the use of all its nodes."""
    disks = {
        tree.node: disk
        for tree in members
        for disk in tree.summed(DISK)
        if not (tree.failure or disk.pool)
    }
    if not disks:
        return None
    shared = {
        disk
        for tree in members
        for disk in tree.resources_of_class(DISK)
        if disk.pool and sharing.is_reported_by(disk.provider, tree.node)
    }
    # The size that a down host reports may be out of date.
    current = [disks[node] for node in disks if node.is_up] or disks.values()
    by_size = sorted([*current, *shared], key=lambda d: d.capacity or 0)
    smallest, largest = by_size[0], by_size[-1].capacity or 0
    used = total(disk.used for disk in (*disks.values(), *shared))
    remark = None
    if may_lack_nodes or any(tree.failure for tree in members):
        used, remark = None, 'not all of its hosts were read'
    elif (smallest.capacity or 0) < largest * (1 - SIZE_TOLERANCE):
        remark = 'its hosts report different sizes, and the smallest counts'
    return dataclasses.replace(
        smallest,
        used=used,
        pool=name,
        is_host_disk=True,
        remark=remark,
        writable=writable.lowest_report(
            disk.writable for disk in disks.values()
        ),
    )


def _in_pool(
    resource: Resource, pool_disk: Resource, node: ComputeNode
) -> Resource:
    """Give a node's disk the figures of its pool. Its own inventory stays."""
    is_elsewhere = (
        resource.pool
        and not resource.is_host_disk
        and resource.pool != pool_disk.pool
        and not sharing.is_reported_by(resource.provider, node)
    )
    if resource.resource_class != DISK or is_elsewhere:
        return resource
    return dataclasses.replace(
        resource,
        capacity=pool_disk.capacity,
        used=pool_disk.used,
        pool=pool_disk.pool,
        is_host_disk=True,
        remark=pool_disk.remark,
        writable=pool_disk.writable,
        in_placement=resource.in_placement or resource,
    )
