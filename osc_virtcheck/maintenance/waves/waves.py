"""In how few waves can these hosts be emptied, patched and returned?"""

import contextlib
import dataclasses
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec

from osc_virtcheck import wording
from osc_virtcheck.maintenance import drain, unlisted
from osc_virtcheck.maintenance.moves import Move, inferred_pool_remarks
from osc_virtcheck.maintenance.patch import hosts as patch
from osc_virtcheck.maintenance.patch.fix import Fix
from osc_virtcheck.maintenance.patch.hosts import Needs
from osc_virtcheck.maintenance.waves.rows import Planner, Row
from osc_virtcheck.maintenance.waves.search import Limits, Progress
from osc_virtcheck.model import selection
from osc_virtcheck.model.answer import Answer
from osc_virtcheck.model.base import require
from osc_virtcheck.model.fetch import CloudList, Fetch
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.pools import BY_PROPERTY, PoolOptions
from osc_virtcheck.model.selection import ALL_NODES, NodeSelector
from osc_virtcheck.model.snapshot import Snapshot
from osc_virtcheck.scheduler import host_state
from osc_virtcheck.scheduler.move.guest_cpu import Match


@dataclasses.dataclass(frozen=True)
class Options:
    # The zones and aggregates narrow the targets too.
    nodes: NodeSelector = ALL_NODES
    max_hosts: int | None = None
    pools: PoolOptions = BY_PROPERTY
    check: bool = False
    accept_unchecked: bool = False
    with_project_names: bool = False
    progress: Progress = lambda label, total: contextlib.nullcontext(int)
    cross_zone: bool = False
    has_what_if: bool = False
    max_per_zone: int | None = None
    # If set, only the hosts that need something are emptied.
    fix: Fix | None = None
    is_for_run: bool = False

    @property
    def sources(self) -> NodeSelector:
        return msgspec.structs.replace(self.nodes, with_bare_metal=False)

    @property
    def targets(self) -> NodeSelector:
        return msgspec.structs.replace(self.sources, names=())


class PatchState(NamedTuple):
    """What the sources and their targets need, by node ID."""

    patched: frozenset[str]
    # Why it is not known what these need.
    doubts: Mapping[str, str]


def read(fetch: Fetch, options: Options) -> None:
    fetch.whole_cloud(options.nodes)
    if options.with_project_names:
        fetch.lists(CloudList.PROJECTS)
    sources = fetch.nodes(options.sources, CloudList.SERVICES)
    moves = drain.Options(
        selection.these(sources),
        options.targets,
        options.pools,
        cross_zone=options.cross_zone,
        has_what_if=options.has_what_if,
    )
    drain.read(fetch, moves)
    if options.fix is not None:
        fetch.nodes(options.targets)
        patch.read(fetch, _judged(fetch.snapshot, options), options.fix)
    # Unlike in one plan, a server of another source explains nothing.
    uuids = {
        uuid
        for node in sources
        for uuid in unlisted.without_migration(fetch.snapshot, [node])
    }
    fetch.recheck_consumers(sorted(uuids))


def _judged(snapshot: Snapshot, options: Options) -> Sequence[ComputeNode]:
    sources = selection.select_nodes(snapshot, options.sources)
    targets = selection.select_nodes(snapshot, options.targets)
    near = drain.neighbours(snapshot, sources, targets, options.cross_zone)
    return selection.sorted_nodes([*sources, *near])


def patch_state(snapshot: Snapshot, options: Options) -> PatchState:
    if (fix := options.fix) is None:
        return PatchState(frozenset(), {})
    hosts = [patch.judge(snapshot, n, fix) for n in _judged(snapshot, options)]
    return PatchState(
        frozenset(h.node.id for h in hosts if h.needs is Needs.NOTHING),
        {h.node.id: h.doubt for h in hosts if h.needs is None},
    )


def answer(snapshot: Snapshot, options: Options) -> Answer[Row]:
    return plan(snapshot, options, patch_state(snapshot, options))


def plan(
    snapshot: Snapshot, options: Options, state: PatchState
) -> Answer[Row]:
    selected = selection.select_nodes(snapshot, options.sources)
    if selected:
        require(snapshot.servers, 'the servers')
    result: Answer[Row] = Answer(snapshot, ())
    matched = selection.select_nodes(snapshot, options.nodes)
    result.name_left_out(options.nodes, matched)
    result.explain_bare_metal(options.nodes, matched)
    sources = [node for node in selected if node.id not in state.patched]
    if (count := len(selected) - len(sources)) and not options.is_for_run:
        result.remarks.append(
            f'{count:,} of {wording.count(len(selected), "host")} patched'
        )
    doubts = dict(state.doubts)
    for node in sources:
        if errors := unlisted.errors(snapshot, [node]):
            doubts[node.id] = errors[0].reason
            result.errors += errors
    result.errors += drain.errors(
        s for n in sources for s in snapshot.servers_on(n)
    )
    nodes = selection.select_nodes(snapshot, options.targets)
    states = host_state.build_states(snapshot, nodes, options.pools)
    planner = Planner(
        snapshot,
        states,
        options.progress,
        cross_zone=options.cross_zone,
        needs_proven_storage=options.is_for_run,
    )
    limits = Limits(options.max_hosts, options.max_per_zone)
    result.rows = planner.rows(sources, doubts, limits, state.patched)
    left = [row.node.service_host for row in result.rows if row.blocker]
    if left and not options.is_for_run:
        result.remarks.append(f'{wording.some(left)}: cannot be emptied')
    made = [move for row in result.rows for move in row.moves]
    if leaving := sum(bool(move.new_zone) for move in made):
        verb = 'leaves its' if leaving == 1 else 'leave their'
        result.remarks.append(f'{wording.count(leaving, "move")} {verb} zone')
    result.remarks += inferred_pool_remarks(made) + _cpu_remarks(made, options)
    names = dict.fromkeys(n for m in made for n in m.not_checked.blocking)
    if names and not options.accept_unchecked:
        result.remarks.append(
            f'Not checked for some moves: {wording.some(names, most=10)}'
        )
    if options.check:
        result.check(
            selected,
            (row.outcome for row in result.rows),
            () if options.accept_unchecked else names,
        )
    return result


def _cpu_remarks(made: Sequence[Move], options: Options) -> list[str]:
    risky = [m for m in made if m.cpu and m.cpu.match is not Match.LIKELY]
    if not risky or options.accept_unchecked:
        return []
    hosts = dict.fromkeys(move.source.service_host for move in risky)
    return [
        f'{wording.count(len(risky), "move")} from {wording.some(hosts)}: the '
        'CPU is at risk or not known, so a run needs --accept-unchecked'
    ]


def summarize(rows: Sequence[Row]) -> str:
    waves = [row.wave for row in rows if row.wave]
    text = (
        f'{len(waves):,} of {wording.count(len(rows), "host")} in '
        f'{wording.count(max(waves, default=0), "wave")}'
    )
    if waves and (least := rows[0].lower_bound) < max(waves):
        text += f'; the lower bound is {least:,}'
    return text
