"""Reads resource providers from Placement, in as few requests as it can.

Placement has no bulk read of inventories or usages. But an allocation
candidates query for 1 MiB of memory returns the capacity, use and traits
of every tree that has so much free. The few providers that it leaves out
(full hosts, bare metal, pools, or any past ``max_allocation_candidates``)
are then read one by one.
"""

import contextlib
import functools
import http
import threading
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TypeVar

import msgspec

from osc_virtcheck.collect import placement_bodies as bodies
from osc_virtcheck.collect.failures import ApiError, attempt
from osc_virtcheck.collect.http import Api, Params
from osc_virtcheck.collect.workers import Workers
from osc_virtcheck.model.allocations import Holding
from osc_virtcheck.model.base import (
    NOT_ASKED,
    Fact,
    Failure,
    NotCollected,
    Unknown,
    known,
)
from osc_virtcheck.model.providers import (
    SHARING_TRAIT,
    Allocation,
    Detail,
    Inventory,
    Provider,
    SharingProvider,
    Usage,
    Vocabulary,
)
from osc_virtcheck.model.reader import NO_PROVIDER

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
        self._trees: dict[str, tuple[Provider, ...]] = {}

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

    @contextlib.contextmanager
    def reading_ahead(self, detail: Detail | None) -> Iterator[None]:
        """Read the providers that surely are hosts', while a block runs."""
        if detail is None:
            yield
            return
        abandoned = threading.Event()

        def complete(provider: Provider) -> None:
            if provider.uuid in self._summaries and not abandoned.is_set():
                self._complete(provider, detail)

        def read() -> None:
            self._summarise_all()
            providers = known(self.listed()) or ()
            # Short reads would retake each free slot before Nova's two chains.
            self._workers.less(2).map(complete, providers, 'Reading providers')

        with self._workers.alongside(read):
            try:
                yield
            except ApiError:
                abandoned.set()
                raise

    def root_traits(
        self, uuids: Collection[str]
    ) -> Mapping[str, Fact[frozenset[str]]]:
        if len(uuids) > _FEW:
            if isinstance(listed := self.listed(), Unknown):
                return dict.fromkeys(uuids, listed)
            self._summarise_all()
        traits = self._workers.map(
            self._root_traits, list(uuids), 'Reading traits'
        )
        return dict(zip(uuids, traits, strict=True))

    def providers(
        self, root_uuids: Collection[str], detail: Detail
    ) -> Fact[tuple[Provider, ...]]:
        if len(root_uuids) > _FEW:
            if isinstance(listed := self.listed(), Unknown):
                return listed
            self._summarise_all()
            roots = set(root_uuids)
            wanted = [p for p in listed if p.root_uuid in roots]
        else:
            trees = attempt(
                self._workers.map, self._list_tree, list(root_uuids)
            )
            if isinstance(trees, Unknown):
                return trees
            wanted = [provider for tree in trees for provider in tree]
        return self._in_detail(wanted, detail)

    @functools.cached_property
    def sharing_providers(self) -> Fact[tuple[SharingProvider, ...]]:
        return attempt(self._list_sharing)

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

    def holdings(
        self, consumer: str
    ) -> tuple[tuple[Holding, ...], str | None]:
        """Return what a consumer holds now, and its type if it has one."""
        microversion = min(self._newest, _WITH_CONSUMER_TYPES)
        path = f'/allocations/{consumer}'
        body = self._api.get(path, bodies.Allocations, microversion)
        holdings = []
        for uuid, held in sorted(body.allocations.items()):
            root = self._provider(self._provider(uuid).root_uuid)
            holdings.append(
                Holding(uuid, root.uuid, root.name, held.resources)
            )
        kind = body.consumer_type
        return tuple(holdings), None if kind == 'unknown' else kind

    def aggregate_members(self, uuid: str) -> frozenset[str]:
        return frozenset(p.root_uuid for p in self._list({'member_of': uuid}))

    def has_provider(self, uuid: str) -> bool:
        """Whether the provider is there now, whatever was read before."""
        return bool(self._list({'uuid': uuid}))

    @functools.cached_property
    def _newest(self) -> tuple[int, int]:
        return self._api.microversions()[1]

    def _provider(self, uuid: str) -> Provider:
        if uuid not in self._read:
            if not (found := self._list({'uuid': uuid})):
                raise ApiError(_WENT)
            self._read[uuid] = found[0]
        return self._read[uuid]

    def _list_sharing(self) -> tuple[SharingProvider, ...]:
        providers = self._in_detail(
            self._list({'required': SHARING_TRAIT}), Detail.ALL
        )
        served = self._workers.map(self._served_by, providers)
        return tuple(map(SharingProvider, providers, served))

    def _served_by(self, provider: Provider) -> frozenset[str]:
        path = f'/resource_providers/{provider.uuid}/aggregates'
        aggregates = self.get(path, bodies.Aggregates).aggregates
        if not aggregates:
            return frozenset()
        members = self._list({'member_of': 'in:' + ','.join(aggregates)})
        return frozenset(p.root_uuid for p in members) - {provider.root_uuid}

    def _list(self, params: Params | None = None) -> tuple[Provider, ...]:
        body = self.get('/resource_providers', bodies.Providers, params)
        return tuple(
            Provider(
                p.uuid, p.name, p.root_provider_uuid, p.parent_provider_uuid
            )
            for p in body.resource_providers
        )

    def _list_tree(self, root_uuid: str) -> tuple[Provider, ...]:
        if root_uuid not in self._trees:
            tree = self._list({'in_tree': root_uuid})
            if tree and root_uuid not in self._summaries:
                self._summarise({'in_tree': root_uuid})
            self._trees[root_uuid] = tree
        return self._trees[root_uuid]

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
        self, providers: Sequence[Provider], detail: Detail
    ) -> tuple[Provider, ...]:
        return tuple(
            self._workers.map(
                lambda provider: self._complete(provider, detail),
                providers,
                'Reading providers',
            )
        )

    def _complete(self, provider: Provider, detail: Detail) -> Provider:
        """Add the parts that are wanted and that no earlier read gave."""
        uuid = provider.uuid
        provider = self._read.get(uuid, provider)
        summary = self._summaries.get(uuid)
        traits, inventories = provider.traits, provider.inventories
        usages, allocations = provider.usages, provider.allocations

        if traits is NOT_ASKED and (summary or Detail.TRAITS in detail):
            traits = attempt(self._traits, uuid)
        if inventories is NOT_ASKED and (
            Detail.INVENTORIES in detail
            or (Detail.USAGES in detail and summary is None)
        ):
            inventories = attempt(self._inventories, uuid)
            usages = NOT_ASKED
        if usages is NOT_ASKED and Detail.USAGES in detail:
            usages = self._usages(uuid, inventories)
        if allocations is NOT_ASKED and Detail.ALLOCATIONS in detail:
            allocations = attempt(self.allocations, uuid)

        self._read[uuid] = msgspec.structs.replace(
            provider,
            traits=traits,
            inventories=inventories,
            usages=usages,
            allocations=allocations,
        )
        return self._read[uuid]

    def _root_traits(self, uuid: str) -> Fact[frozenset[str]]:
        try:
            return self._traits(uuid)
        except ApiError as error:
            if error.status != http.HTTPStatus.NOT_FOUND:
                return Failure(str(error))
            if any(p.uuid == uuid for p in known(self._listed) or ()):
                return Failure(_WENT)
            # A wrong endpoint also answers 404, so ask in another way.
            found = attempt(self._list, {'uuid': uuid})
            if isinstance(found, Unknown):
                return found
            return Failure(str(error)) if found else NO_PROVIDER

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
        return tuple(
            Usage(i.resource_class, i.capacity, used[i.resource_class])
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
