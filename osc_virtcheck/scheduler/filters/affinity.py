"""The filters that keep a server with other servers, or away from them."""

import dataclasses
from collections.abc import Iterable, Iterator

from osc_virtcheck.model.base import Fact, Unknown, items
from osc_virtcheck.model.fetch import Fetch
from osc_virtcheck.model.selection import ServerSelector
from osc_virtcheck.model.servers import ServerGroup
from osc_virtcheck.scheduler.filters import filters
from osc_virtcheck.scheduler.filters.filters import Filter, Slots
from osc_virtcheck.scheduler.request.request_spec import RequestSpec
from osc_virtcheck.scheduler.site import Scheduler

# By policy. The soft policies only weigh hosts.
FILTERS = {
    'affinity': 'ServerGroupAffinityFilter',
    'anti-affinity': 'ServerGroupAntiAffinityFilter',
}


def groups_by_member(
    groups: Fact[Iterable[ServerGroup]],
) -> dict[str, ServerGroup]:
    """Return the groups with a hard policy, by the ID of each member."""
    found = () if isinstance(groups, Unknown) else groups
    return {
        key: g for g in found if g.policy in FILTERS for key in g.member_ids
    }


def read_other_servers(fetch: Fetch, specs: Iterable[RequestSpec]) -> None:
    """Ask for the servers whose hosts matter to these requests."""
    ids = {
        key
        for spec in specs
        for some in (
            spec.group.member_ids if spec.group else (),
            *spec.hints.values(),
        )
        for key in some
    }
    if others := ids - {server.id for server in items(fetch.snapshot.servers)}:
        fetch.servers(ServerSelector(tuple(sorted(others)), all_projects=True))


def is_complete(group: ServerGroup, scheduler: Scheduler) -> bool:
    return all(key in scheduler.server_hosts for key in group.member_ids)


def apart(spec: RequestSpec, scheduler: Scheduler) -> Iterator[Filter]:
    if (group := spec.group) and group.policy == 'anti-affinity':
        counts = scheduler.hosts_of(group.member_ids - {spec.moving_id})
        name = f'anti-affinity group {group.name}'
        test = filters.counted(
            FILTERS[group.policy],
            'server group',
            Slots(
                group.id,
                lambda s: group.max_per_host - counts[s.node.service_host],
                name,
            ),
            f'ruled out by the {name}',
            f'Each has {group.max_per_host:,} of its members '
            '(max_server_per_host). Add a host, delete a member, or use a '
            'group with soft-anti-affinity.',
        )
        yield dataclasses.replace(
            test, cause=f'its {name} rules out', member_hosts=counts
        )


def together(spec: RequestSpec, scheduler: Scheduler) -> Iterator[Filter]:
    if (group := spec.group) and group.policy == 'affinity':
        # Nova counts a moving server too, so it cannot be the first to go.
        hosts = scheduler.hosts_of(group.member_ids)
        yield Filter(
            FILTERS[group.policy],
            'server group',
            lambda state: not hosts or state.node.service_host in hosts,
            f'ruled out by the affinity group {group.name}',
            f'Its members are on {", ".join(sorted(hosts))}. Make room there, '
            'or use a group with soft-affinity.',
            is_certain=is_complete(group, scheduler),
            takes_one_host=not hosts,
            cause=f'its affinity group {group.name} rules out',
            member_hosts=hosts,
        )


def same_host(spec: RequestSpec, scheduler: Scheduler) -> Iterator[Filter]:
    if ids := spec.hints.get('same_host'):
        hosts = scheduler.hosts_of(ids)
        yield Filter(
            'SameHostFilter',
            'hint same_host',
            lambda state: state.node.service_host in hosts,
            'with none of the servers of the hint same_host',
            "Make room on such a server's host, or leave the hint out.",
        )


def different_host(
    spec: RequestSpec, scheduler: Scheduler
) -> Iterator[Filter]:
    if ids := spec.hints.get('different_host'):
        hosts = scheduler.hosts_of(ids)
        yield Filter(
            'DifferentHostFilter',
            'hint different_host',
            lambda state: state.node.service_host not in hosts,
            'with a server of the hint different_host',
            'Add a host, or leave the hint out.',
        )
