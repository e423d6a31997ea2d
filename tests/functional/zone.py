"""A zone of real hosts, for the tests of one module."""

import contextlib

import pytest

from tests.functional.test_drain import domains
from tests.functional.waiting import wait_until

ZONE = 'planned'
HOSTS = ('compute-p1', 'compute-p2', 'compute-p3')
IN_ZONE = f'--availability-zone {ZONE}'


class Zone:
    def __init__(self, admin, lab):
        self._admin, self._lab = admin, lab
        self.aggregate = admin.compute.create_aggregate(
            name=ZONE, availability_zone=ZONE
        )
        self.hosts = {}

    def add(self, host):
        compute = self._admin.compute
        undo = self.hosts[host] = contextlib.ExitStack()
        undo.enter_context(self._lab.added_host(host))
        compute.add_host_to_aggregate(self.aggregate, host)
        undo.callback(compute.remove_host_from_aggregate, self.aggregate, host)

    def remove(self, host):
        self.hosts.pop(host).close()

    def path(self, host):
        [node] = self._admin.compute.hypervisors(
            hypervisor_hostname_pattern=f'{host}.'
        )
        return f'/resource_providers/{node.id}'

    def get(self, host, part):
        return self._admin.placement.get(f'{self.path(host)}/{part}').json()[
            part
        ]

    def figures(self):
        return {
            (host, name): (
                int((i['total'] - i['reserved']) * i['allocation_ratio']),
                used[name],
            )
            for host in self.hosts
            for used in [self.get(host, 'usages')]
            for name, i in self.get(host, 'inventories').items()
        }

    def wait_until_empty(self, host):
        wait_until(
            lambda: not self.get(host, 'allocations'), f'{host} to be freed'
        )
        assert domains(self._lab, host, '--all') == []


@pytest.fixture(scope='module')
def zone(admin, lab):
    made = Zone(admin, lab)
    try:
        for host in HOSTS:
            made.add(host)
        yield made
    finally:
        for host in list(made.hosts):
            made.remove(host)
        admin.compute.delete_aggregate(made.aggregate)
