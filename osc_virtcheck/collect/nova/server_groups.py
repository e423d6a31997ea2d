"""Reads server groups from Nova."""

import msgspec

from osc_virtcheck.collect.http import paging
from osc_virtcheck.collect.http.failures import ApiError, malformed
from osc_virtcheck.collect.identity import Identity
from osc_virtcheck.collect.nova.client import PAGE_SIZE, Nova
from osc_virtcheck.model.base import NotCollected
from osc_virtcheck.model.servers import ServerGroup

_OWN_ONLY = NotCollected(
    "Nova shows other projects' server groups to the admin role alone"
)

# How often to start the list anew if it changes while it is read.
_ATTEMPTS = 3


class _Rules(msgspec.Struct):
    # Nova stores a number or a string, as the user gave it.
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
    for _ in range(_ATTEMPTS):
        if (found := _listed(nova)) is not None:
            break
    else:
        raise ApiError(
            "Nova's list of server groups changed each time it was read; try "
            'again, and check any proxy in front of Nova'
        )
    # Whatever the policy, Nova ignores all_projects from anyone but an admin.
    projects = {group.project_id for group in found.values()}
    others = projects - {login.project.id if login.project else None}
    if not (others or login.is_admin):
        return _OWN_ONLY
    return tuple(_group(found[key]) for key in sorted(found))


def _listed(nova: Nova) -> dict[str, _Group] | None:
    """Return the groups by ID, or None if the list changed meanwhile.

    Nova pages it by offset, so deleting a group moves a later one to a page
    that was already read. Each page therefore starts with the last group of
    the page before, which shows that nothing has moved.
    """
    limit = paging.Limit('Nova')
    groups: dict[str, _Group] = {}
    overlap: list[str] = []
    while True:
        offset = len(groups) - len(overlap)
        params = {'all_projects': 1, 'limit': PAGE_SIZE, 'offset': offset}
        page = nova.get('/os-server-groups', _Groups, params).server_groups
        ids = [group.id for group in page]
        groups.update(zip(ids, page, strict=True))
        if ids[: len(overlap)] != overlap or len(groups) != offset + len(ids):
            return None
        if not page:
            return groups
        limit.count(ids[len(overlap) :])
        overlap = ids[-1:] if len(ids) > 1 else []


def _group(wire: _Group) -> ServerGroup:
    try:
        most = int((wire.rules or _Rules()).max_server_per_host)
    except ValueError as error:
        raise malformed('Nova', 'a server group has a bad rule') from error
    return ServerGroup(wire.id, wire.name, wire.policy, wire.members, most)
