"""Time whole commands against the lab, as multiples of a yardstick.

usage: python -m tools.benchmarks.commands [OPTION ...] [GROUP ...]

Seconds say little on a shared machine, so the result is a ratio of medians
from one run. It exits 1 if a case misses its limit. With a delay, no limit
applies. The group 'refresh' changes the fleet, so build it anew for each run.
"""

import argparse
import contextlib
import dataclasses
import os
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence

from tools.benchmarks import bare, by_hand, flavors, timing
from tools.benchmarks.refresh import Refreshes
from tools.proxy import Forward, Proxy, Request, Response

HOST_LIST = 'hypervisor list --limit 1000'
SERVER_LIST = 'server list --all-projects --no-name-lookup'
CAPACITY = 'hypervisor capacity'
AUDIT = 'hypervisor audit'
EVERY_FILTER = (
    'flavor fit --project admin --image linux --scheduler-config '
    f'{os.path.dirname(__file__)}/every-filter.conf'
)
BY_HAND = {
    'osc-placement loop': by_hand.placement_loop,
    'openstacksdk script': by_hand.sdk_script,
}
BARE = 'bare script'
REFRESH = 'refresh'


@dataclasses.dataclass(frozen=True)
class Case:
    command: str
    yardstick: str
    limit: float | None = None


GROUPS = {
    'hosts': (
        Case('hypervisor accel list', HOST_LIST, 0.7),
        Case(BARE, HOST_LIST),
        Case('hypervisor capacity --by zone', HOST_LIST, 0.85),
        Case(f'{BARE} zones', HOST_LIST),
        Case(CAPACITY, HOST_LIST, 1.5),
        Case(f'{BARE} inventories', HOST_LIST),
        Case('hypervisor drain plan node-500', HOST_LIST, 1),
    ),
    'audit': (
        Case(AUDIT, HOST_LIST, 3),
        Case('hypervisor report --file -', HOST_LIST, 3.5),
        Case(
            f'{BARE} zones inventories allocations servers details', HOST_LIST
        ),
    ),
    'refresh': (Case(REFRESH, HOST_LIST, 1.5),),
    'plans': (
        Case('flavor fit', CAPACITY, 1.3),
        Case(EVERY_FILTER, CAPACITY, 1.5),
        Case('hypervisor headroom', CAPACITY, 2.5),
        Case('hypervisor capacity --by project', AUDIT, 1),
    ),
    'servers': (Case('server domain-type --all-projects', SERVER_LIST, 0.6),),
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
    cases: Sequence[Case], rounds: int, env: Mapping[str, str], facts: str
) -> dict[Case, float]:
    if any(case.command == REFRESH for case in cases):
        save = f'hypervisor facts save --file {facts}'
        print(f'{timing.openstack(save, env)}  whole save')
        refreshes = Refreshes(facts)

    def measure(command: str) -> timing.Sample:
        if command == REFRESH:
            return refreshes.measure(env)
        if command in BY_HAND:
            return BY_HAND[command](env)
        if command.startswith(BARE):
            parts = command.removeprefix(BARE).split()
            return timing.run(
                [sys.executable, '-m', bare.__name__, *parts], env
            )
        return timing.openstack(command, env)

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

    cases = [case for group in groups for case in GROUPS[group]]
    with (
        flavors.added(200 if 'plans' in groups else 0),
        login(args.delay_ms) as env,
        tempfile.TemporaryDirectory() as directory,
    ):
        found = ratios(cases, args.rounds, env, f'{directory}/facts.json.gz')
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
