"""What all commands share: a session, safe cells and the exit code."""

from __future__ import annotations

import abc
import argparse
import functools
import os
import sys
import textwrap
from collections.abc import Callable, Iterable, Sequence, Sized
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from cliff import display
from osc_lib import exceptions
from osc_lib.command import command

from osc_virtcheck.cli import options, probing

if TYPE_CHECKING:
    from osc_virtcheck.cli.regions import Regions
    from osc_virtcheck.cli.session import Session

_Result = TypeVar('_Result')
_Row = TypeVar('_Row')

# What ``take_action`` returns to cliff: the column names, and the rows.
Table = tuple[list[str], list[Any]]

# What a shell reports for a process that SIGPIPE ended.
_EXIT_BROKEN_PIPE = 141

_ROWS_AT_A_GLANCE = 10

_OUT_OF_MEMORY = (
    'Out of memory; give the command more, or select fewer hosts or servers'
)


class Column(Generic[_Row]):
    """A column's name, and how to get its value from a row.

    ``probe_fills`` tells of a row whether a probe would replace its null.
    """

    def __init__(
        self,
        name: str,
        value: Callable[[_Row], object],
        *,
        long: bool = False,
        probe_fills: Callable[[_Row], bool] | None = None,
    ) -> None:
        self.name = name
        self.value = value
        self.long = long
        self.probe_fills = probe_fills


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
        """Return what is wrong with this combination of options, if any."""
        return probing.misuse(args)

    def run(self, parsed_args: argparse.Namespace) -> int:
        import atexit

        from osc_virtcheck import wording
        from osc_virtcheck.cli import signals
        from osc_virtcheck.cli.session import Session
        from osc_virtcheck.model.base import CannotAnswer

        _collect_garbage_less_often()
        atexit.unregister(_discard_broken_stderr)
        atexit.register(_discard_broken_stderr)
        problem = options.apply_environment(parsed_args)
        if problem := problem or self.misuse(parsed_args):
            self._parser.error(wording.printable(problem))
        self.session = Session(self, parsed_args)
        with signals.unwind_on_signal(interactive=self.app.interactive_mode):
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
            return self.finish()

    def finish(self) -> int:
        """Print the remarks, and return the exit code."""
        return self.session.finish()

    def write_file(
        self, name: str, produce: Callable[[], bytes], **settings: Any
    ) -> None:
        """Write UTF-8 text to stdout, or a file as ``atomic.write`` does."""
        from osc_virtcheck.cli import atomic, stdout

        if atomic.is_stdout(name):
            stdout.write(self.app.stdout, produce().decode(), 'utf-8')
        else:
            atomic.write(name, produce, **settings)


class RegionsCommand(Command):
    """A command whose --facts can be repeated, once for each region."""

    _regions: Regions | None = None

    def add_source(self, parser: argparse.ArgumentParser) -> None:
        options.add_source(parser, takes_regions=True)

    def in_each_region(
        self,
        args: argparse.Namespace,
        act: Callable[[argparse.Namespace], _Result],
    ) -> list[_Result]:
        """Call ``act`` with the options and the session of each region."""
        if len(args.facts_files) < 2:
            return [act(args)]

        from osc_virtcheck.cli.regions import Regions

        def act_in(session: Session, own: argparse.Namespace) -> _Result:
            self.session = session
            return act(own)

        self._regions = Regions(self, args)
        return self._regions.run(act_in)

    def finish(self) -> int:
        return (self._regions or self.session).finish()


class _Display(Command, display.DisplayCommandBase):  # type: ignore[type-arg]  # not generic in cliff 4.5
    """A command whose output goes through one of cliff's formatters."""

    long_help = 'List additional fields in output'

    def get_parser(self, prog_name: str) -> argparse.ArgumentParser:
        parser = super().get_parser(prog_name)
        options.add_flag(parser, '--long', self.long_help)
        return parser

    def produce_output(
        self,
        parsed_args: argparse.Namespace,
        column_names: Sequence[str],
        data: Iterable[Any],
    ) -> int:
        from osc_virtcheck.cli import stdout, tables

        if parsed_args.formatter == 'table':
            self.formatter = tables.Formatter(stdout.width(self.app.stdout))
        with stdout.buffered(self.app):
            return super().produce_output(parsed_args, column_names, data)  # type: ignore[safe-super]  # Lister or ShowOne has it

    def _cells(
        self,
        args: argparse.Namespace,
        columns: Sequence[Column[_Row]],
        rows: Iterable[_Row],
    ) -> list[list[Any]]:
        from osc_virtcheck.cli import text

        is_quoted = getattr(args, 'quote_mode', None) != 'none'

        def cell(column: Column[_Row], row: _Row) -> object:
            value = column.value(row)
            if (
                value is None
                and column.probe_fills
                and args.formatter == 'table'
                and self.session.without_probes
                and column.probe_fills(row)
            ):
                return '(needs --probe)'
            return text.cell(value, args.formatter, is_quoted=is_quoted)

        return [[cell(column, row) for column in columns] for row in rows]


