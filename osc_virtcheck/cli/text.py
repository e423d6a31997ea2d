"""Escapes untrusted text for each output format.

Tenants name their servers, and cliff's formatters pass on whatever they are
given: escape sequences to a terminal, formulas to a spreadsheet, ``$(...)``
to a shell.
"""

import enum
import re
from collections.abc import Sequence

from osc_virtcheck.wording import printable

# The places where a spreadsheet could start a cell with a formula. One that
# splits at semicolons does not see the quotes around a cell. Tabs and line
# breaks are spelled out by then.
_FORMULA = r"""(?=[\s"]*[=+\-@])"""
_FORMULA_IN_QUOTES = re.compile(rf'(?:^|(?<=;)){_FORMULA}')
_FORMULA_WITHOUT_QUOTES = re.compile(rf'(?:^|(?<=[;,])){_FORMULA}')
# cliff escapes the double quote itself.
_ACTIVE_IN_SHELL = re.compile(r'[\\$`]')

# Most cells of a large table are one of these.
_HARMLESS = frozenset({int, float, bool, type(None)})

# These escape for themselves, and can hold a list.
_STRUCTURED_FORMATS = ('json', 'yaml')


def cell(
    value: object, output_format: str, *, is_quoted: bool = True
) -> object:
    """Return a value in the form that is safe to give to a formatter."""
    if type(value) in _HARMLESS:
        return value
    if isinstance(value, enum.Enum):
        value = value.value
    if output_format in _STRUCTURED_FORMATS:
        return list(value) if isinstance(value, tuple) else value
    if isinstance(value, list | tuple):
        text = _joined([printable(str(item)) for item in value], output_format)
    elif isinstance(value, str):
        text = printable(value)
    else:
        return value

    if output_format == 'csv':
        formula = _FORMULA_IN_QUOTES if is_quoted else _FORMULA_WITHOUT_QUOTES
        return formula.sub("'", text)
    if output_format == 'shell':
        return _ACTIVE_IN_SHELL.sub(r'\\\g<0>', text)
    return text


def _joined(items: Sequence[str], output_format: str) -> str:
    """Put names on one line, and in a table each phrase on its own."""
    if not any(' ' in item for item in items):
        return ', '.join(items)
    if output_format == 'table' and len(items) > 1:
        return '\n'.join(f'- {item}' for item in items)
    return '; '.join(item.removesuffix('.') for item in items)
