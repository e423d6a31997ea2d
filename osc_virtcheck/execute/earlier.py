"""Finishes the migrations that an interrupted run can have left open."""

import functools
from collections.abc import Iterator, Sequence

from osc_virtcheck.execute import migrations
from osc_virtcheck.execute.move import Job, Mover, Row
from osc_virtcheck.execute.run import Run
from osc_virtcheck.maintenance import confirmation
from osc_virtcheck.model.allocations import Migration
from osc_virtcheck.model.base import known
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.pools import PoolOptions
from osc_virtcheck.model.snapshot import Snapshot
from osc_virtcheck.scheduler.move.guests import Method


class EarlierMoves:
    """Nothing marks a migration as a run's, but its user has to be ours."""

    def __init__(self, run: Run, pools: PoolOptions) -> None:
        self._run, self._pools = run, pools
        self._seen: set[tuple[str, str]] = set()

    def jobs(
        self, snapshot: Snapshot, nodes: Sequence[ComputeNode]
    ) -> Iterator[Job]:
        """Yield each migration from these hosts, once for each status."""
        hosts = {node.hypervisor_hostname: node.service_host for node in nodes}
        for each in known(snapshot.migrations) or ():
            key = each.uuid, each.status
            if each.source not in hosts or key in self._seen:
                continue
            if each.kind in migrations.METHODS and each.target:
                self._seen.add(key)
                finish = functools.partial(self._finish, each)
                yield Job(hosts[each.source], finish)

    def _finish(self, migration: Migration) -> Row | None:
        nova, key = self._run.nova, migration.server_id
        patiently = self._run.journal.patiently
        records = patiently(lambda: migrations.read_newest(nova, key))
        server = patiently(lambda: migrations.read_server(nova, key))
        record = next((r for r in records if r.uuid == migration.uuid), None)
        if not (server and record and record.method):
            return None
        source, target = record.source_compute, record.dest_compute
        if not (source and target and record.user_id == self._run.user_id):
            return None
        if record.method is Method.COLD and not (
            migration.awaits_confirmation
            and patiently(lambda: self._is_safe_to_confirm(migration))
        ):
            return None
        mover = Mover(self._run, server, source, target, record.method)
        return mover.finish(record)

    def _is_safe_to_confirm(self, migration: Migration) -> bool:
        options = confirmation.Options(migration, self._pools)
        snapshot = self._run.reader.read(confirmation.read, options)
        return all(confirmation.answer(snapshot, options).rows)
