"""``server domain-type``."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from osc_virtcheck.cli import base, options, probing
from osc_virtcheck.cli.base import Column

if TYPE_CHECKING:
    from osc_virtcheck.accel.domain_type import GuestVerdict

COLUMNS: tuple[Column[GuestVerdict], ...] = (
    Column('ID', lambda v: v.server.id),
    Column('Name', lambda v: v.server.name),
    Column('Host', lambda v: v.server.service_host),
    Column('Status', lambda v: v.server.status),
    Column(
        'Domain Type',
        lambda v: v.domain_type,
        probe_fills=lambda v: v.probe_would_tell,
    ),
    Column('Certainty', lambda v: v.certainty),
    Column('Cause', lambda v: v.cause),
    Column('Domain Name', lambda v: v.server.domain_name, long=True),
    Column('Architecture', lambda v: v.architecture, long=True),
    Column('After Hard Reboot', lambda v: v.after_hard_reboot, long=True),
    Column('Evidence', lambda v: v.evidence, long=True),
    Column('Next Step', lambda v: v.next_step, long=True),
)


class ListDomainType(base.Lister):
    """List servers with their libvirt domain type: kvm, or qemu if emulated"""

    examples = """
        # List the servers on a host of the demo cloud
        openstack server domain-type --host compute-02 --facts demo

        # Log in to the hosts, and list the servers that are emulated
        openstack server domain-type --all-projects --emulated --probe ssh
    """

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        options.add_value(
            parser,
            'servers',
            '<server>',
            'Servers to look at (name or ID) (default: those of the '
            'current project)',
            nargs='*',
        )
        options.add_host(
            parser, 'Only servers on this hypervisor, of any project'
        )
        options.add_host_filters(parser, 'servers on hosts')
        options.add_value(
            parser,
            '--project',
            '<project>',
            'Only servers of this project (name or ID)',
        )
        options.add_flag(
            parser,
            '--all-projects',
            'Include the servers of all projects (admin only)',
        )
        options.add_flag(
            parser,
            '--emulated',
            'Only servers whose domain type is qemu or not known',
        )
        options.add_flag(
            parser,
            '--console-log',
            'Look for a hint in the console log of each running server; '
            'this is the only evidence that needs no admin role',
        )
        probing.add_options(parser)
        options.add_check(parser, 'a server is emulated')
        options.add_flag(
            parser,
            '--accept-inferred',
            'Let --check pass a kvm that is only inferred, although a '
            "guest that is older than its host's virt_type looks the same",
        )

    def take_action(self, parsed_args: argparse.Namespace) -> base.Table:
        from osc_virtcheck.accel import servers
        from osc_virtcheck.model.selection import ServerSelector

        selector = ServerSelector(
            tuple(parsed_args.servers),
            options.node_selector(parsed_args, *parsed_args.hypervisors),
            parsed_args.project,
            parsed_args.all_projects,
        )
        asked = servers.Options(
            selector,
            console_log=parsed_args.console_log,
            only_emulated=parsed_args.emulated,
            shows_evidence=self.uses(parsed_args, 'Evidence'),
            check=parsed_args.check,
            accept_inferred=parsed_args.accept_inferred,
            advice=self.session.advice,
        )
        rows = self.session.ask(servers.read, servers.answer, asked)
        return self.table(parsed_args, COLUMNS, rows)
