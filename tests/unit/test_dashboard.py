"""Prometheus says of three regions what the commands say."""

import collections
import json
import re
import time

import pytest

from osc_virtcheck.facts import file
from tests.unit import prometheus
from tests.unit.audit.conftest import fleet, site
from tests.unit.fake_cloud import BROKEN_TRAITS, stock
from tests.unit.patch import test_probed as patches
from tests.unit.probe.test_code import DEBIAN, install_qemu, start_guest
from tests.unit.regions import facts, save_region
from tests.unit.test_refresh import ago, rewrite

__all__ = ['fleet', 'save_region', 'site']

DASHBOARD = json.loads((prometheus.MONITORING / 'dashboard.json').read_text())
UNITS = {'MEMORY_MB': 2**20, 'DISK_GB': 2**30}


def fill_west(rack):
    """A zone and flavor with the demo's names, and little memory left."""
    cloud = rack.cloud
    resources = {
        'VCPU': stock(8),
        'MEMORY_MB': stock(10000),
        'DISK_GB': stock(100),
    }
    rack.ids['a'] = cloud.add_host('a', resources=resources)
    server = rack.guest('vm', 'a')
    cloud.allocate(server, rack.ids['a'], MEMORY_MB=8600)
    cloud.add_aggregate('first', ['a'], availability_zone='az-a')
    cloud.add_flavor('m1.small')
    rack.host('b', traits=BROKEN_TRAITS)
    rack.host('silent', traits=())


def fill_north(site):
    """Three probed hosts: one to reboot, and one with two old guests."""
    hosts = [site.add(name) for name in 'xyz']
    for host in hosts:
        host.state['uname'][2:4] = '6.1.0-18-amd64', DEBIAN
        patches.install_kernel(host, '6.1.0-18-amd64', '6.1.76-1')
        install_qemu(host, patches.OLD_QEMU)
    patches.install_kernel(hosts[0], '6.1.0-20-amd64', '6.1.85-1')
    for number in (1, 2):
        site.cloud.add_server('vm', 'y', id=start_guest(hosts[1], number))
    patches.upgrade_qemu(hosts[1])
    site.fleet.save()


class Commands:
    """The commands' figures, each by its cloud, region and other names."""

    def __init__(self, openstack, *paths):
        self._openstack, self._paths, self._rows = openstack, paths, {}

    def rows(self, line):
        if line not in self._rows:
            result = self._openstack(line, *facts(*self._paths))
            self._rows[line] = result.json
        return self._rows[line]

    def figures(self, line, column, *keys, only=None):
        return {
            self._key(row, keys): row[column]
            for row in self._select(line, only)
            if row[column] is not None
        }

    def counts(self, line, *keys, only=None):
        rows = self._select(line, only)
        return dict(collections.Counter(self._key(r, keys) for r in rows))

    def total(self, line, column):
        sums = collections.Counter()
        for key, value in self.figures(line, column, 'Host').items():
            sums[key[:2]] += value
        return dict(sums)

    def bytes(self, by, resource_class, column):
        line = f'hypervisor capacity --long --by {by}'
        only = ('Resource Class', resource_class)
        key = 'Pool' if by == 'host' else 'Zone'
        amounts = named(self.figures(line, column, key, only=only))
        return {k: n * UNITS[resource_class] for k, n in amounts.items()}

    def _select(self, line, only):
        return [
            r for r in self.rows(line) if not only or r[only[0]] in only[1:]
        ]

    @staticmethod
    def _key(row, keys):
        return tuple(row[key] for key in ('Cloud', 'Region', *keys))


ACCEL = 'hypervisor accel list'
AUDIT = 'hypervisor audit --show-passed'
FIT = 'flavor fit --by zone'
HEADROOM = 'hypervisor headroom'
PATCH = 'hypervisor patch list --long'


def named(figures):
    return {key: value for key, value in figures.items() if None not in key}


