"""Time whole commands against the lab, as multiples of a yardstick.

usage: python -m tools.benchmarks.commands [OPTION ...] [WORD ...]

Seconds say little on a shared machine, so every round runs each command
once, back to back, and the result is a ratio of medians. Words select the
cases whose command contains them. It exits 1 if a case misses its limit.
"""

import argparse
import contextlib
import dataclasses
import os
import shlex
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence

from tools import environment
from tools.benchmarks import flavors
from tools.proxy import Forward, Proxy, Request, Response

HOST_LIST = 'hypervisor list --limit 1000'
CAPACITY = 'hypervisor capacity'

# Codes with which a command has done all of its work.
_ANSWERED = (0, 3)


@dataclasses.dataclass(frozen=True)
class Case:
    command: str
    yardstick: str
    limit: float
    # How many flavors to add to the cloud for it.
    flavors: int = 0


@dataclasses.dataclass(frozen=True)
class Sample:
    seconds: float
    peak_mib: int


CASES = (
    Case('hypervisor accel list', HOST_LIST, 1.2),
    Case('hypervisor capacity --by zone', HOST_LIST, 1.2),
    Case(CAPACITY, HOST_LIST, 1.8),
    Case('flavor fit', CAPACITY, 1.3, flavors=200),
    Case('hypervisor audit', CAPACITY, 4),
    Case('hypervisor drain plan node-1', CAPACITY, 1.3),
    Case('hypervisor headroom', CAPACITY, 2.5),
)


def measure(command: str, env: Mapping[str, str]) -> Sample:
    """Run ``openstack COMMAND`` once, start-up included."""
    argv = [environment.OPENSTACK, *shlex.split(command)]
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
        sys.exit(f'{command}: exit code {process.returncode}\n{errors}')
    return Sample(time.perf_counter() - started, usage.ru_maxrss // 1024)


@contextlib.contextmanager
def login(delay_ms: int) -> Iterator[Mapping[str, str]]:
    """Yield the environment for a login, through a slow proxy if asked."""

    def delayed(request: Request, forward: Forward) -> Response:
        time.sleep(delay_ms / 1000)
        return forward(request)

    if not delay_ms:
        yield os.environ
        return
    with Proxy(delayed) as proxy:
        yield {**os.environ, **proxy.environment}


def compare(
    cases: Sequence[Case], rounds: int, env: Mapping[str, str]
) -> bool:
    """Print a line for each command; return whether all kept their limit."""
    samples: dict[str, list[Sample]] = {
        command: []
        for case in cases
        for command in (case.yardstick, case.command)
    }
    for _ in range(rounds):
        for command, taken in samples.items():
            taken.append(measure(command, env))
            print(f'{taken[-1].seconds:7.1f} s  {command}', file=sys.stderr)
    seconds = {
        command: statistics.median(sample.seconds for sample in taken)
        for command, taken in samples.items()
    }
    for command, taken in samples.items():
        peak = max(sample.peak_mib for sample in taken)
        print(f'{seconds[command]:7.1f} s {peak:5} MiB  {command}')
    kept = True
    for case in cases:
        ratio = seconds[case.command] / seconds[case.yardstick]
        kept &= ratio <= case.limit
        print(
            f'{ratio:5.2f} (at most {case.limit})  '
            f'{case.command} / {case.yardstick}'
        )
    return kept


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument('words', nargs='*')
    parser.add_argument('--rounds', type=int, default=5)
    parser.add_argument('--delay-ms', type=int, default=0)
    args = parser.parse_args()
    cases = [
        case
        for case in CASES
        if not args.words or any(word in case.command for word in args.words)
    ]
    count = max((case.flavors for case in cases), default=0)
    with flavors.added(count), login(args.delay_ms) as env:
        sys.exit(0 if compare(cases, args.rounds, env) else 1)


if __name__ == '__main__':
    main()
