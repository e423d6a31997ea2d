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
