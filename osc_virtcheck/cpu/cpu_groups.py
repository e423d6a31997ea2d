"""Hosts with the same CPU, and between which of them a guest can move.

Only flags count. A later generation can lack a flag of an earlier one, as
with TSX, and firmware can hide flags from two hosts of one model.
"""

import collections
import dataclasses
import functools
from collections.abc import Iterable, Sequence

from osc_virtcheck.accel import architecture
from osc_virtcheck.model.nodes import ComputeNode, Cpu

NO_CPU_INFO = (
    'Nova reports no CPU flags, which takes the libvirt driver and '
    'microversion 2.87'
)


@dataclasses.dataclass(frozen=True)
class Signature:
    """What a CPU offers to a guest."""

    architecture: str
    vendor: str | None
    flags: frozenset[str]
    # None on x86, where only the flags matter.
    model: str | None = None

    def is_same_kind(self, other: 'Signature') -> bool:
        """Whether the two differ in nothing but flags."""
        ours = self.architecture, self.vendor, self.model
        return ours == (other.architecture, other.vendor, other.model)


@dataclasses.dataclass(frozen=True)
class CpuGroup:
    name: str
    signature: Signature
    nodes: tuple[ComputeNode, ...]

    @property
    def models(self) -> list[str]:
        return sorted(
            {n.cpu.model for n in self.nodes if n.cpu and n.cpu.model}
        )

    def reachable(self, groups: Iterable['CpuGroup']) -> list[str]:
        """Return the other groups that have every flag of this one."""
        return [
            group.name
            for group in groups
            if group is not self
            and self.signature.is_same_kind(group.signature)
            and self.signature.flags <= group.signature.flags
        ]

    def missing_flags(
        self, groups: Iterable['CpuGroup']
    ) -> dict[str, list[str]]:
        """Return this group's flags that each group of its vendor lacks."""
        ours = self.signature
        return {
            group.name: sorted(missing)
            for group in groups
            if ours.is_same_kind(group.signature)
            and (missing := ours.flags - group.signature.flags)
        }


@functools.cache
def signature(cpu: Cpu | None) -> Signature | None:
    """Return None if Nova says too little of a CPU to compare it."""
    if cpu is None or not cpu.architecture:
        return None
    name = architecture.canonical(cpu.architecture)
    if name in ('x86_64', 'i686'):
        return (
            Signature(name, cpu.vendor, cpu.features) if cpu.features else None
        )
    if not (cpu.model or cpu.features):
        return None
    return Signature(name, cpu.vendor, cpu.features, cpu.model)


def group_hosts(nodes: Iterable[ComputeNode]) -> list[CpuGroup]:
    """Return groups such as ``intel-1``, numbered from the fewest flags up."""
    members = collections.defaultdict(list)
    for node in nodes:
        if found := signature(node.cpu):
            members[found].append(node)
    numbers: collections.Counter[str] = collections.Counter()
    groups = []
    for key in sorted(members, key=_order):
        stem = '-'.join((key.vendor or key.architecture).lower().split())
        numbers[stem] += 1
        name = f'{stem}-{numbers[stem]}'
        groups.append(CpuGroup(name, key, tuple(members[key])))
    return groups


def _order(key: Signature) -> tuple[str, str, str, int, Sequence[str]]:
    names = key.architecture, key.vendor or '', key.model or ''
    return *names, len(key.flags), sorted(key.flags)


def ungrouped(nodes: Iterable[ComputeNode]) -> list[ComputeNode]:
    """Return the hosts that have guests to move, but no known CPU."""
    return [n for n in nodes if not (n.is_bare_metal or signature(n.cpu))]
