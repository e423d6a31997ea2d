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
    r'(?: as process (?P<group>[1-9][0-9]{0,8}) until (?P<until>[0-9T:+-]+))?'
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


class RunningCommand(NamedTuple):
    process_group: int
    # When the run will have ended it.
    until: datetime.datetime

    def __str__(self) -> str:
        return f' as process {self.process_group} until {self.until:{_TIME}}'


@dataclasses.dataclass(frozen=True)
class Mark:
    step: Step
    owner: Owner
    # The operator's --reason.
    reason: str | None = None
    command: RunningCommand | None = None

    def __str__(self) -> str:
        step = f'{self.step.value}{self.command or ""}'
        reason = f': {self.reason}' if self.reason else ''
        return f'virtcheck: {step} ({self.owner}){reason}'

    @property
    def is_own(self) -> bool:
        return self.owner == this_run()

    @property
    def is_of_patch_run(self) -> bool:
        return self.step is not Step.DRAIN_RUN

    @property
    def is_in_use(self) -> bool:
        """Whether another run has to be left alone with the host.

        A run stops when it sees that its mark is gone. But its command goes
        on, even if the run is killed, and could reboot the host later.
        """
        if self.is_own or self.step in (Step.DRAIN_RUN, Step.FAILED):
            return False
        command = self.command
        may_run = command is not None and now() < command.until
        if self.owner.machine != this_run().machine:
            return may_run
        if command and may_run and _exists(-command.process_group):
            return True
        return _exists(self.owner.pid)


def parse(disabled_reason: str | None) -> Mark | None:
    if not (found := _MARK.fullmatch(disabled_reason or '')):
        return None
    command = None
    if found['until']:
        try:
            until = datetime.datetime.strptime(found['until'], _TIME)
        except ValueError:
            return None
        command = RunningCommand(int(found['group']), until)
    owner = Owner(int(found['pid']), found['machine'])
    return Mark(Step(found['step']), owner, found['reason'], command)


def _exists(pid: int) -> bool:
    """A negative number stands for a process group."""
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True
