"""A fit in words: each step that narrows the hosts, and what is left."""

import dataclasses
from collections.abc import Iterator

from osc_virtcheck import wording
from osc_virtcheck.capacity.provider_tree import class_order
from osc_virtcheck.scheduler import request_spec, shortfalls, unchecked
from osc_virtcheck.scheduler.chain import FilterChain, Refusal
from osc_virtcheck.scheduler.counting import Fit
from osc_virtcheck.scheduler.filtering import Step
from osc_virtcheck.scheduler.filters import Filter
from osc_virtcheck.scheduler.host_state import HostState
from osc_virtcheck.scheduler.packing import Packer, Part
from osc_virtcheck.scheduler.request import Request


@dataclasses.dataclass(frozen=True)
class Line:
    step: str
    hosts_left: int | None
    sentences: tuple[str, ...]


def of(fit: Fit) -> list[Line]:
    """Return the steps. If nothing fits, the last one is the cause."""
    chain = fit.chain
    if chain is None:
        return [Line('request', None, (f'{request_spec.HIDDEN_SPECS}.',))]
    if isinstance(chain, Refusal):
        return [Line(chain.name, 0, tuple(_refusal(chain)))]

    lines = [Line('request', fit.considered, tuple(_request(fit, chain)))]
    for step in fit.steps:
        # With hosts unread, that none is left is not known.
        left = None if fit.unread and not step.left else step.left
        lines.append(Line(step.name, left, tuple(_step(step, fit))))
    if fit.places:
        lines.append(Line('result', fit.nodes, tuple(_result(fit))))
    return lines


def _refusal(refusal: Refusal) -> Iterator[str]:
    reasons = '; '.join(refusal.reasons)
    if refusal.by_placement:
        yield f'Placement rejects the request outright: {reasons}.'
        yield "Nova reports that as 'No valid host'."
        yield 'Correct the flavor or image; more capacity will not help.'
    else:
        yield f'Nova refuses the boot before it looks for a host: {reasons}.'
        yield 'Correct the flavor or image, or choose another.'


def _request(fit: Fit, chain: FilterChain) -> Iterator[str]:
    request = chain.request
    totals = sorted(request.totals.items(), key=lambda t: class_order(t[0]))
    zone = f' in the zone {fit.spec.zone}' if fit.spec.zone else ''
    yield f'Asks for {shortfalls.amounts(totals)}{zone}.'
    if zone and not fit.spec.is_pinned:
        yield 'This Nova does not show whether it may leave that zone.'
    if fit.spec.from_volume:
        yield 'The root disk is a volume.'
    required = request.root_required.union(
        *(group.required for group in request.groups)
    )
    forbidden = {t for group in request.groups for t in group.forbidden}
    for verb, traits in (('Requires', required), ('Forbids', forbidden)):
        if traits:
            yield f'{verb} {wording.some(sorted(traits), most=20)}.'
    if request.ignored:
        yield f'Nova ignores the malformed {wording.some(request.ignored)}.'
    if not fit.considered:
        yield 'There is no host to look at.'


def _step(step: Step, fit: Fit) -> Iterator[str]:
    test, is_last = step.test, not step.left
    if isinstance(test, Part):
        yield from shortfalls.describe(test, step.out, is_last=is_last)
        if is_last and unchecked.PCPU_FALLBACK in fit.not_checked:
            yield (
                'Nova may still pin it on a host that sets neither '
                'cpu_dedicated_set nor cpu_shared_set.'
            )
    elif isinstance(test, Packer):
        yield from _together(step, test.request)
    else:
        yield from _filter(step, test)


def _filter(step: Step, test: Filter) -> Iterator[str]:
    if step.fits_before is not None:
        yield f'Placement has room for {step.fits_before:,} up to here.'
    yield f'Out: {wording.count(len(step.out), "host")} {test.fault}.'
    if step.left:
        return
    yield f'The last: {wording.some(map(_label, step.out), most=2)}.'
    yield test.remedy


def _label(state: HostState) -> str:
    reason = None if state.node.is_enabled else state.node.disabled_reason
    return f'{state.name} ({reason})' if reason else state.name


def _together(step: Step, request: Request) -> Iterator[str]:
    names = wording.some((state.name for state in step.out), most=2)
    yield (
        f'Out: {wording.count(len(step.out), "host")} with room for each '
        f'part of the request, but not for all at once: {names}.'
    )
    if request.group_policy == 'isolate':
        yield (
            'With group_policy=isolate each numbered group needs a provider '
            'of its own; with none they can share.'
        )
    elif any(group.suffix for group in request.groups):
        yield 'Groups on one provider add up against its room and max_unit.'
    if any(group.required and not group.suffix for group in request.groups):
        yield 'A required trait counts only on a provider that has room.'


def _result(fit: Fit) -> Iterator[str]:
    nodes = wording.count(len(fit.places), 'host')
    yield f'Room for {fit.fits:,} more on {nodes}.'
    if fit.cut:
        yield (
            f'The hosts could take {sum(fit.places.values()):,}, but '
            f'{fit.cut.resource_class} runs out in the shared pool '
            f'{wording.some(fit.cut.pools)}.'
        )
    elif len(fit.limits) == 1:
        yield f'{fit.limited_by} runs out first.'
    else:
        limits = (f'{name} on {count:,}' for name, count in fit.limits)
        yield f'First to run out: {wording.some(limits)}.'
    if len(fit.places) > 1:
        best = max(fit.places, key=fit.places.__getitem__)
        yield f'{best.name} has most room, for {fit.places[best]:,}.'
    if fit.emulated:
        yield f'{fit.emulated:,} would be emulated.'
    if fit.not_checked:
        yield f'Not checked: {wording.some(fit.not_checked, most=20)}.'
    if reserved := sum(map(_is_reserved, fit.places)):
        yield (
            f'Aggregates may keep {reserved:,} of the hosts for certain '
            'projects or traits.'
        )


def _is_reserved(state: HostState) -> bool:
    """Whether an optional request filter could keep others off the host."""
    return any(
        key.startswith(('filter_tenant_id', 'trait:'))
        for key in state.metadata
    )
