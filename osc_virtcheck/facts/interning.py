"""Keeps one copy of the names and sets that thousands of records repeat."""

import functools
from collections.abc import Hashable

import msgspec

# Enough for the host names of a large cloud.
_KEPT = 1 << 16


def intern_fields(record: msgspec.Struct, *names: str) -> None:
    """Like ``sys.intern``, for frozen sets too. Other values are left alone.

    Call it from ``__post_init__``. That runs as each record is decoded, so
    the copies are never all in memory at once.
    """
    for name in names:
        if isinstance(value := getattr(record, name), str | frozenset):
            msgspec.structs.force_setattr(record, name, _first(value))


@functools.lru_cache(_KEPT)
def _first(value: Hashable) -> Hashable:
    return value
