"""Ask any question of the cloud as it would be after some changes."""

import dataclasses
from collections.abc import Callable
from typing import Generic, TypeVar

from osc_virtcheck.maintenance import drain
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
from osc_virtcheck.model.fetch import CloudList, Fetch
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.selection import ALL_NODES
from osc_virtcheck.model.snapshot import Part, Snapshot
from osc_virtcheck.scheduler import host_state
from osc_virtcheck.scheduler.site import Scheduler

_Options = TypeVar('_Options')
_Row = TypeVar('_Row')


@dataclasses.dataclass(frozen=True)
class Question(Generic[_Options, _Row]):
    """Another question, whose answer sees the changed snapshot."""

    options: Options
    read_inner: Callable[[Fetch, _Options], None]
    answer_inner: Callable[[Snapshot, _Options], Answer[_Row]]

    def read(self, fetch: Fetch, asked: _Options) -> None:
        options = self.options
        # A mistyped name should fail before the long reads.
        if boots := options.changes_of_type(Boot):
            fetch.lists(CloudList.FLAVORS)
            selection.find_flavors(fetch.snapshot, [b.flavor for b in boots])
        if options.changes_of_type(Remove):
            fetch.whole_cloud()
        self.read_inner(fetch, asked)

        fetch.nodes(ALL_NODES, CloudList.SERVICES, CloudList.AGGREGATES)
        copied = [
            node
            for change in options.changes_of_type(AddHosts)
            for node in _listed(fetch.snapshot, change.name)
        ]
        host_state.read(fetch, selection.these(copied), options.pools)
        if any(isinstance(each, Boot | Ratio) for each in options.changes):
            host_state.read(
                fetch, options.nodes, options.pools, CloudList.VOCABULARY
            )
        if boots:
            Scheduler(fetch.snapshot).read_aggregates(fetch, ())
        if options.changes_of_type(Remove):
            _read_for_removal(fetch, options)

    def answer(self, snapshot: Snapshot, asked: _Options) -> Answer[_Row]:
        assumed = WhatIf(snapshot, self.options)
        result = self.answer_inner(assumed.snapshot, asked)
        assumed.add_to(result)
        return result


def _read_for_removal(fetch: Fetch, options: Options) -> None:
    nodes: list[ComputeNode] = []
    for change in options.changes_of_type(Remove):
        if change.is_aggregate:
            nodes += to_remove(fetch.snapshot, change)
        else:
            nodes += _listed(fetch.snapshot, change.name)
    plan = drain.Options(
        selection.these(nodes),
        pools=options.pools,
        cross_zone=options.cross_zone,
        has_what_if=True,
    )
    drain.read(fetch, plan)
    sharing = known(fetch.snapshot.sharing_providers) or ()
    roots = {each.provider.root_uuid: each.provider.name for each in sharing}
    fetch.providers(roots, Part.ALLOCATIONS)


def _listed(snapshot: Snapshot, name: str) -> list[ComputeNode]:
    """Return no node for a name that an earlier change may add."""
    return selection.match_nodes(items(snapshot.nodes), name)[1]
