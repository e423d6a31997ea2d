"""Takes one guest to its target, and verifies that it has arrived."""

import dataclasses
import enum
import shlex
from collections.abc import Callable
from typing import NamedTuple

from osc_virtcheck.collect.nova import actions
from osc_virtcheck.execute import journal, migrations, writes
from osc_virtcheck.execute.journal import READ_ERRORS, Deadline
from osc_virtcheck.execute.migrations import Record
from osc_virtcheck.execute.run import Run
from osc_virtcheck.model.servers import Server
from osc_virtcheck.scheduler.move import obstacles
from osc_virtcheck.scheduler.move.guests import Method

# Nova gets this long to create a migration's record, and to tidy up after one.
GRACE_S = 180.0
_POLLS_AFTER_REFUSAL = 10
_POLLS_AFTER_FAILURE = 5

_MOVING = ('MIGRATING', 'RESIZE', 'VERIFY_RESIZE', 'REVERT_RESIZE')


class Result(enum.Enum):
    MOVED = 'moved'
    FAILED = 'failed'
    BLOCKED = 'blocked'


class Retry(enum.Enum):
    NO = enum.auto()
    ANY_TARGET = enum.auto()
    OTHER_TARGET = enum.auto()
    # The guest may be harmed, or is still moving. No other move starts.
    HALT = enum.auto()


@dataclasses.dataclass(frozen=True)
class Row:
    server: Server
    source: str
    target: str | None
    method: Method | None
    # None if the move was not started, or has not ended.
    result: Result | None = None
    detail: str | None = None
    retry: Retry = Retry.NO


class Job(NamedTuple):
    source: str
    do: Callable[[], Row | None]


def _planned_facts(server: Server) -> tuple[object, ...]:
    """Return what the check of its move rests on, and its owner can change."""
    return (
        server.status,
        server.service_host,
        server.flavor,
        server.image_id,
        frozenset(server.volume_ids),
    )


def is_at_rest(server: Server) -> bool:
    return not server.task_state and server.status not in (*_MOVING, 'BUILD')


def _has_arrived(record: Record, server: Server) -> bool:
    """Policy can hide the hosts in a record."""
    if record.source_compute is None:
        return record.has_succeeded or record.awaits_confirmation
    return record.dest_compute == server.service_host


