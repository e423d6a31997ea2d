"""What libvirt on a compute host says of itself and of its domains."""

from typing import Annotated, TypeAlias

from osc_virtcheck.model.base import NOT_ASKED, Fact, Listing, Record, known
from osc_virtcheck.model.interning import intern_fields
from osc_virtcheck.model.nodes import Cpu
from osc_virtcheck.model.patching import Replaced
from osc_virtcheck.model.text import HostName, Id, Public, Reason, Redact

Version: TypeAlias = tuple[int, int, int]


class Owner(Record, frozen=True):
    """Numbers only, since names differ between a host and its containers."""

    uid: int
    gid: int


class NumaNode(Record, frozen=True):
    """A NUMA node of the host, which libvirt calls a cell."""

    id: int
    memory_kib: int
    # Each size in KiB with its number of pages. The smallest are ordinary.
    page_counts: tuple[tuple[int, int], ...] = ()
    # The online CPUs, as one set of siblings for each core.
    cores: tuple[frozenset[int], ...] = ()
    # None unless all its CPUs are in one socket.
    socket: int | None = None

    @property
    def pages(self) -> dict[int, int]:
        return dict(self.page_counts)


class MachineTypes(Record, frozen=True, tag='machine-types'):
    """The machine types that QEMU offers, with their aliases such as q35."""

    by_architecture: dict[Public, frozenset[Public]]


class Capabilities(Record, frozen=True, tag='capabilities'):
    """The host's CPU, and the guests that libvirt offers to run on it."""

    architecture: Public
    cpu: Cpu
    # Domain types by guest architecture. Empty if there is no emulator.
    domain_types: dict[Public, frozenset[Public]] = {}
    # Who QEMU runs as, where libvirt says.
    qemu_owner: Owner | None = None
    numa_nodes: Fact[tuple[NumaNode, ...]] = NOT_ASKED
    machine_types: Fact[MachineTypes] = NOT_ASKED

    def __post_init__(self) -> None:
        intern_fields(self, 'machine_types')

    @property
    def huge_pages_mib(self) -> int:
        """The memory in huge pages, or 0 if the NUMA nodes are not known."""
        nodes = known(self.numa_nodes) or ()
        return (
            sum(
                size * node.pages[size]
                for node in nodes
                for size in sorted(node.pages)[1:]
            )
            // 1024
        )

    @property
    def native_domain_types(self) -> frozenset[str]:
        """What a guest of the host's own architecture can run on."""
        return self.domain_types.get(self.architecture, frozenset())

    @property
    def offers_kvm(self) -> bool:
        return 'kvm' in self.native_domain_types


class GuestCpu(Record, frozen=True):
    """A CPU as libvirt writes it: a model, plus and minus some features.

    A guest that started as ``host-model`` shows as ``custom`` while it runs.
    """

    mode: Public
    model: Public | None = None
    vendor: Public | None = None
    added: frozenset[Public] = frozenset()
    removed: frozenset[Public] = frozenset()


class GuestNode(Record, frozen=True):
    """A NUMA node of a domain, and what it holds on a node of the host."""

    host_node: int
    memory_kib: int
    vcpus: int
    # The host's CPU for each vCPU that may run on only one.
    pins: tuple[int, ...] = ()
    # None for ordinary pages.
    page_size_kib: int | None = None


class Domain(Record, frozen=True):
    """A domain as it runs or, if it is not active, as it was last defined.

    For one that Nova made, ``uuid`` is the ID of the server.
    """

    uuid: Id
    name: Annotated[str, Redact('domain')]
    type: Public
    # A paused domain is active too.
    is_active: bool
    made_by_nova: bool
    architecture: Public | None = None
    machine_type: Public | None = None
    cpu: GuestCpu | None = None
    tb_cache_kib: int | None = None
    # One entry for each device passed through: pci, mdev, usb, scsi, or
    # interface for an SR-IOV port.
    host_devices: tuple[Public, ...] = ()
    huge_page_sizes_kib: frozenset[int] = frozenset()
    # Whether libvirt holds its memory in a managed save, to resume it from.
    # None if it is active, or libvirt did not say.
    is_suspended: bool | None = None
    # The next four were read only if the capabilities have ``numa_nodes``.
    numa_nodes: Fact[tuple[GuestNode, ...]] = ()
    # The host's CPU for the emulator threads, if they may run on only one.
    emulator_pin: int | None = None
    # The host's PCI devices that it holds, by address.
    pci_addresses: frozenset[Public] = frozenset()
    # Those that it holds by name, for a macvtap or a vDPA port.
    device_names: Annotated[frozenset[str], Redact('device')] = frozenset()
    # None in older facts files.
    has_tpm: bool | None = None
    # Read only for an active domain. None if all its code is installed.
    replaced_code: Fact[Replaced | None] = NOT_ASKED


class CpuModel(Record, frozen=True):
    """A named CPU model, and whether this host can give it to a guest."""

    name: Public
    # None where libvirt cannot tell.
    usable: bool | None
    vendor: Public | None = None
    deprecated: bool = False
    # The model that this name is an alias of.
    canonical: Public | None = None
    # The features that the host lacks for it. Listed since libvirt 10.9.
    blockers: frozenset[Public] = frozenset()
    # Read on x86 only, for usable models and for the host's own.
    features: Fact[frozenset[Public]] = NOT_ASKED


class CpuSupport(Record, frozen=True):
    """The CPUs that native guests of one domain type can have."""

    domain_type: Public
    architecture: Public
    models: tuple[CpuModel, ...] = ()
    # What ``host-model`` expands to, if that mode is supported.
    host_model: GuestCpu | None = None
    # Every feature of ``host_model``. A guest of a named model loses those
    # that the model's own ``features`` lack.
    host_features: Fact[frozenset[Public]] = NOT_ASKED


class Libvirt(Record, frozen=True, tag='libvirt'):
    """The answers of a libvirt daemon that accepted a connection."""

    hostname: HostName
    version: Version | None = None
    qemu_version: Version | None = None
    capabilities: Fact[Capabilities] = NOT_ASKED
    # The subject of an error is the UUID of the domain.
    domains: Annotated[Fact[Listing[Domain]], Redact('id')] = NOT_ASKED
    # By the CPU models of active x86 guests, where libvirt told.
    model_features: dict[Public, frozenset[Public]] = {}
    # One for each of kvm and qemu that is offered. It takes a read-write
    # connection, so it is collected only on request.
    cpu_support: Fact[tuple[CpuSupport, ...]] = NOT_ASKED


class LibvirtDown(Record, frozen=True, tag='libvirt-down'):
    """The daemon's socket is missing, or nothing listens on it.

    That is a finding about the host. Having no permission or no virsh is
    not, and is a ``Failure``.
    """

    reason: Reason
