"""Runs whole commands, and takes their time and their peak memory."""

import dataclasses
import math
import os
import shlex
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence

from tools import environment

# Codes with which a command has done all of its work.
_ANSWERED = (0, 3)


@dataclasses.dataclass(frozen=True)
class Sample:
    seconds: float
    peak_mb: int

    def __str__(self) -> str:
        return f'{self.seconds:7.1f} s {self.peak_mb:5} MB'


def run(argv: list[str], env: Mapping[str, str]) -> Sample:
    """Run a program once, start-up included."""
    started = time.perf_counter()
    with subprocess.Popen(  # noqa: S603  # the commands are our own
        argv,
        env=env,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        errors = process.stderr.read() if process.stderr else ''
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in _ANSWERED:
        sys.exit(f'{argv}: exit code {process.returncode}\n{errors}')
    peak_mb = usage.ru_maxrss * 1024 // 10**6
    return Sample(time.perf_counter() - started, peak_mb)


def openstack(command: str, env: Mapping[str, str] = os.environ) -> Sample:
    return run([environment.OPENSTACK, *shlex.split(command)], env)


def median(samples: Sequence[Sample]) -> Sample:
    """Return the median time and the highest peak."""
    return Sample(
        statistics.median(sample.seconds for sample in samples),
        max(sample.peak_mb for sample in samples),
    )


def medians(
    commands: list[str],
    measure: Callable[[str], Sample],
    rounds: int,
    enough_seconds: float = math.inf,
) -> dict[str, Sample]:
    """Return the ``median`` of each command.

    Every round runs each command once, so that a slow spell of the machine
    costs all of them alike. A command sits out once its runs have taken
    ``enough_seconds``.
    """
    samples: dict[str, list[Sample]] = {command: [] for command in commands}
    for _ in range(rounds):
        for command, taken in samples.items():
            if sum(sample.seconds for sample in taken) < enough_seconds:
                taken.append(measure(command))
                print(f'{taken[-1]}  {command}', file=sys.stderr)
    return {command: median(taken) for command, taken in samples.items()}
