"""Tells which parts of a provider are as in an earlier snapshot.

Each write raises the provider's generation by one, but for a write that only
deletes allocations. That shows in the usages.
"""

import collections
from collections.abc import Callable, Iterable, Mapping, Sequence

import msgspec

from osc_virtcheck.collect.placement.bodies import Summary
from osc_virtcheck.model.base import NOT_ASKED, Fact, Unknown, known
from osc_virtcheck.model.providers import (
    Allocation,
    Inventory,
    Provider,
    Usage,
)
from osc_virtcheck.model.snapshot import PROVIDER_PARTS, failure_of


def with_unchanged(
    provider: Provider,
    earlier: Provider,
    summary: Summary | None,
    read_allocations: Callable[[], Fact[tuple[Allocation, ...]]],
    read_usages: Callable[[tuple[Inventory, ...]], Fact[tuple[Usage, ...]]],
) -> Provider:
    """Return a listed provider with the parts that need no new read."""
    if (
        earlier.generation is None
        or failure_of(earlier, PROVIDER_PARTS)
        or isinstance(earlier.inventories, Unknown)
    ):
        return provider
    allocations = earlier.allocations
    if summary and provider.generation == earlier.generation + 1:
        allocations = read_allocations()
        provider = msgspec.structs.replace(provider, allocations=allocations)
        if not _was_claim(earlier.allocations, allocations, summary):
            return provider
    elif provider.generation != earlier.generation:
        return provider

    usages = earlier.usages
    if summary or allocations != ():
        usages = read_usages(earlier.inventories)
    if isinstance(usages, Unknown):
        return provider
    # A provider that was deleted and made anew can reach its generation.
    if summary and {u.resource_class: u.capacity for u in usages} != {
        name: each.capacity for name, each in summary.resources.items()
    }:
        return provider
    used = {usage.resource_class: usage.used for usage in usages}
    is_same = _add_up_to(known(allocations) or (), used)
    return msgspec.structs.replace(
        provider,
        traits=summary.traits if summary else earlier.traits,
        inventories=earlier.inventories,
        usages=usages,
        allocations=allocations if is_same else NOT_ASKED,
    )


def _was_claim(
    before: Fact[Sequence[Allocation]],
    after: Fact[Sequence[Allocation]],
    summary: Summary,
) -> bool:
    """Whether an allocation was written, and none after the summary."""
    if isinstance(before, Unknown) or isinstance(after, Unknown):
        return False
    used = {name: each.used for name, each in summary.resources.items()}
    return any(a not in before for a in after) and _add_up_to(after, used)


def _add_up_to(
    allocations: Iterable[Allocation], used: Mapping[str, int]
) -> bool:
    held: collections.Counter[str] = collections.Counter()
    for allocation in allocations:
        held.update(allocation.amounts)
    return all(amount == held[name] for name, amount in used.items())
