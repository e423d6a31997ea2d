import pytest
import requests

from tests.result import pick
from tests.unit.fake_cloud import BROKEN_TRAITS, stock

FIGURES = ('Capacity', 'Used', 'Free')


def machine(**resources):
    return {'MEMORY_MB': stock(4096), **resources}


@pytest.mark.parametrize(
    'truncated', [False, True], ids=['bulk', 'one-by-one']
)
@pytest.mark.parametrize(
    ('name', 'inventory', 'expected'),
    [
        ('VCPU', stock(64, 210, ratio=4.5), (288, 78, 72.9)),
        ('VCPU', stock(64, 210, reserved=4, ratio=4.5), (270, 60, 77.8)),
        (
            'MEMORY_MB',
            stock(515794, 262144, ratio=0.9),
            (464214, 202070, 56.5),
        ),
        ('VCPU', stock(224, 222, ratio=2.0), (448, 226, 49.6)),
        ('PCPU', stock(48, 30), (48, 18, 62.5)),
        ('VCPU', stock(100, ratio=1.15), (114, 114, 0.0)),
        ('VCPU', stock(4, 6), (4, -2, 150.0)),
        ('VCPU', stock(4, 1, reserved=4), (0, -1, None)),
    ],
    ids=[
        'ratio',
        'reserved-cpus',
        'memory-below-one',
        'overcommit-is-no-alarm',
        'pinned-only',
        'binary-float',
        'over-capacity',
        'all-reserved',
    ],
)
def test_arithmetic(cloud, openstack, truncated, name, inventory, expected):
    cloud.max_candidates = 0 if truncated else None
    cloud.add_host('cmp', resources=machine(**{name: inventory}))
    rows = openstack('hypervisor capacity').by('Resource Class')
    assert set(rows) == {'MEMORY_MB', name}
    assert pick(rows[name], 'Capacity', 'Free', 'Used Percent') == expected
    assert ('over capacity' in rows[name]['Note']) == (expected[1] < 0)


def test_an_empty_resource_class_is_bad_usage(openstack):
    result = openstack('hypervisor capacity --facts demo --resource-class', '')
    assert result.code == 2
    assert 'the value is empty' in result.err


def test_only_2_88_and_later(cloud, openstack):
    cloud.versions = ('2.88', '2.103')
    cloud.add_host('cmp', resources=machine(VCPU=stock(32, 10, ratio=4.0)))
    row = openstack('hypervisor capacity').by('Resource Class')['VCPU']
    assert pick(row, *FIGURES) == (128, 10, 118)
    shown = openstack('hypervisor accel show cmp').json
    assert pick(shown, 'architecture', 'host_cpu', 'accelerator') == (
        None,
        None,
        'kvm',
    )


@pytest.mark.parametrize('by', ['host', 'total'])
def test_children_add_to_their_host(cloud, openstack, by):
    host = cloud.add_host('cmp')
    for card in range(4):
        cloud.add_provider(
            f'gpu{card}', {'CUSTOM_PCI_10DE_20B0': stock(1)}, parent=host
        )
    result = openstack(
        f'hypervisor capacity --by {by} --resource-class custom_pci_10de_20b0'
    )
    (row,) = result.json
    assert (row['Free'], row.get('Hosts', 1), result.err) == (4, 1, '')


def test_children_with_different_ratios_have_no_one_ratio(cloud, openstack):
    host = cloud.add_host('cmp')
    cloud.add_provider('a', {'VGPU': stock(4, ratio=2.0)}, parent=host)
    cloud.add_provider('b', {'VGPU': stock(4)}, parent=host)
    row = openstack('hypervisor capacity').by('Resource Class')['VGPU']
    assert pick(row, 'Total', 'Ratio', 'Capacity') == (8, None, 12)


def test_bare_metal(cloud, openstack):
    free = cloud.add_bare_metal()
    in_use = cloud.add_bare_metal(used=1, reserved=1)
    held = cloud.add_bare_metal(reserved=1)
    rows = openstack('hypervisor capacity').by('Hypervisor Hostname')
    assert {key: pick(row, *FIGURES, 'Note') for key, row in rows.items()} == {
        free: (1, 0, 1, ''),
        in_use: (0, 1, 0, 'in use'),
        held: (0, 0, 0, 'unavailable'),
    }
    (total,) = openstack('hypervisor capacity --by total').json
    assert pick(total, *FIGURES, 'Used Percent') == (1, 1, 1, 50.0)


