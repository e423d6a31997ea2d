"""Collect facts from a live cloud, and read none of them twice."""

import datetime
import functools
import threading
import urllib.parse
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import msgspec
from openstack.connection import Connection

from osc_virtcheck.collect import glance, projects, segments
from osc_virtcheck.collect.http.api import Api
from osc_virtcheck.collect.http.failures import attempt
from osc_virtcheck.collect.http.tokens import Token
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
    server_ids,
    server_times,
    servers,
    shares,
)
from osc_virtcheck.collect.nova.changes import Changes
from osc_virtcheck.collect.nova.client import Nova, joined
from osc_virtcheck.collect.nova.servers import ServerQuery
from osc_virtcheck.collect.placement.client import Placement
from osc_virtcheck.collect.suspects import Suspects
from osc_virtcheck.collect.volumes import Volumes
from osc_virtcheck.model import selection
from osc_virtcheck.model.base import (
    NOT_ASKED,
    Fact,
    Listing,
    Unknown,
    errors_of,
    known,
    require,
)
from osc_virtcheck.model.needs import Needs
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.probe import Probe
from osc_virtcheck.model.scheduler_config import SchedulerConfig
from osc_virtcheck.model.selection import NodeSelector, ServerSelector
from osc_virtcheck.model.servers import Server
from osc_virtcheck.model.snapshot import (
    ANY_NODE,
    PROVIDER_PARTS,
    Cloud,
    Need,
    Snapshot,
)
from osc_virtcheck.workers import Workers

# Up to this many nodes are looked up by name, and more in the whole list.
_FEW_NAMES = 20

# These need no other fact, so they are read while Nova lists the nodes.
_INDEPENDENT = (
    Need.SERVICES
    | Need.AGGREGATES
    | Need.PROJECTS
    | Need.SERVER_GROUPS
    | Need.VOCABULARY
    | Need.FLAVORS
    | Need.IMAGES
    | Need.MIGRATIONS
    | Need.BUSY_SERVERS
)

Prober = Callable[[Sequence[ComputeNode]], Mapping[str, Fact[Probe]]]


def now() -> datetime.datetime:
    return datetime.datetime.now(datetime.timezone.utc).replace(microsecond=0)


def _name(connection: Connection) -> str | None:
    # These are the SDK's names for a cloud that is in no clouds.yaml.
    if connection.config.name not in ('', None, 'defaults', 'envvars'):
        return str(connection.config.name)
    url = connection.config.get_auth_args().get('auth_url') or ''
    return urllib.parse.urlsplit(str(url)).hostname