class Lister(_Display, command.Lister):
    def table(
        self,
        args: argparse.Namespace,
        columns: Sequence[Column[_Row]],
        rows: Iterable[_Row],
    ) -> Table:
        names = [column.name for column in columns]
        args.sort_columns = _canonical_names(names, args.sort_columns)
        args.columns = _canonical_names(names, args.columns) or [
            column.name for column in columns if args.long or not column.long
        ]
        # cliff sorts first, and then drops the columns that it does not show.
        needed = [column for column in columns if self.uses(args, column.name)]
        if set(args.columns).isdisjoint(names):
            # cliff's error then names the columns that there are.
            needed = list(columns)
        return [c.name for c in needed], self._cells(args, needed, rows)

    @staticmethod
    def is_long_table(args: argparse.Namespace, rows: Sized) -> bool:
        """Whether a person would want the rows summed up below them."""
        return args.formatter == 'table' and len(rows) > _ROWS_AT_A_GLANCE

    @staticmethod
    def uses(args: argparse.Namespace, column: str) -> bool:
        """Whether the options show a long column, or sort by it."""
        if args.long and not args.columns:
            return True
        typed = [*args.columns, *args.sort_columns]
        return column in _canonical_names([column], typed)


class RegionsLister(RegionsCommand, Lister):
    """Lists the rows of all regions in one table."""

    @abc.abstractmethod
    def list_region(self, parsed_args: argparse.Namespace) -> Table:
        """Return the table of one region."""

    def take_action(self, parsed_args: argparse.Namespace) -> Table:
        def act(args: argparse.Namespace) -> tuple[argparse.Namespace, Table]:
            return args, self.list_region(args)

        found = self.in_each_region(parsed_args, act)
        args, (names, _) = found[0]
        # ``table`` has set these, alike for each region.
        parsed_args.columns = args.columns
        parsed_args.sort_columns = args.sort_columns
        return names, [row for _, (_, rows) in found for row in rows]

    def table(
        self,
        args: argparse.Namespace,
        columns: Sequence[Column[_Row]],
        rows: Iterable[_Row],
    ) -> Table:
        if self.session.region:
            cloud, region = self.session.region.names
            columns = [
                Column('Cloud', lambda row: cloud),
                Column('Region', lambda row: region),
                *columns,
            ]
        return super().table(args, columns, rows)


class ShowOne(_Display, command.ShowOne):
    def fields(
        self,
        args: argparse.Namespace,
        columns: Sequence[Column[_Row]],
        row: _Row,
    ) -> Table:
        return [c.name for c in columns], self._cells(args, columns, [row])[0]


@functools.cache
def _collect_garbage_less_often() -> None:
    """Modules and facts are many long-lived objects, and slow to scan."""
    import atexit
    import gc

    gc.freeze()
    gc.set_threshold(100_000)
    # Otherwise Python spends up to a fifth of the time on freeing them.
    atexit.register(gc.freeze)


def _discard_broken_stderr() -> None:
    """If stderr is unwritable, discard it, or Python would exit with 120."""
    try:
        if sys.stderr:
            sys.stderr.flush()
    except OSError:
        with open(os.devnull, 'w') as nowhere:
            os.dup2(nowhere.fileno(), sys.stderr.fileno())


def _canonical_names(
    columns: Iterable[str], typed: Iterable[str]
) -> list[str]:
    """Accept ``virt_type`` for ``Virt Type``. Older cliff does not."""

    def key(name: str) -> str:
        return name.strip().lower().replace(' ', '_')

    spellings = {key(column): column for column in columns}
    return [spellings.get(key(name), name) for name in typed]
