"""``hypervisor capacity``."""

from __future__ import annotations

import argparse
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from osc_virtcheck.cli import base, options
from osc_virtcheck.cli.base import Column

if TYPE_CHECKING:
    from osc_virtcheck.capacity.capacity import GroupRow, HostRow, Stock
    from osc_virtcheck.model.nodes import Host

_Row = TypeVar('_Row', 'HostRow', 'GroupRow')

HOST_COLUMNS: tuple[Column[HostRow], ...] = (
    Column('Hypervisor Hostname', lambda r: r.host.hypervisor_hostname),
    Column('Resource Class', lambda r: r.resource_class),
    Column('Total', lambda r: r.total),
    Column('Reserved', lambda r: r.reserved),
    Column('Ratio', lambda r: r.ratio),
    Column('Capacity', lambda r: r.capacity),
    Column('Used', lambda r: r.used),
    Column('Free', lambda r: r.free),
    Column('Used Percent', lambda r: r.used_percent),
    Column('Note', lambda r: '; '.join(r.notes)),
    Column('ID', lambda r: r.host.id, long=True),
    Column('Host', lambda r: r.host.service_host, long=True),
    Column('State', lambda r: r.host.state, long=True),
    Column('Status', lambda r: r.host.status, long=True),
)

GROUP_COLUMNS: tuple[Column[GroupRow], ...] = (
    Column('Resource Class', lambda r: r.resource_class),
    Column('Hosts', lambda r: r.hosts),
    Column('Excluded', lambda r: r.excluded),
    Column('Capacity', lambda r: r.capacity),
    Column('Used', lambda r: r.used),
    Column('Free', lambda r: r.free),
    Column('Used Percent', lambda r: r.used_percent),
    Column('Note', lambda r: '; '.join(r.notes)),
)


class ListCapacity(base.Lister):
    """List capacity, use and free room as Placement counts them"""

    examples = r"""
        # Show each zone of the demo cloud
        openstack hypervisor capacity --by zone --facts demo

        # List hosts by free memory, the fullest first
        openstack hypervisor capacity --resource-class MEMORY_MB \
            --sort-column Free
    """

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        options.add_hypervisors(parser)
        parser.add_argument(
            '--by',
            metavar='<grouping>',
            type=str.lower,
            choices=('host', 'zone', 'aggregate', 'total'),
            default='host',
            help=(
                'Give rows for each host (default), zone or aggregate, or for '
                'the total; a group counts only hosts that are up and enabled'
            ),
        )
        parser.add_argument(
            '--resource-class',
            metavar='<class>',
            dest='resource_classes',
            action='append',
            default=[],
            type=lambda text: options.name(text).upper(),
            help=(
                'Only this class, such as VCPU or MEMORY_MB (repeat option to '
                'add classes)'
            ),
        )
        options.add_host_filters(parser)
        options.add_pools(parser)

    def take_action(
        self, parsed_args: argparse.Namespace
    ) -> tuple[list[str], list[list[Any]]]:
        from osc_virtcheck.capacity import capacity
        from osc_virtcheck.model.providers import Detail
        from osc_virtcheck.queries import grouping
        from osc_virtcheck.queries.capacity import stock as read_stock

        source = self.session.source
        selector = options.host_selector(parsed_args, *parsed_args.hypervisors)
        by = parsed_args.by
        detail = Detail.USAGES
        if by == 'host':
            detail |= Detail.INVENTORIES
        hosts = self.session.hosts(selector, ahead=detail)
        stock = read_stock(
            source, hosts, options.pool_options(parsed_args), detail
        )
        self._name_uncounted(hosts, stock, whole_cloud=selector.is_everything)

        classes = parsed_args.resource_classes
        if by == 'host':
            rows = self._of_classes(capacity.by_host(hosts, stock), classes)
            return self.table(parsed_args, HOST_COLUMNS, rows)
        groups = grouping.of_hosts(source, hosts, by, selector)
        columns = GROUP_COLUMNS
        if by != 'total':
            columns = (Column(by.title(), lambda r: r.group), *columns)
        sums = self._of_classes(capacity.by_group(groups, stock), classes)
        return self.table(parsed_args, columns, sums)

    def _of_classes(
        self, rows: Iterable[_Row], classes: Sequence[str]
    ) -> list[_Row]:
        from osc_virtcheck import wording
        from osc_virtcheck.queries.capacity import require_classes

        kept = [
            row
            for row in rows
            if not classes or row.resource_class in (None, *classes)
        ]
        found = {row.resource_class for row in kept}
        absent = [name for name in classes if name not in found]
        if absent:
            require_classes(self.session.source, absent)
        if absent and not self.session.source.gaps:
            self.session.remark(f'{wording.some(absent)}: on no selected host')
        return kept

    def _name_uncounted(
        self, hosts: Sequence[Host], stock: Stock, *, whole_cloud: bool
    ) -> None:
        from osc_virtcheck import wording
        from osc_virtcheck.queries.capacity import orphan_providers

        empty = [
            entry.host.hypervisor_hostname
            for entry in stock.by_host_id.values()
            if not (entry.supplies or entry.failure)
        ]
        orphans = (
            orphan_providers(self.session.source, hosts) if whole_cloud else []
        )
        parts = [
            f'{wording.count(len(names), noun)} with no {lack} '
            f'({wording.some(names, most=2)})'
            for names, noun, lack in (
                ([p.name for p in orphans], 'provider', 'hypervisor'),
                (empty, 'hypervisor', 'provider or no inventory'),
            )
            if names
        ]
        if parts:
            self.session.remark(f'Not counted: {"; ".join(parts)}')
