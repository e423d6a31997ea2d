"""Do these servers run on KVM or on emulation?"""

import dataclasses
from collections.abc import Sequence

import msgspec

from osc_virtcheck import wording
from osc_virtcheck.accel import domain_type, hosts, live_domain
from osc_virtcheck.accel.domain_type import GuestVerdict
from osc_virtcheck.model import selection
from osc_virtcheck.model.advice import NO_OPTIONS, Advice
from osc_virtcheck.model.answer import Answer, Certainty
from osc_virtcheck.model.base import (
    NOT_ASKED,
    Failure,
    ReadError,
    errors_of,
    known,
)
from osc_virtcheck.model.fetch import Fetch
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.selection import ServerSelector
from osc_virtcheck.model.servers import HIDDEN_HOST, Server
from osc_virtcheck.model.snapshot import Snapshot

_NO_CONSOLE = Failure(
    'the facts file holds no console log for it; save one with --console-log'
)


@dataclasses.dataclass(frozen=True)
class Options:
    servers: ServerSelector
    console_log: bool = False
    only_emulated: bool = False
    shows_evidence: bool = False
    check: bool = False
    accept_inferred: bool = False
    advice: Advice = NO_OPTIONS


def read(fetch: Fetch, options: Options) -> None:
    selector = options.servers
    if not (selector.names or selector.project or selector.is_own_project):
        fetch.whole_cloud(selector.nodes)
    servers = fetch.servers(selector)
    # No host is probed for a name that means several servers.
    selection.select_servers(fetch.snapshot, selector)
    hosts.read_evidence(fetch, fetch.nodes_of(servers))

    # Only these servers' images can decide a domain type.
    with_image = list(filter(fetch.snapshot.is_on_qemu, servers))
    if options.console_log:
        running = list(filter(fetch.snapshot.may_ask_console, servers))
        fetch.server_facts(running, 'console')
        with_image += (server for server in running if server.host_is_hidden)
    fetch.server_facts(with_image, 'boot_image')


def verdicts(
    snapshot: Snapshot,
    servers: Sequence[Server],
    advice: Advice = NO_OPTIONS,
    *,
    console_log: bool = False,
) -> list[GuestVerdict]:
    nodes = {server.id: snapshot.node_of(server) for server in servers}
    by_node = hosts.verdicts(
        snapshot, set(filter(None, map(known, nodes.values()))), advice
    )
    newest = snapshot.cloud.newest_compute_microversion

    def judge(server: Server) -> GuestVerdict:
        # A facts file can hold hints that were not asked for, or lack some.
        wanted = console_log and snapshot.may_ask_console(server)
        if wanted and server.console == NOT_ASKED:
            server = msgspec.structs.replace(server, console=_NO_CONSOLE)
        elif not wanted and server.console != NOT_ASKED:
            server = msgspec.structs.replace(server, console=NOT_ASKED)
        node = nodes[server.id]
        if not isinstance(node, ComputeNode):
            return domain_type.judge(server, node, newest)
        inferred = domain_type.judge(server, by_node[node.id], newest)
        return live_domain.observe(inferred, by_node[node.id])

    return [judge(server) for server in servers]


def answer(snapshot: Snapshot, options: Options) -> Answer[GuestVerdict]:
    servers = selection.select_servers(snapshot, options.servers)
    found = verdicts(
        snapshot, servers, options.advice, console_log=options.console_log
    )
    result = Answer(
        snapshot,
        (v for v in found if v.may_be_emulated or not options.only_emulated),
    )
    selector = options.servers
    # Whoever is shown the hosts can usually list other projects too.
    if selector.is_own_project and not (
        selector.names or snapshot.hides_hosts
    ):
        result.remarks.append(
            'Looked at the current project only; add --all-projects for all'
        )
    hidden = f'{HIDDEN_HOST.reason}; --console-log can still give a hint'
    for server in (verdict.server for verdict in found):
        result.errors += errors_of(server.label, server.console)
        if server.host_is_hidden and not options.console_log:
            result.errors.append(ReadError(server.label, hidden))

    unknown = [
        v.server.label for v in found if v.certainty is Certainty.UNKNOWN
    ]
    if unknown and result.is_complete and not options.shows_evidence:
        result.remarks.append(
            f'{wording.some(unknown)}: no verdict; add --long to see why'
        )
    if options.check:
        accept = options.accept_inferred
        result.check(found, (v.outcome(accept_inferred=accept) for v in found))
        if not accept and (inferred := sum(v.is_inferred_kvm for v in found)):
            result.remarks.append(
                f'{wording.count(inferred, "server")}: KVM is likely, but not '
                'confirmed; add --probe ssh to confirm it, or '
                '--accept-inferred to let it pass'
            )
    return result