def expected_panels(said, openstack, runs):
    """Return what each panel has to show, by its title."""
    none = dict.fromkeys(runs, 0)
    return {
        'Age of the facts': {
            key: pytest.approx(time.time() - saved_at.timestamp(), abs=120)
            for key, (_, saved_at, _) in runs.items()
        },
        'Complete run': {key: code == 0 for key, (*_, code) in runs.items()},
        'Emulated hosts': none
        | said.counts(ACCEL, only=('Accelerator', 'tcg')),
        'Hosts with KVM broken': none
        | said.counts(ACCEL, only=('Accelerator', 'broken')),
        'Hosts that are emulated, broken or unknown': {
            tuple(name or 'unknown' for name in names): count
            for names, count in said.counts(
                ACCEL,
                *('Hypervisor Hostname', 'Accelerator', 'Certainty'),
                only=('Accelerator', 'tcg', 'broken', None),
            ).items()
        },
        'Free CPUs': said.figures(
            'hypervisor capacity --long --by zone',
            *('Free', 'Zone', 'Resource Class'),
            only=('Resource Class', 'VCPU', 'PCPU'),
        ),
        'Free memory': said.bytes('zone', 'MEMORY_MB', 'Free'),
        'Free disk': said.bytes('zone', 'DISK_GB', 'Free'),
        'Days left': {
            (*key, row['Zone'], row['Resource Class']): row['Days Left']
            for key, (path, *_) in runs.items()
            for row in openstack('hypervisor forecast --facts', path).json
            if row['Days Left'] is not None
        },
        'Servers that still fit': said.figures(FIT, 'Fits', 'Zone', 'Flavor'),
        'Writable in each shared pool': said.bytes(
            'host', 'DISK_GB', 'Writable'
        ),
        'Writable in each zone': said.bytes('zone', 'DISK_GB', 'Writable'),
        'Survives the loss of a host': said.figures(
            HEADROOM, 'Survives', 'Zone'
        ),
        'Stranded guests': said.figures(HEADROOM, 'Stranded', 'Zone'),
        'Findings': said.counts(
            AUDIT,
            *('Rule', 'Severity'),
            only=('Severity', 'fail', 'warn', 'info', 'unknown'),
        ),
        'Hosts to reboot': said.counts(PATCH, only=('Needs', 'reboot')),
        'Guests to restart': said.total(PATCH, 'Old Guests'),
        'Hosts with no verdict on a reboot': none
        | said.counts(PATCH, only=('Needs', None)),
        'Hosts by running kernel': named(said.counts(PATCH, 'Kernel')),
        'Hosts by installed QEMU': named(said.counts(PATCH, 'QEMU')),
    }


def shown(server, panel, cloud='.*', region='.*'):
    """Return a panel's figures, keyed by the labels that it groups by."""
    [target] = panel['targets']
    query = target['expr'].replace('$cloud', cloud).replace('$region', region)
    names = re.search(r'by \((.*?)\)', query)[1].split(', ')
    if 'legendFormat' in target:
        assert re.findall(r'\w+', target['legendFormat']) == names
    return {
        tuple(labels[name] for name in names): value
        for labels, value in server.query(query)
    }


def choices(server, variable, cloud):
    """Return what Grafana's ``label_values`` would offer."""
    [query] = (
        each['query'].replace('$cloud', cloud)
        for each in DASHBOARD['templating']['list']
        if each['name'] == variable
    )
    series, label = re.fullmatch(
        r'label_values\((.*), (\w+)\)', query
    ).groups()
    return server.api(f'label/{label}/values', **{'match[]': series})


def alerts(server):
    """Return the pending and firing alerts of each rule, by their labels."""
    [group] = server.api('rules')['groups']
    assert {rule['health'] for rule in group['rules']} <= {'ok', 'unknown'}
    names = ('cloud', 'region', 'hypervisor', 'rule', 'zone', 'flavor')
    found = {}
    for rule in group['rules']:
        found[rule['name']] = keys = set()
        for alert in rule['alerts']:
            labels = alert['labels']
            keys.add(tuple(labels[name] for name in names if name in labels))
            if 'region' in labels:
                where = '{cloud}/{region}'.format(**labels)
                assert where in alert['annotations']['summary']
    return found


