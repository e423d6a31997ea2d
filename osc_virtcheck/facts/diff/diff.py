"""What changed between two facts files?"""

import collections
import dataclasses
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import msgspec

from osc_virtcheck import wording
from osc_virtcheck.audit import audit
from osc_virtcheck.facts.diff import files, findings, objects
from osc_virtcheck.facts.diff.changes import Change, Gap, compare
from osc_virtcheck.facts.diff.files import File
from osc_virtcheck.facts.diff.names import Names
from osc_virtcheck.model import selection
from osc_virtcheck.model.answer import Answer
from osc_virtcheck.model.base import CannotAnswer, ReadError, errors_of, items
from osc_virtcheck.model.fetch import CloudList, Fetch
from osc_virtcheck.model.pools import BY_PROPERTY, PoolOptions
from osc_virtcheck.model.selection import ALL_NODES, ALL_SERVERS, NodeSelector
from osc_virtcheck.model.servers import HIDDEN_HOST, WHOLE_LIST
from osc_virtcheck.model.snapshot import PROVIDER_PARTS, Snapshot

_T = TypeVar('_T')
_Found = TypeVar('_Found')

# In the order of the rows.
_KINDS = ('host', 'server', 'inventory', 'aggregate', 'finding')
# Its answer depends on the scheduler's configuration.
_HEADROOM = 'no-headroom'


@dataclasses.dataclass(frozen=True)
class Options:
    nodes: NodeSelector = ALL_NODES
    pools: PoolOptions = BY_PROPERTY
    # Whether each name has its ID, and not only one that others share.
    with_ids: bool = False


def read(fetch: Fetch, options: Options) -> None:
    """Ask for the facts of one of the two files."""
    lists = CloudList.SERVICES, CloudList.AGGREGATES, CloudList.PROVIDERS
    nodes = fetch.nodes(ALL_NODES, *lists, parts=PROVIDER_PARTS)
    fetch.probes(nodes, capabilities=True)
    fetch.every_provider()
    fetch.servers(ALL_SERVERS)
    audit.read(fetch, findings.audit_options(fetch.snapshot, options.pools))


def answer(old: File, new: File, options: Options) -> Answer[Change]:
    result: Answer[Change] = Answer(new.snapshot, ())
    result.remarks += files.check(old, new)
    pair = old.snapshot, new.snapshot
    node_ids = _selected_node_ids(pair, options.nodes)
    for name in (*options.pools.aggregates, *options.pools.local_aggregates):
        _find_in_either(pair, selection.find_aggregates, [name])
    result.errors = [e for f in (old, new) for e in _read_errors(f, node_ids)]

    names = Names(pair, with_ids=options.with_ids)
    skipped = files.nodes_probed_differently(*pair)
    before, after = (files.without_probes(each, skipped) for each in pair)
    audits = [findings.Audit(each, options.pools) for each in (before, after)]
    if before.scheduler_config != after.scheduler_config:
        for each in audits:
            each.rules.pop(_HEADROOM, None)
        result.remarks.append(
            f'Not compared: the rule {_HEADROOM}, as the files were saved '
            'with different --scheduler-config'
        )
    found = list(_compare(before, after, audits, names, node_ids))
    result.rows = sorted(
        (each for each in found if isinstance(each, Change)),
        key=lambda c: (_KINDS.index(c.kind), selection.natural(c.name)),
    )

    result.remarks += _describe_gaps(old, new, found)
    result.remarks += _describe_skipped_rules(old, new, audits)
    result.remarks += _describe_skipped_probes(
        old, new, skipped if node_ids is None else skipped & node_ids, names
    )
    if node_ids is not None and not node_ids:
        result.remarks.append('Nothing was compared: the selection is empty')
    elif not result.rows:
        result.remarks.append('No changes in what was compared')
    return result


def _compare(
    old: Snapshot,
    new: Snapshot,
    audits: Sequence[findings.Audit],
    names: Names,
    node_ids: frozenset[str] | None,
) -> Iterator[Change | Gap]:
    yield from compare(
        'host',
        objects.hosts(old, names, other=new),
        objects.hosts(new, names, other=old),
        node_ids,
    )
    for kind, side in (
        ('server', objects.servers),
        ('aggregate', objects.aggregates),
    ):
        yield from compare(kind, side(old, names), side(new, names), node_ids)
    yield from compare(
        'inventory',
        objects.inventories(old, names, other=new),
        objects.inventories(new, names, other=old),
        node_ids,
    )
    first, second = audits
    yield from compare(
        'finding',
        first.side(names, second),
        second.side(names, first),
        node_ids,
    )


