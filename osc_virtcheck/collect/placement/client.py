"""Reads resource providers from Placement, in as few requests as it can.

Placement has no bulk read of inventories or usages. But an allocation
candidates query for 1 MiB of memory returns the capacity, use and traits
of every tree that has so much free. The few providers that it leaves out
(full hosts, bare metal, pools, or any past ``max_allocation_candidates``)
are then read one by one.
"""

import functools
import http
import threading
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import TypeVar

import msgspec

from osc_virtcheck.collect.http.api import Api, Params
from osc_virtcheck.collect.http.failures import ApiError, attempt, malformed
from osc_virtcheck.collect.placement import bodies, provider_changes
from osc_virtcheck.model.allocations import ProviderAllocation
from osc_virtcheck.model.base import (
    NOT_ASKED,
    Fact,
    Failure,
    NotCollected,
    Unknown,
    known,
)
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.providers import (
    SHARING_TRAIT,
    Allocation,
    Inventory,
    Provider,
    SharingProvider,
    Usage,
    Vocabulary,
)
from osc_virtcheck.model.snapshot import PROVIDER_PARTS, PROVIDER_SUMMARY, Part
from osc_virtcheck.workers import Workers

_T = TypeVar('_T')

# Ussuri's newest.
MICROVERSION = (1, 36)
_WITH_CONSUMER_TYPES = (1, 38)

# Up to this many trees are asked for one by one, and more in bulk.
_FEW = 10

_WENT = 'a provider went from Placement while it was read; try again'


