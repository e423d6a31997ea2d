"""Compare each command's time and memory on 1,200 and on 12,000 nodes.

usage: python -m tools.benchmarks.scale

It replaces the lab's fleet, leaves the small one, and takes about an hour.
It exits 1 if a command misses a limit.
"""

import subprocess
import sys
import tempfile

from tools import environment
from tools.benchmarks import timing
from tools.benchmarks.timing import Sample

SMALL, LARGE = 1200, 12000
MOST_GROWTH = 12

# Each command, with the most megabytes that it may take.
COMMANDS = {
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
    'hypervisor facts save --file {dir}/facts.json.gz': 2000,
    'hypervisor capacity --facts {dir}/facts.json.gz': 500,
    'server domain-type --all-projects --facts {dir}/facts.json.gz': 2000,
}


def on_fleet(nodes: int) -> dict[str, Sample]:
    subprocess.run(  # noqa: S603  # our own script
        [environment.LAB_SCRIPT, 'fleet', str(nodes)],
        check=True,
        stdout=subprocess.DEVNULL,
    )
    with tempfile.TemporaryDirectory() as directory:
        return timing.medians(
            list(COMMANDS),
            lambda command: timing.openstack(command.format(dir=directory)),
            rounds=1,
        )


def main() -> None:
    large, small = on_fleet(LARGE), on_fleet(SMALL)
    missed = False
    for command, most_mb in COMMANDS.items():
        growth = large[command].seconds / small[command].seconds
        missed |= growth > MOST_GROWTH or large[command].peak_mb > most_mb
        print(f'{growth:5.1f} times {large[command]}  {command}')
    sys.exit(missed)


if __name__ == '__main__':
    main()
