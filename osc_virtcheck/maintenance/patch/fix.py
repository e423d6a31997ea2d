"""What counts as fixed."""

import dataclasses
import datetime


@dataclasses.dataclass(frozen=True)
class Fix:
    """With nothing given, the code that is installed counts as fixed."""

    # The first fixed version of each series, as an advisory names it.
    kernels: tuple[str, ...] = ()
    qemus: tuple[str, ...] = ()
    booted_after: datetime.datetime | None = None

    @property
    def is_given(self) -> bool:
        return bool(self.kernels or self.qemus or self.booted_after)

    @property
    def covers_kernel(self) -> bool:
        return bool(self.kernels) or not self.is_given

    @property
    def covers_guests(self) -> bool:
        return bool(self.qemus) or not self.is_given

    @property
    def covers_libraries(self) -> bool:
        """A fix of QEMU is not in a library."""
        return not self.qemus
