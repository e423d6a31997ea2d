"""Brings what Nova said for an earlier snapshot up to date."""

import datetime
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence

import msgspec

from osc_virtcheck.collect.http.failures import attempt
from osc_virtcheck.collect.nova import server_times, servers
from osc_virtcheck.collect.nova.client import MOST_CLOCK_SKEW, Nova, joined
from osc_virtcheck.collect.nova.servers import EVERYONES
from osc_virtcheck.collect.volumes import Volumes
from osc_virtcheck.model import selection
from osc_virtcheck.model.allocations import Consumer
from osc_virtcheck.model.base import (
    NOT_ASKED,
    Fact,
    Failure,
    Listing,
    Unknown,
    grouped,
    items,
    known,
)
from osc_virtcheck.model.fetch import without_zone_pins
from osc_virtcheck.model.servers import Server, ServerAt
from osc_virtcheck.model.snapshot import Snapshot
from osc_virtcheck.workers import Workers

# One server by its ID takes as long to read as so many in a list.
_LISTED_PER_REQUEST = 10


class Changes:
    def __init__(
        self,
        nova: Nova,
        volumes: Volumes,
        workers: Workers,
        earlier: Snapshot,
        read_after: datetime.datetime,
    ) -> None:
        self._nova = nova
        self._volumes = volumes
        self._workers = workers
        self._earlier = earlier
        self._since = {
            'changes-since': (read_after - MOST_CLOCK_SKEW).isoformat()
        }
        # These need no other fact, so they can start early.
        self.reads: list[Callable[[], object]] = [
            lambda: self._updated,
            lambda: self._deleted_ids,
            lambda: self._attached,
            self._list_down_hosts,
            lambda: self._without_pins,
        ]
        self._earlier_by_filter = grouped(
            (_filter_for(s), s) for s in items(earlier.servers)
        )
        self._list_ids = functools.cache(self._read_ids)

    @functools.cached_property
    def _updated(self) -> Fact[Listing[Server]]:
        filters = {**EVERYONES, **self._since, 'deleted': 'false'}
        return attempt(
            servers.read_filtered, self._nova, self._workers, [filters]
        )

    @functools.cached_property
    def _deleted_ids(self) -> set[str]:
        """The latest. Any others are found as the archived ones are."""
        if known(self._earlier.deleted_servers) is not None:
            return {each.server.id for each in known(self._deleted) or ()}
        ids = attempt(server_times.deleted_ids, self._nova, self._since)
        return known(ids) or set()

    @functools.cached_property
    def _deleted(self) -> Fact[tuple[ServerAt, ...]]:
        return attempt(
            server_times.deleted, self._nova, self._workers, self._since
        )

    @functools.cached_property
    def _attached(self) -> Mapping[str | None, set[str]] | None:
        """Attaching a volume leaves a server's time of update as it is."""
        return known(attempt(self._volumes.attached))

    @functools.cached_property
    def _without_pins(self) -> Sequence[Server]:
        return items(without_zone_pins(self._earlier).servers)

    def _list_down_hosts(self) -> None:
        """Most likely they are still down, and their lists will be needed."""
        nodes = items(self._earlier.nodes)
        down = {('host', n.service_host) for n in nodes if not n.is_up}
        attempt(self._workers.map, self._list_ids, sorted(down))

    def _read_ids(self, query: tuple[str, str]) -> set[str]:
        """Stop once all earlier servers are seen, as new ones are known."""
        key, value = query
        earlier = {s.id for s in self._earlier_by_filter.get(query, ())}
        found: set[str] = set()
        params = {**EVERYONES, key: value}
        for page in self._nova.pages('/servers', 'servers', params):
            found.update(servers.ids_of(page))
            if found == earlier:
                break
        return found

    def all_servers(self, now: Snapshot) -> Listing[Server] | None:
        """Return every server, or None if they have to be read anew."""
        updated, attached = known(self._updated), self._attached
        if updated is None or updated.errors or attached is None:
            return None
        found = {server.id: server for server in self._earlier_servers(now)}
        for key in (*self._deleted_ids, *(each.id for each in updated.items)):
            found.pop(key, None)
        zones = known(now.zones) or {}
        unread = {
            server.id
            for server in found.values()
            if _may_have_changed(server, zones)
            or set(server.volume_ids) != attached.get(server.id, set())
        }
        found.update((server.id, server) for server in updated.items)
        unread |= self._not_as_listed(now, found)
        if len(unread) * _LISTED_PER_REQUEST > len(found):
            return None
        kept = tuple(found[key] for key in found.keys() - unread)
        others = servers.read_each(self._nova, self._workers, sorted(unread))
        return joined([Listing(kept), others], selection.sorted_servers)

    def all_deleted(self, now: Snapshot) -> tuple[ServerAt, ...]:
        """Return the deleted servers, with those that were archived since."""
        before = known(self._earlier.deleted_servers)
        since, listing = known(self._deleted), known(now.servers)
        if before is None or since is None or not listing or listing.errors:
            return server_times.deleted(self._nova, self._workers)
        living = {server.id for server in listing.items}
        # All that is known of an archived one is that it is gone by now.
        archived = [
            ServerAt(server, now.saved_at)
            for server in items(self._earlier.servers)
            if server.id not in living
        ]
        return server_times.latest(
            each
            for each in (*archived, *before, *since)
            if each.server.id not in living
        )

    def same_leaks(self, now: Snapshot) -> dict[str, Consumer]:
        """Return the consumers that still are no server and no migration."""
        if isinstance(now.migrations, Unknown):
            return {}
        taken = {server.id for server in items(now.servers)}
        taken.update(migration.uuid for migration in now.migrations)
        return {
            key: each
            for key, each in self._earlier.consumers.items()
            if isinstance(each, Consumer)
            and not (each.server or each.migrations or key in taken)
            and list(each.allocations) == now.allocations.get(key)
        }

    def _earlier_servers(self, now: Snapshot) -> Iterator[Server]:
        """Yield them without the facts that Nova's times do not cover."""
        before, after = known(self._earlier.images), known(now.images)
        old, new = ({i.id: i for i in some or ()} for some in (before, after))
        for server in self._without_pins:
            stale = {'console', 'share_ids'}
            if server.volume_ids:
                stale.add('boot_details')
            if not server.image_id:
                stale.add('boot_image')
            stale.update(
                field
                for field in ('boot_image', 'boot_details')
                if isinstance(getattr(server, field), Failure)
            )
            if server.image_id and (
                None in (before, after)
                or old.get(server.image_id) != new.get(server.image_id)
            ):
                image = known(server.boot_image)
                stale.add('boot_details')
                if not (image and image.origin == 'nova'):
                    stale.add('boot_image')
            drop = {
                field: NOT_ASKED
                for field in stale
                if getattr(server, field) is not NOT_ASKED
            }
            yield msgspec.structs.replace(server, **drop) if drop else server

    def _not_as_listed(
        self, now: Snapshot, found: Mapping[str, Server]
    ) -> set[str]:
        """Return the IDs on which Nova's lists and these servers disagree.

        ``changes-since`` misses a server that was deleted and then archived.
        """
        view = msgspec.structs.replace(
            now, servers=Listing(tuple(found.values()))
        )
        lists = _unconfirmed(view)
        listed = self._workers.map(
            self._list_ids,
            sorted(lists),
            "Listing hosts' servers",
        )
        expected = {s.id for s in found.values() if _filter_for(s) in lists}
        return expected ^ set().union(*listed)


def _may_have_changed(server: Server, zones: Mapping[str, str]) -> bool:
    """Tell whether it can differ now, with its time of update as before."""
    return (
        server.zone != zones.get(server.service_host or '', server.zone)
        or known(server.pinned_zone) not in (None, server.zone)
        # Policy may have stopped hiding these.
        or (server.flavor is not None and server.flavor.extra_specs is None)
        # Older files lack it.
        or server.has_config_drive is None
    )


def _unconfirmed(now: Snapshot) -> set[tuple[str, str]]:
    """Return filters for the servers that other facts do not confirm.

    That takes an allocation, and a host whose count of its servers is right.
    A host that is down has stopped counting.
    """
    lists, confirmed = set(), set[str]()
    for node in items(now.nodes):
        on_it = now.servers_on(node)
        if node.server_count != len(on_it):
            lists.add(('host', node.service_host))
        elif node.is_up:
            confirmed.update(server.id for server in on_it)
    confirmed &= now.allocations.keys()
    unconfirmed = (s for s in items(now.servers) if s.id not in confirmed)
    return lists.union(map(_filter_for, unconfirmed))


def _filter_for(server: Server) -> tuple[str, str]:
    if server.service_host:
        return 'host', server.service_host
    return 'status', server.status
