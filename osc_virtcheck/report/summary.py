"""An overview in a few lines, each with the command that shows more."""

import collections
from collections.abc import Sequence
from typing import NamedTuple

from osc_virtcheck import wording
from osc_virtcheck.audit import engine
from osc_virtcheck.audit.finding import Severity
from osc_virtcheck.maintenance.patch.findings import Needs
from osc_virtcheck.model.answer import Answer, Outcome
from osc_virtcheck.model.base import known
from osc_virtcheck.model.snapshot import Snapshot
from osc_virtcheck.report.overview import Options, Overview
from osc_virtcheck.report.overview import answer as answer_in_full

# The use of a class in a zone, in percent, that is worth a warning.
_NEARLY_FULL = 90
_COMMON_CLASSES = ('VCPU', 'MEMORY_MB', 'DISK_GB')


class Line(NamedTuple):
    topic: str
    severity: Severity
    summary: str
    # After 'openstack hypervisor'.
    command: str
    options: Sequence[str] = ()


def answer(snapshot: Snapshot, options: Options) -> Answer[Line]:
    whole = answer_in_full(snapshot, options)
    (overview,) = whole.rows
    result = Answer(snapshot, lines(overview))
    result.remarks, result.errors = whole.remarks, whole.errors
    result.outcomes = whole.outcomes
    mildest = options.fail_on.rank if options.fail_on else -1
    is_found = any(line.severity.rank <= mildest for line in result.rows)
    result.check(
        overview.verdicts, [Outcome.FOUND if is_found else Outcome.CLEAR]
    )
    # The last line is the findings, whose outcome the overview has set.
    if any(line.severity is Severity.UNKNOWN for line in result.rows[:-1]):
        result.outcomes.add(Outcome.UNSETTLED)
    return result


def lines(overview: Overview) -> list[Line]:
    found = [
        _acceleration(overview),
        Line('Capacity', *_capacity(overview), 'capacity --by zone'),
        Line('Headroom', *_headroom(overview), 'headroom'),
        Line(
            'Out of service',
            *_out_of_service(overview),
            'accel list --out-of-service',
        ),
        *_patches(overview),
        Line('Findings', *_findings(overview), 'audit'),
    ]
    if overview.snapshot.is_too_old:
        return [_mark_too_old(line) for line in found]
    return found


def _mark_too_old(line: Line) -> Line:
    if line.severity.rank <= Severity.UNKNOWN.rank:
        return line
    return line._replace(
        severity=Severity.UNKNOWN,
        summary=f'The facts are too old. When saved: {line.summary}',
    )


def _first_met(*found: tuple[Severity, object]) -> Severity:
    """Return the first severity whose condition is true."""
    return next((severity for severity, met in found if met), Severity.PASS)


def _counts(*found: tuple[int, str]) -> str:
    return ', '.join(f'{count:,} {what}' for count, what in found if count)


def _acceleration(overview: Overview) -> Line:
    count = collections.Counter(v.label for v in overview.verdicts.values())
    unread = overview.snapshot.unreadable_nodes
    text = _counts(
        (count['kvm'], 'on KVM'),
        (count['tcg'], 'emulated'),
        (count['broken'], 'with KVM broken'),
        (count['bare-metal'], 'bare metal'),
        (count['other'], 'other'),
        (count['unknown'] + unread, 'not known'),
    )
    severity = _first_met(
        (Severity.FAIL, count['broken']),
        (Severity.WARN, count['tcg']),
        (Severity.UNKNOWN, count['unknown'] or unread or not count),
    )
    wanted = [
        f'--accelerator={label}'
        for label in ('broken', 'tcg', 'unknown')
        if count[label]
    ]
    summary = f'Hosts: {text or "none"}'
    return Line('Acceleration', severity, summary, 'accel list', wanted)


