"""When will these hosts be full?"""

import collections
import contextlib
import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from osc_virtcheck import wording
from osc_virtcheck.capacity import capacity
from osc_virtcheck.capacity.provider_tree import ProviderTree, distinct
from osc_virtcheck.capacity.rows import GroupRow, RowBuilder, doubt_remarks
from osc_virtcheck.capacity.storage.hosts import storage_by_node
from osc_virtcheck.forecast import history, room, trend
from osc_virtcheck.forecast.archive import DAY
from osc_virtcheck.forecast.history import Changes, Lifetimes
from osc_virtcheck.forecast.trend import Point, Trend
from osc_virtcheck.model import groups
from osc_virtcheck.model.answer import Answer
from osc_virtcheck.model.base import CannotAnswer, items, known
from osc_virtcheck.model.fetch import CloudList, Fetch
from osc_virtcheck.model.groups import Group
from osc_virtcheck.model.selection import ServerSelector
from osc_virtcheck.model.servers import Server
from osc_virtcheck.model.snapshot import Snapshot

# A group's name and a resource class.
_Key = tuple[str | None, str]

_POOL_SERVES_OTHERS = (
    'its pool serves other hosts too; use --by total or --history'
)


@dataclasses.dataclass(frozen=True)
class Options(capacity.Options):
    by: str = 'zone'
    days: int = 90
    # Earlier facts, to iterate over once. None uses the servers' lifetimes.
    history: Iterable[Snapshot] | None = None
    # False if a what-if has added or removed guests, which is no growth.
    is_use_real: bool = True


@dataclasses.dataclass(frozen=True)
class Row:
    now: GroupRow
    notes: tuple[str, ...]
    trend: Trend = dataclasses.field(default_factory=Trend)
    # From now into the past.
    points: Sequence[Point] = ()
    # What is free, and can be used.
    room: int = 0
    # Whether Nova's records of servers tell nothing about the past.
    needs_history: bool = False


def read(fetch: Fetch, options: Options) -> None:
    if options.history is None:
        fetch.lists(CloudList.DELETED_SERVERS)
        if known(fetch.snapshot.deleted_servers):
            fetch.whole_cloud(options.nodes)
            fetch.cells()
            fetch.servers(
                ServerSelector(nodes=options.nodes, all_projects=True)
            )
    capacity.read(fetch, options)


def answer(snapshot: Snapshot, options: Options) -> Answer[Row]:
    builder = capacity.row_builder(snapshot, options)
    result: Answer[Row] = Answer(snapshot, ())
    capacity.add_remarks(result, snapshot, builder.trees, options)
    forecast = Forecast(snapshot, builder, options)
    for group in groups.select(snapshot, options.nodes, options.by):
        result.rows += forecast.group_rows(group)
    result.remarks += doubt_remarks(row.now for row in result.rows)
    if any(row.needs_history for row in result.rows):
        result.remarks.append(
            "To forecast without Nova's records, save a facts file each week, "
            'and give those of three weeks or more to --history'
        )
    return result


class Forecast:
    """Adds a trend to the rows of ``builder``."""

    def __init__(
        self, snapshot: Snapshot, builder: RowBuilder, options: Options
    ) -> None:
        self._snapshot, self._options = snapshot, options
        self._builder = builder
        self._earlier = _from_files(snapshot, options)
        self._lifetimes = Lifetimes(snapshot, options.days)

    def group_rows(self, group: Group) -> Iterator[Row]:
        snapshot, options = self._snapshot, self._options
        builder = self._builder
        trees = [builder.trees[node.id] for node in group.nodes]
        working = [t for t in trees if t.node.id not in builder.broken_ids]
        usable = room.usable([t for t in working if t.node.in_service])
        changes = Changes({})
        if options.history is None:
            belongs = _server_filter(snapshot, group, options)
            changes = self._lifetimes.changes(belongs)

        for now in builder.group_rows(group):
            name = now.resource_class or ''
            if name not in (options.resource_classes or [name]):
                continue
            used, free = history.used(trees, name), room.free(usable, name)
            if now.is_partial or now.doubt:
                yield Row(now, now.notes)
            elif used is None:
                yield Row(now, ('some hosts were not read',))
            elif options.history is not None:
                today = used if options.is_use_real else None
                points = _from_now(self._earlier[group.name, name], today)
                yield _row(now, points, free)
            elif _pool_serves_others(snapshot, group, trees, name, options):
                yield Row(now, (_POOL_SERVES_OTHERS,))
            elif changes.problem:
                yield Row(now, (changes.problem,), needs_history=True)
            else:
                points = history.backwards(used, changes.by_class[name])
                yield _row(now, points, free, changes.note)


