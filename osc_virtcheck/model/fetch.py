"""How a question asks for facts, from a cloud or from a file alike."""

import enum
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

import msgspec

from osc_virtcheck.model import pools, releases, selection
from osc_virtcheck.model.base import Failure, Listing, ReadError, items, known
from osc_virtcheck.model.nodes import Aggregate, ComputeNode
from osc_virtcheck.model.pools import PoolOptions
from osc_virtcheck.model.selection import (
    ALL_NODES,
    NodeSelector,
    ServerSelector,
)
from osc_virtcheck.model.servers import HIDDEN_HOST, WHOLE_LIST, Server
from osc_virtcheck.model.snapshot import (
    PROVIDER_PARTS,
    PROVIDER_SUMMARY,
    Part,
    Snapshot,
    failure_of,
)

# To read a larger share of the hosts one by one takes longer than a refresh.
_MOST_READ_ALONE = 0.1

# Given what is known of the cloud now, returns a snapshot to refresh.
Earlier = Callable[[Snapshot], Snapshot | None]


class CloudList(enum.Enum):
    """A list of the whole cloud. The value is what a message calls it."""

    SERVICES = 'Availability zones'
    AGGREGATES = 'Aggregates'
    PROVIDERS = 'Resource providers'
    SHARING_PROVIDERS = 'Sharing providers'
    PROJECTS = 'Projects'
    SERVER_GROUPS = 'Server groups'
    VOCABULARY = 'Trait and class names'
    FLAVORS = 'Flavors'
    IMAGES = 'Images'
    MIGRATIONS = 'Migrations'
    BUSY_SERVERS = 'Busy servers'
    DELETED_SERVERS = 'Deleted servers'
    SEGMENTS = 'Network segments'

    @property
    def field(self) -> str:
        """Where a snapshot holds it."""
        return self.name.lower()


