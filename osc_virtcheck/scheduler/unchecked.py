"""What could still stop a server, and is not checked."""

import dataclasses
from collections.abc import Iterable, Iterator

# Nova also takes VCPU for a pinned guest, from a host that has no PCPU.
PCPU_FALLBACK = 'PCPU fallback'
ROUTED_NETWORKS = 'routed_networks_filter'
SERVER_GROUPS = 'server groups'


@dataclasses.dataclass(frozen=True)
class NotChecked:
    """The entries of the column Not Checked, in order."""

    names: tuple[str, ...] = ()
    # Those that keep --check and --need from passing.
    blocking: tuple[str, ...] = ()

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)

    def __add__(self, other: 'NotChecked') -> 'NotChecked':
        if not (self.names and other.names):
            return self if self.names else other
        return NotChecked(
            self.names + other.names, self.blocking + other.blocking
        )

    def without(self, *names: str) -> 'NotChecked':
        return NotChecked(
            tuple(name for name in self.names if name not in names),
            tuple(name for name in self.blocking if name not in names),
        )

    def distinct(self) -> 'NotChecked':
        return NotChecked(
            tuple(dict.fromkeys(self.names)),
            tuple(dict.fromkeys(self.blocking)),
        )


NOTHING = NotChecked()


def blocking(names: Iterable[str]) -> NotChecked:
    """Return entries for what this server is seen to ask for."""
    found = tuple(names)
    return NotChecked(found, found) if found else NOTHING


def informational(names: Iterable[str]) -> NotChecked:
    """Return entries that could apply to any server. A check still passes."""
    return NotChecked(tuple(names))
