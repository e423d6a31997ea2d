"""The disabled reason with which a run marks the hosts that it took out.

It is all that two runs know of each other, and all that a run leaves behind.
"""

import dataclasses
import datetime
import enum
import os
import re
import socket
from typing import NamedTuple

from osc_virtcheck.collect.cloud import now

_TIME = '%Y-%m-%dT%H:%M:%S%z'


class Step(enum.Enum):
    # Only an operator enables the host after this one.
    DRAIN_RUN = 'drain run'
    DRAINING = 'patch run, draining'
    COMMAND = 'patch run, running the command'
    WAITING = 'patch run, waiting for the host'
    FAILED = 'patch run, failed'


_MARK = re.compile(
    f'virtcheck: (?P<step>{"|".join(step.value for step in Step)})'
    r'(?: until (?P<until>[0-9T:+-]+))?'
    r' \(process (?P<pid>[1-9][0-9]{0,8}) on (?P<machine>[^)]*)\)'
    r'(?:: (?P<reason>.*))?',
    re.DOTALL,
)


class Owner(NamedTuple):
    pid: int
    machine: str

    def __str__(self) -> str:
        return f'process {self.pid} on {self.machine}'


def this_run() -> Owner:
    return Owner(os.getpid(), socket.gethostname()[:64])


@dataclasses.dataclass(frozen=True)
class Mark:
    step: Step
    owner: Owner
    # The operator's --reason.
    reason: str | None = None
    # When the command will have been ended.
    until: datetime.datetime | None = None

    def __str__(self) -> str:
        until = f' until {self.until:{_TIME}}' if self.until else ''
        reason = f': {self.reason}' if self.reason else ''
        return f'virtcheck: {self.step.value}{until} ({self.owner}){reason}'

    @property
    def is_own(self) -> bool:
        return self.owner == this_run()

    @property
    def is_of_patch_run(self) -> bool:
        return self.step is not Step.DRAIN_RUN

    @property
    def is_in_use(self) -> bool:
        """Whether another run has to be left alone with the host.

        A run on another machine stops when it sees that its mark is gone.
        Only its command cannot be stopped.
        """
        if self.is_own or self.step is Step.FAILED:
            return False
        if self.owner.machine == this_run().machine:
            return _is_running(self.owner.pid)
        return self.until is not None and now() < self.until


def parse(disabled_reason: str | None) -> Mark | None:
    if not (found := _MARK.fullmatch(disabled_reason or '')):
        return None
    try:
        until = found['until'] and datetime.datetime.strptime(
            found['until'], _TIME
        )
    except ValueError:
        return None
    return Mark(
        Step(found['step']),
        Owner(int(found['pid']), found['machine']),
        found['reason'],
        until or None,
    )


def _is_running(pid: int) -> bool:
    try:
        os.getpgid(pid)
    except ProcessLookupError:
        return False
    return True
