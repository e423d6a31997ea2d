"""Finds a missing permission before any guest moves.

No API tells what a login may do. But Nova applies its policy first, so a
request that cannot succeed shows it: the answer is 403, or another refusal.
"""

import functools
import http
import uuid
from collections.abc import Iterable, Iterator

from osc_virtcheck.collect.http.failures import ApiError
from osc_virtcheck.collect.nova.client import Nova
from osc_virtcheck.execute import migrations, services, writes
from osc_virtcheck.execute.journal import Journal
from osc_virtcheck.maintenance.moves import Move
from osc_virtcheck.model.base import CannotAnswer
from osc_virtcheck.scheduler.move.guests import Method

# Nova counts its migrations from 1.
_NO_MIGRATION = 0


class Rights:
    def __init__(
        self, nova: Nova, journal: Journal, project_id: str | None
    ) -> None:
        self._nova, self._journal = nova, journal
        self._project_id = project_id
        self._may_disable = False
        self._checked: set[tuple[Method, bool]] = set()

    def require(self, moves: Iterable[Move]) -> None:
        """Raise ``CannotAnswer`` unless the login may make all these moves."""
        patiently = self._journal.patiently
        if not self._may_disable:
            write = services.disable(str(uuid.uuid4()), 'virtcheck')
            if why := patiently(lambda: self._why_forbidden([write])):
                raise CannotAnswer(f'Cannot disable a host: {why}')
            self._may_disable = True
        for move in moves:
            if move.is_ready and self._kind(move) not in self._checked:
                if why := patiently(functools.partial(self._check, move)):
                    raise CannotAnswer(
                        f'Cannot move {move.server.label}: {why}'
                    )

    def _kind(self, move: Move) -> tuple[Method, bool]:
        """Policy can allow more in the login's own project."""
        return move.check.method, move.server.project_id == self._project_id

    def _check(self, move: Move) -> str | None:
        key = move.server.id
        try:
            migrations.read_newest(self._nova, key)
            why = self._why_forbidden(self._harmless(key, move.check.method))
            # Nova looks for the server first, and it may have been deleted.
            if not why and migrations.read_server(self._nova, key):
                self._checked.add(self._kind(move))
        except ApiError as error:
            if error.status != http.HTTPStatus.FORBIDDEN:
                raise
            why = str(error)
        return why

    def _why_forbidden(self, harmless: Iterable[writes.Write]) -> str | None:
        for write in harmless:
            try:
                writes.send(self._nova, write)
            except writes.Refused as refusal:
                if refusal.status == http.HTTPStatus.FORBIDDEN:
                    return str(refusal)
        return None

    def _harmless(self, key: str, method: Method) -> Iterator[writes.Write]:
        yield migrations.start(key, method, f'virtcheck-{uuid.uuid4()}')
        if method is Method.LIVE:
            yield migrations.abort(key, _NO_MIGRATION)
            return
        server = migrations.read_server(self._nova, key)
        # Then there is nothing to confirm.
        if server and server.status == 'SHUTOFF' and not server.task_state:
            yield migrations.confirm(key)
