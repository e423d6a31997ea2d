"""What a real KVM host answered. ``tools/long-checks kvm`` records it.

The expected values are those that the functional test saw through libvirt.
"""

import pathlib

import msgspec
import pytest

from osc_virtcheck.model.machine import Processor
from osc_virtcheck.probe import libvirt_xml
from osc_virtcheck.probe.script.machine import parse_cpuinfo
from tests.result import pick

DATA = pathlib.Path(__file__).with_name('data') / 'kvm-host'


@pytest.fixture
def replay(openstack):
    return lambda name, line: openstack(
        line, '--max-age=0', '--facts', DATA / f'{name}.json.gz'
    )


@pytest.mark.parametrize(
    ('name', 'accelerator', 'is_usable', 'step'),
    [
        ('no-module', 'tcg', False, 'modprobe kvm_amd'),
        ('stale-guest', 'kvm', True, 'server reboot --hard'),
        ('wrong-group', 'broken', False, 'chgrp 64055 /dev/kvm'),
    ],
)
def test_the_host(replay, name, accelerator, is_usable, step):
    shown = replay(name, 'hypervisor accel show kvm-01').json

    assert pick(shown, 'accelerator', 'kvm_usable', 'certainty') == (
        accelerator,
        is_usable,
        'observed',
    )
    assert step in ' '.join(shown['next_steps'])


@pytest.mark.parametrize(
    ('name', 'expected', 'code'),
    [
        ('no-module', ('qemu', 'host-configured', 'qemu'), 3),
        ('stale-guest', ('qemu', 'stale', 'kvm'), 3),
        ('kvm-guest', ('kvm', None, 'kvm'), 0),
    ],
)
def test_its_guest(replay, name, expected, code):
    result = replay(name, 'server domain-type --long --check --host kvm-01')

    [row] = result.json
    assert pick(row, 'Domain Type', 'Cause', 'After Hard Reboot') == expected
    assert result.code == code


def test_a_pinned_guest_with_huge_pages_is_no_fault(replay):
    # The file is older than the facts that this rule reads.
    result = replay(
        'kvm-guest', 'hypervisor audit kvm-01 --ignore allocation-size'
    )

    assert set(result.column('Severity')) == {'info'}


def test_its_documents():
    def read(name):
        return (DATA / f'{name}.txt').read_text()

    domain = libvirt_xml.parse_domain(read('domain'))
    support = libvirt_xml.parse_domain_capabilities(read('domcapabilities'))
    cpu = msgspec.convert(parse_cpuinfo(read('cpuinfo')), Processor)

    assert libvirt_xml.parse_capabilities(read('capabilities')).offers_kvm
    assert (domain.type, domain.made_by_nova) == ('kvm', True)
    assert domain.huge_page_sizes_kib == {2048}
    assert support.domain_type == 'kvm'
    assert (cpu.count, cpu.extension) == (4, 'svm')
