"""Who still runs the old code?"""

import dataclasses
from collections.abc import Sequence

import msgspec

from osc_virtcheck import wording
from osc_virtcheck.maintenance.patch import hosts, servers
from osc_virtcheck.maintenance.patch.fix import Fix
from osc_virtcheck.maintenance.patch.hosts import HostPatch, Needs
from osc_virtcheck.maintenance.patch.servers import ServerNeeds, ServerPatch
from osc_virtcheck.model import selection
from osc_virtcheck.model.answer import Answer, Certainty, Outcome
from osc_virtcheck.model.base import ReadError, Unknown, describe
from osc_virtcheck.model.fetch import CloudList, Fetch
from osc_virtcheck.model.selection import (
    ALL_NODES,
    NodeSelector,
    ServerSelector,
)
from osc_virtcheck.model.servers import HIDDEN_HOST, WHOLE_LIST
from osc_virtcheck.model.snapshot import Snapshot

# More reasons than this would bury the table.
_MOST_REMARKS = 5


@dataclasses.dataclass(frozen=True)
class Options:
    nodes: NodeSelector = ALL_NODES
    fix: Fix = dataclasses.field(default_factory=Fix)
    check: bool = False
    # For columns that need reads of their own.
    with_zones: bool = False
    with_boot_times: bool = False
    with_projects: bool = False

    @property
    def hypervisors(self) -> NodeSelector:
        """The operator does not patch a bare-metal node, its tenant does."""
        return msgspec.structs.replace(self.nodes, with_bare_metal=False)

    @property
    def servers(self) -> ServerSelector:
        return ServerSelector(nodes=self.nodes, all_projects=True)


def read_hosts(fetch: Fetch, options: Options) -> None:
    zones = [CloudList.SERVICES] if options.with_zones else []
    nodes = fetch.nodes(options.hypervisors, *zones)
    hosts.read(fetch, nodes, options.fix)
    if options.with_boot_times:
        hosts.read_boot_times(fetch, nodes)


def read_servers(fetch: Fetch, options: Options) -> None:
    fetch.whole_cloud(options.nodes)
    fetch.nodes_of(fetch.servers(options.servers))
    read_hosts(fetch, options)
    if options.with_projects:
        fetch.lists(CloudList.PROJECTS)


def answer_for_hosts(
    snapshot: Snapshot, options: Options
) -> Answer[HostPatch]:
    result = Answer(snapshot, _judge_hosts(snapshot, options))
    matched = selection.select_nodes(snapshot, options.nodes)
    result.name_left_out(options.nodes, matched)
    result.explain_bare_metal(options.nodes, matched)
    _conclude(result, options)
    return result


def answer_for_servers(
    snapshot: Snapshot, options: Options
) -> Answer[ServerPatch]:
    found = {
        each.server.id: each
        for host in _judge_hosts(snapshot, options)
        for each in servers.judge(snapshot, host)
    }
    rows = []
    for server in selection.select_servers(snapshot, options.servers):
        node = snapshot.node_of(server)
        if server.id in found:
            rows.append(found[server.id])
        elif isinstance(node, Unknown):
            rows.append(
                ServerPatch(server, None, Certainty.UNKNOWN, node.reason, None)
            )
    result = Answer(snapshot, rows)
    matched = selection.select_nodes(snapshot, options.nodes)
    result.name_left_out(options.nodes, matched)
    if snapshot.hides_hosts:
        result.errors.append(ReadError(WHOLE_LIST, HIDDEN_HOST.reason))
    _conclude(result, options)
    return result


def _judge_hosts(snapshot: Snapshot, options: Options) -> list[HostPatch]:
    nodes = selection.select_nodes(snapshot, options.hypervisors)
    return [hosts.judge(snapshot, node, options.fix) for node in nodes]


def _conclude(
    result: Answer[HostPatch] | Answer[ServerPatch], options: Options
) -> None:
    """Say why a row is null, unless a read error does, and add the check."""
    rows: Sequence[HostPatch | ServerPatch] = result.rows
    unread = {error.subject for error in result.errors}
    lines = describe(
        ReadError(_names(row)[0], row.evidence)
        for row in rows
        if row.needs is None and unread.isdisjoint(_names(row))
    )
    if len(lines) > _MOST_REMARKS:
        count = wording.count(sum(row.needs is None for row in rows), 'row')
        lines = [f'{count} without a verdict; add --long to see why']
    result.remarks += lines
    if options.check:
        result.check(rows, (_outcome(row.needs) for row in rows))


def _names(row: HostPatch | ServerPatch) -> list[str]:
    """Return what a read error could call it, its own name first."""
    if isinstance(row, HostPatch):
        return [row.node.hypervisor_hostname]
    return [row.server.label, row.server.hypervisor_hostname or '']


def _outcome(needs: Needs | ServerNeeds | None) -> Outcome:
    if needs is None:
        return Outcome.UNSETTLED
    is_fixed = needs in (Needs.NOTHING, ServerNeeds.NOTHING)
    return Outcome.CLEAR if is_fixed else Outcome.FOUND