def test_groups_count_only_hosts_in_service(cloud, openstack):
    cloud.add_host('roomy', resources=machine(VCPU=stock(8, 2)))
    cloud.add_host('over', BROKEN_TRAITS, resources=machine(VCPU=stock(8, 11)))
    cloud.add_host('down', state='down')
    cloud.add_host('disabled', status='disabled')
    cloud.add_host('pinned', resources=machine(PCPU=stock(8)))
    row = openstack('hypervisor capacity --by total').by('Resource Class')[
        'VCPU'
    ]
    assert pick(row, 'Hosts', 'Excluded', *FIGURES) == (2, 2, 16, 13, 6)
    assert row['Note'] == '1 over capacity; 1 with KVM broken'
    rows = openstack('hypervisor capacity --resource-class VCPU').json
    assert [row['Note'] for row in rows] == [
        'disabled',
        'down',
        'KVM broken; over capacity',
        '',
    ]


@pytest.mark.parametrize(
    ('options', 'column', 'expected'),
    [
        ('--by zone', 'Zone', {'az1': 16, 'nova': 8}),
        ('--by aggregate', 'Aggregate', {'first': 16, 'gpu': 8, None: 8}),
        ('--by aggregate --aggregate gpu', 'Aggregate', {'gpu': 8}),
    ],
)
def test_groupings(cloud, openstack, options, column, expected):
    for name in 'abc':
        cloud.add_host(name)
    cloud.add_aggregate('first', 'ab', availability_zone='az1')
    cloud.add_aggregate('gpu', 'b')
    rows = openstack(
        f'hypervisor capacity --resource-class VCPU {options}'
    ).by(column)
    assert {name: row['Capacity'] for name, row in rows.items()} == expected


def test_strays_are_named_and_are_no_failure(cloud, openstack):
    cloud.add_host('cmp')
    cloud.add_provider('retired', machine())
    del cloud.providers[cloud.add_host('new')]
    cloud.add_bare_metal(enrolled=False)
    result = openstack('hypervisor capacity')
    assert (set(result.column('Hypervisor Hostname')), result.code) == (
        {'cmp.test'},
        0,
    )
    (line,) = result.lines
    assert '1 provider with no hypervisor (retired)' in line
    assert '2 hypervisors with no provider' in line


def test_a_class_that_no_host_has(cloud, openstack):
    cloud.add_host('cmp')
    result = openstack('hypervisor capacity --resource-class VGPU')
    assert (result.json, result.lines) == ([], ['VGPU: on no selected host'])
    assert result.code == 0


def test_a_mistyped_class(cloud, openstack):
    cloud.add_host('cmp')
    line = 'hypervisor capacity --resource-class VCPU --resource-class MEMORY'
    assert openstack(line).error() == (
        "No resource class is named 'MEMORY'; did you mean MEMORY_MB?"
    )
    assert openstack('hypervisor capacity --resource-class RAM').error() == (
        "No resource class is named 'RAM'; "
        'did you mean VCPU, MEMORY_MB or DISK_GB?'
    )
    cloud.fail('resource_classes', 403)
    assert openstack(line).code == 4


def test_without_placement_only_totals_remain(cloud, openstack):
    cloud.catalog.remove('placement')
    cloud.add_host('cmp')
    result = openstack('hypervisor capacity')
    assert result.column('Total') == [8, 16384, 100]
    assert {pick(row, *FIGURES) for row in result.json} == {(None,) * 3}
    assert result.code == 4
    (line,) = result.lines
    assert 'Placement is not in the service catalog' in line

    total = openstack('hypervisor capacity --by total')
    assert {pick(row, 'Hosts', *FIGURES) for row in total.json} == {
        (1, None, None, None)
    }


@pytest.mark.parametrize(
    'fault', [503, {'exc': requests.ConnectionError}], ids=str
)
def test_placement_is_stopped(cloud, openstack, fault):
    cloud.add_host('cmp')
    cloud.fail('placement', fault)
    result = openstack('hypervisor capacity')
    assert (result.code, len(result.lines)) == (4, 1)
    assert 'Placement cannot be reached' in result.err


@pytest.mark.parametrize('by', ['host', 'total'])
def test_without_placement_or_totals_there_is_still_a_row(
    cloud, openstack, by
):
    cloud.catalog.remove('placement')
    cloud.versions = ('2.88', '2.103')
    cloud.add_host('cmp')
    result = openstack(f'hypervisor capacity --by {by}')
    assert (result.column('Capacity'), result.code) == ([None], 4)


def test_one_bad_host_costs_only_its_own_rows(cloud, openstack):
    cloud.max_candidates = 0
    cloud.add_host('good')
    cloud.fail(f'{cloud.add_host("bad")}/usages', 500)
    result = openstack('hypervisor capacity --resource-class VCPU')
    assert (result.column('Free'), result.code) == ([None, 8], 4)
    assert result.lines == [
        'bad.test: Placement answered 500 Internal Server Error; check the '
        'service and try again'
    ]
    (total,) = openstack(
        'hypervisor capacity --resource-class VCPU --by total'
    ).json
    assert pick(total, 'Hosts', 'Excluded', 'Free', 'Note') == (
        1,
        1,
        8,
        '1 host not read',
    )
