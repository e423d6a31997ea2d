"""A request's traits as one filter each, to show which excludes a host.

These never exclude a host that has an allocation candidate.
"""

import functools
from collections.abc import Iterator

from osc_virtcheck.scheduler.filters.filters import Filter
from osc_virtcheck.scheduler.host_state import HostState
from osc_virtcheck.scheduler.request.request import DISABLED_TRAIT, Request

_NOT_DISABLED = Filter(
    'compute_status_filter',
    f'trait {DISABLED_TRAIT}',
    lambda state: DISABLED_TRAIT not in state.tree.root_traits,
    f'enabled in Nova but still marked {DISABLED_TRAIT} in Placement',
    'nova-compute removes the trait at its next update; see its log.',
)


def filter_by_traits(request: Request) -> Iterator[Filter]:
    yield _NOT_DISABLED
    for trait in sorted(request.root_required):
        yield _required(trait, None)
    for group in request.groups:
        classes = tuple(name for name, _ in group.resources)
        for trait in sorted(group.required):
            yield _required(trait, classes)
        for trait in sorted(group.forbidden):
            yield _forbidden(trait, classes)


@functools.cache
def _required(trait: str, classes: tuple[str, ...] | None) -> Filter:
    """With no classes, the root provider has to have the trait."""

    def passes(state: HostState) -> bool:
        if classes is None:
            return trait in state.tree.root_traits
        return any(
            trait in each.traits
            for name in classes
            for each in state.tree.resources_of_class(name)
        )

    remedy = 'Set a host up for that feature, or stop asking for it.'
    if classes is not None:
        remedy = (
            f'It has to be on a provider of {" or ".join(classes)}. Add it to '
            'one, or stop asking for it in the flavor or image.'
        )
    fault = f'without the trait {trait}'
    return Filter('Placement', f'trait {trait}', passes, fault, remedy)


@functools.cache
def _forbidden(trait: str, classes: tuple[str, ...]) -> Filter:
    def passes(state: HostState) -> bool:
        return not any(
            resources and all(trait in each.traits for each in resources)
            for resources in map(state.tree.resources_of_class, classes)
        )

    return Filter(
        'Placement',
        f'trait {trait}',
        passes,
        f'with the forbidden trait {trait}',
        'Add a host without it, or stop forbidding it in the flavor or image.',
    )