class Mover:
    """One move. Its methods return None if the guest needs it no longer."""

    def __init__(
        self,
        run: Run,
        server: Server,
        source: str,
        target: str,
        method: Method,
    ) -> None:
        self._run, self._journal = run, run.journal
        self._server, self._target, self._method = server, target, method
        self._row = Row(server, source, target, method)
        self._label = f'{server.label} ({server.id})'

    def start(self) -> Row | None:
        try:
            return self._start()
        except writes.Refused as refusal:
            # Nova's API judges the server, and not yet the target.
            return self._failed(str(refusal), Retry.ANY_TARGET)
        except READ_ERRORS as error:
            return self._unknown(error)

    def finish(self, record: Record) -> Row | None:
        """Finish a migration that an earlier run has started."""
        self._say(f'following its migration to {self._target}')
        try:
            return self._follow(record)
        except writes.Refused as refusal:
            return self._failed(str(refusal))
        except READ_ERRORS as error:
            return self._unknown(error)

    def _start(self) -> Row | None:
        earlier = {record.uuid for record in self._records()}
        now = self._read_server()
        if (
            now is None
            or now.task_state
            or _planned_facts(now) != _planned_facts(self._server)
        ):
            self._say('it has changed since the plan')
            return None

        def new_record() -> Record | None:
            found = (r for r in self._records() if r.uuid not in earlier)
            return next(filter(self._is_own, found), None)

        def has_begun() -> bool:
            server = self._read_server()
            return bool(not server or server.task_state or new_record())

        source, method = self._row.source, self._method.value
        self._say(f'{method} migration from {source} to {self._target}')
        write = migrations.start(now.id, self._method, self._target)
        if not writes.send_or_look_up(
            self._run.nova, self._journal, write, has_begun
        ):
            return self._failed(
                'Nova did not receive the request', Retry.ANY_TARGET
            )
        deadline = Deadline(GRACE_S)
        while True:
            # Nova ends the task only after it has made the record.
            now = self._read_server()
            if record := new_record():
                return self._follow(record)
            if now is None:
                return self._deleted()
            if is_at_rest(now) or deadline.has_passed:
                why = f'Nova started no migration{self._cause()}'
                return self._failed(why, Retry.OTHER_TARGET)
            self._journal.pause()

    def _is_own(self, record: Record) -> bool:
        user_id = self._run.user_id
        return record.method is self._method and user_id in (
            None,
            record.user_id,
        )

    def _follow(self, record: Record) -> Row | None:
        timeout, grace = Deadline(self._run.settings.move_timeout_s), None
        is_live = self._method is Method.LIVE
        is_aborted = is_confirmed = has_told = False
        while True:
            record = self._read_again(record)
            if not (server := self._read_server()):
                return self._deleted()
            if not record.is_open and is_at_rest(server):
                return self._verdict(record, server, is_aborted)
            if record.awaits_confirmation and not server.task_state:
                if server.service_host != self._target:
                    why = f'it went to {server.service_host}'
                    return self._failed(why, Retry.ANY_TARGET)
                is_confirmed = is_confirmed or self._confirm(record, server)
            if self._journal.is_stopping and is_live:
                return self._ended(None, 'under way; Nova continues it')
            has_told = has_told or self._tell_if_stopping()
            if timeout.has_passed and is_live and record.is_open:
                is_aborted = is_aborted or self._abort(record)
            if timeout.has_passed or not record.is_open:
                grace = grace or Deadline(GRACE_S)
            if grace and grace.has_passed:
                return self._failed(
                    f'it is still {server.status} and its migration is '
                    f'{record.status}; {self._see_events()}',
                    Retry.HALT,
                )
            self._journal.pause()

    def _tell_if_stopping(self) -> bool:
        if is_stopping := self._journal.is_stopping:
            self._say('under way; waiting to confirm its cold migration')
        return is_stopping

    def _confirm(self, record: Record, server: Server) -> bool:
        """Confirm it if it is on its target, and tell whether Nova took it."""
        if not (
            _has_arrived(record, server) and server.status == 'VERIFY_RESIZE'
        ):
            return False
        # A later migration could be its owner's resize.
        if self._records()[:1] != [record]:
            return False
        self._say('confirming its cold migration')
        try:
            return writes.send_or_look_up(
                self._run.nova,
                self._journal,
                migrations.confirm(server.id),
                lambda: not self._read_again(record).awaits_confirmation,
            )
        except writes.Refused:
            # Its owner or Nova itself may have been quicker.
            if self._read_again(record).awaits_confirmation:
                raise
            return True

    def _abort(self, record: Record) -> bool:
        """Tell whether Nova took the request."""
        self._say('aborting its live migration, which takes too long')
        try:
            return writes.send_or_look_up(
                self._run.nova,
                self._journal,
                migrations.abort(self._server.id, record.id),
                lambda: not self._read_again(record).is_open,
            )
        except writes.Refused as refusal:
            self._say(f'cannot abort it now: {refusal}')
            self._journal.pause(_POLLS_AFTER_REFUSAL)
            return False

    def _verdict(self, record: Record, now: Server, is_aborted: bool) -> Row:
        if not record.has_succeeded:
            # Nova 34 sets ERROR a moment after a rollback has ended.
            self._journal.pause(_POLLS_AFTER_FAILURE)
            now = self._read_server() or now
        host = now.service_host
        has_stopped = self._method is Method.LIVE and now.status == 'SHUTOFF'
        is_well = not (has_stopped or now.status == 'ERROR')
        if record.has_succeeded:
            if is_well and _has_arrived(record, now):
                self._row = dataclasses.replace(self._row, target=host)
                return self._ended(Result.MOVED, None)
            why = f'its migration is {record.status}'
        elif is_aborted:
            span = journal.duration(self._run.settings.move_timeout_s)
            why = f'given up after {span} (see --move-timeout)'
        elif record.was_stopped:
            why = f'someone has {record.status} its migration'
        else:
            why = f'its migration to {self._target} failed{self._cause()}'
        is_home = host == self._row.source and not record.has_succeeded
        if is_home and is_well:
            is_final = is_aborted or record.was_stopped
            return self._failed(
                why, Retry.NO if is_final else Retry.OTHER_TARGET
            )
        why += f'; it is {now.status} on {host}'
        if is_home and now.is_running:
            return self._failed(f'{why}; {obstacles.how_to_reset(now)}')
        return self._failed(f'{why}; {self._see_events()}', Retry.HALT)

    def _cause(self) -> str:
        error = actions.read_error(self._run.nova, self._server.id)
        return f' ({error})' if error else ''

    def _see_events(self) -> str:
        key = shlex.quote(self._server.id)
        return f'to see why, run: openstack server event list {key}'

    def _read_server(self) -> Server | None:
        return self._journal.patiently(
            lambda: migrations.read_server(self._run.nova, self._server.id)
        )

    def _records(self) -> list[Record]:
        return self._journal.patiently(
            lambda: migrations.read_newest(self._run.nova, self._server.id)
        )

    def _read_again(self, record: Record) -> Record:
        """Nova hides the migrations of a deleted server."""
        found = (each for each in self._records() if each.uuid == record.uuid)
        return next(found, record)

    def _deleted(self) -> Row | None:
        self._say('deleted by someone else')
        return None

    def _unknown(self, error: Exception) -> Row:
        return self._ended(None, f'cannot tell how far it is: {error}')

    def _failed(self, why: str, retry: Retry = Retry.NO) -> Row:
        return dataclasses.replace(
            self._ended(Result.FAILED, why), retry=retry
        )

    def _ended(self, result: Result | None, detail: str | None) -> Row:
        self._say(detail or f'moved to {self._row.target}')
        return dataclasses.replace(self._row, result=result, detail=detail)

    def _say(self, text: str) -> None:
        self._journal.say(f'{self._label}: {text}')
