"""``hypervisor drain run`` and ``hypervisor patch run``, which write."""

from __future__ import annotations

import abc
import argparse
import contextlib
import datetime
import functools
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from osc_virtcheck.cli import base, drain, options, patch, probing, waves
from osc_virtcheck.cli.base import Column

if TYPE_CHECKING:
    from osc_virtcheck.execute import move
    from osc_virtcheck.execute.patching import results
    from osc_virtcheck.execute.run import Run
    from osc_virtcheck.model.answer import Answer

_Row = TypeVar('_Row')

_MAX_MOVES = 4
_MOVE_MINUTES = 30
_HOST_MINUTES = 60
_MOST_MINUTES = 7 * 24 * 60
# Nova keeps 255 characters, and the mark takes up to 185.
_LONGEST_REASON = 70

_STOPPING = b'\nStarting nothing new. Press Ctrl-C again to exit now.\n'

_MOVE_COLUMNS: tuple[Column[move.Row], ...] = (
    Column('ID', lambda r: r.server.id),
    Column('Name', lambda r: r.server.name),
    Column('Source', lambda r: r.source),
    Column('Target', lambda r: r.target),
    Column('Method', lambda r: r.method),
    Column('Result', lambda r: r.result),
    Column('Detail', lambda r: r.detail),
)
_HOST_COLUMNS: tuple[Column[results.Row], ...] = (
    Column('Wave', lambda r: r.wave),
    Column('Host', lambda r: r.node.service_host),
    Column('Result', lambda r: r.result),
    Column('Detail', lambda r: r.detail),
)


def _minutes(text: str) -> float:
    return options.number(text, _MOST_MINUTES)


def _reason(text: str) -> str:
    if len(options.name(text)) > _LONGEST_REASON or not text.isprintable():
        raise argparse.ArgumentTypeError(
            f'give one line of at most {_LONGEST_REASON} characters'
        )
    return text.strip()


class _Run(base.Lister):
    """Shows a plan, asks, and then carries the plan out."""

    _signals: Sequence[int] = ()

    def add_source(self, parser: argparse.ArgumentParser) -> None:
        parser.set_defaults(facts=None)
        options.add_reading(parser)

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        options.add_flag(
            parser, '--yes', 'Do not ask first; needed without a terminal'
        )
        options.add_value(
            parser,
            '--max-moves',
            '<count>',
            'Make at most this many moves at once, one from each host '
            f'(default: {_MAX_MOVES})',
            type=options.count,
            default=_MAX_MOVES,
        )
        options.add_value(
            parser,
            '--move-timeout',
            '<minutes>',
            'Give a move up after this long, and abort it if it is live '
            f'(default: {_MOVE_MINUTES})',
            type=_minutes,
            default=_MOVE_MINUTES,
        )
        options.add_value(
            parser,
            '--reason',
            '<text>',
            'Add this to the disabled reason of each host',
            type=_reason,
        )
        options.add_flag(
            parser,
            '--accept-unchecked',
            'Also try a move with a CPU at risk, or with something that is '
            'not checked, such as huge pages or a PCI alias',
        )
        options.add_pools(parser)
        options.add_cross_zone(parser)
        options.add_scheduler_config(parser)
        probing.add_options(
            parser, what='each host to be emptied and each target'
        )

    def misuse(self, args: argparse.Namespace) -> str | None:
        if not (args.yes or (sys.stdin and sys.stdin.isatty())):
            return 'there is no terminal to ask on; add --yes to go ahead'
        return super().misuse(args)

    @abc.abstractmethod
    def act(self, run: Run, args: argparse.Namespace) -> Answer[Any]:
        """Plan, ``show`` the plan, and carry it out once it is ``agreed``."""

    @property
    @abc.abstractmethod
    def columns(self) -> Sequence[Column[Any]]:
        """The columns of the result."""

    def take_action(self, parsed_args: argparse.Namespace) -> base.Table:
        from osc_virtcheck.execute.reader import Reader
        from osc_virtcheck.execute.run import Run, Settings

        args, session = parsed_args, self.session
        # A mistyped column should not cost the result of a run.
        names, _ = self.table(args, self.columns, [])
        self._generate_columns_and_selector(args, names)
        settings = Settings(
            args.max_moves, args.move_timeout * 60, args.reason
        )
        session.shows_progress = False
        with session.log_in() as login:
            reader = Reader(
                functools.partial(session.fetch, login), session.prober()
            )
            run = Run(login.apis.nova, login.identity, reader, settings)
            run.journal.say('Reading the cloud, to plan')
            session.answer = self.act(run, args)
        return self.table(args, self.columns, session.answer.rows)

    def show(
        self,
        plan: Answer[_Row],
        columns: Sequence[Column[_Row]],
        args: argparse.Namespace,
    ) -> None:
        from osc_virtcheck.cli import consent

        consent.show(self.app.stderr, columns, plan.rows, args)
        self.session.tell(plan)

    @contextlib.contextmanager
    def agreed(
        self, question: str, run: Run, args: argparse.Namespace
    ) -> Iterator[None]:
        """Ask. From then on, a signal lets the run end in good order."""
        from osc_virtcheck import wording
        from osc_virtcheck.cli import consent, signals

        def stop() -> None:
            run.journal.is_stopping = True
            # The signal may have come in the middle of a line of the log.
            with contextlib.suppress(OSError):
                os.write(2, _STOPPING)

        if not args.yes:
            consent.ask(wording.printable(question))
        with signals.deferred(stop) as self._signals:
            yield

    def finish(self) -> int:
        code = super().finish()
        # So that a shell's loop does not go on to the next host.
        for number in self._signals:
            signal.raise_signal(number)
        return code


