"""The flavors, hardware and faults that a fleet is made of."""

import dataclasses
import enum
from typing import NamedTuple


@dataclasses.dataclass(frozen=True)
class Flavor:
    name: str
    vcpus: int
    memory_mib: int
    disk_gib: int
    extra_specs: dict[str, str] = dataclasses.field(default_factory=dict)


SMALL = Flavor('m1.small', 2, 4096, 20)
LARGE = Flavor('m1.large', 8, 32768, 80)
HUGE = Flavor('m1.huge', 32, 131072, 160)
PINNED = Flavor('p1.pinned', 8, 32768, 80, {'hw:cpu_policy': 'dedicated'})
GPU = Flavor('g1.gpu', 8, 65536, 100, {'resources:VGPU': '1'})
BAREMETAL = Flavor(
    'bm.large',
    64,
    524288,
    900,
    {
        'resources:CUSTOM_BAREMETAL': '1',
        'resources:VCPU': '0',
        'resources:MEMORY_MB': '0',
        'resources:DISK_GB': '0',
    },
)
FLAVORS = (SMALL, LARGE, HUGE, PINNED, GPU, BAREMETAL)
# In tight zones only. Sizes that do not divide each other are hard to pack.
ODD_FLAVORS = (
    Flavor('c1.large', 20, 20480, 40),
    Flavor('r1.medium', 4, 28672, 40),
    Flavor('r1.large', 8, 53248, 80),
    Flavor('r1.huge', 12, 90112, 120),
)


class Cpu(NamedTuple):
    vendor: str
    model: str
    features: str  # beyond BASE_FEATURES


BASE_FEATURES = 'sse2 ssse3 sse4.1 sse4.2 aes avx avx2 pcid'
INTEL_CPUS = (
    Cpu('Intel', 'Broadwell-IBRS', 'vmx hle rtm'),
    Cpu('Intel', 'Cascadelake-Server-noTSX', 'vmx avx512f avx512vnni pku'),
    Cpu(
        'Intel', 'Icelake-Server-noTSX', 'vmx avx512f avx512vnni pku gfni vaes'
    ),
)
AMD_CPU = Cpu('AMD', 'EPYC-Milan', 'svm sse4a pku vaes')

ZONES = ('az-a', 'az-b', 'az-c')
CEPH_ZONE = 'az-b'
AMD_ZONE = 'az-c'
NODES_PER_TIGHT_ZONE = 100


class Pool(NamedTuple):
    aggregate: str
    total_gib: int
    available_gib: int


POOLS = (Pool('ceph-1', 500000, 310000), Pool('ceph-2', 200000, 120000))
LOCAL_DISKS_GIB = (1788, 2682, 3576, 7152)


def pool_of(index: int, zone: str) -> Pool | None:
    """Put every third host of the Ceph zone on the second pool."""
    if zone != CEPH_ZONE:
        return None
    return POOLS[1] if index // len(ZONES) % 3 == 2 else POOLS[0]


class TightZone(NamedTuple):
    name: str
    indexes: range
    memory_share: float  # that its guests take


def tight_zones(count: int) -> list[TightZone]:
    """Take a few hosts near the end of each full hundred, none with a fault.

    A zone of n equal hosts can lose one only if at most (n - 1) / n of it is
    in use. The zones are in turn just below that, above it and well below.
    """
    zones = []
    for number in range(count // NODES_PER_TIGHT_ZONE):
        size = (5, 4, 6, 3)[number % 4]
        share = (size - 1) / size + (-0.015, 0.11, -0.1)[number % 3]
        first = number * NODES_PER_TIGHT_ZONE + 90
        zones.append(
            TightZone(
                f'edge-{number + 1:03d}',
                range(first, first + size),
                max(share, 0.65),
            )
        )
    return zones


# Nova reports this trait for virt_type = qemu and not for kvm.
TCG_TRAIT = 'COMPUTE_NET_VIF_MODEL_LAN9118'


class Fault(enum.Enum):
    """What can be planted. The values are the keys of fleet.json."""

    TCG = 'tcg'
    DISABLED = 'disabled'
    DOWN = 'down'
    MEMORY_FULL = 'memory_full'
    OVER_CAPACITY = 'over_capacity'
    LEAKED_ALLOCATION = 'leaked_allocation'
    ORPHAN_PROVIDER = 'orphan_provider'
    NODE_WITHOUT_SERVICE = 'node_without_service'


def fault_of(index: int) -> Fault | None:
    """Give one host in 25 a fault, each fault in turn."""
    faults = [fault for fault in Fault if fault is not Fault.ORPHAN_PROVIDER]
    turn, position = divmod(index, 25)
    return faults[turn % len(faults)] if position == 7 else None
