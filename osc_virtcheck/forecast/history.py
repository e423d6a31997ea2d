"""How much of each class some hosts had in use on earlier days."""

import collections
import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from osc_virtcheck import wording
from osc_virtcheck.capacity.provider_tree import ProviderTree, distinct, total
from osc_virtcheck.forecast.archive import DAY, ServerRecords
from osc_virtcheck.forecast.trend import Point
from osc_virtcheck.model.base import NotCollected, items, known
from osc_virtcheck.model.servers import Server
from osc_virtcheck.model.snapshot import Snapshot
from osc_virtcheck.scheduler.request import request
from osc_virtcheck.scheduler.request.settings import Refused


class Changes(NamedTuple):
    """How the use of each class changed on each day, last first."""

    by_class: Mapping[str, Sequence[int]]
    # Set if the days are fewer than were asked for.
    note: str | None = None
    # Set if there are none.
    problem: str | None = None


def used(trees: Sequence[ProviderTree], name: str) -> int | None:
    """Return the use of these hosts, including any out of service."""
    if any(tree.failure for tree in trees):
        return None
    return total(each.used for each in distinct(trees, name).values())


class Lifetimes:
    """The servers that were created and deleted, as Nova has them."""

    def __init__(self, snapshot: Snapshot, most_days: int) -> None:
        self._snapshot, self._most_days = snapshot, most_days
        self._deleted = known(snapshot.deleted_servers) or ()

    @functools.cached_property
    def _records(self) -> ServerRecords:
        return ServerRecords(self._snapshot)

    @functools.cached_property
    def _problem(self) -> str | None:
        snapshot, listing = self._snapshot, known(self._snapshot.servers)
        if isinstance(snapshot.deleted_servers, NotCollected):
            return 'the facts have no deleted servers'
        is_read = known(snapshot.deleted_servers) is not None
        if is_read and not self._records.has_deletions:
            return 'Nova has no deleted server on record'
        if (
            not (self._deleted and listing)
            or listing.errors
            or snapshot.hides_hosts
        ):
            return 'some servers were not read'
        return None

    def changes(self, belongs: Callable[[Server], bool]) -> Changes:
        """Look back only as far as no archive has left gaps."""
        if self._problem:
            return Changes({}, problem=self._problem)
        days = self._records.complete_days(belongs, self._most_days)
        found: dict[str, list[int]] = collections.defaultdict(
            lambda: [0] * days
        )
        for server, day, amounts in self._events:
            if day < days and belongs(server):
                for name, amount in amounts.items():
                    found[name][day] += amount
        if not days:
            return Changes(found, problem='deleted servers may be missing')
        if days < self._most_days - 7:
            return Changes(
                found, f'deletions go back {wording.count(days, "day")}'
            )
        return Changes(found)

    @functools.cached_property
    def _events(self) -> Sequence[tuple[Server, int, Mapping[str, int]]]:
        # A server that was deleted between the two reads is in both lists.
        servers = {s.id: s for s in items(self._snapshot.servers)}
        servers |= {each.server.id: each.server for each in self._deleted}
        times = [
            (s, s.created_at, 1) for s in servers.values() if s.created_at
        ]
        times += [(each.server, each.updated_at, -1) for each in self._deleted]
        events = []
        for server, at, sign in times:
            day = (self._snapshot.saved_at - at) // DAY
            if server.service_host and 0 <= day < self._most_days:
                amounts = self._amounts(server).items()
                events.append((server, day, {c: sign * n for c, n in amounts}))
        return events

    def _amounts(self, server: Server) -> Mapping[str, int]:
        """Ignore images, since those of deleted servers are not read."""
        if server.flavor is None:
            return {}
        try:
            return request.translate(
                server.flavor,
                None,
                from_volume=server.image_id is None,
                newest=self._snapshot.cloud.newest_compute_microversion,
            ).totals
        except Refused:
            return {
                'VCPU': server.flavor.vcpus,
                'MEMORY_MB': server.flavor.ram_mib,
            }


def backwards(now: int, changes: Iterable[int]) -> list[Point]:
    earlier = itertools.accumulate(changes, operator.sub, initial=now)
    return [Point(-day, amount) for day, amount in enumerate(earlier)]