def _selected_node_ids(
    pair: Sequence[Snapshot], selector: NodeSelector
) -> frozenset[str] | None:
    """Return the nodes that each option selects in either file."""
    by_option = [
        frozenset(
            node.id
            for part in parts
            for node in _find_in_either(pair, selection.select_nodes, part)
        )
        for parts in (
            [NodeSelector(names=(name,)) for name in selector.names],
            [NodeSelector(zones=(name,)) for name in selector.zones],
            [NodeSelector(aggregates=(name,)) for name in selector.aggregates],
        )
        if parts
    ]
    return frozenset.intersection(*by_option) if by_option else None


def _find_in_either(
    pair: Sequence[Snapshot],
    find: Callable[[Snapshot, _T], Iterable[_Found]],
    wanted: _T,
) -> list[_Found]:
    """A name is wrong only if neither file has it."""
    found: list[_Found] = []
    errors = []
    for snapshot in pair:
        try:
            found += find(snapshot, wanted)
        except CannotAnswer as error:
            errors.append(error)
    if len(errors) == len(pair):
        raise errors[-1]
    return found


def _read_errors(
    file: File, node_ids: frozenset[str] | None
) -> list[ReadError]:
    """Return a file's read errors, without those of unselected hosts."""
    snapshot = file.snapshot
    others = {
        node.hypervisor_hostname
        for node in items(snapshot.nodes)
        if node_ids is not None and node.id not in node_ids
    }
    hidden = errors_of(WHOLE_LIST, snapshot.hides_hosts and HIDDEN_HOST)
    return [
        msgspec.structs.replace(
            e, reason=f'not read for {file.name}: {e.reason}'
        )
        for e in (*snapshot.read_errors, *hidden)
        if e.subject not in others
    ]


def _describe_gaps(
    old: File, new: File, found: Iterable[Change | Gap]
) -> Iterator[str]:
    groups = collections.defaultdict(list)
    for gap in found:
        if isinstance(gap, Gap):
            groups[gap.kind, gap.is_in_new, gap.field is None].append(gap)
    for (kind, is_in_new, is_whole), gaps in groups.items():
        lacks, has = (new, old) if is_in_new else (old, new)
        names = wording.some(
            sorted({gap.name for gap in gaps}, key=selection.natural)
        )
        if is_whole:
            yield (
                f'Not compared: {kind} {names}, only in {has.name}, as the '
                'files cannot tell whether that is a change'
            )
        else:
            fields = wording.some(dict.fromkeys(str(g.field) for g in gaps))
            yield (
                f'Not compared: {fields} of {kind} {names}, not known in '
                f'{lacks.name}'
            )


def _describe_skipped_rules(
    old: File, new: File, audits: Sequence[findings.Audit]
) -> Iterator[str]:
    first, second = audits
    for file, ours, theirs in ((old, first, second), (new, second, first)):
        if skipped := [key for key in theirs.rules if key not in ours.rules]:
            yield (
                f'Not compared: findings of {wording.some(skipped)}, as '
                f'{file.name} lacks their facts'
            )
    in_both = first.rules.keys() & second.rules.keys()
    if undecided := sorted((first.undecided | second.undecided) & in_both):
        path = shlex.quote((new if second.undecided & in_both else old).name)
        command = f'openstack hypervisor audit --facts {path} --max-age 0'
        yield (
            f'Compared in part: findings of {wording.some(undecided)}; '
            f"'{command}' shows what is unknown"
        )


def _describe_skipped_probes(
    old: File, new: File, skipped: Iterable[str], names: Names
) -> Iterator[str]:
    hosts = sorted(
        (names.hosts[key] for key in skipped), key=selection.natural
    )
    unprobed = [file.name for file in (old, new) if not file.snapshot.probes]
    if hosts and unprobed:
        yield (
            f'Not compared: the probes, as {unprobed[0]} was saved without '
            '--probe'
        )
    elif hosts:
        yield (
            f'Not compared: the probes of {wording.some(hosts)}, as one read '
            'less than the other'
        )
