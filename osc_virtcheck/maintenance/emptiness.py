"""Do Nova and Placement both show no guest on these hosts?"""

from collections.abc import Sequence
from typing import Any

from osc_virtcheck import wording
from osc_virtcheck.maintenance import unlisted
from osc_virtcheck.model import selection
from osc_virtcheck.model.answer import Answer, Outcome
from osc_virtcheck.model.base import known
from osc_virtcheck.model.fetch import CloudList, Fetch
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.selection import NodeSelector, ServerSelector
from osc_virtcheck.model.servers import Server
from osc_virtcheck.model.snapshot import Part, Snapshot


def read(fetch: Fetch, selector: NodeSelector) -> None:
    nodes, _ = read_guests(fetch, selector)
    fetch.recheck_consumers(unlisted.without_migration(fetch.snapshot, nodes))


def read_guests(
    fetch: Fetch, selector: NodeSelector
) -> tuple[Sequence[ComputeNode], list[Server]]:
    """Read the allocations last, so that a guest that arrives is seen."""
    servers = fetch.servers(ServerSelector(nodes=selector))
    nodes = fetch.nodes(selector, parts=Part.ALLOCATIONS)
    if any(unlisted.consumers(fetch.snapshot, node) for node in nodes):
        fetch.lists(CloudList.MIGRATIONS)
    return nodes, servers


def answer(snapshot: Snapshot, selector: NodeSelector) -> Answer[Server]:
    """The rows are the guests. The outcome is clear only if there is none."""
    nodes = selection.select_nodes(snapshot, selector)
    guests = selection.select_servers(snapshot, ServerSelector(nodes=selector))
    result = Answer(snapshot, guests)
    compare_with_allocations(snapshot, nodes, result)
    check(snapshot, nodes, result)
    return result


def compare_with_allocations(
    snapshot: Snapshot, nodes: Sequence[ComputeNode], result: Answer[Any]
) -> None:
    """Say which nodes are empty, and which may have a guest not listed."""
    listing = known(snapshot.servers)
    doubts = unlisted.errors(snapshot, nodes)
    result.errors += doubts
    empty = [
        n.hypervisor_hostname for n in nodes if not snapshot.servers_on(n)
    ]
    empty = [name for name in empty if all(d.subject != name for d in doubts)]
    if empty and listing and not (listing.errors or snapshot.is_too_old):
        result.remarks.append(f'{wording.some(empty)}: no guests')
    for node, reasons in unlisted.reasons(snapshot, nodes):
        if leaked := [uuid for uuid, why in reasons.items() if not why]:
            result.remarks.append(
                f'{node.hypervisor_hostname}: the allocations of '
                f'{wording.some(leaked)} belong to no server on it; '
                'to see if they are leaked, run: openstack hypervisor audit '
                '--rule leaked-allocation'
            )


def check(
    snapshot: Snapshot, nodes: Sequence[ComputeNode], result: Answer[Any]
) -> None:
    """A failed read or an unlisted guest is among the errors already."""
    outcomes = [Outcome.CLEAR]
    if guests := {s.id: n for n in nodes for s in snapshot.servers_on(n)}:
        hosts = dict.fromkeys(node.service_host for node in guests.values())
        count = wording.count(len(guests), 'guest')
        result.remarks.append(
            f'{wording.some(hosts)}: not empty, with {count}'
        )
        outcomes.append(Outcome.FOUND)
    for node in nodes:
        if why := unlisted.why_not_empty(snapshot, node):
            result.remarks.append(f'{node.hypervisor_hostname}: {why}')
            outcomes.append(Outcome.UNSETTLED)
    result.check(nodes, outcomes)
