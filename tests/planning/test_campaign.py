"""A whole ``patch run`` against a stand-in with 1,200 hosts."""

import logging

from tests.unit.execute import fleets
from tests.unit.execute.conftest import _no_waiting, cloud, patch_run, run

__all__ = ['_no_waiting', 'cloud', 'patch_run', 'run']


def test_it_keeps_its_limits_and_its_pace(cloud, patch_run, caplog):
    caplog.set_level(logging.ERROR, 'osc_virtcheck.collect')
    fleets.assert_no_growth(
        fleets.check_campaign(cloud, patch_run, 1200, 45, 20)
    )
