"""The ``Reader`` for a live cloud."""

import functools
import threading
from collections.abc import Callable, Collection, Mapping, Sequence

from openstack.connection import Connection

from osc_virtcheck.collect import (
    console,
    flavors,
    glance,
    migrations,
    nodes,
    projects,
    server_groups,
    server_ids,
    servers,
    shares,
)
from osc_virtcheck.collect.failures import attempt
from osc_virtcheck.collect.http import Api
from osc_virtcheck.collect.identity import Identity
from osc_virtcheck.collect.images import Images
from osc_virtcheck.collect.nova import Nova, joined
from osc_virtcheck.collect.placement import Placement
from osc_virtcheck.collect.suspects import Suspects
from osc_virtcheck.collect.tokens import Token
from osc_virtcheck.collect.workers import Workers
from osc_virtcheck.model import selection
from osc_virtcheck.model.allocations import Consumer, Migration, Pairing
from osc_virtcheck.model.base import (
    NOT_ASKED,
    Fact,
    Listing,
    Unknown,
    known,
    require,
)
from osc_virtcheck.model.flavors import Flavor, Image
from osc_virtcheck.model.nodes import Aggregate, Host, Service
from osc_virtcheck.model.probe import Probe
from osc_virtcheck.model.providers import (
    Detail,
    Provider,
    SharingProvider,
    Vocabulary,
)
from osc_virtcheck.model.reader import Cloud, ServerQuery
from osc_virtcheck.model.servers import (
    BootDetails,
    BootImage,
    ConsoleHint,
    DiskFormat,
    Project,
    Server,
    ServerGroup,
)

# Up to this many hosts are looked up by name, and more in the whole list.
_FEW_NAMES = 20

Prober = Callable[[Sequence[Host]], Mapping[str, Fact[Probe]]]


