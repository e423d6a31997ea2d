"""What must a facts file hold, for every command to answer from it?"""

import dataclasses
import datetime
from collections.abc import Iterator

import msgspec

from osc_virtcheck.audit import providers, storage
from osc_virtcheck.audit.catalog import RULES
from osc_virtcheck.audit.evidence import Evidence
from osc_virtcheck.audit.rule import suspects_of
from osc_virtcheck.model import selection
from osc_virtcheck.model.answer import Answer
from osc_virtcheck.model.base import (
    Fact,
    Listing,
    Unknown,
    errors_of,
    items,
    known,
)
from osc_virtcheck.model.needs import Needs
from osc_virtcheck.model.selection import ALL_NODES, ServerSelector
from osc_virtcheck.model.servers import HIDDEN_HOST
from osc_virtcheck.model.snapshot import PROVIDER_PARTS, Need, Snapshot

# The IDs follow from the servers, and the rest is asked for separately.
_FACTS = ~(
    Need.PLACED_SERVER_IDS
    | Need.SERVER_IDS
    | Need.SERVER_INDEX
    | Need.CONSOLES
    | Need.DISK_FORMATS
)

# A refresh cannot see an edit in the database. This is how long that can last.
MAX_AGE = datetime.timedelta(days=7)


@dataclasses.dataclass(frozen=True)
class Options:
    console_log: bool = False
    # With --refresh, what the file holds, or why it does not open.
    earlier: Fact[Snapshot] | None = None


def _read_nodes(snapshot: Snapshot, options: Options) -> Iterator[Needs]:
    later = Need.DELETED_SERVERS | Need.SEGMENTS
    if options.earlier and not _why_not_refresh(options.earlier, snapshot):
        yield Needs(earlier=known(options.earlier))
    else:
        # They would be out of date by the time that all servers are read.
        later |= Need.MIGRATIONS
    yield Needs(_FACTS & ~later, ALL_NODES)


def _read_servers(snapshot: Snapshot, options: Options) -> Iterator[Needs]:
    yield Needs(PROVIDER_PARTS, root_uuids=list(snapshot.roots))
    yield Needs(
        _FACTS | (Need.CONSOLES if options.console_log else Need.NOTHING),
        servers=ServerSelector(all_projects=True),
        aggregates=known(snapshot.aggregates) or (),
    )


def _read_suspects(snapshot: Snapshot, options: Options) -> Iterator[Needs]:
    """Ask for each second read that any audit of these facts can need."""
    evidence = Evidence(
        snapshot,
        selection.select_nodes(snapshot, ALL_NODES),
        is_whole_cloud=True,
    )
    yield from providers.read_pairings(evidence)
    yield from storage.read_images(evidence)
    audit = known(evidence.allocations)
    uuids = suspects_of(RULES, evidence)
    uuids.update(audit.suspects(evidence.nodes) if audit else ())
    yield Needs(consumers=sorted(uuids))


READS = (_read_nodes, _read_servers, _read_suspects)


def answer(snapshot: Snapshot, options: Options) -> Answer[Snapshot]:
    earlier = options.earlier and known(options.earlier)
    if earlier and not _why_not_refresh(earlier, snapshot):
        snapshot = msgspec.structs.replace(
            snapshot, first_saved_at=earlier.first_saved_at or earlier.saved_at
        )
    result = Answer(snapshot, [snapshot])
    result.errors += (known(snapshot.flavors) or Listing()).errors
    result.errors += errors_of('Servers', snapshot.hides_hosts and HIDDEN_HOST)
    for node in items(snapshot.nodes):
        if probe := known(snapshot.probes.get(node.id)):
            daemon = known(probe.daemon)
            result.errors += node.probe_errors(
                probe.machine, probe.config, daemon and daemon.cpu_support
            )
    if options.earlier and (
        why := _why_not_refresh(options.earlier, snapshot)
    ):
        result.remarks.append(
            f'The file cannot be refreshed, so everything was read: {why}'
        )
    return result


def _why_not_refresh(earlier: Fact[Snapshot], now: Snapshot) -> str | None:
    if isinstance(earlier, Unknown):
        # What follows is the advice to save it again, as this run does.
        return earlier.reason.partition('; ')[0]
    old, new = earlier.cloud, now.cloud
    oldest = min(earlier.saved_at, earlier.first_saved_at or earlier.saved_at)
    listing = known(earlier.servers)
    problems = {
        'it does not say when Nova was read': not earlier.servers_read_after,
        'it has another name for the cloud or the region': (
            (old.name, old.region) != (new.name, new.region)
        ),
        "it was saved with another project's login": (
            old.project_id != new.project_id
        ),
        f'it is too old, last read in full over {MAX_AGE.days} days ago': (
            now.saved_at - oldest > MAX_AGE
        ),
        "it is ahead of this machine's clock": earlier.saved_at > now.saved_at,
        'Nova was upgraded since': (
            old.newest_compute_microversion != new.newest_compute_microversion
        ),
        'it lacks some servers, or their hosts': (
            listing is None
            or earlier.hides_hosts
            or any(error.subject == 'Servers' for error in listing.errors)
        ),
    }
    return next((text for text, is_so in problems.items() if is_so), None)