class RunDrain(_Run):
    """Disable hosts, move their guests away, and prove that they are empty"""

    examples = """
        # Empty a host, after a look at the plan
        openstack hypervisor drain run compute-01 --probe ssh
    """

    columns = _MOVE_COLUMNS

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        drain.add_sources(parser)
        options.add_host_filters(parser, 'targets')
        super().add_options(parser)

    def act(self, run: Run, args: argparse.Namespace) -> Answer[move.Row]:
        from osc_virtcheck import wording
        from osc_virtcheck.execute.drain import Drain, find_hosts
        from osc_virtcheck.maintenance.drain import Options

        sources = drain.sources(args)
        nodes = find_hosts(run, sources)
        asked = Options(
            sources,
            options.node_selector(args),
            options.pool_options(args),
            accept_unchecked=args.accept_unchecked,
            cross_zone=args.cross_zone,
            is_for_run=True,
        )
        emptying = Drain(run, nodes, asked, among=sources)
        plan = emptying.plan()
        self.show(plan, drain.RUN_COLUMNS, args)
        hosts = wording.some(dict.fromkeys(n.service_host for n in nodes))
        ready = sum(m.is_ready for m in plan.rows)
        moves = f'move {wording.count(ready, "guest")}'
        if blocked := len(plan.rows) - ready:
            moves += f' ({blocked:,} cannot move now)'
        with self.agreed(f'Disable {hosts}, and {moves}?', run, args):
            return emptying.run(plan)


class RunPatch(_Run):
    """Empty hosts in waves, run a command for each, and enable them again"""

    examples = r"""
        # Reboot each host of a zone that has not booted since noon
        openstack hypervisor patch run --availability-zone az-a --probe ssh \
            --booted-after 2026-05-04T12:00Z \
            --exec 'ansible "$VIRTCHECK_HOST" -b -m reboot'
    """

    columns = _HOST_COLUMNS

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        options.add_hypervisors(parser, 'patch')
        options.add_value(
            parser,
            '--exec',
            '<command>',
            'Shell command to run on this machine for each empty host, whose '
            'names are in $VIRTCHECK_HOST and $VIRTCHECK_HYPERVISOR',
            dest='host_command',
            required=True,
        )
        options.add_value(
            parser,
            '--host-timeout',
            '<minutes>',
            'Give a host this long for the command and its return '
            f'(default: {_HOST_MINUTES})',
            type=_minutes,
            default=_HOST_MINUTES,
        )
        waves.add_limits(parser, default_hosts=1)
        patch.add_fix_options(parser)
        options.add_host_filters(parser, 'hosts and targets')
        super().add_options(parser)

    def misuse(self, args: argparse.Namespace) -> str | None:
        fix = patch.fix(args)
        now = datetime.datetime.now(datetime.timezone.utc)
        if (fix.kernels or fix.qemus) and not args.probe:
            return '--fixed-kernel and --fixed-qemu need --probe'
        if not (args.probe or fix.booted_after):
            return (
                'cannot tell which hosts are done; add --probe ssh, or '
                f'--booted-after {now:%Y-%m-%dT%H:%MZ} to reboot each once'
            )
        return super().misuse(args)

    def act(self, run: Run, args: argparse.Namespace) -> Answer[results.Row]:
        from osc_virtcheck import wording
        from osc_virtcheck.execute.patching.campaign import Campaign
        from osc_virtcheck.execute.patching.host import Patch
        from osc_virtcheck.execute.patching.results import Result
        from osc_virtcheck.maintenance.waves.waves import Options

        job = Patch(patch.fix(args), args.host_command, args.host_timeout * 60)
        asked = Options(
            options.node_selector(args, *args.hypervisors),
            args.max_hosts,
            options.pool_options(args),
            accept_unchecked=args.accept_unchecked,
            cross_zone=args.cross_zone,
            max_per_zone=args.max_per_zone,
            fix=job.fix,
            is_for_run=True,
        )
        campaign = Campaign(run, asked, job)
        plan = campaign.plan()
        if not plan.has_work:
            return campaign.result(plan.answer)
        rows = [
            row for row in campaign.rows if row.result is not Result.PATCHED
        ]
        self.show(plan.answer.with_rows(rows), _HOST_COLUMNS, args)
        count = sum(row.result is Result.WAITING for row in rows)
        hosts = wording.count(count, 'host')
        each = 'it' if count == 1 else 'each'
        question = f'Empty {hosts}, and run the command for {each}?'
        with self.agreed(question, run, args):
            return campaign.run(plan)