def _from_now(earlier: Sequence[Point], used: int | None) -> list[Point]:
    """If today's use is not known, take the latest file for today."""
    if used is not None:
        return [Point(0, used), *earlier]
    return [Point(each.day - earlier[0].day, each.used) for each in earlier]


def _pool_serves_others(
    snapshot: Snapshot,
    group: Group,
    trees: Sequence[ProviderTree],
    name: str,
    options: Options,
) -> bool:
    """If so, the servers of this group are not all that fill the pool."""
    keys = {r.key[0] for r in distinct(trees, name).values() if r.pool}
    if not keys:
        return False
    storage = storage_by_node(snapshot, group.nodes, options.pools)
    ids = {node.id for node in storage if storage[node].pool in keys}
    sharing = known(snapshot.sharing_providers) or ()
    for each in sharing:
        if each.provider.uuid in keys:
            ids |= each.served_root_uuids
    ids -= {each.provider.uuid for each in sharing}
    return bool(ids - {node.id for node in group.nodes})


def _row(
    now: GroupRow, points: Sequence[Point], free: int, note: str | None = None
) -> Row:
    found = trend.extrapolate(points, free)
    notes = [found.note, note]
    if found.days_left is not None and now.free and free < now.free * 0.95:
        name = now.resource_class or ''
        part = wording.part_of(
            wording.amount(free, name), wording.amount(now.free, name)
        )
        notes.append(f'{part} can be used')
    elif now.is_nearly_full:
        notes.append('storage nearly full')
    return Row(now, tuple(filter(None, notes)), found, points, free)


def _server_filter(
    snapshot: Snapshot, group: Group, options: Options
) -> Callable[[Server], bool]:
    """A server of a host that is gone still counts for its zone."""
    own = {node.service_host for node in group.nodes}
    listed = {node.service_host for node in items(snapshot.nodes)}
    zones = [group.name] if options.by == 'zone' else options.nodes.zones
    by_host = bool(options.nodes.aggregates) or options.by == 'aggregate'

    def belongs(server: Server) -> bool:
        if by_host or server.service_host in listed:
            return server.service_host in own
        return not zones or server.zone in zones

    return belongs


def _from_files(
    snapshot: Snapshot, options: Options
) -> Mapping[_Key, Sequence[Point]]:
    found = collections.defaultdict(list)
    ids = {node.id for node in items(snapshot.nodes)}
    for old in options.history or ():
        if old.is_redacted or snapshot.is_redacted:
            raise CannotAnswer(
                "A redacted file's hosts match no other file's, so it cannot "
                'go with --history'
            )
        if ids.isdisjoint(node.id for node in items(old.nodes)):
            raise CannotAnswer(
                f'The facts of {old.saved_at:%Y-%m-%d} in --history have no '
                'host of this cloud'
            )
        day = (old.saved_at - snapshot.saved_at) / DAY
        if -options.days - 0.5 <= day < 0 and not old.unreadable_nodes:
            # A zone or aggregate can be younger than a file.
            with contextlib.suppress(CannotAnswer):
                for key, used in _uses(old, options):
                    found[key].append(Point(day, used))
    for points in found.values():
        points.sort(reverse=True)
    return found


def _uses(snapshot: Snapshot, options: Options) -> Iterator[tuple[_Key, int]]:
    trees = capacity.selected_trees(snapshot, options)
    for group in groups.select(snapshot, options.nodes, options.by):
        own = [trees[node.id] for node in group.nodes]
        if_shared = [tree.on_possible_pool() for tree in own]
        for name in {name for tree in own for name in tree.resources}:
            used = history.used(own, name)
            # An older file may not yet show a pool that serves other hosts.
            if used is not None and used == history.used(if_shared, name):
                yield (group.name, name), used
