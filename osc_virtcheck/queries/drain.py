"""Where could the guests of these hosts go?"""

import collections
import dataclasses
from collections.abc import Mapping, Sequence

from osc_virtcheck.analysis.maintenance import targets
from osc_virtcheck.analysis.maintenance.drain import Guest, Move, Planner
from osc_virtcheck.analysis.maintenance.targets import Membership
from osc_virtcheck.analysis.pools import PoolOptions
from osc_virtcheck.analysis.scheduling import boots
from osc_virtcheck.facts import selection
from osc_virtcheck.facts.base import (
    Fact,
    Gap,
    Listing,
    NotCollected,
    Unknown,
    known,
)
from osc_virtcheck.facts.hosts import Host
from osc_virtcheck.facts.providers import Detail
from osc_virtcheck.facts.reader import ServerQuery
from osc_virtcheck.facts.selection import HostSelector, ServerSelector
from osc_virtcheck.facts.servers import Server
from osc_virtcheck.facts.source import Source
from osc_virtcheck.queries import accelerators, fit, headroom
from osc_virtcheck.queries.servers import select as select_servers


@dataclasses.dataclass(frozen=True)
class Plan:
    sources: Sequence[Host]
    # By source, and then by name.
    moves: Sequence[Move]
    # By host ID, the consumers of its room that are none of its servers.
    strangers: Mapping[str, Sequence[str]]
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
    servers = select_servers(source, ServerSelector(hosts=named))
    held = headroom.holdings_of(source, sources)
    ids = {server.id for server in servers}
    strangers = {
        key: sorted((known(holdings) or {}).keys() - ids)
        for key, holdings in held.items()
    }
    if not servers:
        # A mistyped zone is an error all the same.
        source.hosts(
            HostSelector(named.names, within.zones, within.aggregates)
        )
        return Plan(sources, (), strangers)

    offered = source.hosts(within, ahead=Detail.ALL)
    others = [host for host in offered if host.id not in held]
    states = fit.host_states(
        source, selection.sorted_hosts([*sources, *others]), options
    )
    memberships = _memberships(source, servers)
    on_host = collections.defaultdict(list)
    for verdict in accelerators.of_servers(source, servers):
        server = verdict.server
        on_host[server.service_host, server.hypervisor_hostname].append(
            verdict
        )
        if server.flavor and server.flavor.extra_specs is None:
            source.gaps.append(Gap(server.label, boots.HIDDEN_SPECS))
    guests = [
        Guest(
            verdict,
            states[host.id],
            memberships
            if isinstance(memberships, Unknown)
            else memberships.get(verdict.server.id),
            (known(held[host.id]) or {}).get(verdict.server.id, ()),
        )
        for host in sources
        for verdict in on_host[host.service_host, host.hypervisor_hostname]
    ]
    planner = Planner(
        [states[host.id] for host in others],
        fit.scheduler(source),
        known(source.zones()) or {},
        hosts_are_missing=bool(source.unreadable_hosts),
    )
    return Plan(
        sources,
        planner.plan(guests),
        strangers,
        memberships.reason if isinstance(memberships, NotCollected) else None,
    )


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
