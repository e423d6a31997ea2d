"""What Nova and the services around it say of servers."""

import datetime
from collections.abc import Mapping
from typing import Annotated, Literal

import msgspec

from osc_virtcheck.model.base import (
    NOT_ASKED,
    Amount,
    Fact,
    Failure,
    Record,
    known,
)
from osc_virtcheck.model.interning import intern_fields
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.text import HostName, Id, Public, Redact, ZoneName

# Values of OS-EXT-STS:power_state.
RUNNING = 1
_SHUT_DOWN = 4

# A server with such a status holds its resources, and does no work.
IDLE_STATUSES = ('SHUTOFF', 'SUSPENDED', 'ERROR')

# The scheduler hints whose values are the IDs of servers.
HOST_HINTS = ('same_host', 'different_host')

# The subject of a read error that can have cost any server.
WHOLE_LIST = 'Servers'

# How Nova starts the fault of a server that the scheduler could not place.
NO_VALID_HOST = 'No valid host'

HIDDEN_HOST = Failure(
    'Nova does not show this login which host a server is on (policy rule '
    'os_compute_api:os-extended-server-attributes, admin role by default)'
)

# Anyone can put anything in an image's properties, passwords too. Only
# those that Nova acts on when it places or defines a guest become facts.
_KEPT_PREFIXES = ('hw_', 'img_hv_', 'trait:')
_KEPT_NAMES = frozenset(
    {
        'architecture',
        'hypervisor_type',
        'hypervisor_version_requires',
        'img_hide_hypervisor_id',
        'os_distro',
        'os_secure_boot',
        'os_type',
        'vm_mode',
    }
)

_ExtraSpecs = Annotated[dict[str, str], Redact('extra-specs')]
_Hint = Annotated[str, Redact('hint')]
_Origin = Literal['nova', 'glance', 'cinder']


class Project(Record, frozen=True):
    id: Id
    name: Annotated[str, Redact('project')]


class ServerFlavor(Record, frozen=True):
    """The copy of its flavor that a server keeps from its boot or resize."""

    name: Annotated[str, Redact('flavor')]
    vcpus: Amount
    ram_mib: Amount
    root_gib: Amount
    ephemeral_gib: Amount = 0
    swap_mib: Amount = 0
    # None where policy hides them.
    extra_specs: _ExtraSpecs | None = None


class BootImage(Record, frozen=True, tag='boot-image'):
    """The image properties that shape a guest or steer its scheduling.

    Those from ``nova`` are the ones that the server booted with. An image or
    a volume can be edited afterwards.
    """

    origin: _Origin
    properties: Annotated[dict[str, str], Redact('image-properties')] = {}
    # Whether Glance last changed the image before the server was created.
    is_unedited: bool = False
    # Known only from Glance.
    disk_format: Public | None = None
    # Older facts files lack ``os_distro`` and ``os_type``.
    has_os_properties: bool = False

    def would_keep(self, key: str) -> bool:
        """Tell whether ``properties`` would have a key that the image has."""
        return key.startswith(_KEPT_PREFIXES) or (
            key in _KEPT_NAMES
            and (self.has_os_properties or not key.startswith('os_'))
        )

    @property
    def may_be_edited(self) -> bool:
        return self.origin == 'glance' and not self.is_unedited


def boot_image(origin: _Origin, properties: Mapping[str, object]) -> BootImage:
    """Keep those properties of an image that become facts."""
    kind = properties.get('disk_format') if origin == 'glance' else None
    return BootImage(
        origin,
        {
            name: value
            for name, value in sorted(properties.items())
            if isinstance(value, str)
            and (name in _KEPT_NAMES or name.startswith(_KEPT_PREFIXES))
        },
        disk_format=kind if isinstance(kind, str) else None,
        has_os_properties=True,
    )


class BootDetails(Record, frozen=True, tag='boot-details'):
    """What the scheduler knows of a server, and its record does not show."""

    # None if no device is known to be the root.
    from_volume: bool | None = False
    # The image's ``trait:`` properties, which Nova's copy lacks from Nova 32
    # on. None if there is nothing to add.
    image_traits: Fact[BootImage | None] = None


class DiskFormat(Record, frozen=True, tag='disk-format'):
    """How Glance stores an image: raw, qcow2 and so on."""

    name: Public


class Volume(Record, frozen=True, tag='volume'):
    is_encrypted: bool
    # Cinder's availability zone.
    zone: ZoneName | None


