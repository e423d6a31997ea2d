"""``hypervisor capacity``."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from osc_virtcheck.cli import base, options, probing
from osc_virtcheck.cli.base import Column

if TYPE_CHECKING:
    from osc_virtcheck.capacity import projects
    from osc_virtcheck.capacity.rows import GroupRow, NodeRow

_STORAGE_COLUMNS: tuple[Column[Any], ...] = (
    Column('Pool', lambda r: ', '.join(r.pools) or None, long=True),
    Column('Pool Certainty', lambda r: r.pool_certainty, long=True),
    Column('Writable', lambda r: r.writable_gib, long=True),
)

HOST_COLUMNS: tuple[Column[NodeRow], ...] = (
    Column('Hypervisor Hostname', lambda r: r.node.hypervisor_hostname),
    Column('Resource Class', lambda r: r.resource_class),
    Column('Total', lambda r: r.total),
    Column('Reserved', lambda r: r.reserved),
    Column('Ratio', lambda r: r.ratio),
    Column('Capacity', lambda r: r.capacity),
    Column('Used', lambda r: r.used),
    Column('Free', lambda r: r.free),
    Column('Used Percent', lambda r: r.used_percent),
    Column('Note', lambda r: '; '.join(r.notes)),
    Column('ID', lambda r: r.node.id, long=True),
    Column('Host', lambda r: r.node.service_host, long=True),
    Column('State', lambda r: r.node.state, long=True),
    Column('Status', lambda r: r.node.status, long=True),
    *_STORAGE_COLUMNS,
)

GROUP_COLUMNS: tuple[Column[GroupRow], ...] = (
    Column('Resource Class', lambda r: r.resource_class),
    Column('Hosts', lambda r: r.nodes),
    Column('Excluded', lambda r: r.excluded),
    Column('Capacity', lambda r: r.capacity),
    Column('Used', lambda r: r.used),
    Column('Free', lambda r: r.free),
    Column('Used Percent', lambda r: r.used_percent),
    Column('Note', lambda r: '; '.join(r.notes)),
    *_STORAGE_COLUMNS,
)

PROJECT_COLUMNS: tuple[Column[projects.Row], ...] = (
    Column('Project', lambda r: r.project),
    Column('Resource Class', lambda r: r.resource_class),
    Column('Servers', lambda r: r.servers),
    Column('Used', lambda r: r.used),
    Column('Share Percent', lambda r: r.share_percent),
    Column('Idle', lambda r: r.idle),
    Column('Project ID', lambda r: r.project_id, long=True),
)


class ListCapacity(base.RegionsLister):
    """List capacity, use and what is free, with each disk pool once"""

    examples = r"""
        # Show each zone of the demo cloud
        openstack hypervisor capacity --by zone --facts demo

        # List hosts by free memory, the fullest first
        openstack hypervisor capacity --resource-class MEMORY_MB \
            --sort-column Free
    """

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        options.add_hypervisors(parser)
        options.add_by(
            parser,
            ('host', 'zone', 'aggregate', 'total', 'project'),
            'Give rows for each host (default), zone, aggregate or '
            'project, or for the total; a group of hosts counts only '
            'those that are up and enabled',
        )
        options.add_resource_classes(parser)
        options.add_host_filters(parser)
        options.add_planning(parser)
        probing.add_options(parser, what='where each host keeps its disks')

    def list_region(self, parsed_args: argparse.Namespace) -> base.Table:
        from osc_virtcheck.capacity import capacity, projects

        by = parsed_args.by
        asked = capacity.Options(
            options.node_selector(parsed_args, *parsed_args.hypervisors),
            by,
            parsed_args.resource_classes,
            options.pool_options(parsed_args),
        )
        if by == 'project':
            found = self.session.ask(
                projects.read, projects.answer, asked, asked.nodes
            )
            return self.table(parsed_args, PROJECT_COLUMNS, found)
        rows = self.session.ask(
            capacity.read, capacity.answer, asked, asked.nodes
        )
        columns: Sequence[Column[Any]] = (
            HOST_COLUMNS if by == 'host' else GROUP_COLUMNS
        )
        if by in ('zone', 'aggregate'):
            columns = (Column(by.title(), lambda r: r.group), *columns)
        return self.table(parsed_args, columns, rows)
