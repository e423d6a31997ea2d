"""Empties hosts: plans, moves and looks again, until no guest can move."""

import collections
import contextlib
import dataclasses
import functools
import shlex
from collections.abc import Iterator, Sequence

from osc_virtcheck import wording
from osc_virtcheck.execute import services
from osc_virtcheck.execute.earlier import EarlierMoves
from osc_virtcheck.execute.journal import READ_ERRORS, Deadline
from osc_virtcheck.execute.marks import Step
from osc_virtcheck.execute.move import (
    Job,
    Mover,
    Result,
    Retry,
    Row,
    is_at_rest,
)
from osc_virtcheck.execute.run import Run
from osc_virtcheck.execute.services import NotOurs
from osc_virtcheck.maintenance import drain, emptiness
from osc_virtcheck.maintenance.moves import Move
from osc_virtcheck.model import selection
from osc_virtcheck.model.answer import Answer, Outcome
from osc_virtcheck.model.base import CannotAnswer, grouped, known
from osc_virtcheck.model.fetch import Fetch
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.selection import NodeSelector
from osc_virtcheck.model.servers import Server
from osc_virtcheck.model.snapshot import Snapshot
from osc_virtcheck.workers import Workers

_ATTEMPTS = 3
# Nova frees an allocation, or gives a new server its host, within this time.
SETTLE_S = 60.0


def by_id(nodes: Sequence[ComputeNode]) -> NodeSelector:
    return NodeSelector(tuple(node.id for node in nodes))


def find_hosts(run: Run, selector: NodeSelector) -> Sequence[ComputeNode]:
    """Return the hosts for ``drain run``, or raise ``CannotAnswer``."""

    def read(fetch: Fetch, selector: NodeSelector) -> None:
        fetch.nodes(selector)

    nodes = selection.select_nodes(run.reader.read(read, selector), selector)
    for node in nodes:
        if not node.is_qemu:
            raise CannotAnswer(
                f'{node.hypervisor_hostname}: only a libvirt host can be '
                'drained, as another compute service can have many nodes'
            )
        if why := services.why_not_take(node):
            raise CannotAnswer(f'{node.service_host}: {why}')
    return nodes


