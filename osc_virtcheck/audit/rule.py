"""What a rule is, what it may read, and the three ways to write one."""

import collections
import dataclasses
import enum
import functools
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

from osc_virtcheck.accel import remedies, service
from osc_virtcheck.accel.accelerator import HostVerdict
from osc_virtcheck.audit.allocation_rule import Inquiry, Unpaired
from osc_virtcheck.audit.finding import (
    Finding,
    Severity,
    not_applicable,
    unknown,
)
from osc_virtcheck.model.base import (
    NOT_ASKED,
    Fact,
    Failure,
    NotCollected,
    Unknown,
    known,
)
from osc_virtcheck.model.deployment import NovaConfig, Setting
from osc_virtcheck.model.libvirt import Domain, LibvirtDown
from osc_virtcheck.model.machine import Machine
from osc_virtcheck.model.nodes import Aggregate, Host
from osc_virtcheck.model.probe import Probe
from osc_virtcheck.model.providers import Provider, Tree
from osc_virtcheck.model.reader import Microversion
from osc_virtcheck.model.servers import DiskFormat, Server

_T = TypeVar('_T')
# An architecture and a vendor.
_CpuKind = tuple[str | None, str | None]


class Need(enum.Flag):
    """What has to be read for a rule. The hypervisors always are."""

    NOTHING = 0
    # Each host's accelerator, which is observed if there are probes.
    VERDICTS = enum.auto()
    # Without probes the rule is skipped.
    PROBES = enum.auto()
    # The servers of hosts with disks in Ceph, and their images' formats.
    CEPH_IMAGES = enum.auto()
    # The capacity and use of the hosts' providers, and of pools.
    USAGES = enum.auto()
    # Which hypervisors and providers lack each other.
    PAIRINGS = enum.auto()
    # Allocations, the IDs of servers, migrations, and a look at each suspect.
    CONSUMERS = enum.auto()
    # Each host's availability zone.
    ZONES = enum.auto()
    # The host aggregates, if the hosts have several CPU models.
    AGGREGATES = enum.auto()


# The needs that a local probe can meet.
WITHOUT_A_CLOUD = Need.VERDICTS | Need.PROBES | Need.AGGREGATES


@dataclasses.dataclass(frozen=True)
class Evidence:
    """What the rules read. A part that none of them needs stays empty."""

    hosts: Sequence[Host]
    # Whether those are all that the cloud has.
    is_whole_cloud: bool = False
    # By host ID.
    verdicts: Mapping[str, HostVerdict] = dataclasses.field(
        default_factory=dict
    )
    # By service host.
    ceph_servers: Fact[Mapping[str, Sequence[Server]]] = NOT_ASKED
    # By image ID.
    disk_formats: Mapping[str, Fact[DiskFormat]] = dataclasses.field(
        default_factory=dict
    )
    # By host ID.
    trees: Mapping[str, Fact[Tree]] = dataclasses.field(default_factory=dict)
    pools: Fact[Sequence[Provider]] = ()
    unpaired: Unpaired = dataclasses.field(default_factory=Unpaired)
    inquiry: Fact[Inquiry] = NOT_ASKED
    # By service host.
    zones: Fact[Mapping[str, str]] = NOT_ASKED
    aggregates: Fact[Sequence[Aggregate]] = ()
    # The compute API's. None with a local probe.
    newest_microversion: Microversion | None = None

    @functools.cached_property
    def services_without_nodes(self) -> Sequence[str]:
        """The service hosts of which Nova lists no hypervisor."""
        services = {each.host for each in known(self.unpaired.services) or ()}
        return sorted(services - {host.service_host for host in self.hosts})

    @functools.cached_property
    def cpu_models(self) -> Mapping[_CpuKind, Mapping[str, set[str]]]:
        """The service hosts that have each CPU model."""
        models: dict[_CpuKind, dict[str, set[str]]] = {}
        for host in self.hosts:
            if host.cpu and host.cpu.model:
                key = host.cpu.architecture, host.cpu.vendor
                alike = models.setdefault(key, collections.defaultdict(set))
                alike[host.cpu.model].add(host.service_host)
        return models


class Inconclusive(Exception):
    """Ends a check with a last finding, since it has nothing to go on."""

    def __init__(self, finding: Finding) -> None:
        self.finding = finding


