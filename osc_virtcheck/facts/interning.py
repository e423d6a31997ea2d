"""Keeps one copy of the names and sets that thousands of records repeat."""

import functools
from typing import TypeVar

import msgspec

_T = TypeVar('_T')

# Enough for the host names of a large cloud.
_KEPT = 1 << 16


def interned(value: _T) -> _T:
    """Like ``sys.intern``, for frozen sets too. Other values pass through."""
    return _first(value) if isinstance(value, str | frozenset) else value


def intern_fields(record: msgspec.Struct, *names: str) -> None:
    """For ``__post_init__``, which also runs while a facts file is read."""
    for name in names:
        value = interned(getattr(record, name))
        msgspec.structs.force_setattr(record, name, value)


@functools.lru_cache(_KEPT)
def _first(value: _T) -> _T:
    return value
