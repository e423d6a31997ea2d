"""What Nova says of hypervisors, compute services and aggregates."""

from collections.abc import Iterable
from typing import Annotated

from osc_virtcheck import wording
from osc_virtcheck.model.base import (
    Amount,
    Failure,
    ReadError,
    Record,
    errors_of,
)
from osc_virtcheck.model.interning import intern_fields
from osc_virtcheck.model.text import (
    HostName,
    Id,
    NodeId,
    Public,
    Redact,
    ZoneName,
)

# The node ID for a local probe, which asks no cloud.
LOCAL_ID = 'local'

# Any key of an aggregate that starts like this names projects.
TENANT_KEY = 'filter_tenant_id'


class Cpu(Record, frozen=True):
    """The host's own CPU, with libvirt's names for its features."""

    architecture: Public | None = None
    vendor: Public | None = None
    model: Public | None = None
    features: frozenset[Public] = frozenset()

    def __post_init__(self) -> None:
        intern_fields(self, 'features')


class ComputeNode(Record, frozen=True):
    """A hypervisor, which Nova also calls a compute node.

    Its ``id`` is also the UUID of its root resource provider. One service
    host can stand for many hypervisors, as with Ironic.
    """

    id: NodeId
    hypervisor_hostname: HostName
    service_host: HostName
    state: Public
    status: Public
    hypervisor_type: Public | None = None
    hypervisor_version: int | None = None
    host_ip: Annotated[str | None, Redact('address')] = None
    disabled_reason: Annotated[str | None, Redact('reason')] = None
    # Microversion 2.88 dropped the rest.
    cpu: Cpu | None = None
    vcpus: Amount | None = None
    memory_mib: Amount | None = None
    disk_gib: Amount | None = None
    disk_available_gib: Amount | None = None
    # As nova-compute last counted them, stopped ones too.
    server_count: int | None = None
    # What their flavors add up to, with what is reserved.
    vcpus_used: Amount | None = None
    memory_used_mib: Amount | None = None

    def __post_init__(self) -> None:
        intern_fields(self, 'state', 'status', 'hypervisor_type')

    @property
    def is_local(self) -> bool:
        return self.id == LOCAL_ID

    @property
    def is_up(self) -> bool:
        return self.state == 'up'

    @property
    def is_enabled(self) -> bool:
        return self.status == 'enabled'

    @property
    def in_service(self) -> bool:
        """Whether the scheduler would consider the host at all."""
        return self.is_up and self.is_enabled

    @property
    def is_qemu(self) -> bool:
        """Whether libvirt drives QEMU here, with KVM or without."""
        return (self.hypervisor_type or '').lower() == 'qemu'

    @property
    def is_bare_metal(self) -> bool:
        return (self.hypervisor_type or '').lower() == 'ironic'

    def probe_errors(self, *facts: object) -> list[ReadError]:
        """Return a read error for each part of a probe that is a failure."""
        errors = errors_of(self.hypervisor_hostname, *facts)
        if self.is_up:
            return errors
        return [
            ReadError(
                e.subject,
                f'Nova reports it down, and {e.reason}',
                is_expected=True,
            )
            for e in errors
        ]


class Service(Record, frozen=True):
    """A nova-compute service. In a down cell, only its host is known."""

    host: HostName
    zone: ZoneName | None = None
    cell_is_down: bool = False
    # Two hosts with different numbers are in different cells.
    cell: int | None = None


def down_cell(services: Iterable[Service]) -> Failure | None:
    """Return the failure that these services show, if a cell is down."""
    down = sorted(service.host for service in services if service.cell_is_down)
    if not down:
        return None
    return Failure(
        'a cell is down, which hides the servers and hypervisors of '
        f'{wording.some(down)}'
    )


class Aggregate(Record, frozen=True):
    """A host aggregate. Its ``uuid`` is the same in Placement."""

    id: int
    uuid: Id
    name: Annotated[str, Redact('aggregate')]
    service_hosts: frozenset[HostName] = frozenset()
    metadata: Annotated[dict[str, str], Redact('aggregate-metadata')] = {}

    @property
    def zone(self) -> str | None:
        return self.metadata.get('availability_zone')

    @property
    def names_tenants(self) -> bool:
        return any(key.startswith(TENANT_KEY) for key in self.metadata)

    @property
    def required_traits(self) -> set[str]:
        """What a request has to require, if this aggregate is isolated."""
        return {
            key.removeprefix('trait:')
            for key, value in self.metadata.items()
            if key.startswith('trait:') and value == 'required'
        }
