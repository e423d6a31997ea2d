"""Times commands that start from the cache, or from an earlier facts file."""

import os
import pathlib
import shutil
import subprocess
import sys
from collections.abc import Mapping

from tools import environment
from tools.benchmarks import timing
from tools.benchmarks.timing import Sample

FIRST_READ = 'hypervisor overview'
SAVE = 'hypervisor facts save --file {dir}/facts.json.gz'
REFRESH = f'{SAVE} --refresh'


class Runs:
    """Each run starts from the same cache and file, as ``keep`` left them."""

    def __init__(self, directory: str, env: Mapping[str, str]) -> None:
        self._used = pathlib.Path(directory, 'osc-virtcheck')
        self._kept = pathlib.Path(directory, 'kept')
        self._kept.mkdir()
        self._env = {**env, 'XDG_CACHE_HOME': directory}

    def measure(self, command: str) -> Sample:
        shutil.rmtree(self._used, ignore_errors=True)
        shutil.copytree(self._kept, self._used)
        before = _requests_so_far()
        sample = timing.openstack(command.format(dir=self._used), self._env)
        print(f'{_requests_so_far() - before:5} requests', file=sys.stderr)
        return sample

    def keep(self) -> None:
        """Let later runs start from what the last one wrote."""
        shutil.copytree(self._used, self._kept, dirs_exist_ok=True)


def churn() -> None:
    """Change 1 percent of the fleet."""
    subprocess.run(  # noqa: S603  # our own script
        [environment.LAB_SCRIPT, 'churn', '1', str(os.getpid())],
        check=True,
        stdout=subprocess.DEVNULL,
    )


def _requests_so_far() -> int:
    logs = (environment.LAB_DIR / 'log').glob('*.access')
    return sum(log.read_bytes().count(b'"openstacksdk/') for log in logs)
