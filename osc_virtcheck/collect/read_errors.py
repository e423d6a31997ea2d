"""Find the needed facts that could not be read, in a cloud or a file alike."""

from collections.abc import Iterator, Sequence

from osc_virtcheck.model import selection
from osc_virtcheck.model.base import Failure, ReadError, errors_of, known
from osc_virtcheck.model.needs import Needs
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.servers import HIDDEN_HOST
from osc_virtcheck.model.snapshot import (
    PROVIDER_PARTS,
    Need,
    Snapshot,
    failure_of,
)

# What a message calls a list, if not by the name of its field.
_SUBJECTS = {
    'services': 'Availability zones',
    'providers': 'Resource providers',
    'segments': 'Network segments',
    'server_index': 'Servers',
    'vocabulary': 'Trait and class names',
}


def find(snapshot: Snapshot, needs: Needs) -> Iterator[ReadError]:
    """Raises ``CannotAnswer`` if a selector names something unknown."""
    nodes = needs.selected_nodes(snapshot)
    if _lists_nodes(snapshot, needs, nodes) and (
        listing := known(snapshot.nodes)
    ):
        yield from listing.errors
    yield from _server_list_errors(snapshot, needs)
    yield from _server_errors(snapshot, needs)
    for node in nodes:
        yield from _node_errors(snapshot, node, needs.facts)
    if needs.facts & PROVIDER_PARTS:
        for uuid, name in needs.roots(snapshot, nodes).items():
            yield from errors_of(name, snapshot.tree(uuid, needs.facts))
    for node in needs.peers(snapshot, nodes):
        tree = snapshot.tree(node.id, Need.USAGES)
        yield from errors_of(node.hypervisor_hostname, tree)
    yield from _cloud_errors(snapshot, needs.facts)
    for aggregate in needs.aggregates:
        members = snapshot.aggregate_members.get(aggregate.uuid)
        yield from errors_of(f'Aggregate {aggregate.name}', members)
    for noun, keys, facts in (
        ('Quota of project', needs.quotas, snapshot.quotas),
        ('Access to flavor', needs.flavor_access, snapshot.flavor_access),
        ('Provider', needs.pairings, snapshot.pairings),
        ('Consumer', needs.consumers, snapshot.consumers),
    ):
        for key in keys:
            yield from errors_of(f'{noun} {key}', facts.get(key))


def _lists_nodes(
    snapshot: Snapshot, needs: Needs, nodes: Sequence[ComputeNode]
) -> bool:
    """Tell whether a node that is missing from the list would be needed."""
    selector = needs.servers.nodes if needs.servers else needs.nodes
    if selector is None or (needs.servers and selector.is_everything):
        return False
    if needs.lists_peers(snapshot, nodes):
        return True
    return not selector.names and selector.ids is None


def _cloud_errors(snapshot: Snapshot, facts: Need) -> Iterator[ReadError]:
    if Need.CELLS in facts:
        facts |= Need.SERVICES
    for field, fact in snapshot.cloud_facts(facts).items():
        subject = _SUBJECTS.get(field, field.replace('_', ' ').capitalize())
        yield from errors_of(subject, fact)
    if Need.VOCABULARY in facts and (vocabulary := known(snapshot.vocabulary)):
        yield from errors_of('Class names', vocabulary.resource_classes)
    if Need.SHARING_PROVIDERS in facts:
        for sharing in known(snapshot.sharing_providers) or ():
            provider = sharing.provider
            yield from errors_of(provider.name, failure_of(provider, facts))
    if Need.PLACED_SERVER_IDS in facts:
        yield from errors_of('Servers', snapshot.server_ids_on(None))


def _node_errors(
    snapshot: Snapshot, node: ComputeNode, facts: Need
) -> Iterator[ReadError]:
    name = node.hypervisor_hostname
    if Need.ROOT_TRAITS in facts and node.is_qemu:
        yield from errors_of(name, snapshot.root_traits(node))
    if Need.SERVER_IDS in facts:
        yield from errors_of(name, snapshot.server_ids_on(node))
    if node.id not in snapshot.probes or Need.PROBES not in facts:
        return
    yield from node.probe_errors(snapshot.probes[node.id])
    probe = known(snapshot.probes[node.id])
    if probe and Need.CAPABILITIES in facts:
        yield from node.probe_errors(probe.capabilities)
    if probe and Need.DOMAINS in facts:
        domains = known(probe.domains)
        unread = [
            Failure(e.reason) for e in (domains.errors if domains else ())
        ]
        yield from node.probe_errors(probe.domains, *unread)


def _server_list_errors(
    snapshot: Snapshot, needs: Needs
) -> Iterator[ReadError]:
    if needs.servers is None:
        return
    if not needs.servers.nodes.is_everything:
        if not selection.select_nodes(snapshot, needs.servers.nodes):
            return
        yield from errors_of('Servers', snapshot.hides_hosts and HIDDEN_HOST)
    yield from errors_of('Servers', snapshot.servers)
    if listing := known(snapshot.servers):
        yield from listing.errors


def _server_errors(snapshot: Snapshot, needs: Needs) -> Iterator[ReadError]:
    if Need.SERVER_NODES in needs.facts:
        for server in needs.selected_servers(snapshot):
            # Whether a hidden host matters is for the question to say.
            if not server.host_is_hidden:
                yield from errors_of(server.label, snapshot.node_of(server))
    for field, servers in needs.server_facts(snapshot):
        for server in servers:
            yield from errors_of(server.label, getattr(server, field))
    for key in needs.volume_ids(snapshot):
        yield from errors_of(f'Volume {key}', snapshot.volumes.get(key))
    for image_id in needs.image_ids(snapshot):
        yield from errors_of(
            f'Image {image_id}', snapshot.disk_formats.get(image_id)
        )
