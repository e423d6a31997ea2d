"""Real hosts and guests for the tests that run a plan's commands."""

import concurrent.futures
import contextlib
import os
import pathlib
import subprocess

from tests.functional.waiting import delete_server, wait_until
from tools import environment

# Nova's default is 60, which the tests would have to wait for.
REPORT_SECONDS = 15


def side_by_side(function, items):
    with concurrent.futures.ThreadPoolExecutor(max_workers=8) as pool:
        return list(pool.map(function, items))


def run_script(script):
    """Run it as the manual says: ``| sh -e``."""
    programs = pathlib.Path(environment.OPENSTACK).parent
    return subprocess.run(
        ['sh', '-e'],
        input=script,
        capture_output=True,
        text=True,
        env={**os.environ, 'PATH': f'{programs}:{os.environ["PATH"]}'},
        timeout=600,
    )


def is_offered(row):
    """Whether a row of a plan has a command that a shell would run."""
    return not (row['Command'] or '#').startswith('#')


def ask_once_reported(openstack, *words, **options):
    """Until a host reports its new disks, --local-disk can be refused."""
    results = []

    def is_answered():
        results.append(openstack(*words, **options))
        return 'does not match the hosts' not in results[-1].err

    wait_until(is_answered, 'the hosts to report their disks')
    return results[-1]


class Site:
    """Adds to the lab, and takes it all away again when it is closed."""

    def __init__(self, admin, lab):
        self.admin, self.lab = admin, lab
        self.hosts = []
        self._servers = []
        self._undo = contextlib.ExitStack()

    def close(self):
        self.delete_servers()
        self._undo.close()
        side_by_side(lambda h: self.lab.run('remove-host', h), self.hosts)

    def delete_servers(self):
        side_by_side(lambda s: delete_server(self.admin, s), self._servers)
        self._servers.clear()

    def add_hosts(self, *commands):
        """Run the lab's commands, such as ``('add-host', NAME)``.

        Each host gets an aggregate of its own name, to be a plan's target.
        """

        def add(command):
            subprocess.run(
                [environment.LAB_SCRIPT, *command],
                env={**os.environ, 'LAB_REPORT_SECONDS': str(REPORT_SECONDS)},
                check=True,
            )
            self.hosts.append(command[1])
            self.add_aggregate(command[1], [command[1]])

        side_by_side(add, commands)

    def add_aggregate(self, name, hosts, **options):
        compute = self.admin.compute
        made = compute.create_aggregate(name=name, **options)
        self._undo.callback(compute.delete_aggregate, made)
        for host in hosts:
            compute.add_host_to_aggregate(made, host)
            self._undo.callback(self._remove_host, made, host)
        return name

    def _remove_host(self, aggregate, host):
        """Nova refuses for a moment after a zone's last server is deleted."""
        compute = self.admin.compute

        def is_removed():
            compute.remove_host_from_aggregate(aggregate, host)
            return host not in compute.get_aggregate(aggregate.id).hosts

        wait_until(is_removed, f'{host} to leave {aggregate.name}')

    def add_flavor(self, name, ram=64, disk=1, extra_specs=None):
        compute = self.admin.compute
        made = compute.create_flavor(name=name, vcpus=1, ram=ram, disk=disk)
        self._undo.callback(compute.delete_flavor, made)
        if extra_specs:
            compute.create_flavor_extra_specs(made, extra_specs)
        return made

    def add_blank_image(self, name):
        """An image that does not boot, so that its guests take no CPU."""
        made = self.admin.image.create_image(
            name,
            data=bytes(1 << 20),
            disk_format='raw',
            container_format='bare',
            visibility='public',
            allow_duplicates=True,
            meta={'os_shutdown_timeout': '0'},
        )
        self._undo.callback(self.admin.image.delete_image, made)
        return made

    def boot(self, name, host, owner=None, **options):
        """Boot on this host or, for an owner who cannot choose, on any."""
        if host:
            options['availability_zone'] = f':{host}'
        server = (owner or self.admin).compute.create_server(
            name=name, **{'networks': 'none'} | options
        )
        self._servers.append(server)
        self.await_status(server, 'ACTIVE')
        return server

    def stop(self, server):
        self.admin.compute.stop_server(server.id)
        self.await_status(server, 'SHUTOFF')

    def hard_reboot(self, server):
        self.admin.compute.reboot_server(server.id, 'HARD')
        self.await_status(server, 'ACTIVE')

    def await_status(self, server, *statuses):
        def has_it():
            now = self.admin.compute.get_server(server.id)
            assert now.status != 'ERROR', now.fault
            return now.status in statuses and not now.task_state

        wait_until(has_it, f'{server.id} to be {statuses}', seconds=300)

    def await_fault(self, server):
        """Wait for a server to end in ERROR, and return Nova's message."""

        def fault():
            return self.admin.compute.get_server(server.id).fault

        wait_until(fault, f'{server.id} to be in ERROR')
        return fault()['message']

    def host_of(self, server):
        return self.admin.compute.get_server(server.id).compute_host

    def migrations_of(self, server):
        """The status of each migration that the server has been asked for."""
        found = self.admin.compute.migrations(server_id=server.id)
        return [migration.status for migration in found]

    def running_domains(self, host):
        return self.lab.run('on', host, 'virsh', 'list', '--uuid').split()
