"""Files from real hosts. They belong to others, so they are not shipped."""

import pathlib

import pytest

from tests import stand_ins

ROOT = pathlib.Path(__file__).parents[2] / 'shared' / 'samples'


def path(*parts):
    """Return a sample, or skip the test where the samples are absent."""
    if not ROOT.is_dir():
        pytest.skip('the sample files are absent')
    return ROOT.joinpath(*parts)


def real(name):
    return path(name).read_text(errors='replace')


def stand_in(name):
    return stand_ins.FILES[name]


# Runs a test twice, with each of the two as its argument ``read``.
both_kinds = pytest.mark.parametrize('read', [stand_in, real])
