"""``hypervisor drain waves``."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from typing import TYPE_CHECKING

from osc_virtcheck.cli import base, drain, options, patch, probing
from osc_virtcheck.cli.base import Column

if TYPE_CHECKING:
    from osc_virtcheck.maintenance.moves import Move
    from osc_virtcheck.maintenance.waves.rows import Row


def _host_columns(project: Callable[[Move], str]) -> tuple[Column[Row], ...]:
    return (
        Column('Wave', lambda r: r.wave),
        Column('Host', lambda r: r.node.service_host),
        Column('Zone', lambda r: r.zone),
        Column('Guests', lambda r: len(r.moves) if r.wave else None),
        Column('Blocker', lambda r: r.blocker),
        Column(
            'Projects', lambda r: sorted(set(map(project, r.moves))), long=True
        ),
        Column('Lower Bound', lambda r: r.lower_bound, long=True),
        Column(
            'Not Checked',
            lambda r: sorted(
                {n for m in r.moves for n in m.not_checked_column}
            ),
            long=True,
        ),
    )


def _move_columns(
    project: Callable[[Move], str], command: Callable[[Move], str | None]
) -> tuple[Column[tuple[int | None, Move]], ...]:
    return (
        Column('Wave', lambda r: r[0]),
        Column('ID', lambda r: r[1].server.id),
        Column('Name', lambda r: r[1].server.name),
        Column('Source', lambda r: r[1].source.service_host),
        Column('Target', lambda r: r[1].target and r[1].target.service_host),
        Column('CPU', lambda r: r[1].cpu and r[1].cpu.match),
        Column('Project', lambda r: project(r[1]), long=True),
        Column('Command', lambda r: command(r[1]), long=True),
    )


def add_limits(
    parser: argparse.ArgumentParser, default_hosts: int | None = None
) -> None:
    options.add_value(
        parser,
        '--max-hosts',
        '<count>',
        'Take at most this many hosts out in one wave '
        f'(default: {default_hosts or "no limit"})',
        type=options.count,
        default=default_hosts,
    )
    options.add_value(
        parser,
        '--max-per-zone',
        '<count>',
        'Take at most this many hosts of each zone out in one wave',
        type=options.count,
    )


class PlanWaves(base.Lister):
    """List the fewest waves in which hosts can be emptied and patched"""

    examples = r"""
        # Plan to patch one zone of the demo cloud
        openstack hypervisor drain waves --availability-zone az-b --facts demo

        # List each migration, with at most 20 hosts out at once
        openstack hypervisor drain waves --max-hosts 20 --moves --long
    """

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        options.add_hypervisors(parser, 'empty')
        add_limits(parser)
        patch.add_fix_options(parser)
        options.add_flag(
            parser,
            '--moves',
            'List each migration, in a safe order, in place of the hosts',
        )
        options.add_check(parser, 'a host cannot be emptied')
        options.add_accept_unchecked(parser, '--check')
        options.add_host_filters(parser, 'hosts and targets')
        options.add_planning(parser)
        probing.add_options(
            parser, what='each host to be emptied and each target'
        )

    def take_action(self, parsed_args: argparse.Namespace) -> base.Table:
        from osc_virtcheck.maintenance.waves import waves
        from osc_virtcheck.model.base import known

        fix = patch.fix(parsed_args)
        asked = waves.Options(
            options.node_selector(parsed_args, *parsed_args.hypervisors),
            parsed_args.max_hosts,
            options.pool_options(parsed_args),
            parsed_args.check,
            parsed_args.accept_unchecked,
            self.uses(
                parsed_args, 'Project' if parsed_args.moves else 'Projects'
            ),
            self.session.progress,
            parsed_args.cross_zone,
            has_what_if=bool(parsed_args.changes),
            max_per_zone=parsed_args.max_per_zone,
            fix=fix if fix.is_given else None,
        )
        rows = self.session.ask(waves.read, waves.answer, asked, asked.targets)
        if self.is_long_table(parsed_args, rows):
            self.session.answer.remarks.append(waves.summarize(rows))
        names = {
            p.id: p.name for p in known(self.session.snapshot.projects) or ()
        }

        def project(move: Move) -> str:
            return names.get(move.server.project_id, move.server.project_id)

        if not parsed_args.moves:
            return self.table(parsed_args, _host_columns(project), rows)
        columns = _move_columns(project, drain.command_of(parsed_args))
        moves = ((row.wave, move) for row in rows for move in row.moves)
        return self.table(parsed_args, columns, moves)
