"""Keeps the last whole read of a cloud in the user's cache folder.

Whatever goes wrong here costs only time: the cloud is then read whole.
"""

import contextlib
import hashlib
import os
import pathlib
from collections.abc import Callable

import msgspec
import platformdirs

import osc_virtcheck
from osc_virtcheck.cli import atomic
from osc_virtcheck.collect.identity import Identity
from osc_virtcheck.facts import file, refresh
from osc_virtcheck.model.base import NOT_ASKED, CannotAnswer, known
from osc_virtcheck.model.snapshot import Snapshot

# The last is raised for a user who has no home.
_UNUSABLE = (OSError, CannotAnswer, RuntimeError)

_FIRST_READ = (
    'Reading the whole cloud. The next question will be quick, as it reads '
    'only what has changed.'
)


class Cache:
    """One file for each Keystone, region, user and project."""

    def __init__(self, login: Identity, tell: Callable[[str], None]) -> None:
        self._login, self._tell = login, tell

    def load(self, now: Snapshot) -> Snapshot | None:
        """Return the last whole read, if it can be refreshed."""
        with contextlib.suppress(*_UNUSABLE):
            path = self._path(now)
            is_own = path.stat().st_uid == os.geteuid()
            if cached := known(file.read(str(path))) if is_own else None:
                # One login can have several names in clouds.yaml.
                cloud = msgspec.structs.replace(
                    cached.cloud, name=now.cloud.name
                )
                cached = msgspec.structs.replace(cached, cloud=cloud)
                if not refresh.why_not(cached, now):
                    return cached
        # Without the list of volumes, a refresh has to read every server.
        if self._login.sees_all_volumes:
            self._tell(_FIRST_READ)
        return None

    def save(self, snapshot: Snapshot) -> None:
        """Keep what a refresh can use. A failed read leaves the old file."""
        if refresh.why_not(snapshot, snapshot):
            return
        kept = msgspec.structs.replace(
            snapshot,
            probes={},
            boot_times={},
            scheduler_config=None,
            deleted_servers=NOT_ASKED,
        )
        with contextlib.suppress(*_UNUSABLE):
            path = self._path(snapshot)
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            atomic.write(
                str(path),
                lambda: file.encode(kept, compress=True),
                mode=0o600,
                keep_access=False,
            )
            for other in path.parent.glob(f'{self._owner(snapshot)}-*'):
                if other != path:
                    other.unlink()

    def _owner(self, snapshot: Snapshot) -> str:
        login, cloud = self._login, snapshot.cloud
        return _digest(
            login.keystone_url, cloud.region, login.user_id, cloud.project_id
        )

    def _path(self, snapshot: Snapshot) -> pathlib.Path:
        """Other roles, or another release, can get other facts."""
        reader = _digest(osc_virtcheck.__version__, *sorted(self._login.roles))
        folder = platformdirs.user_cache_path('osc-virtcheck').expanduser()
        return folder / f'{self._owner(snapshot)}-{reader}.json.gz'


def _digest(*words: str | None) -> str:
    return hashlib.sha256(repr(words).encode()).hexdigest()[:16]
