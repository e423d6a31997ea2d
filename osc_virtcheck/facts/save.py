"""What must a facts file hold, for every command to answer from it?"""

import dataclasses
from collections.abc import Callable

from osc_virtcheck.audit import audit, room
from osc_virtcheck.facts import refresh
from osc_virtcheck.maintenance.patch import hosts
from osc_virtcheck.model.answer import Answer
from osc_virtcheck.model.base import (
    Fact,
    Listing,
    Unknown,
    errors_of,
    items,
    known,
)
from osc_virtcheck.model.fetch import CloudList, Fetch
from osc_virtcheck.model.selection import ALL_NODES, ALL_SERVERS
from osc_virtcheck.model.servers import HIDDEN_HOST, WHOLE_LIST
from osc_virtcheck.model.snapshot import PROVIDER_PARTS, Snapshot


@dataclasses.dataclass(frozen=True)
class Options:
    console_log: bool = False
    # With --refresh, gives what the file holds, or why it does not open.
    earlier: Callable[[], Fact[Snapshot]] | None = None


def read(fetch: Fetch, options: Options) -> None:
    def to_refresh(now: Snapshot) -> Snapshot | None:
        if options.earlier and not _why_not_refresh(options, now):
            return known(options.earlier())
        return None

    fetch.start_from(to_refresh if options.earlier else None)
    fetch.whole_cloud(probe=True)
    earlier = to_refresh(fetch.snapshot)
    if not earlier:
        fetch.zone_pins()

    nodes = fetch.nodes(ALL_NODES, *CloudList, parts=PROVIDER_PARTS)
    fetch.probes(nodes, capabilities=True, domains=True)
    if not earlier:
        # It takes a second list of the hypervisors, too slow for a refresh.
        hosts.read_boot_times(fetch, nodes)
    fetch.every_provider()
    fetch.cells()
    fetch.aggregate_members(known(fetch.snapshot.aggregates) or ())
    servers = fetch.servers(ALL_SERVERS)
    fetch.nodes_of(servers)
    fetch.guest_facts(servers)
    if options.console_log:
        running = list(filter(fetch.snapshot.may_ask_console, servers))
        fetch.server_facts(running, 'console')
    # The second reads that an audit of the file can need. Headroom has none.
    ignores = [(room.no_headroom.id, None)]
    audit.read(fetch, audit.Options(ignores=ignores, without_probes=None))


def answer(snapshot: Snapshot, options: Options) -> Answer[Snapshot]:
    result = Answer(snapshot, [snapshot])
    result.errors += (known(snapshot.flavors) or Listing()).errors
    result.errors += errors_of(
        WHOLE_LIST, snapshot.hides_hosts and HIDDEN_HOST
    )
    for node in items(snapshot.nodes):
        if probe := known(snapshot.probes.get(node.id)):
            daemon = known(probe.daemon)
            result.errors += node.probe_errors(
                probe.machine, probe.config, daemon and daemon.cpu_support
            )
    if why := _why_not_refresh(options, snapshot):
        result.remarks.append(
            f'The file cannot be refreshed, so everything was read: {why}'
        )
    return result


def _why_not_refresh(options: Options, now: Snapshot) -> str | None:
    if options.earlier is None:
        return None
    if isinstance(earlier := options.earlier(), Unknown):
        return earlier.reason
    return refresh.why_not(earlier, now)
