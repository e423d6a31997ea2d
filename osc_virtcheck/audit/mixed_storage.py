"""The rule on migrations between hosts whose storage differs."""

import collections
import contextlib
import dataclasses
import functools
import itertools
import shlex
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import msgspec

from osc_virtcheck import wording
from osc_virtcheck.accel import remedies
from osc_virtcheck.audit.evidence import Evidence
from osc_virtcheck.audit.finding import Finding, Severity, or_passed
from osc_virtcheck.audit.pools import check_declarations
from osc_virtcheck.audit.rule import Inconclusive, Reads, cloud_rule, given
from osc_virtcheck.capacity.storage.record import (
    HOW_TO_SETTLE,
    Backend,
    Storage,
)
from osc_virtcheck.maintenance.hosts import Hosts
from osc_virtcheck.model import selection
from osc_virtcheck.model.base import items
from osc_virtcheck.model.fetch import CloudList, Fetch
from osc_virtcheck.scheduler import host_state
from osc_virtcheck.scheduler.filters import chain
from osc_virtcheck.scheduler.filters.chain import FilterChain
from osc_virtcheck.scheduler.filters.filters import Test
from osc_virtcheck.scheduler.host_state import HostState
from osc_virtcheck.scheduler.move import guests
from osc_virtcheck.scheduler.request import request_spec
from osc_virtcheck.scheduler.request.request_spec import RequestSpec
from osc_virtcheck.scheduler.site import Scheduler

# With more hosts than this to disable, that is no remedy.
_MOST_TO_DISABLE = 10

_LASTING_REMEDY = (
    'To keep the hosts apart, give each storage a trait that its flavors '
    'require.'
)


class _Targets(NamedTuple):
    """The hosts that a request can get, once they have room."""

    certain: Hosts
    # With those that a filter or a zone pin may exclude, unseen in the facts.
    possible: Hosts


@dataclasses.dataclass
class _Risk:
    """Servers on one storage, and where a migration would lose their disks."""

    servers: int = 0
    sources: set[HostState] = dataclasses.field(default_factory=set)
    # Many servers share each of these sets.
    targets: set[Hosts] = dataclasses.field(default_factory=set)


class _Choices:
    """What the scheduler can choose. Equal requests are worked out once."""

    def __init__(
        self, scheduler: Scheduler, states: Sequence[HostState]
    ) -> None:
        self.scheduler, self._hosts = scheduler, Hosts(states)
        self._targets: dict[bytes, _Targets] = {}
        # Hosts caches its results by function, so these are made only once.
        self._disk_test = functools.cache(self._new_disk_test)
        self._has_class = functools.cache(
            lambda name: lambda state: state.tree.resources_of_class(name)
        )

    def targets(self, spec: RequestSpec) -> _Targets:
        spec = self.scheduler.simplified(spec)
        if (key := msgspec.json.encode(spec)) not in self._targets:
            self._targets[key] = self._find_targets(spec)
        return self._targets[key]

    def harmful(
        self, source: HostState, spec: RequestSpec
    ) -> tuple[Severity, Hosts]:
        """Return the worst severity of a move, and the targets with it."""
        severity, found = self.harmful_among(source, self.targets(spec))
        # A host whose storage is not known is in doubt even with itself.
        is_harmful = found.has_other_than(source)
        return (severity if is_harmful else Severity.PASS), found

    def harmful_among(
        self, source: HostState, targets: _Targets
    ) -> tuple[Severity, Hosts]:
        storage = source.tree.storage
        cell = self.scheduler.cell_of(source.node)
        for severity, hosts, keeps in (
            (Severity.FAIL, targets.certain, False),
            (Severity.WARN, targets.possible, False),
            (Severity.UNKNOWN, targets.possible, None),
        ):
            if found := hosts.where(self._disk_test(storage, cell, keeps)):
                return severity, found
        return Severity.PASS, found

    def _new_disk_test(
        self, storage: Storage, cell: int | None, keeps: bool | None
    ) -> Test:
        """Return a test for the hosts of a cell with this answer on disks."""
        return lambda state: (
            storage.keeps_disks_on(state.tree.storage) is keeps
            and len({cell, self.scheduler.cell_of(state.node)} - {None}) < 2
        )

    def _find_targets(self, spec: RequestSpec) -> _Targets:
        found = chain.build_chain(spec, self.scheduler)
        if found is None:
            in_service = Hosts(s for s in self._hosts if s.node.in_service)
            return _Targets(Hosts(()), in_service)
        if not isinstance(found, FilterChain):
            return _Targets(Hosts(()), Hosts(()))
        certain = possible = self._hosts
        for test in found.filters:
            if not test.slots:
                certain = certain.where(test.passes)
                if test.is_certain:
                    possible = possible.split(test)[0]
        for has_class in map(self._has_class, found.request.totals):
            certain = certain.where(has_class)
            possible = possible.where(has_class)
        return _Targets(certain, possible)


