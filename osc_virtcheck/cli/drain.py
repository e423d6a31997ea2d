"""``hypervisor drain plan``."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from typing import TYPE_CHECKING

from osc_virtcheck.cli import base, options, probing
from osc_virtcheck.cli.base import Column

if TYPE_CHECKING:
    from osc_virtcheck.maintenance.moves import Move
    from osc_virtcheck.model.selection import NodeSelector

COLUMNS: tuple[Column[Move], ...] = (
    Column('ID', lambda r: r.server.id),
    Column('Name', lambda r: r.server.name),
    Column('Flavor', lambda r: r.server.flavor and r.server.flavor.name),
    Column('Source', lambda r: r.source.service_host),
    Column('Target', lambda r: r.target and r.target.service_host),
    Column('CPU', lambda r: r.cpu and r.cpu.match),
    Column('Blocker', lambda r: r.blocker),
    Column('Not Checked', lambda r: r.not_checked_column),
    Column('Status', lambda r: r.server.status, long=True),
    Column('Method', lambda r: r.method, long=True),
    Column('CPU Reason', lambda r: r.cpu and r.cpu.reason, long=True),
)

# Of the plan that ``drain run`` shows.
RUN_COLUMNS = tuple(
    column
    for column in COLUMNS
    if column.name in ('Name', 'Source', 'Target', 'Blocker', 'Method')
)


def add_sources(parser: argparse.ArgumentParser) -> None:
    text = f'Hypervisors to empty ({options.HYPERVISOR_FORMS})'
    options.add_value(parser, 'hypervisors', '<hypervisor>', text, nargs='+')


def sources(args: argparse.Namespace) -> NodeSelector:
    from osc_virtcheck.model.selection import NodeSelector

    return NodeSelector(tuple(name.strip() for name in args.hypervisors))


def command_of(args: argparse.Namespace) -> Callable[[Move], str | None]:
    """``-f value -c Command`` prints a script, where a null is a comment."""
    from osc_virtcheck.maintenance import script

    columns = [name.strip().lower() for name in args.columns]
    if args.formatter == 'value' and columns == ['command']:
        return script.command_or_comment
    return script.command


class PlanDrain(base.Lister):
    """List where each guest of some hosts could go, and move none of them"""

    examples = """
        # Plan to empty a host of the demo cloud
        openstack hypervisor drain plan node-1 --facts demo

        # Print the commands that would empty a host
        openstack hypervisor drain plan compute-01 -f value -c Command

        # Exit with 0 only if the host is empty now
        openstack hypervisor drain plan compute-01 --check-empty
    """

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        add_sources(parser)
        options.add_check(parser, 'a guest has a blocker')
        options.add_flag(
            parser,
            '--check-empty',
            'Exit with 0 only if Nova and Placement both show no guest on '
            'the hosts, with 3 if one is there, and with 4 if that is not '
            'settled',
        )
        options.add_accept_unchecked(parser, '--check')
        options.add_host_filters(parser, 'targets')
        options.add_planning(parser)
        probing.add_options(
            parser, what='each host to be emptied and each target'
        )

    def misuse(self, args: argparse.Namespace) -> str | None:
        if args.check_empty and args.changes:
            return 'argument --check-empty: not allowed with --what-if'
        return super().misuse(args)

    def take_action(self, parsed_args: argparse.Namespace) -> base.Table:
        from osc_virtcheck.maintenance import drain

        asked = drain.Options(
            sources(parsed_args),
            options.node_selector(parsed_args),
            options.pool_options(parsed_args),
            parsed_args.check,
            parsed_args.accept_unchecked,
            parsed_args.cross_zone,
            parsed_args.check_empty,
            has_what_if=bool(parsed_args.changes),
        )
        moves = self.session.ask(
            drain.read, drain.answer, asked, asked.targets
        )
        command = Column('Command', command_of(parsed_args), long=True)
        return self.table(parsed_args, (*COLUMNS, command), moves)
