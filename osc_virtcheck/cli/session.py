"""One run of a command: its source of facts, its messages, its exit code."""

import argparse
import contextlib
import datetime
import functools
import logging
from collections.abc import Iterable, Sequence, Sized

import msgspec
from osc_lib.command import command

from osc_virtcheck import wording
from osc_virtcheck.cli import login, options, probing, stdout, wrapping
from osc_virtcheck.collect import probe
from osc_virtcheck.collect.reader import CloudReader, Prober
from osc_virtcheck.collect.workers import Workers
from osc_virtcheck.model import file, selection, verdict
from osc_virtcheck.model.base import describe, require
from osc_virtcheck.model.nodes import Host
from osc_virtcheck.model.providers import Detail
from osc_virtcheck.model.selection import HostSelector
from osc_virtcheck.model.snapshot import Snapshot, SnapshotReader
from osc_virtcheck.model.source import Source
from osc_virtcheck.model.verdict import Outcome
from osc_virtcheck.queries.snapshot import of_machine

LOG = logging.getLogger(__name__)

EXIT_CODES = {Outcome.CLEAR: 0, Outcome.FOUND: 3, Outcome.UNSETTLED: 4}


class Session:
    def __init__(
        self, owner: command.Command, args: argparse.Namespace
    ) -> None:
        self._owner = owner
        self._args = args
        self._outcome = Outcome.CLEAR
        self._remarks: list[str] = []
        self._source: Source | None = None
        self._open = contextlib.ExitStack()

    @functools.cached_property
    def _snapshot(self) -> Snapshot | None:
        settings = probing.settings(self._args)
        if settings and settings.transport == 'local':
            found = require(probe.probe_local(settings), 'this machine')
            return of_machine(found, _now())
        if self._args.facts is None:
            return None
        snapshot = file.load(self._args.facts)
        self._warn(_origin(self._args.facts, snapshot.saved_at))
        if 'probe' not in self._args:
            # Live, this command would have no probes, nor their failures.
            return msgspec.structs.replace(snapshot, probes={})
        return snapshot

    @functools.cached_property
    def facts_time(self) -> datetime.datetime:
        """When the facts were true: now, or when their file was saved."""
        return self._snapshot.saved_at if self._snapshot else _now()

    @property
    def source(self) -> Source:
        """The facts file or, after a login, the cloud."""
        if self._source is None:
            self._source = Source(
                SnapshotReader(self._snapshot)
                if self._snapshot
                else self._log_in()
            )
        return self._source

    def _log_in(self) -> CloudReader:
        return self._open.enter_context(
            login.connect(
                self._owner,
                self._workers(options.DEFAULT_PARALLEL),
                self._args.timeout or options.DEFAULT_TIMEOUT_S,
                self._prober(),
            )
        )

    def close(self) -> None:
        self._open.close()

    def _prober(self) -> Prober | None:
        settings = probing.settings(self._args)
        if settings is None:
            return None
        workers = self._workers(options.PROBE_PARALLEL)
        return lambda hosts: probe.probe_hosts(hosts, settings, workers)

    def _workers(self, default_count: int) -> Workers:
        app = self._owner.app
        # Python has no stderr if it was closed at the start.
        on_terminal = app.stderr is not None and app.stderr.isatty()
        show_progress = on_terminal and app.options.verbose_level == 1
        return Workers(
            self._args.parallel or default_count,
            app.stderr if show_progress else None,
        )

    def hosts(
        self, selector: HostSelector, ahead: Detail | None = None
    ) -> tuple[Host, ...]:
        """Return the selected hosts, and remark on named ones left out."""
        hosts = self.source.hosts(selector, ahead)
        left_out = [
            name
            for name in selector.names
            if not selection.match_hosts(hosts, name)[1]
        ]
        if left_out:
            self.remark(
                f'{wording.some(left_out)}: not in the selected zones and '
                'aggregates'
            )
        return hosts

    def remark(self, line: str) -> None:
        """Say something on stderr, below the rows."""
        self._remarks.append(line)

    def check(
        self,
        selected: Sized,
        outcomes: Iterable[Outcome],
        unchecked: Iterable[str] = (),
        empty_groups: Sequence[str] = (),
    ) -> None:
        """Let a check of the selected hosts or servers decide the exit code.

        ``unchecked`` is what their flavors and images are seen to ask for,
        and the outcomes do not cover. ``empty_groups`` are the zones or
        aggregates that were to be checked one by one, but have no host.
        """
        names = list(dict.fromkeys(unchecked))
        if names and self._args.accept_unchecked:
            names = []
        outcomes = set(outcomes)
        outcome = verdict.of_check(
            outcomes,
            is_empty=not selected or bool(empty_groups),
            has_unchecked=bool(names),
        )
        if empty_groups:
            self.remark(
                f'Nothing was checked in {wording.some(empty_groups)}: no '
                'host is selected there'
            )
        elif not selected:
            self.remark('Nothing was checked: the selection is empty')
        if names and outcomes == {Outcome.CLEAR}:
            self.remark(
                f'Not checked: {wording.some(names, most=10)}; add '
                '--accept-unchecked to ignore that'
            )
        self.conclude([outcome])

    def conclude(self, outcomes: Iterable[Outcome]) -> None:
        """Make the exit code no better than the worst of these outcomes."""
        self._outcome = max([self._outcome, *outcomes])

    def finish(self) -> int:
        """Say what is missing from the answer, and return the exit code."""
        gaps = self._source.gaps if self._source else []
        expected = self._source.expected_gaps if self._source else []
        if gaps:
            self.conclude([Outcome.UNSETTLED])
        for line in (*self._remarks, *describe(gaps + expected)):
            self._warn(line)
        return EXIT_CODES[self._outcome]

    def _warn(self, line: str) -> None:
        """Log one line, which is wrapped only on a terminal."""
        line = wording.printable(line)
        stderr = self._owner.app.stderr
        if stderr and stderr.isatty() and (width := stdout.width(stderr)):
            if wrapping.width(line) > width:
                line = '\n  '.join(wrapping.wrap(line, width - 2))
        LOG.warning('%s', line)


def _now() -> datetime.datetime:
    return datetime.datetime.now(datetime.timezone.utc).replace(microsecond=0)


def _origin(name: str, saved_at: datetime.datetime) -> str:
    age = _now() - saved_at
    when = f'{saved_at.isoformat(timespec="seconds")}, ' + (
        f'{wording.duration(age)} ago'
        if age >= datetime.timedelta()
        else "ahead of this machine's clock"
    )
    if name == file.DEMO:
        return f'Demo facts of a made-up fleet, saved {when}'
    return f'Facts from {name}, saved {when}'
