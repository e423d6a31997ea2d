"""Time commands on 12,000 nodes, and take their memory.

usage: python -m tools.benchmarks.scale {hosts,cache}...

'hosts' compares each command with its time on 1,200 nodes, and 'cache' a
second overview with the first. Start with a new lab on an idle machine.
'hosts' takes half an hour and 'cache' an hour, and both leave the large
fleet. The exit code is 1 if a command misses a limit.
"""

import argparse
import functools
import os
import subprocess
import sys
import tempfile

from tools import environment
from tools.benchmarks import refresh, timing
from tools.benchmarks.timing import Sample

SMALL, LARGE = 1200, 12000
MOST_GROWTH = 12

# One slow minute of the machine distorts a short run, and hardly a long one.
ROUNDS, ENOUGH_SECONDS = 3, 300

# Each command, with the most megabytes that it may take.
HOSTS = {
    'hypervisor accel list': 500,
    'hypervisor capacity --by zone': 500,
    'hypervisor capacity': 500,
    'hypervisor cpu list': 2000,
    'flavor fit': 2000,
    'hypervisor drain plan node-1': 2000,
}
MOST_OF_FIRST = 0.1
MOST_CACHE_MB = 1000

# It costs the same on any fleet, so its growth is the machine's own drift.
CONTROL = 'token issue'


# The large fleet takes minutes to build, so two checks in a row share it.
@functools.lru_cache(maxsize=1)
def build_fleet(nodes: int) -> None:
    subprocess.run(  # noqa: S603  # our own script
        [environment.LAB_SCRIPT, 'fleet', str(nodes)],
        check=True,
        stdout=subprocess.DEVNULL,
    )


def time_hosts(nodes: int) -> dict[str, Sample]:
    build_fleet(nodes)
    controls = []

    def measure(command: str) -> Sample:
        controls.append(timing.openstack(CONTROL))
        return timing.openstack(command)

    medians = timing.medians(list(HOSTS), measure, ROUNDS, ENOUGH_SECONDS)
    return {**medians, CONTROL: timing.median(controls)}


def check_hosts() -> bool:
    small, large = time_hosts(SMALL), time_hosts(LARGE)
    passed = True
    for command, most_mb in HOSTS.items():
        growth = large[command].seconds / small[command].seconds
        passed &= growth <= MOST_GROWTH and large[command].peak_mb <= most_mb
        print(f'{growth:5.1f} times {large[command]}  {command}')
    drift = large[CONTROL].seconds / small[CONTROL].seconds
    print(f'{drift:5.2f} times for {CONTROL}; 1 on a steady machine')
    return passed


def check_cache() -> bool:
    build_fleet(LARGE)
    with tempfile.TemporaryDirectory() as directory:
        runs = refresh.Runs(directory, os.environ)
        first = runs.measure(refresh.FIRST_READ)
        runs.keep()
        refresh.churn()
        second = runs.measure(refresh.FIRST_READ)
    share = second.seconds / first.seconds
    print(f'{first}  first\n{second}  second: {share:.3f} of the first')
    return share < MOST_OF_FIRST and second.peak_mb < MOST_CACHE_MB


def main() -> None:
    checks = {'hosts': check_hosts, 'cache': check_cache}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument('groups', choices=checks, nargs='+')
    passed = [checks[group]() for group in parser.parse_args().groups]
    sys.exit(not all(passed))


if __name__ == '__main__':
    main()