class Placement:
    """Reads providers, and remembers them for the length of one command."""

    def __init__(self, api: Api, workers: Workers) -> None:
        self._api = api
        self._workers = workers
        self._listed: Fact[tuple[Provider, ...]] | None = None
        self._listing = threading.Lock()
        self._summaries: dict[str, bodies.Summary] = {}
        self._has_every_summary = False
        self._read: dict[str, Provider] = {}
        self._earlier: dict[str, Provider] = {}
        self._absent: set[str] = set()
        self._failure: Unknown | None = None
        self._list_tree = functools.cache(self._read_tree)
        self._provider = functools.cache(self._find_provider)

    @property
    def providers(self) -> Fact[tuple[Provider, ...]]:
        """All that were read, unless a needed list of them has failed."""
        if self._failure:
            return Failure(self._failure.reason)
        listed = {p.uuid: p for p in known(self._listed) or ()}
        return tuple((listed | self._read).values())

    def start_from(self, earlier: Iterable[Provider]) -> None:
        """Do not read again what is sure to be as in these providers."""
        self._earlier = {provider.uuid: provider for provider in earlier}

    def get(
        self, path: str, shape: type[_T], params: Params | None = None
    ) -> _T:
        return self._api.get(path, shape, MICROVERSION, params)

    def listed(self) -> Fact[tuple[Provider, ...]]:
        """Return every provider, in no detail."""
        with self._listing:
            if self._listed is None:
                self._listed = attempt(self._list)
            return self._listed

    def aggregates_of(self, provider_uuid: str) -> Sequence[str]:
        path = f'/resource_providers/{provider_uuid}/aggregates'
        return self.get(path, bodies.Aggregates).aggregates

    def read_list(self) -> Fact[tuple[Provider, ...]]:
        """Return ``providers``, with those that were only listed."""
        if isinstance(listed := self.listed(), Unknown):
            self._failure = listed
        return self.providers

    def read_while(
        self,
        list_nodes: Callable[[], Fact[_T]],
        parts: Part,
        *,
        with_bare_metal: bool,
    ) -> Fact[_T]:
        """Read the providers while Nova lists the nodes."""
        found: list[Fact[_T]] = []

        def complete(provider: Provider) -> None:
            has_failed = found and isinstance(found[0], Unknown)
            is_wanted = with_bare_metal or provider.uuid in self._summaries
            if is_wanted and not has_failed:
                self._complete(provider, parts)

        def read() -> None:
            if parts & (PROVIDER_PARTS | Part.ROOT_TRAITS):
                # Read generations first, so that a later write is detected.
                listed = known(self.listed()) or ()
                self._summarise_all()
                # Short reads would take each free slot before Nova's lists.
                self._workers.less(2).map(
                    complete, listed, 'Reading providers'
                )

        Workers(2).run([lambda: found.append(list_nodes()), read])
        return found[0]

    def read_trees(self, root_uuids: Collection[str], parts: Part) -> None:
        if self._is_bulk(root_uuids):
            wanted = [
                p
                for p in known(self._listed) or ()
                if p.root_uuid in root_uuids
            ]
        else:
            trees = attempt(
                self._workers.map, self._list_tree, list(root_uuids)
            )
            if isinstance(trees, Unknown):
                self._failure = trees
            wanted = [
                provider for tree in known(trees) or () for provider in tree
            ]
        self._in_detail(wanted, parts)

    def read_root_traits(self, nodes: Sequence[ComputeNode]) -> None:
        # Nova gives a root provider the name and the ID of its node.
        roots = [Provider(n.id, n.hypervisor_hostname, n.id) for n in nodes]
        if self._is_bulk(uuids := {root.uuid for root in roots}):
            roots = [p for p in known(self._listed) or () if p.uuid in uuids]
        if not self._failure:
            self._workers.map(self._read_root_traits, roots, 'Reading traits')

    def sharing_providers(self) -> tuple[SharingProvider, ...]:
        providers = self._in_detail(
            self._list({'required': SHARING_TRAIT}), PROVIDER_SUMMARY
        )
        served = self._workers.map(self._served_by, providers)
        return tuple(map(SharingProvider, providers, served))

    def vocabulary(self) -> Vocabulary:
        traits = self.get('/traits', bodies.Traits).traits
        return Vocabulary(traits, attempt(self._class_names))

    def _class_names(self) -> frozenset[str]:
        body = self.get('/resource_classes', bodies.ResourceClasses)
        return frozenset(entry.name for entry in body.resource_classes)

    def allocations(self, uuid: str) -> tuple[Allocation, ...]:
        """Return what is held on a provider now, whatever was read before."""
        body = self.get(
            f'/resource_providers/{uuid}/allocations', bodies.Allocations
        )
        return tuple(
            Allocation(consumer, dict(sorted(held.resources.items())))
            for consumer, held in sorted(body.allocations.items())
        )

    def read_consumer(
        self, consumer: str
    ) -> tuple[tuple[ProviderAllocation, ...], str | None, str | None]:
        """Return what a consumer holds now, its type and its project."""
        microversion = min(self._newest, _WITH_CONSUMER_TYPES)
        path = f'/allocations/{consumer}'
        body = self._api.get(path, bodies.Allocations, microversion)
        if body.allocations and not body.project_id:
            raise malformed('Placement', 'an allocation has no project')
        allocations = []
        for uuid, held in sorted(body.allocations.items()):
            root = self._provider(self._provider(uuid).root_uuid)
            allocations.append(
                ProviderAllocation(uuid, root.uuid, root.name, held.resources)
            )
        kind = body.consumer_type
        return (
            tuple(allocations),
            None if kind == 'unknown' else kind,
            body.project_id,
        )

    def aggregate_members(self, uuid: str) -> frozenset[str]:
        return frozenset(p.root_uuid for p in self._list({'member_of': uuid}))

    def has_provider(self, uuid: str) -> bool:
        """Whether the provider is there now, whatever was read before."""
        return bool(self._list({'uuid': uuid}))

    @functools.cached_property
    def _newest(self) -> tuple[int, int]:
        return self._api.microversions()[1]

    def _is_bulk(self, root_uuids: Collection[str]) -> bool:
        """List and summarise all providers, if that takes fewer requests."""
        if len(root_uuids) > _FEW:
            self.read_list()
            if not self._failure:
                self._summarise_all()
            return True
        return self._has_every_summary and known(self._listed) is not None

    def _find_provider(self, uuid: str) -> Provider:
        if uuid in self._read:
            return self._read[uuid]
        if not (found := self._list({'uuid': uuid})):
            raise ApiError(_WENT)
        return found[0]

    def _served_by(self, provider: Provider) -> frozenset[str]:
        aggregates = self.aggregates_of(provider.uuid)
        if not aggregates:
            return frozenset()
        members = self._list({'member_of': 'in:' + ','.join(aggregates)})
        return frozenset(p.root_uuid for p in members) - {provider.root_uuid}

    def _list(self, params: Params | None = None) -> tuple[Provider, ...]:
        body = self.get('/resource_providers', bodies.Providers, params)
        return tuple(
            Provider(
                p.uuid,
                p.name,
                p.root_provider_uuid,
                p.parent_provider_uuid,
                generation=p.generation,
            )
            for p in body.resource_providers
        )

    def _read_tree(self, root_uuid: str) -> tuple[Provider, ...]:
        tree = self._list({'in_tree': root_uuid})
        if not tree:
            self._absent.add(root_uuid)
        elif root_uuid not in self._summaries:
            self._summarise({'in_tree': root_uuid})
        return tree

    def _summarise_all(self) -> None:
        if not self._has_every_summary:
            self._has_every_summary = True
            self._summarise({})

    def _summarise(self, params: Params) -> None:
        query = {'resources': 'MEMORY_MB:1', **params}
        body = attempt(
            self.get, '/allocation_candidates', bodies.Candidates, query
        )
        # This is only a short cut. Without it each provider is read alone.
        if not isinstance(body, Unknown):
            self._summaries.update(body.provider_summaries)

    def _in_detail(
        self, providers: Sequence[Provider], parts: Part
    ) -> tuple[Provider, ...]:
        return tuple(
            self._workers.map(
                lambda provider: self._complete(provider, parts),
                providers,
                'Reading providers',
            )
        )

    def _complete(self, provider: Provider, parts: Part) -> Provider:
        """Add the parts that are wanted and that no earlier read gave."""
        uuid = provider.uuid
        provider = self._read.get(uuid) or self._unchanged(provider)
        summary = self._summaries.get(uuid)
        traits, inventories = provider.traits, provider.inventories
        usages, allocations = provider.usages, provider.allocations

        if traits is NOT_ASKED and (summary or Part.TRAITS in parts):
            traits = attempt(self._traits, uuid)
        if inventories is NOT_ASKED and (
            Part.INVENTORIES in parts
            or (Part.USAGES in parts and summary is None)
        ):
            inventories = attempt(self._inventories, uuid)
            if usages is not NOT_ASKED:
                usages = self._usages(uuid, inventories)
        if usages is NOT_ASKED and Part.USAGES in parts:
            usages = self._usages(uuid, inventories)
        if allocations is NOT_ASKED and Part.ALLOCATIONS in parts:
            allocations = attempt(self.allocations, uuid)

        self._read[uuid] = msgspec.structs.replace(
            provider,
            traits=traits,
            inventories=inventories,
            usages=usages,
            allocations=allocations,
        )
        return self._read[uuid]

    def _unchanged(self, provider: Provider) -> Provider:
        uuid = provider.uuid
        if uuid not in self._earlier:
            return provider
        return provider_changes.with_unchanged(
            provider,
            self._earlier[uuid],
            self._summaries.get(uuid),
            lambda: attempt(self.allocations, uuid),
            functools.partial(self._usages, uuid),
        )

    def _read_root_traits(self, root: Provider) -> None:
        uuid, root = root.uuid, self._read.get(root.uuid, root)
        if root.traits is not NOT_ASKED or uuid in self._absent:
            return
        traits: Fact[frozenset[str]]
        try:
            traits = self._traits(uuid)
        except ApiError as error:
            traits = Failure(str(error))
            if error.status == http.HTTPStatus.NOT_FOUND:
                if any(p.uuid == uuid for p in known(self._listed) or ()):
                    traits = Failure(_WENT)
                # A wrong endpoint also answers 404, so ask in another way.
                elif attempt(self.has_provider, uuid) is False:
                    return self._absent.add(uuid)
        self._read[uuid] = msgspec.structs.replace(root, traits=traits)

    def _traits(self, uuid: str) -> frozenset[str]:
        if summary := self._summaries.get(uuid):
            return summary.traits
        return self.get(
            f'/resource_providers/{uuid}/traits', bodies.Traits
        ).traits

    def _inventories(self, uuid: str) -> tuple[Inventory, ...]:
        body = self.get(
            f'/resource_providers/{uuid}/inventories', bodies.Inventories
        )
        return tuple(
            Inventory(name, **msgspec.structs.asdict(wire))
            for name, wire in sorted(body.inventories.items())
        )

    def _usages(
        self, uuid: str, inventories: Fact[tuple[Inventory, ...]]
    ) -> Fact[tuple[Usage, ...]]:
        summary = self._summaries.get(uuid)
        amounts = sorted(summary.resources.items()) if summary else []
        if isinstance(inventories, NotCollected):
            return tuple(
                Usage(name, a.capacity, a.used) for name, a in amounts
            )
        if isinstance(inventories, Failure):
            return inventories

        used: Fact[Mapping[str, int]] = {name: a.used for name, a in amounts}
        classes = {inventory.resource_class for inventory in inventories}
        if not classes.issubset(name for name, _ in amounts):
            used = attempt(self._used, uuid, classes)
        if isinstance(used, Unknown):
            return used
        # Placement truncates a binary float: 100 at 1.15 gives 114.
        return tuple(
            Usage(
                i.resource_class,
                int((i.total - i.reserved) * i.allocation_ratio),
                used[i.resource_class],
            )
            for i in inventories
        )

    def _used(self, uuid: str, classes: set[str]) -> Mapping[str, int]:
        used = self.get(
            f'/resource_providers/{uuid}/usages', bodies.Usages
        ).usages
        if not classes.issubset(used):
            raise ApiError(
                'its inventory changed while it was read; try again'
            )
        return used
