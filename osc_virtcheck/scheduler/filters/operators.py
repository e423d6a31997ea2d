"""The operators that a flavor can use to match a value of a host."""

import operator
from collections.abc import Callable

_NUMERIC: dict[str, Callable[[float, float], bool]] = {
    '=': operator.ge,
    '==': operator.eq,
    '!=': operator.ne,
    '>=': operator.ge,
    '<=': operator.le,
}
_TEXTUAL: dict[str, Callable[[str, str], bool]] = {
    's==': operator.eq,
    's!=': operator.ne,
    's<': operator.lt,
    's<=': operator.le,
    's>': operator.gt,
    's>=': operator.ge,
    '<in>': operator.contains,
}


def matches(value: str, wanted: str) -> bool:
    """Match as Nova's extra_specs_ops does; where that raises, no match."""
    sign, *words = wanted.split() or ['']
    if sign == '<or>':
        return value in words[::2]
    if sign == '<all-in>':
        return bool(words) and all(word in value for word in words)
    if sign in _TEXTUAL:
        return bool(words) and _TEXTUAL[sign](value, words[0])
    if sign not in _NUMERIC:
        return value == wanted
    try:
        return bool(words) and _NUMERIC[sign](float(value), float(words[0]))
    except ValueError:
        return False
