import datetime

import pytest

from tests.result import pick
from tests.unit.fake_cloud import stock

RULES = (
    'host-down',
    'over-capacity',
    'leaked-allocation',
    'misplaced-allocation',
    'missing-allocation',
    'stuck-migration',
    'orphan-provider',
    'missing-provider',
)
SMALL = {'VCPU': 1, 'MEMORY_MB': 512}


def ago(**span):
    now = datetime.datetime.now(datetime.timezone.utc)
    return (now - datetime.timedelta(**span)).strftime('%Y-%m-%dT%H:%M:%S')


def found(result):
    return [
        pick(row, 'Severity', 'Rule', 'Hypervisor Hostname', 'Object')
        for row in result.json
    ]


class Site:
    """A fake cloud with the hosts a, b and c, and faults to plant in it."""

    def __init__(self, cloud, openstack, saved):
        self.cloud = cloud
        self.ids = {}
        for name in 'abc':
            self.add_host(name)
        self._openstack = openstack
        self._saved = saved

    def add_host(self, name):
        plenty = {'VCPU': stock(99), 'MEMORY_MB': stock(99999)}
        self.ids[name] = self.cloud.add_host(name, resources=plenty)

    def hold(self, hosts, consumer=None):
        consumer = consumer or self.cloud.new_id()
        for host in hosts:
            self.cloud.allocate(consumer, self.ids[host], **SMALL)
        return consumer

    def server(self, host, holds, status='ACTIVE', task=None, **fields):
        fields['OS-EXT-STS:task_state'] = task
        key = self.cloud.add_server('web', host, status, **fields)
        return self.hold(holds, key)

    def move(self, server, status, kind='live-migration', hours=0):
        """Record a move from a to b, and return its UUID."""
        record = {
            'id': len(self.cloud.migrations) + 1,
            'uuid': self.cloud.new_id(),
            'instance_uuid': server,
            'status': status,
            'migration_type': kind,
            'source_node': 'a.test',
            'dest_node': 'b.test',
            'created_at': ago(days=9),
            'updated_at': ago(hours=hours),
        }
        self.cloud.migrations.append(record)
        return record['uuid']

    def live(self, *words):
        rules = [word for rule in RULES for word in ('--rule', rule)]
        return self._openstack('hypervisor audit', *rules, *words)

    def audit(self, *words, save_code=0):
        """Audit the cloud, and see that its facts give the same answer."""
        result = self.live(*words)
        stored = self.live(*words, '--facts', self._saved(code=save_code))
        assert (stored.json, stored.code) == (result.json, result.code)
        return result


@pytest.fixture
def site(cloud, openstack, saved):
    return Site(cloud, openstack, saved)
