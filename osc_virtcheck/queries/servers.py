"""Which servers do the options mean, and which hosts are they on?"""

from collections.abc import Sequence

from osc_virtcheck.model import selection
from osc_virtcheck.model.base import (
    CannotAnswer,
    Fact,
    Failure,
    Unknown,
    require,
)
from osc_virtcheck.model.nodes import Host
from osc_virtcheck.model.reader import HIDDEN_HOST, ServerQuery
from osc_virtcheck.model.selection import ServerSelector
from osc_virtcheck.model.servers import Server
from osc_virtcheck.model.source import Source


def select(source: Source, selector: ServerSelector) -> tuple[Server, ...]:
    hosts = None
    if not selector.hosts.is_everything:
        hosts = source.hosts(selector.hosts)
    project_id = None
    if selector.project is not None:
        project_id = _project_id(source, selector.project)
    by_default = not (project_id or selector.all_projects) and hosts is None
    if by_default:
        project_id = source.cloud().project_id

    servers: list[Server] = []
    earlier_gaps = len(source.gaps)
    if hosts is None or hosts:
        service_hosts = frozenset(h.service_host for h in hosts or ())
        query = ServerQuery(selector.names, project_id, service_hosts)
        servers = _listed_servers(source, query)
    if hosts is not None:
        servers = _on_hosts(servers, hosts)

    # An ID is enough to mean a server outside the login's own project.
    ids = {name.lower() for name in selector.names} if by_default else ()
    servers = [
        server
        for server in servers
        if project_id in (None, server.project_id) or server.id in ids
    ]
    if selector.names:
        advice = (
            'add --all-projects to look beyond the current project'
            if by_default
            else 'check it and the options that select servers'
        )
        if unread := source.gaps[earlier_gaps:]:
            gap = unread[0]
            advice += f'; some were not read ({gap.subject}: {gap.reason})'
        servers = [
            selection.find(servers, name, 'server', advice)
            for name in selector.names
        ]
    return selection.sorted_servers(servers)


def hosts_of(
    source: Source, servers: Sequence[Server]
) -> dict[str, Fact[Host] | None]:
    """Return each server's host by server ID; None where it has none."""
    names = {s.hypervisor_hostname for s in servers if s.hypervisor_hostname}
    listing = source.reader.hosts(names) if names else None
    hosts: dict[tuple[str | None, str | None], Host] = {}
    if listing is not None and not isinstance(listing, Unknown):
        hosts = {_place(host): host for host in listing.items}

    def host_of(server: Server) -> Fact[Host] | None:
        if server.cell_is_down:
            return Failure('its cell is down')
        if server.host_is_hidden:
            return HIDDEN_HOST
        if server.service_host is None:
            return None
        if isinstance(listing, Unknown):
            return listing
        return hosts.get(_place(server)) or Failure(
            f'Nova lists no hypervisor for the host {server.service_host}'
        )

    found = {server.id: host_of(server) for server in servers}
    for server in servers:
        # Whether a hidden host matters is for the command to say.
        if (host := found[server.id]) is not HIDDEN_HOST:
            source.noted(host, server.label)
    return found


def _listed_servers(source: Source, query: ServerQuery) -> list[Server]:
    listing = require(source.reader.servers(query), 'the servers')
    source.gaps += listing.gaps
    return list(listing.items)


def _project_id(source: Source, name: str) -> str:
    projects = require(source.reader.projects(name), 'the projects')
    advice = "'openstack project list' shows them all"
    return selection.find(projects, name, 'project', advice).id


def _place(record: Host | Server) -> tuple[str | None, str | None]:
    return record.service_host, record.hypervisor_hostname


def _on_hosts(
    servers: Sequence[Server], hosts: Sequence[Host]
) -> list[Server]:
    if any(server.host_is_hidden for server in servers):
        raise CannotAnswer(f'Cannot select by host: {HIDDEN_HOST.reason}')
    places = {_place(host) for host in hosts}
    # A libvirt service has one node, whose old name its servers can keep.
    machines = {host.service_host for host in hosts if host.is_qemu}
    return [
        s for s in servers if _place(s) in places or s.service_host in machines
    ]
