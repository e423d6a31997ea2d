import pytest

from tests.result import pick
from tests.unit.audit.hosts import Site
from tests.unit.probe.tree import Fleet
from tests.unit.storage.hosts import add_hosts


@pytest.fixture
def site(cloud, openstack, tmp_path, monkeypatch):
    return Site(cloud, Fleet(tmp_path / 'fleet', monkeypatch), openstack)


@pytest.fixture
def ceph(cloud):
    """Three hosts that each report the same pool as their own disk."""
    cloud.add_aggregate('ceph', 'abc')
    return add_hosts(
        cloud, a='10000/500/9400', b='10000/300/9400', c='10000/200/9400'
    )


@pytest.fixture
def disks(openstack):
    def ask(options='', *words):
        line = f'hypervisor capacity --resource-class DISK_GB --long {options}'
        return openstack(line, *words)

    return ask


@pytest.fixture
def total(disks):
    def ask(options='--by total', code=0):
        result = disks(options)
        assert result.code == code, result.err
        (row,) = result.json
        return pick(row, 'Capacity', 'Used', 'Free', 'Writable')

    return ask
