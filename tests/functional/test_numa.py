"""The count of claims on a host, against Nova's own code.

No service takes part. Nova boots the guests that are there already and writes
their XML, and the count sees them only through that, as it does in a probe.
"""

import collections
import json
import pathlib
import random
import subprocess

import pytest

from osc_virtcheck.model.base import Unknown
from osc_virtcheck.model.pci import PciDevice, parse_alias
from osc_virtcheck.probe import libvirt_xml
from osc_virtcheck.scheduler.numa import claims
from osc_virtcheck.scheduler.request.settings import Refused
from tests import numa_hosts
from tests.functional import numa_cases
from tools.environment import LAB_SCRIPT

pytestmark = [pytest.mark.lab, pytest.mark.read_only]


def nova_answers(cases):
    script = pathlib.Path(__file__).with_name('numa_oracle.py')
    done = subprocess.run(
        [LAB_SCRIPT, 'python', '-I', script],
        input=json.dumps(cases),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-2000:]
    return json.loads(done.stdout)


def nova_conf(options):
    lines = ['[DEFAULT]']
    for pages in options['DEFAULT']['reserved_huge_pages']:
        value = ','.join(map(':'.join, pages.items()))
        lines.append(f'reserved_huge_pages = {value}')
    lines.append(f'vcpu_pin_set = {options["DEFAULT"]["vcpu_pin_set"] or ""}')
    lines.append('[compute]')
    for name, value in options['compute'].items():
        lines.append(f'{name} = {"" if value is None else value}')
    return '\n'.join(lines)


def devices_of(case):
    specs = map(json.loads, case['options']['pci']['device_spec'])
    devices = (
        PciDevice(
            each['address'],
            each['vendor_id'],
            each['product_id'],
            each['dev_type'],
            each['numa_node'],
            each['parent_addr'],
            live_migratable={'yes': True, 'no': False}.get(
                spec.get('live_migratable')
            ),
        )
        for each, spec in zip(case['devices'], specs, strict=True)
    )
    return sorted(devices, key=lambda device: device.address)


def our_answer(case, domains):
    """Return None where the API refuses."""
    flavor = case['server']['flavor']
    settings = numa_hosts.settings(
        flavor['vcpus'],
        flavor['memory_mb'],
        flavor['extra_specs'],
        case['server']['image'],
    )
    aliases = list(map(parse_alias, case['options']['pci']['alias']))
    try:
        request = claims.build_request(settings, aliases)
    except Refused:
        return None
    if request is None:
        return claims.Claimed(case['at_most'])
    probe = numa_hosts.probe(
        libvirt_xml.parse_capabilities(case['capabilities']),
        nova_conf(case['options']),
        [as_running(text) for text in domains],
        devices_of(case),
    )
    return claims.count(
        request, probe, at_most=case['at_most'], **case['ratios']
    )


def as_running(text):
    return libvirt_xml.parse_domain(text.replace(' ', ' id="1" ', 1))


@pytest.mark.parametrize(
    ('seed', 'pairs'),
    [(1, 60), pytest.param(2, 3000, marks=pytest.mark.slow)],
)
def test_the_count_is_novas(lab, seed, pairs):
    if lab.major_version('nova') < 31:
        pytest.skip('this Nova has no live_migratable PCI devices')
    rng = random.Random(seed)
    cases = [numa_cases.case(rng) for _ in range(pairs)]

    outcomes = collections.Counter()
    wrong = []
    for case, novas in zip(cases, nova_answers(cases), strict=True):
        ours = our_answer(case, novas['domains'])
        if isinstance(ours, Unknown):
            outcomes['unknown'] += 1
        elif (ours and ours.count) != novas['count']:
            wrong.append((ours, novas, case))
        else:
            outcomes[ours.limited_by if ours else 'refused'] += 1

    print(outcomes)
    assert not wrong, f'{len(wrong)} differ, such as {wrong[0]}'
    assert outcomes['unknown'] < pairs * 0.1
    for limit in ('NUMA', 'pinning', 'huge pages', 'PCI alias'):
        assert outcomes[limit] > pairs * 0.05