def given(fact: Fact[_T]) -> _T:
    """Return a fact's value, or end the check as ``unknown``."""
    if isinstance(fact, Unknown):
        raise Inconclusive(unknown(fact.reason))
    return fact


@dataclasses.dataclass(frozen=True)
class Subject:
    """One host under audit. Reading a part that is missing ends the check."""

    verdict: HostVerdict
    evidence: Evidence

    @property
    def probe(self) -> Probe:
        return given(self.verdict.probe)

    @property
    def machine(self) -> Machine:
        return given(self.probe.machine)

    @property
    def config(self) -> NovaConfig:
        if service.is_absent(self.probe):
            raise Inconclusive(not_applicable('Nova is not installed.'))
        return given(self.probe.config)

    def value(self, setting: Setting[_T]) -> _T:
        """Return an option's value. A malformed one fails the check."""
        if not isinstance(setting.value, Failure):
            return given(setting.value)
        name = remedies.option(setting)
        raise Inconclusive(
            Finding(
                Severity.FAIL,
                f'{name} has a malformed value, which Nova refuses. A '
                'comment on its line, or an indented line below it, is part '
                'of the value.',
                remedies.edit(self.probe, setting, f'Correct {name}'),
            )
        )

    @property
    def virt_types(self) -> set[str]:
        """The virt_type in force and the one on disk, as far as known."""
        on_disk = service.virt_type_on_disk(self.probe)
        if service.is_absent(self.probe):
            on_disk = 'kvm'
        return {name for name in (self.verdict.virt_type, on_disk) if name}

    def domains(self) -> Iterator[Domain]:
        """Yield the domains, and then end the check if some went unread."""
        listing = given(self.probe.domains)
        yield from listing.items
        if listing.gaps:
            raise Inconclusive(unknown(listing.gaps[0].reason))


Check = Callable[[_T], Iterable[Finding]]


@dataclasses.dataclass(frozen=True)
class Rule:
    """``id`` ends up in scripts and alerts, so it never changes meaning."""

    id: str
    needs: Need
    # In reStructuredText, with a summary as its first line.
    description: str
    check: Check[Evidence]

    def findings(self, evidence: Evidence) -> list[Finding]:
        return [
            dataclasses.replace(finding, rule_id=self.id)
            for finding in _until_inconclusive(self.check, evidence)
        ]


def cloud_rule(
    rule_id: str, needs: Need = Need.NOTHING
) -> Callable[[Check[Evidence]], Rule]:
    """Make a rule of a check that sees all the evidence at once."""
    return lambda check: Rule(rule_id, needs, _description(check), check)


def host_rule(
    rule_id: str, needs: Need = Need.NOTHING
) -> Callable[[Check[Subject]], Rule]:
    """Make a rule of a check that sees one host at a time."""

    def make(check: Check[Subject]) -> Rule:
        def each_host(evidence: Evidence) -> Iterator[Finding]:
            for verdict in evidence.verdicts.values():
                # A host that does not use libvirt is never probed.
                if Need.PROBES in needs and isinstance(
                    verdict.probe, NotCollected
                ):
                    continue
                subject = Subject(verdict, evidence)
                for finding in _until_inconclusive(check, subject):
                    yield _on_host(finding, verdict)

        return Rule(
            rule_id, needs | Need.VERDICTS, _description(check), each_host
        )

    return make


def probe_rule(
    rule_id: str, needs: Need = Need.NOTHING
) -> Callable[[Check[Subject]], Rule]:
    """Make a rule of a check that sees one probed host at a time."""
    return host_rule(rule_id, needs | Need.PROBES)


def _description(check: Check[_T]) -> str:
    return inspect.getdoc(check) or ''


def _until_inconclusive(check: Check[_T], subject: _T) -> Iterator[Finding]:
    try:
        yield from check(subject)
    except Inconclusive as end:
        yield end.finding


def _on_host(finding: Finding, verdict: HostVerdict) -> Finding:
    probe = known(verdict.probe)
    libvirt = probe.libvirt if probe else None
    if isinstance(libvirt, LibvirtDown) and finding == unknown(libvirt.reason):
        finding = dataclasses.replace(finding, follows=('libvirt',))
    return dataclasses.replace(finding, host=verdict.host)
