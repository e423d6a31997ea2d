"""Nova's requests about one server and its migrations."""

import msgspec

from osc_virtcheck.collect.http.failures import ApiError, convert, malformed
from osc_virtcheck.collect.nova import servers
from osc_virtcheck.collect.nova.client import Nova, is_stub, server_path
from osc_virtcheck.execute.writes import Write
from osc_virtcheck.model.allocations import OPEN_STATUSES
from osc_virtcheck.model.servers import HIDDEN_HOST, Server
from osc_virtcheck.scheduler.move.guests import Method

# By migration_type. A tenant's resize has another.
METHODS = {'live-migration': Method.LIVE, 'migration': Method.COLD}

_NEWEST = 20


class Record(msgspec.Struct, frozen=True):
    """Nova's record of a migration, open or not."""

    id: int
    uuid: str
    status: str
    migration_type: str | None
    user_id: str | None
    source_compute: str | None
    dest_compute: str | None

    @property
    def method(self) -> Method | None:
        return METHODS.get(self.migration_type or '')

    @property
    def is_open(self) -> bool:
        return self.status in OPEN_STATUSES

    @property
    def awaits_confirmation(self) -> bool:
        return self.status == 'finished'

    @property
    def has_succeeded(self) -> bool:
        return self.status in ('completed', 'confirmed')

    @property
    def was_stopped(self) -> bool:
        """Whether someone has aborted or reverted it."""
        return self.status in ('cancelled', 'reverted')


def start(server_id: str, method: Method, host: str) -> Write:
    """The scheduler still checks the host."""
    body: object = {'migrate': {'host': host}}
    if method is Method.LIVE:
        body = {'os-migrateLive': {'host': host, 'block_migration': 'auto'}}
    return Write('POST', f'{server_path(server_id)}/action', body)


def confirm(server_id: str) -> Write:
    return Write(
        'POST', f'{server_path(server_id)}/action', {'confirmResize': None}
    )


def abort(server_id: str, migration_id: int) -> Write:
    return Write(
        'DELETE', f'{server_path(server_id)}/migrations/{migration_id}'
    )


def read_server(nova: Nova, server_id: str) -> Server | None:
    """Return None if it is deleted."""
    if not (records := nova.record(server_path(server_id), 'server')):
        return None
    if is_stub(records[0]):
        raise ApiError(f'the cell of server {server_id} is down')
    try:
        server = servers.parse(records[0])
    except msgspec.ValidationError as error:
        raise malformed('Nova', error) from error
    if server.host_is_hidden:
        raise ApiError(HIDDEN_HOST.reason)
    return server


def read_newest(nova: Nova, server_id: str) -> list[Record]:
    """Return a server's latest migrations, the newest first."""
    params = {'instance_uuid': server_id, 'limit': str(_NEWEST)}
    records = nova.records('/os-migrations', 'migrations', params)
    return [convert('Nova', record, Record) for record in records]
