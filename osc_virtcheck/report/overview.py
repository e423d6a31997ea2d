"""How do these hosts stand, all questions taken together?"""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence

from osc_virtcheck.accel import hosts
from osc_virtcheck.accel.accelerator import HostVerdict
from osc_virtcheck.audit import audit, engine
from osc_virtcheck.audit.finding import Finding
from osc_virtcheck.audit.rule import Rule
from osc_virtcheck.capacity import projects
from osc_virtcheck.capacity.rows import GroupRow, NodeRow, Rows
from osc_virtcheck.forecast import forecast
from osc_virtcheck.maintenance import headroom
from osc_virtcheck.maintenance.host_loss import Headroom, HostLosses
from osc_virtcheck.model import groups, selection
from osc_virtcheck.model.answer import Answer, Outcome
from osc_virtcheck.model.base import NotCollected, ReadError, Unknown, known
from osc_virtcheck.model.groups import Group
from osc_virtcheck.model.needs import Needs, Read
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.providers import NO_PROVIDER
from osc_virtcheck.model.snapshot import Need, Snapshot
from osc_virtcheck.scheduler import fit, host_state
from osc_virtcheck.scheduler.counting import Fit
from osc_virtcheck.scheduler.request_spec import RequestSpec
from osc_virtcheck.scheduler.site import Scheduler


@dataclasses.dataclass(frozen=True)
class Options(audit.Options):
    with_flavors: bool = True
    with_projects: bool = False
    # Earlier facts, for a forecast.
    history: Iterable[Snapshot] | None = None

    def needs_reads_of(self, rule: Rule) -> bool:
        """Its sums and counts would be too low."""
        return True


@dataclasses.dataclass(frozen=True)
class Zone:
    group: Group
    capacity: Sequence[GroupRow]
    # By flavor name.
    fits: Mapping[str, Fit]
    headroom: Headroom
    # Empty unless a history is at hand.
    forecast: Sequence[forecast.Row]


@dataclasses.dataclass(frozen=True)
class Overview:
    snapshot: Snapshot
    # By host ID, in the order of the hosts.
    verdicts: Mapping[str, HostVerdict]
    capacity: Mapping[str, Sequence[NodeRow]]
    zones: Sequence[Zone]
    # Of all zones together.
    total: Sequence[GroupRow]
    fits: Mapping[str, Fit]
    projects: Sequence[projects.Row]
    # All of them, passes too.
    findings: Sequence[Finding]
    # Those that can make it incomplete.
    counted: Sequence[Finding]
    rule_ids: Sequence[str]
    skipped_rule_ids: Sequence[str]
    errors: Sequence[ReadError]

    @property
    def unchecked(self) -> list[str]:
        """The rules that could not be checked, by ID."""
        rule_ids = (
            finding.rule_id
            for finding in self.counted
            if engine.outcome([finding], fail_on=None) is Outcome.UNSETTLED
            and not (finding.node and self._has_no_evidence(finding.node))
        )
        return list(dict.fromkeys(rule_ids))

    def _has_no_evidence(self, node: ComputeNode) -> bool:
        """A missing provider is a finding, and leaves no traits to read."""
        return self.snapshot.root_traits(node) == NO_PROVIDER and isinstance(
            self.verdicts[node.id].probe, NotCollected
        )

    @property
    def is_complete(self) -> bool:
        """Whether all was read, and every rule could be checked."""
        return not (self.errors or self.unchecked)


def _read(snapshot: Snapshot, options: Options) -> Iterator[Needs]:
    facts = (
        host_state.FACTS
        | hosts.OBSERVED
        | Need.ALLOCATIONS
        | Need.SERVICES
        | (Need.FLAVORS if options.with_flavors else Need.NOTHING)
        | Need.VOCABULARY
        | Need.SERVER_GROUPS
    )
    yield Needs(facts, options.nodes, pools=options.pools)


def _read_servers(snapshot: Snapshot, options: Options) -> Iterator[Needs]:
    nodes = selection.select_nodes(snapshot, options.nodes)
    states = host_state.of_nodes(snapshot, nodes, options.pools)
    scheduler = Scheduler(snapshot)
    return headroom.servers_to_read(
        HostLosses(zone, states, scheduler)
        for zone in _zones(snapshot, options)
    )


