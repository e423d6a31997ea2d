"""What the transports that can run a command on a host have in common."""

import dataclasses
from collections.abc import Callable, Sequence

from osc_virtcheck.probe.bundle import PYTHONS
from osc_virtcheck.probe.script.programs import Result


@dataclasses.dataclass(frozen=True)
class Shell:
    """A way to run commands on one host."""

    # Turns a command for the host into one for this machine.
    wrap: Callable[[Sequence[str]], list[str]]
    # Says why a run failed if the transport is to blame, and what to do.
    diagnose: Callable[[Result], str | None] = lambda result: None
    pythons: Sequence[str] = PYTHONS
