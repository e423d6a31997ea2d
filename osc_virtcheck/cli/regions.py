"""Runs a command on the facts file of each of several regions."""

import argparse
import itertools
from collections.abc import Callable, Sequence
from typing import TypeVar

from osc_lib.command import command

from osc_virtcheck import wording
from osc_virtcheck.cli import region_options
from osc_virtcheck.cli.session import EXIT_CODES, Region, Session
from osc_virtcheck.facts import file
from osc_virtcheck.facts.diff.files import cloud_label, share_ids
from osc_virtcheck.model.answer import Outcome
from osc_virtcheck.model.base import CannotAnswer

_Result = TypeVar('_Result')


class Regions:
    """A session for each file. One that fails costs only its own result."""

    def __init__(
        self, owner: command.Command, args: argparse.Namespace
    ) -> None:
        self._owner = owner
        self._args = args
        self._answered: list[Session] = []
        self._remarks: list[str] = []
        self._failures: list[str] = []
        self._is_unsettled = False

    def run(
        self, act: Callable[[Session, argparse.Namespace], _Result]
    ) -> list[_Result]:
        """Return what ``act`` gives for each region that has an answer."""
        regions = self._open()
        _refuse_doubles(regions)
        divided = region_options.divide(
            self._args,
            [region.snapshot for region in regions],
            has_all=not self._failures,
        )
        results = []
        for region, own in zip(regions, divided, strict=True):
            self._remarks += (f'{region.label}: {r}' for r in own.remarks)
            self._is_unsettled |= own.is_unsettled
            if own.selects_nothing:
                continue
            own.args.facts = region.file_name
            session = Session(self._owner, own.args, region)
            try:
                results.append(act(session, own.args))
            except CannotAnswer as error:
                self._failures.append(f'{region.label}: {error}')
            else:
                self._answered.append(session)
        if not results:
            self.finish()
            raise CannotAnswer('No region has an answer')
        return results

    def finish(self) -> int:
        """Say what is missing from the answers, and return the exit code."""
        for session in self._answered:
            session.finish()
        whole = Session(self._owner, self._args)
        for line in (*self._remarks, *self._failures):
            whole.warn(line)
        outcomes = [session.answer.outcome for session in self._answered]
        if self._failures or self._is_unsettled:
            outcomes.append(Outcome.UNSETTLED)
        return EXIT_CODES[max(outcomes, default=Outcome.UNSETTLED)]

    def _open(self) -> list[Region]:
        regions = []
        for name in self._args.facts_files:
            try:
                regions.append(Region(name, file.load(name)))
            except CannotAnswer as error:
                self._failures.append(str(error))
        return regions


def _refuse_doubles(regions: Sequence[Region]) -> None:
    """Their rows would count twice, or could not be told apart."""
    for one, other in itertools.combinations(regions, 2):
        both = wording.some([one.file_name, other.file_name])
        if one.snapshot.is_redacted and other.snapshot.is_redacted:
            raise CannotAnswer(
                f'{both} are both redacted, so their regions cannot be told '
                'apart; give one at a time'
            )
        # A cloud can have several names in clouds.yaml.
        if share_ids(one.snapshot, other.snapshot):
            raise CannotAnswer(
                f'{both} are of the same region; give one file for each region'
            )
        if one.names == other.names and not any(one.names):
            raise CannotAnswer(
                f'{both} name no cloud and no region; save them again'
            )
        if one.names == other.names:
            raise CannotAnswer(
                f'{both} are both from {cloud_label(one.snapshot)}; give one '
                'file for each region, and each cloud its own name in '
                'clouds.yaml'
            )
