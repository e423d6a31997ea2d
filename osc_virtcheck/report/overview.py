"""What is the state of these hosts, over all questions together?"""

import collections
import dataclasses
import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence

from osc_virtcheck import wording
from osc_virtcheck.accel.accelerator import HostVerdict
from osc_virtcheck.audit import audit, engine
from osc_virtcheck.audit.finding import Finding
from osc_virtcheck.capacity import capacity, projects
from osc_virtcheck.capacity.rows import (
    GroupRow,
    NodeRow,
    RowBuilder,
    doubt_remarks,
)
from osc_virtcheck.forecast import forecast
from osc_virtcheck.maintenance import headroom
from osc_virtcheck.maintenance.host_loss import Headroom
from osc_virtcheck.maintenance.patch import hosts as patch
from osc_virtcheck.maintenance.patch.fix import Fix
from osc_virtcheck.model import selection
from osc_virtcheck.model.advice import Advice
from osc_virtcheck.model.answer import Answer, Outcome
from osc_virtcheck.model.base import NotCollected, ReadError, Unknown, known
from osc_virtcheck.model.fetch import CloudList, Fetch
from osc_virtcheck.model.groups import Group
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.providers import NO_PROVIDER
from osc_virtcheck.model.snapshot import Part, Snapshot
from osc_virtcheck.scheduler import host_state
from osc_virtcheck.scheduler.fit import fit
from osc_virtcheck.scheduler.fit.counting import Fit
from osc_virtcheck.scheduler.request.request_spec import RequestSpec
from osc_virtcheck.scheduler.site import Scheduler


@dataclasses.dataclass(frozen=True)
class Options(audit.Options):
    with_flavors: bool = True
    with_projects: bool = False
    # Earlier facts, for a forecast.
    history: Iterable[Snapshot] | None = None
    # ``answer`` sets this, so that the audit does not compute it again.
    headroom: Sequence[Headroom] = ()


@dataclasses.dataclass(frozen=True)
class Zone:
    group: Group
    capacity: Sequence[GroupRow]
    # By flavor name.
    fits: Mapping[str, Fit]
    headroom: Headroom
    # Empty if there is no history.
    forecast: Sequence[forecast.Row]


@dataclasses.dataclass(frozen=True)
class Overview:
    snapshot: Snapshot
    # By host ID, in the order of the hosts.
    verdicts: Mapping[str, HostVerdict]
    capacity: Mapping[str, Sequence[NodeRow]]
    zones: Sequence[Zone]
    # For all zones together.
    total: Sequence[GroupRow]
    fits: Mapping[str, Fit]
    projects: Sequence[projects.Row]
    # Including the passes.
    findings: Sequence[Finding]
    rule_ids: Sequence[str]
    # The rules that need probes, if there are none.
    skipped_rule_ids: Sequence[str]
    # The rules that need a fact which the facts file does not hold.
    rule_ids_without_facts: Sequence[str]
    errors: Sequence[ReadError]
    advice: Advice

    @functools.cached_property
    def patches(self) -> Mapping[str, patch.HostPatch]:
        """By the ID of each host whose probe looked at what is installed."""
        found = (
            patch.judge(self.snapshot, verdict.node, Fix())
            for verdict in self.verdicts.values()
        )
        return {
            host.node.id: host
            for host in found
            if not isinstance(host.kernels, NotCollected)
        }

    @property
    def unchecked(self) -> list[str]:
        """The rules that could not be checked, by ID."""
        rule_ids = (
            finding.rule_id
            for finding in self.findings
            if engine.outcome([finding], fail_on=None) is Outcome.UNSETTLED
            and not (finding.node and self._has_no_evidence(finding.node))
        )
        return list(dict.fromkeys([*rule_ids, *self.rule_ids_without_facts]))

    def _has_no_evidence(self, node: ComputeNode) -> bool:
        """A missing provider is a finding, and leaves no traits to read."""
        return self.snapshot.root_traits(node) == NO_PROVIDER and isinstance(
            self.verdicts[node.id].probe, NotCollected
        )

    @property
    def unsettled_zones(self) -> list[str]:
        """The zones that may or may not survive the loss of a host."""
        return [
            zone.group.name or 'no known zone'
            for zone in self.zones
            if zone.headroom.has_hypervisors and zone.headroom.survives is None
        ]

    @property
    def is_complete(self) -> bool:
        """Whether the facts are recent and whole, and settle everything.

        Rules that need a probe count only if the hosts were probed.
        """
        return not (
            self.snapshot.is_too_old
            or self.errors
            or self.unchecked
            or self.unsettled_zones
        )


