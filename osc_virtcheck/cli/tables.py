"""Draws tables that fit the terminal.

cliff fits a table by cutting IDs and commands wherever a column ends, and has
no headers of two lines. This draws the same table where there is room.
"""

import argparse
import functools
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TextIO

from cliff.formatters import table

from osc_virtcheck import wording
from osc_virtcheck.cli import wrapping

# Sentences are never wrapped to less than the first width, nor other text to
# less than the second. It gets more if it would take too many lines.
_PROSE_WIDTH, _NOTE_WIDTH = 30, 15
_MOST_LINES = 4
_SENTENCE_END = re.compile(r'[.:]( |$)')
# In a pipe or a file, only longer lines wrap, such as a list of hosts.
_LONGEST_LINE = 240
# Rows with this many spaces on average hold sentences rather than figures.
_SPACES_IN_PROSE = 8
# Cells wider than this share of their column move to lines of their own.
_WIDE_SHARE = 0.75


class _Column:
    """A column's text. Values repeat, so each is measured and wrapped once."""

    def __init__(self, header: str, values: Sequence[object]) -> None:
        self.header = header
        self.values = values
        self.cells = ['' if value is None else str(value) for value in values]
        self.distinct = set(self.cells)
        self.is_numeric = not {int, float}.isdisjoint(map(type, values))
        lines = '\n'.join(self.distinct).split('\n')
        self.text_width = max(map(wrapping.width, lines))
        self.full_width = max(self.text_width, len(header))

    @property
    def can_wrap(self) -> bool:
        return self.least_width < self.text_width

    @functools.cached_property
    def least_width(self) -> int:
        """The least width at which the column still reads well."""
        return self._least_width(commands=True)

    @functools.cached_property
    def least_width_of_words(self) -> int:
        """The least width, if commands may run past the border."""
        return self._least_width(commands=False)

    def _least_width(self, *, commands: bool) -> int:
        is_prose = any(map(_SENTENCE_END.search, self.distinct))
        return max(
            min(self.text_width, _PROSE_WIDTH if is_prose else _NOTE_WIDTH),
            min(self.text_width // _MOST_LINES, _PROSE_WIDTH),
            *(
                wrapping.least_width(text, commands=commands)
                for text in (self.header, *self.distinct)
            ),
        )

    def without_widest(self) -> '_Column':
        """Return the column with its widest cells left empty."""
        limit = self.text_width * _WIDE_SHARE
        wide = {t for t in self.distinct if wrapping.width(t) > limit}
        pairs = zip(self.values, self.cells, strict=True)
        return _Column(
            self.header, [None if t in wide else value for value, t in pairs]
        )

    def with_dots(self, whole: '_Column') -> '_Column':
        """Mark the cells that were left empty, as empty would mean null."""
        dots = '.' * min(3, self.text_width)
        cells = zip(self.values, self.cells, whole.cells, strict=True)
        return _Column(
            self.header,
            [value if ours == text else dots for value, ours, text in cells],
        )


class Formatter(table.TableFormatter):
    def __init__(self, terminal_width: int | None) -> None:
        self._terminal_width = terminal_width

    def emit_list(
        self,
        column_names: Sequence[str],
        data: Iterable[Sequence[Any]],
        stdout: TextIO,
        parsed_args: argparse.Namespace,
    ) -> None:
        if rows := list(data):
            lines = _layout_list(column_names, rows, self._room(parsed_args))
            stdout.write('\n'.join(lines) + '\n')
        else:
            super().emit_list(column_names, rows, stdout, parsed_args)

    def emit_one(
        self,
        column_names: Sequence[str],
        data: Sequence[Any],
        stdout: TextIO,
        parsed_args: argparse.Namespace,
    ) -> None:
        lines = _layout_records(column_names, [data], self._room(parsed_args))
        stdout.write('\n'.join(lines) + '\n')

    def _room(self, args: argparse.Namespace) -> int | None:
        """Return the width to fit, or None for a pipe or a file."""
        return max(int(args.max_width), 0) or self._terminal_width


def _layout_list(
    names: Sequence[str], rows: Sequence[Sequence[object]], room: int | None
) -> list[str]:
    """Return the first layout that fits."""
    columns = list(map(_Column, names, zip(*rows, strict=True)))
    if room is None:
        return _draw(columns, _unfitted(columns))
    if widths := _fit(columns, room, ' '):
        return _draw(columns, widths)
    spaces = sum(''.join(column.cells).count(' ') for column in columns)
    is_prose = spaces >= _SPACES_IN_PROSE * len(rows)
    layout = _layout_commands_below if is_prose else _layout_narrow
    return layout(columns, room) or _layout_records(names, rows, room)


def _layout_commands_below(
    columns: Sequence[_Column], room: int
) -> list[str] | None:
    """If the last column holds commands, put each on a line below its row."""
    *shown, last = columns
    if last.can_wrap or not (shown and last.text_width):
        return None
    if not (widths := _fit(shown, room, ' ')):
        return None
    below = _moved([last], [_Column('', [None] * len(last.cells))])
    return _draw(shown, _fill(widths, room, ' '), below=below)


def _layout_narrow(columns: Sequence[_Column], room: int) -> list[str] | None:
    """Move the widest cells to lines of their own, until the rest fits."""
    empty = [column.header for column in columns if not column.text_width]
    footer = f'Empty in every row: {wording.some(empty, most=len(empty))}'
    rest = list(columns)
    while shown := [column for column in rest if column.text_width]:
        for padding in (' ', ''):
            if widths := _fit(shown, room, padding):
                above = _moved(columns[:1], rest[:1])
                below = _moved(columns[1:], rest[1:])
                if above or below:
                    widths = _fill(widths, room, padding)
                shown = [
                    narrowed.with_dots(column)
                    for column, narrowed in zip(columns, rest, strict=True)
                    if narrowed.text_width
                ]
                lines = _draw(shown, widths, padding, above, below)
                return lines + (wrapping.wrap(footer, room) if empty else [])
        widest = max(shown, key=lambda column: column.text_width)
        rest[rest.index(widest)] = widest.without_widest()
    return None


def _fill(widths: Sequence[int], room: int, padding: str) -> list[int]:
    """Widen the last column, so that lines across the table use all room."""
    borders = len(widths) * len(f'|{padding}{padding}') + 1
    return [*widths[:-1], room - borders - sum(widths[:-1])]


def _moved(
    columns: Sequence[_Column], narrowed: Sequence[_Column]
) -> dict[int, list[str]]:
    """Return the cells that were left out, with their headers, by row."""
    moved: dict[int, list[str]] = {}
    for column, rest in zip(columns, narrowed, strict=True):
        for row, text in enumerate(column.cells):
            if text != rest.cells[row]:
                is_list = '\n' in text or text.startswith('(1) ')
                gap = '\n' if is_list else ' '
                moved.setdefault(row, []).append(
                    f'{column.header}:{gap}{text}'
                )
    return moved


def _layout_records(
    names: Sequence[str], rows: Sequence[Sequence[object]], room: int | None
) -> list[str]:
    """Give each row a block of its own, with a line for each field."""
    fields = _Column('Field', [*names] * len(rows))
    values = _Column('Value', [value for row in rows for value in row])
    values.is_numeric = False
    widths = _unfitted([fields, values])
    if room is not None:
        rest = room - fields.full_width - len('|  |  |')
        widths[1] = min(widths[1], max(rest, _PROSE_WIDTH))
    rule, header, body = _cells([fields, values], widths, ' ')
    lines = [rule, *header]
    for index, row in enumerate(body):
        if index % len(names) == 0:
            lines.append(rule)
        lines += row
    return [*lines, rule]


def _unfitted(columns: Iterable[_Column]) -> list[int]:
    return [
        column.full_width
        if column.full_width <= _LONGEST_LINE
        else max(column.least_width, _LONGEST_LINE)
        for column in columns
    ]


def _fit(
    columns: Sequence[_Column], room: int, padding: str
) -> list[int] | None:
    """Return the columns' widths, or None if there is too little room."""
    room -= len(columns) * len(f'|{padding}{padding}') + len('|')
    if sum(widths := [column.full_width for column in columns]) <= room:
        return widths
    widths = [column.least_width for column in columns]
    if sum(widths) > room and (last := columns[-1]).can_wrap:
        # In the last column, a command among sentences can cross the border.
        widths[-1] = last.least_width_of_words
    if sum(widths) > room:
        return None

    # What is left goes to the narrowest wrapped text, and then to headers.
    for _ in range(room - sum(widths)):
        wrapped = [
            i for i, c in enumerate(columns) if widths[i] < c.text_width
        ]
        if wrapped:
            widths[min(wrapped, key=widths.__getitem__)] += 1
    for index, column in enumerate(columns):
        if sum(widths) - widths[index] + column.full_width <= room:
            widths[index] = column.full_width
    return widths


def _draw(
    columns: Sequence[_Column],
    widths: Sequence[int],
    padding: str = ' ',
    above: Mapping[int, Sequence[str]] = {},
    below: Mapping[int, Sequence[str]] = {},
) -> list[str]:
    """``above`` and ``below`` hold lines across the table, by row number.

    Consecutive rows with the same line above them share that line.
    """
    rule, header, body = _cells(columns, widths, padding)

    def across(texts: Iterable[str], indent: str) -> Iterator[str]:
        width = len(rule) - len(f'|{indent}{padding}{padding}|')
        for text in texts:
            for line in _box(text, width, padding, right=False):
                yield f'|{indent}{line}'

    lines = [rule, *header]
    for index, row in enumerate(body):
        if index == 0 or above.get(index) != above.get(index - 1):
            lines += [rule, *across(above.get(index, ()), '')]
        lines += [*row, *across(below.get(index, ()), '  ')]
    return [*lines, rule]


def _cells(
    columns: Sequence[_Column], widths: Sequence[int], padding: str
) -> tuple[str, Iterator[str], Iterator[Iterator[str]]]:
    """Return the rule, the lines of the header and the lines of each row."""
    rule = '+'
    header, body, blanks = [], [], []
    for column, width in zip(columns, widths, strict=True):
        boxes = {
            text: _box(text, width, padding, right=column.is_numeric)
            for text in (*column.distinct, column.header, '')
        }
        rule += '-' * (width + 2 * len(padding)) + '+'
        header.append(boxes[column.header])
        body.append([boxes[text] for text in column.cells])
        blanks.append(boxes[''][0])
    rows = (_side_by_side(row, blanks) for row in zip(*body, strict=True))
    return rule, _side_by_side(header, blanks), rows


def _box(text: str, width: int, padding: str, *, right: bool) -> list[str]:
    """Return a cell's lines, each with the border that follows it."""
    lines = []
    for line in wrapping.wrap(text, width):
        spare = width - wrapping.width(line)
        filled = ' ' * spare + line if right else line + ' ' * spare
        # A line that runs on gets no border, which would be copied too.
        end = f'{padding}|' if spare >= 0 else ''
        lines.append(padding + filled + end)
    return lines


def _side_by_side(
    boxes: Sequence[Sequence[str]], blanks: Sequence[str]
) -> Iterator[str]:
    for parts in itertools.zip_longest(*boxes):
        if None in parts:
            parts = tuple(p or b for p, b in zip(parts, blanks, strict=True))
        yield '|' + ''.join(parts)
