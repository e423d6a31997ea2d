"""The facts of a cloud at one time: all of them, or those that were needed."""

import collections
import enum
import functools
from collections.abc import Mapping, Sequence
from typing import Annotated

import msgspec

from osc_virtcheck.model import releases
from osc_virtcheck.model.allocations import (
    Consumer,
    Migration,
    ProviderAllocation,
    ProviderRecheck,
    Time,
)
from osc_virtcheck.model.base import (
    NOT_ASKED,
    Fact,
    Failure,
    Listing,
    Microversion,
    ReadError,
    Record,
    Unknown,
    grouped,
    items,
    known,
)
from osc_virtcheck.model.flavors import Flavor, Image, Quota
from osc_virtcheck.model.nodes import Aggregate, ComputeNode, Service
from osc_virtcheck.model.patching import BootTime
from osc_virtcheck.model.probe import Probe
from osc_virtcheck.model.providers import (
    NO_PROVIDER,
    Provider,
    SharingProvider,
    Tree,
    Vocabulary,
)
from osc_virtcheck.model.scheduler_config import SchedulerConfig
from osc_virtcheck.model.servers import (
    HIDDEN_HOST,
    DiskFormat,
    Project,
    Segment,
    Server,
    ServerAt,
    ServerGroup,
    Volume,
)
from osc_virtcheck.model.text import Id, NodeId, Redact


class Part(enum.Flag):
    """A part of a resource provider. Each takes a request of its own."""

    NOTHING = 0
    USAGES = enum.auto()
    INVENTORIES = enum.auto()
    TRAITS = enum.auto()
    ALLOCATIONS = enum.auto()
    # Only of the root provider, and only of a QEMU node.
    ROOT_TRAITS = enum.auto()


# All that the scheduler sees of a provider.
PROVIDER_SUMMARY = Part.USAGES | Part.INVENTORIES | Part.TRAITS
PROVIDER_PARTS = PROVIDER_SUMMARY | Part.ALLOCATIONS


class Cloud(Record, frozen=True):
    """The cloud as a whole, and the project from which it was seen."""

    newest_compute_microversion: Microversion
    project_id: Id | None = None
    # Zun's containers hold the same classes as servers, on the same hosts.
    has_zun: bool = False
    # Its name in clouds.yaml, or else Keystone's host name.
    name: Annotated[str | None, Redact('cloud')] = None
    region: Annotated[str | None, Redact('region')] = None


