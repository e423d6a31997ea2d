"""The rule on allocations that are not the size of their server's flavor."""

from collections.abc import Iterator, Mapping

from osc_virtcheck import wording
from osc_virtcheck.audit import allocations
from osc_virtcheck.audit.evidence import Evidence
from osc_virtcheck.audit.finding import Finding, Severity, or_passed
from osc_virtcheck.audit.rule import Reads, cloud_rule, given
from osc_virtcheck.model import selection
from osc_virtcheck.model.base import NOT_ASKED, Failure, NotCollected, known
from osc_virtcheck.model.fetch import Fetch
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.providers import Provider
from osc_virtcheck.model.selection import ServerSelector
from osc_virtcheck.model.servers import Server
from osc_virtcheck.model.snapshot import Part

_PARTS = Part.USAGES | Part.INVENTORIES | Part.ALLOCATIONS
_NO_SUMS = NotCollected("Nova gives a host's use only up to microversion 2.87")


def _mismatched_hosts(
    evidence: Evidence,
) -> Iterator[tuple[ComputeNode, Provider]]:
    """Yield the hosts whose servers' flavors do not add up to their use."""
    for node in evidence.nodes:
        tree = known(evidence.snapshot.tree(node.id, _PARTS))
        if not tree or node.memory_used_mib is None or node.is_bare_metal:
            continue
        root = tree[0]
        usages, inventories = known(root.usages), known(root.inventories)
        used = {u.resource_class: u.used for u in usages or ()}
        reserved = {i.resource_class: i.reserved for i in inventories or ()}
        in_nova = node.vcpus_used, node.memory_used_mib
        figures = zip(in_nova, _size(used), _size(reserved), strict=True)
        # Nova's sums lack a reservation that was made in Placement alone.
        if any(total not in (n, n + more) for total, n, more in figures):
            yield node, root


def _read_servers(fetch: Fetch, evidence: Evidence) -> None:
    if nodes := [node for node, _ in _mismatched_hosts(evidence)]:
        fetch.servers(ServerSelector(nodes=selection.these(nodes)))


def _suspect_ids(evidence: Evidence) -> Iterator[str]:
    return (uuid for _, uuid in _suspects(evidence))


def _suspects(evidence: Evidence) -> Iterator[tuple[ComputeNode, str]]:
    for node, root in _mismatched_hosts(evidence):
        servers = {s.id: s for s in evidence.snapshot.servers_on(node)}
        for each in known(root.allocations) or ():
            server = servers.get(each.consumer_uuid)
            if server and _differs(server, each.amounts):
                yield node, server.id


@cloud_rule(
    'allocation-size',
    Reads(parts=_PARTS, more=_read_servers, suspects=_suspect_ids),
)
def allocation_size(evidence: Evidence) -> list[Finding]:
    """Each server's allocation is the size of its flavor.

    A resize that fails half way can leave the wrong one, or both. Servers are
    read only on hosts where Nova's sum differs from Placement's, so two errors
    that cancel out on one host are missed.

    :fail: A server at rest holds other amounts of CPUs or memory than its
        flavor has.
    """
    snapshot, findings = evidence.snapshot, []
    for node in evidence.nodes:
        if node.memory_used_mib is None:
            given(_NO_SUMS if node.memory_mib is None else NOT_ASKED)
        if isinstance(tree := snapshot.tree(node.id, _PARTS), Failure):
            findings.append(Finding.unknown(tree, node=node))
    if any(_mismatched_hosts(evidence)) and (
        errors := given(snapshot.servers).errors
    ):
        findings.append(Finding.unknown(errors[0].reason))
    for node, uuid in _suspects(evidence):
        consumer = given(snapshot.consumers.get(uuid, NOT_ASKED))
        server = allocations.server_at_rest(consumer)
        held = [a for a in consumer.allocations if a.provider_uuid == node.id]
        if not (server and server.flavor and held):
            continue
        if _differs(server, held[0].amounts):
            text = (
                f'The server {server.label} has '
                f'{wording.count(server.flavor.vcpus, "vCPU")} and '
                f'{wording.size(mib=server.flavor.ram_mib)}, but holds '
                f'{allocations.describe_held(held)}.'
            )
            remedy = allocations.heal_remedy(consumer, server)
            findings.append(
                Finding(Severity.FAIL, text, remedy, uuid, node=node)
            )
    return or_passed(findings, "Each allocation is its flavor's size.")


def _size(amounts: Mapping[str, int]) -> tuple[int, int]:
    cpus = amounts.get('VCPU', 0) + amounts.get('PCPU', 0)
    return cpus, amounts.get('MEMORY_MB', 0)


def _differs(server: Server, amounts: Mapping[str, int]) -> bool:
    flavor = server.flavor
    if flavor is None or flavor.extra_specs is None:
        return False
    specs, (cpus, memory_mib) = flavor.extra_specs, _size(amounts)
    # These replace the flavor's own figures.
    if any(key.endswith((':VCPU', ':PCPU', ':MEMORY_MB')) for key in specs):
        return False
    emulator = specs.get('hw:emulator_threads_policy') == 'isolate'
    allowed = flavor.vcpus, flavor.vcpus + emulator
    return memory_mib != flavor.ram_mib or cpus not in allowed
