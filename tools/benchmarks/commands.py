"""Time whole commands against the lab, as multiples of a yardstick.

usage: python -m tools.benchmarks.commands [OPTION ...] [GROUP ...]

Seconds say little on a shared machine, so the result is a ratio of medians
from one run. It exits 1 if a case misses its limit. With a delay, no limit
applies. The group 'cache' changes 1 percent of the fleet.
"""

import argparse
import contextlib
import dataclasses
import os
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping

from tools.benchmarks import by_hand, flavors, refresh, timing
from tools.benchmarks.refresh import REFRESH, SAVE
from tools.proxy import Forward, Proxy, Request, Response

HOST_LIST = 'hypervisor list --limit 1000'
CAPACITY = 'hypervisor capacity'
EVERY_FILTER = (
    'flavor fit --project admin --image linux --scheduler-config '
    f'{os.path.dirname(__file__)}/every-filter.conf'
)
BY_HAND = {
    'osc-placement loop': by_hand.placement_loop,
    'openstacksdk script': by_hand.sdk_script,
}


@dataclasses.dataclass(frozen=True)
class Case:
    command: str
    yardstick: str
    limit: float | None = None


GROUPS = {
    'first': (Case('hypervisor headroom', SAVE, 1),),
    'hosts': (
        Case('hypervisor accel list', HOST_LIST, 0.7),
        Case('hypervisor capacity --by zone', HOST_LIST, 0.9),
    ),
    'cache': (
        Case(REFRESH, HOST_LIST, 1.5),
        Case('hypervisor overview', HOST_LIST, 2),
        Case('hypervisor audit', HOST_LIST, 2),
        Case('hypervisor headroom', HOST_LIST, 2),
        Case('hypervisor report --file -', HOST_LIST, 2),
        Case('hypervisor metrics', HOST_LIST, 2),
    ),
    'inventories': (
        Case(CAPACITY, HOST_LIST, 2),
        Case('hypervisor drain plan node-500', CAPACITY, 1.5),
        Case('flavor fit', CAPACITY, 1.3),
        Case(EVERY_FILTER, CAPACITY, 1.5),
    ),
    'by-hand': tuple(Case(name, HOST_LIST) for name in BY_HAND),
}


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


def ratios(
    group: str, rounds: int, env: Mapping[str, str], directory: str
) -> dict[Case, float]:
    cases, runs = GROUPS[group], refresh.Runs(directory, env)
    if group == 'cache':
        for command in (SAVE, 'hypervisor audit'):
            print(f'{runs.measure(command)}  {command}, from nothing')
            runs.keep()
        refresh.churn()

    def measure(command: str) -> timing.Sample:
        if command in BY_HAND:
            return BY_HAND[command](env)
        return runs.measure(command)

    commands = [name for c in cases for name in (c.yardstick, c.command)]
    medians = timing.medians(commands, measure, rounds)
    for command, median in medians.items():
        print(f'{median}  {command}')
    return {
        case: medians[case.command].seconds / medians[case.yardstick].seconds
        for case in cases
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument('groups', nargs='*', help=', '.join(GROUPS))
    parser.add_argument('--rounds', type=int, default=5)
    parser.add_argument('--delay-ms', type=int, default=0)
    args = parser.parse_args()
    groups = args.groups or list(GROUPS)
    if unknown := set(groups) - GROUPS.keys():
        parser.error(f'no such group: {", ".join(unknown)}')

    found: dict[Case, float] = {}
    for group in groups:
        with (
            flavors.added(200 if group == 'inventories' else 0),
            login(args.delay_ms) as env,
            tempfile.TemporaryDirectory() as directory,
        ):
            found |= ratios(group, args.rounds, env, directory)
    missed = False
    for case, ratio in found.items():
        line = f'{ratio:7.2f}  {case.command} / {case.yardstick}'
        if case.limit and not args.delay_ms:
            missed |= ratio > case.limit
            line += f' (at most {case.limit})'
        print(line)
    sys.exit(missed)


if __name__ == '__main__':
    main()
