"""Reads server groups from Nova."""

import msgspec

from osc_virtcheck.cloud.failures import malformed, repeated_page
from osc_virtcheck.cloud.identity import Identity
from osc_virtcheck.cloud.nova import PAGE_SIZE, Nova
from osc_virtcheck.facts.base import NotCollected
from osc_virtcheck.facts.servers import ServerGroup

_OWN_ONLY = NotCollected(
    "Nova shows other projects' server groups to the admin role alone"
)


class _Rules(msgspec.Struct):
    # Nova keeps whichever of the two it was given.
    max_server_per_host: int | str = 1


class _Group(msgspec.Struct):
    id: str
    name: str
    policy: str
    project_id: str
    members: frozenset[str]
    rules: _Rules | None = None


class _Groups(msgspec.Struct):
    server_groups: list[_Group]


def read(
    nova: Nova, login: Identity
) -> tuple[ServerGroup, ...] | NotCollected:
    found = {group.id: group for group in _listed(nova)}
    # Whatever the policy, Nova ignores all_projects from anyone but an admin.
    projects = {group.project_id for group in found.values()}
    others = projects - {login.project.id if login.project else None}
    if not (others or login.is_admin):
        return _OWN_ONLY
    return tuple(_group(found[key]) for key in sorted(found))


def _listed(nova: Nova) -> list[_Group]:
    groups: list[_Group] = []
    while True:
        params = {'all_projects': 1, 'limit': PAGE_SIZE, 'offset': len(groups)}
        page = nova.get('/os-server-groups', _Groups, params).server_groups
        if not page:
            return groups
        if groups and page[0].id == groups[0].id:
            raise repeated_page('Nova')
        groups += page


def _group(wire: _Group) -> ServerGroup:
    try:
        most = int((wire.rules or _Rules()).max_server_per_host)
    except ValueError as error:
        raise malformed('Nova', 'a server group has a bad rule') from error
    return ServerGroup(wire.id, wire.name, wire.policy, wire.members, most)
