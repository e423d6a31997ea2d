"""The rule pins-overlap, on domains as Nova writes them."""

import pytest
from msgspec.structs import replace

from osc_virtcheck.model.base import NOT_ASKED
from osc_virtcheck.model.libvirt import NumaNode
from tests.unit.audit import hosts
from tests.unit.probe import documents

SETS = '[compute]\ncpu_dedicated_set = 2-7\ncpu_shared_set = 0\n'
NODE = NumaNode(
    0, 1 << 20, ((4, 1 << 18),), tuple(frozenset({n}) for n in range(8))
)


def guest(*cpusets, emulator=None, **more):
    pins = ''.join(
        f"<vcpupin vcpu='{vcpu}' cpuset='{cpuset}'/>"
        for vcpu, cpuset in enumerate(cpusets)
    )
    emulator = ','.join(map(str, cpusets)) if emulator is None else emulator
    extra = f"""
      <cputune>{pins}<emulatorpin cpuset='{emulator}'/></cputune>
      <numatune><memnode cellid='0' mode='strict' nodeset='0'/></numatune>
      <cpu><numa>
        <cell id='0' cpus='0-{len(cpusets) - 1}' memory='1024' unit='KiB'/>
      </numa></cpu>"""
    return {'extra': extra, **more}


def findings(fleet, guests, config=SETS, nodes=(NODE,)):
    tree = fleet.add().deploy(config=config)
    for number, each in enumerate(guests, 1):
        tree.add_domain(number, **each)
    probe = tree.probe()
    capabilities = replace(probe.capabilities, numa_nodes=nodes)
    libvirt = replace(probe.libvirt, capabilities=capabilities)
    return hosts.findings(replace(probe, libvirt=libvirt), (), 'pins-overlap')


def test_one_finding_has_both_guests_and_the_cpus(fleet):
    (found,) = findings(fleet, [guest(2, 3), guest(4, 5), guest(3, 2, 6)])
    assert found.severity.value == 'fail'
    assert found.text == (
        f'instance-00000001 ({documents.domain_uuid(1)}) and '
        f'instance-00000003 ({documents.domain_uuid(3)}) are both pinned to '
        'CPU 2-3.'
    )


CASES = {
    'apart': ([guest(2, 3), guest(4)], ['pass']),
    'three': ([guest(2)] * 3, ['fail'] * 3),
    'stopped': ([guest(2), guest(2, active=False)], ['warn']),
    'isolated-emulator': ([guest(2, emulator=3), guest(3)], ['fail']),
    'shared-emulator': (
        [guest(2, emulator=0), guest(3, emulator=0)],
        ['pass'],
    ),
    'floating-over-one-cpu': ([guest(0, 0), guest(0)], ['pass']),
    'floating-over-many': ([guest('0-1'), guest('0-1')], ['pass']),
    'in-neither-set': ([guest(1), guest(1)], ['unknown']),
    'alone-in-neither-set': ([guest(1), guest(2)], ['pass']),
    'not-novas': ([guest(2), guest(2, nova_name=None)], ['pass']),
    'unreadable': ([guest(2), guest('x')], ['unknown']),
}


@pytest.mark.parametrize(('guests', 'expected'), CASES.values(), ids=CASES)
def test_severity(fleet, guests, expected):
    assert [f.severity.value for f in findings(fleet, guests)] == expected


def test_without_cpu_sets(fleet):
    (found,) = findings(fleet, [guest(1), guest(1)], config='')
    assert found.severity.value == 'fail'


def test_an_older_file_has_no_pins(fleet):
    (found,) = findings(fleet, [{}, {}], nodes=NOT_ASKED)
    assert found.severity.value == 'unknown'
