"""Shows the plan of a run, and asks whether to carry it out."""

import argparse
import contextlib
import os
import sys
from collections.abc import Iterable, Sequence
from typing import TextIO, TypeVar

from osc_virtcheck.cli import stdout, tables, text
from osc_virtcheck.cli.base import Column
from osc_virtcheck.model.base import CannotAnswer

_Row = TypeVar('_Row')

_OWN_TERMINAL = '/dev/tty'


def show(
    stream: TextIO | None,
    columns: Sequence[Column[_Row]],
    rows: Sequence[_Row],
    args: argparse.Namespace,
) -> None:
    if stream and rows:
        cells: Iterable[list[object]] = (
            [text.cell(column.value(row), 'table') for column in columns]
            for row in rows
        )
        formatter = tables.Formatter(stdout.width(stream))
        formatter.emit_list([c.name for c in columns], cells, stream, args)
        stream.flush()


def ask(question: str) -> None:
    """Raise unless the answer is yes. Stderr may be going to a log file."""
    with contextlib.ExitStack() as stack:
        terminal = sys.stderr
        if not (terminal and terminal.isatty()):
            name = os.ttyname(sys.stdin.fileno())
            # After su, the terminal still belongs to the first user.
            if not os.access(name, os.W_OK):
                name = _OWN_TERMINAL
            terminal = stack.enter_context(open(name, 'w'))
        print(f'{question} [y/N] ', end='', file=terminal, flush=True)
    if sys.stdin.readline().strip().lower() not in ('y', 'yes'):
        raise CannotAnswer('Nothing was changed')
