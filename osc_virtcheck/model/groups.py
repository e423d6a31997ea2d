"""Hosts gathered by zone, by aggregate or all together."""

import collections
import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence

from osc_virtcheck import wording
from osc_virtcheck.model import selection
from osc_virtcheck.model.nodes import Aggregate, Host

ZONE_NOT_KNOWN = 'zone not known'


@dataclasses.dataclass(frozen=True)
class Group:
    # None for the total, and for the hosts that belong to no named group.
    name: str | None
    hosts: tuple[Host, ...]
    remark: str | None = None
    # How many of Nova's records could not be read. Any may belong here.
    unreadable: int = 0
    # Whether the hosts are grouped or selected by zone.
    is_by_zone: bool = False

    @property
    def notes(self) -> Iterator[str]:
        if self.remark:
            yield self.remark
        if self.unreadable:
            yield f'{wording.count(self.unreadable, "host")} may be missing'


def total(hosts: Sequence[Host]) -> list[Group]:
    return [Group(None, tuple(hosts))]


def by_host(hosts: Iterable[Host]) -> list[Group]:
    return [Group(host.hypervisor_hostname, (host,)) for host in hosts]


def by_zone(hosts: Iterable[Host], zones: Mapping[str, str]) -> list[Group]:
    members = collections.defaultdict(list)
    for host in hosts:
        members[zones.get(host.service_host)].append(host)
    return [
        dataclasses.replace(group, is_by_zone=True)
        for group in _ordered(members, ZONE_NOT_KNOWN)
    ]


def by_aggregate(
    hosts: Sequence[Host], aggregates: Iterable[Aggregate]
) -> list[Group]:
    """Return a group for each aggregate. A host can be in several."""
    names = collections.defaultdict(set)
    for aggregate in aggregates:
        for service_host in aggregate.service_hosts:
            names[service_host].add(aggregate.name)
    members: dict[str | None, list[Host]] = collections.defaultdict(list)
    for host in hosts:
        for name in names[host.service_host] or (None,):
            members[name].append(host)
    return _ordered(members, 'in no aggregate')


def _ordered(
    members: Mapping[str | None, Sequence[Host]], remark: str
) -> list[Group]:
    names = sorted(filter(None, members), key=selection.natural)
    groups = [Group(name, tuple(members[name])) for name in names]
    if None in members:
        groups.append(Group(None, tuple(members[None]), remark))
    return groups
