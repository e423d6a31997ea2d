"""Would these groups survive the loss of any one host?"""

from collections.abc import Mapping, Sequence

from osc_virtcheck.analysis.groups import Group
from osc_virtcheck.analysis.maintenance import headroom, holdings
from osc_virtcheck.analysis.maintenance.headroom import Headroom
from osc_virtcheck.analysis.maintenance.holdings import Holdings
from osc_virtcheck.analysis.pools import PoolOptions
from osc_virtcheck.analysis.scheduling.states import HostState
from osc_virtcheck.facts import selection
from osc_virtcheck.facts.base import Fact
from osc_virtcheck.facts.hosts import Host
from osc_virtcheck.facts.providers import Detail
from osc_virtcheck.facts.source import Source
from osc_virtcheck.queries import fit


def of_groups(
    source: Source, groups: Sequence[Group], options: PoolOptions
) -> list[Headroom]:
    """Return each group's headroom. No server is read."""
    hosts = _hypervisors(groups)
    return of_states(source, groups, fit.host_states(source, hosts, options))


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
            holdings.of_tree(trees[host.id]), host.hypervisor_hostname
        )
        for host in hosts
    }
