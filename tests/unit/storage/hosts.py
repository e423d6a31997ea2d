"""Hosts with certain disk figures, given as ``size/used/available`` in GiB."""

from tests.unit.fake_cloud import stock
from tests.unit.probe.tree import NOVA_PID

FSID = '0b7c1a52-9d1e-4c4e-8f55-3f6a2a9c7d10'
INSTANCES = '/var/lib/nova/instances'
NULL = (None, None, None, None)


def fields(figures):
    size, used, available = map(int, figures.split('/'))
    return {
        'resources': {
            'VCPU': stock(64),
            'MEMORY_MB': stock(65536),
            'DISK_GB': stock(size, used),
        },
        'disk_available_least': available,
    }


def add_hosts(cloud, **hosts):
    return [cloud.add_host(n, **fields(each)) for n, each in hosts.items()]


def add_rbd(site, name, figures, pool='vms', fsid=FSID):
    config = f'[libvirt]\nimages_type = rbd\nimages_rbd_pool = {pool}\n'
    tree = site.add(name, config=config, **fields(figures))
    line = f'fsid = {fsid}' if fsid else ''
    tree.write('/etc/ceph/ceph.conf', f'[global]\n{line}\n')
    return tree


def add_files(site, name, figures, mount='xfs /dev/sdb', kind='qcow2'):
    config = f'[libvirt]\nimages_type = {kind}\n'
    tree = site.add(name, config=config, **fields(figures))
    tree.write(f'{INSTANCES}/locks')
    with open(tree.path / f'proc/{NOVA_PID}/mountinfo', 'a') as table:
        print(f'3 1 0:50 / {INSTANCES} rw - {mount} rw', file=table)
    return tree


def pools(result):
    """Return each host's pool and how it is known, from ``capacity``."""
    return {
        row['Host']: (row['Pool'], row['Pool Certainty'])
        for row in result.json
        if row['Resource Class'] == 'DISK_GB'
    }
