"""Draws tables that fit the terminal as far as they can.

cliff fits a table by cutting IDs and commands wherever a column ends, and has
no headers of two lines. This draws the same table where there is room.
"""

import argparse
import functools
import itertools
import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TextIO

from cliff.formatters import table

from osc_virtcheck.commands import wrapping

# Prose is squeezed to this many lines, or to this width if that takes more.
_PROSE_LINES = 4
_PROSE_WIDTH = 30
# Where there is no width to fit, only such a line as a list of hosts wraps.
_LONGEST_LINE = 240
# Rows with this many spaces on average hold sentences rather than figures.
_SPACES_IN_PROSE = 8
# More rows of figures than this are too many to read as a block each.
_MOST_BLOCKS = 10


class _Column:
    """A column's text. Values repeat, so each is measured and wrapped once."""

    def __init__(self, header: str, values: Sequence[object]) -> None:
        self.header = header
        self.cells = list(map(str, values))
        self.distinct = set(self.cells)
        self.is_numeric = not {int, float}.isdisjoint(map(type, values))
        lines = '\n'.join(self.distinct).split('\n')
        self.text_width = max(map(wrapping.width, lines))
        self.full_width = max(self.text_width, len(header))

    @functools.cached_property
    def least_width(self) -> int:
        """The least width at which the column still reads well."""
        return self._least_for([self.header, *self.distinct])

    @property
    def least_width_of_words(self) -> int:
        """The same, if commands and quotations need not fit."""
        return self._least_for(' '.join([self.header, *self.distinct]).split())

    def _least_for(self, texts: Iterable[str]) -> int:
        return max(
            min(self.text_width // _PROSE_LINES, _PROSE_WIDTH),
            *map(wrapping.least_width, texts),
        )


class Formatter(table.TableFormatter):
    def emit_list(
        self,
        column_names: Sequence[str],
        data: Iterable[Sequence[Any]],
        stdout: TextIO,
        parsed_args: argparse.Namespace,
    ) -> None:
        rows = list(data)
        room = _room(stdout, parsed_args)
        lines = _of_list(column_names, rows, room) if rows else []
        is_too_wide = bool(lines and room and len(lines[0]) > room)
        if not lines or (is_too_wide and parsed_args.fit_width):
            super().emit_list(column_names, rows, stdout, parsed_args)
        else:
            stdout.write('\n'.join(lines) + '\n')

    def emit_one(
        self,
        column_names: Sequence[str],
        data: Sequence[Any],
        stdout: TextIO,
        parsed_args: argparse.Namespace,
    ) -> None:
        lines = _of_records(column_names, [data], _room(stdout, parsed_args))
        stdout.write('\n'.join(lines) + '\n')


def _room(stdout: TextIO, args: argparse.Namespace) -> int | None:
    """Return the width to fit, or None for a pipe or a file."""
    if args.max_width > 0:
        return int(args.max_width)
    if stdout.isatty() or 'COLUMNS' in os.environ:
        return shutil.get_terminal_size(fallback=(0, 0)).columns or None
    return None


def _of_list(
    names: Sequence[str], rows: Sequence[Sequence[object]], room: int | None
) -> list[str]:
    """Return the first layout that fits, or else the table at full width."""
    columns = list(map(_Column, names, zip(*rows, strict=True)))
    if room is None:
        return _draw(columns, _unfitted(columns))
    if widths := _fit(columns, room, padding=' '):
        return _draw(columns, widths)
    spaces = sum(''.join(column.cells).count(' ') for column in columns)
    if spaces >= _SPACES_IN_PROSE * len(rows):
        return _of_records(names, rows, room)
    if widths := _fit(columns, room, padding=''):
        return _draw(columns, widths, padding='')
    if len(rows) <= _MOST_BLOCKS:
        return _of_records(names, rows, room)
    # Wrapping would only add to the lines that the terminal has to fold.
    return _draw(columns, _unfitted(columns))


def _of_records(
    names: Sequence[str], rows: Sequence[Sequence[object]], room: int | None
) -> list[str]:
    """Give each row a block of its own, with a line for each field."""
    fields = _Column('Field', [*names] * len(rows))
    values = _Column('Value', [str(value) for row in rows for value in row])
    widths = _unfitted([fields, values])
    if room is not None:
        rest = room - fields.full_width - len('|  |  |')
        widths[1] = min(widths[1], max(rest, _PROSE_WIDTH))
    return _draw([fields, values], widths, rule_every=len(names))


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
    if sum(widths) > room:
        # In the last column, a command can run on past the border.
        widths[-1] = columns[-1].least_width_of_words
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
    *,
    padding: str = ' ',
    rule_every: int | None = None,
) -> list[str]:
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

    lines = [rule, *_side_by_side(header, blanks)]
    for index, row in enumerate(zip(*body, strict=True)):
        if index % (rule_every or len(body[0])) == 0:
            lines.append(rule)
        lines += _side_by_side(row, blanks)
    return [*lines, rule]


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
