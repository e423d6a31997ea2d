"""Facts files of several regions, each saved from the fake cloud."""

import pytest

from tests.unit import fake_cloud
from tests.unit.maintenance.racks import Rack


@pytest.fixture
def save_region(cloud, saved, monkeypatch, tmp_path):
    """Return a function that saves what ``fill`` puts into an empty cloud."""
    (tmp_path / 'clouds.yaml').write_text('clouds: {prod: {}, test: {}}\n')

    def save(region, fill, *options, cloud_name='prod', code=0):
        monkeypatch.setattr(fake_cloud, 'REGION', region)
        for kind in 'hypervisors providers aggregates servers flavors'.split():
            getattr(cloud, kind).clear()
        fill(Rack(cloud))
        name = f'{cloud_name}-{region}.json'
        return saved('--os-cloud', cloud_name, *options, name=name, code=code)

    return save


def facts(*paths):
    return [f'--facts={path}' for path in paths]
