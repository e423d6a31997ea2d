import pytest

from tests.unit.audit.hosts import Site, settle
from tests.unit.probe.tree import Fleet


@pytest.fixture
def fleet(tmp_path, monkeypatch):
    return Fleet(tmp_path / 'fleet', monkeypatch)


@pytest.fixture
def site(cloud, fleet, openstack):
    return Site(cloud, fleet, openstack)


@pytest.fixture(scope='session')
def healthy(tmp_path_factory):
    """What the real script makes of a sound Intel host, to be varied."""
    with pytest.MonkeyPatch.context() as patch:
        tree = Fleet(tmp_path_factory.mktemp('fleet'), patch).add()
        return settle(tree.deploy()).probe()
