"""Finds the hosts and servers that a command line selects.

The same functions select from a live cloud and from a facts file. A filter
that is sent to an API only saves time.
"""

import difflib
import enum
import re
from collections.abc import Iterable, Sequence
from typing import TypeVar

from osc_virtcheck import wording
from osc_virtcheck.model.base import (
    CannotAnswer,
    NotFound,
    Record,
    Unknown,
    items,
    known,
    require,
)
from osc_virtcheck.model.flavors import Flavor, Image
from osc_virtcheck.model.nodes import Aggregate, ComputeNode
from osc_virtcheck.model.servers import (
    HIDDEN_HOST,
    Project,
    Server,
    ServerGroup,
)
from osc_virtcheck.model.snapshot import Snapshot

_Named = TypeVar(
    '_Named', Aggregate, Flavor, Image, Project, Server, ServerGroup
)

# How alike a name has to be, to be offered for a mistyped one.
_ALIKE = 0.8
_UUID = re.compile(r'[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}', re.IGNORECASE)


class NodeSelector(Record, frozen=True):
    """A node has to match one value of each field that is set."""

    names: tuple[str, ...] = ()
    zones: tuple[str, ...] = ()
    aggregates: tuple[str, ...] = ()
    # For a later read about nodes that are already in the snapshot.
    ids: frozenset[str] | None = None
    with_bare_metal: bool = True

    @property
    def is_everything(self) -> bool:
        return self.ids is None and not (
            self.names or self.zones or self.aggregates
        )


ALL_NODES = NodeSelector()


def these(nodes: Iterable[ComputeNode]) -> NodeSelector:
    return NodeSelector(ids=frozenset(node.id for node in nodes))


class ServerSelector(Record, frozen=True):
    """With nothing set, the servers of the project that logged in."""

    names: tuple[str, ...] = ()
    nodes: NodeSelector = ALL_NODES
    project: str | None = None
    all_projects: bool = False

    @property
    def is_own_project(self) -> bool:
        return self.nodes.is_everything and not (
            self.project or self.all_projects
        )


ALL_SERVERS = ServerSelector(all_projects=True)


class Match(enum.IntEnum):
    """The names that a host has. A match on an earlier one wins."""

    ID = enum.auto()
    HYPERVISOR_HOSTNAME = enum.auto()
    SERVICE_HOST = enum.auto()
    SHORT_NAME = enum.auto()


_WAYS = tuple(Match)


def is_uuid(text: str) -> bool:
    return _UUID.fullmatch(text) is not None


def natural(name: str) -> tuple[list[str], str]:
    """Return a sort key that puts node-2 before node-10."""
    parts = re.split(r'([0-9]+)', name.lower())
    parts[1::2] = [digits.zfill(20) for digits in parts[1::2]]
    return parts, name


def sorted_nodes(nodes: Iterable[ComputeNode]) -> tuple[ComputeNode, ...]:
    """Return hosts once each, in the order in which rows show them."""
    unique = {node.id: node for node in nodes}.values()
    return tuple(
        sorted(unique, key=lambda h: (natural(h.hypervisor_hostname), h.id))
    )


def sorted_servers(servers: Iterable[Server]) -> tuple[Server, ...]:
    """Return servers once each, in the order in which rows show them."""
    unique = {server.id: server for server in servers}.values()
    return tuple(sorted(unique, key=lambda s: (natural(s.label), s.id)))


def match_nodes(
    nodes: Sequence[ComputeNode], name: str
) -> tuple[Match | None, list[ComputeNode]]:
    """Return the best way in which a name matches, and the hosts it does."""
    wanted = name.lower()
    for match in Match:
        if found := [h for h in nodes if _name(h, match).lower() == wanted]:
            return match, found
    return None, []


def _name(node: ComputeNode, match: Match) -> str:
    if match is Match.ID:
        return node.id
    if match is Match.SERVICE_HOST:
        return node.service_host
    if match is Match.SHORT_NAME:
        return node.hypervisor_hostname.partition('.')[0]
    return node.hypervisor_hostname


