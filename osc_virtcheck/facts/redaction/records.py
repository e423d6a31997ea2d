"""Copies a snapshot, and puts each string through the rule of its field."""

import datetime
import functools
import typing
from collections.abc import Callable
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias

import msgspec

from osc_virtcheck.model.base import CannotAnswer
from osc_virtcheck.model.snapshot import Snapshot
from osc_virtcheck.model.text import INHERITED, Public, Redact

Text: TypeAlias = Callable[[str], str]


class Pairs(NamedTuple):
    """The rule for a mapping in which the key says what a value means."""

    rewrite: Callable[[str, str], tuple[str, str]]


# Gives the rule for a kind of text.
Rules: TypeAlias = Callable[[str], Text | Pairs]


class _Entries(NamedTuple):
    """The marks on the keys of a mapping, and on its values."""

    key: '_Mark'
    value: '_Mark'


_Mark: TypeAlias = Redact | _Entries | None

# For text with no mark, or with two. No string passes it.
_NO_RULE = _Entries(None, None)
_NOT_TEXT = frozenset({type(None), bool, int, float, datetime.datetime})


def rewrite(snapshot: Snapshot, rules: Rules) -> Snapshot:
    """Raise ``CannotAnswer`` rather than copy a string that has no rule."""
    return typing.cast(Snapshot, _Copier(rules).record(snapshot, None))


@functools.cache
def _field_marks(record: type) -> dict[str, _Mark]:
    hints = typing.get_type_hints(record, include_extras=True)
    return {name: _mark(hint) for name, hint in hints.items()}


def _mark(hint: object) -> _Mark:
    """Return the mark on the text in a type, or None if it has no text."""
    origin, args = typing.get_origin(hint), typing.get_args(hint)
    if origin is Literal:
        return _mark(Public)
    if origin is dict:
        return _Entries(*map(_mark, args))
    if origin is Annotated:
        marks = (arg for arg in args if isinstance(arg, Redact))
        return next(marks, None) or _mark(args[0])
    found = set(map(_mark, args)) - {None}
    if hint is str or len(found) > 1:
        return _NO_RULE
    return next(iter(found), None)


class _Copier:
    def __init__(self, rules: Rules) -> None:
        self._rule = functools.cache(rules)
        # Thousands of records share one set of traits, or one flavor.
        self._copies: dict[tuple[int, _Mark], object] = {}

    def record(self, record: msgspec.Struct, outer: _Mark) -> object:
        changes = {}
        for name, mark in _field_marks(type(record)).items():
            value = getattr(record, name)
            if type(value) in _NOT_TEXT:
                continue
            try:
                changes[name] = self._value(
                    value, outer if mark == INHERITED else mark
                )
            except _NoRule:
                raise CannotAnswer(
                    f'Cannot redact {type(record).__name__}.{name}, which '
                    'has no rule; report this as a bug'
                ) from None
        copy = msgspec.structs.replace(record, **changes)
        # A file omits a field only if it is the default object itself.
        return record if copy == record else copy

    def _value(self, value: object, mark: _Mark) -> object:
        if type(value) in _NOT_TEXT:
            return value
        if isinstance(value, str) and isinstance(mark, Redact):
            if callable(rule := self._rule(mark.kind)):
                return rule(value)
        key = id(value), mark
        if key not in self._copies:
            self._copies[key] = self._container(value, mark)
        return self._copies[key]

    def _container(self, value: Any, mark: _Mark) -> object:
        if isinstance(value, msgspec.Struct):
            return self.record(value, mark)
        if isinstance(value, tuple | frozenset):
            return type(value)([self._value(each, mark) for each in value])
        if isinstance(value, dict) and isinstance(mark, _Entries):
            return {
                self._value(key, mark.key): self._value(each, mark.value)
                for key, each in value.items()
            }
        if isinstance(value, dict) and isinstance(mark, Redact):
            if isinstance(rule := self._rule(mark.kind), Pairs):
                return dict(rule.rewrite(*pair) for pair in value.items())
        raise _NoRule


class _NoRule(Exception):
    pass
