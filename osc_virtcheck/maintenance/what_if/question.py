"""Ask any question of the cloud as it would be after some changes."""

from collections.abc import Callable, Iterable, Iterator
from typing import Generic, TypeVar

from osc_virtcheck.maintenance import drain
from osc_virtcheck.maintenance.reads import adapt
from osc_virtcheck.maintenance.what_if.changes import (
    AddHosts,
    Boot,
    Ratio,
    Remove,
)
from osc_virtcheck.maintenance.what_if.what_if import (
    Options,
    WhatIf,
    to_remove,
)
from osc_virtcheck.model import selection
from osc_virtcheck.model.answer import Answer
from osc_virtcheck.model.base import items, known
from osc_virtcheck.model.needs import Needs, Read
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.selection import ALL_NODES
from osc_virtcheck.model.snapshot import Need, Snapshot
from osc_virtcheck.scheduler import host_state
from osc_virtcheck.scheduler.move.reads import TARGET_FACTS
from osc_virtcheck.scheduler.site import Scheduler

_Options = TypeVar('_Options')
_Row = TypeVar('_Row')


def _read_lists(snapshot: Snapshot, options: Options) -> Iterator[Needs]:
    flavors = Need.FLAVORS if options.changes_of_type(Boot) else Need.NOTHING
    yield Needs(flavors | Need.SERVICES | Need.AGGREGATES, ALL_NODES)


def _read_providers(snapshot: Snapshot, options: Options) -> Iterator[Needs]:
    # A mistyped name should fail before the long reads.
    for boot in options.changes_of_type(Boot):
        selection.find_flavors(snapshot, [boot.flavor])
    names = [
        n
        for c in options.changes_of_type(AddHosts)
        for n in _listed(snapshot, c.name)
    ]
    yield Needs(host_state.FACTS, selection.these(names), pools=options.pools)
    if any(isinstance(change, Boot | Ratio) for change in options.changes):
        yield Needs(
            host_state.FACTS | Need.VOCABULARY,
            options.nodes,
            pools=options.pools,
        )
    if options.changes_of_type(Boot):
        yield from Scheduler(snapshot).needs(())


def _for_drain(snapshot: Snapshot, options: Options) -> drain.Options | None:
    if not (changes := options.changes_of_type(Remove)):
        return None
    nodes: list[ComputeNode] = []
    for change in changes:
        if change.is_aggregate:
            nodes += to_remove(snapshot, change)
        else:
            nodes += _listed(snapshot, change.name)
    return drain.Options(
        selection.these(nodes),
        pools=options.pools,
        cross_zone=options.cross_zone,
        with_all_inventories=True,
    )


def _read_for_removal(snapshot: Snapshot, options: Options) -> Iterator[Needs]:
    """A drain reads no targets for an empty host, but a change can fill it."""
    if options.changes_of_type(Remove):
        sharing = {
            s.provider.root_uuid
            for s in known(snapshot.sharing_providers) or ()
        }
        yield Needs(
            TARGET_FACTS,
            ALL_NODES,
            pools=options.pools,
        )
        yield Needs(
            Need.ALLOCATIONS,
            root_uuids=sorted(sharing & snapshot.roots.keys()),
        )


READS = (
    _read_lists,
    _read_providers,
    *adapt(drain.READS, _for_drain),
    _read_for_removal,
)


def _listed(snapshot: Snapshot, name: str) -> list[ComputeNode]:
    """Return no node for a name that an earlier change may add."""
    return selection.match_nodes(items(snapshot.nodes), name)[1]


class Question(Generic[_Options, _Row]):
    """Another question, whose reads and answer see the changed snapshot."""

    def __init__(
        self,
        options: Options,
        reads: Iterable[Read[_Options]],
        answer: Callable[[Snapshot, _Options], Answer[_Row]],
    ) -> None:
        self._options, self._answer = options, answer
        self._last: tuple[Snapshot, WhatIf] | None = None
        self.reads: list[Read[_Options]] = adapt(READS, lambda *_: options)
        self.reads += map(self._changed, reads)

    def answer(self, snapshot: Snapshot, asked: _Options) -> Answer[_Row]:
        assumed = self._assume(snapshot)
        result = self._answer(assumed.snapshot, asked)
        assumed.add_to(result)
        return result

    def _changed(self, read: Read[_Options]) -> Read[_Options]:
        return lambda snapshot, asked: read(
            self._assume(snapshot).snapshot, asked
        )

    def _assume(self, snapshot: Snapshot) -> WhatIf:
        if self._last is None or self._last[0] != snapshot:
            self._last = snapshot, WhatIf(snapshot, self._options)
        return self._last[1]
