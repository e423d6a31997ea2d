"""Migrations, and the second reads of the allocation audit."""

import datetime
from typing import Annotated, Literal

import msgspec

from osc_virtcheck.model.base import Amount, Record
from osc_virtcheck.model.servers import Server
from osc_virtcheck.model.text import (
    HostName,
    Id,
    ProviderName,
    Public,
    Redact,
    ResourceClass,
)

Time = Annotated[datetime.datetime, msgspec.Meta(tz=True)]

# Nova writes a delete to its database, and later to Placement. In between,
# a busy host can wait this long for its resource tracker's lock.
DELETED_WITHIN = datetime.timedelta(minutes=10)

# The statuses of a migration that can still hold an allocation. Each
# comes before those that it can change to.
OPEN_STATUSES = (
    'accepted',
    'queued',
    'preparing',
    'pre-migrating',
    'running',
    'migrating',
    'post-migrating',
    'finished',
    'confirming',
    'reverting',
    'done',
)


class Migration(Record, frozen=True):
    """A live or cold migration, a resize or an evacuation that is open.

    Under its own UUID it holds the server's allocation on the source,
    unless it is an evacuation: then the server holds both.
    """

    id: int
    uuid: Id
    server_id: Id
    kind: Public | None
    status: Public
    updated_at: Time
    # Hypervisor hostnames. None before one is chosen, or if policy hides it.
    source: HostName | None = None
    target: HostName | None = None

    @property
    def is_evacuated(self) -> bool:
        """Whether all that is left is for the source to start and clean up."""
        return self.status == 'done'

    @property
    def awaits_confirmation(self) -> bool:
        return self.status == 'finished'


class ProviderAllocation(Record, frozen=True):
    """What a consumer holds on one provider."""

    provider_uuid: Id
    root_uuid: Id
    root_name: ProviderName
    # By resource class.
    amounts: dict[ResourceClass, Amount]


class Consumer(Record, frozen=True, tag='consumer'):
    """A second read of a UUID that holds an allocation, or should."""

    uuid: Id
    read_at: Time
    allocations: tuple[ProviderAllocation, ...] = msgspec.field(
        default=(), name='holdings'
    )
    # None if Nova has no record, not even of a deleted server.
    server: Server | None = None
    server_updated_at: Time | None = None
    # Whether the server changed, or was being deleted, during the reads.
    server_changed: bool = False
    # The open ones that move this server, or that have this UUID.
    migrations: tuple[Migration, ...] = ()
    # Placement's consumer type, if one was set.
    kind: Annotated[str | None, Redact('consumer-type')] = None
    # The one that Placement counts its allocations for.
    project_id: Id | None = None

    @property
    def is_novas(self) -> bool:
        """Whether it is, or was, a server or a migration for certain."""
        return bool(self.server or self.migrations) or self.kind in (
            'INSTANCE',
            'MIGRATION',
        )

    @property
    def server_unchanged_for(self) -> datetime.timedelta | None:
        """How old the server's record was when it was read, if known."""
        if self.server_updated_at is None:
            return None
        return self.read_at - self.server_updated_at

    @property
    def moves(self) -> list[Migration]:
        """The migrations that are still moving their server."""
        return [move for move in self.migrations if not move.is_evacuated]


class ProviderRecheck(Record, frozen=True, tag='pairing'):
    """A second read of a UUID that should name a hypervisor and a provider."""

    has_provider: bool
    # Nova hides a compute node that has no service or no cell mapping.
    node: Literal['listed', 'hidden', 'absent']
