"""``hypervisor forecast``."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from typing import TYPE_CHECKING

from osc_virtcheck.cli import base, options, probing
from osc_virtcheck.cli.base import Column

if TYPE_CHECKING:
    from osc_virtcheck.forecast.forecast import Row
    from osc_virtcheck.model.snapshot import Snapshot

_MOST_DAYS = 3650


def _growth(row: Row) -> float | None:
    growth = row.trend.growth_per_day
    return None if growth is None else round(growth, 2)


COLUMNS: tuple[Column[Row], ...] = (
    Column('Resource Class', lambda r: r.now.resource_class),
    Column('Used Percent', lambda r: r.now.used_percent),
    Column('Growth Per Day', _growth),
    Column('Days Left', lambda r: r.trend.days_left),
    Column('Earliest', lambda r: r.trend.earliest),
    Column('Latest', lambda r: r.trend.latest),
    Column('Note', lambda r: '; '.join(r.notes)),
)


def history(args: argparse.Namespace) -> Iterator[Snapshot] | None:
    """Read the files one at a time, as each can take hundreds of MB."""
    from osc_virtcheck.facts import file

    return map(file.load, args.history) if args.history else None


def _days(text: str) -> int:
    if (days := options.count(text)) > _MOST_DAYS:
        raise argparse.ArgumentTypeError(f'{text!r} is above {_MOST_DAYS}')
    return days


class ListForecast(base.Lister):
    """List how fast use grows, and in how many days the room runs out"""

    examples = r"""
        # Show each zone, from the servers that were created and deleted
        openstack hypervisor forecast

        # See how long the demo cloud would last with four more hosts
        openstack hypervisor forecast --what-if add-hosts=node-1:4 \
            --facts demo
    """

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        options.add_by(
            parser,
            ('zone', 'aggregate', 'total'),
            'Give rows for each zone (default) or aggregate, or in total',
        )
        options.add_resource_classes(parser)
        options.add_value(
            parser,
            '--days',
            '<count>',
            'How far to look back (default: 90)',
            type=_days,
            default=90,
        )
        options.add_history(parser)
        options.add_host_filters(parser)
        options.add_planning(parser)
        probing.add_options(parser, what='where each host keeps its disks')

    def take_action(self, parsed_args: argparse.Namespace) -> base.Table:
        from osc_virtcheck.forecast import forecast
        from osc_virtcheck.maintenance.what_if.changes import Boot, Remove

        by = parsed_args.by
        asked = forecast.Options(
            options.node_selector(parsed_args),
            by,
            parsed_args.resource_classes,
            options.pool_options(parsed_args),
            parsed_args.days,
            history(parsed_args),
            not any(isinstance(c, Boot | Remove) for c in parsed_args.changes),
        )
        rows = self.session.ask(
            forecast.read, forecast.answer, asked, asked.nodes
        )
        columns = COLUMNS
        if by != 'total':
            columns = (Column(by.title(), lambda r: r.now.group), *columns)
        return self.table(parsed_args, columns, rows)
