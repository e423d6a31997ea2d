"""A fit in words: each step that narrows the hosts, and what is left."""

import dataclasses
from collections.abc import Iterator

from osc_virtcheck import wording
from osc_virtcheck.capacity.provider_tree import class_order
from osc_virtcheck.model.answer import Certainty
from osc_virtcheck.model.servers import Server
from osc_virtcheck.scheduler.allocation_candidates import Packer, Part
from osc_virtcheck.scheduler.filters import claim_filters
from osc_virtcheck.scheduler.filters.chain import FilterChain, Refusal, Service
from osc_virtcheck.scheduler.filters.filtering import Step
from osc_virtcheck.scheduler.filters.filters import Filter
from osc_virtcheck.scheduler.fit import shortfalls
from osc_virtcheck.scheduler.fit.counting import Doubt, Fit
from osc_virtcheck.scheduler.host_state import HostState
from osc_virtcheck.scheduler.request import request_spec
from osc_virtcheck.scheduler.request.quota import QuotaLimit
from osc_virtcheck.scheduler.request.request import Request

_WHAT_TO_ADD = (
    'No API keeps all of a request or shows the filters. Add what the boot '
    'had: --host, --availability-zone <zone>:<host>, --hint, --need (for '
    'several servers at once) or --scheduler-config.'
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
    fit: Fit,
    need: int = 1,
    host: str | None = None,
    server: Server | None = None,
) -> list[Line]:
    """Return the steps. If there is a cause of failure, it is the last.

    ``host`` is one that the request names. ``server`` may have failed to boot.
    """
    lines = _steps(fit, need)
    has_room = fit.at_least >= need
    is_scheduled = isinstance(fit.chain, FilterChain) and not fit.quota
    if host and is_scheduled and not has_room:
        more = f'The request names the host {host}, so no other can be used.'
        lines[-1] = _with_sentence(lines[-1], more)
    if server and server.found_no_host and has_room:
        first = lines[0]
        sentences = (_no_cause(host), *first.sentences)
        lines[0] = dataclasses.replace(first, sentences=sentences)
        lines[-1] = _with_sentence(lines[-1], _WHAT_TO_ADD)
    elif server and server.fault and not server.found_no_host:
        if not _ends_on_host(fit):
            lines.append(_failed_on_host(server.id, server.fault))
    return lines


def _no_cause(host: str | None) -> str:
    question = (
        'Does the scheduler have other filters? If so, add --scheduler-config.'
        if host
        else 'Did the boot name a host? If so, add --host.'
    )
    return f'No cause found: the server would fit now. {question}'


def _ends_on_host(fit: Fit) -> bool:
    """Whether the last step explains a failure after scheduling too."""
    if fit.places or fit.quota or not fit.steps:
        return False
    return fit.steps[-1].filter_name in claim_filters.ON_HOST


def _with_sentence(line: Line, sentence: str) -> Line:
    return dataclasses.replace(line, sentences=(*line.sentences, sentence))


def _steps(fit: Fit, need: int) -> list[Line]:
    chain = fit.chain
    if chain is None:
        hidden = f'{request_spec.HIDDEN_SPECS}.'
        return [Line('request', None, (hidden,), None, Certainty.UNKNOWN)]
    if isinstance(chain, Refusal):
        return [Line(chain.name, 0, tuple(_refusal(chain)), chain.by.value)]

    lines = [Line('request', fit.considered, tuple(_request(fit, chain)))]
    for step in fit.steps:
        # A host that could not be read may be left.
        left = None if fit.unread and not step.left else step.left
        text, certainty = tuple(_step(step, fit)), _certainty(step, fit)
        lines.append(Line(step.name, left, text, step.filter_name, certainty))
    if fit.quota:
        lines.append(_quota(fit, fit.quota, need))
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


def _certainty(step: Step, fit: Fit) -> Certainty:
    if step.out[0] in fit.unread:
        return Certainty.UNKNOWN
    is_likely = isinstance(step.test, Filter) and not step.test.is_certain
    return Certainty.HINTED if is_likely else Certainty.INFERRED


