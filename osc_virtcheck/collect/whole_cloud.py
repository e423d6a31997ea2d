"""Reads a whole cloud, or only what has changed since an earlier snapshot."""

import functools
from collections.abc import Callable, Sequence

from osc_virtcheck.collect.cloud import INDEPENDENT, CloudFetch
from osc_virtcheck.collect.http.failures import attempt
from osc_virtcheck.collect.nova import servers
from osc_virtcheck.collect.nova.changes import Changes
from osc_virtcheck.collect.nova.servers import ServerQuery
from osc_virtcheck.model import releases
from osc_virtcheck.model.base import Listing, Unknown, items, known
from osc_virtcheck.model.fetch import CloudList, Earlier
from osc_virtcheck.model.selection import ALL_NODES, ALL_SERVERS
from osc_virtcheck.model.servers import Server, ServerAt
from osc_virtcheck.model.snapshot import PROVIDER_PARTS, Snapshot
from osc_virtcheck.workers import Workers


class WholeCloudFetch(CloudFetch):
    """Adds ``whole_cloud``, whose requests overlap as far as they can."""

    # Whether the snapshot is whole, and belongs in the cache.
    is_for_cache = False
    _uses_cache = False
    _earlier: Earlier | None = None
    _changes: Changes | None = None

    def use_cache(self, load: Earlier) -> None:
        self._earlier, self._uses_cache = load, True

    def start_from(self, load: Earlier | None) -> None:
        self._earlier, self._uses_cache = load, False

    def zone_pins(self) -> None:
        can_change = self.snapshot.nova_has(releases.CHANGES_ZONE_PINS)
        if self._changes and can_change:
            read = functools.partial(
                servers.read_zone_pins, self._nova, self._workers
            )
            self._fill_in(items(self.snapshot.servers), 'pinned_zone', read)
        super().zone_pins()

    def _read_whole_cloud(self, *, probe: bool) -> None:
        error_count = len(self._errors)
        # Nova's list takes longest, so it does not wait for a file to open.
        jobs: list[Callable[[], object]] = [self._list_nodes, self._read_first]
        Workers(len(jobs)).run(jobs)
        if isinstance(self.snapshot.nodes, Unknown):
            return
        if probe:
            # Settings that reach no host should fail before the long read.
            self.probes(items(self.snapshot.nodes))
        self.every_provider()
        self.nodes(ALL_NODES, parts=PROVIDER_PARTS)
        self.guest_facts(self.servers(ALL_SERVERS))
        self.lists(*set(CloudList) - {CloudList.DELETED_SERVERS})
        self.aggregate_members(known(self.snapshot.aggregates) or ())
        orphans = {root.uuid for root in self.snapshot.orphans()}
        rechecks = self.snapshot.pairings.items()
        self._set(pairings={k: fact for k, fact in rechecks if k in orphans})
        if self._changes:
            self._add('consumers', self._changes.same_leaks(self.snapshot))
        self.is_for_cache = self._uses_cache
        # The question has not asked for any of these facts yet.
        del self._errors[error_count:]

    def _read_first(self) -> None:
        """Read the nodes, and all that needs no other fact."""
        earlier = self._start_refresh()
        lists = INDEPENDENT - {CloudList.AGGREGATES, CloudList.BUSY_SERVERS}
        # They would be out of date by the time that all servers are read.
        lists -= {CloudList.MIGRATIONS}
        meanwhile: list[Callable[[], object]] = [self._read_aggregate_members]
        if earlier and self._changes:
            lists -= {CloudList.SERVICES}
            meanwhile += [
                *self._changes.reads,
                self._cell_numbers,
                lambda: self._read_with_services(sorted(earlier.pairings)),
            ]
        self._read_all_nodes(lists, PROVIDER_PARTS, meanwhile=meanwhile)

    def _read_with_services(self, old_orphans: Sequence[str]) -> None:
        """Each of these checks the cells. In a row, they share one check."""
        self._read_lists([CloudList.MIGRATIONS])
        self._read_lists([CloudList.SERVICES])
        # An orphan that is not new need not wait for its second read.
        self._add(
            'pairings', self._suspects.providers(old_orphans, are_old=True)
        )

    def _read_aggregate_members(self) -> None:
        self._read_lists([CloudList.AGGREGATES])
        self.aggregate_members(known(self.snapshot.aggregates) or ())

    def _start_refresh(self) -> Snapshot | None:
        """Return the snapshot to start from, if there is one."""
        load = self._earlier
        if load is None:
            return None
        jobs: list[Callable[[], object]] = [
            lambda: attempt(servers.check_filters, self._nova),
            self._placement.listed,
            lambda: load(self.snapshot),
        ]
        refusal, _, earlier = Workers(len(jobs)).run(jobs)
        if not isinstance(earlier, Snapshot):
            return None
        self._placement.start_from(known(earlier.providers) or ())
        self._set(first_saved_at=earlier.first_saved_at or earlier.saved_at)
        if earlier.servers_read_after and not refusal:
            self._set(servers_read_after=self._nova.api.clock)
            self._changes = Changes(
                self._nova,
                self._volumes,
                self._workers,
                earlier,
                earlier.servers_read_after,
            )
        return earlier

    def _list_servers(self, query: ServerQuery) -> Listing[Server]:
        if query == ServerQuery():
            if not self._changes:
                self._set(servers_read_after=self._nova.api.clock)
            elif found := self._changes.all_servers(self.snapshot):
                return found
        return super()._list_servers(query)

    def _list_deleted_servers(self) -> tuple[ServerAt, ...]:
        if self._changes:
            return self._changes.all_deleted(self.snapshot)
        return super()._list_deleted_servers()
