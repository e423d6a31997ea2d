"""A setting is understood or refused, and never silently ignored."""

import pytest

from tests.unit.fake_cloud import stock

SPELLINGS = pytest.mark.parametrize(
    ('text', 'disk'),
    [
        *((text, 100) for text in ('1', 't', ' ON', 'yes')),
        *((text, None) for text in ('False', 'off', '')),
    ],
)
TOTAL = 'hypervisor capacity --by total'


@pytest.fixture(autouse=True)
def _two_disks(cloud):
    for name in 'ab':
        cloud.add_host(name, resources={'DISK_GB': stock(100)})


@SPELLINGS
def test_a_boolean_in_the_environment(openstack, monkeypatch, text, disk):
    monkeypatch.setenv('VIRTCHECK_SHARED_DISK_ALL', text)
    assert openstack(TOTAL).column('Capacity') == [disk]


@SPELLINGS
def test_a_boolean_on_an_aggregate(cloud, openstack, text, disk):
    cloud.add_aggregate('ceph', 'ab', virtcheck_shared_disk=text)
    assert openstack(TOTAL).column('Capacity') == [disk]


def test_a_bad_property_is_refused(cloud, openstack):
    cloud.add_aggregate('ceph', 'ab', virtcheck_shared_disk='ture')
    line = openstack(TOTAL).error()
    assert "virtcheck_shared_disk of the aggregate ceph is 'ture'" in line
    assert openstack(TOTAL, '--no-shared-disk').code == 0


@pytest.mark.parametrize(
    ('name', 'value', 'option'),
    [
        ('SHARED_DISK_ALL', 'enabled', '--no-shared-disk'),
        ('TIMEOUT', '90s', '--timeout=9'),
        ('TIMEOUT', 'nan', '--timeout=9'),
        ('PARALLEL', '0', '--parallel=1'),
        ('IGNORE', 'nope', '--ignore=driver'),
        ('PROBE_ADDRESS', 'fqdn', None),
        ('LIBVIRT_URI', 'qemu:///system', None),
    ],
)
def test_a_bad_variable_is_named_before_any_request(
    cloud, openstack, monkeypatch, name, value, option
):
    # If the value were accepted, there would be no host to probe.
    cloud.hypervisors.clear()
    monkeypatch.setenv(f'VIRTCHECK_{name}', value)
    result = openstack('hypervisor metrics --probe libvirt', output=None)
    assert result.code == 2
    assert f'VIRTCHECK_{name}' in result.lines[-1]
    assert not cloud.requests()
    if option:
        assert openstack('hypervisor metrics', option, output=None).code == 0
