"""A refresh and a diff after churn. A whole save is the oracle of the first,
and the list of what was done is that of the second.
"""

import contextlib
import json
import os
import pathlib
import random
import re
import signal
import subprocess
import time
import uuid

import msgspec
import pytest

from osc_virtcheck.facts import file
from tests.facts import timeless
from tests.functional.waiting import delete_server, wait_until
from tests.result import pick
from tools import environment

pytestmark = [pytest.mark.lab, pytest.mark.fleet(40, 3)]

MONITORING = pathlib.Path(__file__).parents[2] / 'doc/source/monitoring.rst'
SAVE = 'hypervisor facts save --file'
# With the columns that hold no name, address or ID.
COMMANDS = {
    'hypervisor overview': ('Topic', 'Severity'),
    'hypervisor accel list --long': ('Accelerator', 'Certainty', 'State'),
    'server domain-type --all-projects --long': ('Domain Type', 'Status'),
    'hypervisor capacity --long': ('Total', 'Ratio', 'Used', 'Free'),
    'hypervisor capacity --by zone': ('Capacity', 'Used', 'Free'),
    'hypervisor capacity --by aggregate': ('Capacity', 'Used', 'Free'),
    'hypervisor capacity --by project': ('Servers', 'Used', 'Idle'),
    'flavor fit --long': ('Fits',),
    'hypervisor headroom --long': ('Survives',),
    'hypervisor drain waves --moves --long': ('Wave', 'CPU'),
    'hypervisor cpu list --long': (),
    'hypervisor audit --long --show-passed': ('Severity', 'Rule'),
    'hypervisor accel show compute-01': None,
    'hypervisor drain plan compute-01 node-1 --long': None,
}


@pytest.fixture
def save(openstack, tmp_path):
    def run(name, *options):
        result = openstack(SAVE, tmp_path / name, *options, output=None)
        assert (result.code, result.err) == (0, '')
        return tmp_path / name

    return run


def changes(openstack, old, new):
    result = openstack('hypervisor facts diff', old, new)
    assert result.code == 0, result.err
    return {
        pick(row, 'Kind', 'Object', 'Change', 'Field') for row in result.json
    }


def steady(path):
    """Leave out the free disk of the real hosts, which changes meanwhile."""
    facts = timeless(path)
    facts['nodes'] = [
        msgspec.structs.replace(node, disk_available_gib=None)
        if node.service_host.startswith('compute-')
        else node
        for node in facts['nodes'].items
    ]
    return facts


def cron_lines(directory):
    """Return the manual's crontab as scripts, with its paths in a folder."""
    text = MONITORING.read_text().partition('/etc/cron.d/virtcheck')[2]
    text = re.sub(r'(?<=[ =])/(var|srv)/\S*/', f'{directory}/', text)
    # The test has its own PATH and OS_CLOUD.
    names = re.findall(r'^   (?!PATH|OS_CLOUD)(\w+=.*)', text, re.MULTILINE)
    jobs = re.findall(r'^   [\d*].* \* +virtcheck (.*)', text, re.MULTILINE)
    return [f'export {" ".join(names)}; {job}' for job in jobs]


def test_the_cron_recipe_follows_a_fleet(lab, openstack, save, tmp_path):
    def run(script):
        path = f'{pathlib.Path(environment.OPENSTACK).parent}:{os.defpath}'
        done = subprocess.run(
            ['sh', '-c', script],
            env={**os.environ, 'PATH': path},
            capture_output=True,
        )
        assert (done.returncode, done.stdout, done.stderr) == (0, b'', b'')

    often, daily = cron_lines(tmp_path)
    run(often)
    before, facts = tmp_path / 'before', tmp_path / 'prod-one.json.gz'
    before.write_bytes(facts.read_bytes())
    done = json.loads(lab.run('churn', 3))
    lab.archive()

    run(often)
    run(daily)

    assert file.load(str(facts)).first_saved_at
    assert steady(facts) == steady(save('whole'))
    assert {
        row for row in changes(openstack, before, facts) if row[0] != 'finding'
    } == {
        *(('server', name, 'added', 'Host') for name in done['booted']),
        *(('server', name, 'removed', 'Host') for name in done['deleted']),
        *(('server', name, 'changed', 'Host') for name in done['migrated']),
        *(
            ('inventory', f'{name} MEMORY_MB', 'changed', 'Ratio')
            for name in done['new_ratio']
        ),
    }
    metrics = (tmp_path / 'prod-one.prom').read_text()
    assert re.search(r'run_complete\{.*,region="RegionOne"\} 1', metrics)
    assert 'node-1.lab.test' in (tmp_path / 'prod-one.html').read_text()


@pytest.mark.slow
def test_runs_that_overlap_or_are_killed_leave_a_whole_file(save):
    path = save('facts.json.gz')
    expected = steady(path)
    argv = [environment.OPENSTACK, *SAVE.split(), path, '--refresh']
    rng = random.Random(1)
    for _ in range(3):
        runs = [subprocess.Popen(argv) for _ in range(3)]
        time.sleep(rng.uniform(2, 7))
        runs[0].send_signal(signal.SIGKILL)
        while any(run.poll() is None for run in runs):
            assert steady(path) == expected
        # A run that a later one has overtaken leaves the file alone.
        assert {run.returncode for run in runs[1:]} <= {0, 1}


