"""Finds the file system behind a path, as a process sees it.

Unlike the path itself, the table of mounts is open to every user.
"""

import re
from typing import Iterator, List, NamedTuple, Optional

from .files import HOST


class Mount(NamedTuple):
    id: str
    parent_id: str
    # As major:minor.
    device: str
    # The directory of the file system that shows at ``point``. Neither ends
    # in a slash.
    root: str
    point: str
    type: str
    source: str
    # They can name a user, so they never leave the host.
    options: List[str]

    def inner_path(self, path: str) -> str:
        """Return where a path under this mount is in its file system."""
        return self.root + path[len(self.point) :]


def find_mount(pid: str, path: str) -> Optional[Mount]:
    """Return the mount of a path that has no symbolic links."""
    table = list(_table(pid))
    ids = {mount.id for mount in table}
    above = [m for m in table if (path + '/').startswith(m.point + '/')]
    children = [
        m for m in above if m.parent_id not in ids or m.parent_id == m.id
    ]
    found = None
    while children:
        # A mount hides the deeper ones that have the same parent.
        found = min(children, key=lambda mount: len(mount.point))
        above.remove(found)
        children = [m for m in above if m.parent_id == found.id]
    return found


def _table(pid: str) -> Iterator[Mount]:
    text = HOST.text(f'/proc/{pid}/mountinfo') or ''
    for line in filter(None, text.split('\n')):
        fields = [_unescape(field) for field in line.split(' ')]
        mount_id, parent_id, device, root, point = fields[:5]
        kind, source, options = fields[-3:]
        yield Mount(
            mount_id,
            parent_id,
            device,
            root.rstrip('/'),
            point.rstrip('/'),
            kind,
            source,
            options.split(','),
        )


def _unescape(field: str) -> str:
    return re.sub(r'\\([0-7]{3})', lambda m: chr(int(m.group(1), 8)), field)
