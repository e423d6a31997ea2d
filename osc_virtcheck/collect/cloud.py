"""Reads what a question asks for from a live cloud, and nothing twice."""

import datetime
import functools
import math
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import msgspec

from osc_virtcheck.collect import glance, projects, segments
from osc_virtcheck.collect.http import paging
from osc_virtcheck.collect.http.api import Apis
from osc_virtcheck.collect.http.failures import attempt
from osc_virtcheck.collect.http.shared_read import SharedRead
from osc_virtcheck.collect.identity import Identity
from osc_virtcheck.collect.images import Images
from osc_virtcheck.collect.nova import (
    cells,
    console,
    flavors,
    migrations,
    nodes,
    quotas,
    server_groups,
    server_times,
    servers,
    shares,
)
from osc_virtcheck.collect.nova.boot_times import BootTimes
from osc_virtcheck.collect.nova.client import Nova, joined
from osc_virtcheck.collect.nova.servers import ServerQuery
from osc_virtcheck.collect.placement.client import Placement
from osc_virtcheck.collect.suspects import Suspects
from osc_virtcheck.collect.volumes import Volumes
from osc_virtcheck.model import pools, selection
from osc_virtcheck.model.base import (
    NOT_ASKED,
    Fact,
    Listing,
    Unknown,
    errors_of,
    items,
    known,
    require,
)
from osc_virtcheck.model.fetch import CloudList, Fetch
from osc_virtcheck.model.nodes import Aggregate, ComputeNode
from osc_virtcheck.model.pools import PoolOptions
from osc_virtcheck.model.probe import Probe
from osc_virtcheck.model.providers import Provider
from osc_virtcheck.model.scheduler_config import SchedulerConfig
from osc_virtcheck.model.selection import NodeSelector, ServerSelector
from osc_virtcheck.model.servers import WHOLE_LIST, Server, ServerAt
from osc_virtcheck.model.snapshot import PROVIDER_PARTS, Cloud, Part, Snapshot
from osc_virtcheck.workers import Workers

# Up to this many nodes are looked up by name, and more in the whole list.
_FEW_NAMES = 20

# These need no other fact, so they are read while Nova lists the nodes.
INDEPENDENT = frozenset(CloudList) - {
    CloudList.PROVIDERS,
    CloudList.SHARING_PROVIDERS,
    CloudList.SEGMENTS,
    CloudList.DELETED_SERVERS,
}

Prober = Callable[[Sequence[ComputeNode]], Mapping[str, Fact[Probe]]]


def now() -> datetime.datetime:
    return datetime.datetime.now(datetime.timezone.utc).replace(microsecond=0)


