"""Which projects hold the resources of these hosts, and how much is idle?"""

import collections
import dataclasses
from collections.abc import Mapping

from osc_virtcheck import wording
from osc_virtcheck.capacity.capacity import Options, check_classes
from osc_virtcheck.capacity.provider_tree import class_order
from osc_virtcheck.model import selection
from osc_virtcheck.model.answer import Answer
from osc_virtcheck.model.base import Failure, ReadError, items, known, require
from osc_virtcheck.model.fetch import CloudList, Fetch
from osc_virtcheck.model.selection import ServerSelector
from osc_virtcheck.model.servers import IDLE_STATUSES, Server
from osc_virtcheck.model.snapshot import Part, Snapshot


@dataclasses.dataclass
class Row:
    # None if the project of some allocations is not known.
    project_id: str | None
    # The ID, if Keystone has no name for it.
    project: str | None
    resource_class: str
    servers: int = 0
    used: int = 0
    # Of what all projects use on the selected hosts.
    share_percent: float = 0
    idle: int = 0


class _Consumers:
    """What is known of each consumer, by its UUID."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.projects: dict[str, str] = {}
        self.idle: set[str] = set()
        self.servers: set[str] = set()
        if isinstance(snapshot.servers, Failure):
            require(snapshot.servers, 'the servers')
        for server in items(snapshot.servers):
            self._add(server)
        for move in known(snapshot.migrations) or ():
            if move.server_id in self.projects:
                self.projects[move.uuid] = self.projects[move.server_id]
        for consumer in filter(None, map(known, snapshot.consumers.values())):
            if consumer.server and consumer.uuid not in self.servers:
                self._add(consumer.server)
            if consumer.project_id:
                self.projects.setdefault(consumer.uuid, consumer.project_id)

    def _add(self, server: Server) -> None:
        self.projects[server.id] = server.project_id
        if server.status != 'DELETED':
            self.servers.add(server.id)
        if server.status in IDLE_STATUSES:
            self.idle.add(server.id)


def read(fetch: Fetch, options: Options) -> None:
    fetch.whole_cloud(options.nodes)
    fetch.nodes(
        options.nodes,
        CloudList.PROVIDERS,
        CloudList.SHARING_PROVIDERS,
        CloudList.PROJECTS,
        parts=Part.ALLOCATIONS,
    )
    if options.resource_classes:
        fetch.lists(CloudList.VOCABULARY)
    sharing = known(fetch.snapshot.sharing_providers) or ()
    roots = {
        uuid: root.name
        for uuid, root in fetch.snapshot.roots.items()
        if options.nodes.is_everything
        or any(each.provider.root_uuid == uuid for each in sharing)
    }
    fetch.providers(roots, Part.ALLOCATIONS)
    fetch.servers(ServerSelector(nodes=options.nodes, all_projects=True))
    if _without_project(fetch.snapshot, options):
        fetch.lists(CloudList.MIGRATIONS)
        fetch.recheck_consumers(_without_project(fetch.snapshot, options))


def answer(snapshot: Snapshot, options: Options) -> Answer[Row]:
    require(snapshot.providers, 'the resource providers')
    consumers = _Consumers(snapshot)
    names = {
        project.id: project.name for project in known(snapshot.projects) or ()
    }
    rows: dict[tuple[str | None, str], Row] = {}
    totals: collections.Counter[str] = collections.Counter()
    for uuid, amounts in _held(snapshot, options).items():
        key = consumers.projects.get(uuid)
        for name, amount in (+amounts).items():
            row = rows.setdefault(
                (key, name), Row(key, key and names.get(key, key), name)
            )
            row.servers += uuid in consumers.servers
            row.used += amount
            row.idle += amount * (uuid in consumers.idle)
            totals[name] += amount
    for row in rows.values():
        row.share_percent = round(
            100 * row.used / totals[row.resource_class], 1
        )

    wanted = options.resource_classes
    classes = wanted or totals
    shown = (row for row in rows.values() if row.resource_class in classes)
    result = Answer(snapshot, sorted(shown, key=_order))
    result.name_left_out(
        options.nodes, selection.select_nodes(snapshot, options.nodes)
    )
    if absent := [name for name in wanted if name not in totals]:
        result.errors += check_classes(snapshot, absent)
    if unknown := _without_project(snapshot, options, consumers):
        what = wording.count(len(unknown), 'consumer')
        result.errors.append(
            ReadError('Allocations', f'the project of {what} is not known')
        )
    return result


def _order(row: Row) -> tuple[object, ...]:
    name = selection.natural(row.project or '')
    return (
        row.project is None,
        name,
        row.project_id,
        class_order(row.resource_class),
    )


def _held(
    snapshot: Snapshot, options: Options
) -> Mapping[str, collections.Counter[str]]:
    """Return by consumer what it holds, on sharing providers too."""
    ids = {node.id for node in selection.select_nodes(snapshot, options.nodes)}
    shared = {s.provider.uuid for s in known(snapshot.sharing_providers) or ()}
    found: dict[str, collections.Counter[str]] = collections.defaultdict(
        collections.Counter
    )
    for provider in sorted(
        known(snapshot.providers) or (), key=lambda p: p.uuid in shared
    ):
        is_shared = provider.uuid in shared
        is_selected = options.nodes.is_everything or (
            provider.root_uuid in ids and not is_shared
        )
        for each in known(provider.allocations) or ():
            if is_selected or (is_shared and each.consumer_uuid in found):
                found[each.consumer_uuid].update(each.amounts)
    return found


def _without_project(
    snapshot: Snapshot, options: Options, consumers: _Consumers | None = None
) -> list[str]:
    """Return leaked consumers, and the servers of deleted projects."""
    projects = (consumers or _Consumers(snapshot)).projects
    return sorted(_held(snapshot, options).keys() - projects.keys())