def read(fetch: Fetch, options: Options) -> None:
    headroom.read(fetch, headroom.Options(options.nodes, pools=options.pools))
    host_state.read(
        fetch,
        options.nodes,
        options.pools,
        *([CloudList.FLAVORS] if options.with_flavors else []),
        parts=Part.ALLOCATIONS,
        observed=True,
    )
    Scheduler(fetch.snapshot).read_all_aggregates(fetch)
    audit.read(fetch, options)
    if options.with_projects:
        projects.read(fetch, capacity.Options(options.nodes))


def answer(snapshot: Snapshot, options: Options) -> Answer[Overview]:
    """Answer as much as can be. Only the list of nodes has to be there."""
    nodes = selection.select_nodes(snapshot, options.nodes)
    total, zones = Group(None, nodes), headroom.zones_of(snapshot, nodes)
    states = host_state.build_states(
        snapshot, nodes, options.pools, options.advice
    )
    verdicts = {key: state.verdict for key, state in states.items()}
    trees = {key: state.tree for key, state in states.items()}
    builder = RowBuilder(snapshot, trees, verdicts)

    result: Answer[Overview] = Answer(snapshot, ())
    specs = _specs(snapshot, result) if options.with_flavors else []
    result.errors += headroom.errors(snapshot, nodes)
    result.errors += _without_zone(snapshot, nodes)
    by_project = []
    if options.with_projects:
        found = projects.answer(snapshot, capacity.Options(options.nodes))
        by_project = found.rows
        result.errors += found.errors

    fits: dict[int, dict[str, Fit]] = collections.defaultdict(dict)
    for row in fit.count_by_group(snapshot, specs, [total, *zones], states):
        fits[id(row.group)][row.fit.spec.flavor.name] = row.fit
    headrooms = headroom.judge_groups(snapshot, zones, states)
    trends = _forecast(snapshot, builder, options)
    ran = audit.run(snapshot, dataclasses.replace(options, headroom=headrooms))
    overview = Overview(
        snapshot,
        verdicts,
        {node.id: list(builder.node_rows(node)) for node in nodes},
        [
            Zone(
                zone,
                list(builder.group_rows(zone)),
                fits[id(zone)],
                its_headroom,
                list(trends.group_rows(zone)) if trends else [],
            )
            for zone, its_headroom in zip(zones, headrooms, strict=True)
        ],
        list(builder.group_rows(total)),
        fits[id(total)],
        by_project,
        ran.findings,
        [rule.id for rule in ran.rules],
        [rule.id for rule in options.skipped],
        [rule.id for rule in ran.without_facts],
        [error for error in result.errors if not error.is_expected],
        options.advice,
    )
    result.rows.append(overview)
    result.remarks += doubt_remarks(overview.total)
    if not overview.is_complete:
        result.outcomes.add(Outcome.UNSETTLED)
    # A read error says more than these do.
    if result.is_complete:
        result.remarks += _remarks(overview)
    return result


def _remarks(overview: Overview) -> Iterator[str]:
    advice = overview.advice
    if rule_ids := overview.unchecked:
        line = advice.command('audit', *(f'--rule={r}' for r in rule_ids))
        yield f'Cannot check {wording.some(rule_ids)}. To see why: {line}'
    if zones := overview.unsettled_zones:
        yield (
            f'Cannot tell whether {wording.some(zones)} can lose a host. '
            f'To see why: {advice.command("headroom", "--long")}'
        )


def _specs(snapshot: Snapshot, result: Answer[Overview]) -> list[RequestSpec]:
    if isinstance(snapshot.flavors, Unknown):
        result.errors.append(ReadError('Flavors', snapshot.flavors.reason))
        return []
    specs = [RequestSpec(f) for f in selection.find_flavors(snapshot, ())]
    result.errors += fit.errors(snapshot, specs, of_all=True)
    return specs


def _without_zone(
    snapshot: Snapshot, nodes: Iterable[ComputeNode]
) -> Iterator[ReadError]:
    zones = known(snapshot.zones)
    for node in nodes:
        if zones is not None and node.service_host not in zones:
            yield ReadError(
                node.hypervisor_hostname, 'Nova lists no zone for its service'
            )


def _forecast(
    snapshot: Snapshot, builder: RowBuilder, options: Options
) -> forecast.Forecast | None:
    if options.history is None and not known(snapshot.deleted_servers):
        return None
    asked = forecast.Options(
        options.nodes, pools=options.pools, history=options.history
    )
    return forecast.Forecast(snapshot, builder, asked)
