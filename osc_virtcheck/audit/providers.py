"""Rules on whether hypervisors and resource providers pair up."""

import shlex
from collections.abc import Iterator

from osc_virtcheck import wording
from osc_virtcheck.audit.evidence import Evidence, read_orphans
from osc_virtcheck.audit.finding import Finding, Severity, or_passed
from osc_virtcheck.audit.rule import Reads, cloud_rule, given
from osc_virtcheck.model.allocations import ProviderRecheck
from osc_virtcheck.model.base import NOT_ASKED, Fact, Unknown, known
from osc_virtcheck.model.fetch import CloudList, Fetch
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.providers import NO_PROVIDER, Provider, Tree
from osc_virtcheck.model.snapshot import Part

DISCOVER_HOSTS = 'nova-manage cell_v2 discover_hosts --by-service'


def _read(fetch: Fetch, evidence: Evidence) -> None:
    read_orphans(fetch, evidence)
    evidence = evidence.updated(fetch)
    uuids = [n.id for n in evidence.nodes if evidence.tree(n) == NO_PROVIDER]
    if uuids := [*uuids, *(known(evidence.orphans) or ())]:
        fetch.lists(CloudList.PROVIDERS, CloudList.SERVICES)
        fetch.recheck_providers(uuids)


READS = Reads(parts=Part.USAGES, more=_read)


@cloud_rule('orphan-provider', READS)
def orphan_provider(evidence: Evidence) -> list[Finding]:
    """Each compute node's provider has a hypervisor.

    The scheduler is offered such a provider and has to discard it, and a
    new host of the same name cannot register. Sharing providers and those
    of other services are left alone. Only an audit of the whole cloud can
    tell.

    :warn: Nova lists no hypervisor for a provider that nova-compute made.
    """
    if not evidence.is_whole_cloud:
        return [Finding.not_applicable('Only some of the hosts are audited.')]
    orphans = given(evidence.orphans)
    return or_passed(
        (_orphan(evidence, uuid, tree) for uuid, tree in orphans.items()),
        'Each provider of a compute node has its hypervisor.',
    )


def _orphan(evidence: Evidence, uuid: str, tree: Fact[Tree]) -> Finding | None:
    pairing = evidence.snapshot.pairings.get(uuid, NOT_ASKED)
    if isinstance(pairing, Unknown):
        return Finding.unknown(pairing, uuid)
    if pairing.node == 'listed' or not pairing.has_provider:
        return None
    if isinstance(tree, Unknown):
        return Finding.unknown(tree, uuid)

    name = tree[0].name
    text = f'The provider {name} has no compute node in Nova.'
    if pairing.node == 'hidden':
        services = evidence.snapshot.services
        if isinstance(services, Unknown):
            return Finding.unknown(services, uuid)
        # A node's name need not be its service's, and Ironic's never is.
        hosts = {node.service_host for node in evidence.nodes}
        if unlisted := sorted({service.host for service in services} - hosts):
            return Finding(
                Severity.WARN,
                f'The provider {name} has a compute node that Nova does not '
                'list. Its service may be one that is not mapped to a cell: '
                f'{wording.some(unlisted)}.',
                DISCOVER_HOSTS,
                uuid,
            )
        text = f'The provider {name} has no nova-compute service any more.'

    remedy = ' && '.join(
        f'openstack resource provider delete {shlex.quote(provider.uuid)}'
        for provider in _leaves_first(tree, tree[0])
    )
    if any(usage.used for p in tree for usage in known(p.usages) or ()):
        text += ' It still has allocations.'
        remedy = (
            'Keep it while servers run there. To see who holds them: '
            'openstack resource provider show --allocations '
            f'{shlex.quote(uuid)}'
        )
    return Finding(Severity.WARN, text, remedy, uuid)


def _leaves_first(tree: Tree, top: Provider) -> Iterator[Provider]:
    """Placement refuses to delete a provider that has children."""
    for provider in tree:
        if provider.parent_uuid == top.uuid:
            yield from _leaves_first(tree, provider)
    yield top


@cloud_rule('missing-provider', READS)
def missing_provider(evidence: Evidence) -> list[Finding]:
    """Each hypervisor has a resource provider, with an inventory.

    Without one the scheduler never picks the host. nova-compute creates it,
    unless it cannot reach Placement or an older provider has the name. A
    bare-metal node gets its inventory once it has a resource class.

    :fail: Placement has no provider with the ID of a host in service.
    :warn: The same, for a host that is down or disabled; or the provider has
        no inventory.
    """
    return or_passed(
        (_missing(evidence, node) for node in evidence.nodes),
        'Each hypervisor has its provider.',
    )


def _empty(node: ComputeNode) -> Finding:
    remedy = (
        f"Look for the cause in nova-compute's log on {node.service_host}."
    )
    if node.is_bare_metal:
        remedy = (
            'Give the node a resource class: openstack baremetal node set '
            f'--resource-class <class> {shlex.quote(node.id)}'
        )
    text = 'Its provider has no inventory, so it gets no server.'
    return Finding(Severity.WARN, text, remedy, node.id, node=node)


def _missing(evidence: Evidence, node: ComputeNode) -> Finding | None:
    tree = evidence.tree(node)
    if not isinstance(tree, Unknown):
        return None if any(p.usages != () for p in tree) else _empty(node)
    pairing = (
        evidence.snapshot.pairings.get(node.id, NOT_ASKED)
        if tree == NO_PROVIDER
        else tree
    )
    if isinstance(pairing, Unknown):
        return Finding.unknown(pairing, node=node)
    if pairing != ProviderRecheck(has_provider=False, node='listed'):
        return None

    text = "Placement has no provider with this hypervisor's ID."
    remedy = (
        f'Restart nova-compute on {node.service_host}, which creates it. If '
        "it does not, look for Placement's errors in its log."
    )
    roots = evidence.snapshot.roots.values()
    if namesake := next(
        (r for r in roots if r.name == node.hypervisor_hostname), None
    ):
        text += f' The provider {namesake.uuid} has taken its name.'
        # Deleting it would lose the allocations of the host's servers.
        remedy = (
            'Free the name, then restart nova-compute and audit again: '
            'openstack resource provider set '
            f'--name={shlex.quote(f"{namesake.name}.old")} '
            f'{shlex.quote(namesake.uuid)}'
        )
    severity = Severity.FAIL if node.in_service else Severity.WARN
    return Finding(severity, text, remedy, node.id, node=node)
