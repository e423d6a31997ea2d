"""Which projects hold the resources of these hosts, and how much is idle?"""

import collections
import dataclasses
from collections.abc import Iterator, Mapping, Sequence

from osc_virtcheck import wording
from osc_virtcheck.capacity import capacity
from osc_virtcheck.capacity.provider_tree import class_order
from osc_virtcheck.model import selection
from osc_virtcheck.model.answer import Answer
from osc_virtcheck.model.base import (
    NOT_ASKED,
    Failure,
    ReadError,
    items,
    known,
    require,
)
from osc_virtcheck.model.needs import Needs
from osc_virtcheck.model.selection import (
    ALL_NODES,
    NodeSelector,
    ServerSelector,
)
from osc_virtcheck.model.servers import IDLE_STATUSES, Server
from osc_virtcheck.model.snapshot import Need, Snapshot

# To list one project's server IDs takes as long as to read this many servers.
_SERVERS_PER_PROJECT = 10


@dataclasses.dataclass(frozen=True)
class Options:
    nodes: NodeSelector = ALL_NODES
    resource_classes: Sequence[str] = ()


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
        if snapshot.server_index != NOT_ASKED:
            index = require(snapshot.server_index, 'the servers')
            self.idle |= index.idle
            for key, ids in index.by_project.items():
                self.projects |= dict.fromkeys(ids, key)
        elif isinstance(snapshot.servers, Failure):
            require(snapshot.servers, 'the servers')
        self.servers = set(self.projects)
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


def _read_lists(snapshot: Snapshot, options: Options) -> Iterator[Needs]:
    facts = Need.ALLOCATIONS | Need.SHARING_PROVIDERS | Need.PROJECTS
    yield Needs(facts | Need.PROVIDERS, options.nodes)
    if options.resource_classes:
        yield Needs(Need.VOCABULARY)


def _read_index(snapshot: Snapshot, options: Options) -> Iterator[Needs]:
    roots = set(snapshot.roots)
    if not options.nodes.is_everything:
        roots &= {
            s.provider.root_uuid
            for s in known(snapshot.sharing_providers) or ()
        }
    yield Needs(Need.ALLOCATIONS, root_uuids=sorted(roots))
    projects = known(snapshot.projects) or ()
    cost = len(projects) * _SERVERS_PER_PROJECT
    if 0 < cost < len(_held(snapshot, options)):
        yield Needs(Need.SERVER_INDEX)


def _read_records(snapshot: Snapshot, options: Options) -> Iterator[Needs]:
    """A facts file has these in place of the index."""
    if snapshot.server_index == NOT_ASKED:
        yield Needs(
            servers=ServerSelector(nodes=options.nodes, all_projects=True)
        )


def _read_migrations(snapshot: Snapshot, options: Options) -> Iterator[Needs]:
    if _without_project(snapshot, options):
        yield Needs(Need.MIGRATIONS)


def _read_consumers(snapshot: Snapshot, options: Options) -> Iterator[Needs]:
    yield Needs(consumers=_without_project(snapshot, options))


READS = (
    _read_lists,
    _read_index,
    _read_records,
    _read_migrations,
    _read_consumers,
)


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
        result.errors += capacity.check_classes(snapshot, absent)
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
