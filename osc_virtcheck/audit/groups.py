"""The rule on server groups whose policy is broken."""

import collections
import shlex
from collections.abc import Iterator, Mapping

from osc_virtcheck.audit import allocations
from osc_virtcheck.audit.evidence import Evidence
from osc_virtcheck.audit.finding import Finding, Severity, or_passed
from osc_virtcheck.audit.rule import Reads, cloud_rule, given
from osc_virtcheck.model.base import NOT_ASKED, Failure, known
from osc_virtcheck.model.fetch import CloudList
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.servers import Server, ServerGroup
from osc_virtcheck.model.snapshot import Part
from osc_virtcheck.scheduler.filters import affinity

# The IDs of a group's members on each service host.
_Places = Mapping[str, list[str]]


def _suspect_ids(evidence: Evidence) -> Iterator[str]:
    return (key for _, ids in _suspects(evidence) for key in ids)


def _suspects(evidence: Evidence) -> Iterator[tuple[ServerGroup, list[str]]]:
    """Find suspects by their allocations, which may be out of date."""
    snapshot = evidence.snapshot
    groups = affinity.groups_by_member(snapshot.server_groups)
    places: dict[ServerGroup, dict[str, list[str]]] = {}
    for node in evidence.nodes:
        root = snapshot.roots.get(node.id)
        for each in (root and known(root.allocations)) or ():
            if group := groups.get(uuid := each.consumer_uuid):
                hosts = places.setdefault(group, {})
                hosts.setdefault(node.service_host, []).append(uuid)
    for group, hosts in places.items():
        if _misplaced(group, hosts):
            crowded = (
                ids
                for ids in hosts.values()
                if group.policy == 'affinity' or len(ids) > group.max_per_host
            )
            yield group, sorted({key for ids in crowded for key in ids})


def _misplaced(group: ServerGroup, places: _Places) -> list[str]:
    """Return the fewest members that have to move."""
    found = sorted(
        map(sorted, places.values()), key=lambda ids: (-len(ids), ids)
    )
    if group.policy == 'affinity':
        return [key for ids in found[1:] for key in ids]
    return [key for ids in found for key in ids[group.max_per_host :]]


@cloud_rule(
    'broken-affinity',
    Reads(
        [CloudList.SERVER_GROUPS],
        Part.USAGES | Part.ALLOCATIONS,
        suspects=_suspect_ids,
    ),
)
def broken_affinity(evidence: Evidence) -> list[Finding]:
    """The members of each server group are where its policy wants them.

    Nova checks the policy only when it schedules. A forced host, or two moves
    at once, can break it. Only members on the audited hosts count.

    :fail: A host has more members of an anti-affinity group than it may, or an
        affinity group is on several hosts. Each member to move has a finding.
    """
    snapshot = evidence.snapshot
    given(snapshot.server_groups)
    findings = []
    for node in evidence.nodes:
        tree = snapshot.tree(node.id, Part.ALLOCATIONS)
        if isinstance(tree, Failure):
            findings.append(Finding.unknown(tree, node=node))
    for group, ids in _suspects(evidence):
        consumers = (
            given(snapshot.consumers.get(key, NOT_ASKED)) for key in ids
        )
        servers = {
            s.id: s for s in map(allocations.server_at_rest, consumers) if s
        }
        places = collections.defaultdict(list)
        for server in servers.values():
            if server.service_host:
                places[server.service_host].append(server.id)
        for key in _misplaced(group, places):
            its_node = known(snapshot.node_of(servers[key]))
            findings.append(_finding(group, servers[key], its_node))
    return or_passed(findings, "No server group's policy is broken.")


def _finding(
    group: ServerGroup, server: Server, node: ComputeNode | None
) -> Finding:
    fault = (
        'is apart from'
        if group.policy == 'affinity'
        else 'shares its host with'
    )
    text = (
        f'The server {server.label} {fault} other members of the '
        f'{group.policy} group {group.name}.'
    )
    remedy = 'Migrate it, and let the scheduler choose the host.'
    if server.status == 'ACTIVE':
        remedy = (
            'openstack --os-compute-api-version 2.87 server migrate '
            f'--live-migration --wait {shlex.quote(server.id)}'
        )
    return Finding(Severity.FAIL, text, remedy, server.id, node=node)
