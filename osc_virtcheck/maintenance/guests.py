"""The guests of some hosts, with all that decides how each can move."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

from osc_virtcheck.accel import servers
from osc_virtcheck.accel.domain_type import KVM, QEMU, GuestVerdict
from osc_virtcheck.capacity.provider_tree import ResourceKey
from osc_virtcheck.maintenance import allocations, guest_cpu, mobility
from osc_virtcheck.maintenance.mobility import Method, Mobility
from osc_virtcheck.maintenance.targets import MoveSpec
from osc_virtcheck.model import selection
from osc_virtcheck.model.base import known
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.servers import Server, ServerGroup
from osc_virtcheck.model.snapshot import PROVIDER_PARTS, Snapshot
from osc_virtcheck.scheduler import affinity
from osc_virtcheck.scheduler.host_state import HostState


@dataclasses.dataclass(frozen=True, eq=False)
class Guest:
    verdict: GuestVerdict
    source: HostState
    mobility: Mobility
    group: ServerGroup | None
    # What it holds on its host now, as far as known.
    held: Mapping[ResourceKey, int]

    @property
    def server(self) -> Server:
        return self.verdict.server

    def move_from(self, host: HostState) -> MoveSpec:
        """The host is its source, or one that an earlier move took it to."""
        server, domain_type = self.server, self.verdict.domain_type
        cpu = None
        if self.mobility.method is Method.LIVE:
            cpu = guest_cpu.needs(
                host.verdict,
                self.source.verdict.domains_by_uuid.get(server.id),
                is_emulated=domain_type == QEMU,
            )
        return MoveSpec(
            host,
            known(server.pinned_zone) or server.zone,
            None if domain_type is None else domain_type == KVM,
            cpu,
            not server.from_volume
            or server.flavor is None
            or bool(server.flavor.ephemeral_gib or server.flavor.swap_mib),
        )


def of_nodes(
    snapshot: Snapshot,
    nodes: Sequence[ComputeNode],
    states: Mapping[str, HostState],
) -> Iterator[Guest]:
    """Yield the guests by host, and then by name."""
    ids = {node.id for node in nodes}
    newest = snapshot.cloud.newest_compute_microversion
    groups = affinity.groups_by_member(snapshot.server_groups)
    for node in nodes:
        state = states[node.id]
        tree = known(snapshot.tree(node.id, PROVIDER_PARTS)) or ()
        held = allocations.by_key(tree)
        over_capacity = allocations.over_capacity(tree)
        # A renamed host has two nodes. Its servers count on only one.
        found = selection.sorted_servers(
            server
            for server in snapshot.servers_on(node)
            if next(n.id for n in snapshot.nodes_of(server) if n.id in ids)
            == node.id
        )
        for verdict in servers.verdicts(snapshot, found):
            server = verdict.server
            domain = state.verdict.domains_by_uuid.get(server.id)
            can = mobility.of(server, node, domain, newest)
            if snapshot.can_have_shares(server):
                can = mobility.with_shares(can, server.share_ids)
            can = mobility.over_capacity(
                can, over_capacity.get(server.id, ()), newest
            )
            yield Guest(
                verdict,
                state,
                can,
                groups.get(server.id),
                held.get(server.id, {}),
            )
