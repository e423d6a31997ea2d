"""Files from real hosts. They belong to others, so they are not shipped."""

import pathlib

import pytest

ROOT = pathlib.Path(__file__).parents[2] / 'shared' / 'samples'


def path(*parts):
    """Return a sample, or skip the test where the samples are absent."""
    if not ROOT.is_dir():
        pytest.skip('the sample files are absent')
    return ROOT.joinpath(*parts)
