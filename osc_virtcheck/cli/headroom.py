"""``hypervisor headroom``."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, Any

from osc_virtcheck.cli import base, options
from osc_virtcheck.cli.base import Column

if TYPE_CHECKING:
    from osc_virtcheck.maintenance.headroom import Headroom


def _critical_hosts(row: Headroom) -> list[str] | None:
    if row.critical_hosts is None:
        return None
    return [host.service_host for host in row.critical_hosts]


def _not_checked(row: Headroom) -> list[str]:
    return list(dict.fromkeys((*row.not_checked, *row.unchecked)))


COLUMNS: tuple[Column[Headroom], ...] = (
    Column('Hosts', lambda r: r.hosts),
    Column('Survives', lambda r: r.survives),
    Column('Worst Host', lambda r: r.worst_host and r.worst_host.service_host),
    Column('Stranded', lambda r: r.stranded),
    Column('Limited By', lambda r: r.limited_by),
    Column('Not Checked', _not_checked),
    Column('Excluded', lambda r: r.excluded, long=True),
    Column('Critical Hosts', _critical_hosts, long=True),
    Column('Note', lambda r: '; '.join(r.notes), long=True),
)


class ListHeadroom(base.Lister):
    """List whether every guest would find room if any one host died"""

    examples = """
        # Show each zone of the demo cloud
        openstack hypervisor headroom --facts demo

        # Exit with 3 if the cloud as a whole cannot lose a host
        openstack hypervisor headroom --by total --check
    """

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument(
            '--by',
            metavar='<grouping>',
            type=str.lower,
            choices=('zone', 'aggregate', 'total'),
            default='zone',
            help=(
                'Keep guests within their zone (default) or aggregate, or '
                'let them go anywhere in the total'
            ),
        )
        options.add_check(parser, 'a group would not survive')
        options.add_accept_unchecked(parser, '--check')
        options.add_host_filters(parser)
        options.add_pools(parser)

    def take_action(
        self, parsed_args: argparse.Namespace
    ) -> tuple[list[str], list[list[Any]]]:
        from osc_virtcheck.model.providers import Detail
        from osc_virtcheck.queries import grouping, headroom

        source, by = self.session.source, parsed_args.by
        selector = options.host_selector(parsed_args)
        hosts = self.session.hosts(selector, ahead=Detail.EVERYTHING)
        groups = (
            grouping.of_hosts(source, hosts, by, selector) if hosts else []
        )
        rows = headroom.of_groups(
            source,
            groups,
            options.pool_options(parsed_args),
            with_servers=parsed_args.check
            and not parsed_args.accept_unchecked,
        )
        if not (rows or parsed_args.check):
            self.session.remark('No host is selected')
        for row in rows:
            if row.survives is None:
                lead = f'{row.group.name}: no' if row.group.name else 'No'
                self.session.remark(f'{lead} verdict: {"; ".join(row.notes)}')
        if parsed_args.check:
            judged = [
                row
                for row in rows
                if not all(host.is_bare_metal for host in row.group.hosts)
            ]
            self.session.check(
                judged,
                (row.outcome for row in judged),
                (name for row in judged for name in row.unchecked),
                grouping.empty(source, groups, by, selector),
            )

        columns = COLUMNS
        if by != 'total':
            columns = (Column(by.title(), lambda r: r.group.name), *columns)
        return self.table(parsed_args, columns, rows)
