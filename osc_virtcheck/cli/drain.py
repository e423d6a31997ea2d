"""``hypervisor drain plan``."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from osc_virtcheck.cli import base, options, probing
from osc_virtcheck.cli.base import Column

if TYPE_CHECKING:
    from osc_virtcheck.maintenance.drain import Move
    from osc_virtcheck.queries.drain import Plan

COLUMNS: tuple[Column[Move], ...] = (
    Column('ID', lambda r: r.server.id),
    Column('Name', lambda r: r.server.name),
    Column('Flavor', lambda r: r.server.flavor and r.server.flavor.name),
    Column('Source', lambda r: r.source.service_host),
    Column('Target', lambda r: r.target and r.target.service_host),
    Column('CPU', lambda r: r.cpu and r.cpu.match),
    Column('Blocker', lambda r: r.blocker),
    Column('Not Checked', lambda r: r.not_checked),
    Column('Status', lambda r: r.server.status, long=True),
    Column('Method', lambda r: r.method, long=True),
    Column('CPU Reason', lambda r: r.cpu and r.cpu.reason, long=True),
)


class PlanDrain(base.Lister):
    """List where each guest of some hosts could go, and move none of them"""

    examples = """
        # Plan to empty a host of the demo cloud
        openstack hypervisor drain plan node-1 --facts demo

        # Print the commands that would empty a host
        openstack hypervisor drain plan compute-01 -f value -c Command
    """

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument(
            'hypervisors',
            metavar='<hypervisor>',
            nargs='+',
            type=options.name,
            help=f'Hypervisors to empty ({options.HYPERVISOR_FORMS})',
        )
        options.add_check(parser, 'a guest has a blocker')
        options.add_accept_unchecked(parser, '--check')
        options.add_host_filters(parser, 'targets')
        options.add_pools(parser)
        probing.add_options(parser, what='each host to be emptied')

    def take_action(
        self, parsed_args: argparse.Namespace
    ) -> tuple[list[str], list[list[Any]]]:
        from osc_virtcheck.maintenance import script
        from osc_virtcheck.queries import drain

        plan = drain.plan(
            self.session.source,
            [name.strip() for name in parsed_args.hypervisors],
            options.host_selector(parsed_args),
            options.pool_options(parsed_args),
        )
        for line in _remarks(plan):
            self.session.remark(line)
        if parsed_args.check:
            self.session.check(
                plan.sources,
                (move.outcome for move in plan.moves),
                (name for move in plan.moves for name in move.unchecked),
            )
        is_script = parsed_args.formatter == 'value' and [
            name.strip().lower() for name in parsed_args.columns
        ] == ['command']
        command = Column(
            'Command',
            script.command_or_comment if is_script else script.command,
            long=True,
        )
        return self.table(parsed_args, (*COLUMNS, command), plan.moves)


def _remarks(plan: Plan) -> Iterator[str]:
    from osc_virtcheck import wording

    if plan.empty:
        names = wording.some(host.hypervisor_hostname for host in plan.empty)
        yield f'{names}: no guests'
    for host in plan.sources:
        if leaks := plan.leaks.get(host.id):
            yield (
                f'{host.hypervisor_hostname}: the allocations of '
                f'{wording.some(leaks)} belong to no server on it; '
                "'hypervisor audit' says whether they are leaked"
            )
    cold = [
        move.server.label
        for move in plan.moves
        if move.method and move.server.status == 'SHUTOFF' and not move.blocker
    ]
    if cold:
        yield f'{wording.some(cold)}: stopped, so to be migrated cold'
    down = {m.source.service_host for m in plan.moves if not m.source.is_up}
    if down:
        yield (
            f'{wording.some(sorted(down))}: down; power it off before you '
            'evacuate, or two copies of a guest may write to one disk'
        )
    if plan.without_groups:
        yield f'Server groups are not checked: {plan.without_groups}'
