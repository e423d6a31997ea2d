"""Lower a flavor's count to what the shared pools hold."""

import dataclasses
from collections.abc import Iterable, Mapping

from osc_virtcheck.capacity.provider_tree import Resource, ResourceKey
from osc_virtcheck.model.providers import DISK
from osc_virtcheck.scheduler.allocation_candidates import Packer, Part
from osc_virtcheck.scheduler.filters.claim_filters import WRITABLE
from osc_virtcheck.scheduler.host_state import HostState


@dataclasses.dataclass(frozen=True)
class Cut:
    """How many fewer servers fit, because hosts share a pool."""

    # A resource class, or ``WRITABLE``.
    limit: str
    pools: tuple[str, ...]
    lost: int


@dataclasses.dataclass
class _Demand:
    """Pools that serve the same hosts, and how many servers rely on them."""

    copies: dict[ResourceKey, int]
    names: set[str]
    wanted: int = 0


def cut(
    packer: Packer, places: Mapping[HostState, int], *, heeds_writable: bool
) -> Cut | None:
    """Return the cut for the class whose pools run out first, if any do.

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
    demands: dict[ResourceKey, _Demand] = {}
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
            _merge(demands, pooled).wanted += count * times - own

    short = [
        (demand, demand.wanted - sum(demand.copies.values()))
        for demand in _distinct(demands.values())
        if demand.wanted > sum(demand.copies.values())
    ]
    return Cut(
        limit,
        tuple(sorted(pool for demand, _ in short for pool in demand.names)),
        sum(-(-lack // times) for _, lack in short),
    )


def _room(pool: Resource, limit: str) -> int:
    if limit == WRITABLE and pool.writable:
        return max(0, min(pool.free, pool.writable.gib))
    return pool.free


def _merge(
    demands: dict[ResourceKey, _Demand], pooled: Mapping[Resource, int]
) -> _Demand:
    """Merge the demands on all of a host's pools, and return the result."""
    for each, copies in pooled.items():
        if each.key not in demands:
            demands[each.key] = _Demand({each.key: copies}, {str(each.pool)})
    first, *others = _distinct(demands[each.key] for each in pooled)
    for other in others:
        first.copies |= other.copies
        first.names |= other.names
        first.wanted += other.wanted
        demands.update(dict.fromkeys(other.copies, first))
    return first


def _distinct(demands: Iterable[_Demand]) -> list[_Demand]:
    return list({id(demand): demand for demand in demands}.values())
