"""``flavor fit``."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, Any, NamedTuple

from osc_virtcheck.cli import base, options, probing
from osc_virtcheck.cli.base import Column

if TYPE_CHECKING:
    from osc_virtcheck.model.groups import Group
    from osc_virtcheck.scheduler.fit.counting import Fit
    from osc_virtcheck.scheduler.fit.explanation import Line
    from osc_virtcheck.scheduler.fit.fit import Row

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


FLAVOR_COLUMN: Column[Any] = Column('Flavor', lambda r: r.fit.spec.flavor.name)
FIT_COLUMNS: tuple[Column[Row], ...] = (
    Column('Fits', lambda r: r.fit.fits),
    Column('Hosts', lambda r: r.fit.nodes),
    Column('Limited By', lambda r: r.fit.limited_by),
    Column('Not Checked', lambda r: r.fit.not_checked.names),
    Column('Emulated', lambda r: r.fit.emulated),
    Column('Note', lambda r: '; '.join(r.notes), long=True),
)

STEP_COLUMNS: tuple[Column[_StepRow], ...] = (
    Column('Step', lambda r: r.line.step),
    Column('Hosts Left', lambda r: r.line.hosts_left),
    Column('Reason', lambda r: ' '.join(r.line.sentences)),
    Column('Filter', lambda r: r.line.filter_name, long=True),
    Column('Certainty', lambda r: r.line.certainty, long=True),
)


def _hint(text: str) -> tuple[str, str]:
    from osc_virtcheck.model import selection, servers

    key, _, value = (part.strip() for part in text.partition('='))
    if key not in servers.HOST_HINTS or not selection.is_uuid(value):
        raise argparse.ArgumentTypeError(
            f'{text!r} is not same_host=<server ID> or '
            'different_host=<server ID>'
        )
    return key, value.lower()


def _add_request(parser: argparse.ArgumentParser) -> None:
    """Add the parts of a request that say where a server may go."""
    options.add_value(
        parser,
        '--project',
        '<project>',
        'Apply the aggregates, private flavors and quota of this project '
        '(name or ID)',
    )
    options.add_value(
        parser,
        '--server-group',
        '<group>',
        'Boot into this server group (name or ID)',
    )
    options.add_value(
        parser,
        '--host',
        '<hypervisor>',
        f'Ask for this hypervisor ({options.HYPERVISOR_FORMS}); with '
        '--availability-zone <zone>:<host> in its place, the filters do '
        'not run',
    )
    options.add_list(
        parser,
        '--hint',
        '<key>=<value>',
        'Scheduler hint: same_host or different_host, with the ID of a '
        'server (repeat option to add hints)',
        dest='hints',
        type=_hint,
    )
    options.add_value(
        parser,
        '--operation',
        '<operation>',
        'What to do with --server: boot (default), resize (to <flavor>), '
        'live-migrate, cold-migrate or evacuate',
        choices=('boot', 'resize', 'live-migrate', 'cold-migrate', 'evacuate'),
        default='boot',
    )


class ListFit(base.RegionsLister):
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
        options.add_value(
            parser,
            'flavors',
            '<flavor>',
            'Flavors to count, each alone (name or ID) (default: all)',
            nargs='*',
        )
        options.add_value(
            parser,
            '--server',
            '<server>',
            'Take the request from this server of any project, such as '
            "one that failed with 'No valid host', and explain the "
            'answer (name or ID)',
        )
        options.add_value(
            parser,
            '--image',
            '<image>',
            'Also apply the properties of this image (name or ID) '
            '(default: an image that asks for nothing)',
        )
        options.add_flag(
            parser,
            '--boot-from-volume',
            'Put the root disk on a volume, and not on the host',
        )
        options.add_value(
            parser,
            '--by',
            '<grouping>',
            'Give rows for the total (default), or for each zone, '
            'aggregate or host',
            choices=tuple(_GROUP_COLUMNS),
        )
        options.add_flag(
            parser,
            '--explain',
            'List each step that narrows the hosts, with its reason',
        )
        options.add_value(
            parser,
            '--need',
            '<count>',
            'Ask for this many servers at once: exit with 3 if fewer fit, '
            'of any flavor or in any group, and with 4 if that is not '
            'known',
            type=options.count,
        )
        _add_request(parser)
        options.add_accept_unchecked(parser, '--need')
        options.add_host_filters(parser)
        options.add_planning(parser)
        probing.add_options(parser)

    def misuse(self, args: argparse.Namespace) -> str | None:
        is_resize = args.operation == 'resize'
        if args.operation != 'boot' and not args.server:
            return f'--operation {args.operation} needs --server'
        if is_resize and not args.flavors:
            return '--operation resize needs the new <flavor>'
        hosts = [zone for zone in args.zones if ':' in zone]
        if (hosts or args.host) and (
            len(args.zones) > 1 or args.aggregates or (hosts and args.host)
        ):
            return (
                'a request names one host, with at most one zone and no '
                'aggregate'
            )
        if any(zone.strip().endswith(':') for zone in hosts):
            return (
                'argument --availability-zone: the host after the colon is '
                'empty'
            )
        if args.server and (
            (args.flavors and not is_resize)
            or args.image
            or args.boot_from_volume
        ):
            return (
                'argument --server: not allowed with <flavor>, --image or '
                '--boot-from-volume, which the server supplies'
            )
        return super().misuse(args)

    def list_region(self, parsed_args: argparse.Namespace) -> base.Table:
        from osc_virtcheck.model.selection import NodeSelector
        from osc_virtcheck.scheduler.fit import explanation, fit, fit_options

        by = parsed_args.by or 'total'
        nodes = options.node_selector(parsed_args)
        host, zone = parsed_args.host, None
        is_forced = any(':' in name for name in parsed_args.zones)
        if host or is_forced:
            zone, *names = ''.join(parsed_args.zones).split(':')
            host = (host or names[-1]).strip()
            nodes = NodeSelector((host,))
        hints: dict[str, list[str]] = {}
        for key, value in parsed_args.hints:
            hints.setdefault(key, []).append(value)
        asked = fit_options.Options(
            parsed_args.flavors,
            parsed_args.image,
            parsed_args.boot_from_volume,
            parsed_args.server,
            nodes,
            by,
            options.pool_options(parsed_args),
            parsed_args.need,
            parsed_args.accept_unchecked,
            parsed_args.project,
            parsed_args.server_group,
            hints,
            host_zone=zone or None,
            is_forced=is_forced,
            operation=parsed_args.operation,
            cross_zone=parsed_args.cross_zone,
            advice=self.session.advice,
        )
        rows = self.session.ask(fit.read, fit.answer, asked, asked.nodes)
        leading = [FLAVOR_COLUMN]
        if title := _GROUP_COLUMNS[by]:
            leading.append(Column(title, lambda r: r.group.name))
        if not parsed_args.explain and (
            parsed_args.by or not parsed_args.server
        ):
            return self.table(parsed_args, [*leading, *FIT_COLUMNS], rows)
        steps = (
            _StepRow(row.group, row.fit, line)
            for row in rows
            for line in explanation.explain(
                row.fit, parsed_args.need or 1, host, row.server
            )
        )
        return self.table(parsed_args, [*leading, *STEP_COLUMNS], steps)
