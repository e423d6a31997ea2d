"""What must a facts file hold, for every command to answer from it?"""

from collections.abc import Iterator

from osc_virtcheck.audit import ghosts, groups, providers, sizes, storage
from osc_virtcheck.audit.evidence import Evidence
from osc_virtcheck.model import selection
from osc_virtcheck.model.answer import Answer
from osc_virtcheck.model.base import (
    Fact,
    Failure,
    Listing,
    Unknown,
    errors_of,
    items,
    known,
)
from osc_virtcheck.model.needs import Needs
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.selection import ALL_NODES, ServerSelector
from osc_virtcheck.model.servers import HIDDEN_HOST, Server
from osc_virtcheck.model.snapshot import (
    PROVIDER_PARTS,
    Need,
    Snapshot,
    failure_of,
)

# The IDs follow from the servers, and the rest is asked for separately.
_FACTS = ~(
    Need.PLACED_SERVER_IDS
    | Need.SERVER_IDS
    | Need.SERVER_INDEX
    | Need.CONSOLES
    | Need.DISK_FORMATS
)


def _read_nodes(snapshot: Snapshot, console_log: bool) -> Iterator[Needs]:
    yield Needs(_FACTS & ~(Need.MIGRATIONS | Need.DELETED_SERVERS), ALL_NODES)


def _read_servers(snapshot: Snapshot, console_log: bool) -> Iterator[Needs]:
    yield Needs(PROVIDER_PARTS, root_uuids=list(snapshot.roots))
    yield Needs(
        _FACTS | (Need.CONSOLES if console_log else Need.NOTHING),
        servers=ServerSelector(all_projects=True),
        aggregates=known(snapshot.aggregates) or (),
    )


def _read_suspects(snapshot: Snapshot, console_log: bool) -> Iterator[Needs]:
    """Ask for each second read that any audit of these facts can need."""
    evidence = Evidence(
        snapshot,
        selection.select_nodes(snapshot, ALL_NODES),
        is_whole_cloud=True,
    )
    yield from providers.read_pairings(evidence)
    if audit := known(evidence.allocations):
        yield Needs(consumers=audit.suspects(evidence.nodes))
    yield from storage.read_images(evidence)
    for module in (sizes, groups, ghosts):
        yield from module.read_suspects(evidence)


READS = (_read_nodes, _read_servers, _read_suspects)


def answer(snapshot: Snapshot, console_log: bool) -> Answer[Snapshot]:
    result = Answer(snapshot, [snapshot])
    result.errors += (known(snapshot.flavors) or Listing()).errors
    result.errors += errors_of('Servers', snapshot.hides_hosts and HIDDEN_HOST)
    for node in items(snapshot.nodes):
        if probe := known(snapshot.probes.get(node.id)):
            daemon = known(probe.daemon)
            result.errors += node.probe_errors(
                probe.machine, probe.config, daemon and daemon.cpu_support
            )
    return result


def has_failed(snapshot: Snapshot) -> bool:
    """Tell whether no node was read, or neither a provider nor a server."""
    found = known(snapshot.providers) or ()
    no_provider = isinstance(snapshot.providers, Failure) or (
        bool(found) and all(failure_of(p, PROVIDER_PARTS) for p in found)
    )
    return _is_lost(snapshot.nodes) or (
        no_provider and _is_lost(snapshot.servers)
    )


def _is_lost(listing: Fact[Listing[ComputeNode] | Listing[Server]]) -> bool:
    if isinstance(listing, Unknown):
        return isinstance(listing, Failure)
    return bool(listing.errors) and not listing.items
