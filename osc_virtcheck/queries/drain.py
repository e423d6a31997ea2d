"""Where could the guests of these hosts go?"""

import collections
import dataclasses
from collections.abc import Mapping, Sequence

from osc_virtcheck.maintenance import allocations, targets, unlisted
from osc_virtcheck.maintenance.allocations import Holdings
from osc_virtcheck.maintenance.drain import Guest, Move, Planner
from osc_virtcheck.maintenance.targets import Membership
from osc_virtcheck.model import selection
from osc_virtcheck.model.base import (
    Fact,
    Failure,
    Gap,
    Listing,
    NotCollected,
    Unknown,
    known,
)
from osc_virtcheck.model.nodes import Host
from osc_virtcheck.model.pools import PoolOptions
from osc_virtcheck.model.providers import Detail
from osc_virtcheck.model.reader import ServerQuery
from osc_virtcheck.model.selection import HostSelector, ServerSelector
from osc_virtcheck.model.servers import Server
from osc_virtcheck.model.source import Source
from osc_virtcheck.queries import accelerators, fit, headroom, shares
from osc_virtcheck.queries.servers import select as select_servers
from osc_virtcheck.scheduler import request_spec


@dataclasses.dataclass(frozen=True)
class Plan:
    sources: Sequence[Host]
    # By source, and then by name.
    moves: Sequence[Move]
    # The sources that have no guest, for certain.
    empty: Sequence[Host]
    # By host ID, the consumers of its allocations that seem to be leaked.
    leaks: Mapping[str, Sequence[str]]
    # Why the server groups were not heeded, where that is no failed read.
    without_groups: str | None = None


def plan(
    source: Source,
    names: Sequence[str],
    within: HostSelector,
    options: PoolOptions,
) -> Plan:
    """Plan to empty the named hosts. Only those are ever probed."""
    named = HostSelector(tuple(names))
    sources = source.hosts(named)
    source.probe_only(sources)
    earlier_gaps = len(source.gaps)
    servers = select_servers(source, ServerSelector(hosts=named))
    is_whole = len(source.gaps) == earlier_gaps
    held = headroom.holdings_of(source, sources)
    leaks, in_doubt = _unlisted(source, sources, held, servers)
    homes = {server.id: _home(server, sources) for server in servers}
    occupied = in_doubt | {
        host.id for host in sources if any(s.is_on(host) for s in servers)
    }
    empty = [host for host in sources if is_whole and host.id not in occupied]
    if not servers:
        # A mistyped zone is an error all the same.
        source.hosts(
            HostSelector(named.names, within.zones, within.aggregates)
        )
        return Plan(sources, (), empty, leaks)

    # A libvirt service that was renamed has two nodes, but is one machine.
    machines = {host.service_host for host in sources if host.is_qemu}
    others = [
        host
        for host in source.hosts(within, ahead=Detail.ALL)
        if host.id not in held and host.service_host not in machines
    ]
    states = fit.host_states(
        source, selection.sorted_hosts([*sources, *others]), options
    )
    memberships = _memberships(source, servers)
    share_ids = shares.of_servers(source, servers, sources)
    trees = source.trees(sources, Detail.EVERYTHING)
    verdicts = accelerators.of_servers(
        source, source.with_boot_details(servers)
    )
    source.gaps += [
        Gap(server.label, request_spec.HIDDEN_SPECS)
        for server in servers
        if server.flavor and server.flavor.extra_specs is None
    ]
    guests = []
    for host in sources:
        shapes = known(held[host.id]) or {}
        over_capacity = allocations.over_capacity(known(trees[host.id]) or ())
        guests += [
            Guest(
                verdict,
                states[host.id],
                memberships
                if isinstance(memberships, Unknown)
                else memberships.get(key),
                shapes.get(key, ()),
                over_capacity.get(key, ()),
                share_ids.get(key, ()),
            )
            for verdict in verdicts
            if homes[key := verdict.server.id] is host
        ]
    zones = {
        boot.zone for boot in map(request_spec.of_server, servers) if boot
    }
    planner = Planner(
        [states[host.id] for host in others],
        fit.scheduler(source, zones),
        known(source.zones()) or {},
        hosts_are_missing=bool(source.unreadable_hosts),
    )
    return Plan(
        sources,
        planner.plan(guests),
        empty,
        leaks,
        memberships.reason if isinstance(memberships, NotCollected) else None,
    )


def _home(server: Server, sources: Sequence[Host]) -> Host:
    """Return the server's node, or else another node of its machine."""
    return max(
        filter(server.is_on, sources),
        key=lambda host: (
            host.hypervisor_hostname == server.hypervisor_hostname
        ),
    )


def _unlisted(
    source: Source,
    sources: Sequence[Host],
    held: Mapping[str, Fact[Holdings]],
    servers: Sequence[Server],
) -> tuple[dict[str, list[str]], set[str]]:
    """Compare the list of servers with the allocations in Placement.

    Returns the leaked allocations by host ID, and the IDs of the hosts that
    may have a guest which is not listed. Each such guest is a gap.
    """
    ids = {server.id for server in servers}
    pairs = [
        (host, uuid)
        for host in sources
        for uuid in sorted((known(held[host.id]) or {}).keys() - ids)
    ]
    leaks = collections.defaultdict(list)
    in_doubt = {key for key in held if isinstance(held[key], Failure)}
    if not pairs:
        return {}, in_doubt

    read = source.noted(source.reader.migrations(), 'Migrations')
    migrations = {
        uuid: unlisted.migration_of(uuid, known(read) or ())
        for _, uuid in pairs
    }
    consumers = source.reader.consumers(
        [uuid for uuid, migration in migrations.items() if not migration]
    )
    for host, uuid in pairs:
        if migration := migrations[uuid]:
            if migration.server_id in ids:
                continue
            why: str | None = unlisted.describe_migration(migration)
        else:
            why = unlisted.describe_consumer(uuid, consumers[uuid], host)
        if why:
            source.gaps.append(Gap(host.hypervisor_hostname, why))
            in_doubt.add(host.id)
        else:
            leaks[host.id].append(uuid)
    return leaks, in_doubt


def _memberships(
    source: Source, servers: Sequence[Server]
) -> Fact[Mapping[str, Membership]]:
    """Return the group that binds each server, by the server's ID."""
    groups = source.server_groups()
    if isinstance(groups, Unknown):
        return groups
    found = {server.id: server for server in servers}
    binding = targets.binding_groups(groups, found)
    members = {key for group in binding for key in group.member_ids}
    if elsewhere := tuple(sorted(members - found.keys())):
        read = source.reader.servers(ServerQuery(names=elsewhere))
        listing = known(source.noted(read, 'Group members')) or Listing()
        source.gaps += listing.gaps
        found.update((s.id, s) for s in listing.items if not s.cell_is_down)

    memberships = {}
    for group in binding:
        seen = [found[key] for key in group.member_ids if key in found]
        counts = collections.Counter(
            filter(None, (s.service_host for s in seen))
        )
        membership = Membership(
            group, counts, len(seen) == len(group.member_ids)
        )
        memberships.update(dict.fromkeys(group.member_ids, membership))
    return memberships
