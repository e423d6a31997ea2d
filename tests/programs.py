"""Other programs that some tests drive."""

import os
import shutil

import pytest


def find(name):
    """Return a program's path. Without it the test skips, except in CI."""
    if path := shutil.which(name):
        return path
    stop = pytest.fail if os.environ.get('CI') else pytest.skip
    return stop(f'{name} is not installed')
