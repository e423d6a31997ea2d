"""Compare each command's time and memory on 1,200 and on 12,000 nodes.

usage: python -m tools.benchmarks.scale {hosts,facts}

Start with a new lab, so that no earlier fleet weighs on the small one. Each
group takes over an hour and leaves the large fleet. The exit code is 1 if a
command misses a limit.
"""

import argparse
import functools
import os
import subprocess
import sys
import tempfile

from tools import environment
from tools.benchmarks import timing
from tools.benchmarks.refresh import Refreshes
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
    'hypervisor headroom': 2000,
    'hypervisor audit': 2000,
    'hypervisor metrics': 2000,
    'hypervisor report --file {dir}/report.html': 2000,
}
SAVE = 'hypervisor facts save --file {dir}/facts.json.gz'
REFRESH = 'refresh'
MOST_OF_SAVE = 0.1
# Saving is not held to the growth: Nova's cost for each server's details
# grows with the size of its zone.
FACTS = {
    SAVE: 2000,
    REFRESH: 1000,
    'hypervisor capacity --facts {dir}/facts.json.gz': 500,
    'hypervisor accel list --facts {dir}/facts.json.gz': 500,
    'server domain-type --all-projects --facts {dir}/facts.json.gz': 2000,
}
GROUPS = {'hosts': HOSTS, 'facts': FACTS}

# It costs the same on any fleet, so its growth is the machine's own drift.
CONTROL = 'token issue'


def on_fleet(nodes: int, commands: list[str]) -> dict[str, Sample]:
    subprocess.run(  # noqa: S603  # our own script
        [environment.LAB_SCRIPT, 'fleet', str(nodes)],
        check=True,
        stdout=subprocess.DEVNULL,
    )
    controls = []
    with tempfile.TemporaryDirectory() as directory:
        refreshes = functools.cache(Refreshes)

        def measure(command: str) -> Sample:
            controls.append(timing.openstack(CONTROL))
            if command == REFRESH:
                return refreshes(f'{directory}/facts.json.gz').measure(
                    os.environ
                )
            return timing.openstack(command.format(dir=directory))

        medians = timing.medians(commands, measure, ROUNDS, ENOUGH_SECONDS)
    return {**medians, CONTROL: timing.median(controls)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument('group', choices=GROUPS)
    group = parser.parse_args().group
    commands = GROUPS[group]
    small = on_fleet(SMALL, list(commands))
    large = on_fleet(LARGE, list(commands))
    missed = False
    for command, most_mb in commands.items():
        growth = large[command].seconds / small[command].seconds
        missed |= group == 'hosts' and growth > MOST_GROWTH
        missed |= large[command].peak_mb > most_mb
        print(f'{growth:5.1f} times {large[command]}  {command}')
    if group == 'facts':
        share = large[REFRESH].seconds / large[SAVE].seconds
        missed |= share > MOST_OF_SAVE
        print(f'{share:5.2f} of a whole save for a refresh')
    drift = large[CONTROL].seconds / small[CONTROL].seconds
    print(f'{drift:5.2f} times for {CONTROL}; 1 on a steady machine')
    sys.exit(missed)


if __name__ == '__main__':
    main()
