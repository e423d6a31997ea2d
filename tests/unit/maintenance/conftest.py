import pytest

from tests.unit.audit.conftest import fleet, site
from tests.unit.maintenance.racks import Rack

__all__ = ['fleet', 'site']


@pytest.fixture
def rack(cloud):
    return Rack(cloud)
