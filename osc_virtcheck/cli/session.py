"""One run of a command: its source of facts, its messages, its exit code."""

import argparse
import contextlib
import datetime
import functools
import logging
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import msgspec
from osc_lib.command import command

from osc_virtcheck import probe, wording
from osc_virtcheck.cli import advice, login, options, probing, stdout, wrapping
from osc_virtcheck.collect import cloud, local, scheduler_config
from osc_virtcheck.facts import file
from osc_virtcheck.model import age
from osc_virtcheck.model.advice import Advice
from osc_virtcheck.model.answer import Answer, Outcome
from osc_virtcheck.model.base import CannotAnswer, describe
from osc_virtcheck.model.fetch import Fetch
from osc_virtcheck.model.scheduler_config import SchedulerConfig
from osc_virtcheck.model.selection import ALL_NODES, NodeSelector
from osc_virtcheck.model.snapshot import Snapshot
from osc_virtcheck.workers import Workers

LOG = logging.getLogger(__name__)

EXIT_CODES = {Outcome.CLEAR: 0, Outcome.FOUND: 3, Outcome.UNSETTLED: 4}

_Options = TypeVar('_Options')
_Row = TypeVar('_Row')


class Region(NamedTuple):
    """One of the files of a repeated --facts."""

    file_name: str
    snapshot: Snapshot

    @property
    def names(self) -> tuple[str | None, str | None]:
        return self.snapshot.cloud.name, self.snapshot.cloud.region

    @property
    def label(self) -> str:
        """What each line on stderr about this region starts with."""
        return '/'.join(filter(None, self.names)) or self.file_name


