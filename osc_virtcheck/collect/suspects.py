"""Reads again the consumers and providers that look wrong to the audit.

A missing record would confirm a finding. So anything that could hide one,
such as a down cell, makes the read fail.
"""

import datetime
import functools
import http
import time
from collections.abc import Callable, Sequence
from typing import Literal, TypeVar

from osc_virtcheck.collect.http.failures import ApiError, attempt, malformed
from osc_virtcheck.collect.nova import (
    actions,
    migrations,
    nodes,
    server_times,
    servers,
)
from osc_virtcheck.collect.nova.client import Json, Nova, is_stub, server_path
from osc_virtcheck.collect.placement.client import Placement
from osc_virtcheck.model.allocations import (
    DELETED_WITHIN,
    Consumer,
    Migration,
    ProviderRecheck,
)
from osc_virtcheck.model.base import Fact, Unknown, known
from osc_virtcheck.model.servers import HIDDEN_HOST, ServerAt
from osc_virtcheck.workers import Workers

_T = TypeVar('_T')

# Nova writes to its database and to Placement one after the other. This is
# the time that it gets for the second write.
SETTLE_S = 3.0

_NO_NODE = '00000000-0000-4000-8000-000000000000'


class Suspects:
    def __init__(
        self, nova: Nova, placement: Placement, workers: Workers
    ) -> None:
        self._nova = nova
        self._placement = placement
        self._workers = workers

    def consumers(self, uuids: Sequence[str]) -> dict[str, Fact[Consumer]]:
        return _by_uuid(self._consumers, uuids)

    def providers(
        self, uuids: Sequence[str], *, are_old: bool = False
    ) -> dict[str, Fact[ProviderRecheck]]:
        """No outage that began just now has made orphans that ``are_old``."""
        read = functools.partial(self._providers, are_old=are_old)
        return _by_uuid(read, uuids)

    def _consumers(self, uuids: Sequence[str]) -> list[Fact[Consumer]]:
        """Read each one's server, its allocations, and its server again."""
        # A request for a server in a down cell can stall for a minute.
        nodes.check_cells(self._nova, may_be_recent=True)
        servers.check_filters(self._nova)
        before = self._workers.map(
            lambda uuid: attempt(self._read_server, uuid),
            uuids,
            'Reading suspects',
        )
        time.sleep(SETTLE_S)
        moves = migrations.read_open(self._nova)
        found = self._workers.map(
            lambda pair: attempt(self._consumer, *pair, moves),
            list(zip(uuids, before, strict=True)),
            'Reading suspects again',
        )
        nodes.check_cells(self._nova)
        return found

    def _consumer(
        self,
        uuid: str,
        before: Fact[ServerAt | None],
        moves: Sequence[Migration],
    ) -> Consumer:
        if isinstance(before, Unknown):
            raise ApiError(before.reason)
        allocations, kind, project_id = self._placement.read_consumer(uuid)
        after = self._read_server(uuid) if before else None
        if after and after.server.host_is_hidden:
            raise ApiError(HIDDEN_HOST.reason)
        now = datetime.datetime.now(datetime.timezone.utc)
        has_changed = after != before
        if after and not (allocations or has_changed):
            is_recent = now - after.updated_at < DELETED_WITHIN
            has_changed = is_recent and self._is_being_deleted(uuid)
        return Consumer(
            uuid,
            now,
            allocations,
            after.server if after else None,
            after.updated_at if after else None,
            server_changed=has_changed,
            migrations=tuple(
                move for move in moves if uuid in (move.uuid, move.server_id)
            ),
            kind=kind,
            project_id=project_id,
        )

    def _is_being_deleted(self, uuid: str) -> bool:
        """A server that is deleted as it boots loses its task, and is ACTIVE.

        Nova frees its allocation at once, and only then destroys it.
        """
        last = known(attempt(actions.read_last, self._nova, uuid))
        return last is not None and last.action == 'delete'

    def _read_server(self, uuid: str) -> ServerAt | None:
        # A 404 proves little: Nova also gives it for a server that has no
        # cell mapping, and can for one of another project.
        records = (
            self._nova.record(server_path(uuid), 'server')
            or self._search(uuid, deleted='false')
            or self._search(uuid, deleted='true')
        )
        if not records:
            return None
        if is_stub(records[0]):
            raise ApiError('its cell is down')
        return server_times.parse(records[0])

    def _search(self, uuid: str, deleted: str) -> list[Json]:
        params = {'all_tenants': '1', 'uuid': uuid, 'deleted': deleted}
        records = self._nova.records('/servers/detail', 'servers', params)
        return [record for record in records if record.get('id') == uuid]

    def _providers(
        self, uuids: Sequence[str], *, are_old: bool
    ) -> list[Fact[ProviderRecheck]]:
        nodes.check_cells(self._nova, may_be_recent=are_old)
        return self._workers.map(
            lambda uuid: attempt(self._provider, uuid), uuids
        )

    def _provider(self, uuid: str) -> ProviderRecheck:
        node = self._node(uuid)
        return ProviderRecheck(self._placement.has_provider(uuid), node)

    def _node(self, uuid: str) -> Literal['listed', 'hidden', 'absent']:
        if self._nova.record(f'/os-hypervisors/{uuid}', 'hypervisor'):
            return 'listed'
        if not self._is_marker(uuid):
            return 'absent'
        if self._is_marker(_NO_NODE):
            raise malformed('Nova', 'it takes any marker')
        return 'hidden'

    def _is_marker(self, uuid: str) -> bool:
        """Nova accepts any compute node as a marker, even one it hides."""
        try:
            self._nova.records(
                '/os-hypervisors/detail',
                'hypervisors',
                {'marker': uuid, 'limit': 1},
            )
        except ApiError as error:
            if error.status != http.HTTPStatus.BAD_REQUEST:
                raise
            return False
        return True


def _by_uuid(
    read: Callable[[Sequence[str]], list[Fact[_T]]], uuids: Sequence[str]
) -> dict[str, Fact[_T]]:
    """If the read fails as a whole, each UUID gets that failure."""
    found = attempt(read, uuids) if uuids else []
    if isinstance(found, Unknown):
        return dict.fromkeys(uuids, found)
    return dict(zip(uuids, found, strict=True))