def _states(evidence: Evidence) -> list[HostState]:
    check_declarations(evidence)
    nodes = [node for node in evidence.nodes if node.is_qemu]
    found = host_state.build_states(evidence.snapshot, nodes, evidence.pools)
    # One with no provider has no guests, and gets none.
    return [s for s in found.values() if s.tree.providers or s.tree.failure]


def _is_uniform(states: Iterable[HostState]) -> bool:
    counts = collections.Counter(state.tree.storage for state in states)
    pairs = (
        *itertools.combinations(counts, 2),
        *((each, each) for each in counts if counts[each] > 1),
    )
    return all(one.keeps_disks_on(other) for one, other in pairs)


def _read(fetch: Fetch, evidence: Evidence) -> None:
    with contextlib.suppress(Inconclusive):
        check_declarations(evidence)
        if not evidence.has_whole_zones:
            return
        fetch.probes(evidence.nodes)
        host_state.read(fetch, evidence.selector, evidence.pools)
        if _is_uniform(states := _states(evidence.updated(fetch))):
            return
        fetch.lists(CloudList.FLAVORS, CloudList.VOCABULARY)
        fetch.cells()
        Scheduler(fetch.snapshot).read_all_aggregates(fetch)
        if _depends_on_zone_pins(evidence.updated(fetch), states):
            fetch.zone_pins()


def _depends_on_zone_pins(
    evidence: Evidence, states: Sequence[HostState]
) -> bool:
    """Tell whether pins can change the worst severity, as reading is slow."""
    choices = _Choices(Scheduler(evidence.snapshot), states)

    def worst(*, is_pinned: bool) -> Severity:
        found = Severity.PASS
        for source, spec in _with_local_disks(evidence, states):
            zone = (
                choices.scheduler.zone_of(source.node) if is_pinned else None
            )
            spec = msgspec.structs.replace(spec, zone=zone, is_pinned=True)
            severity, _ = choices.harmful(source, spec)
            found = min(found, severity, key=lambda each: each.rank)
            if found is Severity.FAIL:
                break
        return found

    if (with_pins := worst(is_pinned=True)) is Severity.FAIL:
        return False
    return with_pins is not worst(is_pinned=False)


@cloud_rule(
    'mixed-storage',
    Reads(
        [CloudList.SERVICES, CloudList.AGGREGATES], servers=True, more=_read
    ),
)
def mixed_storage(evidence: Evidence) -> list[Finding]:
    """The scheduler cannot send a server to a host with other storage.

    Nova accepts a migration or a resize between Ceph and files, or between two
    pools. The server then ends in ERROR, or runs on a new disk from its image.
    Cells keep hosts apart, and so do the traits and aggregates that a server's
    own request names. A zone holds only the servers that were booted into it
    by name. The rule needs an audit of whole zones.

    :fail: A server has a disk that is no volume, and the scheduler can choose
        a host that would lose it.
    :warn: The same, unless a zone pin or a filter that the facts do not show
        prevents it. Or it can choose between Ceph and storage that is not
        known. Or no server is at risk yet, but a flavor can land on two kinds
        of storage in one zone.
    """
    if not evidence.has_whole_zones:
        return [
            Finding.not_applicable("Only some of a zone's hosts are audited.")
        ]
    states, findings = _states(evidence), []
    if not _is_uniform(states):
        given(evidence.snapshot.servers)
        choices = _Choices(Scheduler(evidence.snapshot), states)
        findings = _check_servers(evidence, states, choices)
        findings = findings or list(_check_flavors(evidence, choices))
    return or_passed(
        findings, 'No migration among these hosts can lose a disk.'
    )


