"""What each release of Nova can do.

No API names the release, so it is told by the newest compute microversion.
Some releases share theirs:

====== ===== ====== ===== ====== =====
21, 22 2.87  26     2.93  31, 32 2.100
23     2.88  27, 28 2.95  33     2.103
24, 25 2.90  29, 30 2.96  34     2.104
====== ===== ====== ===== ====== =====
"""

from typing import NamedTuple

from osc_virtcheck.model.base import Microversion
from osc_virtcheck.model.snapshot import Cloud


class Capability(NamedTuple):
    # The lowest microversion that only releases with the capability offer.
    certain_from: Microversion
    # If the first of them shares its microversion with the one before.
    possible_from: Microversion | None = None

    def is_in(self, cloud: Cloud) -> bool | None:
        """Return None if the microversion cannot tell."""
        newest = cloud.newest_compute_microversion
        if newest >= self.certain_from:
            return True
        return (
            None
            if self.possible_from and newest >= self.possible_from
            else False
        )


# Nova 29.
LIVE_MIGRATES_VGPU = Capability((2, 96))
# Nova 31, for an alias with live_migratable.
LIVE_MIGRATES_PCI = Capability((2, 97))
# Placement 14, which came with Nova 32, lets a server leave such a provider.
MOVES_OVER_CAPACITY = Capability((2, 101), possible_from=(2, 97))
# Nova 33, for hw:tpm_secret_security=host.
LIVE_MIGRATES_TPM = Capability((2, 101))
# Nova 34, in a cold migration or a resize.
MIGRATES_SHARES = Capability((2, 104))
# Nova 34, for hw:tpm_secret_security=deployment.
OWNS_TPM_SECRETS = Capability((2, 104))
