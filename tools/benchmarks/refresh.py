"""Times refreshes of a facts file, each after 1 percent of churn."""

import subprocess
import sys
import time
from collections.abc import Mapping

from osc_virtcheck.collect.nova.client import MOST_CLOCK_SKEW
from tools import environment
from tools.benchmarks import timing
from tools.benchmarks.timing import Sample


class Refreshes:
    """Needs a fleet that has not been churned yet, and a file of it."""

    def __init__(self, path: str) -> None:
        self._command = f'hypervisor facts save --refresh --file {path}'
        self._seed = 0
        self._churn()

    def measure(self, env: Mapping[str, str]) -> Sample:
        # Each refresh looks back that far, and is to see one churn only.
        age_s = time.monotonic() - self._churned_at
        time.sleep(max(0, MOST_CLOCK_SKEW.total_seconds() - age_s))
        before = _requests_so_far()
        sample = timing.openstack(self._command, env)
        print(f'{_requests_so_far() - before} requests', file=sys.stderr)
        self._churn()
        return sample

    def _churn(self) -> None:
        self._seed += 1
        subprocess.run(  # noqa: S603  # our own script
            [environment.LAB_SCRIPT, 'churn', '1', str(self._seed)],
            check=True,
            stdout=subprocess.DEVNULL,
        )
        self._churned_at = time.monotonic()


def _requests_so_far() -> int:
    logs = (environment.LAB_DIR / 'log').glob('*.access')
    return sum(log.read_bytes().count(b'"openstacksdk/') for log in logs)