class Snapshot(Record, frozen=True, dict=True):
    """A list can hold more than was asked for, so use ``selection``."""

    saved_at: Time
    cloud: Cloud
    # The redaction rule of a listing is for the subjects of its errors.
    nodes: Annotated[Fact[Listing[ComputeNode]], Redact('host')] = (
        msgspec.field(name='hosts')
    )
    services: Fact[tuple[Service, ...]] = NOT_ASKED
    aggregates: Fact[tuple[Aggregate, ...]] = NOT_ASKED
    providers: Fact[tuple[Provider, ...]] = NOT_ASKED
    sharing_providers: Fact[tuple[SharingProvider, ...]] = NOT_ASKED
    projects: Fact[tuple[Project, ...]] = NOT_ASKED
    servers: Annotated[Fact[Listing[Server]], Redact('server-subject')] = (
        NOT_ASKED
    )
    # By node ID. Empty unless the hosts were probed.
    probes: dict[NodeId, Fact[Probe]] = {}
    # By image ID, for the servers of hosts that keep disks in Ceph.
    disk_formats: dict[Id, Fact[DiskFormat]] = {}
    server_groups: Fact[tuple[ServerGroup, ...]] = NOT_ASKED
    vocabulary: Fact[Vocabulary] = NOT_ASKED
    flavors: Annotated[Fact[Listing[Flavor]], Redact('flavor')] = NOT_ASKED
    images: Fact[tuple[Image, ...]] = NOT_ASKED
    migrations: Fact[tuple[Migration, ...]] = NOT_ASKED
    # By UUID, what was read again because it looked wrong the first time.
    consumers: dict[Id, Fact[Consumer]] = {}
    pairings: dict[Id, Fact[ProviderRecheck]] = {}
    # By its UUID, the root providers in Placement's copy of an aggregate.
    aggregate_members: dict[Id, Fact[frozenset[Id]]] = {}
    # From --scheduler-config.
    scheduler_config: SchedulerConfig | None = None
    # By project ID, and by the ID of a private flavor.
    quotas: dict[Id, Fact[tuple[Quota, ...]]] = {}
    flavor_access: dict[Id, Fact[frozenset[Id]]] = {}
    # The servers with a task that should end within minutes.
    busy_servers: Fact[tuple[ServerAt, ...]] = NOT_ASKED
    # The most recently deleted servers, unless Nova has archived them.
    deleted_servers: Fact[tuple[ServerAt, ...]] = NOT_ASKED
    # By volume ID.
    volumes: dict[Id, Fact[Volume]] = {}
    segments: Fact[tuple[Segment, ...]] = NOT_ASKED
    # By node ID, from Nova. The cache and a refreshed file have none.
    boot_times: dict[NodeId, Fact[BootTime]] = {}
    # By Nova's clock, a time before any server was read.
    servers_read_after: Time | None = None
    # In a refreshed file, when everything was last read.
    first_saved_at: Time | None = None
    # Whether its names, addresses and IDs are stand-ins.
    is_redacted: bool = False
    # The failures among the facts asked for. A file does not store them.
    read_errors: Annotated[tuple[ReadError, ...], Redact('subject')] = ()
    # Whether its file is older than --max-age. A file does not store that.
    is_too_old: bool = False

    def nova_has(self, capability: releases.Capability) -> bool | None:
        """Return None if Nova's newest microversion cannot tell."""
        return capability.is_in(self.cloud.newest_compute_microversion)

    @property
    def unreadable_nodes(self) -> int:
        """How many records Nova's list of hypervisors lacks."""
        listing = known(self.nodes)
        return len(set(listing.errors)) if listing else 0

    @functools.cached_property
    def zones(self) -> Fact[Mapping[str, str]]:
        """The availability zone of each service host."""
        if isinstance(self.services, Unknown):
            return self.services
        return {s.host: s.zone for s in self.services if s.zone is not None}

    @functools.cached_property
    def roots(self) -> Mapping[str, Provider]:
        """The root providers, by UUID."""
        return {p.uuid: p for p in known(self.providers) or () if p.is_root}

    def root_traits(self, node: ComputeNode) -> Fact[frozenset[str]]:
        if isinstance(self.providers, Unknown):
            return self.providers
        root = self.roots.get(node.id)
        return root.traits if root else NO_PROVIDER

    def tree(self, root_uuid: str, parts: Part) -> Fact[Tree]:
        """Return a root's providers, unless a needed part of one failed."""
        if isinstance(self.providers, Unknown):
            return self.providers
        if root_uuid not in self.roots:
            return NO_PROVIDER
        tree = self._trees[root_uuid]
        failures = (failure_of(provider, parts) for provider in tree)
        return next(filter(None, failures), tuple(tree))

    @functools.cached_property
    def allocations(self) -> Mapping[str, Sequence[ProviderAllocation]]:
        """The allocations that were read, by the consumer's UUID."""
        found = collections.defaultdict(list)
        for p in sorted(known(self.providers) or (), key=lambda p: p.uuid):
            root = self.roots.get(p.root_uuid, p)
            for each in known(p.allocations) or ():
                found[each.consumer_uuid].append(
                    ProviderAllocation(
                        p.uuid, root.uuid, root.name, each.amounts
                    )
                )
        return dict(found)

    def orphans(self) -> list[Provider]:
        """Return the roots that are no hypervisor and no sharing provider."""
        taken = {node.id for node in items(self.nodes)}
        taken.update(
            s.provider.root_uuid for s in known(self.sharing_providers) or ()
        )
        return [root for uuid, root in self.roots.items() if uuid not in taken]

    @functools.cached_property
    def hides_hosts(self) -> bool:
        """Whether policy hides which host a server is on."""
        return any(server.host_is_hidden for server in items(self.servers))

    @functools.cached_property
    def may_have_segments(self) -> bool:
        """Whether the cloud may have a routed network, read or not."""
        return isinstance(self.segments, Failure) or any(
            provider.is_segment for provider in known(self.providers) or ()
        )

    def node_of(self, server: Server) -> Fact[ComputeNode] | None:
        """Return the node that a server is on, or None if it is on none."""
        if server.cell_is_down:
            return Failure('its cell is down')
        if server.host_is_hidden:
            return HIDDEN_HOST
        if server.service_host is None:
            return None
        if isinstance(self.nodes, Unknown):
            return self.nodes
        if nodes := self.nodes_of(server):
            return nodes[0]
        return Failure(
            f'Nova lists no hypervisor for the host {server.service_host}'
        )

    def nodes_of(self, server: Server) -> list[ComputeNode]:
        """Return its nodes, its own first. A renamed libvirt host has two."""
        nodes = filter(
            server.is_on, self._nodes_by_host.get(server.service_host, ())
        )
        return sorted(
            nodes,
            key=lambda n: n.hypervisor_hostname != server.hypervisor_hostname,
        )

    def servers_on(self, node: ComputeNode) -> list[Server]:
        servers = self._servers_by_host.get(node.service_host, ())
        return [server for server in servers if server.is_on(node)]

    def server_ids_on(self, node: ComputeNode | None) -> Fact[frozenset[str]]:
        """Return the IDs of the servers on a node, or with None, on any."""
        if isinstance(self.servers, Unknown):
            return self.servers
        if self.hides_hosts:
            return HIDDEN_HOST
        servers = self.servers_on(node) if node else self.servers.items
        return frozenset(s.id for s in servers if s.hypervisor_hostname)

    def is_on_qemu(self, server: Server) -> bool:
        node = known(self.node_of(server))
        return node is not None and node.is_qemu

    def may_ask_console(self, server: Server) -> bool:
        """Tell whether it is safe to ask for a server's console log.

        For a guest that is not running Nova may record a fault, and for one
        on a host that is down the request stalls.
        """
        node = known(self.node_of(server))
        answers = (
            node.is_up and node.is_qemu if node else server.host_is_hidden
        )
        return server.is_running and answers

    def can_have_shares(self, server: Server) -> bool:
        """A share needs hw:mem_page_size, or file-backed memory."""
        specs = server.flavor and server.flavor.extra_specs
        return bool(
            (
                'hw:mem_page_size' in (specs or ())
                or server.service_host in self._hosts_with_file_memory
            )
            and self.nova_has(releases.MANILA_SHARES)
        )

    @functools.cached_property
    def _hosts_with_file_memory(self) -> set[str]:
        return {
            node.service_host
            for node in items(self.nodes)
            if 'COMPUTE_MEM_BACKING_FILE'
            in (known(self.root_traits(node)) or ())
        }

    @functools.cached_property
    def _trees(self) -> Mapping[str, Sequence[Provider]]:
        providers = known(self.providers) or ()
        in_order = sorted(providers, key=lambda p: (not p.is_root, p.name))
        return grouped((p.root_uuid, p) for p in in_order)

    @functools.cached_property
    def _nodes_by_host(self) -> Mapping[str | None, Sequence[ComputeNode]]:
        return grouped((n.service_host, n) for n in items(self.nodes))

    @functools.cached_property
    def _servers_by_host(self) -> Mapping[str | None, Sequence[Server]]:
        return grouped((s.service_host, s) for s in items(self.servers))


class WhatIfSnapshot(Snapshot, frozen=True, kw_only=True):
    """The cloud as it would be after some changes. No file holds one."""

    actual: Snapshot
    # By the ID of each added node, the ID of the actual one that it is like.
    added_nodes: dict[str, str] = {}

    def original(self, node: ComputeNode) -> ComputeNode:
        """Return the actual node that this one is, or is a copy of."""
        return self._actual_nodes[self.added_nodes.get(node.id, node.id)]

    def is_actual(self, server: Server) -> bool:
        """Tell whether the server exists, and is really on that host."""
        on_host = self.actual._servers_by_host.get(server.service_host, ())
        return any(each.id == server.id for each in on_host)

    @functools.cached_property
    def _actual_nodes(self) -> Mapping[str, ComputeNode]:
        return {node.id: node for node in items(self.actual.nodes)}


def failure_of(provider: Provider, parts: Part) -> Failure | None:
    """Return why one of these parts of a provider could not be read."""
    for part, fact in (
        (Part.USAGES, provider.usages),
        (Part.INVENTORIES, provider.inventories),
        (Part.TRAITS, provider.traits),
        (Part.ALLOCATIONS, provider.allocations),
    ):
        if isinstance(fact, Failure) and part in parts:
            return fact
    return None
