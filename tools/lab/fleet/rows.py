"""Database rows in memory: the real ones to copy, and the copies."""

import dataclasses
import datetime
import functools
from collections.abc import Callable, Collection
from typing import Any

Row = dict[str, Any]

# The fleet's rows are told from the lab's own by these marks.
FIRST_ID = 100000
UUID_PREFIX = 'f1ee7000'
HOST_PREFIX = 'node-'

# Zed's tables lack these.
_NEWER_COLUMNS = frozenset({'compute_id', 'service_id'})


@dataclasses.dataclass(frozen=True)
class Templates:
    """The rows of compute-01 and tcg-guest, and Placement's IDs by name."""

    resource_class_ids: dict[str, int]
    trait_ids: dict[str, int]
    node_traits: tuple[str, ...]
    compute_node: Row
    service: Row
    host_mapping: Row
    instance: Row
    instance_extra: Row
    info_cache: Row
    instance_mapping: Row
    request_spec: Row
    consumer: Row


class Rows:
    """Rows to insert, numbered here so that they can refer to each other."""

    def __init__(
        self,
        created_at: datetime.datetime,
        taken_ids: Callable[[str], Collection[int]],
    ) -> None:
        self.tables: dict[str, list[Row]] = {}
        self._created_at = created_at
        self._taken_ids = functools.cache(taken_ids)

    def count(self, table: str) -> int:
        return len(self.tables.get(table, ()))

    def next_id(self, table: str) -> int:
        rows = self.tables.get(table)
        row_id: int = rows[-1]['id'] + 1 if rows else FIRST_ID
        # A real row made while a smaller fleet stood is numbered right after.
        while row_id in self._taken_ids(table):
            row_id += 1
        return row_id

    def add(
        self, table: str, template: Row | None = None, **values: object
    ) -> int:
        """Add a copy of the template with other values; return its ID."""
        row_id = self.next_id(table)
        stamp = {'id': row_id, 'created_at': self._created_at}
        row = {**(template or {}), **stamp, **values}
        for column in _NEWER_COLUMNS.difference(template or ()):
            row.pop(column, None)
        self.tables.setdefault(table, []).append(row)
        return row_id

    def link(self, table: str, **ids: int) -> None:
        """Add a row to an association table, which has no ID column."""
        self.tables.setdefault(table, []).append(ids)
