"""Rules on aggregates and cell mappings that are out of step."""

import dataclasses
import shlex

from osc_virtcheck.audit import providers
from osc_virtcheck.audit.evidence import Evidence
from osc_virtcheck.audit.finding import Finding, Severity, or_passed
from osc_virtcheck.audit.rule import Reads, cloud_rule, given
from osc_virtcheck.model.base import NOT_ASKED, Failure, Unknown, known
from osc_virtcheck.model.fetch import CloudList, Fetch
from osc_virtcheck.model.nodes import Aggregate, ComputeNode
from osc_virtcheck.model.snapshot import Part

# Before 1.19, a write needs no generation.
_AGGREGATE = (
    'openstack --os-placement-api-version 1.1 resource provider aggregate'
)


def _compared(evidence: Evidence) -> list[Aggregate]:
    """Each aggregate costs a request, so a small audit skips most."""
    hosts = {node.service_host for node in evidence.nodes}
    return [
        aggregate
        for aggregate in known(evidence.snapshot.aggregates) or ()
        if evidence.has_whole_zones
        or aggregate.zone
        or aggregate.service_hosts & hosts
    ]


def _read(fetch: Fetch, evidence: Evidence) -> None:
    fetch.aggregate_members(_compared(evidence))


@cloud_rule(
    'aggregate-sync', Reads([CloudList.AGGREGATES], Part.USAGES, more=_read)
)
def aggregate_sync(evidence: Evidence) -> list[Finding]:
    """Each aggregate has the same hosts in Placement as in Nova.

    The scheduler asks Placement's copy for a zone, a project's aggregates and
    isolated aggregates. Nova copies only one bare-metal node of each service,
    so such nodes are compared only in aggregates of those kinds. An audit of
    named hosts or aggregates compares only their own aggregates and the zones.

    :fail: A host differs in an aggregate of one of those kinds.
    :warn: A host differs in any other aggregate.
    """
    snapshot, findings = evidence.snapshot, []
    given(snapshot.aggregates)
    nodes = []
    for node in evidence.nodes:
        if isinstance(tree := evidence.tree(node), Failure):
            findings.append(Finding.unknown(tree, node=node))
        elif not isinstance(tree, Unknown):
            nodes.append(node)
    for aggregate in _compared(evidence):
        members = snapshot.aggregate_members.get(aggregate.uuid, NOT_ASKED)
        if isinstance(members, Unknown):
            findings.append(Finding.unknown(members, aggregate.uuid))
            continue
        findings += (
            _differs(aggregate, node)
            for node in nodes
            if (node.id in members)
            != (node.service_host in aggregate.service_hosts)
            and (_is_used_to_schedule(aggregate) or not node.is_bare_metal)
        )
    return or_passed(
        findings, "Placement's aggregates are the same as Nova's."
    )


def _is_used_to_schedule(aggregate: Aggregate) -> bool:
    return bool(
        aggregate.zone or aggregate.names_tenants or aggregate.required_traits
    )


def _differs(aggregate: Aggregate, node: ComputeNode) -> Finding:
    if node.service_host in aggregate.service_hosts:
        where = 'in Nova, but not in Placement'
        remedy = _add(aggregate, node)
    else:
        where = 'in Placement, but not in Nova'
        remedy = f'Unless that is intended: {_remove(aggregate, node)}'
    severity = (
        Severity.FAIL if _is_used_to_schedule(aggregate) else Severity.WARN
    )
    text = f'It is in the aggregate {aggregate.name} {where}.'
    return Finding(severity, text, remedy, aggregate.uuid, node=node)


def _add(aggregate: Aggregate, node: ComputeNode) -> str:
    """nova-manage's sync_aggregates stops at a service with several nodes."""
    uuid = shlex.quote(aggregate.uuid)
    return _set_aggregates(node, f"printf '%s\\n' {uuid} $all")


def _remove(aggregate: Aggregate, node: ComputeNode) -> str:
    uuid = shlex.quote(aggregate.uuid)
    return _set_aggregates(node, f'echo "$all" | grep -vF {uuid}')


def _set_aggregates(node: ComputeNode, listing: str) -> str:
    """The command replaces the whole list, so it starts from the old one."""
    provider = shlex.quote(node.id)
    rest = f"{listing} | sed 's/^/--aggregate=/'"
    return (
        f'all=$({_AGGREGATE} list -f value {provider}) && '
        f'{_AGGREGATE} set $({rest}) {provider}'
    )


@cloud_rule(
    'unmapped-host',
    dataclasses.replace(providers.READS, lists=[CloudList.SERVICES]),
)
def unmapped_host(evidence: Evidence) -> list[Finding]:
    """Each compute host is mapped to a cell.

    Until it is, Nova lists no hypervisor for it, and a server that is
    scheduled there fails. Only an audit of the whole cloud can tell.

    :fail: A compute service has no hypervisor, while Nova hides a compute node
        that is named after it.
    """
    if not evidence.is_whole_cloud:
        return [Finding.not_applicable('Only some of the hosts are audited.')]
    snapshot, findings = evidence.snapshot, []
    listed = {node.service_host for node in evidence.nodes}
    unlisted = {
        _short_name(service.host): service.host
        for service in given(snapshot.services)
        if service.host not in listed
    }
    for uuid in given(evidence.orphans):
        host = unlisted.get(_short_name(snapshot.roots[uuid].name))
        pairing = snapshot.pairings.get(uuid, NOT_ASKED)
        if host and given(pairing).node == 'hidden':
            findings.append(
                Finding(
                    Severity.FAIL,
                    f'The host {host} is not mapped to a cell, so it gets no '
                    'server.',
                    providers.DISCOVER_HOSTS,
                    uuid,
                )
            )
    return or_passed(findings, 'Each host is mapped to a cell.')


def _short_name(hostname: str) -> str:
    return hostname.partition('.')[0].lower()
