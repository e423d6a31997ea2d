"""What does a server need, before it runs only on fixed code?"""

import dataclasses
import enum
from collections.abc import Iterator

from osc_virtcheck.accel import nesting
from osc_virtcheck.maintenance.patch import findings
from osc_virtcheck.maintenance.patch.findings import Finding, Needs
from osc_virtcheck.maintenance.patch.hosts import HostPatch
from osc_virtcheck.model.answer import Certainty
from osc_virtcheck.model.base import Unknown, items, known
from osc_virtcheck.model.libvirt import Domain
from osc_virtcheck.model.servers import Server
from osc_virtcheck.model.snapshot import Snapshot


class ServerNeeds(enum.Enum):
    MOVE = 'move'
    RESTART = 'restart'
    NOTHING = 'nothing'


_FOR_SERVER = {
    Needs.UPDATE: ServerNeeds.MOVE,
    Needs.REBOOT: ServerNeeds.MOVE,
    Needs.RESTART_GUESTS: ServerNeeds.RESTART,
    Needs.NOTHING: ServerNeeds.NOTHING,
    None: None,
}


@dataclasses.dataclass(frozen=True)
class ServerPatch:
    server: Server
    needs: ServerNeeds | None
    certainty: Certainty
    evidence: str
    is_nested: bool | None


def judge(snapshot: Snapshot, host: HostPatch) -> Iterator[ServerPatch]:
    """Yield the verdict on each server of a host."""
    domains = {domain.uuid: domain for domain in items(host.domains)}
    probe, own = known(host.probe), host.without_guests
    of_host = own._replace(evidence=f'on the host, {own.evidence}')
    for server in snapshot.servers_on(host.node):
        domain = domains.get(server.id)
        found = [of_host]
        if host.fix.covers_guests and probe:
            found.append(_of_process(host, server, domain))
        worst = findings.worst(found)
        yield ServerPatch(
            server,
            _FOR_SERVER[worst.needs],
            worst.certainty,
            worst.evidence,
            nesting.can_nest(domain, probe) if domain and probe else None,
        )


def _of_process(
    host: HostPatch, server: Server, domain: Domain | None
) -> Finding:
    if domain:
        return findings.of_guest(
            domain, with_libraries=host.fix.covers_libraries
        )
    if isinstance(host.domains, Unknown):
        return findings.unread(host.domains)
    if server.is_stopped and not host.domains.errors:
        return Finding(Needs.NOTHING, 'it has no QEMU process')
    return findings.unknown('the probe did not see the domain')
