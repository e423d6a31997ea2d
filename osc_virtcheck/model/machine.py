"""What a compute host's kernel says of its hardware and of KVM."""

from typing import Annotated, Literal, TypeAlias

from osc_virtcheck.model.base import NOT_ASKED, Fact, Record
from osc_virtcheck.model.text import HostName, Public, Redact, VersionText

KernelMessage: TypeAlias = Literal[
    'disabled-in-firmware', 'disabled-on-command-line', 'no-hyp-mode'
]
Extension: TypeAlias = Literal['vmx', 'svm', 'sie']


class Processor(Record, frozen=True, tag='processor'):
    """A summary of /proc/cpuinfo.

    ``flags`` has the kernel's spelling, which is not libvirt's. It is None
    where the file lists none, as on POWER.
    """

    count: int
    vendor: Public | None = None
    model: Public | None = None
    flags: frozenset[Public] | None = None
    # POWER only: PowerNV on bare metal, pSeries in a partition or a guest.
    platform: Public | None = None

    @property
    def extension(self) -> Extension | None:
        """The virtualization flag. Arm and POWER have none to show."""
        names: tuple[Extension, ...] = ('vmx', 'svm', 'sie')
        return next((n for n in names if n in (self.flags or ())), None)

    @property
    def has_hypervisor_flag(self) -> bool:
        """Whether an x86 host reports that it is a virtual machine."""
        return 'hypervisor' in (self.flags or ())


class DeviceNode(Record, frozen=True, tag='device-node'):
    """The result of ``stat``. ``mode`` holds the permission bits alone."""

    is_character_device: bool
    mode: int
    uid: int
    gid: int
    # The members of that group. Unknown if an ACL could admit others too.
    group_uids: Fact[frozenset[int]] = NOT_ASKED
    # Whether this is the view from libvirt's container, not from the host.
    is_in_container: bool = False


class Nesting(Record, frozen=True, tag='nesting'):
    """The ``nested`` parameter of the KVM module that has one."""

    module: Public
    enabled: bool


class Iommu(Record, frozen=True, tag='iommu'):
    group_count: int
    # Those of DMAR, IVRS and IORT that the firmware provides.
    acpi_tables: Fact[frozenset[Public]] = NOT_ASKED


class HugePages(Record, frozen=True):
    """The pool of one page size on one NUMA node."""

    node: int
    size_kib: int
    total: int
    free: int


class Validation(Record, frozen=True):
    """A line of ``virt-host-validate qemu``, run as the probe's user."""

    subject: Public
    result: Literal['PASS', 'WARN', 'FAIL', 'NOTE']
    hint: Annotated[str | None, Redact('advice')] = None


class Machine(Record, frozen=True, tag='machine'):
    """A value of None means that the thing was looked for and is absent."""

    hostname: HostName
    # As ``uname -m`` prints it.
    architecture: Public
    kernel_version: VersionText
    probed_as_root: bool = False
    processor: Fact[Processor] = NOT_ASKED
    online_cpus: Fact[frozenset[int]] = NOT_ASKED
    # Those of kvm, kvm_intel, kvm_amd, kvm_hv, kvm_pr and vhost_net that
    # are loaded or built in.
    modules: Fact[frozenset[Public]] = NOT_ASKED
    nesting: Fact[Nesting | None] = NOT_ASKED
    dev_kvm: Fact[DeviceNode | None] = NOT_ASKED
    dev_vhost_net: Fact[DeviceNode | None] = NOT_ASKED
    # The log rotates, so a message that is missing proves nothing.
    kernel_messages: Fact[frozenset[KernelMessage]] = NOT_ASKED
    iommu: Fact[Iommu] = NOT_ASKED
    huge_pages: Fact[tuple[HugePages, ...]] = NOT_ASKED
    # None where the tool is not installed.
    validations: Fact[tuple[Validation, ...] | None] = NOT_ASKED
