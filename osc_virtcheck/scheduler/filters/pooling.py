"""Cap a flavor's count at what each pool holds, and each disk can take."""

import dataclasses
import functools
import sys
from collections.abc import Iterable, Mapping

from osc_virtcheck.capacity.provider_tree import Resource, ResourceKey
from osc_virtcheck.model.providers import DISK
from osc_virtcheck.scheduler.allocation_candidates import Packer, Part
from osc_virtcheck.scheduler.filters import filters
from osc_virtcheck.scheduler.filters.filters import Filter, Slots
from osc_virtcheck.scheduler.host_state import HostState

WRITABLE = 'writable disk'


@dataclasses.dataclass(frozen=True)
class Cut:
    """The places that are lost because hosts count on the same pool."""

    # A resource class, or ``WRITABLE``.
    limit: str
    pools: tuple[str, ...]
    lost: int


@dataclasses.dataclass
class _Draw:
    """Pools that serve the same hosts, and how many servers rely on them."""

    copies: dict[ResourceKey, int]
    names: set[str]
    wanted: int = 0


@functools.cache
def filter_by_writable_disk(disk_gib: int) -> Filter:
    """Placement knows nothing of replicas, or of others' use of a disk.

    Nova boots such a server all the same, and its writes fail later.
    """

    def free(state: HostState) -> int:
        return sum(
            max(0, disk.writable.gib) // disk_gib
            if disk.writable
            else sys.maxsize
            for disk in state.tree.summed(DISK)
        )

    test = filters.counted(
        'Compute',
        WRITABLE,
        Slots(WRITABLE, free),
        'whose storage has too little left to write the disk',
        'Add storage, or delete data there. Nova would not refuse the server, '
        'but its writes could fail.',
    )
    return dataclasses.replace(test, is_certain=False)


def cut(
    packer: Packer, places: Mapping[HostState, int], *, heeds_writable: bool
) -> Cut | None:
    """Return the cut by the class whose pools run out first, if any do.

    Pools that share a host count as one, which can only overstate the fit.
    """
    cuts = [
        _cut(part, index, packer.parts.count(part), places, limit)
        for part in set(packer.parts)
        for index, (name, _) in enumerate(part.resources)
        for limit in (
            (name, WRITABLE) if heeds_writable and name == DISK else (name,)
        )
    ]
    return max(
        (found for found in cuts if found.lost),
        key=lambda found: (found.lost, found.limit != WRITABLE, found.limit),
        default=None,
    )


def _cut(
    part: Part,
    index: int,
    times: int,
    places: Mapping[HostState, int],
    limit: str,
) -> Cut:
    """Return the cut by one class of a part that a server needs ``times``."""
    name, amount = part.resources[index]
    draws: dict[ResourceKey, _Draw] = {}
    for state, count in places.items():
        resources = state.tree.resources_of_class(name)
        if not (resources and (resources[0].pool or resources[-1].pool)):
            continue
        own, pooled = 0, {}
        for offer in part.offers(state.tree):
            if not (copies := part.copies_in(offer)):
                continue
            if offer[index].pool:
                pooled[offer[index]] = _room(offer[index], limit) // amount
            else:
                own += copies
        if pooled and count * times > own:
            _joined(draws, pooled).wanted += count * times - own

    short = [
        (draw, draw.wanted - sum(draw.copies.values()))
        for draw in _distinct(draws.values())
        if draw.wanted > sum(draw.copies.values())
    ]
    return Cut(
        limit,
        tuple(sorted(pool for draw, _ in short for pool in draw.names)),
        sum(-(-lack // times) for _, lack in short),
    )


def _room(pool: Resource, limit: str) -> int:
    if limit == WRITABLE and pool.writable:
        return max(0, min(pool.free, pool.writable.gib))
    return pool.free


def _joined(
    draws: dict[ResourceKey, _Draw], pooled: Mapping[Resource, int]
) -> _Draw:
    """Return one draw for all of a host's pools, merging those they are in."""
    for each, copies in pooled.items():
        if each.key not in draws:
            draws[each.key] = _Draw({each.key: copies}, {str(each.pool)})
    first, *others = _distinct(draws[each.key] for each in pooled)
    for other in others:
        first.copies |= other.copies
        first.names |= other.names
        first.wanted += other.wanted
        draws.update(dict.fromkeys(other.copies, first))
    return first


def _distinct(draws: Iterable[_Draw]) -> list[_Draw]:
    return list({id(draw): draw for draw in draws}.values())
