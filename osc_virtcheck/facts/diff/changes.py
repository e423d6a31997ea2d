"""Compare two sets of objects, and leave out what either does not know."""

import dataclasses
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Generic, Literal, NamedTuple, TypeVar

from osc_virtcheck.model.base import Unknown

_Key = TypeVar('_Key', bound=Hashable)


class Item(NamedTuple):
    """A host, server, inventory, aggregate or finding in one file."""

    name: str
    # The first one is shown in the row of an item that is added or removed.
    fields: Mapping[str, object]
    # The IDs of the nodes that it belongs to.
    node_ids: frozenset[str] = frozenset()


@dataclasses.dataclass(frozen=True)
class Side(Generic[_Key]):
    """The items of one kind in one file."""

    items: Mapping[_Key, Item]
    # Whether the file would have this item, if the cloud had had it.
    would_have: Callable[[_Key], bool]


class Change(NamedTuple):
    """One row."""

    kind: str
    name: str
    change: Literal['added', 'removed', 'changed']
    field: str | None
    before: object
    after: object


class Gap(NamedTuple):
    """Something that only one file knows. With no field, a whole item."""

    kind: str
    name: str
    field: str | None
    # Which file does not know.
    is_in_new: bool


# A change of the first field is not shown if the second has changed too.
_FOLLOWS = {
    'Hypervisor Hostname': 'Host',
    'VCPUs': 'Flavor',
    'RAM': 'Flavor',
    'Disk': 'Flavor',
}


def compare(
    kind: str,
    old: Side[_Key],
    new: Side[_Key],
    node_ids: frozenset[str] | None,
) -> Iterator[Change | Gap]:
    """Look at the items that belong to these nodes in either file, or all."""
    for key, item in {**old.items, **new.items}.items():
        before, after = old.items.get(key), new.items.get(key)
        if node_ids is not None and all(
            node_ids.isdisjoint(i.node_ids) for i in (before, after) if i
        ):
            continue
        if before and after:
            yield from _field_changes(kind, before, after)
        elif (new if before else old).would_have(key):
            yield _whole_change(kind, item, is_added=before is None)
        else:
            yield Gap(kind, item.name, None, is_in_new=after is None)


def _whole_change(kind: str, item: Item, *, is_added: bool) -> Change:
    name, value = next(iter(item.fields.items()))
    field = None if isinstance(value, Unknown) else name
    value = _plain(value) if field else None
    if is_added:
        return Change(kind, item.name, 'added', field, None, value)
    return Change(kind, item.name, 'removed', field, value, None)


def _field_changes(kind: str, old: Item, new: Item) -> Iterator[Change | Gap]:
    changed = set()
    for field in {**old.fields, **new.fields}:
        before, after = old.fields.get(field), new.fields.get(field)
        if before == after:
            continue
        unknown = isinstance(before, Unknown), isinstance(after, Unknown)
        if any(unknown):
            if not all(unknown):
                yield Gap(kind, new.name, field, is_in_new=unknown[1])
            continue
        changed.add(field)
        if kind == 'server' and _FOLLOWS.get(field) in changed:
            continue
        if isinstance(before, frozenset) and isinstance(after, frozenset):
            before, after = before - after, after - before
        yield Change(
            kind, new.name, 'changed', field, _plain(before), _plain(after)
        )


def _plain(value: object) -> object:
    return sorted(value) if isinstance(value, frozenset) else value
