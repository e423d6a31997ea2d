"""Find what guests ask for that their allocations in Placement do not show."""

import dataclasses
from collections.abc import Collection, Iterator, Sequence

import msgspec

from osc_virtcheck.maintenance import targets
from osc_virtcheck.model.base import Fact, Unknown, known
from osc_virtcheck.model.servers import Server, ServerGroup
from osc_virtcheck.scheduler import filters, request_spec, unchecked
from osc_virtcheck.scheduler.host_state import HostState
from osc_virtcheck.scheduler.request import DISABLED_TRAIT
from osc_virtcheck.scheduler.request_spec import Boot, Refusal, Scheduler


def unchecked_in_group(
    servers: Sequence[Server],
    states: Sequence[HostState],
    consumer_ids: Collection[str],
    server_groups: Fact[Sequence[ServerGroup]],
    scheduler: Scheduler,
) -> tuple[str, ...]:
    """Return what a packing of the servers' allocations leaves unchecked."""
    in_service = [
        state
        for state in states
        if all(test.passes(state) for test in filters.IN_SERVICE)
        and DISABLED_TRAIT not in state.room.root_traits
    ]
    distinct = {msgspec.json.encode(b): b for b in map(_boot, servers)}
    names = {
        name
        for boot in distinct.values()
        for name in _of_boot(boot, in_service, scheduler)
    }
    ids = {server.id for server in servers}
    if ids.difference(consumer_ids):
        names.add('servers with no allocation')
    if isinstance(server_groups, Unknown) or targets.binding_groups(
        server_groups, ids
    ):
        names.add('server groups')
    return tuple(sorted(unchecked.asked_for(names)))


def _boot(server: Server) -> Boot | None:
    boot = request_spec.of_server(server)
    return boot and dataclasses.replace(boot, zone=known(server.pinned_zone))


def _of_boot(
    boot: Boot | None, states: Sequence[HostState], scheduler: Scheduler
) -> Iterator[str]:
    demands = request_spec.demands(boot, scheduler) if boot else None
    if demands is None:
        yield 'extra specs'
    elif isinstance(demands, Refusal):
        yield f'a flavor that is {demands.name}'
    else:
        yield from demands.not_checked
        # A filter that every host passes cannot change the packing.
        for test in (
            *demands.host_filters,
            *demands.trait_filters,
            *demands.late_filters,
        ):
            if not all(map(test.passes, states)):
                yield test.name
