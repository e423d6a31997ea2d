"""All that the scheduler knows of a host, in one record."""

import collections
import dataclasses
import functools
from collections.abc import Iterable, Mapping

from osc_virtcheck.accel.accelerator import Accelerator, HostVerdict
from osc_virtcheck.model.base import Failure
from osc_virtcheck.model.nodes import Aggregate, Host
from osc_virtcheck.scheduler.providers import Room

NO_ROOM = Room(frozenset(), {}, ())


@dataclasses.dataclass(frozen=True, eq=False)
class HostState:
    host: Host
    verdict: HostVerdict
    # NO_ROOM if the host has no provider, or if there is a failure.
    room: Room
    # None if they could not be read.
    aggregates: tuple[Aggregate, ...] | None
    failure: Failure | None = None
    may_share_disk: bool = False

    @property
    def name(self) -> str:
        return self.host.hypervisor_hostname

    @functools.cached_property
    def metadata(self) -> Mapping[str, set[str]]:
        """The values of each key over its aggregates, split on commas."""
        values: dict[str, set[str]] = collections.defaultdict(set)
        for aggregate in self.aggregates or ():
            for key, text in aggregate.metadata.items():
                values[key].update(part.strip() for part in text.split(','))
        return dict(values)

    def is_read(self, classes: Iterable[str]) -> bool:
        """Whether it is known how much the host has left of these."""
        return not self.failure and self.room.unread_classes.isdisjoint(
            classes
        )

    def emulates(self, architecture: str | None) -> bool | None:
        """Whether a new guest would lack KVM. None means the host's kind."""
        accelerator = self.verdict.accelerator
        if accelerator is not Accelerator.KVM:
            return accelerator and accelerator is Accelerator.TCG
        if architecture is None:
            return False
        native = self.verdict.architecture
        return None if native is None else architecture != native
