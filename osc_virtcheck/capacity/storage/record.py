"""A host's disk back end and pool, and how they are known."""

import collections
import dataclasses
import enum
from collections.abc import Iterable

from osc_virtcheck.model.answer import Certainty

HOW_TO_SETTLE = 'add --probe ssh, or declare --shared-disk or --local-disk'


class Backend(enum.Enum):
    """The values of Nova's ``[libvirt] images_type``."""

    QCOW2 = 'qcow2'
    RAW = 'raw'
    FLAT = 'flat'
    LVM = 'lvm'
    RBD = 'rbd'

    @property
    def uses_files(self) -> bool:
        return self not in (Backend.LVM, Backend.RBD)


@dataclasses.dataclass(frozen=True)
class Storage:
    # How it is known that the host has this pool, or has none.
    certainty: Certainty = Certainty.UNKNOWN
    pool: str | None = None
    backend: Backend | None = None
    # The APIs can show this without showing the back end.
    uses_files: bool = False
    # Hosts with one value report the same size and the same available space.
    same_figures: str | None = None

    @property
    def is_known(self) -> bool:
        return self.certainty is not Certainty.UNKNOWN

    @property
    def is_local(self) -> bool:
        """Whether the disks seem to be lost if the host is."""
        return not self.pool and (
            self.uses_files or self.backend is Backend.LVM
        )

    def keeps_disks_on(self, target: 'Storage') -> bool | None:
        """Tell whether a migration brings a disk there, or None if unknown.

        Nova accepts every such migration. If the storage differs, the guest
        gets a new disk from its image, or loses its only one.
        """
        if self.pool and self.pool == target.pool:
            return True
        if self.uses_files and target.uses_files:
            return True
        if self.same_figures and self == target:
            return True
        backends = {self.backend, target.backend}
        if backends == {Backend.LVM}:
            return True
        if self.is_known and target.is_known:
            return False if backends & {Backend.RBD, Backend.LVM} else None
        return None


def may_share_a_pool(hosts: Iterable[Storage]) -> bool:
    """Tell whether a sum over these hosts could count one pool twice."""
    groups = collections.defaultdict(list)
    for storage in hosts:
        groups[storage.same_figures].append(storage.is_known)
    return any(len(group) > 1 and not all(group) for group in groups.values())
