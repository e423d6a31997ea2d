"""What Nova, Glance, Cinder and Keystone say of servers."""

from typing import Literal

from osc_virtcheck.facts.base import NOT_ASKED, Amount, Fact, Record
from osc_virtcheck.facts.hosts import Host
from osc_virtcheck.facts.interning import intern_fields

# Values of OS-EXT-STS:power_state.
_RUNNING = 1
_SHUT_DOWN = 4

# The first compute microversion with Manila shares.
WITH_SHARES = (2, 97)


class Project(Record, frozen=True):
    id: str
    name: str


class ServerFlavor(Record, frozen=True):
    """The copy of its flavor that a server keeps from its boot or resize."""

    name: str
    vcpus: Amount
    ram_mib: Amount
    root_gib: Amount
    ephemeral_gib: Amount = 0
    swap_mib: Amount = 0
    # None where policy hides them.
    extra_specs: dict[str, str] | None = None


class BootImage(Record, frozen=True, tag='boot-image'):
    """The image properties that shape a guest or steer its scheduling.

    Only those from ``nova`` are certain to be the ones that the server
    booted with. An image or a volume can be edited afterwards.
    """

    origin: Literal['nova', 'glance', 'cinder']
    properties: dict[str, str] = {}


class DiskFormat(Record, frozen=True, tag='disk-format'):
    """How Glance stores an image: raw, qcow2 and so on."""

    name: str


class ConsoleHint(Record, frozen=True, tag='console-hint'):
    """What the guest's kernel said that it runs on, when it last booted."""

    platform: Literal['kvm', 'bare-hardware', 'not-stated']


class ServerGroup(Record, frozen=True):
    id: str
    name: str
    policy: str
    member_ids: frozenset[str] = frozenset()
    # For the policy anti-affinity.
    max_per_host: int = 1


class Server(Record, frozen=True):
    """A server. Of one in a down cell only the IDs are known."""

    id: str
    status: str
    project_id: str
    name: str | None = None
    power_state: int | None = None
    task_state: str | None = None
    zone: str | None = None
    # The zone that it may not leave, if any. Shown from microversion 2.96.
    pinned_zone: Fact[str | None] = NOT_ASKED
    flavor: ServerFlavor | None = None
    # None for a server that boots from a volume.
    image_id: str | None = None
    volume_ids: tuple[str, ...] = ()
    # Whether policy hid the next four fields, as it does from a tenant.
    host_is_hidden: bool = False
    service_host: str | None = None
    hypervisor_hostname: str | None = None
    domain_name: str | None = None
    root_device: str | None = None
    boot_image: Fact[BootImage] = NOT_ASKED
    console: Fact[ConsoleHint] = NOT_ASKED
    # Its Manila shares. Read only for a server that can have some.
    share_ids: Fact[tuple[str, ...]] = NOT_ASKED

    def __post_init__(self) -> None:
        intern_fields(self, 'status', 'project_id', 'image_id', 'root_device')
        intern_fields(self, 'zone', 'pinned_zone')
        intern_fields(self, 'service_host', 'hypervisor_hostname')

    @property
    def label(self) -> str:
        """What to call the server in a message."""
        return self.name or self.id

    def is_on(self, host: Host) -> bool:
        # A libvirt service has one node, whatever that was once called.
        return self.service_host == host.service_host and (
            host.is_qemu
            or self.hypervisor_hostname == host.hypervisor_hostname
        )

    @property
    def cell_is_down(self) -> bool:
        return self.status == 'UNKNOWN' and self.name is None

    @property
    def is_running(self) -> bool:
        return self.power_state == _RUNNING

    @property
    def is_stopped(self) -> bool:
        """Whether Nova will define the domain anew when it next starts.

        A suspended server is powered off too, but resumes its old domain.
        """
        return self.power_state == _SHUT_DOWN and self.status != 'SUSPENDED'