class Operator:
    """Changes the cloud through its APIs, and notes what a diff should say."""

    def __init__(self, admin, placement, undo):
        self._compute = admin.compute
        self._admin, self._placement, self._undo = admin, placement, undo
        self.rows = set()

    def delete(self, server):
        delete_server(self._admin, server)
        self.rows.add(('server', server.name, 'removed', 'Host'))

    def resize(self, server, host):
        flavor = self._compute.create_flavor(
            name=f'virtcheck-{uuid.uuid4().hex[:8]}', vcpus=1, ram=384, disk=1
        )
        self._undo.callback(self._compute.delete_flavor, flavor)
        # No process stands behind a host of the fleet.
        specs = {'capabilities:host': host}
        self._compute.create_flavor_extra_specs(flavor, specs)
        self._compute.resize_server(server, flavor)
        self._await(server, 'VERIFY_RESIZE')
        self._compute.confirm_server_resize(server)
        self._await(server, 'ACTIVE')
        for field in ('Flavor', 'Host'):
            self.rows.add(('server', server.name, 'changed', field))

    def migrate(self, server, host):
        self._compute.live_migrate_server(server, host=host)
        wait_until(
            lambda: self._compute.get_server(server.id).compute_host == host,
            f'the server to be on {host}',
        )
        self._await(server, 'ACTIVE')
        self.rows.add(('server', server.name, 'changed', 'Host'))

    def delete_allocation(self, server):
        self._placement.call('DELETE', f'/allocations/{server.id}')
        name = f'missing-allocation {server.hypervisor_hostname} {server.name}'
        self.rows.add(('finding', name, 'added', 'Severity'))

    def set_ratio(self, provider, name):
        path = f'/resource_providers/{provider}/inventories'
        found = self._placement.call('GET', path)['inventories']
        found['MEMORY_MB']['allocation_ratio'] += 0.5
        self._placement.put(provider, 'inventories', found)
        self.rows.add(('inventory', f'{name} MEMORY_MB', 'changed', 'Ratio'))

    def add_trait(self, provider, name):
        path = f'/resource_providers/{provider}/traits'
        found = self._placement.call('GET', path)['traits']
        self._placement.put(provider, 'traits', [*found, 'STORAGE_DISK_SSD'])
        self.rows.add(('host', name, 'changed', 'Traits'))

    def _await(self, server, status):
        def is_there():
            now = self._compute.get_server(server.id)
            return (now.status, now.task_state) == (status, None)

        wait_until(is_there, f'the server to be {status}')


@pytest.fixture
def add_host(lab):
    """Ask for it before ``boot``, so that the servers go first."""
    with contextlib.ExitStack() as hosts:
        yield lambda name: hosts.enter_context(lab.added_host(name))


@pytest.mark.slow
def test_after_real_churn(
    lab,
    add_host,
    undo,
    boot,
    admin,
    placement,
    usable,
    aggregate,
    openstack,
    save,
    cache_home,
):
    rng, operator = random.Random(1), Operator(admin, placement, undo)
    hosts = sorted(
        (key, name, host)
        for key, (name, host) in usable.items()
        if name.startswith('node-')
    )
    ratio, trait, joins = rng.sample(hosts, 3)
    group = aggregate([])
    first_host = add_host('compute-first')
    servers = [boot(f'churn-{n}', first_host) for n in range(5)]
    with lab.added_host('compute-old'):
        before, refreshed = save('before'), save('refreshed')
        openstack('hypervisor audit', env=cache_home)
    rng.shuffle(servers)

    second_host = add_host('compute-new')
    born = boot('churn-born', second_host)
    operator.delete(servers[0])
    lab.archive()
    operator.delete(servers[1])
    operator.resize(servers[2], second_host)
    operator.migrate(servers[3], second_host)
    operator.delete_allocation(servers[4])
    operator.set_ratio(*ratio[:2])
    operator.add_trait(*trait[:2])
    admin.compute.add_host_to_aggregate(group, joins[2])
    undo.callback(admin.compute.remove_host_from_aggregate, group, joins[2])

    # A host reports its free disk and its sums once a minute.
    wait_until(
        lambda: (
            timeless(save('refreshed', '--refresh')) == timeless(save('whole'))
        ),
        'both files to hold the same',
        seconds=90,
    )
    whole = refreshed.with_name('whole')
    redacted = save('redacted', '--redact', '--facts', whole, '--quiet')
    for command, columns in COMMANDS.items():
        ours, theirs = (
            openstack(command, '--facts', path) for path in (refreshed, whole)
        )
        # Some advice repeats the name of the file.
        assert ours.out.replace(str(refreshed), str(whole)) == theirs.out
        assert ours.code == theirs.code
        if 'drain' in command:
            assert openstack(command, env=cache_home).json == theirs.json
        if columns is not None:
            hidden = openstack(command, '--facts', redacted)
            assert hidden.code == ours.code
            assert [pick(row, *columns) for row in hidden.json] == [
                pick(row, *columns) for row in ours.json
            ]

    for command in ('hypervisor overview', 'hypervisor audit --long'):
        assert openstack(command, env=cache_home) == openstack(command)

    # Until a host's next report, its new local disks can look like a pool.
    found = {
        row
        for row in changes(openstack, before, refreshed)
        if not row[1].startswith('mixed-storage')
    }
    assert found == operator.rows | {
        ('host', 'compute-old.lab.test', 'removed', 'Zone'),
        ('host', f'{second_host}.lab.test', 'added', 'Zone'),
        ('server', born.name, 'added', 'Host'),
        ('aggregate', group.name, 'changed', 'Hosts'),
        *(
            ('finding', f'emulated-host {host}.lab.test', change, 'Severity')
            for host, change in (
                ('compute-old', 'removed'),
                (second_host, 'added'),
            )
        ),
    }
