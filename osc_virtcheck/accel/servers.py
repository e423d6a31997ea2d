"""Do these servers run on KVM or on emulation?"""

import dataclasses
from collections.abc import Iterator, Sequence

import msgspec

from osc_virtcheck import wording
from osc_virtcheck.accel import domain_type, hosts, live_domain
from osc_virtcheck.accel.domain_type import GuestVerdict
from osc_virtcheck.model import selection
from osc_virtcheck.model.answer import Answer, Certainty
from osc_virtcheck.model.base import (
    NOT_ASKED,
    Failure,
    ReadError,
    errors_of,
    known,
)
from osc_virtcheck.model.needs import Needs
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.selection import ServerSelector
from osc_virtcheck.model.servers import HIDDEN_HOST, Server
from osc_virtcheck.model.snapshot import Need, Snapshot

FACTS = hosts.OBSERVED | Need.SERVER_NODES | Need.QEMU_IMAGES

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


def _read_servers(snapshot: Snapshot, options: Options) -> Iterator[Needs]:
    yield Needs(servers=options.servers)


def _read_evidence(snapshot: Snapshot, options: Options) -> Iterator[Needs]:
    # No host is probed for a name that means several servers.
    selection.select_servers(snapshot, options.servers)
    consoles = Need.CONSOLES if options.console_log else Need.NOTHING
    yield Needs(FACTS | consoles, servers=options.servers)


READS = (_read_servers, _read_evidence)


def verdicts(
    snapshot: Snapshot, servers: Sequence[Server], *, console_log: bool = False
) -> list[GuestVerdict]:
    nodes = {server.id: snapshot.node_of(server) for server in servers}
    by_node = hosts.verdicts(
        snapshot, set(filter(None, map(known, nodes.values())))
    )
    newest = snapshot.cloud.newest_compute_microversion

    def judge(server: Server) -> GuestVerdict:
        # A facts file can hold hints that were not asked for, or lack some.
        if not (console_log and snapshot.may_ask_console(server)):
            server = msgspec.structs.replace(server, console=NOT_ASKED)
        elif server.console == NOT_ASKED:
            server = msgspec.structs.replace(server, console=_NO_CONSOLE)
        node = nodes[server.id]
        if not isinstance(node, ComputeNode):
            return domain_type.judge(server, node, newest)
        inferred = domain_type.judge(server, by_node[node.id], newest)
        return live_domain.observe(inferred, by_node[node.id])

    return [judge(server) for server in servers]


def answer(snapshot: Snapshot, options: Options) -> Answer[GuestVerdict]:
    servers = selection.select_servers(snapshot, options.servers)
    found = verdicts(snapshot, servers, console_log=options.console_log)
    result = Answer(
        snapshot,
        (v for v in found if v.may_be_emulated or not options.only_emulated),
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
            f'{wording.some(unknown)}: no verdict; --long says why'
        )
    if options.check:
        accept = options.accept_inferred
        result.check(found, (v.outcome(accept_inferred=accept) for v in found))
        if not accept and (inferred := sum(v.is_inferred_kvm for v in found)):
            result.remarks.append(
                f'{wording.count(inferred, "server")}: kvm is only inferred, '
                'as no API can see a stale guest; --probe settles that, and '
                '--accept-inferred lets it pass'
            )
    return result
