"""What a rule is, what it needs, and the three ways to write one."""

import dataclasses
import inspect
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import TypeVar

from osc_virtcheck.accel import remedies, service
from osc_virtcheck.accel.accelerator import HostVerdict
from osc_virtcheck.audit.evidence import Evidence
from osc_virtcheck.audit.finding import Finding, Severity
from osc_virtcheck.model.base import (
    Fact,
    Failure,
    NotCollected,
    Unknown,
    known,
)
from osc_virtcheck.model.deployment import NovaConfig, Setting
from osc_virtcheck.model.fetch import CloudList, Fetch
from osc_virtcheck.model.libvirt import Domain, LibvirtDown
from osc_virtcheck.model.machine import Machine
from osc_virtcheck.model.probe import Probe
from osc_virtcheck.model.snapshot import Part

_T = TypeVar('_T')


class Inconclusive(Exception):
    """Ends a check early, with one last finding."""

    def __init__(self, finding: Finding) -> None:
        self.finding = finding


def given(fact: Fact[_T]) -> _T:
    """Return a fact's value, or end the check as ``unknown``."""
    if isinstance(fact, Unknown):
        raise Inconclusive(Finding.unknown(fact))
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
            raise Inconclusive(
                Finding.not_applicable('Nova is not installed.')
            )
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
                self.edit(setting, f'Correct {name}'),
            )
        )

    def edit(self, setting: Setting[_T], change: str) -> str:
        """Complete a remedy with the place in which to change an option."""
        return remedies.edit(self.probe, setting, change)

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
        if listing.errors:
            raise Inconclusive(Finding.unknown(listing.errors[0].reason))


# A check returns its one finding, or returns or yields several.
Check = Callable[[_T], Finding | Iterable[Finding]]


@dataclasses.dataclass(frozen=True)
class Reads:
    """The facts that a rule uses, besides the hypervisors under audit."""

    lists: Collection[CloudList] = ()
    # Of each hypervisor's resource providers.
    parts: Part = Part.NOTHING
    probes: bool = False
    # The servers on those hypervisors. For many, the cache is used.
    servers: bool = False
    # Asks for facts that depend on those above.
    more: Callable[[Fetch, Evidence], None] | None = None
    # Names the consumers that need a second read, after all other reads.
    suspects: Callable[[Evidence], Iterable[str]] | None = None


_NO_READS = Reads()


@dataclasses.dataclass(frozen=True)
class Rule:
    """``id`` ends up in scripts and alerts, so it never changes meaning."""

    id: str
    reads: Reads
    # In reStructuredText, with a summary as its first line.
    description: str
    check: Check[Evidence]

    def findings(self, evidence: Evidence) -> list[Finding]:
        return [
            dataclasses.replace(finding, rule_id=self.id)
            for finding in _until_inconclusive(self.check, evidence)
        ]


def cloud_rule(
    rule_id: str, reads: Reads = _NO_READS
) -> Callable[[Check[Evidence]], Rule]:
    """Make a rule of a check that sees all the evidence at once."""
    return lambda check: Rule(
        rule_id, reads, inspect.getdoc(check) or '', check
    )


def host_rule(
    rule_id: str, reads: Reads = _NO_READS
) -> Callable[[Check[Subject]], Rule]:
    """Make a rule of a check that sees one host at a time."""

    def make(check: Check[Subject]) -> Rule:
        def each_host(evidence: Evidence) -> Iterator[Finding]:
            for verdict in evidence.verdicts.values():
                # A host that does not use libvirt is never probed.
                if reads.probes and isinstance(verdict.probe, NotCollected):
                    continue
                subject = Subject(verdict, evidence)
                for finding in _until_inconclusive(check, subject):
                    yield on_host(finding, verdict)

        with_traits = dataclasses.replace(
            reads, parts=reads.parts | Part.ROOT_TRAITS
        )
        return Rule(
            rule_id, with_traits, inspect.getdoc(check) or '', each_host
        )

    return make


def probe_rule(
    rule_id: str, reads: Reads = _NO_READS
) -> Callable[[Check[Subject]], Rule]:
    """Make a rule of a check that sees one probed host at a time.

    Without probes it is skipped.
    """
    return host_rule(rule_id, dataclasses.replace(reads, probes=True))


def _until_inconclusive(check: Check[_T], subject: _T) -> Iterator[Finding]:
    try:
        found = check(subject)
        yield from [found] if isinstance(found, Finding) else found
    except Inconclusive as end:
        yield end.finding


def on_host(finding: Finding, verdict: HostVerdict) -> Finding:
    """Set the finding's node, and name libvirt as its cause if it is down."""
    probe = known(verdict.probe)
    is_down = probe and isinstance(probe.libvirt, LibvirtDown)
    if probe and is_down and finding.missing == probe.daemon:
        finding = dataclasses.replace(finding, follows=('libvirt',))
    return dataclasses.replace(finding, node=verdict.node)
