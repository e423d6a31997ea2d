import pytest

from tests.unit.probe.tree import Fleet


@pytest.fixture
def fleet(tmp_path, monkeypatch):
    return Fleet(tmp_path / 'fleet', monkeypatch)


@pytest.fixture
def tree(fleet):
    return fleet.add()