class CloudFetch(Fetch):
    """A read that fails is stored in the snapshot as a ``Failure``."""

    def __init__(
        self,
        apis: Apis,
        login: Identity,
        workers: Workers,
        prober: Prober | None,
        scheduler_config: SchedulerConfig | None,
    ) -> None:
        self._login, self._workers, self._prober = login, workers, prober
        self._nova = nova = Nova(apis.nova)
        self._placement = placement = Placement(apis.placement, workers)
        self._keystone, self._glance = apis.keystone, apis.glance
        self._volumes = Volumes(apis.cinder, workers, login)
        self._images = Images(nova, self._glance, self._volumes, workers)
        self._suspects = Suspects(nova, placement, workers)
        self._boot_times = BootTimes(nova, Nova(apis.impatient_nova), workers)

        self._unread_lists: dict[CloudList, Callable[[], object]] = {
            CloudList.SERVICES: lambda: nodes.check_cells(
                nova, may_be_recent=True
            ),
            CloudList.AGGREGATES: lambda: nodes.aggregates(nova),
            CloudList.PROVIDERS: placement.read_list,
            CloudList.SHARING_PROVIDERS: placement.sharing_providers,
            CloudList.PROJECTS: lambda: projects.read(apis.keystone, None),
            CloudList.SERVER_GROUPS: lambda: server_groups.read(nova, login),
            CloudList.VOCABULARY: placement.vocabulary,
            CloudList.FLAVORS: lambda: flavors.read(nova),
            CloudList.IMAGES: lambda: glance.read(self._glance, None),
            CloudList.MIGRATIONS: lambda: migrations.read_open(nova),
            CloudList.BUSY_SERVERS: lambda: server_times.busy(
                nova,
                workers,
                self.snapshot.servers if self.is_whole else NOT_ASKED,
            ),
            CloudList.DELETED_SERVERS: self._list_deleted_servers,
            CloudList.SEGMENTS: lambda: segments.read(
                apis.neutron,
                placement,
                workers,
                login,
                self.snapshot.aggregates,
            ),
        }
        self._look_up = functools.cache(functools.partial(nodes.look_up, nova))
        self._find_project = functools.cache(
            functools.partial(projects.find, apis.keystone, login)
        )
        self._cell_numbers = functools.cache(lambda: attempt(cells.read, nova))
        self._node_list: SharedRead[Fact[Listing[ComputeNode]]] = SharedRead()
        self._has_every_node = False
        self._queries: set[ServerQuery] = set()
        self._setting = threading.Lock()

        cloud = Cloud(
            require(attempt(lambda: nova.newest), 'the compute API'),
            login.project.id if login.project else None,
            has_zun='container' in login.service_types,
            name=apis.cloud_name,
            region=nova.api.region(),
        )
        super().__init__(
            Snapshot(
                now(), cloud, NOT_ASKED, scheduler_config=scheduler_config
            )
        )

    def lists(self, *lists: CloudList) -> None:
        if CloudList.SEGMENTS in lists:
            self._read_lists([CloudList.AGGREGATES])
        # The rest may build on the first.
        self._read_lists(INDEPENDENT.intersection(lists))
        self._read_lists(lists)
        super().lists(*lists)

    def cells(self) -> None:
        self._read_lists([CloudList.SERVICES])
        if services := known(self.snapshot.services):
            self._set(services=cells.add_to(services, self._cell_numbers()))
        super().cells()

    def nodes(
        self,
        selector: NodeSelector,
        *lists: CloudList,
        parts: Part = Part.NOTHING,
    ) -> Sequence[ComputeNode]:
        self._read_zones_and_aggregates(selector)
        if selector.is_everything:
            self._read_all_nodes(
                lists, parts, with_bare_metal=selector.with_bare_metal
            )
        elif selector.ids is None:
            self._read_nodes(selector.names)
        return super().nodes(selector, *lists, parts=parts)

    def providers(self, roots: Mapping[str, str], parts: Part) -> None:
        if roots and parts & PROVIDER_PARTS:
            self._placement.read_trees(roots, parts)
            self._set(providers=self._placement.providers)
        super().providers(roots, parts)

    def root_traits(self, nodes: Sequence[ComputeNode]) -> None:
        self._placement.read_root_traits([n for n in nodes if n.is_qemu])
        self._set(providers=self._placement.providers)
        super().root_traits(nodes)

    def probes(
        self,
        nodes: Sequence[ComputeNode],
        *,
        capabilities: bool = False,
        domains: bool = False,
    ) -> None:
        unprobed = [n for n in nodes if n.id not in self.snapshot.probes]
        if self._prober and unprobed:
            self._add('probes', self._prober(unprobed))
        super().probes(nodes, capabilities=capabilities, domains=domains)

    def boot_times(
        self, nodes: Sequence[ComputeNode], *, from_hosts: bool = False
    ) -> None:
        found = self.snapshot.boot_times
        up = [node for node in nodes if node.is_qemu and node.is_up]
        if from_hosts:
            proven = {
                k
                for k, f in found.items()
                if (b := known(f)) and b.is_from_host
            }
            unproven = [node for node in up if node.id not in proven]
            self._add('boot_times', self._boot_times.ask(unproven))
        elif unread := [node for node in up if node.id not in found]:
            # One record takes about as long as five in a list.
            few = max(_FEW_NAMES, len(items(self.snapshot.nodes)) // 5)
            roots = self._roots() if len(unread) > few else None
            self._add('boot_times', self._boot_times.read(unread, roots))
        super().boot_times(nodes)

    def pools(
        self, nodes: Sequence[ComputeNode], options: PoolOptions
    ) -> None:
        self._read_lists([CloudList.AGGREGATES])
        if pools.may_have_peers(self.snapshot, nodes, options):
            self._read_all_nodes()
        super().pools(nodes, options)

    def aggregate_members(self, aggregates: Collection[Aggregate]) -> None:
        uuids = sorted({aggregate.uuid for aggregate in aggregates})
        read = self._placement.aggregate_members
        self._read_each('aggregate_members', uuids, read)
        super().aggregate_members(aggregates)

    def servers(self, selector: ServerSelector) -> list[Server]:
        hosts = None
        if not selector.nodes.is_everything:
            hosts = sorted(
                {n.service_host for n in self.nodes(selector.nodes)}
            )
        if selector.project:
            self.project(selector.project)
        project_id = selection.project_id(self.snapshot, selector)
        if hosts != []:
            query = ServerQuery(selector.names, project_id, tuple(hosts or ()))
            self._read_servers(query)
        return super().servers(selector)

    def nodes_of(self, servers: Sequence[Server]) -> Sequence[ComputeNode]:
        if names := {s.hypervisor_hostname or '' for s in servers} - {''}:
            self._read_nodes(names)
        return super().nodes_of(servers)

    def server_facts(self, servers: Sequence[Server], field: str) -> None:
        nova, workers = self._nova, self._workers
        readers: dict[str, Callable[[Sequence[Server]], Sequence[Any]]] = {
            'console': functools.partial(console.read, nova, workers),
            'boot_image': self._images.boot_images,
            'boot_details': self._images.details,
            'share_ids': functools.partial(
                shares.read, nova, workers, self._login
            ),
        }
        self._fill_in(servers, field, readers[field])
        super().server_facts(servers, field)

    def volumes(self, ids: Sequence[str]) -> None:
        unread = [key for key in ids if key not in self.snapshot.volumes]
        self._add('volumes', self._volumes.details(unread))
        super().volumes(ids)

    def disk_formats(self, image_ids: Sequence[str]) -> None:
        self._add('disk_formats', self._images.disk_formats(image_ids))
        super().disk_formats(image_ids)

    def image(self, name: str) -> None:
        if CloudList.IMAGES in self._unread_lists:
            self._set(images=attempt(glance.read, self._glance, name))

    def project(self, name: str) -> None:
        self._set(projects=self._find_project(name))

    def quota(self, project_id: str, flavor_ids: Sequence[str]) -> None:
        read = functools.partial(quotas.read, self._nova, self._keystone)
        self._read_each('quotas', [project_id], read)
        read_access = functools.partial(quotas.flavor_access, self._nova)
        self._read_each('flavor_access', flavor_ids, read_access)
        super().quota(project_id, flavor_ids)

    def recheck_consumers(self, uuids: Sequence[str]) -> None:
        unread = [u for u in uuids if u not in self.snapshot.consumers]
        self._add('consumers', self._suspects.consumers(unread))
        super().recheck_consumers(uuids)

    def recheck_providers(self, uuids: Sequence[str]) -> None:
        unread = [u for u in uuids if u not in self.snapshot.pairings]
        self._add('pairings', self._suspects.providers(unread))
        super().recheck_providers(uuids)

    def _selects_many(self, selector: NodeSelector) -> bool:
        if not (selector.is_everything or selector.names):
            self._read_lists([CloudList.SERVICES, CloudList.AGGREGATES])
        return super()._selects_many(selector)

    def _set(self, **facts: object) -> None:
        """A new snapshot has to build its indexes again, so avoid one."""
        with self._setting:
            if any(getattr(self.snapshot, k) != v for k, v in facts.items()):
                self.snapshot = msgspec.structs.replace(self.snapshot, **facts)

    def _add(self, field: str, more: Mapping[str, object]) -> None:
        self._set(**{field: {**getattr(self.snapshot, field), **more}})

    def _read_each(
        self, field: str, keys: Sequence[str], read: Callable[[str], object]
    ) -> None:
        unread = [k for k in keys if k not in getattr(self.snapshot, field)]
        facts = self._workers.map(lambda key: attempt(read, key), unread)
        self._add(field, dict(zip(unread, facts, strict=True)))

    def _read_lists(self, lists: Collection[CloudList]) -> None:
        unread = [
            e for e in CloudList if e in lists and e in self._unread_lists
        ]
        readers = [self._unread_lists.pop(each) for each in unread]
        found = self._workers.map(attempt, readers)
        for each, fact in zip(unread, found, strict=True):
            self._set(**{each.field: fact})

    def _read_zones_and_aggregates(self, selector: NodeSelector) -> None:
        if selector.zones:
            self._read_lists([CloudList.SERVICES])
        zones = known(self.snapshot.zones) or {}
        if selector.aggregates or set(selector.zones) - set(zones.values()):
            self._read_lists([CloudList.AGGREGATES])
        # A mistyped name should fail before the long read of the nodes.
        selection.allowed_hosts(self.snapshot, selector)

    def _read_nodes(self, names: Collection[str]) -> None:
        """Read the nodes that these names can mean, or with no name, all."""
        if not self._has_every_node and 0 < len(names) <= _FEW_NAMES:
            found = attempt(self._workers.map, self._look_up, sorted(names))
            if isinstance(found, Unknown):
                return self._set(nodes=found)
            if None not in found:
                listings = filter(None, [known(self.snapshot.nodes), *found])
                return self._set(
                    nodes=joined(listings, selection.sorted_nodes)
                )
        self._read_all_nodes()

    def _read_all_nodes(
        self,
        lists: Collection[CloudList] = (),
        parts: Part = Part.NOTHING,
        *,
        with_bare_metal: bool = True,
        meanwhile: Sequence[Callable[[], object]] = (),
    ) -> None:
        """Nova's list is slow, so read the other facts meanwhile."""
        if self._has_every_node:
            return
        self._has_every_node = True

        def read_lists() -> None:
            wanted = INDEPENDENT.intersection(lists)
            # Among many other reads, to wait would gain nothing.
            if wanted and not meanwhile:
                paging.let_parts_start(len(self._roots()))
            self._read_lists(wanted)

        jobs: list[Callable[[], object]] = [
            lambda: self._placement.read_while(
                self._list_nodes, parts, with_bare_metal=with_bare_metal
            ),
            read_lists,
            *meanwhile,
        ]
        self._set(nodes=Workers(len(jobs)).run(jobs)[0])

    def _list_nodes(self) -> Fact[Listing[ComputeNode]]:
        def read() -> Fact[Listing[ComputeNode]]:
            roots = self._roots()
            return attempt(nodes.list_all, self._nova, self._workers, roots)

        return self._node_list.get(read, max_age_s=math.inf)

    def _roots(self) -> list[Provider]:
        return [p for p in known(self._placement.listed()) or () if p.is_root]

    def _read_servers(self, query: ServerQuery) -> None:
        if {query, ServerQuery()} & self._queries:
            return
        self._queries.add(query)
        found = attempt(self._list_servers, query)
        if earlier := known(self.snapshot.servers):
            later = known(found) or Listing(
                errors=tuple(errors_of(WHOLE_LIST, found))
            )
            found = joined([later, earlier], selection.sorted_servers)
        self._set(servers=found)

    def _list_servers(self, query: ServerQuery) -> Listing[Server]:
        own_project_id = self.snapshot.cloud.project_id
        return servers.read(self._nova, self._workers, query, own_project_id)

    def _list_deleted_servers(self) -> tuple[ServerAt, ...]:
        return server_times.deleted(self._nova, self._workers)

    def _fill_in(
        self,
        wanted: Sequence[Server],
        field: str,
        read: Callable[[Sequence[Server]], Sequence[object]],
    ) -> None:
        """Read a field for those of the servers that lack it."""
        listing = known(self.snapshot.servers) or Listing()
        by_id = {server.id: server for server in listing.items}
        current = (by_id[server.id] for server in wanted)
        unread = [s for s in current if getattr(s, field) is NOT_ASKED]
        if unread:
            for server, fact in zip(unread, read(unread), strict=True):
                by_id[server.id] = msgspec.structs.replace(
                    server, **{field: fact}
                )
            self._set(servers=Listing(tuple(by_id.values()), listing.errors))
