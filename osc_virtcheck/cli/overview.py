"""``hypervisor overview``, ``metrics`` and ``report``."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, Any

from osc_virtcheck.cli import audit, base, forecast, options, probing
from osc_virtcheck.cli.base import Column

if TYPE_CHECKING:
    from osc_virtcheck.cli.session import Session
    from osc_virtcheck.report.overview import Options, Overview

_ZIP_MAGIC = b'PK\x03\x04'


def _add_options(parser: argparse.ArgumentParser) -> None:
    options.add_host_filters(parser)
    options.add_pools(parser)
    options.add_scheduler_config(parser)
    audit.add_ignore(parser)
    probing.add_options(parser)


def _options(
    session: Session, args: argparse.Namespace, **more: Any
) -> Options:
    from osc_virtcheck.report.overview import Options

    return Options(
        options.node_selector(args),
        ignores=audit.ignores(args),
        without_probes=session.without_probes,
        pools=options.pool_options(args),
        advice=session.advice,
        **more,
    )


class ListOverview(base.RegionsLister):
    """Show the state of the cloud on one screen, and what to ask next"""

    examples = """
        # Look at the demo cloud, whose faults would give exit code 3
        openstack hypervisor overview --fail-on never --facts demo

        # Exit with 3 on a warning too
        openstack hypervisor overview --fail-on warn
    """

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        audit.add_fail_on(parser)
        _add_options(parser)

    def misuse(self, args: argparse.Namespace) -> str | None:
        return audit.misuse_of_ignore(args) or probing.misuse(args)

    def list_region(self, parsed_args: argparse.Namespace) -> base.Table:
        from osc_virtcheck.report import overview, summary

        asked = _options(
            self.session,
            parsed_args,
            fail_on=audit.fail_on(parsed_args),
            with_flavors=False,
        )
        # A person pastes it. A script puts its own 'openstack' before it.
        is_table = parsed_args.formatter == 'table'
        details = asked.advice.command if is_table else asked.advice.arguments
        columns: tuple[Column[summary.Line], ...] = (
            Column('Topic', lambda r: r.topic),
            Column('Severity', lambda r: r.severity),
            Column('Summary', lambda r: r.summary),
            Column('Details', lambda r: details(r.command, *r.options)),
        )
        rows = self.session.ask(overview.read, summary.answer, asked)
        return self.table(parsed_args, columns, rows)


class _OverviewCommand(base.Command):
    def add_options(self, parser: argparse.ArgumentParser) -> None:
        options.add_history(parser)
        _add_options(parser)

    def misuse(self, args: argparse.Namespace) -> str | None:
        if any(options.is_same_file(f, args.file) for f in args.facts_files):
            return '--file would replace the file of --facts'
        if any(options.is_same_file(old, args.file) for old in args.history):
            return '--file would replace a file of --history'
        return audit.misuse_of_ignore(args) or probing.misuse(args)

    def overview(
        self, args: argparse.Namespace, *, with_projects: bool = False
    ) -> Overview:
        from osc_virtcheck.report import overview

        asked = _options(
            self.session,
            args,
            history=forecast.history(args),
            with_projects=with_projects,
        )
        return self.session.ask(overview.read, overview.answer, asked)[0]


class WriteMetrics(base.RegionsCommand, _OverviewCommand):
    """Write capacity, fit, headroom and findings as Prometheus metrics"""

    examples = """
        # Print the metrics of the demo cloud
        openstack hypervisor metrics --facts demo

        # Replace a file for node_exporter, and print only errors
        openstack -q hypervisor metrics --file virtcheck.prom
    """

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        options.add_value(
            parser,
            '--file',
            '<file>',
            "File to replace atomically, such as one in node_exporter's "
            'textfile directory (default: -, for standard output)',
            default='-',
        )
        super().add_options(parser)

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        from osc_virtcheck.report import metrics

        self.write_file(
            parsed_args.file,
            lambda: metrics.render(
                self.in_each_region(parsed_args, self.overview)
            ),
            # node_exporter runs as a user of its own.
            mode=0o644,
            starts_with=f'# HELP {metrics.PREFIX}'.encode(),
        )


class WriteReport(_OverviewCommand):
    """Write findings, capacity and fit as one HTML page, or as a workbook"""

    examples = """
        # Write the report of the demo cloud
        openstack hypervisor report --file report.html --facts demo

        # Log in to the hosts too, so that every audit rule runs
        openstack hypervisor report --file report.html --probe ssh
    """

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        options.add_value(
            parser,
            '--file',
            '<file>',
            'File to write, or - for standard output; a name that ends '
            'in .xlsx gives a workbook, with mode 0600',
            required=True,
        )
        super().add_options(parser)

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        if parsed_args.file.lower().endswith('.xlsx'):
            from osc_virtcheck.cli import workbook

            return self.write_file(
                parsed_args.file,
                lambda: workbook.render(
                    self.overview(parsed_args, with_projects=True),
                    with_servers=bool(parsed_args.facts),
                ),
                # It can list every server.
                mode=0o600,
                starts_with=_ZIP_MAGIC,
            )

        from osc_virtcheck.report import html

        self.write_file(
            parsed_args.file,
            lambda: html.render(self.overview(parsed_args)),
            starts_with=b'<!DOCTYPE html',
        )
