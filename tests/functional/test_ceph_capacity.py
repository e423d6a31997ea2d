"""Capacity on a real Ceph, against what ``ceph df`` says."""

import contextlib
import json

import pytest

from tests.functional import flavors
from tests.functional.waiting import delete_server, wait_until
from tests.result import pick

pytestmark = [pytest.mark.lab, pytest.mark.slow]

GIB = 2**30
SIZE = 5
# Each pool's replicas and hosts. The first host of each gets a guest.
POOLS = {
    'once': (1, ('compute-once1', 'compute-once2')),
    'thrice': (3, ('compute-thrice1', 'compute-thrice2')),
}
LOCAL = 'compute-local1', 'compute-local2'
ON_CEPH = [host for _, hosts in POOLS.values() for host in hosts]
TOTAL = 'hypervisor capacity --by total --resource-class DISK_GB --long'


@pytest.fixture(scope='module')
def flavor(admin):
    case = flavors.case(flavors.unique(), 1, 256, SIZE, {})
    with flavors.created(admin, [case]) as (created,):
        yield created


@pytest.fixture(scope='module', autouse=True)
def _hosts(lab, admin, image, flavor):
    with contextlib.ExitStack() as undo, pytest.MonkeyPatch.context() as patch:
        patch.setenv('LAB_REPORT_SECONDS', '30')
        for pool, (replicas, hosts) in POOLS.items():
            for host in hosts:
                lab.run('ceph-host', host, pool, replicas)
                undo.callback(lab.run, 'remove-host', host)
        for host in LOCAL:
            undo.enter_context(lab.added_host(host))
        for host in (*ON_CEPH[::2], LOCAL[0]):
            server = admin.compute.create_server(
                name=f'on-{host}',
                image_id=image.id,
                flavor_id=flavor,
                networks='none',
                availability_zone=f':{host}',
            )
            undo.callback(delete_server, admin, server)
            admin.compute.wait_for_server(server, interval=1, wait=300)
        wait_until(lambda: have_reported(lab), 'the hosts to report')
        yield


def ceph_df(lab):
    """Return the cluster's raw size, and each pool's MAX AVAIL, in GiB."""
    found = json.loads(lab.run('ceph', 'df', '-f', 'json'))
    return found['stats']['total_bytes'] // GIB, {
        pool['name']: pool['stats']['max_avail'] // GIB
        for pool in found['pools']
    }


def reported(lab):
    """Return each host's size and available space, from Nova's database."""
    rows = lab.sql(
        'select host, local_gb, disk_available_least '
        'from nova_cell1.compute_nodes where not deleted '
        "and host like 'compute-%'"
    )
    return {host: (int(size), int(left)) for host, size, left in rows}


def have_reported(lab):
    size, available = ceph_df(lab)
    found = reported(lab)
    return found[LOCAL[1]][1] - found[LOCAL[0]][1] >= SIZE - 1 and all(
        found[host] == (size, available[pool])
        for pool, (_, hosts) in POOLS.items()
        for host in hosts
    )


@pytest.mark.parametrize('has_probe', [False, True], ids=['apis', 'probed'])
@pytest.mark.parametrize('pools', ['once', 'thrice', 'once thrice'])
def test_each_pool_counts_once(lab, openstack, probed, pools, has_probe):
    names = pools.split()
    hosts = [host for name in names for host in POOLS[name][1]]

    result = (probed if has_probe else openstack)(TOTAL, *hosts)

    size, available = ceph_df(lab)
    assert result.code == 0, result.err
    assert pick(result.json[0], 'Capacity', 'Writable', 'Pool Certainty') == (
        size * len(names),
        sum(available[name] for name in names),
        'observed' if has_probe else 'inferred',
    )


def test_three_replicas_are_not_two_thirds_full(lab, openstack, aggregate):
    name = aggregate(POOLS['thrice'][1]).name
    [row] = openstack(TOTAL, '--aggregate', name).json
    assert pick(row, 'Used', 'Note') == (SIZE, f'shared pool {row["Pool"]}')
    assert row['Writable'] < row['Capacity'] / 3


def test_need_heeds_what_can_be_written(lab, openstack, aggregate, flavor):
    line = f'flavor fit {flavor} --aggregate'
    name = aggregate(POOLS['thrice'][1]).name
    most = ceph_df(lab)[1]['thrice'] // SIZE
    result = openstack(line, name, '--need', most + 1)
    assert result.code == 4
    assert pick(result.json[0], 'Fits', 'Limited By') == (
        most,
        'writable disk',
    )
    assert openstack(line, name, '--need', most).code == 0


def test_equal_local_disks_with_unequal_use_add_up(lab, openstack):
    [row] = openstack(TOTAL, *LOCAL).json
    size = sum(reported(lab)[host][0] for host in LOCAL)
    assert pick(row, 'Capacity', 'Used', 'Pool') == (size, SIZE, None)


def test_two_pools_cannot_be_declared_one(openstack, aggregate):
    name = aggregate(ON_CEPH[:3]).name
    line = openstack(TOTAL, *ON_CEPH, '--shared-disk', name).error()
    assert 'the available space of compute-thrice1 differs' in line
