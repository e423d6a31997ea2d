"""The options of a fit, and the requests that they stand for."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from osc_virtcheck.model import selection
from osc_virtcheck.model.advice import NO_OPTIONS, Advice
from osc_virtcheck.model.base import CannotAnswer, items, known, require
from osc_virtcheck.model.pools import BY_PROPERTY, PoolOptions
from osc_virtcheck.model.selection import (
    ALL_NODES,
    NodeSelector,
    ServerSelector,
)
from osc_virtcheck.model.servers import Server
from osc_virtcheck.model.snapshot import Snapshot
from osc_virtcheck.scheduler import unchecked
from osc_virtcheck.scheduler.filters import affinity
from osc_virtcheck.scheduler.request import quota, request_spec
from osc_virtcheck.scheduler.request.request_spec import RequestSpec


@dataclasses.dataclass(frozen=True)
class Options:
    # With none of them and no server, every flavor.
    flavors: Sequence[str] = ()
    image: str | None = None
    from_volume: bool = False
    server: str | None = None
    nodes: NodeSelector = ALL_NODES
    by: str = 'total'
    pools: PoolOptions = BY_PROPERTY
    need: int | None = None
    accept_unchecked: bool = False
    # Each of these overrides what the server has.
    project: str | None = None
    server_group: str | None = None
    hints: Mapping[str, Sequence[str]] | None = None
    # The zone that was given with a host. ``nodes`` names the host.
    host_zone: str | None = None
    is_forced: bool = False
    # Every operation other than a boot moves the server.
    operation: str = 'boot'
    cross_zone: bool = False
    advice: Advice = NO_OPTIONS

    @property
    def servers(self) -> ServerSelector:
        return ServerSelector((self.server or '',), all_projects=True)


def server_of(snapshot: Snapshot, options: Options) -> Server | None:
    if not options.server:
        return None
    return selection.select_servers(snapshot, options.servers)[0]


def quota_project(snapshot: Snapshot, options: Options) -> str | None:
    """Return the ID of the project whose quota has to allow this."""
    if options.operation == 'resize' and (
        server := server_of(snapshot, options)
    ):
        return server.project_id
    if options.project and options.operation == 'boot':
        return selection.find_project(snapshot, options.project).id
    return None


def specs_of(snapshot: Snapshot, options: Options) -> list[RequestSpec]:
    changes = _changes(snapshot, options)
    if server := server_of(snapshot, options):
        specs = [_server_spec(snapshot, server, options)]
        if options.flavors:
            flavors = selection.find_flavors(snapshot, options.flavors)
            specs = [
                msgspec.structs.replace(specs[0], flavor=f) for f in flavors
            ]
    else:
        flavors = selection.find_flavors(snapshot, options.flavors)
        image = None
        if options.image:
            image = selection.find_image(snapshot, options.image)
        image_id = image.id if image and not options.from_volume else None
        specs = [
            RequestSpec(f, image, options.from_volume, image_id=image_id)
            for f in flavors
        ]
    more = unchecked.NOTHING
    if project_id := quota_project(snapshot, options):
        more = unchecked.blocking(quota.not_checked(project_id, snapshot))
    return [
        msgspec.structs.replace(s, not_checked=s.not_checked + more, **changes)
        for s in specs
    ]


def _server_spec(
    snapshot: Snapshot, server: Server, options: Options
) -> RequestSpec:
    group = affinity.groups_by_member(snapshot.server_groups).get(server.id)
    if spec := request_spec.from_server(server, group):
        is_move = options.operation != 'boot'
        return msgspec.structs.replace(
            spec, moving_id=server.id if is_move else None
        )
    why = 'its cell is down' if server.cell_is_down else 'Nova does not say'
    raise CannotAnswer(
        f'Cannot tell the flavor of {server.label}: {why}; name the flavor '
        'in place of --server'
    )


def _changes(snapshot: Snapshot, options: Options) -> dict[str, Any]:
    """Return the fields of each request that the options set."""
    changes: dict[str, Any] = {'is_forced': options.is_forced}
    if options.project:
        project = selection.find_project(snapshot, options.project)
        changes['project_id'] = project.id
    if options.server_group:
        found = require(snapshot.server_groups, 'the server groups')
        advice = "'openstack server group list --all-projects' shows them all"
        group = selection.find(
            found, options.server_group, 'server group', advice
        )
        changes['group'] = group if group.policy in affinity.FILTERS else None
    if options.hints:
        changes['hints'] = options.hints
    zone = options.host_zone
    if options.is_forced:
        # Nova ignores a zone that the forced host is not in.
        zones = known(snapshot.zones) or {}
        name = options.nodes.names[0]
        _, nodes = selection.match_nodes(items(snapshot.nodes), name)
        is_in_zone = any(zones.get(n.service_host) == zone for n in nodes)
        changes['zone'] = zone if is_in_zone else None
    elif zone:
        changes['zone'] = zone
    elif (config := snapshot.scheduler_config) and not (
        options.nodes.zones or options.by == 'zone' or options.server
    ):
        changes['zone'] = config.default_schedule_zone or None
    return changes
