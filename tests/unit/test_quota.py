"""Quota under each of Nova's drivers."""

import pytest

from osc_virtcheck.model.flavors import Quota
from osc_virtcheck.model.scheduler_config import SchedulerConfig
from osc_virtcheck.model.servers import ServerFlavor
from osc_virtcheck.scheduler.request import quota
from osc_virtcheck.scheduler.request.request_spec import RequestSpec
from tests.result import pick
from tests.unit import snapshots
from tests.unit.fake_cloud import OTHER_PROJECT, stock

UNIFIED = '[quota]\ndriver = nova.quota.UnifiedLimitsDriver\n'
DATABASE = '[quota]\ndriver = nova.quota.DbQuotaDriver\n'
IGNORE = f'{UNIFIED}unified_limits_resource_strategy = ignore\n'
CORES = 'unified_limits_resource_list = class:CUSTOM_X, class:VCPU'
NOT_CORES = ['servers', 'class:MEMORY_MB']
EVERY = [*NOT_CORES, 'class:VCPU']


@pytest.fixture
def fit(cloud, openstack, tmp_path):
    """The project may have 5 servers, and Nova shows a limit of 0 cores."""
    sizes = {'VCPU': 8, 'PCPU': 8, 'MEMORY_MB': 8192, 'DISK_GB': 99}
    cloud.add_host('a', resources={c: stock(n) for c, n in sizes.items()})
    cloud.add_flavor('shared')
    cloud.add_flavor('pinned', specs={'hw:cpu_policy': 'dedicated'})
    cloud.limits[OTHER_PROJECT] = {'maxTotalInstances': 5, 'maxTotalCores': 0}

    def fit(flavor, registered, config):
        cloud.registered_limits = registered
        words = []
        if config:
            (path := tmp_path / 'nova.conf').write_text(config)
            words = ['--scheduler-config', path]
        return openstack('flavor fit --project other --need 1', flavor, *words)

    return fit


@pytest.mark.parametrize(
    ('flavor', 'registered', 'config', 'fits', 'code'),
    [
        ('shared', NOT_CORES, UNIFIED, 5, 4),
        ('shared', NOT_CORES, UNIFIED + CORES, 0, 3),
        ('shared', NOT_CORES, IGNORE, 0, 3),
        ('shared', NOT_CORES, IGNORE + CORES, 5, 4),
        ('shared', NOT_CORES, None, 5, 4),
        ('shared', NOT_CORES, DATABASE, 0, 3),
        ('shared', EVERY, IGNORE + CORES, 0, 3),
        ('shared', EVERY, None, 0, 3),
        ('shared', [], None, 0, 3),
        ('pinned', EVERY, UNIFIED, 5, 4),
        ('pinned', EVERY, None, 5, 4),
        ('pinned', [], None, 0, 3),
    ],
)
def test_a_limit_of_0_cores(fit, flavor, registered, config, fits, code):
    result = fit(flavor, registered, config)
    assert (result.column('Fits'), result.code) == ([fits], code)
    assert code == 3 or 'unified limits' in result.json[0]['Not Checked']


def test_nova_30_has_no_strategy(cloud, fit):
    cloud.versions = ('2.1', '2.96')
    (row,) = fit('shared', NOT_CORES, IGNORE + CORES).json
    assert pick(row, 'Fits', 'Limited By') == (0, 'quota cores')


@pytest.mark.parametrize(
    ('is_unified', 'used', 'new', 'refused_by'),
    [
        (False, (5, 8, 4096), (4, 1024), None),
        (False, (5, 8, 4096), (5, 1024), 'cores'),
        (False, (5, 8, 9000), (3, 1024), 'ram'),
        (False, (5, 11, 9000), (1, 1024), None),
        (True, (4, 8, 4096), (2, 2048), None),
        (True, (4, 8, 4096), (3, 1024), 'cores'),
        (True, (5, 2, 1024), (1, 512), 'instances'),
    ],
)
def test_a_resize(is_unified, used, new, refused_by):
    """From 2 cores and 1024 MiB, with limits of 5, 10 and 8192."""
    figures = zip(
        ('instances', 'cores', 'ram'), (5, 10, 8192), used, strict=True
    )
    snapshot = snapshots.snapshot(
        [],
        quotas={'p': tuple(Quota(*each, is_unified) for each in figures)},
        scheduler_config=SchedulerConfig(has_unified_limits=is_unified),
    )
    old = ServerFlavor('old', 2, 1024, 1, extra_specs={})
    spec = RequestSpec(
        ServerFlavor('new', *new, 1, extra_specs={}), project_id='p'
    )

    found = quota.resize_refusal(spec, old, snapshot)

    assert (found and found.quota.name) == refused_by
