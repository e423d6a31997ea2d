"""Which groups do these hosts fall into?"""

from collections.abc import Sequence

from osc_virtcheck.analysis import groups
from osc_virtcheck.analysis.groups import Group
from osc_virtcheck.facts.base import require
from osc_virtcheck.facts.hosts import Host
from osc_virtcheck.facts.selection import HostSelector
from osc_virtcheck.facts.source import Source


def of_hosts(
    source: Source, hosts: Sequence[Host], by: str, selector: HostSelector
) -> list[Group]:
    """Group hosts by ``host``, ``zone`` or ``aggregate``, or in a total."""
    if by == 'host':
        return groups.by_host(hosts)
    if by == 'zone':
        zones = require(source.zones(), 'the availability zones')
        return groups.by_zone(hosts, zones)
    if by != 'aggregate':
        return groups.total(hosts)
    # Any other aggregate would show with only some of its hosts.
    if selector.aggregates:
        return groups.by_aggregate(
            hosts, source.named_aggregates(selector.aggregates)
        )
    return groups.by_aggregate(
        hosts, require(source.aggregates(), 'the aggregates')
    )
