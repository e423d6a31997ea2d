"""``hypervisor headroom``."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from osc_virtcheck.cli import base, options, probing
from osc_virtcheck.cli.base import Column

if TYPE_CHECKING:
    from osc_virtcheck.maintenance.host_loss import Headroom


def _critical_hosts(row: Headroom) -> list[str] | None:
    if row.critical_nodes is None:
        return None
    return [node.service_host for node in row.critical_nodes]


COLUMNS: tuple[Column[Headroom], ...] = (
    Column('Hosts', lambda r: r.nodes),
    Column('Survives', lambda r: r.survives),
    Column('Worst Host', lambda r: r.worst_node and r.worst_node.service_host),
    Column('Stranded', lambda r: r.stranded),
    Column('Limited By', lambda r: r.limited_by),
    Column('Not Checked', lambda r: r.not_checked.names),
    Column('Excluded', lambda r: r.excluded, long=True),
    Column('Critical Hosts', _critical_hosts, long=True),
    Column('Note', lambda r: '; '.join(r.notes), long=True),
)


class ListHeadroom(base.RegionsLister):
    """List whether every guest would find room if any one host died

    Worst Host is the host whose loss is hardest to take, and Stranded counts
    its guests that would find no room. Not Checked names what they ask for
    that no API shows, such as NUMA nodes.
    """

    examples = """
        # Show each zone of the demo cloud
        openstack hypervisor headroom --facts demo

        # Exit with 3 if the cloud as a whole cannot lose a host
        openstack hypervisor headroom --by total --cross-zone --check
    """

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        options.add_by(
            parser,
            ('zone', 'aggregate', 'total'),
            'Give rows for each zone (default) or aggregate, or for the '
            'total; guests stay within the hosts of their row',
        )
        options.add_check(parser, 'a group would not survive')
        options.add_accept_unchecked(parser, '--check')
        options.add_host_filters(parser)
        options.add_planning(parser)
        probing.add_options(parser)

    def list_region(self, parsed_args: argparse.Namespace) -> base.Table:
        from osc_virtcheck.maintenance import headroom

        by = parsed_args.by
        asked = headroom.Options(
            options.node_selector(parsed_args),
            by,
            options.pool_options(parsed_args),
            parsed_args.check,
            parsed_args.accept_unchecked,
            parsed_args.cross_zone,
        )
        rows = self.session.ask(
            headroom.read, headroom.answer, asked, asked.nodes
        )
        columns = COLUMNS
        if by != 'total':
            columns = (Column(by.title(), lambda r: r.group.name), *columns)
        return self.table(parsed_args, columns, rows)