def _failed_on_host(server_id: str, fault: str) -> Line:
    sentences = (
        'The scheduler found a host, and the server failed there.',
        f'Its fault: {fault.removesuffix(".")}.',
        f"Run 'openstack server event list {server_id}', and search the logs "
        'of nova-conductor and nova-compute for the request ID.',
    )
    return Line('fault', None, sentences, 'Compute', Certainty.OBSERVED)


def _quota(fit: Fit, limit: QuotaLimit, need: int) -> Line:
    quota = limit.quota
    used, most, each = (
        wording.size(mib=n) if quota.name == 'ram' else f'{n:,}'
        for n in (quota.used, quota.limit, limit.amount)
    )
    enough = quota.used + limit.amount * max(need, limit.servers + 1)
    sentences = (
        f"The project's quota allows {limit.servers:,} more.",
        f'Its limit for {quota.name} is {most}, it uses {used}, and a server '
        f'takes {each}.',
        f"To raise the limit, run 'openstack quota set --{quota.name} "
        f"{enough} {fit.spec.project_id}'. Unified limits are in Keystone.",
    )
    return Line(
        fit.limited_by or '',
        fit.nodes if limit.servers else 0,
        sentences,
        'Quota',
    )


def _too_few(fit: Fit, chain: FilterChain, need: int) -> Line:
    limit = fit.limited_by
    test = next((t for t in chain.late_filters if t.step == limit), None)
    sentences = (
        f'There is room for only {fit.fits:,} of the {need:,}, and Nova '
        'places all servers of a request or none.',
        test.remedy if test else f'Ask for fewer, or add {limit}.',
    )
    return Line(
        'several servers', 0, sentences, test.name if test else 'Placement'
    )


def _refusal(refusal: Refusal) -> Iterator[str]:
    reasons = '; '.join(refusal.reasons)
    if refusal.obstacle:
        yield f'It cannot move this way: {reasons}.'
        return
    if refusal.by is Service.PLACEMENT:
        yield f'Placement rejects the request: {reasons}.'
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
        yield 'The facts do not show whether it may leave that zone.'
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
        yield 'No host is selected.'


def _step(step: Step, fit: Fit) -> Iterator[str]:
    test, is_last = step.test, not step.left
    if isinstance(test, Part):
        yield from shortfalls.describe(test, step.out, is_last=is_last)
        if is_last and fit.may_fall_back:
            yield (
                'Nova may still pin it on a host that sets neither '
                'cpu_dedicated_set nor cpu_shared_set.'
            )
    elif isinstance(test, Packer):
        yield from _together(step, test.request)
    else:
        yield from _filter(step, test)


def _filter(step: Step, test: Filter) -> Iterator[str]:
    hosts = f'{wording.count(len(step.out), "host")} {test.fault}'
    yield f'Excluded: {test.excluded or hosts}.'
    if not step.left:
        names = wording.some(map(_label, step.out), most=2)
        yield f'No host is left. The last to be excluded: {names}.'
        host_remedy = test.host_remedy
        yield host_remedy(step.out[0]) if host_remedy else test.remedy
    if step.fits_before is not None:
        yield f'Placement has room for {step.fits_before:,} before this step.'


def _label(state: HostState) -> str:
    reason = None if state.node.is_enabled else state.node.disabled_reason
    return f'{state.name} ({reason})' if reason else state.name


def _together(step: Step, request: Request) -> Iterator[str]:
    names = wording.some((state.name for state in step.out), most=2)
    yield (
        f'Excluded: {wording.count(len(step.out), "host")} with room for '
        f'each part of the request, but not for all at once: {names}.'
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
        yield f'{best.name} has the most room, for {fit.places[best]:,}.'
    if fit.emulated:
        yield f'Emulated: {fit.emulated:,} of the {fit.fits:,}.'
    if isinstance(fit.chain, FilterChain) and fit.chain.risks:
        yield f'Do not start it yet: {"; ".join(fit.chain.risks)}.'
    if fit.not_checked:
        yield f'Not checked: {wording.some(fit.not_checked, most=20)}.'