def _nearest(name: str, names: Iterable[str]) -> str | None:
    close = difflib.get_close_matches(name, set(names), n=1, cutoff=_ALIKE)
    return f'did you mean {close[0]}?' if close else None


def find_nodes(nodes: Sequence[ComputeNode], name: str) -> list[ComputeNode]:
    """Return the host with this name, or every node of this service host."""
    match, found = match_nodes(nodes, name)
    if match is None:
        advice = _nearest(name, (node.service_host for node in nodes)) or (
            "'openstack hypervisor accel list' shows them all"
        )
        raise NotFound(
            f"No hypervisor has the ID, hostname or service host '{name}'; "
            f'{advice}'
        )
    if match is Match.SERVICE_HOST:
        return found
    return [only_node(found, name)]


def only_node(nodes: Sequence[ComputeNode], name: str) -> ComputeNode:
    """Return the one host that a name matched, or raise ``CannotAnswer``."""
    if len(nodes) == 1:
        return nodes[0]
    if not nodes:
        raise CannotAnswer(
            f"Hypervisor '{name}' is not in the selected zones and aggregates"
        )
    ordered = sorted_nodes(nodes)
    names = [node.hypervisor_hostname for node in ordered]
    if len(set(names)) < len(names):
        names = [node.id for node in ordered]
    raise CannotAnswer(
        f"More than one hypervisor matches '{name}': {wording.some(names)}; "
        'give one of these'
    )


def find(
    records: Iterable[_Named], name: str, noun: str, advice: str
) -> _Named:
    """Return the one record with this ID, or else with this name."""
    records = list(records)
    found = [record for record in records if name.lower() in _ids(record)]
    named = [record for record in records if record.name == name]
    # An aggregate's ID is a small number, which can also be a name.
    is_number = name.isdigit() and noun == 'aggregate'
    if named and (is_number or not found):
        found = named
    if not found:
        advice = _nearest(name, (r.name or '' for r in records)) or advice
        raise NotFound(f"No {noun} has the name or ID '{name}'; {advice}")
    if len(found) > 1:
        ids = wording.some(sorted(str(record.id) for record in found))
        raise CannotAnswer(
            f"More than one {noun} is named '{name}': {ids}; give the ID"
        )
    return found[0]


def _ids(record: _Named) -> tuple[str, ...]:
    if isinstance(record, Aggregate):
        return str(record.id), record.uuid
    return (record.id.lower(),)


def find_aggregates(
    snapshot: Snapshot, names: Iterable[str]
) -> list[Aggregate]:
    aggregates = require(snapshot.aggregates, 'the aggregates')
    advice = "'openstack aggregate list' shows them all"
    return [find(aggregates, name, 'aggregate', advice) for name in names]


def find_flavors(snapshot: Snapshot, names: Sequence[str]) -> list[Flavor]:
    """Return the flavors with these names or IDs; with none, all."""
    listing = require(snapshot.flavors, 'the flavors')
    if not names:
        return sorted(listing.items, key=lambda f: (natural(f.name), f.id))
    for error in listing.errors:
        if error.subject in names:
            raise CannotAnswer(f'{error.subject}: {error.reason}')
    advice = "'openstack flavor list --all' shows them all"
    found = (find(listing.items, name, 'flavor', advice) for name in names)
    return list({flavor.id: flavor for flavor in found}.values())


def find_image(snapshot: Snapshot, name: str) -> Image:
    images = require(snapshot.images, 'the images')
    # An image is often hidden because a newer one has taken its name.
    meant = (i for i in images if not i.is_hidden or i.id == name.lower())
    return find(meant, name, 'image', "'openstack image list' shows them all")


def find_project(snapshot: Snapshot, name: str) -> Project:
    projects = require(snapshot.projects, 'the projects')
    advice = "'openstack project list' shows them all"
    return find(projects, name, 'project', advice)


