"""``hypervisor facts diff``."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from osc_virtcheck.cli import base, options
from osc_virtcheck.cli.base import Column

if TYPE_CHECKING:
    from osc_virtcheck.facts.diff import diff
    from osc_virtcheck.facts.diff.changes import Change
    from osc_virtcheck.facts.diff.files import File

COLUMNS: tuple[Column[Change], ...] = (
    Column('Kind', lambda c: c.kind),
    Column('Object', lambda c: c.name),
    Column('Change', lambda c: c.change),
    Column('Field', lambda c: c.field),
    Column('Before', lambda c: c.before),
    Column('After', lambda c: c.after),
)


class DiffFacts(base.Lister):
    """List what changed between two facts files"""

    examples = """
        # Compare the demo cloud with itself, which lists nothing
        openstack hypervisor facts diff demo demo

        # Save the facts before and after a maintenance, and compare them
        openstack hypervisor facts save --file before.json.gz
        openstack hypervisor facts save --file after.json.gz
        openstack hypervisor facts diff before.json.gz after.json.gz
    """
    long_help = 'Give the ID after every name, and not only after a shared one'

    def add_source(self, parser: argparse.ArgumentParser) -> None:
        for name, which in (('old', 'earlier'), ('new', 'later')):
            options.add_value(
                parser,
                name,
                f'<{name}>',
                f"The {which} file from 'hypervisor facts save'",
            )

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        options.add_host(parser, 'Only changes on this host')
        options.add_host_filters(parser, 'changes on hosts')
        options.add_pools(parser)

    def take_action(self, parsed_args: argparse.Namespace) -> base.Table:
        from osc_virtcheck.facts.diff import diff

        asked = diff.Options(
            options.node_selector(parsed_args, *parsed_args.hypervisors),
            options.pool_options(parsed_args),
            with_ids=parsed_args.long,
        )
        old, new = (
            _open(n, asked) for n in (parsed_args.old, parsed_args.new)
        )
        self.session.answer = answer = diff.answer(old, new, asked)
        rows = answer.rows
        if parsed_args.formatter == 'table':
            rows = list(map(_numbers_as_text, rows))
        return self.table(parsed_args, COLUMNS, rows)


def _open(name: str, asked: diff.Options) -> File:
    from osc_virtcheck.facts import file
    from osc_virtcheck.facts.diff import diff
    from osc_virtcheck.facts.diff.files import File
    from osc_virtcheck.model.base import require
    from osc_virtcheck.model.fetch import Fetch

    stored = file.load(name)
    require(stored.nodes, f'the hypervisors in {name}')
    fetch = Fetch(stored)
    diff.read(fetch, asked)
    return File(name, fetch.result())


def _numbers_as_text(change: Change) -> Change:
    """One number would align a whole column to the right."""
    before, after = (
        str(value) if isinstance(value, int | float) else value
        for value in (change.before, change.after)
    )
    return change._replace(before=before, after=after)
