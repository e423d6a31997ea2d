"""Keeps one copy of the values that thousands of records repeat."""

import functools
import sys
from collections.abc import Hashable

import msgspec

from osc_virtcheck.model.base import Unknown

# Enough for the host names of a large cloud.
_KEPT = 1 << 16


def intern_fields(record: msgspec.Struct, *names: str) -> None:
    """Like ``sys.intern``, for sets of names, mappings and records too.

    Call it from ``__post_init__``. That runs as each record is decoded, so
    the copies are never all in memory at once.
    """
    for name in names:
        value = getattr(record, name)
        if value is None or isinstance(value, Unknown):
            continue
        if isinstance(value, frozenset):
            value = frozenset(map(sys.intern, value))
        if isinstance(value, str | frozenset):
            first = _first(value)
        else:
            # A mapping has no hash, nor has a record that holds one.
            first = _first((name, msgspec.json.encode(value)))
        if not first:
            first.append(value)
        msgspec.structs.force_setattr(record, name, first[0])


@functools.lru_cache(_KEPT)
def _first(key: Hashable) -> list[object]:
    """Return the place for the first value that had this key."""
    return []