def select_nodes(
    snapshot: Snapshot, selector: NodeSelector
) -> tuple[ComputeNode, ...]:
    """Return the selected nodes, in the order in which rows show them."""
    allowed = allowed_hosts(snapshot, selector)
    listing = require(snapshot.nodes, 'the hypervisors')
    nodes = [] if selector.names else list(listing.items)
    # One pass over a long list, however many names there are.
    wanted = {name.lower() for name in selector.names}
    named = [
        n
        for n in listing.items
        if wanted and any(_name(n, way).lower() in wanted for way in _WAYS)
    ]
    for name in selector.names:
        is_found = bool(match_nodes(named, name)[1])
        for error in listing.errors:
            if name.lower() in error.subject.lower() and not is_found:
                raise CannotAnswer(f'{error.subject}: {error.reason}')
        nodes += find_nodes(named if is_found else listing.items, name)
    return sorted_nodes(
        node
        for node in nodes
        if all(node.service_host in hosts for hosts in allowed)
        and (selector.ids is None or node.id in selector.ids)
        and (selector.with_bare_metal or not node.is_bare_metal)
    )


def allowed_hosts(
    snapshot: Snapshot, selector: NodeSelector
) -> list[set[str]]:
    """Return the hosts of the selected aggregates, and those of the zones."""
    allowed = []
    if selector.aggregates:
        chosen = find_aggregates(snapshot, selector.aggregates)
        allowed.append({host for a in chosen for host in a.service_hosts})
    if selector.zones:
        zones = require(snapshot.zones, 'the availability zones')
        # A zone with no host yet shows only in its aggregate.
        names = {
            *zones.values(),
            *(a.zone for a in known(snapshot.aggregates) or ()),
        }
        for zone in selector.zones:
            if zone not in names:
                some = wording.some(sorted(filter(None, names)), most=10)
                raise NotFound(
                    f"No availability zone is named '{zone}'; the zones are "
                    f'{some or "none"}'
                )
        allowed.append({h for h in zones if zones[h] in selector.zones})
    return allowed


def project_id(snapshot: Snapshot, selector: ServerSelector) -> str | None:
    """Return the project that the selected servers have to be in, if any."""
    if selector.project:
        return find_project(snapshot, selector.project).id
    return snapshot.cloud.project_id if selector.is_own_project else None


def match_servers(
    snapshot: Snapshot, selector: ServerSelector
) -> list[Server]:
    """Return those of the selected servers that could be read."""
    servers = items(snapshot.servers)
    if not selector.nodes.is_everything:
        nodes = select_nodes(snapshot, selector.nodes)
        ids = {
            server.id for node in nodes for server in snapshot.servers_on(node)
        }
        servers = tuple(server for server in servers if server.id in ids)
    project = project_id(snapshot, selector)
    names, ids = set(selector.names), {name.lower() for name in selector.names}
    return [
        s
        for s in servers
        if (not names or s.name in names or s.id in ids)
        # An ID also finds a server outside the login's own project.
        and (
            project in (None, s.project_id)
            or (selector.is_own_project and s.id in ids)
        )
    ]


def select_servers(
    snapshot: Snapshot, selector: ServerSelector
) -> tuple[Server, ...]:
    """Like ``match_servers``, but each name has to match one server."""
    servers, listing = match_servers(snapshot, selector), snapshot.servers
    if selector.nodes.is_everything or select_nodes(snapshot, selector.nodes):
        require(listing, 'the servers')
    if not selector.nodes.is_everything and snapshot.hides_hosts:
        raise CannotAnswer(f'Cannot select by host: {HIDDEN_HOST.reason}')
    advice = 'check it and the options that select servers'
    if selector.is_own_project:
        advice = 'add --all-projects to look beyond the current project'
    if not isinstance(listing, Unknown) and listing.errors:
        error = listing.errors[0]
        advice += f'; some were not read ({error.subject}: {error.reason})'
    named = [find(servers, name, 'server', advice) for name in selector.names]
    return sorted_servers(named or servers)
