"""The ways in which a moving guest fits a host, and what it lacks if none."""

import collections
import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence

from osc_virtcheck.maintenance.search import Cost, Way
from osc_virtcheck.model.base import known
from osc_virtcheck.model.inventories import DISK
from osc_virtcheck.scheduler.host_state import HostState
from osc_virtcheck.scheduler.packing import NOTHING, Packer, Taken, claim
from osc_virtcheck.scheduler.providers import Bin, Room

NO_OTHER_HOST = 'no other host'

# Four devices out of a host's 64 can be chosen in 635,376 ways.
_MOST_PER_HOST = 256


def declared_pool(state: HostState) -> str | None:
    """Return the pool that a host reports as its own disk, if any."""
    disks = state.room.of_class(DISK)
    return next((each.pool for each in disks if _is_declared(each)), None)


def _is_declared(each: Bin) -> bool:
    return each.account[0] != each.provider.uuid


def free_memory_mib(state: HostState, taken: Taken = NOTHING) -> int:
    return sum(
        each.free - taken.get(each.account, 0)
        for each in state.room.of_class('MEMORY_MB')
    )


class Mover:
    """Fits one request, of a guest whose disks are in ``pool``, to hosts."""

    def __init__(self, packer: Packer, pool: str | None) -> None:
        self.packer = packer
        self._pool = pool
        self._ways: dict[HostState, tuple[Way, ...]] = {}
        # Whether some ways were left out, so that a failure proves nothing.
        self.is_cut_short = False

    def ways(self, target: HostState) -> tuple[Way, ...]:
        if target not in self._ways:
            room = self._room(target)
            allocations, is_all = self.packer.ways(room, _MOST_PER_HOST)
            self.is_cut_short |= not is_all
            ways = []
            for allocation in allocations:
                free = {each.account: each.free for each in allocation}
                amounts = claim(NOTHING, allocation).items()
                costs = tuple(Cost(key, n, free[key]) for key, n in amounts)
                ways.append(Way(target, costs))
            self._ways[target] = tuple(ways)
        return self._ways[target]

    def shortage(self, targets: Iterable[HostState], taken: Taken) -> str:
        """Return the class that most of the hosts of the right kind lack."""
        rooms = [self._room(target) for target in targets]
        if not rooms:
            return NO_OTHER_HOST
        parts = list(dict.fromkeys(self.packer.parts))
        for part in parts:
            if not (rooms := [room for room in rooms if part.offers(room)]):
                return part.name
        short = collections.Counter(
            part.name
            for room in rooms
            for part in parts
            if part.copies(room, taken) < self.packer.parts.count(part)
        )
        return short.most_common(1)[0][0] if short else parts[0].name

    def _room(self, target: HostState) -> Room:
        """A disk that stays in its pool needs only Placement's consent."""
        room = target.room
        if self._pool is None or self._pool != declared_pool(target):
            return room
        disks = tuple(map(_as_own, room.of_class(DISK)))
        return dataclasses.replace(room, bins={**room.bins, DISK: disks})


def _as_own(disk: Bin) -> Bin:
    if not _is_declared(disk):
        return disk
    usages = known(disk.provider.usages) or ()
    used = sum(u.used for u in usages if u.resource_class == DISK)
    return dataclasses.replace(
        disk,
        free=disk.inventory.capacity - used,
        account=(disk.provider.uuid, DISK),
        pool=None,
    )


class Ways:
    """A mover's ways onto some hosts, worked out only as far as needed."""

    def __init__(self, mover: Mover, targets: Sequence[HostState]) -> None:
        self.mover = mover
        self.targets = targets
        self._unseen = iter(targets)
        self._found: list[Way] = []

    def __iter__(self) -> Iterator[Way]:
        for index in itertools.count():
            while index == len(self._found):
                if (target := next(self._unseen, None)) is None:
                    return
                self._found += self.mover.ways(target)
            yield self._found[index]
