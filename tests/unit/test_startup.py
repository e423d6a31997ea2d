"""The client imports every command on every run, so they must be light."""

import importlib.metadata
import subprocess
import sys

SCRIPT = """
import importlib, sys
import osc_lib.command.command
before = set(sys.modules)
for module in sys.argv[1:]:
    importlib.import_module(module)
print(*set(sys.modules) - before)
"""


def test_loading_the_commands_imports_nothing_else():
    entry_points = importlib.metadata.distribution(
        'osc-virtcheck'
    ).entry_points
    modules = {entry_point.module for entry_point in entry_points}
    loaded = subprocess.check_output(
        [sys.executable, '-c', SCRIPT, *modules], text=True
    )
    extra = {
        name
        for name in loaded.split()
        if not name.startswith('osc_virtcheck.cli')
    }
    assert modules <= set(loaded.split())
    assert extra <= {'osc_virtcheck', '__future__'}
