"""The rule on the host CPUs that guests are pinned to."""

import collections
import itertools
from collections.abc import Iterator, Sequence

from osc_virtcheck import wording
from osc_virtcheck.audit.finding import Finding, Severity, or_passed
from osc_virtcheck.audit.rule import Subject, given, probe_rule
from osc_virtcheck.model.base import Unknown, known
from osc_virtcheck.model.libvirt import Domain
from osc_virtcheck.scheduler.numa import host_numa
from osc_virtcheck.scheduler.numa.undecided import Undecided


@probe_rule('pins-overlap')
def pins_overlap(host: Subject) -> Iterator[Finding]:
    """No two of Nova's guests are pinned to the same CPU.

    They would take turns on a CPU that each should have alone, and
    nova-compute fails to update the host's resources. A CPU that is set aside
    for a guest's emulator threads counts. Guests that float over shared CPUs
    do not, even if a NUMA node has only one.

    :fail: Both guests are active. There is a finding for each pair.
    :warn: One of them is not. Nova keeps a stopped guest's CPUs for it.
    """
    listing = given(host.probe.domains)
    domains = [domain for domain in listing.items if domain.made_by_nova]
    findings = [Finding.unknown(error.reason) for error in listing.errors[:1]]
    if len(domains) > 1:
        # A facts file without NUMA nodes has no pins either.
        given(given(host.probe.capabilities).numa_nodes)
        findings += (
            Finding.unknown(
                f'{each.name}: {each.numa_nodes.reason}', each.uuid
            )
            for each in domains
            if isinstance(each.numa_nodes, Unknown)
        )
        findings += filter(
            None, (_overlap(host, *pair) for pair in _suspects(domains))
        )
    yield from or_passed(findings, 'No two guests are pinned to one CPU.')


def _suspects(domains: Sequence[Domain]) -> Iterator[tuple[Domain, Domain]]:
    """Yield the pairs that libvirt binds to one CPU, pinned or floating."""
    places = collections.defaultdict(list)
    for place, domain in enumerate(domains):
        if nodes := known(domain.numa_nodes):
            cpus = {cpu for node in nodes for cpu in node.pins}
            for cpu in {*cpus, domain.emulator_pin} - {None}:
                places[cpu].append(place)
    pairs = {
        pair
        for same_cpu in places.values()
        for pair in itertools.combinations(same_cpu, 2)
    }
    return ((domains[one], domains[other]) for one, other in sorted(pairs))


def _overlap(host: Subject, one: Domain, other: Domain) -> Finding | None:
    try:
        cpus = host_numa.pinned_cpus(host.probe, one)
        cpus &= host_numa.pinned_cpus(host.probe, other)
    except Undecided as error:
        both = f'{one.name} and {other.name} are bound to the same CPU'
        return Finding.unknown(f'{both}, but {error}', one.uuid)
    if not cpus:
        return None
    are_active = one.is_active and other.is_active
    return Finding(
        Severity.FAIL if are_active else Severity.WARN,
        f'{_label(one)} and {_label(other)} are both pinned to CPU '
        f'{wording.ranges(cpus)}.',
        'Check that Nova has both servers on this host. If so, move one to '
        'another host, where it gets other CPUs. A hard reboot keeps them.',
        one.uuid,
        topic=other.uuid,
    )


def _label(domain: Domain) -> str:
    state = '' if domain.is_active else ', not active'
    return f'{domain.name} ({domain.uuid}{state})'
