"""A field that an API leaves out, or sends as null, never passes unseen."""

import json
import re

import msgspec
import pytest
import requests

from osc_virtcheck.facts import file
from tests import fields
from tests.result import pick

# What follows the service's URL, for the answers that a facts file rests on.
ANSWERS = (
    '/auth/tokens',
    '/os-hypervisors/detail',
    '/os-services',
    '/os-aggregates',
    '/servers/detail',
    '/os-server-groups',
    '/os-migrations',
    '/flavors/detail',
    '/v2/images',
    '/resource_providers',
    '/allocation_candidates',
    '/inventories',
    '/allocations',
    '/resource_classes',
)


@pytest.fixture
def site(cloud):
    host = cloud.add_host('a')
    cloud.add_aggregate('rack', ['a'], availability_zone='z')
    cloud.add_flavor('small')
    server = cloud.add_server('vm', 'a', pinned_availability_zone='z')
    cloud.allocate(server, host, VCPU=1, MEMORY_MB=512)
    cloud.add_server_group('apart', 'anti-affinity', [server])
    cloud.migrations.append(
        {
            'id': 1,
            'uuid': cloud.new_id(),
            'instance_uuid': server,
            'status': 'running',
            'migration_type': 'live-migration',
            'source_node': 'a.test',
            'dest_node': 'b.test',
            'created_at': '2020-01-01T00:00:00',
            'updated_at': '2020-01-02T00:00:00',
        }
    )
    return cloud


def replay_all_but(pattern, monkeypatch):
    """Ask the fake cloud only once for each answer that never changes."""
    request, answers = requests.Session.request, {}

    def replay(session, method, url, **more):
        if re.search(pattern, url):
            return request(session, method, url, **more)
        key = repr((method, url, more))
        if key not in answers:
            answers[key] = request(session, method, url, **more)
        return answers[key]

    monkeypatch.setattr(requests.Session, 'request', replay)


@pytest.mark.parametrize('null', [False, True], ids=['missing', 'null'])
@pytest.mark.parametrize('answer', ANSWERS)
def test_the_facts_are_the_same_or_it_says_so(
    site, openstack, tmp_path, monkeypatch, answer, null
):
    def save():
        path = tmp_path / 'facts.json'
        result = openstack('hypervisor facts save --file', path, output=None)
        if result.code:
            return result
        facts = msgspec.to_builtins(file.load(str(path)))
        text = json.dumps(facts, default=sorted)
        # Glance can stand in for Nova's copy of an image.
        text = text.replace(', "is_unedited": true', '')
        return re.sub(
            r'"(saved_at|read_at|origin|earliest|latest)": "[^"]*"', '', text
        )

    paths, spoiled = set(), []

    def edit(body):
        paths.update(fields.paths(body, null=null))
        for path in spoiled:
            fields.spoil(body, path, null=null)

    pattern = rf'{answer}(\?|$)'
    site.edit(pattern, edit)
    replay_all_but(pattern, monkeypatch)
    sound = save()
    assert paths
    assert isinstance(sound, str), sound
    for path in sorted(paths):
        spoiled[:] = [path]
        # Policy can hide these. Commands that need them say so.
        if (found := save()) != sound and path[-1] != 'extra_specs':
            assert not isinstance(found, str), path
            assert re.search('Keystone|Nova|Placement|Glance', found.err), path


@pytest.fixture
def one_unreadable(cloud):
    for name in 'abc':
        cloud.add_host(name)
    cloud.add_aggregate('ceph', ['a', 'c'])
    cloud.add_flavor('small')
    del cloud.hypervisors[2]['state']


@pytest.mark.usefixtures('one_unreadable')
class TestAnUnreadableHost:
    def test_sums_say_that_they_may_lack_it(self, openstack):
        for line in ('hypervisor capacity --by zone', 'flavor fit --long'):
            result = openstack(line)
            notes = {note.split('; ')[0] for note in result.column('Note')}
            assert notes == {'1 host may be missing'}
            assert result.code == 4

    def test_no_zone_is_said_to_survive(self, openstack):
        assert openstack('hypervisor headroom').column('Survives') == [None]

    def test_the_use_of_its_pool_is_not_known(self, openstack):
        result = openstack('hypervisor capacity --shared-disk ceph')
        rows = result.by('Hypervisor Hostname', 'Resource Class')
        assert pick(rows['a.test', 'DISK_GB'], 'Used', 'Free') == (None, None)
        assert pick(rows['b.test', 'DISK_GB'], 'Used', 'Free') == (0, 100)

    def test_no_sum_becomes_a_metric(self, openstack):
        out = openstack('hypervisor metrics', output=None).out
        assert 'virtcheck_host_memory_free_bytes{' in out
        assert not re.search('virtcheck_(zone|flavor)_', out)