def _capacity(overview: Overview) -> tuple[Severity, str]:
    rows = [row for zone in overview.zones for row in zone.capacity]
    is_unread = any(
        row.is_partial or (row.used is None and not row.doubt) for row in rows
    )
    doubts = [row.doubt for row in rows if row.doubt]
    # A bare-metal node is always all used or all free.
    shares = [
        r
        for r in rows
        if r.used_percent is not None
        and r.resource_class in (*_COMMON_CLASSES, 'PCPU')
    ]
    fullest = max(shares, key=lambda row: row.used_percent or 0, default=None)
    if fullest is None:
        return Severity.UNKNOWN, 'No figure is known'
    used = ', '.join(
        f'{row.used_percent:.0f}% of {row.resource_class}'
        for row in overview.total
        if row.resource_class in _COMMON_CLASSES
        and row.used_percent is not None
    )
    text = (
        f'Used: {used}. Fullest: {fullest.resource_class} in '
        f'{fullest.group or "no known zone"}, {fullest.used_percent:.0f}%'
    )
    low = [row.group or 'no known zone' for row in rows if row.is_nearly_full]
    if low:
        text += f'. Storage is nearly full in {wording.some(low)}'
    unsure = [row.group or 'no known zone' for row in rows if row.doubt]
    if unsure:
        text += f'. Zones with unknown disk use: {wording.some(unsure)}'
    if is_unread:
        text += '. Some hosts were not read'
    at_least = [doubt.used_percent_if_local for doubt in doubts]
    at_most = [doubt.used_percent_if_shared for doubt in doubts]
    severity = _first_met(
        (Severity.WARN, low or _any_high(fullest.used_percent, *at_least)),
        (Severity.UNKNOWN, is_unread or _any_high(*at_most)),
    )
    return severity, text


def _any_high(*used_percents: float | None) -> bool:
    return any((each or 0) >= _NEARLY_FULL for each in used_percents)


def _headroom(overview: Overview) -> tuple[Severity, str]:
    zones: dict[bool | None, list[str]] = collections.defaultdict(list)
    not_checked: set[str] = set()
    for zone in overview.zones:
        if zone.headroom.has_hypervisors:
            name = zone.group.name or 'no known zone'
            zones[zone.headroom.survives].append(name)
            not_checked.update(zone.headroom.not_checked)
    parts = [
        f'{verdict}: {wording.some(zones[key])}'
        for key, verdict in (
            (False, 'Zones that cannot lose a host'),
            (None, 'Zones with no verdict'),
        )
        if zones[key]
    ]
    if not (parts or zones[True]):
        return Severity.NOT_APPLICABLE, 'No zone has a hypervisor'
    severity = _first_met(
        (Severity.WARN, zones[False]), (Severity.UNKNOWN, zones[None])
    )
    if not parts:
        parts.append('Each zone can lose any one host')
        if not_checked:
            parts.append(f'Not checked: {wording.some(sorted(not_checked))}')
    return severity, '. '.join(parts)


def _out_of_service(overview: Overview) -> tuple[Severity, str]:
    nodes = [verdict.node for verdict in overview.verdicts.values()]
    down = sum(node.is_enabled and not node.is_up for node in nodes)
    disabled = sum(not node.is_enabled for node in nodes)
    unread = overview.snapshot.unreadable_nodes
    text = _counts(
        (down, 'down'), (disabled, 'disabled'), (unread, 'not known')
    )
    severity = _first_met(
        (Severity.FAIL, down),
        (Severity.UNKNOWN, unread),
        (Severity.INFO, disabled),
    )
    if not text:
        return severity, 'No host is down or disabled'
    return severity, f'Hosts: {text}'


def _patches(overview: Overview) -> list[Line]:
    """Only a probe can tell, so without one there is no line."""
    hosts = overview.patches.values()
    if not any(known(host.kernels) for host in hosts):
        return []
    count = collections.Counter(host.needs for host in hosts)
    reboot, restart = count[Needs.REBOOT], count[Needs.RESTART_GUESTS]
    text = _counts(
        (reboot, 'to reboot'),
        (restart, 'with guests to restart'),
        (count[Needs.NOTHING], 'running what is installed'),
        (count[None], 'not known'),
    )
    severity = _first_met(
        (Severity.WARN, reboot or restart),
        (Severity.UNKNOWN, any(h.node.is_up and not h.needs for h in hosts)),
        (Severity.INFO, count[None]),
    )
    return [Line('Patches', severity, f'Hosts: {text}', 'patch list')]


def _findings(overview: Overview) -> tuple[Severity, str]:
    found = engine.essential(overview.findings)
    if not found:
        rules = wording.count(len(overview.rule_ids), 'rule')
        text = f'None from {rules}'
        if overview.unchecked:
            text += f'. Not checked: {wording.some(overview.unchecked)}'
        is_unsettled = overview.errors or overview.unchecked
        return _first_met((Severity.UNKNOWN, is_unsettled)), text
    count = collections.Counter(finding.severity for finding in found)
    worst = found[0].severity
    rules = wording.some(
        dict.fromkeys(f.rule_id for f in found if f.severity is worst), most=2
    )
    counts = _counts(*((n, severity.value) for severity, n in count.items()))
    return worst, f'{counts}. Worst: {rules}'
