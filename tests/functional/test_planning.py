"""Waves and what-ifs, carried out on real hosts. Placement is the oracle."""

import collections

import pytest

from tests.functional.test_drain import run_shell
from tests.functional.zone import HOSTS, IN_ZONE, ZONE, zone

pytestmark = [pytest.mark.lab, pytest.mark.slow]

__all__ = ['zone']


def test_each_host_is_empty_in_its_wave(zone, boot, openstack):
    for host in HOSTS:
        boot(f'on-{host}', availability_zone=f'{ZONE}:{host}')
    line = f'hypervisor drain waves {IN_ZONE} --check'
    hosts, moves = openstack(line), openstack(line, '--moves', '--long')
    assert (hosts.code, sorted(hosts.column('Wave'))) == (0, [1, 1, 2])

    for wave in (1, 2):
        run_shell(
            '\n'.join(m['Command'] for m in moves.json if m['Wave'] == wave)
        )
        for row in hosts.json:
            if row['Wave'] == wave:
                zone.wait_until_empty(row['Host'])


def test_each_what_if_comes_true(
    zone, boot, admin, openstack, placement, undo, small_flavor
):
    def predicted(change):
        result = openstack(
            f'hypervisor capacity {IN_ZONE} --long --what-if', change
        )
        assert result.code == 0, result.err
        return {
            (r['Host'], r['Resource Class']): (r['Capacity'], r['Used'])
            for r in result.json
        }

    def drain_and_remove(host):
        plan = openstack(
            'hypervisor drain plan -c Command', host, output='value'
        )
        assert plan.out.strip()
        run_shell(plan.out)
        zone.wait_until_empty(host)
        zone.remove(host)

    expected = predicted('add-hosts=compute-p1:1')
    zone.add('compute-p1-copy-1')
    assert zone.figures() == expected

    expected = predicted(f'boot={small_flavor.name}:4')
    counts = collections.Counter(
        {
            h: used
            for (h, name), (_, used) in expected.items()
            if name == 'VCPU'
        }
    )
    for host in counts.elements():
        boot(f'on-{host}', availability_zone=f'{ZONE}:{host}')
    assert zone.figures() == expected

    expected = predicted('remove-host=compute-p2')
    drain_and_remove('compute-p2')
    assert zone.figures() == expected

    rack = admin.compute.create_aggregate(name='planned-rack')
    undo.callback(admin.compute.delete_aggregate, rack)
    admin.compute.add_host_to_aggregate(rack, 'compute-p3')
    zone.hosts['compute-p3'].callback(
        admin.compute.remove_host_from_aggregate, rack, 'compute-p3'
    )
    expected = predicted('remove-aggregate=planned-rack')
    drain_and_remove('compute-p3')
    assert zone.figures() == expected

    expected = predicted('ratio=MEMORY_MB:1.3')
    for host in zone.hosts:
        stock = zone.get(host, 'inventories')
        stock['MEMORY_MB']['allocation_ratio'] = 1.3
        placement.put(zone.path(host).rpartition('/')[2], 'inventories', stock)
    assert zone.figures() == expected
