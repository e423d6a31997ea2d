"""Find what guests ask for that their allocations in Placement do not show."""

import dataclasses
from collections.abc import Collection, Iterator, Sequence

import msgspec

from osc_virtcheck.model.base import Fact, Unknown, known
from osc_virtcheck.model.servers import Server, ServerGroup
from osc_virtcheck.scheduler import affinity, filters, request_spec, unchecked
from osc_virtcheck.scheduler.chain import Refusal, of_spec
from osc_virtcheck.scheduler.filtering import Filtered
from osc_virtcheck.scheduler.host_state import HostState
from osc_virtcheck.scheduler.request_spec import RequestSpec
from osc_virtcheck.scheduler.site import Scheduler
from osc_virtcheck.scheduler.trait_filters import NOT_DISABLED


def unchecked_in_group(
    servers: Sequence[Server],
    states: Sequence[HostState],
    consumer_ids: Collection[str],
    server_groups: Fact[Sequence[ServerGroup]],
    scheduler: Scheduler,
) -> tuple[str, ...]:
    """Return what a packing of the servers' allocations leaves unchecked."""
    in_service = (
        Filtered(states)
        .apply((*filters.IN_SERVICE, filters.HAS_PROVIDER, NOT_DISABLED))
        .left
    )
    distinct = {
        msgspec.json.encode(b): b
        for b in (_spec(s, scheduler) for s in servers)
    }
    names = {
        name
        for spec in distinct.values()
        for name in _of_spec(spec, in_service, scheduler)
    }
    ids = {server.id for server in servers}
    if ids.difference(consumer_ids):
        names.add('servers with no allocation')
    if (
        isinstance(server_groups, Unknown)
        or ids & affinity.groups_by_member(server_groups).keys()
    ):
        names.add('server groups')
    return tuple(sorted(unchecked.asked_for(names)))


def _spec(server: Server, scheduler: Scheduler) -> RequestSpec | None:
    spec = request_spec.of_server(server)
    return spec and dataclasses.replace(
        spec,
        zone=known(server.pinned_zone),
        project_id=None
        if scheduler.treats_projects_alike
        else server.project_id,
    )


def _of_spec(
    spec: RequestSpec | None, states: Sequence[HostState], scheduler: Scheduler
) -> Iterator[str]:
    chain = of_spec(spec, scheduler) if spec else None
    if chain is None:
        yield 'extra specs'
    elif isinstance(chain, Refusal):
        yield f'a flavor that is {chain.name}'
    else:
        yield from unchecked.asked_for(chain.not_checked, chain.for_all)
        yield from (test.step for test in chain.late_filters if test.slots)
        # A filter that every host passes cannot change the packing.
        found = Filtered(states).apply(chain.filters)
        yield from (*(step.name for step in found.steps), *found.undecided)
