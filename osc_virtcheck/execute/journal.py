"""A run's log, its pauses, and the request to stop it."""

import datetime
import logging
import time
from collections.abc import Callable
from typing import TypeVar

from osc_virtcheck import wording
from osc_virtcheck.collect.http.failures import ApiError
from osc_virtcheck.model.base import CannotAnswer

LOG = logging.getLogger(__name__)

_T = TypeVar('_T')

POLL_S = 2.0
# A run outlasts an outage of the APIs of this length.
OUTAGE_S = 120.0

READ_ERRORS = (ApiError, CannotAnswer)


class Deadline:
    def __init__(self, seconds: float) -> None:
        self._end = time.monotonic() + seconds

    @property
    def has_passed(self) -> bool:
        return time.monotonic() >= self._end


class Journal:
    # Set by a signal. From then on, nothing new is started.
    is_stopping = False

    def say(self, text: str) -> None:
        now = datetime.datetime.now().astimezone()
        when = now.isoformat(timespec='seconds')
        LOG.warning('%s %s', when, wording.printable(text))

    def pause(self, polls: int = 1) -> None:
        """Wait for so many polls, but for only one if the run is stopping."""
        for _ in range(polls):
            time.sleep(POLL_S)
            if self.is_stopping:
                return

    def patiently(self, read: Callable[[], _T]) -> _T:
        """Return what a read gives, trying again during an outage."""
        deadline, told = Deadline(OUTAGE_S), None
        while True:
            try:
                return read()
            except READ_ERRORS as error:
                if deadline.has_passed or self.is_stopping:
                    raise
                if told != (told := str(error)):
                    self.say(f'Trying again: {error}')
                self.pause(2)


def duration(seconds: float) -> str:
    return wording.duration(datetime.timedelta(seconds=seconds))
