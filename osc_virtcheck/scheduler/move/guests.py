"""A server on its host, with the facts that decide how it can move."""

import collections
import dataclasses
import enum
import functools
from collections.abc import Iterator, Mapping, Sequence

from osc_virtcheck.accel import servers
from osc_virtcheck.accel.domain_type import GuestVerdict
from osc_virtcheck.capacity.provider_tree import ResourceKey
from osc_virtcheck.model import selection
from osc_virtcheck.model.base import known
from osc_virtcheck.model.libvirt import Domain
from osc_virtcheck.model.servers import Server, ServerGroup
from osc_virtcheck.model.snapshot import PROVIDER_PARTS, Snapshot
from osc_virtcheck.scheduler.filters import affinity
from osc_virtcheck.scheduler.host_state import HostState

_BASIC_CLASSES = ('VCPU', 'PCPU', 'MEMORY_MB', 'DISK_GB')
_TPM_TRAIT = 'COMPUTE_SECURITY_TPM_'


class Method(enum.Enum):
    LIVE = 'live'
    COLD = 'cold'
    EVACUATE = 'evacuate'
    RESIZE = 'resize'


@dataclasses.dataclass(frozen=True, eq=False)
class Guest:
    verdict: GuestVerdict
    source: HostState
    group: ServerGroup | None
    # What it holds on its host now, as far as known.
    held: Mapping[ResourceKey, int]
    # The classes that it holds on a provider that is over capacity.
    over_capacity: Sequence[str]

    @property
    def server(self) -> Server:
        return self.verdict.server

    @property
    def domain(self) -> Domain | None:
        """Its libvirt domain, if a probe saw it."""
        return self.source.verdict.domains_by_uuid.get(self.server.id)

    @property
    def specs(self) -> Mapping[str, str]:
        flavor = self.server.flavor
        return (flavor and flavor.extra_specs) or {}

    @property
    def device_amounts(self) -> tuple[tuple[str, int], ...]:
        """What it holds of classes other than CPUs, memory and disk."""
        held = ((name, amount) for (_, name), amount in self.held.items())
        return tuple(sorted(h for h in held if h[0] not in _BASIC_CLASSES))

    @property
    def has_local_data(self) -> bool:
        """Whether it may have a root or ephemeral disk on the host."""
        flavor = self.server.flavor
        return (
            not self.server.from_volume
            or flavor is None
            or flavor.ephemeral_gib > 0
        )

    @property
    def has_local_disk(self) -> bool:
        """Whether it may have any disk that is not a volume."""
        flavor = self.server.flavor
        return (
            self.has_local_data
            or bool(flavor and flavor.swap_mib)
            or self.server.has_config_drive is not False
        )

    @functools.cached_property
    def has_tpm(self) -> bool | None:
        """None if that depends on an image that is deleted or was edited."""
        image, domain = self.server.certain_image, self.domain
        if self.specs.get('hw:tpm_version') or (domain and domain.has_tpm):
            return True
        if image:
            return bool(image.properties.get('hw_tpm_version'))
        if domain and domain.has_tpm is not None:
            return domain.has_tpm
        traits = self.source.tree.root_traits
        if traits and not any(t.startswith(_TPM_TRAIT) for t in traits):
            return False
        return None

    @functools.cached_property
    def has_vgpu(self) -> bool:
        return (
            any(name == 'VGPU' for _, name in self.held)
            or bool(self.domain and 'mdev' in self.domain.host_devices)
            or any(
                key.startswith('resources') and key.endswith(':VGPU')
                for key, value in self.specs.items()
                if value != '0'
            )
        )


def on_hosts(
    snapshot: Snapshot, sources: Sequence[HostState]
) -> Iterator[Guest]:
    """Yield the guests by host, and then by name."""
    ids = {source.node.id for source in sources}
    groups = affinity.groups_by_member(snapshot.server_groups)
    for source in sources:
        node = source.node
        # A renamed host has two nodes. Its servers count on only one.
        found = selection.sorted_servers(
            server
            for server in snapshot.servers_on(node)
            if next(n.id for n in snapshot.nodes_of(server) if n.id in ids)
            == node.id
        )
        yield from _guests(snapshot, source, found, groups)


def on_host(snapshot: Snapshot, source: HostState, server: Server) -> Guest:
    groups = affinity.groups_by_member(snapshot.server_groups)
    return next(_guests(snapshot, source, [server], groups))


def _guests(
    snapshot: Snapshot,
    source: HostState,
    found: Sequence[Server],
    groups: Mapping[str, ServerGroup],
) -> Iterator[Guest]:
    held: dict[str, dict[ResourceKey, int]] = collections.defaultdict(dict)
    over: dict[str, list[str]] = collections.defaultdict(list)
    for provider in known(snapshot.tree(source.node.id, PROVIDER_PARTS)) or ():
        usages = known(provider.usages) or ()
        full = {u.resource_class for u in usages if u.used > u.capacity}
        for allocation in known(provider.allocations) or ():
            key = allocation.consumer_uuid
            over[key] += sorted(full.intersection(allocation.amounts))
            for name, amount in allocation.amounts.items():
                held[key][provider.uuid, name] = amount
    for verdict in servers.verdicts(snapshot, found):
        key = verdict.server.id
        yield Guest(verdict, source, groups.get(key), held[key], over[key])