class CloudReader:
    """Reads what is asked for, and asks for nothing twice."""

    def __init__(
        self,
        connection: Connection,
        login: Identity,
        token: Token,
        workers: Workers,
        timeout_s: float,
        prober: Prober | None = None,
    ) -> None:
        slots = threading.Semaphore(workers.count)

        def api(name: str, service: str) -> Api:
            connect = functools.partial(getattr, connection, service)
            return Api(name, connect, token, timeout_s, slots)

        self._login = login
        self._workers = workers
        self._nova = Nova(api('Nova', 'compute'))
        self._placement = Placement(api('Placement', 'placement'), workers)
        self._suspects = Suspects(self._nova, self._placement, workers)
        self._keystone = api('Keystone', 'identity')
        self._glance = api('Glance', 'image')
        self._images = Images(
            self._nova,
            self._glance,
            api('Cinder', 'block_storage'),
            workers,
        )
        self._prober = prober
        self._probes: dict[str, Fact[Probe]] = {}
        self._all_hosts: Fact[Listing[Host]] | None = None
        self._look_up = functools.cache(
            functools.partial(nodes.look_up, self._nova)
        )

    def cloud(self) -> Cloud:
        newest = attempt(lambda: self._nova.newest)
        return Cloud(
            require(newest, 'the compute API'),
            self._login.project.id if self._login.project else None,
            has_zun='container' in self._login.service_types,
        )

    def hosts(
        self, names: Collection[str], ahead: Detail | None = None
    ) -> Fact[Listing[Host]]:
        if self._all_hosts is None and 0 < len(names) <= _FEW_NAMES:
            found = attempt(self._named_hosts, sorted(names))
            if found is not None:
                return found
        if self._all_hosts is None:
            self._all_hosts = attempt(self._every_host, ahead)
        return self._all_hosts

    def _named_hosts(self, names: Sequence[str]) -> Listing[Host] | None:
        found = self._workers.map(self._look_up, names)
        listings = [listing for listing in found if listing is not None]
        if len(listings) < len(names):
            return None
        listing = joined(listings)
        return Listing(selection.sorted_hosts(listing.items), listing.gaps)

    def _every_host(self, ahead: Detail | None) -> Listing[Host]:
        # If Nova is of no use, that should not wait for Placement.
        self._nova.microversion()
        with self._placement.reading_ahead(ahead):
            providers = known(self._placement.listed()) or ()
            roots = [provider for provider in providers if provider.is_root]
            return nodes.list_all(self._nova, self._workers, roots)

    def services(self) -> Fact[tuple[Service, ...]]:
        return self._services

    @functools.cached_property
    def _services(self) -> Fact[tuple[Service, ...]]:
        return attempt(nodes.services, self._nova)

    def aggregates(self) -> Fact[tuple[Aggregate, ...]]:
        return self._aggregates

    @functools.cached_property
    def _aggregates(self) -> Fact[tuple[Aggregate, ...]]:
        return attempt(nodes.aggregates, self._nova)

    def aggregate_members(self, uuid: str) -> Fact[frozenset[str]]:
        return attempt(self._placement.aggregate_members, uuid)

    def listed_providers(self) -> Fact[tuple[Provider, ...]]:
        return self._placement.listed()

    def root_traits(
        self, uuids: Collection[str]
    ) -> Mapping[str, Fact[frozenset[str]]]:
        return self._placement.root_traits(uuids)

    def providers(
        self, root_uuids: Collection[str], detail: Detail
    ) -> Fact[tuple[Provider, ...]]:
        return self._placement.providers(root_uuids, detail)

    def sharing_providers(self) -> Fact[tuple[SharingProvider, ...]]:
        return self._placement.sharing_providers

    def vocabulary(self) -> Fact[Vocabulary]:
        return self._vocabulary

    @functools.cached_property
    def _vocabulary(self) -> Fact[Vocabulary]:
        return attempt(self._placement.vocabulary)

    def flavors(self) -> Fact[Listing[Flavor]]:
        return self._flavors

    @functools.cached_property
    def _flavors(self) -> Fact[Listing[Flavor]]:
        return attempt(flavors.read, self._nova)

    def images(self, name: str | None) -> Fact[tuple[Image, ...]]:
        return attempt(glance.read, self._glance, name)

    def projects(self, name: str | None) -> Fact[tuple[Project, ...]]:
        own = self._login.project
        if own and name == own.id:
            return (own,)
        found = attempt(projects.read, self._keystone, name)
        # A tenant may not list projects, but can still name its own.
        if own and name == own.name and isinstance(found, Unknown):
            return (own,)
        return found

    def servers(self, query: ServerQuery) -> Fact[Listing[Server]]:
        own_project_id = self.cloud().project_id
        return attempt(
            servers.read, self._nova, self._workers, query, own_project_id
        )

    def placed_server_ids(self) -> Fact[frozenset[str]]:
        return attempt(server_ids.placed, self._nova, self._workers)

    def server_ids(
        self, hosts: Sequence[Host]
    ) -> Mapping[str, Fact[frozenset[str]]]:
        return server_ids.by_host(self._nova, self._workers, hosts)

    def migrations(self) -> Fact[tuple[Migration, ...]]:
        return attempt(migrations.read_open, self._nova)

    def consumers(self, uuids: Sequence[str]) -> Mapping[str, Fact[Consumer]]:
        return self._suspects.consumers(uuids)

    def pairings(self, uuids: Sequence[str]) -> Mapping[str, Fact[Pairing]]:
        return self._suspects.pairings(uuids)

    def server_groups(self) -> Fact[tuple[ServerGroup, ...]]:
        return attempt(server_groups.read, self._nova, self._login)

    def boot_images(
        self, servers: Sequence[Server]
    ) -> Sequence[Fact[BootImage]]:
        return self._images.of_servers(servers)

    def boot_details(
        self, servers: Sequence[Server]
    ) -> Sequence[Fact[BootDetails]]:
        return self._images.details(servers)

    def consoles(
        self, servers: Sequence[Server]
    ) -> Sequence[Fact[ConsoleHint]]:
        return console.read(self._nova, self._workers, servers)

    def share_ids(
        self, servers: Sequence[Server]
    ) -> Sequence[Fact[tuple[str, ...]]]:
        return shares.read(self._nova, self._workers, self._login, servers)

    def disk_formats(
        self, image_ids: Sequence[str]
    ) -> Sequence[Fact[DiskFormat]]:
        return self._images.disk_formats(image_ids)

    def has_probes(self) -> bool:
        return self._prober is not None

    def probes(self, hosts: Sequence[Host]) -> Mapping[str, Fact[Probe]]:
        new = [host for host in hosts if host.id not in self._probes]
        if self._prober and new:
            self._probes.update(self._prober(new))
        return {h.id: self._probes.get(h.id, NOT_ASKED) for h in hosts}