def _with_local_disks(
    evidence: Evidence, states: Sequence[HostState]
) -> Iterator[tuple[HostState, RequestSpec]]:
    """Yield the host and the request of each server with such a disk."""
    for guest in guests.on_hosts(evidence.snapshot, states):
        spec = request_spec.from_server(guest.server)
        if spec and guest.has_local_disk:
            yield guest.source, msgspec.structs.replace(spec, is_built=True)


def _check_servers(
    evidence: Evidence, states: Sequence[HostState], choices: _Choices
) -> list[Finding]:
    risks: dict[tuple[Severity, str], _Risk] = collections.defaultdict(_Risk)
    for source, spec in _with_local_disks(evidence, states):
        severity, harmful = choices.harmful(source, spec)
        if severity is not Severity.PASS:
            is_known = severity is not Severity.UNKNOWN
            name = _describe(source.tree.storage) if is_known else ''
            risk = risks[severity, name]
            risk.servers += 1
            risk.sources.add(source)
            risk.targets.add(harmful)
    doubt = risks.pop((Severity.UNKNOWN, ''), None)
    findings = [
        _report_risk(evidence, *key, risk) for key, risk in risks.items()
    ]
    return [*findings, _report_doubt(doubt)] if doubt else findings


def _report_doubt(risk: _Risk) -> Finding:
    hosts = risk.sources.union(*risk.targets)
    unsure = [s for s in hosts if not s.tree.storage.is_known] or hosts
    names = wording.some(_names(unsure))
    if not any(s.tree.storage.backend is Backend.RBD for s in hosts):
        return Finding.unknown(
            f'the storage of {names} may differ from that of other hosts; '
            f'{HOW_TO_SETTLE}'
        )
    return Finding(
        Severity.WARN,
        f'Some hosts use Ceph, and the storage of {names} is not known. A '
        f'migration could lose the disks of '
        f'{wording.count(risk.servers, "server")}.',
        f'To find out, {HOW_TO_SETTLE}.',
        topic='not known',
    )


def _report_risk(
    evidence: Evidence, severity: Severity, storage: str, risk: _Risk
) -> Finding:
    sources = _names(risk.sources)
    targets = _names(frozenset().union(*risk.targets))
    can, unless = 'can', ''
    if severity is not Severity.FAIL:
        can = 'may be able to'
        unless = ' A zone pin or a filter that was not checked may prevent it.'
    steps = [
        'Move them only to a named host, with the commands of a drain plan: '
        + evidence.advice.command('drain plan', sources[0])
    ]
    if len(targets) <= _MOST_TO_DISABLE:
        steps.append(
            'To stop the scheduler for now: for host in '
            f'{shlex.join(targets)}; do openstack compute service set '
            '--disable $host nova-compute; done'
        )
    return Finding(
        severity,
        f'The scheduler {can} send {wording.count(risk.servers, "server")} '
        f'with disks in {storage} to {wording.some(targets)}, where those '
        f'disks would be lost.{unless}',
        remedies.in_order(*steps, _LASTING_REMEDY),
        topic=f'{storage}, {severity.value}',
    )


def _check_flavors(evidence: Evidence, choices: _Choices) -> Iterator[Finding]:
    """Yield the zones in which a new server would be at risk."""
    zones = given(evidence.snapshot.zones)
    flavors = collections.defaultdict(list)
    for flavor in items(evidence.snapshot.flavors):
        by_zone = collections.defaultdict(set)
        for state in choices.targets(RequestSpec(flavor)).certain:
            by_zone[zones.get(state.node.service_host)].add(state)
        for zone, states in by_zone.items():
            targets = _Targets(Hosts(states), Hosts(()))
            if any(
                choices.harmful_among(state, targets)[0] is Severity.FAIL
                for state in states
            ):
                flavors[zone].append(flavor.name)
    for zone, names in flavors.items():
        yield Finding(
            Severity.WARN,
            f'In zone {zone}, servers of {wording.some(sorted(names))} can '
            'land on hosts whose storage differs. A migration between those '
            'would lose their disks.',
            _LASTING_REMEDY,
            topic=zone,
        )


def _describe(storage: Storage) -> str:
    if storage.uses_files:
        return 'files'
    if storage.pool:
        return f'the pool {storage.pool}'
    return 'LVM' if storage.is_local else 'Ceph'


def _names(states: Collection[HostState]) -> list[str]:
    hosts = {state.node.service_host for state in states}
    return sorted(hosts, key=selection.natural)
