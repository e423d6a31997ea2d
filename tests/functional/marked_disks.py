"""Guests with a mark on the root disk, on each kind of storage."""

import dataclasses
import itertools
import json
import subprocess
from xml.etree import ElementTree

from tests.functional.moving import side_by_side
from tests.functional.waiting import wait_until

# The lab's commands that add the hosts of each kind of storage.
HOSTS = {
    'rbd': [
        ('ceph-host', 'compute-disk-rbd1', 'disks'),
        ('ceph-host', 'compute-disk-rbd2', 'disks'),
    ],
    'other-pool': [('ceph-host', 'compute-disk-other', 'other-disks')],
    'qcow2': [
        ('add-host', 'compute-disk-qcow1'),
        ('add-host', 'compute-disk-qcow2'),
    ],
}
# Far beyond the end of the image, so that a fresh disk has zeros there.
MARK = '-P 0xab 512M 64k'


@dataclasses.dataclass(frozen=True)
class Guest:
    id: str
    name: str
    is_running: bool
    is_on_volume: bool


class MarkedDisks:
    """Adds each host and guest when a test first needs it.

    Each kind of storage has a running and a stopped guest from an image.
    One such pair on volumes serves all kinds.
    """

    def __init__(self, site):
        self.site = site
        self._image = site.add_blank_image('virtcheck-disks')
        # Large enough to show in figures that are rounded to GiB.
        self._flavor = site.add_flavor('virtcheck-disks', disk=5)
        self.options = {
            'image_id': self._image.id,
            'flavor_id': self._flavor.id,
        }
        self._guests = {}
        self._homes = {kind: hosts[0][1] for kind, hosts in HOSTS.items()}

    def provide(self, *hosts):
        commands = itertools.chain(*HOSTS.values())
        missing = set(hosts) - set(self.site.hosts)
        self.site.add_hosts(*(c for c in commands if c[1] in missing))

    def home(self, kind):
        """The host on which the guests of this kind of storage are now."""
        if kind in self._guests:
            return self.site.host_of(self._guests[kind][0])
        return self._homes[kind]

    def spare(self, kind):
        return next(c[1] for c in HOSTS[kind] if c[1] != self.home(kind))

    def guests_at_home(self, kind):
        """Return a running and a stopped guest from an image, then the same
        from a volume."""
        host = self.home(kind)

        def bring(group):
            if group not in self._guests:
                self._guests[group] = side_by_side(
                    lambda running: self.boot(group, host, running),
                    (True, False),
                )
            side_by_side(lambda g: self._move(g, host), self._guests[group])
            return self._guests[group]

        return list(itertools.chain(*side_by_side(bring, (kind, 'volume'))))

    def boot_ballast(self, host):
        self.site.boot('ballast', host, **self.options)

    def boot(self, group, host, is_running):
        options = {'image_id': self._image.id}
        if group == 'volume':
            root_disk = {
                'uuid': self._image.id,
                'source_type': 'image',
                'destination_type': 'volume',
                'volume_size': 1,
                'boot_index': 0,
                'delete_on_termination': True,
            }
            options = {'image_id': '', 'block_device_mapping': [root_disk]}
        name = f'{group}-{"running" if is_running else "stopped"}'
        server = self.site.boot(
            name, host, flavor_id=self._flavor.id, **options
        )
        guest = Guest(server.id, name, is_running, group == 'volume')
        self._mark(guest)
        if not is_running:
            self.site.stop(guest)
        return guest

    def _move(self, guest, host):
        site, compute = self.site, self.site.admin.compute
        if site.host_of(guest) == host:
            return
        if guest.is_running:
            compute.live_migrate_server(
                guest.id, host=host, block_migration='auto'
            )
        else:
            compute.migrate_server(guest.id, host=host)
            site.await_status(guest, 'VERIFY_RESIZE')
            compute.confirm_server_resize(guest.id)
        wait_until(lambda: site.host_of(guest) == host, f'{guest} to move')
        site.await_status(guest, 'ACTIVE', 'SHUTOFF')

    def keeps_its_mark(self, guest):
        """Have Nova start the guest anew, and read the disk that it got."""
        self.site.await_status(guest, 'ACTIVE', 'SHUTOFF')
        self.site.hard_reboot(guest)
        found = self.has_mark(guest)
        if not guest.is_running:
            self.site.stop(guest)
        return found

    def _root_disk(self, guest):
        """Return the lab's words to act on its host, and the disk's XML."""
        on_host = 'on', self.site.host_of(guest)
        xml = self.site.lab.run(*on_host, 'virsh', 'dumpxml', guest.id)
        return on_host, ElementTree.fromstring(xml).find('devices/disk')

    def _mark(self, guest):
        assert not self.has_mark(guest)
        self.write(guest, MARK)
        assert self.has_mark(guest)

    def write(self, guest, pattern):
        """Write through the guest's own QEMU, as the guest would."""
        on_host, disk = self._root_disk(guest)
        alias = disk.find('alias').get('name')
        device = f'/machine/peripheral/{alias}/virtio-backend'
        for command in (f'write {pattern}', 'flush'):
            self.site.lab.run(
                *(*on_host, 'virsh', 'qemu-monitor-command', guest.id),
                *('--hmp', f'qemu-io -d {device} "{command}"'),
            )

    def has_mark(self, guest):
        on_host, disk = self._root_disk(guest)
        source = disk.find('source').attrib
        try:
            self.site.lab.run(
                *(*on_host, 'qemu-io', '--read-only', '--force-share'),
                *('-f', disk.find('driver').get('type'), '-c', f'read {MARK}'),
                source.get('file') or f'rbd:{source["name"]}',
            )
        except subprocess.CalledProcessError as error:
            assert 'Pattern verification failed' in error.stdout
            return False
        return True

    def await_reports(self):
        """Wait until each host has reported its storage as it is now."""
        lab = self.site.lab

        def are_current():
            rows = lab.sql(
                'select host, local_gb_used, disk_available_least '
                'from nova_cell1.compute_nodes '
                "where host like 'compute-disk-%' and not deleted"
            )
            figures = {h: (int(used), int(left)) for h, used, left in rows}
            # These hosts share a file system, and their disks are near empty.
            free = [sum(figures.get(c[1], ())) for c in HOSTS['qcow2']]
            pools = json.loads(lab.run('ceph', 'df', '-f', 'json'))['pools']
            room = {p['name']: p['stats']['max_avail'] >> 30 for p in pools}
            return (not all(free) or max(free) - min(free) <= 1) and all(
                figures[host][1] == room[pool]
                for _, host, pool in HOSTS['rbd'] + HOSTS['other-pool']
                if host in figures
            )

        wait_until(are_current, 'the hosts to report their disks')
