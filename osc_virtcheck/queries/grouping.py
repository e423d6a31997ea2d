"""Which groups do these hosts fall into?"""

import dataclasses
from collections.abc import Iterable, Sequence

from osc_virtcheck.model import groups
from osc_virtcheck.model.base import require
from osc_virtcheck.model.groups import Group
from osc_virtcheck.model.nodes import Host
from osc_virtcheck.model.selection import HostSelector
from osc_virtcheck.model.source import Source


def of_hosts(
    source: Source, hosts: Sequence[Host], by: str, selector: HostSelector
) -> list[Group]:
    """Group hosts by ``host``, ``zone`` or ``aggregate``, or in a total."""
    if by == 'host':
        found = groups.by_host(hosts)
    else:
        found = with_doubts(source, _groups(source, hosts, by, selector))
    if selector.zones:
        return [dataclasses.replace(g, is_by_zone=True) for g in found]
    return found


def empty(
    source: Source, found: Iterable[Group], by: str, selector: HostSelector
) -> list[str]:
    """Return the named zones or aggregates that got no group of hosts."""
    names: Iterable[str] = ()
    if by == 'zone':
        names = selector.zones
    elif by == 'aggregate' and selector.aggregates:
        names = (a.name for a in source.named_aggregates(selector.aggregates))
    return sorted(set(names).difference(group.name for group in found))


def with_doubts(source: Source, found: Iterable[Group]) -> list[Group]:
    """Tell each group of the hosts whose records could not be read."""
    return [
        dataclasses.replace(group, unreadable=source.unreadable_hosts)
        for group in found
    ]


def _groups(
    source: Source, hosts: Sequence[Host], by: str, selector: HostSelector
) -> list[Group]:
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
