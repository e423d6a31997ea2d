"""Which hosts go out in which wave, given what earlier runs have left?"""

import dataclasses
from collections.abc import Sequence, Set

from osc_virtcheck.execute import marks, services
from osc_virtcheck.execute.marks import Step
from osc_virtcheck.execute.patching.results import Result, Row
from osc_virtcheck.maintenance.moves import Move
from osc_virtcheck.maintenance.patch.hosts import Needs
from osc_virtcheck.maintenance.waves import waves
from osc_virtcheck.model import selection
from osc_virtcheck.model.answer import Answer
from osc_virtcheck.model.base import ReadError, grouped, require
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.snapshot import Snapshot


@dataclasses.dataclass(frozen=True)
class Schedule:
    # With a row for each host that is not ``done``.
    answer: Answer[Row]
    # The hosts that an earlier run has left out of service. They come first.
    left_out: list[ComputeNode]
    waves: list[list[ComputeNode]]
    moves: Sequence[Move]
    # The IDs of the nodes that need nothing, among them other targets.
    patched: frozenset[str]
    # Hosts that could not be listed, and so have no row.
    unread_hosts: Sequence[ReadError]

    @property
    def has_work(self) -> bool:
        if self.left_out:
            return not any(map(services.why_not_take, self.left_out))
        return bool(self.waves)


def step_of(node: ComputeNode) -> Step | None:
    """Return how far a patch run was with the host, if one took it out."""
    mark = None if node.is_enabled else marks.parse(node.disabled_reason)
    return mark.step if mark and mark.is_of_patch_run else None


def make(
    snapshot: Snapshot, options: waves.Options, done: Set[str], first: int
) -> Schedule:
    """``done`` has the IDs of the nodes whose turn is over."""
    plan = waves.answer(snapshot, options)
    states = waves.patch_states(snapshot, options)
    patched = frozenset(k for k in states if states[k].needs is Needs.NOTHING)
    selected = selection.select_nodes(snapshot, options.sources)
    nodes = [node for node in selected if node.id not in done]
    rows = {n.id: Row(n, Result.PATCHED, 'it needs nothing') for n in nodes}
    left_out = list(filter(step_of, nodes))

    planned = []
    for row in plan.rows:
        if row.node.id in rows and not step_of(row.node):
            if why := row.blocker or services.why_not_take(row.node):
                rows[row.node.id] = Row(row.node, Result.BLOCKED, why)
            else:
                planned.append((row.wave, row.node))
    found = list(grouped(planned).values())
    if found and first == 1 and not left_out:
        # One host shows whether the command works.
        found[:1] = filter(None, (found[0][:1], found[0][1:]))
    for number, wave in enumerate(found, first + bool(left_out)):
        rows.update((n.id, Row(n, Result.WAITING, None, number)) for n in wave)
    for node in left_out:
        why = services.why_not_take(node)
        result = Result.BLOCKED if why else Result.WAITING
        detail = why or 'an earlier run took it out'
        rows[node.id] = Row(node, result, detail, first)

    answer = plan.with_rows(rows.values())
    answer.check(selected, ())
    moves = [move for row in plan.rows for move in row.moves]
    listing = require(snapshot.nodes, 'the hypervisors')
    return Schedule(answer, left_out, found, moves, patched, listing.errors)