def _for_projects(read: Read[projects.Options]) -> Read[Options]:
    return lambda snapshot, options: (
        read(snapshot, projects.Options(options.nodes))
        if options.with_projects
        else ()
    )


READS: Sequence[Read[Options]] = (
    _read,
    headroom.read_aggregates,
    _read_servers,
    *audit.READS,
    *map(_for_projects, projects.READS),
)


def answer(snapshot: Snapshot, options: Options) -> Answer[Overview]:
    """Answer as much as can be. Only the list of nodes has to be there."""
    nodes = selection.select_nodes(snapshot, options.nodes)
    zones = _zones(snapshot, options)
    states = host_state.of_nodes(snapshot, nodes, options.pools)
    verdicts = {key: state.verdict for key, state in states.items()}
    capacity = Rows(
        snapshot, {key: s.tree for key, s in states.items()}, verdicts
    )
    result: Answer[Overview] = Answer(snapshot, ())
    specs = _specs(snapshot, result) if options.with_flavors else []
    result.errors += headroom.errors(snapshot, nodes)
    result.errors += (
        ReadError(
            node.hypervisor_hostname, 'Nova lists no zone for its service'
        )
        for zone in zones
        for node in zone.nodes
        if zone.name is None and known(snapshot.zones) is not None
    )

    total, scheduler = Group(None, nodes), Scheduler(snapshot)
    fits: dict[int, dict[str, Fit]] = {
        id(group): {} for group in (total, *zones)
    }
    for row in fit.of_groups(snapshot, specs, [total, *zones], states):
        fits[id(row.group)][row.fit.spec.flavor.name] = row.fit
    by_project = []
    if options.with_projects:
        found = projects.answer(snapshot, projects.Options(options.nodes))
        by_project, result.errors = found.rows, result.errors + found.errors
    ahead, ran = (
        _forecast(snapshot, zones, options),
        audit.run(snapshot, options),
    )
    overview = Overview(
        snapshot,
        verdicts,
        {node.id: list(capacity.of_node(node)) for node in nodes},
        [
            Zone(
                zone,
                list(capacity.of_group(zone)),
                fits[id(zone)],
                HostLosses(zone, states, scheduler).headroom(),
                [row for row in ahead if row.now.group == zone.name],
            )
            for zone in zones
        ],
        list(capacity.of_group(total)),
        fits[id(total)],
        by_project,
        ran.findings,
        ran.counted,
        [rule.id for rule in ran.rules],
        [rule.id for rule in options.skipped],
        [error for error in result.errors if not error.is_expected],
    )
    result.rows.append(overview)
    if overview.unchecked and result.is_complete:
        result.remarks.append(
            "Some rules could not be checked; 'hypervisor audit' says why"
        )
        result.outcomes.add(Outcome.UNSETTLED)
    return result


def _specs(snapshot: Snapshot, result: Answer[Overview]) -> list[RequestSpec]:
    if isinstance(snapshot.flavors, Unknown):
        result.errors.append(ReadError('Flavors', snapshot.flavors.reason))
        return []
    specs = [RequestSpec(f) for f in selection.find_flavors(snapshot, ())]
    result.errors += fit.errors(snapshot, specs, of_all=True)
    return specs


def _forecast(
    snapshot: Snapshot, zones: Sequence[Group], options: Options
) -> list[forecast.Row]:
    if options.history is None and not known(snapshot.deleted_servers):
        return []
    asked = forecast.Options(
        options.nodes, pools=options.pools, history=options.history
    )
    return list(forecast.of_groups(snapshot, zones, asked))


def _zones(snapshot: Snapshot, options: Options) -> list[Group]:
    nodes = selection.select_nodes(snapshot, options.nodes)
    mark = functools.partial(
        dataclasses.replace,
        unreadable=snapshot.unreadable_nodes,
        is_by_zone=True,
    )
    return [
        mark(zone)
        for zone in groups.by_zone(nodes, known(snapshot.zones) or {})
    ]
