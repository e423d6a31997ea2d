"""Which hosts go out in which wave, given what earlier runs have left?"""

import dataclasses
from collections.abc import Sequence, Set

from osc_virtcheck.execute import marks, services
from osc_virtcheck.execute.marks import Step
from osc_virtcheck.execute.patching.results import Result, Row
from osc_virtcheck.maintenance.moves import Move
from osc_virtcheck.maintenance.waves import waves
from osc_virtcheck.model import selection
from osc_virtcheck.model.answer import Answer
from osc_virtcheck.model.base import ReadError, grouped, known, require
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.snapshot import Snapshot


@dataclasses.dataclass(frozen=True)
class Schedule:
    # With a row for each host that is not ``done``.
    answer: Answer[Row]
    waves: list[list[ComputeNode]]
    # Whether the one wave has the hosts that an earlier run took out.
    is_resumed: bool
    # The hosts that someone else disabled, and that guests are leaving. An
    # earlier run can have started that, and left no mark.
    unmarked: list[ComputeNode]
    moves: Sequence[Move]
    # The IDs of the nodes that need nothing, among them other targets.
    patched: frozenset[str]
    # Hosts that could not be listed, and so have no row.
    unread_hosts: Sequence[ReadError]

    @property
    def has_work(self) -> bool:
        return bool(self.waves or self.unmarked)


def step_of(node: ComputeNode) -> Step | None:
    """Return how far a patch run was with the host, if one took it out."""
    mark = None if node.is_enabled else marks.parse(node.disabled_reason)
    return mark.step if mark and mark.is_of_patch_run else None


def row_of_fixed(node: ComputeNode) -> Row:
    """A host that needs nothing is patched only if it is also back."""
    if why := services.why_not_take(node):
        return Row(node, Result.BLOCKED, why)
    if not node.is_up:
        why = 'it needs nothing, but its compute service is down'
        return Row(node, Result.BLOCKED, why)
    return Row(node, Result.PATCHED, 'it needs nothing')


def make(
    snapshot: Snapshot, options: waves.Options, done: Set[str], first: int
) -> Schedule:
    """``done`` has the IDs of the nodes whose turn is over."""
    state = waves.patch_state(snapshot, options)
    selected = selection.select_nodes(snapshot, options.sources)
    nodes = [node for node in selected if node.id not in done]
    rows = {
        node.id: row_of_fixed(node)
        if node.id in state.patched and not step_of(node)
        else Row(node, Result.WAITING)
        for node in nodes
    }
    # The others cannot be planned until these are back, as targets.
    left_out = list(filter(step_of, nodes))
    plan = (
        Answer(snapshot, [])
        if left_out
        else waves.plan(snapshot, options, state)
    )
    planned = [(0, node) for node in left_out]
    for row in plan.rows:
        if row.node.id in rows and row.wave:
            planned.append((row.wave, row.node))
        elif row.node.id in rows:
            rows[row.node.id] = Row(row.node, Result.BLOCKED, row.blocker)

    busy = {n.id: why for _, n in planned if (why := services.why_not_take(n))}
    free = [(wave, node) for wave, node in planned if node.id not in busy]
    found = [] if left_out and busy else list(grouped(free).values())
    if found and first == 1 and not left_out:
        # One host shows whether the command works.
        found[:1] = filter(None, (found[0][:1], found[0][1:]))
    detail = 'an earlier run took it out' if left_out else None
    for number, wave in enumerate(found, first):
        rows.update(
            (n.id, Row(n, Result.WAITING, detail, number)) for n in wave
        )
    for key, why in busy.items():
        rows[key] = Row(rows[key].node, Result.BLOCKED, why)

    leaving = {each.source for each in known(snapshot.migrations) or ()}
    unmarked = [
        row.node
        for row in plan.rows
        if row.node.hypervisor_hostname in leaving and not row.node.is_enabled
    ]
    answer = plan.with_rows(rows.values())
    answer.check(selected, ())
    return Schedule(
        answer,
        found,
        bool(left_out),
        unmarked,
        [move for row in plan.rows for move in row.moves],
        state.patched,
        require(snapshot.nodes, 'the hypervisors').errors,
    )