class Segment(Record, frozen=True):
    """A segment of a routed provider network."""

    id: Id
    # The hosts that reach it.
    service_hosts: frozenset[HostName]
    # The servers that have a port with an address on it.
    server_ids: frozenset[Id]


class ConsoleHint(Record, frozen=True, tag='console-hint'):
    """What the guest's kernel said that it runs on, when it last booted."""

    platform: Literal['kvm', 'bare-hardware', 'not-stated']


class ServerGroup(Record, frozen=True):
    id: Id
    name: Annotated[str, Redact('group')]
    policy: Public
    member_ids: frozenset[Id] = frozenset()
    # For the policy anti-affinity.
    max_per_host: int = 1


class Server(Record, frozen=True):
    """A server. In a down cell, only its IDs are known."""

    id: Id
    status: Public
    project_id: Id
    name: Annotated[str | None, Redact('server')] = None
    power_state: int | None = None
    task_state: Public | None = None
    zone: ZoneName | None = None
    # The zone that it may not leave, if any. Shown from microversion 2.96.
    pinned_zone: Fact[ZoneName | None] = NOT_ASKED
    flavor: ServerFlavor | None = None
    # A server without one boots from a volume. One with an ID may too.
    image_id: Id | None = None
    volume_ids: tuple[Id, ...] = ()
    # Whether policy hid the next four fields, as it does from a tenant.
    host_is_hidden: bool = False
    service_host: HostName | None = None
    hypervisor_hostname: HostName | None = None
    domain_name: Annotated[str | None, Redact('domain')] = None
    root_device: Annotated[str | None, Redact('root-device')] = None
    boot_image: Fact[BootImage] = NOT_ASKED
    console: Fact[ConsoleHint] = NOT_ASKED
    # Its Manila shares. Read only for a server that can have some.
    share_ids: Fact[tuple[Id, ...]] = NOT_ASKED
    boot_details: Fact[BootDetails] = NOT_ASKED
    created_at: datetime.datetime | None = None
    # The first line of why it is in ERROR.
    fault: Annotated[str | None, Redact('fault')] = None
    # From microversion 2.100. Only ``HOST_HINTS`` keep their values.
    hints: dict[_Hint, tuple[Id, ...]] | None = None
    # None in older facts files.
    has_config_drive: bool | None = None

    def __post_init__(self) -> None:
        intern_fields(self, 'status', 'project_id', 'image_id', 'root_device')
        intern_fields(self, 'zone', 'pinned_zone', 'flavor', 'boot_image')
        intern_fields(self, 'service_host', 'hypervisor_hostname')

    @property
    def label(self) -> str:
        """What to call the server in a message."""
        return self.name or self.id

    @property
    def found_no_host(self) -> bool:
        """Whether it failed in the scheduler. Nova gives no code for that."""
        return (self.fault or '').startswith(NO_VALID_HOST)

    @property
    def from_volume(self) -> bool | None:
        """Whether its root disk is a volume, if that is known."""
        if not (self.image_id and self.volume_ids):
            return self.image_id is None
        details = known(self.boot_details)
        return details.from_volume if details else None

    @property
    def certain_image(self) -> BootImage | None:
        """Its image's properties, unless they may have been edited since."""
        image = known(self.boot_image)
        return None if image is None or image.may_be_edited else image

    def without_zone_pin(self) -> 'Server':
        """Forget whether it is pinned to its own zone, or to none."""
        pin = self.pinned_zone
        if pin is NOT_ASKED or known(pin) not in (None, self.zone):
            return self
        return msgspec.structs.replace(self, pinned_zone=NOT_ASKED)

    def is_on(self, node: ComputeNode) -> bool:
        # A libvirt service has one node, whatever that was once called.
        return self.service_host == node.service_host and (
            node.is_qemu
            or self.hypervisor_hostname == node.hypervisor_hostname
        )

    @property
    def cell_is_down(self) -> bool:
        return self.status == 'UNKNOWN' and self.name is None

    @property
    def is_running(self) -> bool:
        return self.power_state == RUNNING

    @property
    def is_stopped(self) -> bool:
        """Whether Nova will define the domain anew when it next starts.

        A suspended server is powered off too, but resumes its old domain.
        """
        return self.power_state == _SHUT_DOWN and self.status != 'SUSPENDED'


class ServerAt(Record, frozen=True):
    """A server, and when its record last changed."""

    server: Server
    updated_at: Annotated[datetime.datetime, msgspec.Meta(tz=True)]
