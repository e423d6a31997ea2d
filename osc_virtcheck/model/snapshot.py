"""All the facts of a cloud at one time, and reading from them."""

import collections
import datetime
from collections.abc import Collection, Mapping, Sequence
from typing import Annotated

import msgspec

from osc_virtcheck.model.allocations import Consumer, Migration, Pairing
from osc_virtcheck.model.base import (
    NOT_ASKED,
    Fact,
    Failure,
    Listing,
    Record,
    Unknown,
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
from osc_virtcheck.model.reader import (
    HIDDEN_HOST,
    NO_PROVIDER,
    Cloud,
    ServerQuery,
)
from osc_virtcheck.model.servers import (
    BootDetails,
    BootImage,
    ConsoleHint,
    DiskFormat,
    Project,
    Server,
    ServerGroup,
)


class Snapshot(Record, frozen=True):
    """The content of a facts file.

    ``format`` and ``version`` come first and never change their meaning,
    so that any release can tell what it has been given.
    """

    format: str
    version: int
    saved_at: Annotated[datetime.datetime, msgspec.Meta(tz=True)]
    cloud: Cloud
    hosts: Listing[Host]
    services: Fact[tuple[Service, ...]]
    aggregates: Fact[tuple[Aggregate, ...]]
    providers: Fact[tuple[Provider, ...]]
    sharing_providers: Fact[tuple[SharingProvider, ...]]
    projects: Fact[tuple[Project, ...]]
    servers: Fact[Listing[Server]]
    # By host ID. Empty unless the hosts were probed.
    probes: dict[str, Fact[Probe]] = {}
    # By image ID, for the servers of hosts that keep disks in Ceph.
    disk_formats: dict[str, Fact[DiskFormat]] = {}
    server_groups: Fact[tuple[ServerGroup, ...]] = NOT_ASKED
    vocabulary: Fact[Vocabulary] = NOT_ASKED
    flavors: Fact[Listing[Flavor]] = NOT_ASKED
    images: Fact[tuple[Image, ...]] = NOT_ASKED
    migrations: Fact[tuple[Migration, ...]] = NOT_ASKED
    # The second looks at what seemed wrong in the facts above, by UUID.
    consumers: dict[str, Fact[Consumer]] = {}
    pairings: dict[str, Fact[Pairing]] = {}
    # The root providers in Placement's copy of each zone's aggregate.
    aggregate_members: dict[str, Fact[frozenset[str]]] = {}


_NO_CONSOLE = Failure(
    'the facts file holds no console log for it; save one with --console-log'
)


class SnapshotReader:
    """A ``Reader`` that gives back what was stored, failures included."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot

    def cloud(self) -> Cloud:
        return self._snapshot.cloud

    def hosts(
        self, names: Collection[str], ahead: Detail | None = None
    ) -> Fact[Listing[Host]]:
        return self._snapshot.hosts

    def services(self) -> Fact[tuple[Service, ...]]:
        return self._snapshot.services

    def aggregates(self) -> Fact[tuple[Aggregate, ...]]:
        return self._snapshot.aggregates

    def aggregate_members(self, uuid: str) -> Fact[frozenset[str]]:
        return self._snapshot.aggregate_members.get(uuid, NOT_ASKED)

    def listed_providers(self) -> Fact[tuple[Provider, ...]]:
        return self._snapshot.providers

    def root_traits(
        self, uuids: Collection[str]
    ) -> Mapping[str, Fact[frozenset[str]]]:
        providers = self._snapshot.providers
        if isinstance(providers, Unknown):
            return dict.fromkeys(uuids, providers)
        traits = {p.uuid: p.traits for p in providers if p.is_root}
        return {uuid: traits.get(uuid, NO_PROVIDER) for uuid in uuids}

    def providers(
        self, root_uuids: Collection[str], detail: Detail
    ) -> Fact[tuple[Provider, ...]]:
        return self._snapshot.providers

    def sharing_providers(self) -> Fact[tuple[SharingProvider, ...]]:
        return self._snapshot.sharing_providers

    def vocabulary(self) -> Fact[Vocabulary]:
        return self._snapshot.vocabulary

    def flavors(self) -> Fact[Listing[Flavor]]:
        return self._snapshot.flavors

    def images(self, name: str | None) -> Fact[tuple[Image, ...]]:
        return self._snapshot.images

    def projects(self, name: str | None) -> Fact[tuple[Project, ...]]:
        return self._snapshot.projects

    def servers(self, query: ServerQuery) -> Fact[Listing[Server]]:
        return self._snapshot.servers

    def placed_server_ids(self) -> Fact[frozenset[str]]:
        servers = self._placed_servers()
        if isinstance(servers, Unknown):
            return servers
        return frozenset(server.id for server in servers)

    def server_ids(
        self, hosts: Sequence[Host]
    ) -> Mapping[str, Fact[frozenset[str]]]:
        servers = self._placed_servers()
        if isinstance(servers, Unknown):
            return {host.id: servers for host in hosts}
        by_service = collections.defaultdict(list)
        for server in servers:
            by_service[server.service_host].append(server)
        return {
            host.id: frozenset(
                s.id for s in by_service[host.service_host] if s.is_on(host)
            )
            for host in hosts
        }

    def _placed_servers(self) -> Fact[list[Server]]:
        listing = self._snapshot.servers
        if isinstance(listing, Unknown):
            return listing
        if any(server.host_is_hidden for server in listing.items):
            return HIDDEN_HOST
        return [s for s in listing.items if s.hypervisor_hostname]

    def migrations(self) -> Fact[tuple[Migration, ...]]:
        return self._snapshot.migrations

    def consumers(self, uuids: Sequence[str]) -> Mapping[str, Fact[Consumer]]:
        return {u: self._snapshot.consumers.get(u, NOT_ASKED) for u in uuids}

    def pairings(self, uuids: Sequence[str]) -> Mapping[str, Fact[Pairing]]:
        return {u: self._snapshot.pairings.get(u, NOT_ASKED) for u in uuids}

    def server_groups(self) -> Fact[tuple[ServerGroup, ...]]:
        return self._snapshot.server_groups

    def boot_images(
        self, servers: Sequence[Server]
    ) -> Sequence[Fact[BootImage]]:
        return [server.boot_image for server in servers]

    def boot_details(
        self, servers: Sequence[Server]
    ) -> Sequence[Fact[BootDetails]]:
        return [server.boot_details for server in servers]

    def consoles(
        self, servers: Sequence[Server]
    ) -> Sequence[Fact[ConsoleHint]]:
        return [
            _NO_CONSOLE if server.console == NOT_ASKED else server.console
            for server in servers
        ]

    def share_ids(
        self, servers: Sequence[Server]
    ) -> Sequence[Fact[tuple[str, ...]]]:
        return [server.share_ids for server in servers]

    def disk_formats(
        self, image_ids: Sequence[str]
    ) -> Sequence[Fact[DiskFormat]]:
        stored = self._snapshot.disk_formats
        return [stored.get(image_id, NOT_ASKED) for image_id in image_ids]

    def has_probes(self) -> bool:
        return bool(self._snapshot.probes)

    def probes(self, hosts: Sequence[Host]) -> Mapping[str, Fact[Probe]]:
        stored = self._snapshot.probes
        return {host.id: stored.get(host.id, NOT_ASKED) for host in hosts}
