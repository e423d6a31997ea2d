"""Patches hosts wave after wave, until all are done or one fails."""

from collections.abc import Iterable, Sequence

from osc_virtcheck.execute import services
from osc_virtcheck.execute.drain import Drain
from osc_virtcheck.execute.journal import READ_ERRORS
from osc_virtcheck.execute.patching import host, schedule
from osc_virtcheck.execute.patching.host import Patch
from osc_virtcheck.execute.patching.results import Result, Row
from osc_virtcheck.execute.patching.schedule import Schedule
from osc_virtcheck.execute.patching.wave import Wave
from osc_virtcheck.execute.run import Run
from osc_virtcheck.execute.services import NotOurs
from osc_virtcheck.maintenance import drain
from osc_virtcheck.maintenance.patch.hosts import Needs
from osc_virtcheck.maintenance.waves import waves
from osc_virtcheck.model import selection
from osc_virtcheck.model.answer import Answer, Outcome
from osc_virtcheck.model.base import grouped
from osc_virtcheck.model.nodes import ComputeNode


class Campaign:
    def __init__(self, run: Run, options: waves.Options, job: Patch) -> None:
        self._run, self._journal = run, run.journal
        self._options, self._job = options, job
        # These three hold node IDs.
        self._rows: dict[str, Row] = {}
        self._done: set[str] = set()
        self._patched: set[str] = set()
        self._wave_count = 0
        self._has_failed = False

    @property
    def rows(self) -> list[Row]:
        return sorted(self._rows.values(), key=_by_wave)

    def plan(self) -> Schedule:
        """Read what each host needs, and plan the waves that are left."""
        snapshot = self._run.reader.read(waves.read, self._options)
        plan = schedule.make(
            snapshot, self._options, self._done, self._wave_count + 1
        )
        self._patched = set(plan.patched)
        self._add(plan.answer.rows)
        return plan

    def run(self, plan: Schedule) -> Answer[Row]:
        """Carry out the plan, and plan again while that lets more hosts go."""
        self._run.rights.require(plan.moves)
        answer = plan.answer
        # These were shown with the plan. A host without a row still counts.
        answer.remarks, answer.errors = [], list(plan.unread_hosts)
        try:
            while plan.has_work and self._follow(plan) and self._has_more():
                self._journal.say('Planning again for the hosts that are left')
                plan = self._journal.patiently(self.plan)
                self._run.rights.require(plan.moves)
        except (*READ_ERRORS, NotOurs) as error:
            answer.remarks.append(f'The run has ended: {error}')
            answer.outcomes.add(Outcome.UNSETTLED)
        return self.result(answer)

    def result(self, answer: Answer[Row]) -> Answer[Row]:
        answer.outcomes.update(row.result.outcome for row in self.rows)
        return answer.with_rows(self.rows)

    @property
    def _may_go_on(self) -> bool:
        return not (self._has_failed or self._journal.is_stopping)

    def _has_more(self) -> bool:
        results = {row.result for row in self._rows.values()}
        return self._may_go_on and results != {Result.PATCHED}

    def _follow(self, plan: Schedule) -> bool:
        """Tell whether anything was done."""
        before = len(self._done)
        if plan.unmarked and self._drain(plan.unmarked).finish_earlier_moves():
            return True
        for nodes in plan.waves:
            if plan.is_resumed:
                self._do_wave(nodes)
            elif self._may_go_on and (ready := self._ready(nodes)):
                self._run.services.require_no_other_run(self._hosts())
                # The plan's first wave, of one host, may have been skipped.
                self._do_wave(ready if self._wave_count else ready[:1])
        return len(self._done) > before

    def _ready(self, nodes: Sequence[ComputeNode]) -> list[ComputeNode]:
        """Check the hosts again, as the plan of the waves can be hours old."""
        patiently, fix = self._journal.patiently, self._job.fix
        needy = []
        for node, found in patiently(
            lambda: host.judge(self._run, nodes, fix)
        ):
            if why := services.why_not_take(node):
                self._postpone(node, why)
            elif found.needs is None or not node.is_up:
                self._postpone(node, host.describe_state(node, found))
            elif schedule.step_of(node) or found.needs is not Needs.NOTHING:
                needy.append(node)
            else:
                self._done.add(node.id)
                self._add([schedule.row_of_fixed(node)])
        if not needy:
            return []
        plan = patiently(self._drain(needy).plan)
        blockers = grouped(
            (move.source.id, f'{move.server.label}: {move.blocker}')
            for move in plan.rows
            if move.blocker and not move.server.task_state
        )
        for node in needy:
            if whys := blockers[node.id]:
                self._postpone(node, whys[0])
        return [node for node in needy if not blockers[node.id]]

    def _postpone(self, node: ComputeNode, why: str) -> None:
        self._journal.say(f'{node.service_host}: postponed; {why}')
        self._add([Row(node, Result.BLOCKED, why)])

    def _do_wave(self, nodes: Sequence[ComputeNode]) -> None:
        self._wave_count += 1
        wave = Wave(self._run, self._job, self._wave_count, self._hosts())
        rows = wave.run(nodes, self._drain)
        self._done.update(row.node.id for row in rows)
        self._has_failed = any(r.result is not Result.PATCHED for r in rows)
        self._add(rows)

    def _drain(self, nodes: Sequence[ComputeNode]) -> Drain:
        options = self._options
        asked = drain.Options(
            selection.these(nodes),
            options.targets,
            options.pools,
            accept_unchecked=options.accept_unchecked,
            cross_zone=options.cross_zone,
            is_for_run=True,
            patched=frozenset(self._patched),
        )
        return Drain(self._run, nodes, asked, options.nodes)

    def _add(self, rows: Iterable[Row]) -> None:
        for row in rows:
            self._rows[row.node.id] = row
            if row.result is Result.PATCHED:
                self._patched.add(row.node.id)

    def _hosts(self) -> set[str]:
        return {row.node.service_host for row in self._rows.values()}


def _by_wave(row: Row) -> tuple[bool, int | None, tuple[list[str], str]]:
    return row.wave is None, row.wave, selection.natural(row.node.service_host)
