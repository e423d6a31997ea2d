"""What all commands share: a session, safe cells and the exit code."""

from __future__ import annotations

import abc
import argparse
import functools
import os
import sys
import textwrap
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from osc_lib import exceptions
from osc_lib.command import command

from osc_virtcheck.cli import options, probing

if TYPE_CHECKING:
    from osc_virtcheck.cli.session import Session

_Row = TypeVar('_Row')

# What a shell reports for a process that SIGPIPE ended.
_EXIT_BROKEN_PIPE = 141

_OUT_OF_MEMORY = (
    'Out of memory; give the command more, or select fewer hosts or servers'
)


class Column(Generic[_Row]):
    """A column's name, and how to get its value from a row."""

    def __init__(
        self, name: str, value: Callable[[_Row], object], *, long: bool = False
    ) -> None:
        self.name = name
        self.value = value
        self.long = long


class _HelpFormatter(argparse.RawDescriptionHelpFormatter):
    """Keeps the lines of the examples, and drops the manual's markup."""

    def format_help(self) -> str:
        return super().format_help().replace('::\n\n', ':\n')


class Command(command.Command):
    # The client would log in before it parses --facts. The session does it.
    auth_required = False

    # Shell lines for the end of --help.
    examples: str
    session: Session

    def get_epilog(self) -> str:
        lines = textwrap.indent(textwrap.dedent(self.examples), '  ')
        return f'Examples::\n{lines}\n{super().get_epilog()}'

    def get_parser(self, prog_name: str) -> argparse.ArgumentParser:
        parser = super().get_parser(prog_name)
        parser.formatter_class = _HelpFormatter
        self.add_options(parser)
        self.add_source(parser)
        self._parser = parser
        return parser

    @abc.abstractmethod
    def add_options(self, parser: argparse.ArgumentParser) -> None:
        """Add the command's own arguments."""

    def add_source(self, parser: argparse.ArgumentParser) -> None:
        """Add the options that say where the facts come from."""
        options.add_source(parser)

    def misuse(self, args: argparse.Namespace) -> str | None:
        """Return what is wrong with options that each parse on their own."""
        return probing.misuse(args)

    def run(self, parsed_args: argparse.Namespace) -> int:
        import atexit

        from osc_virtcheck import wording
        from osc_virtcheck.cli import signals
        from osc_virtcheck.cli.session import Session
        from osc_virtcheck.model.base import CannotAnswer

        _collect_garbage_less_often()
        atexit.unregister(_discard_output)
        atexit.register(_discard_output)
        problem = options.apply_environment(parsed_args)
        if problem := problem or self.misuse(parsed_args):
            self._parser.error(wording.printable(problem))
        self.session = Session(self, parsed_args)
        with signals.unwinding(interactive=self.app.interactive_mode):
            try:
                super().run(parsed_args)
            except BrokenPipeError:
                return _EXIT_BROKEN_PIPE
            except CannotAnswer as error:
                raise exceptions.CommandError(
                    wording.printable(str(error))
                ) from error
            except MemoryError:
                raise exceptions.CommandError(_OUT_OF_MEMORY) from None
            return self.session.finish()

    def write_file(
        self,
        name: str,
        produce: Callable[[], bytes],
        *,
        mode: int | None = None,
        keep_access: bool = True,
        starts_with: bytes = b'',
    ) -> None:
        """Write UTF-8 text to stdout, or a file as ``atomic.write`` does."""
        from osc_virtcheck.cli import atomic, stdout

        if atomic.is_stdout(name):
            stdout.write(self.app.stdout, produce().decode(), 'utf-8')
        else:
            atomic.write(
                name,
                produce,
                mode=mode,
                keep_access=keep_access,
                starts_with=starts_with,
            )


class Lister(Command, command.Lister):
    long_help = 'List additional fields in output'

    def get_parser(self, prog_name: str) -> argparse.ArgumentParser:
        parser = super().get_parser(prog_name)
        parser.add_argument('--long', action='store_true', help=self.long_help)
        return parser

    def produce_output(
        self,
        parsed_args: argparse.Namespace,
        column_names: Sequence[str],
        data: Iterable[Sequence[Any]],
    ) -> int:
        from osc_virtcheck.cli import stdout, tables

        if parsed_args.formatter == 'table':
            self.formatter = tables.Formatter(stdout.width(self.app.stdout))
        with stdout.held_back(self.app):
            return super().produce_output(parsed_args, column_names, data)

    def table(
        self,
        args: argparse.Namespace,
        columns: Sequence[Column[_Row]],
        rows: Iterable[_Row],
    ) -> tuple[list[str], list[list[Any]]]:
        """Return what ``take_action`` owes cliff."""
        from osc_virtcheck.cli import text

        names = [column.name for column in columns]
        args.sort_columns = _spelled_as(names, args.sort_columns)
        args.columns = _spelled_as(names, args.columns) or [
            column.name for column in columns if args.long or not column.long
        ]
        # cliff sorts first, and then drops the columns that it does not show.
        needed = [column for column in columns if self.uses(args, column.name)]
        if set(args.columns).isdisjoint(names):
            # cliff's error then names the columns that there are.
            needed = list(columns)
        cell = functools.partial(
            text.cell,
            output_format=args.formatter,
            is_quoted=args.quote_mode != 'none',
        )
        return [column.name for column in needed], [
            [cell(column.value(row)) for column in needed] for row in rows
        ]

    @staticmethod
    def uses(args: argparse.Namespace, column: str) -> bool:
        """Whether the options show a long column, or sort by it."""
        if args.long and not args.columns:
            return True
        typed = [*args.columns, *args.sort_columns]
        return column in _spelled_as([column], typed)


class ShowOne(Command, command.ShowOne):
    def get_parser(self, prog_name: str) -> argparse.ArgumentParser:
        parser = super().get_parser(prog_name)
        # Every field is shown anyway, but --long is common to all commands.
        parser.add_argument(
            '--long', action='store_true', help=argparse.SUPPRESS
        )
        return parser

    def produce_output(
        self,
        parsed_args: argparse.Namespace,
        column_names: Sequence[str],
        data: Sequence[Any],
    ) -> int:
        from osc_virtcheck.cli import stdout, tables

        if parsed_args.formatter == 'table':
            self.formatter = tables.Formatter(stdout.width(self.app.stdout))
        with stdout.held_back(self.app):
            return super().produce_output(parsed_args, column_names, data)

    def fields(
        self,
        args: argparse.Namespace,
        columns: Sequence[Column[_Row]],
        row: _Row,
    ) -> tuple[list[str], list[Any]]:
        """Return what ``take_action`` owes cliff."""
        from osc_virtcheck.cli import text

        return [column.name for column in columns], [
            text.cell(column.value(row), args.formatter) for column in columns
        ]


@functools.cache
def _collect_garbage_less_often() -> None:
    """The client's modules and the facts are many objects, and all stay."""
    import gc

    gc.freeze()
    gc.set_threshold(20_000)


def _discard_output() -> None:
    """Drop what stderr cannot take, or Python would exit with 120."""
    try:
        if sys.stderr:
            sys.stderr.flush()
    except OSError:
        with open(os.devnull, 'w') as nowhere:
            os.dup2(nowhere.fileno(), sys.stderr.fileno())


def _spelled_as(columns: Iterable[str], typed: Iterable[str]) -> list[str]:
    """Take ``virt_type`` for ``Virt Type``, as only newer cliff does."""

    def key(name: str) -> str:
        return name.strip().lower().replace(' ', '_')

    spellings = {key(column): column for column in columns}
    return [spellings.get(key(name), name) for name in typed]
