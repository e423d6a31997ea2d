"""Why hosts cannot give one part of a request, and which came closest."""

import collections
import dataclasses
from collections.abc import Iterator, Sequence

from osc_virtcheck import wording
from osc_virtcheck.capacity.provider_tree import Resource
from osc_virtcheck.scheduler.allocation_candidates import Part
from osc_virtcheck.scheduler.host_state import HostState


@dataclasses.dataclass(frozen=True)
class _Miss:
    """A resource of a host, and the amount that it cannot give."""

    state: HostState
    resource: Resource
    amount: int

    @property
    def largest(self) -> int:
        """The most that the resource could give now, up to what is asked."""
        each = self.resource
        most = min(self.amount, each.free, each.max_unit)
        most -= most % each.step_size
        return most if most >= each.min_unit else 0

    @property
    def exceeds_max_unit(self) -> bool:
        return self.amount > self.resource.max_unit

    @property
    def is_split(self) -> bool:
        resources = self.state.tree.resources_of_class(
            self.resource.resource_class
        )
        free = [max(0, each.free) for each in resources]
        return max(free) < self.amount <= sum(free)

    @property
    def fault(self) -> str:
        if self.is_split:
            return 'with enough in total, but on no single provider'
        if self.exceeds_max_unit and self.resource.free >= self.amount:
            return 'with that much free, but a lower max_unit'
        if self.exceeds_max_unit:
            return 'too small even if empty'
        if not self.resource.allows(self.amount):
            return 'whose min_unit or step_size forbids that amount'
        return 'with too little free'


def amounts(resources: Sequence[tuple[str, int]]) -> str:
    return wording.some(
        (wording.resource(n, name) for name, n in resources), most=20
    )


def describe(
    part: Part, out: Sequence[HostState], *, is_last: bool
) -> Iterator[str]:
    """Yield the sentences for a step. The last step also gets a remedy."""
    misses = [miss for state in out if (miss := _miss(part, state))]
    faults = collections.Counter(miss.fault for miss in misses)
    if without := len(out) - len(misses):
        plain = len(part.resources) == 1 and not part.required
        faults['with none' if plain else 'with no such provider'] = without
    source = ' from one provider' if len(part.resources) > 1 else ''
    yield f'Needs {amounts(part.resources)}{source}.'
    excluded = (
        f'{wording.count(count, "host")} {fault}'
        for fault, count in faults.most_common()
    )
    yield f'Excluded: {"; ".join(excluded)}.'
    if misses:
        nearest = max(misses, key=_closeness)
        yield _nearest(nearest)
        if is_last:
            yield _remedy(nearest)
    elif is_last:
        yield _remedy_for_none(part)


def _closeness(miss: _Miss) -> tuple[float, bool, int]:
    return (
        miss.largest / miss.amount,
        not miss.exceeds_max_unit,
        miss.resource.free,
    )


def _miss(part: Part, state: HostState) -> _Miss | None:
    """Return the scarcest class of the host's best provider."""
    sizes = [amount for _, amount in part.resources]
    worst = []
    for offer in part.offers(state.tree):
        pairs = zip(offer, sizes, strict=True)
        worst.append(min((_Miss(state, *p) for p in pairs), key=_closeness))
    return max(worst, key=_closeness, default=None)


def _nearest(miss: _Miss) -> str:
    each = miss.resource
    where = miss.state.name
    if each.pool:
        where += f' (pool {each.pool})'
    elif not each.provider.is_root:
        where += f' (provider {each.provider.name})'
    name = each.resource_class
    free = wording.resource(max(0, each.free), name)
    if miss.exceeds_max_unit and each.free > each.max_unit:
        return (
            f'Nearest: {where} has {free} free, but one server gets at most '
            f'{wording.resource(each.max_unit, name)} (max_unit).'
        )
    if each.free >= miss.amount:
        return (
            f'Nearest: {where} gives {each.min_unit:,} {name} or more, in '
            f'steps of {each.step_size:,}.'
        )
    return f'Nearest: {where} has {free} free.'


def _remedy(miss: _Miss) -> str:
    each, name = miss.resource, miss.resource.resource_class
    if miss.state.node.is_bare_metal and miss.amount == 1:
        # It is one unit, and Nova also reserves that while it is in use.
        return 'Make a node of that class available in Ironic.'
    if miss.exceeds_max_unit:
        remedy = 'Add a larger host, as no allocation ratio raises max_unit'
    elif not each.allows(miss.amount):
        remedy = 'Ask for such an amount, or change the inventory'
    else:
        missing = wording.resource(miss.amount - each.free, name)
        remedy = f'Free {missing} there, or add capacity'
    if not miss.largest:
        return f'{remedy}.'
    # Not rounded, because it is a value to put in a flavor.
    smaller = f'a flavor with {miss.largest:,} {name}'
    return f'{remedy}; {smaller} would pass this step.'


def _remedy_for_none(part: Part) -> str:
    if part.name == 'PCPU':
        return "Set '[compute] cpu_dedicated_set' on a host."
    return f'Add a host that has {part.name}, or stop asking for it.'
