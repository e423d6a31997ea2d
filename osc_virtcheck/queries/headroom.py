"""Would these groups survive the loss of any one host?"""

import collections
import dataclasses
from collections.abc import Mapping, Sequence

import msgspec

from osc_virtcheck.maintenance import allocations, guest_demands, headroom
from osc_virtcheck.maintenance.allocations import Holdings
from osc_virtcheck.maintenance.headroom import Headroom
from osc_virtcheck.model import selection
from osc_virtcheck.model.base import Fact, Listing, known
from osc_virtcheck.model.groups import Group
from osc_virtcheck.model.nodes import Host
from osc_virtcheck.model.pools import PoolOptions
from osc_virtcheck.model.providers import Detail
from osc_virtcheck.model.reader import HIDDEN_HOST, ServerQuery
from osc_virtcheck.model.source import Source
from osc_virtcheck.queries import fit
from osc_virtcheck.scheduler.host_state import HostState


def of_groups(
    source: Source,
    groups: Sequence[Group],
    options: PoolOptions,
    *,
    with_servers: bool = False,
) -> list[Headroom]:
    """Return each group's headroom.

    ``with_servers`` also finds what the guests ask for beyond their
    allocations. That is slow, so it is skipped if a group does not survive.
    """
    hosts = _hypervisors(groups)
    states = fit.host_states(source, hosts, options)
    rows = of_states(source, groups, states)
    if hosts and with_servers and all(r.survives is not False for r in rows):
        return _with_unchecked(source, rows, states)
    return rows


def _with_unchecked(
    source: Source, rows: Sequence[Headroom], states: Mapping[str, HostState]
) -> list[Headroom]:
    hosts = [state.host for state in states.values()]
    query = ServerQuery(service_hosts=frozenset(h.service_host for h in hosts))
    read = source.noted(source.reader.servers(query), 'Servers')
    listing = known(read) or Listing()
    source.gaps += listing.gaps
    by_host = collections.defaultdict(list)
    # Volumes would take a request each, and allocations show the disks.
    servers = [
        msgspec.structs.replace(s, volume_ids=()) for s in listing.items
    ]
    for server in source.with_boot_details(source.with_boot_images(servers)):
        if server.host_is_hidden:
            source.noted(HIDDEN_HOST, 'Servers')
        by_host[server.service_host].append(server)
    server_groups = source.server_groups()
    pins = {known(server.pinned_zone) for server in listing.items}
    scheduler = fit.scheduler(source, pins)
    held = holdings_of(source, hosts)

    def unchecked(group: Group) -> tuple[str, ...]:
        members = _hypervisors([group])
        return guest_demands.unchecked_in_group(
            [s for host in members for s in by_host[host.service_host]],
            [states[host.id] for host in members],
            {key for host in members for key in known(held[host.id]) or ()},
            server_groups,
            scheduler,
        )

    return [
        dataclasses.replace(row, unchecked=unchecked(row.group))
        for row in rows
    ]


def of_states(
    source: Source, groups: Sequence[Group], states: Mapping[str, HostState]
) -> list[Headroom]:
    """Like ``of_groups``, for a caller that has the hosts' states."""
    held = holdings_of(source, _hypervisors(groups))
    return [headroom.of_group(group, states, held) for group in groups]


def _hypervisors(groups: Sequence[Group]) -> Sequence[Host]:
    return selection.sorted_hosts(
        host
        for group in groups
        for host in group.hosts
        if not host.is_bare_metal
    )


def holdings_of(
    source: Source, hosts: Sequence[Host]
) -> dict[str, Fact[Holdings]]:
    """Return what Placement's consumers hold on each host, by its ID."""
    trees = source.trees(hosts, Detail.ALLOCATIONS)
    return {
        host.id: source.noted(
            allocations.of_tree(trees[host.id]), host.hypervisor_hostname
        )
        for host in hosts
    }
