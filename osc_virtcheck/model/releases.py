"""What each release of Nova can do.

No API names the release, so the newest compute microversion stands for it.
Some releases have the same one:

====== ===== ====== ===== ====== =====
21, 22 2.87  26     2.93  31, 32 2.100
23     2.88  27, 28 2.95  33     2.103
24, 25 2.90  29, 30 2.96  34     2.104
====== ===== ====== ===== ====== =====
"""

from typing import NamedTuple

from osc_virtcheck.model.base import Microversion


class Capability(NamedTuple):
    # The lowest microversion that only releases with the capability offer.
    certain_from: Microversion
    # Set if the first such release has the same one as the release before.
    possible_from: Microversion | None = None

    def is_in(self, newest: Microversion) -> bool | None:
        """Return None if the cloud's newest microversion cannot tell."""
        if newest >= self.certain_from:
            return True
        is_possible = self.possible_from and newest >= self.possible_from
        return None if is_possible else False


# Nova 21.
ACCELERATORS = Capability((2, 87))

# Nova 23.
SECURE_BOOT = Capability((2, 88))
SOCKET_PCI_AFFINITY = Capability((2, 88))
TPM = Capability((2, 88))

# Nova 24.
IGNORES_OLD_OPTION_NAMES = Capability((2, 90))
ZONES_IN_PLACEMENT_BY_DEFAULT = Capability((2, 90))

# Nova 25.
EMULATES_ARCHITECTURES = Capability((2, 91), possible_from=(2, 90))
UNIFIED_LIMITS = Capability((2, 91), possible_from=(2, 90))

# Nova 26.
EPHEMERAL_ENCRYPTION = Capability((2, 93))
LOCKED_MEMORY = Capability((2, 93))

# Nova 27. Before, nova-compute does not start with an extra CPU flag that KVM
# can emulate but the CPU lacks, such as virt-ssbd.
EMULATED_CPU_FLAGS = Capability((2, 95))

# Nova 28.
TB_CACHE_SIZE = Capability((2, 96), possible_from=(2, 95))
ZONES_ONLY_IN_PLACEMENT = Capability((2, 96), possible_from=(2, 95))

# Nova 29.
LIVE_MIGRATES_VGPU = Capability((2, 96))
MAXPHYSADDR = Capability((2, 96))
VIRTIO_PACKED_RING = Capability((2, 96))

# Nova 30.
STATELESS_FIRMWARE = Capability((2, 97), possible_from=(2, 96))
# AggregateMultiTenancyIsolation reads filter_tenant_id<suffix>.
TENANT_KEY_SUFFIXES = Capability((2, 97), possible_from=(2, 96))

# Nova 31.
LIVE_MIGRATES_PCI = Capability((2, 97))
MANILA_SHARES = Capability((2, 97))
TPM_MODEL_TRAITS = Capability((2, 97))
# Before, a unified limit that is not registered is always 0.
UNIFIED_LIMITS_STRATEGY = Capability((2, 100))

# Nova 32.
MEM_ENCRYPTION_MODELS = Capability((2, 101), possible_from=(2, 100))
# Placement 14 lets a server leave a provider that is over capacity.
MOVES_OVER_CAPACITY = Capability((2, 101), possible_from=(2, 97))
SOUND_MODELS = Capability((2, 101), possible_from=(2, 100))
# Before, Nova asks the host for it. Updates of Nova 29 to 31 store it too.
STORES_UPTIME = Capability((2, 101), possible_from=(2, 96))

# Nova 33. With hw:tpm_secret_security=host, a TPM can live-migrate.
TPM_SECRET_SECURITY = Capability((2, 101))

# Nova 34.
COLD_MIGRATES_SHARES = Capability((2, 104))
# For hw:tpm_secret_security=deployment.
OWNS_TPM_SECRETS = Capability((2, 104))
SEV_SNP_AND_TDX = Capability((2, 104))
# Before, Nova refuses hw_firmware_stateless on an image without UEFI.
STATELESS_WITHOUT_UEFI = Capability((2, 104))
# A server's time of update stays as it is.
CHANGES_ZONE_PINS = Capability((2, 104))
