"""How many more servers of these kinds fit, and where?"""

import collections
from collections.abc import Collection, Iterator, Mapping, Sequence

from osc_virtcheck.capacity.capacity import Stock
from osc_virtcheck.model.base import CannotAnswer, Gap, Unknown, known
from osc_virtcheck.model.groups import Group
from osc_virtcheck.model.nodes import Host
from osc_virtcheck.model.pools import PoolOptions
from osc_virtcheck.model.providers import Detail
from osc_virtcheck.model.selection import ServerSelector
from osc_virtcheck.model.source import Source
from osc_virtcheck.queries import accelerators, capacity, servers
from osc_virtcheck.scheduler import filters, providers, request_spec
from osc_virtcheck.scheduler.fit import Counter, Fit
from osc_virtcheck.scheduler.host_state import NO_ROOM, HostState
from osc_virtcheck.scheduler.request_spec import Boot, Demands, Scheduler


def scheduler(source: Source, zones: Collection[str | None]) -> Scheduler:
    """Return what it takes to judge boots that name one of these zones."""
    newest = source.cloud().newest_compute_microversion
    aggregates = known(source.aggregates()) or ()
    members: dict[str, frozenset[str] | None] = {}
    for aggregate in aggregates:
        zone = aggregate.zone
        if zone and zone in zones and newest >= filters.WITHOUT_ZONE_FILTER:
            others = members.get(zone, frozenset())
            own = known(source.aggregate_members(aggregate))
            members[zone] = (
                None if others is None or own is None else others | own
            )
    return Scheduler(
        newest,
        known(source.vocabulary()),
        frozenset(filter(None, (aggregate.zone for aggregate in aggregates))),
        filters.in_placement_zone(known(source.zones()) or {}, members)
        if members
        else None,
    )


def host_states(
    source: Source, hosts: Sequence[Host], options: PoolOptions
) -> dict[str, HostState]:
    """Return what the scheduler knows of each host, by ID."""
    return states_of(
        source, capacity.stock(source, hosts, options, Detail.ALL)
    )


def states_of(source: Source, stock: Stock) -> dict[str, HostState]:
    """Like ``host_states``, from a stock that was read in full detail."""
    hosts = [entry.host for entry in stock.by_host_id.values()]
    trees = source.trees(hosts, Detail.ALL)
    sharing = source.sharing_providers()
    for lender in known(sharing) or ():
        source.noted(lender.provider.failure(Detail.ALL), lender.provider.name)
    aggregates = known(source.aggregates())
    memberships = collections.defaultdict(list)
    for aggregate in aggregates or ():
        for service_host in aggregate.service_hosts:
            memberships[service_host].append(aggregate)

    unjudged = [host for host in hosts if host.id not in stock.verdicts]
    verdicts = {v.host.id: v for v in accelerators.of_hosts(source, unjudged)}
    verdicts.update(stock.verdicts)

    states = {}
    for host in hosts:
        tree, supplies = trees[host.id], stock.by_host_id[host.id]
        states[host.id] = HostState(
            host,
            verdicts[host.id],
            NO_ROOM
            if isinstance(tree, Unknown)
            else providers.of_host(tree, supplies, sharing),
            None
            if aggregates is None
            else tuple(memberships[host.service_host]),
            supplies.failure,
            may_share_disk=host.id in stock.suspected_host_ids,
        )
    return states


def boot_of_server(source: Source, name: str) -> Boot:
    """Return a boot like that of a server of any project."""
    found = servers.select(source, ServerSelector((name,), all_projects=True))
    [server] = source.with_boot_details(source.with_boot_images(found))
    if boot := request_spec.of_server(server):
        return boot
    why = 'its cell is down' if server.cell_is_down else 'Nova does not say'
    raise CannotAnswer(
        f'Cannot tell the flavor of {server.label}: {why}; name the flavor '
        'in place of --server'
    )


def of_groups(
    source: Source,
    wanted: Sequence[Boot],
    groups: Sequence[Group],
    states: Mapping[str, HostState],
) -> Iterator[tuple[Group, Fit]]:
    """Yield the fit of each boot, taken alone, in each group."""
    zones = {boot.zone for boot in wanted}
    if by_zone := [group for group in groups if group.is_by_zone]:
        names = known(source.zones()) or {}
        zones |= {names.get(h.service_host) for g in by_zone for h in g.hosts}
    cloud, counter = scheduler(source, zones), Counter()
    members = [[states[host.id] for host in group.hosts] for group in groups]
    for boot in wanted:
        anywhere = in_zone = request_spec.demands(boot, cloud)
        if anywhere is None:
            source.gaps.append(
                Gap(boot.flavor.name, request_spec.HIDDEN_SPECS)
            )
        if isinstance(anywhere, Demands) and not boot.zone:
            in_zone = anywhere.with_filter(cloud.in_placement_zone)
        for group, its_states in zip(groups, members, strict=True):
            demands = in_zone if group.is_by_zone else anywhere
            yield group, counter.count(boot, demands, its_states)
