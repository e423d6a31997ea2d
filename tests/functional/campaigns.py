"""A zone of real hosts to patch, with libvirt and the disks as the oracle."""

import os
import shlex
import subprocess

from tests.functional.marked_disks import MarkedDisks
from tests.functional.moving import side_by_side
from tests.result import Result
from tools import environment

ZONE = 'runs'
_HOST_COMMAND = """
set -e
host=$VIRTCHECK_HOST
{lab} on "$host" virsh list --all --uuid >>{dir}/domains
echo "$host" >>{dir}/handed
{before}
until dpkg --compare-versions "$({lab} upgrade-qemu "$host")" ge {fixed}
do :; done
{after}
"""


class Zone:
    """Its guests have a mark on the disk."""

    def __init__(self, site):
        self.site, self.compute = site, site.admin.compute
        self.disks = MarkedDisks(site)
        self.guests = {}

    def add_hosts(self, *commands):
        self.site.add_hosts(*commands)
        self.site.add_aggregate(ZONE, self.site.hosts, availability_zone=ZONE)

    def boot(self, host, *statuses, group='run'):
        def boot_one(status):
            guest = self.disks.boot(group, host, status != 'SHUTOFF')
            if status == 'PAUSED':
                self.compute.pause_server(guest.id)
                self.site.await_status(guest, status)
            self.guests[guest] = status
            return guest

        return side_by_side(boot_one, statuses)

    def disabled(self):
        return {
            service.host: service.disabled_reason
            for service in self.compute.services(binary='nova-compute')
            if service.host in self.site.hosts and service.status != 'enabled'
        }

    def next_qemu(self):
        """Return a version that no host has yet."""
        query = 'dpkg-query', '--show', '-f', '${Version}', 'qemu-system-x86'
        versions = [
            self.site.lab.run('on', h, *query) for h in self.site.hosts
        ]
        base = versions[0].partition('+lab')[0]
        counts = (int(v.partition('+lab')[2] or 0) for v in versions)
        return f'{base}+lab{max(counts) + 1}'

    def assert_guests_are_well(self):
        for guest, status in self.guests.items():
            server = self.compute.get_server(guest.id)
            assert (server.status, server.task_state) == (status, None)
            hosts = [
                host
                for host in self.site.hosts
                if guest.id in self.site.running_domains(host)
            ]
            assert hosts == [server.compute_host] * (status != 'SHUTOFF')
            assert self.disks.has_mark(guest)


class Campaign:
    """One ``patch run`` for a new QEMU, to be typed any number of times."""

    def __init__(self, zone, directory, hosts=()):
        self.zone, self.dir = zone, directory
        self.hosts = hosts or zone.site.hosts
        self.fixed = zone.next_qemu()
        self.options = [
            *('--availability-zone', ZONE, '--fixed-qemu', self.fixed),
            *('--probe', 'ssh', '--ssh-config', zone.site.lab.ssh_config),
        ]
        for name in ('domains', 'handed'):
            (directory / name).touch()

    @property
    def handed(self):
        return (self.dir / 'handed').read_text().split()

    def start(self, *words, before='', after='', env=None, prefix=()):
        command = _HOST_COMMAND.format(
            lab=shlex.quote(environment.LAB_SCRIPT),
            dir=shlex.quote(str(self.dir)),
            fixed=self.fixed,
            before=before,
            after=after,
        )
        argv = [environment.OPENSTACK, 'hypervisor', 'patch', 'run', '--yes']
        return subprocess.Popen(
            [
                *prefix,
                *argv,
                *self.hosts,
                *self.options,
                *words,
                *('--exec', command, '-f', 'json'),
            ],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            env={**os.environ, **(env or {})},
        )

    def end(self, process):
        out, err = process.communicate(timeout=1500)
        print(err, out)
        assert 'Traceback' not in err
        assert (self.dir / 'domains').read_text().split() == []
        return Result(process.returncode, out, err)

    def run(self, *words, **more):
        return self.end(self.start(*words, **more))

    def assert_finished(self, result):
        assert result.code == 0
        assert set(result.column('Result')) == {'patched'}
        assert set(self.handed) == set(self.hosts)
        assert self.zone.disabled() == {}
        self.zone.assert_guests_are_well()
