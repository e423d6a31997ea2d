"""Runs rules, and merges and sums up their findings."""

import collections
import dataclasses
from collections.abc import Collection, Iterable, Sequence

from osc_virtcheck import wording
from osc_virtcheck.audit.evidence import Evidence
from osc_virtcheck.audit.finding import Finding, Severity
from osc_virtcheck.audit.rule import Rule
from osc_virtcheck.model.answer import Outcome


def run(
    rules: Sequence[Rule],
    evidence: Evidence,
    ignored: Collection[tuple[str, str]] = (),
) -> list[Finding]:
    """Return every finding, the worst first and then by host and rule.

    ``ignored`` holds pairs of a rule's ID and a host's.
    """
    places = {node.id: place for place, node in enumerate(evidence.nodes)}
    findings = [
        finding
        for rule in rules
        for finding in rule.findings(evidence)
        if (rule.id, _host_id(finding)) not in ignored
    ]
    return sorted(
        findings,
        key=lambda f: (f.severity.rank, places.get(_host_id(f), len(places))),
    )


def essential(findings: Sequence[Finding]) -> list[Finding]:
    """Return what needs attention, with one finding for each cause.

    A finding is left out if one that explains it is there and is no milder.
    Rules that lack the same evidence on a host share one finding.
    """
    worst: dict[tuple[str, str], int] = {}
    for finding in findings:
        if finding.severity in (Severity.FAIL, Severity.WARN, Severity.INFO):
            key = finding.rule_id, _host_id(finding)
            rank = finding.severity.rank
            worst[key] = min(rank, worst.get(key, rank))

    groups: dict[object, list[Finding]] = collections.defaultdict(list)
    for place, finding in enumerate(findings):
        causes = [(rule_id, _host_id(finding)) for rule_id in finding.follows]
        if not finding.severity.needs_attention or any(
            worst[cause] <= finding.severity.rank
            for cause in causes
            if cause in worst
        ):
            continue
        if finding.severity is Severity.UNKNOWN:
            gap = _host_id(finding), finding.object_id, finding.missing
            groups[gap].append(finding)
        else:
            groups[place].append(finding)
    return [_merged(group) for group in groups.values()]


def outcome(findings: Iterable[Finding], fail_on: Severity | None) -> Outcome:
    """``fail_on`` is the mildest severity that counts as found, if any."""
    result = Outcome.CLEAR
    for finding in findings:
        if fail_on and finding.severity.rank <= fail_on.rank:
            return Outcome.FOUND
        # Missing facts are expected for a host that is down.
        is_expected = finding.node is not None and not finding.node.is_up
        if finding.severity is Severity.UNKNOWN and not is_expected:
            result = Outcome.UNSETTLED
    return result


def count_by_rule(findings: Iterable[Finding]) -> list[str]:
    """Return a line for each severity that needs attention."""
    rules: dict[Severity, list[str]] = collections.defaultdict(list)
    for finding in findings:
        if finding.severity.needs_attention:
            rules[finding.severity].append(finding.rule_id)
    return [
        f'{len(ids):,} {severity.value}: '
        + ', '.join(
            f'{rule_id} ({count:,})'
            for rule_id, count in collections.Counter(ids).most_common()
        )
        for severity, ids in rules.items()
    ]


def _merged(group: Sequence[Finding]) -> Finding:
    first = group[0]
    others = [f.rule_id for f in group if f.rule_id != first.rule_id]
    if not others:
        return first
    text = f'{first.text} The same goes for {wording.some(others)}.'
    return dataclasses.replace(first, text=text)


def _host_id(finding: Finding) -> str:
    return finding.node.id if finding.node else ''
