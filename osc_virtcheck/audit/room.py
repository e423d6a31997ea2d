"""Rules on capacity that is about to run out, or that cannot be used."""

import contextlib
import dataclasses

from osc_virtcheck import wording
from osc_virtcheck.audit.evidence import Evidence
from osc_virtcheck.audit.finding import Finding, Severity, or_passed
from osc_virtcheck.audit.pools import check_declarations
from osc_virtcheck.audit.rule import Inconclusive, Reads, cloud_rule, given
from osc_virtcheck.maintenance import headroom
from osc_virtcheck.maintenance.host_loss import Headroom
from osc_virtcheck.model.base import Fact, Failure, known
from osc_virtcheck.model.fetch import CloudList, Fetch
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.providers import Tree
from osc_virtcheck.model.snapshot import Part
from osc_virtcheck.scheduler import host_state


def _read(fetch: Fetch, evidence: Evidence) -> None:
    if evidence.has_whole_zones and evidence.headroom is None:
        with contextlib.suppress(Inconclusive):
            check_declarations(evidence)
            asked = headroom.Options(evidence.selector, pools=evidence.pools)
            headroom.read(fetch, asked)


@cloud_rule(
    'no-headroom',
    Reads(
        [CloudList.SERVICES, CloudList.AGGREGATES], servers=True, more=_read
    ),
)
def no_headroom(evidence: Evidence) -> list[Finding]:
    """Each zone can lose any one host.

    This is the answer of ``hypervisor headroom``, so it needs an audit of
    whole zones.

    :warn: If some host died, one of its guests would find no room in the zone.
    :info: There is room, and a guest asks for something that is not checked.
    """
    if not evidence.has_whole_zones:
        return [
            Finding.not_applicable("Only some of a zone's hosts are audited.")
        ]
    given(evidence.snapshot.zones)
    if (rows := evidence.headroom) is None:
        check_declarations(evidence)
        snapshot, nodes = evidence.snapshot, evidence.nodes
        states = host_state.build_states(snapshot, nodes, evidence.pools)
        zones = headroom.zones_of(snapshot, nodes)
        rows = headroom.judge_groups(snapshot, zones, states)
    return [
        dataclasses.replace(_check_zone(evidence, row), topic=row.group.name)
        for row in rows
        if row.has_hypervisors
    ]


def _check_zone(evidence: Evidence, row: Headroom) -> Finding:
    zone = f'zone {row.group.name}' if row.group.name else 'no known zone'
    if row.survives and (blocking := row.not_checked.blocking):
        return Finding(
            Severity.INFO,
            f'The hosts in {zone} have room to lose any one of them, but '
            f'{wording.some(blocking)} could still stop a guest.',
        )
    if row.survives:
        text = f'The hosts in {zone} can lose any one of them.'
        if row.not_checked:
            text += f' Not checked: {wording.some(row.not_checked)}.'
        return Finding.passed(text)
    if row.survives is None or row.worst_node is None:
        return Finding.unknown(f'for {zone}, {"; ".join(row.notes)}')
    guests = wording.count(row.stranded or 0, 'guest')
    name = row.worst_node.hypervisor_hostname
    advice = evidence.advice.in_zone(row.group.name)
    remedy = (
        'Add a host like it to the zone, or move guests out. To list all such '
        f'hosts: {advice.command("headroom", "--long")}'
        if row.lacks_room
        else 'More hosts may not help. To see what holds each guest: '
        + advice.command('drain plan', name)
    )
    return Finding(
        Severity.WARN,
        f'If {name} died, {guests} would find no room in {zone} '
        f'({row.limited_by}).',
        remedy,
    )


@cloud_rule('all-reserved', Reads(parts=Part.USAGES))
def all_reserved(evidence: Evidence) -> list[Finding]:
    """No host in service has all of its memory reserved.

    Such a host is up and enabled, but never gets a server. The usual cause
    is a reservation that was copied from a larger host.

    :warn: Placement has no ``MEMORY_MB`` to give out on a host that is up and
        enabled.
    """
    return or_passed(
        (_reserved(node, evidence.tree(node)) for node in evidence.nodes),
        'Each host has memory to give out.',
    )


def _reserved(node: ComputeNode, tree: Fact[Tree]) -> Finding | None:
    if isinstance(tree, Failure):
        return Finding.unknown(tree, node=node)
    if node.is_bare_metal or not node.in_service:
        return None
    usages = [u for p in known(tree) or () for u in known(p.usages) or ()]
    memory = [u.capacity for u in usages if u.resource_class == 'MEMORY_MB']
    if not memory or max(memory) > 0:
        return None
    return Finding(
        Severity.WARN,
        'All of its memory is reserved, so it gets no server.',
        f"Lower '[DEFAULT] reserved_host_memory_mb' on {node.service_host}, "
        'and restart nova-compute.',
        node=node,
    )
