"""A fit in words: each step that narrows the hosts, and what is left."""

import dataclasses
from collections.abc import Iterator

from osc_virtcheck import wording
from osc_virtcheck.capacity.provider_tree import class_order
from osc_virtcheck.model.answer import Certainty
from osc_virtcheck.scheduler import unchecked
from osc_virtcheck.scheduler.allocation_candidates import Packer, Part
from osc_virtcheck.scheduler.filters.chain import FilterChain, Refusal
from osc_virtcheck.scheduler.filters.filtering import Step
from osc_virtcheck.scheduler.filters.filters import Filter
from osc_virtcheck.scheduler.fit import shortfalls
from osc_virtcheck.scheduler.fit.counting import Doubt, Fit
from osc_virtcheck.scheduler.host_state import HostState
from osc_virtcheck.scheduler.request import request_spec
from osc_virtcheck.scheduler.request.quota import QuotaLimit
from osc_virtcheck.scheduler.request.request import Request

# The steps that the compute host makes too, whether or not a filter does.
_CLAIMS = ('Compute', 'NUMATopologyFilter', 'PciPassthroughFilter')

_NOT_KEPT = (
    'The server found no valid host, and no API keeps all of its request. '
    'Supply the rest with --scheduler-config, --host, --availability-zone '
    '<zone>:<host>, --hint or, for several servers at once, --need.'
)


@dataclasses.dataclass(frozen=True)
class Line:
    step: str
    hosts_left: int | None
    sentences: tuple[str, ...]
    # Nova's own name for the step.
    filter_name: str | None = None
    certainty: Certainty = Certainty.INFERRED


def explain(
    fit: Fit, need: int = 1, host: str | None = None, fault: str | None = None
) -> list[Line]:
    """Return the steps. If there is a cause of failure, it is the last.

    ``host`` is one that the request names, and ``fault`` that of the server.
    """
    lines = _steps(fit, need)
    has_room = fit.at_least >= need
    is_scheduled = isinstance(fit.chain, FilterChain) and not fit.quota
    if host and is_scheduled and not has_room:
        more = f'The request names the host {host}, so no other is looked at.'
        lines[-1] = _with_sentence(lines[-1], more)
    if fault and not fault.startswith('No valid host'):
        if fit.at_least or lines[-1].filter_name not in _CLAIMS:
            lines.append(_failed_on_host(fault))
    elif fault and has_room:
        lines[-1] = _with_sentence(lines[-1], _NOT_KEPT)
    return lines


def _with_sentence(line: Line, sentence: str) -> Line:
    return dataclasses.replace(line, sentences=(*line.sentences, sentence))


def _steps(fit: Fit, need: int) -> list[Line]:
    chain = fit.chain
    if chain is None:
        hidden = f'{request_spec.HIDDEN_SPECS}.'
        return [Line('request', None, (hidden,), None, Certainty.UNKNOWN)]
    if isinstance(chain, Refusal):
        return [Line(chain.name, 0, tuple(_refusal(chain)), chain.by)]

    lines = [Line('request', fit.considered, tuple(_request(fit, chain)))]
    for step in fit.steps:
        # With hosts unread, that none is left is not known.
        left = None if fit.unread and not step.left else step.left
        sentences = tuple(_step(step, fit))
        lines.append(
            Line(
                step.name, left, sentences, step.filter_name, _certainty(step)
            )
        )
    if fit.quota:
        lines.append(_quota(fit, fit.quota))
    elif fit.doubt:
        lines.append(_doubt(fit.doubt))
    elif fit.places:
        lines.append(Line('result', fit.nodes, tuple(_result(fit))))
        if (fit.fits or 0) < need:
            lines.append(_too_few(fit, chain, need))
    return lines


def _doubt(doubt: Doubt) -> Line:
    sentence = (
        f'Room for {doubt.if_shared:,} more if the hosts share a disk pool, '
        f'and for {doubt.if_local:,} if their disks are local.'
    )
    return Line('result', None, (sentence,), None, Certainty.UNKNOWN)


def _certainty(step: Step) -> Certainty:
    if step.name == 'not read':
        return Certainty.UNKNOWN
    is_likely = isinstance(step.test, Filter) and not step.test.is_certain
    return Certainty.HINTED if is_likely else Certainty.INFERRED


def _failed_on_host(fault: str) -> Line:
    sentences = (
        'The scheduler found a host, and the server failed there.',
        f'Its fault: {fault.removesuffix(".")}.',
        "'openstack server event list' gives the request's ID. Search for "
        'that in the logs of nova-conductor and nova-compute.',
    )
    return Line('fault', None, sentences, 'Compute', Certainty.OBSERVED)


def _quota(fit: Fit, limit: QuotaLimit) -> Line:
    quota = limit.quota
    sentences = (
        f'The project uses {quota.used:,} of its {quota.limit:,} '
        f'{quota.name}, and a server takes {limit.amount:,}: '
        f'{limit.servers:,} more fit.',
        f"Raise the limit with 'openstack quota set --{quota.name} <limit> "
        f"{fit.spec.project_id}', or with unified limits in Keystone.",
    )
    return Line(
        fit.limited_by or '',
        fit.nodes if limit.servers else 0,
        sentences,
        'Quota',
    )


def _too_few(fit: Fit, chain: FilterChain, need: int) -> Line:
    tests = (
        test for test in chain.late_filters if test.step == fit.limited_by
    )
    test = next(tests, None)
    sentences = (
        f'Nova places all {need:,} servers of a request or none, and only '
        f'{fit.fits:,} fit.',
        test.remedy if test else f'Ask for fewer, or add {fit.limited_by}.',
    )
    return Line(
        'several servers', 0, sentences, test.name if test else 'Placement'
    )


def _refusal(refusal: Refusal) -> Iterator[str]:
    reasons = '; '.join(refusal.reasons)
    if refusal.obstacle:
        yield f'It cannot move this way: {reasons}.'
        return
    if refusal.by == 'Placement':
        yield f'Placement rejects the request outright: {reasons}.'
        yield "Nova reports that as 'No valid host'."
    else:
        yield f'Nova refuses the boot before it looks for a host: {reasons}.'
    yield refusal.remedy


def _request(fit: Fit, chain: FilterChain) -> Iterator[str]:
    request = chain.request
    totals = sorted(request.totals.items(), key=lambda t: class_order(t[0]))
    zone = f' in the zone {fit.spec.zone}' if fit.spec.zone else ''
    yield f'Asks for {shortfalls.amounts(totals)}{zone}.'
    if zone and not fit.spec.is_pinned:
        yield 'This Nova does not show whether it may leave that zone.'
    if fit.spec.is_forced:
        yield 'The host is forced, so the filters do not run.'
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
        yield from _filter(step, test, fit)


def _filter(step: Step, test: Filter, fit: Fit) -> Iterator[str]:
    if step.fits_before is not None:
        yield f'Placement has room for {step.fits_before:,} up to here.'
    yield f'Out: {wording.count(len(step.out), "host")} {test.fault}.'
    if step.left:
        return
    yield f'The last: {wording.some(map(_label, step.out), most=2)}.'
    if not fit.spec.is_pinned and test.step.startswith('zone '):
        yield 'A pin to the zone is the likely cause; this Nova shows none.'
    yield test.detail(step.out[0]) if test.detail else test.remedy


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
            f'{fit.cut.limit} runs out in the shared pool '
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
    if isinstance(fit.chain, FilterChain) and fit.chain.risks:
        yield f'Do not start it yet: {"; ".join(fit.chain.risks)}.'
    if fit.not_checked:
        yield f'Not checked: {wording.some(fit.not_checked, most=20)}.'
