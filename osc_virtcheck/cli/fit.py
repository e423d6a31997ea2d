"""``flavor fit``."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, Any, NamedTuple

from osc_virtcheck.cli import base, options
from osc_virtcheck.cli.base import Column

if TYPE_CHECKING:
    from osc_virtcheck.model.groups import Group
    from osc_virtcheck.scheduler.counting import Fit
    from osc_virtcheck.scheduler.explanation import Line
    from osc_virtcheck.scheduler.fit import Row

_GROUP_COLUMNS = {
    'total': None,
    'zone': 'Zone',
    'aggregate': 'Aggregate',
    'host': 'Hypervisor Hostname',
}


class _StepRow(NamedTuple):
    group: Group
    fit: Fit
    line: Line


FIT_COLUMNS: tuple[Column[Row], ...] = (
    Column('Fits', lambda r: r.fit.fits),
    Column('Hosts', lambda r: r.fit.nodes),
    Column('Limited By', lambda r: r.fit.limited_by),
    Column('Not Checked', lambda r: r.fit.not_checked),
    Column('Emulated', lambda r: r.fit.emulated),
    Column('Note', lambda r: '; '.join(r.notes), long=True),
)

STEP_COLUMNS: tuple[Column[_StepRow], ...] = (
    Column('Step', lambda r: r.line.step),
    Column('Hosts Left', lambda r: r.line.hosts_left),
    Column('Reason', lambda r: ' '.join(r.line.sentences)),
)


def _count(text: str) -> int:
    if text.isdecimal() and int(text) > 0:
        return int(text)
    raise argparse.ArgumentTypeError(f'{text!r} is not a whole number above 0')


class ListFit(base.Lister):
    """List how many more servers of each flavor fit, or explain why none do"""

    examples = """
        # Count one flavor in each zone of the demo cloud
        openstack flavor fit m1.large --by zone --facts demo

        # Exit with 3 unless two more servers fit
        openstack flavor fit m1.small --need 2

        # Explain why a server failed with 'No valid host'
        openstack flavor fit --server web-1
    """

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument(
            'flavors',
            metavar='<flavor>',
            nargs='*',
            type=options.name,
            help='Flavors to count, each alone (name or ID) (default: all)',
        )
        parser.add_argument(
            '--server',
            metavar='<server>',
            type=options.name,
            help=(
                'Take the flavor, image and zone from this server of any '
                "project, such as one that failed with 'No valid host', and "
                'explain the answer (name or ID)'
            ),
        )
        parser.add_argument(
            '--image',
            metavar='<image>',
            type=options.name,
            help=(
                'Also heed the properties of this image (name or ID) '
                '(default: an image that asks for nothing)'
            ),
        )
        parser.add_argument(
            '--boot-from-volume',
            action='store_true',
            help='Take no room on the host for the root disk',
        )
        parser.add_argument(
            '--by',
            metavar='<grouping>',
            type=str.lower,
            choices=tuple(_GROUP_COLUMNS),
            help=(
                'Give rows for the total (default), or for each zone, '
                'aggregate or host'
            ),
        )
        parser.add_argument(
            '--explain',
            action='store_true',
            help='List each step that narrows the hosts, with its reason',
        )
        parser.add_argument(
            '--need',
            metavar='<count>',
            type=_count,
            help=(
                'Exit with 3 if fewer fit, of any flavor or in any group, and '
                'with 4 if that is not settled'
            ),
        )
        options.add_accept_unchecked(parser, '--need')
        options.add_host_filters(parser)
        options.add_pools(parser)

    def misuse(self, args: argparse.Namespace) -> str | None:
        if args.server and (
            args.flavors or args.image or args.boot_from_volume
        ):
            return (
                'argument --server: not allowed with <flavor>, --image or '
                '--boot-from-volume, which the server supplies'
            )
        return super().misuse(args)

    def take_action(
        self, parsed_args: argparse.Namespace
    ) -> tuple[list[str], list[list[Any]]]:
        from osc_virtcheck.scheduler import explanation, fit

        by = parsed_args.by or 'total'
        asked = fit.Options(
            parsed_args.flavors,
            parsed_args.image,
            parsed_args.boot_from_volume,
            parsed_args.server,
            options.node_selector(parsed_args),
            by,
            options.pool_options(parsed_args),
            parsed_args.need,
            parsed_args.accept_unchecked,
        )
        rows = self.session.ask(fit.READS, fit.answer, asked)
        leading: list[Column[Any]] = [
            Column('Flavor', lambda r: r.fit.spec.flavor.name)
        ]
        if title := _GROUP_COLUMNS[by]:
            leading.append(Column(title, lambda r: r.group.name))
        if not parsed_args.explain and (
            parsed_args.by or not parsed_args.server
        ):
            return self.table(parsed_args, [*leading, *FIT_COLUMNS], rows)
        steps = (
            _StepRow(*row, line)
            for row in rows
            for line in explanation.of(row.fit)
        )
        return self.table(parsed_args, [*leading, *STEP_COLUMNS], steps)
