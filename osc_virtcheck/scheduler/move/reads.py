"""The facts that the check of a move rests on."""

from collections.abc import Iterable, Iterator

from osc_virtcheck.accel import hosts, servers
from osc_virtcheck.model.needs import Needs
from osc_virtcheck.model.servers import Server
from osc_virtcheck.model.snapshot import Need, Snapshot
from osc_virtcheck.scheduler import host_state
from osc_virtcheck.scheduler.filters import affinity
from osc_virtcheck.scheduler.request import request_spec
from osc_virtcheck.scheduler.site import Scheduler

TARGET_FACTS = (
    host_state.FACTS
    | Need.VOCABULARY
    | Need.SERVICES
    | Need.CELLS
    | Need.SEGMENTS
    | Need.SERVER_GROUPS
)
SOURCE_FACTS = TARGET_FACTS | hosts.OBSERVED | Need.ALLOCATIONS
GUEST_FACTS = (
    servers.FACTS
    | Need.BOOT_IMAGES
    | Need.BOOT_DETAILS
    | Need.VOLUMES
    | Need.VOLUME_DETAILS
    | Need.SHARES
)


def for_requests(
    snapshot: Snapshot, guests: Iterable[Server]
) -> Iterator[Needs]:
    """Yield the aggregates and other servers that the requests name."""
    groups = affinity.groups_by_member(snapshot.server_groups)
    by_id = {
        s.id: request_spec.from_server(s, groups.get(s.id)) for s in guests
    }
    if specs := list(filter(None, by_id.values())):
        yield from Scheduler(snapshot).needs(spec.zone for spec in specs)
        yield from affinity.needs(specs, known_ids=by_id.keys())
