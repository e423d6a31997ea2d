"""Copies a snapshot, and puts each string through the rule of its field."""

import datetime
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias, cast

import msgspec

from osc_virtcheck.model.base import CannotAnswer
from osc_virtcheck.model.snapshot import Snapshot

Text: TypeAlias = Callable[[str], str]


class Entries(NamedTuple):
    """The rules for the keys of a mapping, and for its values."""

    key: Text
    value: Text | None = None


class Pairs(NamedTuple):
    """The rule for a mapping in which the key says what a value means."""

    rewrite: Callable[[str, str], tuple[str, str]]


class Inherited:
    """Stands for the rule of the field that holds the record."""


Rule: TypeAlias = Text | Entries | Pairs | Inherited
Rules: TypeAlias = Mapping[type, Mapping[str, Rule]]

_FIGURES = frozenset({type(None), bool, int, float, datetime.datetime})


def rewrite(snapshot: Snapshot, rules: Rules) -> Snapshot:
    """Raise ``CannotAnswer`` rather than copy a string that has no rule."""
    return cast(Snapshot, _Copier(rules).record(snapshot, None))


class _Copier:
    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        # Thousands of records share one set of traits, or one flavor.
        self._copies: dict[tuple[int, int], object] = {}

    def record(self, record: msgspec.Struct, outer: Rule | None) -> object:
        rules = self._rules.get(type(record), {})
        changes = {}
        for name in record.__struct_fields__:
            value = getattr(record, name)
            if type(value) in _FIGURES:
                continue
            rule = rules.get(name)
            try:
                changes[name] = self._value(
                    value, outer if isinstance(rule, Inherited) else rule
                )
            except _NoRule:
                raise CannotAnswer(
                    f'Cannot redact {type(record).__name__}.{name}, which '
                    'has no rule; report this as a bug'
                ) from None
        copy = msgspec.structs.replace(record, **changes)
        # A file leaves out a field only if it holds the very default.
        return record if copy == record else copy

    def _value(self, value: object, rule: Rule | None) -> object:
        if type(value) in _FIGURES:
            return value
        if isinstance(value, str) and callable(rule):
            return rule(value)
        key = id(value), id(rule)
        if key not in self._copies:
            self._copies[key] = self._container(value, rule)
        return self._copies[key]

    def _container(self, value: object, rule: Rule | None) -> object:
        if isinstance(value, msgspec.Struct):
            return self.record(value, rule)
        if isinstance(value, tuple | frozenset):
            return type(value)([self._value(each, rule) for each in value])
        if isinstance(value, dict):
            return self._mapping(value, rule)
        raise _NoRule

    def _mapping(self, value: dict[str, Any], rule: Rule | None) -> object:
        if isinstance(rule, Pairs):
            return dict(rule.rewrite(*pair) for pair in value.items())
        if isinstance(rule, Entries):
            return {
                rule.key(key): self._value(each, rule.value)
                for key, each in value.items()
            }
        raise _NoRule


class _NoRule(Exception):
    pass
