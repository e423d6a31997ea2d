"""In how few waves can these hosts be emptied, patched and returned?"""

import contextlib
import dataclasses
from collections.abc import Iterator

import msgspec

from osc_virtcheck import wording
from osc_virtcheck.maintenance import drain, reads, unlisted
from osc_virtcheck.maintenance.waves.rows import Planner, Row
from osc_virtcheck.maintenance.waves.search import Progress
from osc_virtcheck.model import selection
from osc_virtcheck.model.answer import Answer
from osc_virtcheck.model.needs import Needs
from osc_virtcheck.model.pools import BY_PROPERTY, PoolOptions
from osc_virtcheck.model.selection import ALL_NODES, NodeSelector
from osc_virtcheck.model.snapshot import Need, Snapshot
from osc_virtcheck.scheduler import host_state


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

    @property
    def sources(self) -> NodeSelector:
        return msgspec.structs.replace(self.nodes, with_bare_metal=False)

    @property
    def targets(self) -> NodeSelector:
        return msgspec.structs.replace(self.sources, names=())


def _read_nodes(snapshot: Snapshot, options: Options) -> Iterator[Needs]:
    facts = Need.PROJECTS if options.with_project_names else Need.NOTHING
    yield Needs(facts | Need.SERVICES, options.sources)


def _for_drain(snapshot: Snapshot, options: Options) -> drain.Options:
    nodes = selection.select_nodes(snapshot, options.sources)
    sources = selection.these(nodes)
    return drain.Options(
        sources,
        options.targets,
        options.pools,
        cross_zone=options.cross_zone,
        with_all_inventories=True,
    )


def _read_unlisted(snapshot: Snapshot, options: Options) -> Iterator[Needs]:
    """Unlike in one plan, a server of another source explains nothing."""
    sources = selection.select_nodes(snapshot, options.sources)
    if nodes := [n for n in sources if unlisted.consumers(snapshot, n)]:
        uuids = {
            uuid
            for node in nodes
            for uuid in unlisted.without_migration(snapshot, [node])
        }
        # The plan's own reads have asked for these.
        uuids -= set(unlisted.without_migration(snapshot, sources))
        yield Needs(Need.MIGRATIONS, consumers=sorted(uuids))


READS = (_read_nodes, *reads.adapt(drain.READS, _for_drain), _read_unlisted)


def answer(snapshot: Snapshot, options: Options) -> Answer[Row]:
    sources = selection.select_nodes(snapshot, options.sources)
    result: Answer[Row] = Answer(snapshot, ())
    result.name_left_out(options.nodes, sources)
    doubts = {}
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
        snapshot, states, options.progress, cross_zone=options.cross_zone
    )
    result.rows = planner.rows(sources, doubts, options.max_hosts)
    if left := [row.node.service_host for row in result.rows if row.blocker]:
        result.remarks.append(f'{wording.some(left)}: cannot be emptied')
    made = [move for row in result.rows for move in row.moves]
    if leaving := sum(bool(move.new_zone) for move in made):
        result.remarks.append(
            f'{wording.count(leaving, "move")} to another zone'
        )
    names = dict.fromkeys(n for m in made for n in m.not_checked.blocking)
    if names and not options.accept_unchecked:
        result.remarks.append(
            f'Not checked for some moves: {wording.some(names, most=10)}'
        )
    if options.check:
        result.check(
            sources,
            (row.outcome for row in result.rows),
            () if options.accept_unchecked else names,
        )
    return result
