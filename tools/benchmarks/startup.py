"""Measure what the plugin adds to every other ``openstack`` command.

usage: python -m tools.benchmarks.startup

The client loads each command's entry point on every run. The cost is far
below the noise of a whole run, so this times that step alone, in new
processes that have already imported the client.
"""

import compileall
import statistics
import subprocess
import sys

import osc_virtcheck

LIMIT_MS = 15
_RUNS = 21

_SCRIPT = """
import time
started = time.perf_counter()
import importlib.metadata
import openstackclient.shell, openstackclient.compute.v2.server
client_s = time.perf_counter() - started

entries = importlib.metadata.distribution('osc-virtcheck').entry_points
started = time.perf_counter()
for entry in entries:
    entry.load()
print(client_s, time.perf_counter() - started)
"""


def main() -> None:
    # pip does this on installing, but not for an editable checkout.
    compileall.compile_dir(osc_virtcheck.__path__[0], quiet=1)
    runs = [
        subprocess.check_output([sys.executable, '-c', _SCRIPT]).split()  # noqa: S603  # our own script
        for _ in range(_RUNS)
    ]
    client_ms, plugin_ms = (
        1000 * statistics.median(map(float, column))
        for column in zip(*runs, strict=True)
    )
    print(
        f'The plugin loads in {plugin_ms:.1f} ms (at most {LIMIT_MS}), '
        f"which is {plugin_ms / client_ms:.1%} of the client's own imports"
    )
    sys.exit(0 if plugin_ms < LIMIT_MS else 1)


if __name__ == '__main__':
    main()
