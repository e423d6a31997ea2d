"""``flavor fit``."""

from __future__ import annotations

import argparse
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from osc_virtcheck.cli import base, options
from osc_virtcheck.cli.base import Column

if TYPE_CHECKING:
    from osc_virtcheck.model.groups import Group
    from osc_virtcheck.scheduler.explanation import Line
    from osc_virtcheck.scheduler.fit import Fit
    from osc_virtcheck.scheduler.request_spec import Boot

_GROUP_COLUMNS = {
    'total': None,
    'zone': 'Zone',
    'aggregate': 'Aggregate',
    'host': 'Hypervisor Hostname',
}


class _Row(NamedTuple):
    group: Group
    fit: Fit


class _StepRow(NamedTuple):
    group: Group
    fit: Fit
    line: Line


def _notes(row: _Row) -> Iterator[str]:
    from osc_virtcheck import wording

    yield from row.group.notes
    if row.fit.unread:
        yield f'{wording.count(len(row.fit.unread), "host")} not read'
    if row.fit.cut:
        yield f'shared pool {wording.some(row.fit.cut.pools)} runs out'
    if row.fit.doubtful_disks:
        yield 'suspected shared pool'


FIT_COLUMNS: tuple[Column[_Row], ...] = (
    Column('Fits', lambda r: r.fit.fits),
    Column('Hosts', lambda r: r.fit.hosts),
    Column('Limited By', lambda r: r.fit.limited_by),
    Column('Not Checked', lambda r: r.fit.not_checked),
    Column('Emulated', lambda r: r.fit.emulated),
    Column('Note', lambda r: '; '.join(_notes(r)), long=True),
)

STEP_COLUMNS: tuple[Column[_StepRow], ...] = (
    Column('Step', lambda r: r.line.step),
    Column('Hosts Left', lambda r: r.line.hosts_left),
    Column('Reason', lambda r: ' '.join(r.line.sentences)),
)


def _count(text: str) -> int:
    if text.isdecimal() and int(text) > 0:
        return int(text)
    raise argparse.ArgumentTypeError(f'{text!r} is not a whole number above 0')


class ListFit(base.Lister):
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
        parser.add_argument(
            'flavors',
            metavar='<flavor>',
            nargs='*',
            type=options.name,
            help='Flavors to count, each alone (name or ID) (default: all)',
        )
        parser.add_argument(
            '--server',
            metavar='<server>',
            type=options.name,
            help=(
                'Take the flavor, image and zone from this server of any '
                "project, such as one that failed with 'No valid host', and "
                'explain the answer (name or ID)'
            ),
        )
        parser.add_argument(
            '--image',
            metavar='<image>',
            type=options.name,
            help=(
                'Also heed the properties of this image (name or ID) '
                '(default: an image that asks for nothing)'
            ),
        )
        parser.add_argument(
            '--boot-from-volume',
            action='store_true',
            help='Take no room on the host for the root disk',
        )
        parser.add_argument(
            '--by',
            metavar='<grouping>',
            type=str.lower,
            choices=tuple(_GROUP_COLUMNS),
            help=(
                'Give rows for the total (default), or for each zone, '
                'aggregate or host'
            ),
        )
        parser.add_argument(
            '--explain',
            action='store_true',
            help='List each step that narrows the hosts, with its reason',
        )
        parser.add_argument(
            '--need',
            metavar='<count>',
            type=_count,
            help=(
                'Exit with 3 if fewer fit, of any flavor or in any group, and '
                'with 4 if that is not settled'
            ),
        )
        options.add_accept_unchecked(parser, '--need')
        options.add_host_filters(parser)
        options.add_pools(parser)

    def misuse(self, args: argparse.Namespace) -> str | None:
        if args.server and (
            args.flavors or args.image or args.boot_from_volume
        ):
            return (
                'argument --server: not allowed with <flavor>, --image or '
                '--boot-from-volume, which the server supplies'
            )
        return super().misuse(args)

    def take_action(
        self, parsed_args: argparse.Namespace
    ) -> tuple[list[str], list[list[Any]]]:
        from osc_virtcheck.model.providers import Detail
        from osc_virtcheck.queries import fit, grouping
        from osc_virtcheck.scheduler import explanation

        # A mistyped name should fail before the long read of the hosts.
        boots = self._boots(parsed_args)
        source = self.session.source
        selector = options.host_selector(parsed_args)
        hosts = self.session.hosts(selector, ahead=Detail.ALL)
        by = parsed_args.by or 'total'
        groups = grouping.of_hosts(source, hosts, by, selector)
        states = fit.host_states(
            source, hosts, options.pool_options(parsed_args)
        )
        rows = [_Row(*r) for r in fit.of_groups(source, boots, groups, states)]
        self._remark_on(rows)
        if parsed_args.need:
            empty = grouping.empty(source, groups, by, selector)
            self._check(rows, parsed_args.need, empty)

        leading: list[Column[Any]] = [
            Column('Flavor', lambda r: r.fit.boot.flavor.name)
        ]
        if title := _GROUP_COLUMNS[by]:
            leading.append(Column(title, lambda r: r.group.name))
        if not parsed_args.explain and (
            parsed_args.by or not parsed_args.server
        ):
            return self.table(parsed_args, [*leading, *FIT_COLUMNS], rows)
        steps = (
            _StepRow(*row, line)
            for row in rows
            for line in explanation.of(row.fit)
        )
        return self.table(parsed_args, [*leading, *STEP_COLUMNS], steps)

    def _boots(self, args: argparse.Namespace) -> list[Boot]:
        from osc_virtcheck.queries import fit
        from osc_virtcheck.scheduler.request_spec import Boot

        source = self.session.source
        if args.server:
            return [fit.boot_of_server(source, args.server)]
        flavors = source.flavors(args.flavors)
        image = source.image(args.image) if args.image else None
        return [Boot(f, image, args.boot_from_volume) for f in flavors]

    def _remark_on(self, rows: Iterable[_Row]) -> None:
        if any(row.fit.doubtful_disks for row in rows):
            self.session.remark(
                'Some hosts seem to share a disk pool, so fewer may fit; '
                'declare it with --shared-disk'
            )

    def _check(
        self, rows: Sequence[_Row], need: int, empty_groups: Sequence[str]
    ) -> None:
        from osc_virtcheck import wording
        from osc_virtcheck.model.verdict import Outcome
        from osc_virtcheck.scheduler import unchecked

        all_read = not self.session.source.gaps
        labels: dict[Outcome, list[str]] = {outcome: [] for outcome in Outcome}
        for group, fit in rows:
            where = f' in {group.name}' if group.name else ''
            outcome = fit.outcome(need, all_read=all_read)
            labels[outcome].append(fit.boot.flavor.name + where)
        for outcome, verdict in (
            (Outcome.FOUND, f'no room for {need:,}'),
            (Outcome.UNSETTLED, f'room for {need:,} is not ruled out'),
        ):
            if labels[outcome]:
                self.session.remark(
                    f'{wording.some(labels[outcome])}: {verdict}'
                )
        self.session.check(
            rows,
            (outcome for outcome in Outcome if labels[outcome]),
            unchecked.asked_for(n for r in rows for n in r.fit.not_checked),
            empty_groups,
        )