def expected_alerts(said, runs):
    percents = said.figures(
        'hypervisor capacity --long --by zone',
        *('Used Percent', 'Zone'),
        only=('Resource Class', 'MEMORY_MB'),
    )
    hour_ago = time.time() - 3600
    return {
        'VirtcheckStale': {
            key
            for key, (_, at, _) in runs.items()
            if at.timestamp() < hour_ago
        },
        'VirtcheckRegionMissing': set(),
        'VirtcheckIncomplete': {k for k, (*_, code) in runs.items() if code},
        'VirtcheckKvmBroken': set(
            said.counts(
                f'{ACCEL} --long',
                *('Hypervisor Hostname', 'Zone'),
                only=('Accelerator', 'broken'),
            )
        ),
        'VirtcheckAuditFails': {
            key
            for key in said.counts(AUDIT, 'Rule', only=('Severity', 'fail'))
            if 'kvm-broken' not in key
        },
        'VirtcheckZoneMemoryLow': {k for k, p in percents.items() if p > 90},
        'VirtcheckFlavorRanOut': set(),
        'VirtcheckNoHeadroom': set(
            said.counts(HEADROOM, 'Zone', only=('Survives', False))
        ),
    }


def write_metrics(openstack, source, target):
    """Return the region's names, and the file with its time and exit code."""
    done = openstack(
        'hypervisor metrics --facts', source, '--file', target, output=None
    )
    snapshot = file.load(str(source))
    names = snapshot.cloud.name, snapshot.cloud.region
    return {names: (source, snapshot.saved_at, done.code)}


def assert_panels(server, expected):
    panels = {panel['title']: panel for panel in DASHBOARD['panels']}
    assert panels.keys() == expected.keys()
    for title, panel in panels.items():
        assert expected[title], title
        assert shown(server, panel) == expected[title], title
        west = {k: v for k, v in expected[title].items() if k[1] == 'west'}
        assert shown(server, panel, region='west') == west, title
        assert shown(server, panel, cloud='prod') == west, title


def assert_alerts(server, expected):
    # Each scrape and each run of the rules takes up to a second.
    try:
        prometheus.wait_for(lambda: alerts(server) == expected)
    except TimeoutError:
        assert alerts(server) == expected


def test_the_dashboard_and_the_alerts(
    cloud, save_region, saved, openstack, tmp_path, request
):
    # Start early, as Prometheus takes seconds to find its target.
    with prometheus.scraping(tmp_path) as server:
        # It replaces PATH, where the two servers are found.
        site = request.getfixturevalue('site')
        north = save_region(
            'north',
            lambda _: fill_north(site),
            '--probe=ssh',
            cloud_name='test',
        )
        west = save_region('west', fill_west)
        rewrite(west, saved_at=ago(hours=2))
        runs = {
            **write_metrics(openstack, 'demo', tmp_path / 'demo.prom'),
            **write_metrics(openstack, west, tmp_path / 'west.prom'),
            **write_metrics(openstack, north, tmp_path / 'north.prom'),
        }
        demo, *_ = runs
        said = Commands(openstack, 'demo', west, north)
        panels = expected_panels(said, openstack, runs)
        first = expected_alerts(said, runs)

        assert_alerts(server, first)
        server.hold_time()
        assert server.query('node_textfile_scrape_error')[0][1] == 0
        assert_panels(server, panels)
        assert choices(server, 'cloud', '.*') == [demo[0], 'prod', 'test']
        assert choices(server, 'region', '.*') == [demo[1], 'north', 'west']
        assert choices(server, 'region', 'prod') == ['west']

        # One region fills up, and another's file goes.
        cloud.allocate(cloud.new_id(), cloud.hypervisors[0]['id'], VCPU=7)
        full = saved('--os-cloud', 'prod')
        runs |= write_metrics(openstack, full, tmp_path / 'west.prom')
        del runs[demo]
        (tmp_path / 'demo.prom').unlink()
        later = Commands(openstack, full, north)
        before = said.figures(FIT, 'Fits', 'Zone', 'Flavor')
        ran_out = later.counts(FIT, 'Zone', 'Flavor', only=('Fits', 0))
        second = expected_alerts(later, runs) | {
            'VirtcheckRegionMissing': {demo},
            'VirtcheckFlavorRanOut': {key for key in ran_out if before[key]},
        }

        assert_alerts(server, second)
    assert all(first[name] or second[name] for name in first)
