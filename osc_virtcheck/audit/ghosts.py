"""The rule on domains that Nova made, but no longer tracks."""

import dataclasses
import datetime
import shlex
from collections.abc import Iterator

from osc_virtcheck.audit import allocations
from osc_virtcheck.audit.evidence import Evidence
from osc_virtcheck.audit.finding import Finding, Severity, or_passed
from osc_virtcheck.audit.rule import Subject, given, probe_rule
from osc_virtcheck.model.allocations import Consumer
from osc_virtcheck.model.base import NOT_ASKED, known
from osc_virtcheck.model.libvirt import Domain
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.snapshot import Part

# For nova-compute to remove the domain of a server that has left.
_REMOVED_WITHIN = datetime.timedelta(minutes=10)


def _suspects(evidence: Evidence, node: ComputeNode) -> list[Domain]:
    """Return Nova's domains that have no allocation there, or a leaked one."""
    root = evidence.snapshot.roots.get(node.id)
    held = {
        each.consumer_uuid for each in (root and known(root.allocations)) or ()
    }
    audit = known(evidence.allocations)
    held -= audit.second_reads.keys() if audit else set()
    domains = evidence.verdicts[node.id].domains_by_uuid.values()
    return [d for d in domains if d.made_by_nova and d.uuid not in held]


def _suspect_ids(evidence: Evidence) -> Iterator[str]:
    return (d.uuid for n in evidence.nodes for d in _suspects(evidence, n))


@probe_rule(
    'ghost-domain',
    dataclasses.replace(allocations.READS, suspects=_suspect_ids),
)
def ghost_domain(host: Subject) -> list[Finding]:
    """Each domain that Nova made on a host is a server on that host.

    A deletion or a move that fails half way can leave the domain. It uses
    memory that Placement gives away again, and a second copy of a guest can
    write to the same volume.

    :fail: Such a domain is active.
    :warn: It is only defined.
    """
    evidence, node = host.evidence, host.verdict.node
    # These end the check if a domain or an allocation was not read.
    list(host.domains())
    given(evidence.snapshot.tree(node.id, Part.ALLOCATIONS))
    findings = []
    for domain in _suspects(evidence, node):
        consumer = given(
            evidence.snapshot.consumers.get(domain.uuid, NOT_ASKED)
        )
        if why := _fault(consumer, domain, node, evidence.snapshot.saved_at):
            state = 'active' if domain.is_active else 'defined'
            findings.append(
                Finding(
                    Severity.FAIL if domain.is_active else Severity.WARN,
                    f'The domain {domain.name} is {state}, but {why}.',
                    _remedy(evidence, consumer, domain),
                    domain.uuid,
                )
            )
    return or_passed(
        findings, "Each of Nova's domains is a server on this host."
    )


def _remedy(evidence: Evidence, consumer: Consumer, domain: Domain) -> str:
    """After a failed move, Nova can have the wrong host on record."""
    server = consumer.server
    if server and server.status != 'DELETED':
        nodes = evidence.snapshot.nodes_of(server)
        verdicts = filter(None, (evidence.verdicts.get(n.id) for n in nodes))
        copies = (v.domains_by_uuid.get(domain.uuid) for v in verdicts)
        if not any(c and c.is_active >= domain.is_active for c in copies):
            return (
                'Leave it, as it may be the only copy of the guest. Audit '
                'the host that Nova names together with this one, and see '
                'on which of them the guest runs.'
            )
    uuid = shlex.quote(domain.uuid)
    stop = f'virsh destroy {uuid} && ' if domain.is_active else ''
    return (
        'Make sure that nobody needs it. Then, where libvirt runs: '
        f'{stop}virsh undefine --keep-nvram --managed-save {uuid}'
    )


def _fault(
    consumer: Consumer,
    domain: Domain,
    node: ComputeNode,
    probed_after: datetime.datetime,
) -> str | None:
    server, changed_at = consumer.server, consumer.server_updated_at
    if server is None or changed_at is None:
        return 'Nova has no record of its server'
    # An evacuated guest's domain may stay until nova-compute starts, if off.
    moves = consumer.moves if domain.is_active else consumer.migrations
    if moves or changed_at > probed_after - _REMOVED_WITHIN:
        return None
    if server.status == 'DELETED':
        return f'its server {server.label} is deleted'
    if allocations.server_at_rest(consumer) and not server.is_on(node):
        return (
            f'Nova has its server {server.label} on '
            f'{server.service_host or "no host"}'
        )
    return None
