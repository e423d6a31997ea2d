"""Changes to the fake cloud, for the tests of the refresh and the cache."""

import datetime
import random

from tests.unit.fake_cloud import TCG_TRAITS, stock

SMALL = {'VCPU': 1, 'MEMORY_MB': 512}
HOST = 'OS-EXT-SRV-ATTR:host'
VOLUMES = 'os-extended-volumes:volumes_attached'


class Site:
    """A fake cloud whose changes leave the traces that they do in the lab."""

    def __init__(self, cloud):
        self.cloud, self.hosts = cloud, {}
        self.rng = random.Random(0)
        cloud.clock = datetime.datetime.now(datetime.timezone.utc)
        self.image = cloud.add_image(name='linux')
        for _ in range(3):
            self.add_host()
        cloud.add_aggregate('rack', ['h0'])
        for _ in range(12):
            self.boot()
        self.root, self.data = cloud.add_volume(), cloud.add_volume()
        cloud.add_server('on-volumes', None, volumes=[self.data, self.root])
        self._on_volumes = cloud.servers[-1]
        self._place(self._on_volumes, 'h0')
        cloud.add_server('shelved', None, 'SHELVED_OFFLOADED', self.image)
        self.wait()

    def wait(self):
        """Let the hosts count their servers."""
        for node in self.cloud.hypervisors:
            node['running_vms'] = sum(
                s[HOST] == node['service']['host'] and s['status'] != 'DELETED'
                for s in self.cloud.servers
            )
        self.cloud.clock += datetime.timedelta(minutes=5)

    def _host(self):
        return self.rng.choice(sorted(self.hosts))

    def _provider(self):
        """Return a provider to write to."""
        provider = self.cloud.providers[self.hosts[self._host()]]
        provider['generation'] += 1
        return provider

    def _server(self):
        return self.rng.choice(
            [
                server
                for server in self.cloud.servers
                if server[HOST]
                and server['image']
                and server['status'] != 'DELETED'
            ]
        )

    def _update(self, server, **fields):
        now = self.cloud.clock.strftime('%Y-%m-%dT%H:%M:%SZ')
        server.update(fields, updated=now)
        return server

    def _place(self, server, host, **amounts):
        self.cloud.free(server['id'])
        self.cloud.allocate(server['id'], self.hosts[host], **SMALL | amounts)
        names = {
            HOST: host,
            'OS-EXT-SRV-ATTR:hypervisor_hostname': f'{host}.test',
            'OS-EXT-AZ:availability_zone': self._zone(host),
        }
        self._update(server, **names)

    def _zone(self, host):
        zones = (
            aggregate['metadata'].get('availability_zone')
            for aggregate in self.cloud.aggregates
            if host in aggregate['hosts']
        )
        return next(filter(None, zones), 'nova')

    def boot(self):
        name = f'vm-{len(self.cloud.servers)}'
        self.cloud.add_server(name, None, image=self.image)
        self._place(self.cloud.servers[-1], self._host())

    def delete(self):
        self.cloud.free(self._update(self._server(), status='DELETED')['id'])

    def delete_and_archive(self):
        self.delete()
        self.cloud.servers[:] = [
            s for s in self.cloud.servers if s['status'] != 'DELETED'
        ]

    def archive_with_a_leak(self):
        self.cloud.servers.remove(self._server())

    def archive_a_shelved_one(self):
        self.cloud.servers[:] = [
            s for s in self.cloud.servers if s['name'] != 'shelved'
        ]

    def stop(self):
        self._update(self._server(), status='SHUTOFF')

    def migrate(self):
        self._place(self._server(), self._host())

    def resize(self):
        server = self._server()
        server['flavor'] |= {'original_name': 'big', 'vcpus': 2}
        self._place(server, server[HOST], VCPU=2)

    def swap(self):
        """The use of the host stays as it was."""
        server = self._update(self._server(), status='DELETED')
        self.cloud.free(server['id'])
        self.cloud.add_server('heir', None, image=self.image)
        self._place(self.cloud.servers[-1], server[HOST])

    def attach_volume(self):
        volume = self.cloud.add_volume(encrypted=True)
        self._server()[VOLUMES].insert(0, {'id': volume})

    def detach_volume(self):
        self._on_volumes[VOLUMES] = [{'id': self.root}]

    def edit_root_volume(self):
        metadata = {'hw_architecture': 'aarch64'}
        self.cloud.volumes[self.root]['volume_image_metadata'] = metadata

    def delete_allocation(self):
        self.cloud.free(self._server()['id'])

    def leak(self):
        provider = self.hosts[self._host()]
        self.cloud.allocate(self.cloud.new_id(), provider, **SMALL)

    def set_ratio(self):
        self._provider()['resources']['VCPU']['allocation_ratio'] += 1

    def set_max_unit(self):
        self._provider()['resources']['VCPU']['max_unit'] -= 1

    def set_max_unit_and_leak(self):
        provider = self._provider()
        provider['resources']['VCPU']['max_unit'] -= 1
        self.cloud.allocate(self.cloud.new_id(), provider['uuid'], **SMALL)

    def fill(self):
        """Placement then gives no summary of the host."""
        memory = self._provider()['resources']['MEMORY_MB']
        memory['reserved'] = memory['total'] - memory['used']

    def set_traits(self):
        self._provider()['traits'] = list(TCG_TRAITS)

    def join_aggregate(self):
        hosts = self.cloud.aggregates[0]['hosts']
        hosts[:] = sorted({*hosts, 'h1'})

    def rename_zone(self):
        """Nova shows the servers in it, and does not write to them."""
        self.cloud.aggregates[0]['metadata']['availability_zone'] = 'east'
        for server in self.cloud.servers:
            server['OS-EXT-AZ:availability_zone'] = self._zone(server[HOST])

    def edit_image(self):
        self.cloud.images[self.image] |= {
            'trait:HW_CPU_X86_AVX2': 'required',
            'updated_at': self.cloud.clock.isoformat(),
        }

    def add_host(self):
        name = f'h{len(self.cloud.providers)}'
        plenty = {'VCPU': stock(99), 'MEMORY_MB': stock(99999)}
        self.hosts[name] = self.cloud.add_host(name, resources=plenty)

    def remove_hypervisor(self):
        """Its provider stays."""
        self.add_host()
        del self.hosts[self.cloud.hypervisors.pop()['service']['host']]

    def make_provider_anew(self):
        """It reaches the same generation with another inventory."""
        provider = self.cloud.providers[self.hosts[self._host()]]
        provider['resources']['VCPU']['total'] += 8


CHANGES = [
    name for name in vars(Site) if not name.startswith('_') and name != 'wait'
]
