"""A host's disk back end and pool, and how they are known."""

import collections
import dataclasses
import enum
from collections.abc import Iterable, Mapping

from osc_virtcheck import wording
from osc_virtcheck.model import selection
from osc_virtcheck.model.answer import Certainty
from osc_virtcheck.model.nodes import ComputeNode

HOW_TO_DECLARE = 'give their aggregate to --shared-disk or --local-disk'
HOW_TO_SETTLE = f'add --probe ssh, or {HOW_TO_DECLARE}'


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
    # A group name. Its hosts report the same size and available space.
    same_figures: str | None = None
    # A group name. One pool could explain the figures of all its hosts.
    could_share: str | None = dataclasses.field(default=None, compare=False)
    # The name of its pool in Ceph, if a probe saw that.
    rbd_pool: str | None = None

    @property
    def is_known(self) -> bool:
        return self.certainty is not Certainty.UNKNOWN

    @property
    def is_proven(self) -> bool:
        return self.certainty in (Certainty.DECLARED, Certainty.OBSERVED)

    @property
    def is_local(self) -> bool:
        """Whether the disks seem to be on the host itself."""
        return not self.pool and (
            self.uses_files or self.backend is Backend.LVM
        )

    def keeps_format_on(self, target: 'Storage') -> bool:
        """False if a live migration brings a raw file to a host with qcow2.

        Nova converts it only in a cold one, and would next open it as qcow2.
        """
        is_raw = self.backend in (Backend.RAW, Backend.FLAT)
        return not (is_raw and target.backend is Backend.QCOW2)

    def keeps_disks_on(self, target: 'Storage') -> bool | None:
        """Tell whether a migration brings a disk there, or None if unknown.

        Nova accepts every such migration. If the storage differs, the guest
        gets a new disk from its image, or loses its only one.
        """
        if len({self.rbd_pool, target.rbd_pool} - {None}) > 1:
            return False
        if self.pool and self.pool == target.pool:
            return True
        if self.uses_files and target.uses_files:
            return True
        if self.same_figures and self == target:
            return True
        backends = {self.backend, target.backend}
        if backends == {Backend.LVM}:
            return True
        if not backends & {Backend.RBD, Backend.LVM}:
            return None
        if self.is_known and target.is_known:
            return False
        if self.uses_files or target.uses_files:
            return False
        return False if backends == {Backend.RBD, Backend.LVM} else None


def possible_pools(
    hosts: Mapping[ComputeNode, Storage],
) -> list[list[ComputeNode]]:
    """Return each set of hosts that may share a pool, or may not."""
    groups = collections.defaultdict(list)
    for node, storage in hosts.items():
        if storage.could_share and (storage.pool or not storage.is_known):
            groups[storage.could_share].append(node)
    return [
        nodes
        for nodes in groups.values()
        if len(nodes) > 1 and not all(hosts[n].is_known for n in nodes)
    ]


def describe_doubt(nodes: Iterable[ComputeNode]) -> str:
    """Return the warning about hosts whose disks cannot be added up."""
    names = [node.service_host for node in selection.sorted_nodes(set(nodes))]
    return (
        f'Cannot tell whether the disks of {wording.some(names)} are shared '
        f'or local, so some figures are missing; {HOW_TO_SETTLE}'
    )