class CloudCollector:
    def __init__(
        self,
        connection: Connection,
        login: Identity,
        workers: Workers,
        timeout_s: float,
        prober: Prober | None,
        scheduler_config: SchedulerConfig | None,
    ) -> None:
        token = Token(connection.session.auth)
        slots = threading.Semaphore(workers.count)

        def api(name: str, service: str) -> Api:
            connect = functools.partial(getattr, connection, service)
            return Api(name, connect, token, timeout_s, slots)

        self._login, self._workers, self._prober = login, workers, prober
        self._nova = nova = Nova(api('Nova', 'compute'))
        self._placement = placement = Placement(
            api('Placement', 'placement'), workers
        )
        self._keystone = keystone = api('Keystone', 'identity')
        self._glance = api('Glance', 'image')
        self._volumes = Volumes(api('Cinder', 'block_storage'), workers, login)
        self._images = Images(nova, self._glance, self._volumes, workers)
        neutron = api('Neutron', 'network')
        self._suspects = Suspects(nova, placement, workers)

        # How to read each fact of the whole cloud. An ApiError is stored as
        # a Failure.
        self._readers: dict[Need, Callable[[], object]] = {
            Need.SERVICES: lambda: nodes.check_cells(nova, may_be_recent=True),
            Need.AGGREGATES: lambda: nodes.aggregates(nova),
            Need.SHARING_PROVIDERS: placement.sharing_providers,
            Need.PROJECTS: lambda: projects.read(keystone, None),
            Need.SERVER_GROUPS: lambda: server_groups.read(nova, login),
            Need.VOCABULARY: placement.vocabulary,
            Need.FLAVORS: lambda: flavors.read(nova),
            Need.IMAGES: lambda: glance.read(self._glance, None),
            Need.MIGRATIONS: lambda: migrations.read_open(nova),
            Need.SERVER_INDEX: lambda: server_ids.index(
                nova,
                workers,
                [p.id for p in known(self._snapshot.projects) or ()],
            ),
            Need.BUSY_SERVERS: lambda: server_times.busy(nova, workers),
            Need.DELETED_SERVERS: lambda: (
                self._changes.all_deleted(self._snapshot)
                if self._changes
                else server_times.deleted(nova, workers)
            ),
            Need.SEGMENTS: lambda: segments.read(
                neutron, placement, workers, login, self._snapshot.aggregates
            ),
        }
        self._look_up = functools.cache(functools.partial(nodes.look_up, nova))
        self._find_project = functools.cache(
            functools.partial(projects.find, keystone, login)
        )
        self._changes: Changes | None = None
        self._has_every_node = False
        self._has_cells = False
        self._queries: set[ServerQuery] = set()

        cloud = Cloud(
            require(attempt(lambda: nova.newest), 'the compute API'),
            login.project.id if login.project else None,
            has_zun='container' in login.service_types,
            name=_name(connection),
            region=nova.api.region(),
        )
        self._snapshot = Snapshot(
            now(), cloud, NOT_ASKED, scheduler_config=scheduler_config
        )

    def collect(self, needs: Needs) -> Snapshot:
        if needs.earlier:
            self._start_from(needs.earlier)
        if needs.image:
            self._set(images=attempt(glance.read, self._glance, needs.image))
        if needs.project:
            self._set(projects=self._find_project(needs.project))
        if needs.nodes:
            self._select_nodes(needs.nodes, needs.facts)
        if needs.servers:
            self._select_servers(needs.servers)
        if Need.SERVER_NODES in needs.facts:
            found = needs.selected_servers(self._snapshot)
            if names := {s.hypervisor_hostname or '' for s in found} - {''}:
                self._read_nodes(names)
        self._read_node_facts(needs, needs.selected_nodes(self._snapshot))
        self._read_server_facts(needs)
        self._read_cloud_facts(needs.facts)
        if Need.CELLS in needs.facts:
            self._read_cells()
        nova, uuids = self._nova, [a.uuid for a in needs.aggregates]
        self._read_each(
            'aggregate_members', uuids, self._placement.aggregate_members
        )
        self._read_each(
            'quotas',
            needs.quotas,
            lambda key: quotas.read(nova, self._keystone, key),
        )
        self._read_each(
            'flavor_access',
            needs.flavor_access,
            lambda key: quotas.flavor_access(nova, key),
        )
        # If this fails, the second read tries again and tells why.
        attempt(self._suspects.take_first_look, needs.first_look)
        if needs.pairings or needs.consumers:
            self._read_suspects(needs)
        return self._snapshot

    def _start_from(self, earlier: Snapshot) -> None:
        self._placement.start_from(known(earlier.providers) or ())
        refusal = attempt(server_ids.check_filters, self._nova)
        if earlier.servers_read_after and not refusal:
            self._set(servers_read_after=self._nova.api.clock)
            self._changes = Changes(
                self._nova, self._workers, earlier, earlier.servers_read_after
            )

    def _read_suspects(self, needs: Needs) -> None:
        changes, now, read = self._changes, self._snapshot, self._suspects
        orphans = changes.same_orphans(now) if changes else {}
        leaks = changes.same_leaks(now) if changes else {}
        self._add('pairings', read.pairings(needs.pairings, orphans))
        self._add('consumers', read.consumers(needs.consumers, leaks))

    def _set(self, **facts: object) -> None:
        self._snapshot = msgspec.structs.replace(self._snapshot, **facts)

    def _add(self, field: str, more: Mapping[str, object]) -> None:
        if more:
            self._set(**{field: {**getattr(self._snapshot, field), **more}})

    def _read_each(
        self, field: str, keys: Sequence[str], read: Callable[[str], object]
    ) -> None:
        unread = [k for k in keys if k not in getattr(self._snapshot, field)]
        facts = self._workers.map(lambda key: attempt(read, key), unread)
        self._add(field, dict(zip(unread, facts, strict=True)))

    def _read_cloud_facts(self, facts: Need) -> None:
        if Need.SEGMENTS in facts:
            facts |= Need.AGGREGATES
        # The rest may build on the first.
        for some in (facts & _INDEPENDENT, facts):
            needs = [need for need in self._readers if need in some]
            readers = [self._readers.pop(need) for need in needs]
            found = self._workers.map(attempt, readers)
            for need, fact in zip(needs, found, strict=True):
                self._set(**{str(need.name).lower(): fact})

    def _read_cells(self) -> None:
        self._read_cloud_facts(Need.SERVICES)
        services = known(self._snapshot.services)
        if services and not self._has_cells:
            self._has_cells = True
            self._set(services=attempt(cells.add_to, self._nova, services))

    def _select_nodes(
        self, selector: NodeSelector, facts: Need = Need.NOTHING
    ) -> None:
        if selector.zones:
            self._read_cloud_facts(Need.SERVICES)
        zones = known(self._snapshot.zones) or {}
        if selector.aggregates or set(selector.zones) - set(zones.values()):
            self._read_cloud_facts(Need.AGGREGATES)
        # A mistyped name should fail before the long read of the nodes.
        selection.allowed_hosts(self._snapshot, selector)
        if selector.ids is None:
            self._read_nodes(
                selector.names,
                facts if selector.is_everything else Need.NOTHING,
                with_bare_metal=selector.with_bare_metal,
            )

    def _read_nodes(
        self,
        names: Collection[str] = (),
        facts: Need = Need.NOTHING,
        *,
        with_bare_metal: bool = True,
    ) -> None:
        """Read the nodes that these names can mean, or with no name, all."""
        if self._has_every_node:
            return
        if 0 < len(names) <= _FEW_NAMES:
            found = attempt(self._workers.map, self._look_up, sorted(names))
            if isinstance(found, Unknown):
                return self._set(nodes=found)
            if None not in found:
                listings = filter(None, [known(self._snapshot.nodes), *found])
                return self._set(
                    nodes=joined(listings, selection.sorted_nodes)
                )
        self._has_every_node = True
        jobs: list[Callable[[], object]] = [
            lambda: self._placement.read_while(
                self._list_nodes, facts, with_bare_metal=with_bare_metal
            ),
            lambda: self._read_meanwhile(facts),
        ]
        self._set(nodes=Workers(2).run(jobs)[0])

    def _read_meanwhile(self, facts: Need) -> None:
        jobs: list[Callable[[], object]] = [
            lambda: self._read_cloud_facts(facts & _INDEPENDENT)
        ]
        if changes := self._changes:
            jobs += [lambda: changes.updated, lambda: changes.deleted]
        self._workers.run(jobs)

    def _list_nodes(self) -> Fact[Listing[ComputeNode]]:
        roots = [p for p in known(self._placement.listed()) or () if p.is_root]
        return attempt(nodes.list_all, self._nova, self._workers, roots)

    def _read_node_facts(
        self, needs: Needs, selected: Sequence[ComputeNode]
    ) -> None:
        facts, placement = needs.facts, self._placement
        # Settings that can reach no host should fail before the long reads.
        unprobed = [n for n in selected if n.id not in self._snapshot.probes]
        if Need.PROBES in facts and self._prober and unprobed:
            self._add('probes', self._prober(unprobed))
        if needs.pools:
            self._read_cloud_facts(Need.AGGREGATES)
            if needs.lists_peers(self._snapshot, selected):
                self._read_nodes()
        if Need.PROVIDERS in facts:
            placement.read_list()
        if facts & PROVIDER_PARTS:
            placement.read_trees(needs.roots(self._snapshot, selected), facts)
        if peers := needs.peers(self._snapshot, selected):
            placement.read_trees({node.id for node in peers}, Need.USAGES)
        if Need.ROOT_TRAITS in facts:
            placement.read_root_traits([n for n in selected if n.is_qemu])
        self._set(providers=placement.providers)
        if Need.PLACED_SERVER_IDS in facts:
            consumers = self._snapshot.allocations
            placed = attempt(
                server_ids.placed, self._nova, self._workers, consumers
            )
            self._add('server_ids', {ANY_NODE: placed})
        if Need.SERVER_IDS in facts:
            self._add(
                'server_ids',
                server_ids.by_node(self._nova, self._workers, selected),
            )

    def _select_servers(self, selector: ServerSelector) -> None:
        hosts: frozenset[str] = frozenset()
        if not selector.nodes.is_everything:
            self._select_nodes(selector.nodes)
            selected = selection.select_nodes(self._snapshot, selector.nodes)
            hosts = frozenset(node.service_host for node in selected)
        if selector.project:
            self._set(projects=self._find_project(selector.project))
        project_id = selection.project_id(self._snapshot, selector)
        query = ServerQuery(selector.names, project_id, hosts)
        if {query, ServerQuery()} & self._queries or not (
            hosts or selector.nodes.is_everything
        ):
            return
        self._queries.add(query)
        found = attempt(self._read_servers, query)
        if earlier := known(self._snapshot.servers):
            later = known(found) or Listing(
                errors=tuple(errors_of('Servers', found))
            )
            found = joined([later, earlier], selection.sorted_servers)
        self._set(servers=found)

    def _read_servers(self, query: ServerQuery) -> Listing[Server]:
        if query == ServerQuery():
            if not self._changes:
                self._set(servers_read_after=self._nova.api.clock)
            elif found := self._changes.all_servers(self._snapshot):
                return found
        own_project_id = self._snapshot.cloud.project_id
        return servers.read(self._nova, self._workers, query, own_project_id)

    def _read_server_facts(self, needs: Needs) -> None:
        nova, workers, images = self._nova, self._workers, self._images
        readers: dict[str, Callable[..., Sequence[Any]]] = {
            'console': functools.partial(console.read, nova, workers),
            'boot_image': images.boot_images,
            'boot_details': functools.partial(
                images.details, with_volumes=Need.VOLUMES in needs.facts
            ),
            'share_ids': functools.partial(
                shares.read, nova, workers, self._login
            ),
        }
        listing = known(self._snapshot.servers)
        if not (needs.servers and listing):
            return
        volume_ids = needs.volume_ids(self._snapshot)
        self._add('volumes', self._volumes.details(volume_ids))
        by_id = {server.id: server for server in listing.items}
        for field, wanted in needs.server_facts(self._snapshot):
            unread = [
                by_id[s.id] for s in wanted if getattr(s, field) is NOT_ASKED
            ]
            for server, fact in zip(
                unread, readers[field](unread), strict=True
            ):
                by_id[server.id] = msgspec.structs.replace(
                    server, **{field: fact}
                )
        self._set(servers=Listing(tuple(by_id.values()), listing.errors))
        self._add(
            'disk_formats',
            images.disk_formats(needs.image_ids(self._snapshot)),
        )