class Session:
    snapshot: Snapshot
    answer: Answer[Any]
    # A bar would get between the lines of a log.
    shows_progress = True

    def __init__(
        self,
        owner: command.Command,
        args: argparse.Namespace,
        region: Region | None = None,
    ) -> None:
        self.region = region
        self._owner = owner
        self._args = args
        self._why_too_old: str | None = None

    @property
    def without_probes(self) -> str | None:
        """Why there are no probes, or None if there are."""
        if self._stored:
            return (
                None
                if self._stored.probes
                else 'the facts were saved without --probe'
            )
        return (
            None
            if self._args.probe
            else 'add --probe ssh to look at the hosts themselves'
        )

    @property
    def advice(self) -> Advice:
        return advice.repeat(self._args, self._owner.app.options)

    def ask(
        self,
        read: Callable[[Fetch, _Options], None],
        answer: Callable[[Snapshot, _Options], Answer[_Row]],
        asked: _Options,
        selected: NodeSelector = ALL_NODES,
    ) -> list[_Row]:
        """Collect what a question needs, and return the rows of its answer.

        A what-if sets ratios and boots servers on the ``selected`` hosts.
        """
        if changes := getattr(self._args, 'changes', None):
            from osc_virtcheck.maintenance.what_if import what_if
            from osc_virtcheck.maintenance.what_if.question import Question

            assumed = what_if.Options(
                changes,
                selected,
                options.pool_options(self._args),
                getattr(self._args, 'accept_unchecked', False),
                self._args.cross_zone,
            )
            question = Question(assumed, read, answer)
            read, answer = question.read, question.answer
        with self._fetch() as fetch:
            read(fetch, asked)
        self.snapshot = fetch.result()
        self.answer = found = answer(self.snapshot, asked)
        config = self.snapshot.scheduler_config
        if config and 'scheduler_config' in self._args:
            config.check_release(
                self.snapshot.cloud.newest_compute_microversion
            )
            found.remarks.extend(config.faults())
        return found.rows

    def progress(
        self, label: str, total: int
    ) -> contextlib.AbstractContextManager[Callable[[int], object]]:
        return self._workers(1).progress(label, total)

    def log_in(self) -> contextlib.AbstractContextManager[login.Login]:
        return login.connect(
            self._owner,
            self._args.timeout or options.DEFAULT_TIMEOUT_S,
            self._args.parallel or options.DEFAULT_PARALLEL,
            use_cache=not self._args.no_cache,
        )

    def fetch(
        self, live: login.Login, prober: cloud.Prober | None
    ) -> contextlib.AbstractContextManager[Fetch]:
        workers = self._workers(options.DEFAULT_PARALLEL)
        return live.fetch(workers, prober, self.scheduler_config)

    def prober(self) -> cloud.Prober | None:
        if not (settings := probing.settings(self._args)):
            return None
        workers = self._workers(options.PROBE_PARALLEL)
        return functools.partial(
            probe.probe_hosts, settings=settings, workers=workers
        )

    def warn(self, line: str) -> None:
        """Log one line, which is wrapped only on a terminal."""
        if self.region:
            line = f'{self.region.label}: {line}'
        line = wording.printable(line)
        stderr = self._owner.app.stderr
        if stderr and stderr.isatty() and (width := stdout.width(stderr)):
            if wrapping.width(line) > width:
                line = '\n  '.join(wrapping.wrap(line, width - 2))
        LOG.warning('%s', line)

    def tell(self, answer: Answer[Any]) -> None:
        errors = sorted(answer.errors, key=lambda error: error.is_expected)
        for line in (*answer.remarks, *describe(errors)):
            self.warn(line)

    def finish(self) -> int:
        """Say what is missing from the answer, and return the exit code."""
        self.tell(self.answer)
        if self._why_too_old:
            self.warn(self._why_too_old)
        return EXIT_CODES[self.answer.outcome]

    @functools.cached_property
    def _stored(self) -> Snapshot | None:
        settings = probing.settings(self._args)
        if settings and settings.transport == 'local':
            return local.snapshot(settings)
        if self._args.facts is None:
            return None
        return self._load(self._args.facts)

    def _load(self, name: str) -> Snapshot:
        snapshot = self.region.snapshot if self.region else file.load(name)
        self.warn(_origin(name, snapshot))
        if name != file.DEMO:
            self._why_too_old = age.why_too_old(
                cloud.now() - snapshot.saved_at, self._args.max_age_hours
            )
        return msgspec.structs.replace(
            snapshot, is_too_old=self._why_too_old is not None
        )

    @contextlib.contextmanager
    def _fetch(self) -> Iterator[Fetch]:
        config = self.scheduler_config
        if stored := self._stored:
            if config:
                stored = msgspec.structs.replace(
                    stored, scheduler_config=config
                )
            yield Fetch(stored)
            return
        with self.log_in() as live, self.fetch(live, self.prober()) as fetch:
            yield fetch

    @functools.cached_property
    def scheduler_config(self) -> SchedulerConfig | None:
        paths = getattr(self._args, 'scheduler_config', None)
        if not paths:
            return None
        if not (self._stored and self._stored.is_redacted):
            return scheduler_config.read(paths)
        # Its real names would match no stand-in, and would get into a copy.
        if paths == options.env_list('scheduler-config'):
            return None
        raise CannotAnswer(
            f'{self._args.facts} is redacted, so it cannot take the real '
            'names in --scheduler-config; give that option with --redact, '
            'when the file is made'
        )

    def _workers(self, default_count: int) -> Workers:
        app = self._owner.app
        # Python has no stderr if it was closed at the start.
        on_terminal = app.stderr is not None and app.stderr.isatty()
        show_progress = on_terminal and app.options.verbose_level == 1
        return Workers(
            self._args.parallel or default_count,
            app.stderr if show_progress and self.shows_progress else None,
        )


def _origin(name: str, snapshot: Snapshot) -> str:
    saved_at = snapshot.saved_at
    span = cloud.now() - saved_at
    when = f'{saved_at.isoformat(timespec="seconds")}, ' + (
        f'{wording.duration(span)} ago'
        if span >= datetime.timedelta()
        else "ahead of this machine's clock"
    )
    if name == file.DEMO:
        return f'Demo facts of a made-up fleet, saved {when}'
    redacted = ' (redacted)' if snapshot.is_redacted else ''
    return f'Facts from {name}, saved {when}{redacted}'
