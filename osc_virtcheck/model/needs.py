"""What a question asks to have collected."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeAlias, TypeVar

from osc_virtcheck.model import pools, selection
from osc_virtcheck.model.base import known
from osc_virtcheck.model.nodes import Aggregate, ComputeNode
from osc_virtcheck.model.pools import PoolOptions
from osc_virtcheck.model.selection import NodeSelector, ServerSelector
from osc_virtcheck.model.servers import Server
from osc_virtcheck.model.snapshot import Need, Snapshot

_Options = TypeVar('_Options')


@dataclasses.dataclass(frozen=True)
class Needs:
    """Kinds of facts, and the nodes or the servers that they are about."""

    facts: Need = Need.NOTHING
    nodes: NodeSelector | None = None
    servers: ServerSelector | None = None
    # Also the use of the other nodes that could share the disks of ``nodes``.
    pools: PoolOptions | None = None
    # Also the providers under these roots, which need not be nodes.
    root_uuids: Sequence[str] = ()
    # The members of these aggregates in Placement.
    aggregates: Sequence[Aggregate] = ()
    # The images and the projects with this name or ID.
    image: str | None = None
    project: str | None = None
    # The quota of these projects, and who may use these flavors, by ID.
    quotas: Sequence[str] = ()
    flavor_access: Sequence[str] = ()
    # Second reads, by UUID. Each is later than every read before it.
    consumers: Sequence[str] = ()
    pairings: Sequence[str] = ()
    # Consumers whose second read is to come. That takes two looks with a pause
    # between them, which other reads can fill if the first look is now.
    first_look: Sequence[str] = ()
    # A whole snapshot of this cloud. Only what has changed is read again.
    earlier: Snapshot | None = None

    def selected_servers(self, snapshot: Snapshot) -> Sequence[Server]:
        return (
            selection.match_servers(snapshot, self.servers)
            if self.servers
            else ()
        )

    def selected_nodes(self, snapshot: Snapshot) -> Sequence[ComputeNode]:
        if self.nodes:
            return selection.select_nodes(snapshot, self.nodes)
        servers = (
            self.selected_servers(snapshot)
            if Need.SERVER_NODES in self.facts
            else ()
        )
        nodes = (known(snapshot.node_of(server)) for server in servers)
        return selection.sorted_nodes(filter(None, nodes))

    def roots(
        self, snapshot: Snapshot, nodes: Sequence[ComputeNode]
    ) -> dict[str, str]:
        """Return the name of each root whose providers are needed, by UUID."""
        # A what-if can have added some.
        names = {
            uuid: snapshot.roots[uuid].name
            for uuid in self.root_uuids
            if uuid in snapshot.roots
        }
        return names | {node.id: node.hypervisor_hostname for node in nodes}

    def lists_peers(
        self, snapshot: Snapshot, nodes: Sequence[ComputeNode]
    ) -> bool:
        """Tell whether the storage of the nodes takes the list of all."""
        return bool(
            self.pools and pools.may_have_peers(snapshot, nodes, self.pools)
        )

    def peers(
        self, snapshot: Snapshot, nodes: Sequence[ComputeNode]
    ) -> list[ComputeNode]:
        """Return the other nodes whose use of disks is needed."""
        if not (self.pools and self.lists_peers(snapshot, nodes)):
            return []
        ids = {node.id for node in nodes}
        by_size = pools.with_peers(snapshot, nodes, self.pools)
        return [n for group in by_size for n in group if n.id not in ids]

    def server_facts(
        self, snapshot: Snapshot
    ) -> Iterator[tuple[str, list[Server]]]:
        """Yield each needed field of a server, and the servers to read."""
        servers, facts = self.selected_servers(snapshot), self.facts
        consoles = []
        if Need.CONSOLES in facts:
            consoles = list(filter(snapshot.may_ask_console, servers))
            yield 'console', consoles
        if Need.BOOT_IMAGES in facts:
            with_volumes = Need.VOLUMES in facts
            yield (
                'boot_image',
                [s for s in servers if s.image_id or with_volumes],
            )
        elif Need.QEMU_IMAGES in facts:
            on_qemu = filter(snapshot.is_on_qemu, servers)
            yield (
                'boot_image',
                [*on_qemu, *(s for s in consoles if s.host_is_hidden)],
            )
        if Need.BOOT_DETAILS in facts:
            yield 'boot_details', list(servers)
        if Need.SHARES in facts:
            yield 'share_ids', list(filter(snapshot.can_have_shares, servers))

    def volume_ids(self, snapshot: Snapshot) -> list[str]:
        """Return the volumes whose details are needed."""
        if Need.VOLUME_DETAILS not in self.facts:
            return []
        servers = self.selected_servers(snapshot)
        return sorted({key for s in servers for key in s.volume_ids})

    def image_ids(self, snapshot: Snapshot) -> list[str]:
        """Return the images whose disk format is needed."""
        servers = (
            self.selected_servers(snapshot)
            if Need.DISK_FORMATS in self.facts
            else ()
        )
        return sorted(
            {s.image_id for s in servers if s.image_id and not s.from_volume}
        )


# A question has one or more of these. Each sees what the earlier ones brought.
Read: TypeAlias = Callable[[Snapshot, _Options], Iterable[Needs]]
