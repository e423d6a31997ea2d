"""How much of each resource class is there, is used and is free?"""

import dataclasses
import difflib
from collections.abc import Mapping, Sequence
from typing import Any

from osc_virtcheck import wording
from osc_virtcheck.accel import hosts
from osc_virtcheck.capacity import provider_tree
from osc_virtcheck.capacity.provider_tree import ProviderTree
from osc_virtcheck.capacity.rows import Row, RowBuilder, doubt_remarks
from osc_virtcheck.model import groups, selection
from osc_virtcheck.model.answer import Answer
from osc_virtcheck.model.base import NotFound, ReadError, Unknown
from osc_virtcheck.model.fetch import CloudList, Fetch
from osc_virtcheck.model.pools import BY_PROPERTY, PoolOptions
from osc_virtcheck.model.providers import DISK
from osc_virtcheck.model.selection import ALL_NODES, NodeSelector
from osc_virtcheck.model.snapshot import Part, Snapshot


@dataclasses.dataclass(frozen=True)
class Options:
    nodes: NodeSelector = ALL_NODES
    by: str = 'host'
    resource_classes: Sequence[str] = ()
    pools: PoolOptions = BY_PROPERTY

    @property
    def disk_pools(self) -> PoolOptions | None:
        """None if no disk is asked for, which saves the list of all hosts."""
        classes = self.resource_classes
        return self.pools if not classes or DISK in classes else None

    @property
    def parts(self) -> Part:
        """Sums need no inventories, which cost a request each."""
        return Part.USAGES | (
            Part.INVENTORIES if self.by == 'host' else Part.NOTHING
        )


def read(fetch: Fetch, options: Options) -> None:
    nodes = fetch.nodes(
        options.nodes,
        CloudList.AGGREGATES,
        CloudList.SHARING_PROVIDERS,
        *groups.lists(options.by),
        parts=options.parts | Part.ROOT_TRAITS,
    )
    if options.nodes.is_everything:
        fetch.lists(CloudList.PROVIDERS)
    if options.disk_pools:
        fetch.probes(nodes)
        fetch.pools(nodes, options.disk_pools)
    classes = options.resource_classes
    if classes and _absent_classes(
        selected_trees(fetch.snapshot, options), classes
    ):
        fetch.lists(CloudList.VOCABULARY)


def answer(snapshot: Snapshot, options: Options) -> Answer[Row]:
    builder = row_builder(snapshot, options)
    rows: list[Row] = []
    if options.by == 'host':
        for tree in builder.trees.values():
            rows += builder.node_rows(tree.node)
    else:
        for group in groups.select(snapshot, options.nodes, options.by):
            rows += builder.group_rows(group)
    if classes := options.resource_classes:
        rows = [row for row in rows if row.resource_class in (None, *classes)]
    result = Answer(snapshot, rows)
    add_remarks(result, snapshot, builder.trees, options)
    result.remarks += doubt_remarks(rows)
    return result


def selected_trees(
    snapshot: Snapshot, options: Options
) -> dict[str, ProviderTree]:
    nodes = selection.select_nodes(snapshot, options.nodes)
    return provider_tree.build_trees(
        snapshot, nodes, options.disk_pools, options.parts
    )


def row_builder(snapshot: Snapshot, options: Options) -> RowBuilder:
    trees = selected_trees(snapshot, options)
    nodes = (tree.node for tree in trees.values())
    return RowBuilder(snapshot, trees, hosts.verdicts(snapshot, nodes))


def add_remarks(
    result: Answer[Any],
    snapshot: Snapshot,
    trees: Mapping[str, ProviderTree],
    options: Options,
) -> None:
    """Say which hosts, providers and classes the rows leave out."""
    result.name_left_out(options.nodes, [t.node for t in trees.values()])
    uncounted = []
    if options.nodes.is_everything and (orphans := snapshot.orphans()):
        names = [provider.name for provider in orphans]
        uncounted.append(_describe_missing(names, 'provider', 'hypervisor'))
    if empty := [t for t in trees.values() if not (t.resources or t.failure)]:
        names = [tree.node.hypervisor_hostname for tree in empty]
        uncounted.append(
            _describe_missing(names, 'hypervisor', 'provider or no inventory')
        )
    if uncounted:
        result.remarks.append(f'Not counted: {"; ".join(uncounted)}')
    if absent := _absent_classes(trees, options.resource_classes):
        result.errors += check_classes(snapshot, absent)
        if result.is_complete:
            result.remarks.append(
                f'{wording.some(absent)}: on no selected host'
            )


def _describe_missing(names: Sequence[str], noun: str, what: str) -> str:
    some = wording.some(sorted(names, key=selection.natural), most=2)
    return f'{wording.count(len(names), noun)} with no {what} ({some})'


def _absent_classes(
    trees: Mapping[str, ProviderTree], classes: Sequence[str]
) -> list[str]:
    found = {name for tree in trees.values() for name in tree.resources}
    return [name for name in classes if name not in found]


def check_classes(snapshot: Snapshot, names: Sequence[str]) -> list[ReadError]:
    """Raise ``NotFound`` if Placement has no such resource class."""
    vocabulary = snapshot.vocabulary
    classes = (
        vocabulary
        if isinstance(vocabulary, Unknown)
        else vocabulary.resource_classes
    )
    if isinstance(classes, Unknown):
        return [ReadError('Class names', classes.reason)]
    for name in names:
        if name not in classes:
            close = difflib.get_close_matches(name, sorted(classes), n=1)
            guess = close[0] if close else 'VCPU, MEMORY_MB or DISK_GB'
            raise NotFound(
                f"No resource class is named '{name}'; did you mean {guess}?"
            )
    return []
