"""Which kernel and QEMU a host has, and when it booted."""

from typing import Annotated, Literal, TypeAlias

from osc_virtcheck.model.allocations import Time
from osc_virtcheck.model.base import NOT_ASKED, Fact, Record
from osc_virtcheck.model.text import Redact, VersionText

# What a QEMU process runs that is no longer installed: the program itself,
# or only a library.
Replaced: TypeAlias = Literal['program', 'library']


class BootTime(Record, frozen=True, tag='boot-time'):
    """The host booted between these two times."""

    # None if it is not known how old Nova's record of the uptime is.
    earliest: Time | None
    latest: Time
    # Whether the host itself was asked, and not Nova's record of it.
    is_from_host: bool = False

    def differs(self, other: 'BootTime') -> bool:
        """Whether these are two boots, with a minute to spare for clocks."""
        if not (self.earliest and other.earliest):
            return False
        start = max(self.earliest, other.earliest)
        return (start - min(self.latest, other.latest)).total_seconds() > 60


class Kernel(Record, frozen=True):
    # As ``uname -r`` prints it.
    release: VersionText
    # On Debian, the release does not tell this.
    package_version: VersionText | None = None


class Kernels(Record, frozen=True, tag='kernels'):
    running: Kernel
    installed: Fact[tuple[Kernel, ...]] = NOT_ASKED
    # The names of those that are enabled.
    live_patches: Annotated[Fact[tuple[str, ...]], Redact('live-patch')] = (
        NOT_ASKED
    )