class Fetch:
    """Gives a question the facts of a snapshot, and notes those that failed.

    Only a fact that was asked for can be a read error. ``CloudFetch`` first
    reads each fact into the snapshot, and reads none twice.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self._errors: list[ReadError] = []
        self._probed_ids: set[str] = set()
        self.is_whole = False
        self._needs_zone_pins = False

    def result(self) -> Snapshot:
        """Return the snapshot for the answer, with its read errors."""
        snapshot = self.snapshot
        if self.is_whole and not self._needs_zone_pins:
            # The cache lacks them, and must not change an answer.
            snapshot = without_zone_pins(snapshot)
        probes = snapshot.probes
        return msgspec.structs.replace(
            snapshot,
            probes={k: p for k, p in probes.items() if k in self._probed_ids},
            read_errors=tuple(dict.fromkeys(self._errors)),
        )

    def whole_cloud(
        self, selector: NodeSelector = ALL_NODES, *, probe: bool = False
    ) -> None:
        """Read everything at once, unless only a few hosts are selected.

        Call it first, and then ask for each fact that the question uses.
        """
        if not self.is_whole and self._selects_many(selector):
            self.is_whole = True
            self._read_whole_cloud(probe=probe)

    def start_from(self, load: Earlier | None) -> None:
        """Let ``whole_cloud`` refresh another snapshot than the cache's."""

    def lists(self, *lists: CloudList) -> None:
        snapshot = self.snapshot
        for each in lists:
            self._note(each.value, getattr(snapshot, each.field))
        vocabulary = known(snapshot.vocabulary)
        if CloudList.VOCABULARY in lists and vocabulary:
            self._note('Class names', vocabulary.resource_classes)
        if CloudList.SHARING_PROVIDERS in lists:
            for sharing in known(snapshot.sharing_providers) or ():
                failure = failure_of(sharing.provider, PROVIDER_SUMMARY)
                self._note(sharing.provider.name, failure)

    def cells(self) -> None:
        """Ask for the compute services, each with its cell."""
        self.lists(CloudList.SERVICES)

    def nodes(
        self,
        selector: NodeSelector,
        *lists: CloudList,
        parts: Part = Part.NOTHING,
    ) -> Sequence[ComputeNode]:
        """Return the selected nodes, and ask for parts of their providers.

        The ``lists`` are read while Nova lists the nodes.
        """
        nodes = selection.select_nodes(self.snapshot, selector)
        if not selector.names and selector.ids is None:
            self._note_missing_nodes()
        self.providers({n.id: n.hypervisor_hostname for n in nodes}, parts)
        if Part.ROOT_TRAITS in parts:
            self.root_traits(nodes)
        self.lists(*lists)
        return nodes

    def providers(self, roots: Mapping[str, str], parts: Part) -> None:
        """Ask for the providers under these roots: their names, by UUID."""
        if parts & PROVIDER_PARTS:
            for uuid, name in roots.items():
                self._note(name, self.snapshot.tree(uuid, parts))

    def every_provider(self) -> None:
        """Ask for all parts of all providers, with a hypervisor or not."""
        self.lists(CloudList.PROVIDERS)
        names = {uuid: root.name for uuid, root in self.snapshot.roots.items()}
        self.providers(names, PROVIDER_PARTS)

    def root_traits(self, nodes: Sequence[ComputeNode]) -> None:
        for node in nodes:
            if node.is_qemu:
                traits = self.snapshot.root_traits(node)
                self._note(node.hypervisor_hostname, traits)

    def probes(
        self,
        nodes: Sequence[ComputeNode],
        *,
        capabilities: bool = False,
        domains: bool = False,
    ) -> None:
        """With --probe, ask for these hosts' probes, and for parts of them."""
        self._probed_ids.update(node.id for node in nodes)
        for node in nodes:
            facts: list[object] = [self.snapshot.probes.get(node.id)]
            probe = known(self.snapshot.probes.get(node.id))
            if probe and capabilities:
                facts.append(probe.capabilities)
            if probe and domains:
                facts.append(probe.domains)
                if listing := known(probe.domains):
                    facts += (Failure(e.reason) for e in listing.errors)
            self._errors += node.probe_errors(*facts)

    def probe_parts(self, node: ComputeNode, *parts: object) -> None:
        """Say which further parts of a host's probe the question uses."""
        self._errors += node.probe_errors(*parts)

    def boot_times(
        self, nodes: Sequence[ComputeNode], *, from_hosts: bool = False
    ) -> None:
        """Ask Nova when those of these QEMU hosts that are up have booted.

        With ``from_hosts`` it has to ask each host, and not use its records.
        """
        for node in nodes:
            boot_time = self.snapshot.boot_times.get(node.id)
            self._note(node.hypervisor_hostname, boot_time)

    def pools(
        self, nodes: Sequence[ComputeNode], options: PoolOptions
    ) -> None:
        """Ask for the use of the other nodes that could share their disks."""
        if not pools.may_have_peers(self.snapshot, nodes, options):
            return
        self._note_missing_nodes()
        ids = {node.id for node in nodes}
        peers = {
            node.id: node.hypervisor_hostname
            for group in pools.with_peers(self.snapshot, nodes, options)
            for node in group
            if node.id not in ids
        }
        self.providers(peers, Part.USAGES)
        if ids & self._probed_ids:
            # No peer is probed for this, but a file has their probes.
            self._probed_ids.update(peers)

    def aggregate_members(self, aggregates: Collection[Aggregate]) -> None:
        """Ask for the members of Placement's copy of each aggregate."""
        for each in aggregates:
            members = self.snapshot.aggregate_members.get(each.uuid)
            self._note(f'Aggregate {each.name}', members)

    def servers(self, selector: ServerSelector) -> list[Server]:
        """Return those of the selected servers that could be read."""
        if not selector.nodes.is_everything:
            if not self.nodes(selector.nodes):
                return []
            self._note(WHOLE_LIST, self.snapshot.hides_hosts and HIDDEN_HOST)
        self._note(WHOLE_LIST, self.snapshot.servers)
        if listing := known(self.snapshot.servers):
            self._errors += listing.errors
        return selection.match_servers(self.snapshot, selector)

    def nodes_of(self, servers: Sequence[Server]) -> Sequence[ComputeNode]:
        """Return the nodes that these servers are on."""
        nodes = []
        # Whether a hidden host matters is for the question to say.
        for server in (s for s in servers if not s.host_is_hidden):
            nodes.append(node := self.snapshot.node_of(server))
            self._note(server.label, node)
        return selection.sorted_nodes(filter(None, map(known, nodes)))

    def server_facts(self, servers: Sequence[Server], field: str) -> None:
        """Ask for one field of each server that Nova's list does not give.

        It is ``boot_image``, ``boot_details``, ``share_ids`` or ``console``.
        """
        ids = {server.id for server in servers}
        for server in items(self.snapshot.servers):
            if server.id in ids:
                self._note(server.label, getattr(server, field))

    def guest_facts(self, servers: Sequence[Server]) -> None:
        """Ask for the images, volumes and shares that a move depends on."""
        self.volumes(sorted({key for s in servers for key in s.volume_ids}))
        self.server_facts(servers, 'boot_image')
        self.server_facts(servers, 'boot_details')
        with_shares = list(filter(self.snapshot.can_have_shares, servers))
        self.server_facts(with_shares, 'share_ids')

    def zone_pins(self) -> None:
        """Ask which zone each server is pinned to.

        No list tells whose pin has changed, so after a refresh this takes
        the whole list of servers.
        """
        self._needs_zone_pins = True
        if self.snapshot.nova_has(releases.CHANGES_ZONE_PINS):
            for server in items(self.snapshot.servers):
                self._note(server.label, server.pinned_zone)

    def volumes(self, ids: Sequence[str]) -> None:
        self._note_each('Volume', ids, self.snapshot.volumes)

    def disk_formats(self, image_ids: Sequence[str]) -> None:
        self._note_each('Image', image_ids, self.snapshot.disk_formats)

    def image(self, name: str) -> None:
        """Ask for the images with this name or ID."""

    def project(self, name: str) -> None:
        """Ask for the projects with this name or ID."""

    def quota(self, project_id: str, flavor_ids: Sequence[str]) -> None:
        """Ask for a project's quota, and who may use these private flavors."""
        snapshot = self.snapshot
        self._note_each('Quota of project', [project_id], snapshot.quotas)
        self._note_each('Access to flavor', flavor_ids, snapshot.flavor_access)

    def recheck_consumers(self, uuids: Sequence[str]) -> None:
        """Ask for a second read, which is later than all reads before it."""
        self._note_each('Consumer', uuids, self.snapshot.consumers)

    def recheck_providers(self, uuids: Sequence[str]) -> None:
        """Ask again whether each is a provider, and whether a hypervisor."""
        self._note_each('Provider', uuids, self.snapshot.pairings)

    def _read_whole_cloud(self, *, probe: bool) -> None:
        """A file holds the whole cloud already."""

    def _selects_many(self, selector: NodeSelector) -> bool:
        if selector.names or selector.ids is not None:
            return False
        if selector.is_everything:
            return True
        allowed = selection.allowed_hosts(self.snapshot, selector)
        hosts = known(self.snapshot.zones) or {}
        return len(set.intersection(*allowed)) > len(hosts) * _MOST_READ_ALONE

    def _note(self, subject: str, fact: object) -> None:
        if isinstance(fact, Failure):
            self._errors.append(ReadError(subject, fact.reason))

    def _note_each(
        self, noun: str, keys: Iterable[str], facts: Mapping[str, object]
    ) -> None:
        for key in keys:
            self._note(f'{noun} {key}', facts.get(key))

    def _note_missing_nodes(self) -> None:
        if listing := known(self.snapshot.nodes):
            self._errors += listing.errors


def without_zone_pins(snapshot: Snapshot) -> Snapshot:
    """Forget the pins that can change with no trace in Nova's lists."""
    listing = known(snapshot.servers)
    if not (listing and snapshot.nova_has(releases.CHANGES_ZONE_PINS)):
        return snapshot
    servers = tuple(server.without_zone_pin() for server in listing.items)
    return msgspec.structs.replace(
        snapshot, servers=Listing(servers, listing.errors)
    )
