"""What is wrong with these hosts, and with the cloud?"""

import dataclasses
import functools
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from osc_virtcheck import wording
from osc_virtcheck.audit import engine
from osc_virtcheck.audit.catalog import RULES
from osc_virtcheck.audit.evidence import Evidence
from osc_virtcheck.audit.finding import Finding, Severity
from osc_virtcheck.audit.rule import Rule
from osc_virtcheck.maintenance.host_loss import Headroom
from osc_virtcheck.model import selection
from osc_virtcheck.model.advice import NO_OPTIONS, Advice
from osc_virtcheck.model.answer import Answer, Outcome
from osc_virtcheck.model.base import NOT_ASKED
from osc_virtcheck.model.fetch import CloudList, Fetch
from osc_virtcheck.model.pools import BY_PROPERTY, PoolOptions
from osc_virtcheck.model.selection import (
    ALL_NODES,
    NodeSelector,
    ServerSelector,
)
from osc_virtcheck.model.snapshot import Part, Snapshot

# A rule's ID, and the name of a hypervisor or None for all of them.
Ignore = tuple[str, str | None]


@dataclasses.dataclass(frozen=True)
class Options:
    nodes: NodeSelector = ALL_NODES
    # With none, all.
    rule_ids: Collection[str] = ()
    ignores: Collection[Ignore] = ()
    # The mildest severity that gives exit code 3, if any.
    fail_on: Severity | None = Severity.FAIL
    show_passed: bool = False
    # Why the hosts are not probed, or None if they are.
    without_probes: str | None = 'the hosts were not probed'
    # Whether the one host is this machine, with no cloud.
    is_local: bool = False
    pools: PoolOptions = BY_PROPERTY
    # By zone, if the caller reads and computes it anyway.
    headroom: Sequence[Headroom] | None = None
    advice: Advice = NO_OPTIONS

    @functools.cached_property
    def rules(self) -> list[Rule]:
        return [rule for rule in self._chosen() if self._can_run(rule)]

    @property
    def skipped(self) -> list[Rule]:
        return [rule for rule in self._chosen() if not self._can_run(rule)]

    @property
    def is_whole_cloud(self) -> bool:
        return self.nodes.is_everything and not self.is_local

    def _chosen(self) -> Iterator[Rule]:
        for rule in RULES:
            is_named = not self.rule_ids or rule.id in self.rule_ids
            if is_named and (rule.id, None) not in self.ignores:
                yield rule

    def _can_run(self, rule: Rule) -> bool:
        reads = rule.reads
        if self.is_local:
            return reads.parts == Part.ROOT_TRAITS and not (
                reads.lists or reads.servers
            )
        return not (self.without_probes and reads.probes)


def read(fetch: Fetch, options: Options) -> None:
    reads = [rule.reads for rule in options.rules]
    if needs_servers := any(each.servers for each in reads):
        fetch.whole_cloud(options.nodes)
    lists = [name for each in reads for name in each.lists]
    parts = Part.NOTHING
    for each in reads:
        parts |= each.parts
    if Part.USAGES in parts and options.is_whole_cloud:
        lists += CloudList.PROVIDERS, CloudList.SHARING_PROVIDERS
    nodes = fetch.nodes(options.nodes, *lists, parts=parts)
    if Part.ROOT_TRAITS in parts:
        # With no probe rule, no finding says that a verdict is not observed.
        fetch.probes(nodes, capabilities=not any(r.probes for r in reads))
    if needs_servers:
        fetch.servers(ServerSelector(nodes=options.nodes, all_projects=True))

    evidence = _evidence(fetch.snapshot, options)
    for read_more in dict.fromkeys(each.more for each in reads if each.more):
        read_more(fetch, evidence := evidence.updated(fetch))
    evidence = evidence.updated(fetch)
    finders = {each.suspects for each in reads if each.suspects}
    fetch.recheck_consumers(
        sorted({uuid for find in finders for uuid in find(evidence)})
    )


class Run(NamedTuple):
    rules: list[Rule]
    # Including the passes.
    findings: list[Finding]
    # The rules that need a fact which the facts file does not hold.
    without_facts: list[Rule]


def run(snapshot: Snapshot, options: Options) -> Run:
    evidence = _evidence(snapshot, options)
    ignored = {
        (rule_id, node.id)
        for rule_id, name in options.ignores
        if name and selection.match_nodes(evidence.nodes, name)[1]
        for node in selection.find_nodes(evidence.nodes, name)
    }
    rules = [
        r
        for r in options.rules
        if all(getattr(snapshot, n.field) != NOT_ASKED for n in r.reads.lists)
    ]
    return Run(
        rules,
        engine.run(rules, evidence, ignored),
        [rule for rule in options.rules if rule not in rules],
    )


def answer(snapshot: Snapshot, options: Options) -> Answer[Finding]:
    nodes = selection.select_nodes(snapshot, options.nodes)
    ran, found, without_facts = run(snapshot, options)
    essential = engine.essential(found)
    if snapshot.is_too_old:
        found = [_mark_too_old(finding) for finding in found]
    result = Answer(snapshot, found if options.show_passed else essential)
    result.name_left_out(options.nodes, nodes)
    result.check(nodes, [engine.outcome(found, options.fail_on)])
    if not (essential or snapshot.is_too_old):
        result.remarks.append(
            f'No findings from {wording.count(len(ran), "rule")} '
            f'on {wording.count(len(nodes), "hypervisor")}'
        )
    why = (
        '--probe local reads no cloud'
        if options.is_local
        else options.without_probes
    )
    if options.skipped:
        result.remarks.append(
            f'Skipped {_names(options.skipped, options)}: {why}'
        )
        if options.rule_ids:
            # Silence about a rule that was asked for would read as a pass.
            result.outcomes.add(Outcome.UNSETTLED)
    if without_facts:
        result.remarks.append(
            f'Cannot check {wording.some(r.id for r in without_facts)}: the '
            'file lacks facts that this release reads; save it again'
        )
        result.outcomes.add(Outcome.UNSETTLED)
    absent = [
        n
        for _, n in options.ignores
        if n and not selection.match_nodes(nodes, n)[1]
    ]
    if absent and options.is_whole_cloud:
        result.remarks.append(
            f'{wording.some(absent)}: no such hypervisor to ignore'
        )
    return result


def _mark_too_old(finding: Finding) -> Finding:
    if finding.severity is not Severity.PASS:
        return finding
    text = Finding.unknown('the facts are too old').text
    return dataclasses.replace(finding, severity=Severity.UNKNOWN, text=text)


def _evidence(snapshot: Snapshot, options: Options) -> Evidence:
    nodes = selection.select_nodes(snapshot, options.nodes)
    has_whole_zones = not (options.nodes.names or options.nodes.aggregates)
    return Evidence(
        snapshot,
        nodes,
        options.is_whole_cloud,
        has_whole_zones,
        options.pools,
        options.headroom,
        options.advice,
    )


def _names(rules: Sequence[Rule], options: Options) -> str:
    if options.rule_ids or len(rules) == 1:
        return wording.some(rule.id for rule in rules)
    return wording.count(len(rules), 'rule')
