"""``hypervisor cpu list`` and ``hypervisor cpu baseline``."""

from __future__ import annotations

import argparse
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from osc_virtcheck.cli import base, options, probing
from osc_virtcheck.cli.base import Column

if TYPE_CHECKING:
    from osc_virtcheck.cpu.models import Baseline


def _by_group(
    flags: Mapping[str, Sequence[str]] | None, args: argparse.Namespace
) -> object:
    """Return a mapping if the format has them, and else one phrase a group."""
    if flags is None or args.formatter in ('json', 'yaml'):
        return flags
    return [f'{key}: {", ".join(flags[key]) or "none"}' for key in flags]


class ListCpu(base.Lister):
    """List hosts grouped by CPU flags, and where their guests can move"""

    examples = """
        # Group the hosts of the demo cloud
        openstack hypervisor cpu list --facts demo

        # Show the hosts of each group in one zone, and the flags that differ
        openstack hypervisor cpu list --availability-zone az-a --long
    """

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        options.add_host_filters(parser)

    def take_action(self, parsed_args: argparse.Namespace) -> base.Table:
        from osc_virtcheck.cpu import listing

        nodes = options.node_selector(parsed_args)
        rows = self.session.ask(listing.read, listing.answer, nodes)
        columns: list[Column[listing.Row]] = [
            Column('Group', lambda r: r.name),
            Column('Architecture', lambda r: r.architecture),
            Column('Vendor', lambda r: r.vendor),
            Column('Model', lambda r: r.model),
            Column('Hosts', lambda r: len(r.nodes)),
            Column('Can Move To', lambda r: r.reachable),
            Column(
                'Missing Flags',
                lambda r: _by_group(r.missing_flags, parsed_args),
                long=True,
            ),
            Column(
                'Members',
                lambda r: [node.service_host for node in r.nodes],
                long=True,
            ),
        ]
        return self.table(parsed_args, columns, rows)


class ListBaseline(base.Lister):
    """List the best CPU model that hosts can all run, as nova.conf lines.

    This needs --probe, and opens a read-write connection to libvirt, since a
    read-only one does not name the usable models. It changes nothing.
    """

    examples = r"""
        # Find a CPU model for two hosts
        openstack hypervisor cpu baseline compute-01 compute-02 --probe ssh

        # Print only the lines for nova.conf, for one zone
        openstack hypervisor cpu baseline --availability-zone az-a \
            --probe ssh -f value -c Config
    """

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        options.add_hypervisors(parser)
        options.add_host_filters(parser)
        probing.add_options(parser)
        parser.set_defaults(read_write=True)

    def misuse(self, args: argparse.Namespace) -> str | None:
        if args.probe is None and args.facts is None:
            return (
                'only the hosts know their usable CPU models: add --probe, '
                'which opens a read-write connection to libvirt for queries'
            )
        return super().misuse(args)

    def take_action(self, parsed_args: argparse.Namespace) -> base.Table:
        from osc_virtcheck.cpu import baseline
        from osc_virtcheck.model.base import CannotAnswer

        columns: list[Column[Baseline]] = [
            Column('Architecture', lambda r: r.architecture),
            Column('Vendor', lambda r: r.vendor),
            Column('Virt Type', lambda r: r.virt_type),
            Column('Hosts', lambda r: len(r.nodes)),
            Column('Config', lambda r: r.config),
            Column(
                'Lost Flags', lambda r: _by_group(r.lost_flags, parsed_args)
            ),
            Column('Model', lambda r: r.model, long=True),
            Column('Spare Flags', lambda r: r.spare_flags, long=True),
            Column('Note', lambda r: '; '.join(r.notes), long=True),
        ]
        if self.session.without_probes:
            raise CannotAnswer(
                'The facts file holds no CPU models; save one with --probe '
                'and --cpu-models'
            )
        nodes = options.node_selector(parsed_args, *parsed_args.hypervisors)
        asked = baseline.Options(nodes, self.session.advice)
        rows = self.session.ask(baseline.read, baseline.answer, asked)
        names, cells = self.table(parsed_args, columns, rows)
        if parsed_args.formatter in ('table', 'value') and 'Config' in names:
            # These lines are to be copied as they stand.
            for row, its_cells in zip(rows, cells, strict=True):
                if row.config:
                    its_cells[names.index('Config')] = '\n'.join(row.config)
        return names, cells
