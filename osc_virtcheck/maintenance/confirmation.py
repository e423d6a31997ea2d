"""Did a cold migration that waits to be confirmed keep the guest's disks?

To confirm it deletes what the source still has of them.
"""

from typing import NamedTuple

from osc_virtcheck.model import selection
from osc_virtcheck.model.allocations import Migration
from osc_virtcheck.model.answer import Answer
from osc_virtcheck.model.fetch import Fetch
from osc_virtcheck.model.pools import PoolOptions
from osc_virtcheck.model.selection import NodeSelector, ServerSelector
from osc_virtcheck.model.snapshot import Snapshot
from osc_virtcheck.scheduler import host_state
from osc_virtcheck.scheduler.move import guests, target_filters
from osc_virtcheck.scheduler.move.guests import Method
from osc_virtcheck.scheduler.site import Scheduler


class Options(NamedTuple):
    migration: Migration
    pools: PoolOptions

    @property
    def names(self) -> tuple[str, str]:
        return self.migration.source or '', self.migration.target or ''

    @property
    def server(self) -> ServerSelector:
        return ServerSelector((self.migration.server_id,), all_projects=True)


def read(fetch: Fetch, options: Options) -> None:
    nodes = host_state.read(fetch, NodeSelector(options.names), options.pools)
    fetch.probes(nodes)
    fetch.guest_facts(fetch.servers(options.server))


def answer(snapshot: Snapshot, options: Options) -> Answer[bool]:
    """The one row is true if a run could have made this move."""
    nodes = [
        selection.select_nodes(snapshot, NodeSelector((name,)))[0]
        for name in options.names
    ]
    states = host_state.build_states(snapshot, nodes, options.pools)
    source, target = (states[node.id] for node in nodes)
    [server] = selection.select_servers(snapshot, options.server)
    filters = target_filters.keeps_disks(
        target_filters.describe_source(source, Scheduler(snapshot)),
        Method.COLD,
        needs_proof=True,
    )
    has_disk = guests.on_host(snapshot, target, server).has_local_disk
    is_safe = not has_disk or all(each.passes(target) for each in filters)
    return Answer(snapshot, [is_safe and server.is_stopped])
