"""What a live cloud and a facts file both have to provide."""

from collections.abc import Collection, Mapping, Sequence
from typing import Protocol

from osc_virtcheck.model.allocations import Consumer, Migration, Pairing
from osc_virtcheck.model.base import (
    Fact,
    Failure,
    Listing,
    NotCollected,
    Record,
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
from osc_virtcheck.model.servers import (
    BootDetails,
    BootImage,
    ConsoleHint,
    DiskFormat,
    Project,
    Server,
    ServerGroup,
)

Microversion = tuple[int, int]

NO_PROVIDER = NotCollected('Placement has no resource provider for it')
HIDDEN_HOST = Failure(
    'Nova does not show this login which host a server is on (policy rule '
    'os_compute_api:os-extended-server-attributes, admin role by default)'
)


class Cloud(Record, frozen=True):
    """The cloud as a whole, and the project from which it was seen."""

    newest_compute_microversion: Microversion
    project_id: str | None = None
    # Zun's containers hold the same classes as servers, on the same hosts.
    has_zun: bool = False


class ServerQuery(Record, frozen=True):
    """Hints at the servers that are wanted. An empty field means any."""

    names: tuple[str, ...] = ()
    project_id: str | None = None
    service_hosts: frozenset[str] = frozenset()


class Reader(Protocol):
    """Plain reads. Each returns at least what was asked for, maybe more."""

    def cloud(self) -> Cloud: ...

    def hosts(
        self, names: Collection[str], ahead: Detail | None = None
    ) -> Fact[Listing[Host]]:
        """Return every host that the names could mean; with none, all.

        ``ahead`` says what will be asked of every host's providers next.
        """

    def services(self) -> Fact[tuple[Service, ...]]: ...

    def aggregates(self) -> Fact[tuple[Aggregate, ...]]: ...

    def aggregate_members(self, uuid: str) -> Fact[frozenset[str]]:
        """Return the root providers in Placement's copy of an aggregate."""

    def listed_providers(self) -> Fact[tuple[Provider, ...]]:
        """Return every provider, in no detail."""

    def root_traits(
        self, uuids: Collection[str]
    ) -> Mapping[str, Fact[frozenset[str]]]:
        """Return the traits of each provider, or ``NO_PROVIDER``."""

    def providers(
        self, root_uuids: Collection[str], detail: Detail
    ) -> Fact[tuple[Provider, ...]]:
        """Return the providers of these trees."""

    def sharing_providers(self) -> Fact[tuple[SharingProvider, ...]]:
        """Return every sharing provider, in full detail."""

    def vocabulary(self) -> Fact[Vocabulary]: ...

    def flavors(self) -> Fact[Listing[Flavor]]: ...

    def images(self, name: str | None) -> Fact[tuple[Image, ...]]:
        """Return every image that a name or ID could mean."""

    def projects(self, name: str | None) -> Fact[tuple[Project, ...]]:
        """Return every project that a name or ID could mean."""

    def servers(self, query: ServerQuery) -> Fact[Listing[Server]]: ...

    def placed_server_ids(self) -> Fact[frozenset[str]]:
        """Return the IDs of all servers that are on a host."""

    def server_ids(
        self, hosts: Sequence[Host]
    ) -> Mapping[str, Fact[frozenset[str]]]:
        """Return the IDs of the servers on each host, by its ID."""

    def migrations(self) -> Fact[tuple[Migration, ...]]:
        """Return the migrations that are open."""

    def consumers(self, uuids: Sequence[str]) -> Mapping[str, Fact[Consumer]]:
        """Return a look at each that is later than every read before it."""

    def pairings(self, uuids: Sequence[str]) -> Mapping[str, Fact[Pairing]]:
        """Return a look at each that is later than every read before it."""

    def server_groups(self) -> Fact[tuple[ServerGroup, ...]]:
        """Return the server groups of all projects."""

    def boot_images(
        self, servers: Sequence[Server]
    ) -> Sequence[Fact[BootImage]]:
        """Return the image properties of each server, in order."""

    def boot_details(
        self, servers: Sequence[Server]
    ) -> Sequence[Fact[BootDetails]]:
        """Return what else it takes to schedule each server, in order."""

    def consoles(
        self, servers: Sequence[Server]
    ) -> Sequence[Fact[ConsoleHint]]:
        """Return what the console log of each server says, in order."""

    def share_ids(
        self, servers: Sequence[Server]
    ) -> Sequence[Fact[tuple[str, ...]]]:
        """Return the Manila shares of each server, in order."""

    def disk_formats(
        self, image_ids: Sequence[str]
    ) -> Sequence[Fact[DiskFormat]]:
        """Return the disk format of each image, in order."""

    def has_probes(self) -> bool:
        """Whether the hosts can be probed, or were when facts were saved."""

    def probes(self, hosts: Sequence[Host]) -> Mapping[str, Fact[Probe]]:
        """Return the probe of each host, by its ID."""
