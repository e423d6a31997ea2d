"""Where a host keeps guests' disks. The mounts are as Linux writes them."""

import msgspec
import pytest

from osc_virtcheck.model.base import Failure, NotCollected
from osc_virtcheck.model.deployment import Mount
from tests.unit.probe.tree import NOVA_PID

FSID = '0b7c1a52-9d1e-4c4e-8f55-3f6a2a9c7d10'
RBD = '[libvirt]\nimages_type = rbd\n'
CEPH_CONF = f'[global]\n# fsid = {"1" + FSID[1:]}\n\tfsid = {FSID.upper()}\n'
INSTANCES = '/var/lib/nova/instances'


def mount(tree, line):
    with open(tree.path / f'proc/{NOVA_PID}/mountinfo', 'a') as table:
        print(line, file=table)


@pytest.fixture
def host(tree):
    tree.deploy().write(f'{INSTANCES}/locks')
    return tree


class TestCeph:
    def test_the_defaults(self, tree):
        tree.deploy(config=RBD).write('/etc/ceph/ceph.conf', CEPH_CONF)
        probe = tree.probe()
        assert probe.config.images_rbd_pool.value == 'rbd'
        assert probe.deployment.ceph_fsid == FSID

    def test_a_named_file_in_a_container(self, tree):
        options = 'images_rbd_pool = vms\nimages_rbd_ceph_conf = /etc/b.conf'
        tree.deploy('kolla-docker', RBD + options)
        tree.write('/etc/b.conf', f'[global]\nfsid = {"2" + FSID[1:]}')
        tree.write('/container/etc/b.conf', f'{CEPH_CONF}key = the-secret')

        probe = tree.probe()

        assert probe.config.images_rbd_pool.value == 'vms'
        assert probe.deployment.ceph_fsid == FSID
        assert b'the-secret' not in msgspec.json.encode(probe)

    @pytest.mark.parametrize(
        ('config', 'text', 'kind'),
        [
            ('', CEPH_CONF, NotCollected),
            (RBD, '[global]\nmon_host = mon', NotCollected),
            (RBD + 'images_rbd_ceph_conf = $other', CEPH_CONF, NotCollected),
            (RBD + 'images_rbd_ceph_conf = /gone', CEPH_CONF, Failure),
        ],
        ids=['not-rbd', 'no-fsid', 'reference', 'missing'],
    )
    def test_unknown(self, tree, config, text, kind):
        tree.deploy(config=config).write('/etc/ceph/ceph.conf', text)
        assert type(tree.probe().deployment.ceph_fsid) is kind


class TestMount:
    @pytest.mark.parametrize(
        ('line', 'source'),
        [
            (f'/ {INSTANCES} rw - xfs /dev/sdb rw', None),
            (f'/ {INSTANCES} rw shared:5 - nfs4 NAS:/a/ rw', 'nas:/a'),
            ('/ /var/lib/nova rw - nfs nas:/ rw', 'nas:/instances'),
            (rf'/ {INSTANCES} rw - nfs [fd::1]:/a\040b rw', '[fd::1]:/a b'),
            (f'/a {INSTANCES} rw - fuse.glusterfs g:vol rw', 'g:/vol/a'),
            (f'/ {INSTANCES} rw - cifs //me:pw@nas/a rw', 'nas:/a'),
            (
                f'/ {INSTANCES} rw - ceph n:1,m:1:/a name=me,mds_namespace=fs',
                'm:1,n:1,fs:/a',
            ),
            (f'/ {INSTANCES} rw - ceph me@{FSID}.fs=/a rw', f'{FSID}.fs:/a'),
            (f'/ {INSTANCES} rw - lustre m@tcp:/fs rw', 'lustre:m@tcp:/fs'),
        ],
    )
    def test_source(self, host, line, source):
        mount(host, f'3 1 0:50 {line}')
        found = host.probe().deployment.instances_mount
        assert found == Mount(line.split()[-3], source)

    @pytest.mark.parametrize(
        'what',
        ['fuse.ceph-fuse ceph-fuse', 'nfs localhost:/a', 'gfs2 /dev/sdb'],
    )
    def test_it_does_not_show_who_shares_it(self, host, what):
        mount(host, f'3 1 0:50 / {INSTANCES} rw - {what} rw')
        found = host.probe().deployment.instances_mount
        assert isinstance(found, NotCollected)

    def test_a_shared_block_device(self, host):
        mount(host, '3 1 253:2 / /var/lib/nova rw - gfs2 /dev/mapper/a rw')
        for link, target in {
            'sys/dev/block/253:2': '../../devices/virtual/block/dm-2',
            'dev/disk/by-uuid/0000': '../../dm-1',
            f'dev/disk/by-uuid/{FSID}': '../../dm-2',
        }.items():
            (host.path / link).parent.mkdir(parents=True, exist_ok=True)
            (host.path / link).symlink_to(target)
        found = host.probe().deployment.instances_mount
        assert found == Mount('gfs2', f'UUID={FSID}:/instances')

    def test_a_later_mount_hides_it(self, host):
        mount(host, f'3 1 0:50 / {INSTANCES} rw - nfs nas:/a rw')
        mount(host, '4 1 8:16 / /var/lib/nova rw - xfs /dev/sdb rw')
        assert host.probe().deployment.instances_mount == Mount('xfs', None)

    def test_a_link_in_a_container(self, tree):
        tree.deploy('kolla-docker', 'instances_path = $state_path/guests')
        tree.write('/container/mnt/cmp-1/locks')
        (tree.path / 'container/var/lib/nova/guests').symlink_to('/mnt/cmp-1')
        mount(tree, '9 7 0:50 / /mnt rw - nfs4 nas:/a rw')
        found = tree.probe().deployment.instances_mount
        assert found == Mount('nfs4', 'nas:/a/cmp-1')

    def test_the_hosts_files_do_not_stand_in_for_a_container(self, tree):
        tree.deploy('kolla-docker', RBD).stop()
        tree.write(f'{INSTANCES}/locks')
        tree.write('/etc/ceph/ceph.conf', CEPH_CONF)
        found = tree.probe().deployment
        assert isinstance(found.instances_mount, Failure)
        assert isinstance(found.ceph_fsid, Failure)
