"""How nova-compute is installed, configured and running on a host."""

from typing import Annotated, Generic, Literal, TypeAlias, TypeVar

import msgspec

from osc_virtcheck.model.base import NOT_ASKED, Fact, Record
from osc_virtcheck.model.pci import PciDevice
from osc_virtcheck.model.text import INHERITED, HostName, Id, Public, Redact

_T = TypeVar('_T')
_Path = Annotated[str, Redact('path')]
_Choice = Annotated[str, Redact('option')]

Layout: TypeAlias = Literal[
    'packages',
    'charm',
    'devstack',
    'openstack-ansible',
    'kolla-docker',
    'kolla-podman',
    'tripleo',
    'rhoso',
    'kubernetes',
    'snap',
]


class Runner(Record, frozen=True):
    """What starts and stops a daemon.

    ``name`` is a systemd unit, a container, a service of a snap, or a pod.
    """

    manager: Literal['systemd', 'docker', 'podman', 'snap', 'kubernetes']
    name: Annotated[str, Redact('runner')]
    # Of a pod.
    namespace: Annotated[str | None, Redact('namespace')] = None
    node: HostName | None = None
    context: Annotated[str | None, Redact('context')] = None


class ConfigFile(Record, frozen=True):
    """A file that nova-compute reads, with the path as it sees it."""

    path: _Path
    # Seconds since the epoch, by the host's clock.
    modified_at: float
    # Where the container holds a copy: the host's file, which is the one to
    # edit, and whether the two differ now.
    source_path: _Path | None = None
    source_differs: bool | None = None


class Origin(Record, frozen=True):
    """The line of a file, or else the variable, that sets an option."""

    path: _Path | None = None
    line: int | None = None
    variable: Public | None = None


class Setting(Record, Generic[_T], frozen=True):
    """An option's effective value. With no ``origin`` it is Nova's default.

    The value is a ``Failure`` if it is malformed, and ``NotCollected`` if
    it refers to an option that the probe does not disclose. ``section`` and
    ``name`` are as the operator wrote them, which may be a deprecated form.
    """

    section: Public
    name: Public
    value: Annotated[Fact[_T], INHERITED]
    origin: Origin | None = None


class ReservedPages(Record, frozen=True):
    node: int
    size_kib: int
    count: int


class NovaConfig(Record, frozen=True, tag='nova-config'):
    """The options that the probe discloses, as the files stand now.

    The running service read them when it started, and may differ.
    """

    # In the order read: a later file overrides an earlier one.
    files: tuple[ConfigFile, ...]
    compute_driver: Annotated[Setting[str | None], Redact('driver')]
    virt_type: Setting[_Choice]
    cpu_mode: Setting[_Choice | None]
    cpu_models: Setting[tuple[Public, ...]]
    cpu_model_extra_flags: Setting[tuple[Public, ...]]
    cpu_power_management: Setting[bool]
    cpu_dedicated_set: Setting[frozenset[int] | None]
    cpu_shared_set: Setting[frozenset[int] | None]
    vcpu_pin_set: Setting[frozenset[int] | None]
    reserved_host_cpus: Setting[int]
    reserved_huge_pages: Setting[tuple[ReservedPages, ...]]
    # In MiB.
    tb_cache_size: Setting[int | None]
    rx_queue_size: Setting[int | None]
    images_type: Setting[_Choice]
    use_cow_images: Setting[bool]
    force_raw_images: Setting[bool]
    never_download_image_if_on_rbd: Setting[bool]
    skip_cpu_compare_on_dest: Setting[bool]
    # Only whether any device is listed.
    device_spec: Setting[bool]
    # A variable such as OS_LIBVIRT__VIRT_TYPE overrides the files, and only
    # root can see those of a running service.
    environment_is_hidden: bool = False
    # Whether this host has a device that ``device_spec`` lists.
    has_listed_device: Fact[bool] = NOT_ASKED
    # Those devices, whether a guest holds them or not.
    pci_devices: Fact[tuple[PciDevice, ...]] = NOT_ASKED
    packing_host_numa_cells_allocation_strategy: Setting[bool] = Setting(
        'compute', 'packing_host_numa_cells_allocation_strategy', NOT_ASKED
    )
    images_rbd_pool: Annotated[Setting[str], Redact('pool')] = Setting(
        'libvirt', 'images_rbd_pool', NOT_ASKED
    )
    # With the host's files, which a container copies when it starts. None if
    # there are no such files, or if they do not tell.
    virt_type_in_sources: Fact[_Choice | None] = NOT_ASKED

    def file_to_edit(self, origin: Origin | None) -> str | None:
        """Return the host's file in which to change an option.

        For an option that is not set, it is the last file read. For one that
        the environment sets, no file helps.
        """
        if origin is None:
            files = self.files[-1:]
        else:
            files = tuple(f for f in self.files if f.path == origin.path)
        return (files[0].source_path or files[0].path) if files else None


class Process(Record, frozen=True, tag='process'):
    pid: int
    # Seconds since the epoch, by the host's clock.
    started_at: float


class LogMatch(Record, frozen=True):
    """How often the end of the log has a message that KVM is missing."""

    signature: Public
    count: int
    # As logged, in the host's time zone.
    last_seen: Public | None = None


class Mount(Record, frozen=True, tag='mount'):
    """The file system that holds a directory."""

    # In a facts file, the key 'type' holds the tag.
    type: Public = msgspec.field(name='file_system')
    # The directory as its file server knows it, so it is equal on hosts that
    # share the directory. None if the file system is local.
    source: Annotated[str | None, Redact('export')]


class Deployment(Record, frozen=True, tag='deployment'):
    """A layout or runner of None was not recognised."""

    layout: Layout | None = None
    nova_runner: Runner | None = None
    libvirt_runner: Runner | None = None
    # None if nova-compute is not running. ``config`` then comes from the
    # layout's usual paths.
    process: Fact[Process | None] = NOT_ASKED
    config: Fact[NovaConfig] = NOT_ASKED
    # The hypervisor's UUID, which Nova keeps in a file since 2023.1.
    compute_id: Fact[Id | None] = NOT_ASKED
    log_matches: Fact[tuple[LogMatch, ...]] = NOT_ASKED
    # The Ceph cluster of ``images_rbd_pool``, if ``images_type`` is rbd.
    ceph_fsid: Fact[Id] = NOT_ASKED
    # Under ``instances_path``, as nova-compute sees it.
    instances_mount: Fact[Mount] = NOT_ASKED
