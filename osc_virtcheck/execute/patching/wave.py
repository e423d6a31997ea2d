"""One wave: takes its hosts out, empties them, and patches them together."""

import contextlib
from collections.abc import Callable, Collection, Sequence

from osc_virtcheck import wording
from osc_virtcheck.execute import move
from osc_virtcheck.execute.drain import Drain
from osc_virtcheck.execute.journal import READ_ERRORS
from osc_virtcheck.execute.marks import Step
from osc_virtcheck.execute.patching import schedule
from osc_virtcheck.execute.patching.host import Host, Patch
from osc_virtcheck.execute.patching.results import NotPatched, Result, Row
from osc_virtcheck.execute.run import Run
from osc_virtcheck.execute.services import NotOurs
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.workers import Workers

_ERRORS = (*READ_ERRORS, NotOurs, NotPatched)
_MOST_GUESTS_NAMED = 3


class Wave:
    """``among`` has the service hosts of the whole campaign."""

    def __init__(
        self, run: Run, job: Patch, number: int, among: Collection[str]
    ) -> None:
        self._run, self._journal = run, run.journal
        self._job, self._number, self._among = job, number, among
        self._rows: list[Row] = []

    def run(
        self,
        planned: Sequence[ComputeNode],
        make_drain: Callable[[Sequence[ComputeNode]], Drain],
    ) -> list[Row]:
        """Return a row for each of the hosts that was begun."""
        names = wording.some((n.service_host for n in planned), most=10)
        self._journal.say(f'Wave {self._number}: {names}')
        nodes = self._take_out(planned)
        drain = make_drain(nodes)
        try:
            self._run.services.require_no_other_run(self._among)
            guests = drain.empty().rows if nodes else []
        except _ERRORS as error:
            for node in nodes:
                self._end(node, error)
            return self._rows
        not_empty = {guest.service_host for guest in guests}
        # A guest that failed on its target may need what is left of it here.
        rows = drain.rows.values()
        not_empty.update(r.source for r in rows if r.retry is move.Retry.HALT)

        def finish(node: ComputeNode) -> None:
            try:
                if node.service_host in not_empty:
                    raise self._why_not_empty(node, drain)
                self._patch(node)
            except _ERRORS as error:
                self._end(node, error)

        Workers(len(nodes)).map(finish, nodes)
        return self._rows

    def _take_out(self, nodes: Sequence[ComputeNode]) -> list[ComputeNode]:
        taken = []
        for node in nodes:
            if self._rows or self._journal.is_stopping:
                break
            is_waiting = schedule.step_of(node) is Step.WAITING
            step = Step.WAITING if is_waiting else Step.DRAINING
            try:
                self._run.services.take_out(node, step)
            except _ERRORS as error:
                self._end(node, error)
            else:
                taken.append(node)
        return taken

    def _why_not_empty(self, node: ComputeNode, drain: Drain) -> NotPatched:
        rows = [
            row
            for row in drain.rows.values()
            if row.source == node.service_host
            and row.result is not move.Result.MOVED
        ]
        failed = [row for row in rows if row.result is move.Result.FAILED]
        result = (
            Result.BLOCKED if any(r.result for r in rows) else Result.WAITING
        )
        whys = [f'{r.server.label}: {r.detail}' for r in failed or rows]
        why = '; '.join(whys[:_MOST_GUESTS_NAMED]) or 'a guest has come back'
        return NotPatched(Result.FAILED if failed else result, why)

    def _patch(self, node: ComputeNode) -> None:
        host = Host(self._run, node, self._job)
        if schedule.step_of(node) is Step.WAITING:
            host.bring_back()
        else:
            host.patch()
        kept, detail = self._run.services.kept_reasons, None
        if node.id in kept:
            reason = f': {kept[node.id]}' if kept[node.id] else ''
            detail = f'it stays disabled, as it was before{reason}'
        self._add(node, Result.PATCHED, detail)

    def _end(self, node: ComputeNode, error: Exception) -> None:
        """The host stays disabled."""
        if not isinstance(error, NotPatched):
            is_blocked = isinstance(error, NotOurs)
            result = Result.BLOCKED if is_blocked else Result.FAILED
            error = NotPatched(result, str(error), may_return=True)
        self._add(node, error.result, str(error))
        if error.result is not Result.WAITING and not error.may_return:
            with contextlib.suppress(*_ERRORS):
                self._run.services.note(node, Step.FAILED)

    def _add(self, node: ComputeNode, result: Result, why: str | None) -> None:
        said = '; '.join(filter(None, (result.value, why)))
        self._journal.say(f'{node.service_host}: {said}')
        self._rows.append(Row(node, result, why, self._number))
