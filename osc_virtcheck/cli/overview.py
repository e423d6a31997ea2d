"""``hypervisor metrics`` and ``hypervisor report``."""

from __future__ import annotations

import argparse
import contextlib
import os
from typing import TYPE_CHECKING

from osc_virtcheck.cli import audit, base, options, probing

if TYPE_CHECKING:
    from osc_virtcheck.report.overview import Overview


class _OverviewCommand(base.Command):
    def add_options(self, parser: argparse.ArgumentParser) -> None:
        options.add_host_filters(parser)
        options.add_pools(parser)
        options.add_scheduler_config(parser)
        audit.add_ignore(parser)
        probing.add_options(parser)

    def misuse(self, args: argparse.Namespace) -> str | None:
        with contextlib.suppress(OSError):
            if args.facts and os.path.samefile(args.facts, args.file):
                return '--file would replace the file of --facts'
        return audit.misuse_of_ignore(args) or probing.misuse(args)

    def overview(self, args: argparse.Namespace) -> Overview:
        from osc_virtcheck.report import overview

        asked = overview.Options(
            options.node_selector(args),
            ignores=audit.ignores(args),
            without_probes=self.session.without_probes,
            pools=options.pool_options(args),
        )
        return self.session.ask(overview.READS, overview.answer, asked)[0]


class WriteMetrics(_OverviewCommand):
    """Write capacity, fit, headroom and findings as Prometheus metrics"""

    examples = """
        # Print the metrics of the demo cloud
        openstack hypervisor metrics --facts demo

        # Replace a file for node_exporter, and print only errors
        openstack -q hypervisor metrics --file virtcheck.prom
    """

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument(
            '--file',
            metavar='<file>',
            type=options.name,
            default='-',
            help=(
                "File to replace atomically, such as one in node_exporter's "
                'textfile directory (default: -, for standard output)'
            ),
        )
        super().add_options(parser)

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        from osc_virtcheck.report import metrics

        self.write_file(
            parsed_args.file,
            lambda: metrics.render(self.overview(parsed_args)),
            # node_exporter runs as a user of its own.
            mode=0o644,
        )


class WriteReport(_OverviewCommand):
    """Write findings, capacity and fit as one self-contained HTML page"""

    examples = """
        # Write the report of the demo cloud
        openstack hypervisor report --file report.html --facts demo

        # Log in to the hosts too, so that every audit rule runs
        openstack hypervisor report --file report.html --probe ssh
    """

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument(
            '--file',
            metavar='<file>',
            required=True,
            type=options.name,
            help='File to write, or - for standard output',
        )
        super().add_options(parser)

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        from osc_virtcheck.report import html

        self.write_file(
            parsed_args.file, lambda: html.render(self.overview(parsed_args))
        )