class Drain:
    """Empties ``nodes``, which take the place of the sources in ``options``.

    If ``among`` selects many hosts, each plan refreshes the whole cloud.
    """

    def __init__(
        self,
        run: Run,
        nodes: Sequence[ComputeNode],
        options: drain.Options,
        among: NodeSelector,
    ) -> None:
        self._run, self._journal = run, run.journal
        self._options, self._among = options, among
        self._nodes = nodes
        # The last that is known of each guest, by its ID.
        self.rows: dict[str, Row] = {}
        self._attempts: collections.Counter[str] = collections.Counter()
        self._refused: dict[str, frozenset[str]] = {}
        # The guests as they were when a plan had no move for any.
        self._blocked: set[tuple[str, str]] | None = None
        self._is_halted = False
        self._earlier = EarlierMoves(run, options.pools)

    def plan(self) -> Answer[Move]:
        def read(fetch: Fetch, options: drain.Options) -> None:
            fetch.whole_cloud(self._among)
            drain.read(fetch, options)

        options = dataclasses.replace(
            self._options, sources=by_id(self._nodes), refused=self._refused
        )
        reader = self._run.reader
        reader.forget(self._nodes)
        while True:
            plan = drain.answer(reader.read(read, options), options)
            if not reader.forget_old(m.target for m in plan.rows if m.target):
                return plan

    def run(self, plan: Answer[Move]) -> Answer[Row]:
        """Disable the hosts of a plan, and empty them."""
        self._run.rights.require(plan.rows)
        try:
            for node in self._nodes:
                if not self._journal.is_stopping:
                    with _naming(node):
                        self._run.services.take_out(node, Step.DRAIN_RUN)
            proof = self.empty()
        except (*READ_ERRORS, NotOurs) as error:
            proof = plan.with_rows([])
            proof.remarks, proof.errors = [f'The run has ended: {error}'], []
            proof.outcomes.add(Outcome.UNSETTLED)
        if self._is_halted:
            proof.outcomes.add(Outcome.FOUND)
        proof.remarks += (
            f'To enable {host} again, run: openstack compute service set '
            f'--enable {shlex.quote(host)} nova-compute'
            for host in self._run.services.disabled_hosts
        )
        return proof.with_rows(self.rows.values())

    def empty(self) -> Answer[Server]:
        """Move the guests of disabled hosts. Return those that stay."""
        timeout_s = self._run.settings.move_timeout_s
        settled, timeout = Deadline(SETTLE_S), Deadline(timeout_s)
        told = None
        while True:
            snapshot, left = self._journal.patiently(self._look)
            if left.outcome is Outcome.CLEAR or self._must_stop:
                break
            earlier = list(self._earlier.jobs(snapshot, self._nodes))
            if jobs := earlier or self._moves(left.rows):
                self._do(jobs)
                settled, timeout = Deadline(SETTLE_S), Deadline(timeout_s)
                continue
            busy = self._busy(snapshot, left.rows)
            if busy and not timeout.has_passed:
                if told != (told := wording.some(busy)):
                    self._journal.say(
                        f'Waiting for Nova to finish with {told}'
                    )
            elif settled.has_passed or (
                left.is_complete and self._blocked is not None
            ):
                break
            self._journal.pause(1 if self._blocked is not None else 5)
        self._note_left(left)
        return left

    def finish_earlier_moves(self) -> bool:
        """Start no move. Tell whether a guest has arrived."""
        snapshot, _ = self._journal.patiently(self._look)
        self._do(list(self._earlier.jobs(snapshot, self._nodes)))
        return any(row.result is Result.MOVED for row in self.rows.values())

    @property
    def _must_stop(self) -> bool:
        return self._is_halted or self._journal.is_stopping

    def _look(self) -> tuple[Snapshot, Answer[Server]]:
        selector = by_id(self._nodes)
        snapshot = self._run.reader.read(emptiness.read, selector)
        return snapshot, emptiness.answer(snapshot, selector)

    def _may_try(self, server_id: str) -> bool:
        row = self.rows.get(server_id)
        is_final = (
            row and row.result is Result.FAILED and row.retry is Retry.NO
        )
        return not is_final and self._attempts[server_id] < _ATTEMPTS

    def _moves(self, guests: Sequence[Server]) -> list[Job]:
        """Return the moves that can start now."""
        now = {(s.id, s.status) for s in guests if not s.task_state}
        if now == self._blocked:
            return []
        plan = self._journal.patiently(self.plan)
        ready = []
        for move in filter(lambda m: self._may_try(m.server.id), plan.rows):
            if move.is_ready:
                ready.append(move)
            elif not self._has_failed(move.server.id):
                self.rows[move.server.id] = _row(move)
        self._run.rights.require(ready)
        self._blocked = None if ready or not plan.is_complete else now
        return [
            Job(move.source.service_host, functools.partial(self._start, move))
            for move in ready
        ]

    def _has_failed(self, server_id: str) -> bool:
        row = self.rows.get(server_id)
        return row is not None and row.result is Result.FAILED

    def _start(self, move: Move) -> Row | None:
        server, source, target = move.server, move.source, move.target
        if self._must_stop or target is None:
            return _row(move)
        with _naming(source):
            self._run.services.require_out(source)
        self._attempts[server.id] += 1
        row = Mover(
            self._run,
            server,
            source.service_host,
            target.service_host,
            move.check.method,
        ).start()
        self._run.reader.forget([target])
        return row

    def _do(self, jobs: Sequence[Job]) -> None:
        """Nova sends one guest at a time from a host, and queues the rest."""
        errors: list[Exception] = []

        def in_turn(of_one_host: Sequence[Job]) -> None:
            try:
                for job in of_one_host:
                    if not errors and (row := job.do()):
                        self._record(row)
            except (*READ_ERRORS, NotOurs) as error:
                # The other hosts' moves still have to be seen to their end.
                errors.append(error)

        workers = Workers(self._run.settings.max_moves)
        workers.map(
            in_turn, list(grouped((j.source, j) for j in jobs).values())
        )
        if errors:
            raise errors[0]

    def _record(self, row: Row) -> None:
        key = row.server.id
        refused = self._refused.get(key, frozenset())
        if row.retry is Retry.OTHER_TARGET and row.target:
            self._refused[key] = refused | {row.target}
        if row.result is Result.MOVED and refused:
            detail = f'its move to {wording.some(sorted(refused))} had failed'
            row = dataclasses.replace(row, detail=detail)
        self.rows[key] = row
        if row.retry is Retry.HALT:
            self._is_halted = True

    def _busy(self, snapshot: Snapshot, guests: Sequence[Server]) -> list[str]:
        """Name the guests that are in a state that will end by itself."""
        names = {node.hypervisor_hostname for node in self._nodes}
        found = {
            each.server_id: each.server_id
            for each in known(snapshot.migrations) or ()
            if names & {each.source, each.target}
            and not (each.awaits_confirmation or each.is_evacuated)
        }
        for server in guests:
            awaits_owner = server.status == 'VERIFY_RESIZE'
            if server.task_state or not (is_at_rest(server) or awaits_owner):
                found[server.id] = server.label
        return [name for key, name in found.items() if self._may_try(key)]

    def _note_left(self, left: Answer[Server]) -> None:
        """Give each guest that stays a row, and none to one that is gone."""
        staying = {server.id: server for server in left.rows}
        for key, row in list(self.rows.items()):
            is_gone = key not in staying and left.is_complete
            is_stale = row.result in (Result.BLOCKED, Result.FAILED)
            if is_gone and is_stale and row.retry is not Retry.HALT:
                del self.rows[key]
        for key, server in staying.items():
            host = server.service_host or ''
            row = Row(server, host, None, None, detail='not started')
            self.rows.setdefault(key, row)


@contextlib.contextmanager
def _naming(node: ComputeNode) -> Iterator[None]:
    try:
        yield
    except NotOurs as error:
        raise NotOurs(f'{node.service_host}: {error}') from error


def _row(move: Move) -> Row:
    target = move.target.service_host if move.target else None
    return Row(
        move.server,
        move.source.service_host,
        target,
        move.method,
        Result.BLOCKED if move.blocker else None,
        move.blocker or 'not started',
    )
