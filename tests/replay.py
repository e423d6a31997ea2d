"""Replay a plan of waves on a facts file. It imports nothing of the plugin."""

import collections
import json


class Cloud:
    """Sums each class over a host's providers."""

    def __init__(self, facts):
        self.hosts = {h['service_host']: h for h in facts['hosts']['items']}
        self.servers = {s['id']: s for s in facts['servers']['items']}
        self.zones = {s['host']: s.get('zone') for s in facts['services']}
        self.places = {
            key: s.get('service_host') for key, s in self.servers.items()
        }
        self.counts = collections.Counter(self.places.values())
        self.groups = {
            key: g
            for g in facts['server_groups']
            for key in g.get('member_ids', ())
        }
        self.free = collections.defaultdict(collections.Counter)
        self.held = collections.defaultdict(collections.Counter)
        self.emulating = set()
        names = {host['id']: name for name, host in self.hosts.items()}
        for provider in facts['providers']:
            if (name := names.get(provider['root_uuid'])) is None:
                continue
            # Only emulation offers the CPUs of other architectures.
            if {'HW_ARCH_AARCH64', 'HW_ARCH_X86_64'} <= set(
                provider['traits']
            ):
                self.emulating.add(name)
            for usage in provider['usages']:
                self.free[name][usage['resource_class']] += (
                    usage['capacity'] - usage['used']
                )
            for each in provider['allocations']:
                if self.places.get(each['consumer_uuid']) == name:
                    self.held[each['consumer_uuid']].update(each['amounts'])

    def move(self, row):
        key, source, target = row['ID'], row['Source'], row['Target']
        server, old, new = (
            self.servers[key],
            self.hosts[source],
            self.hosts[target],
        )
        assert self.places[key] == source, row
        assert (new['state'], new['status']) == ('up', 'enabled'), row
        assert server.get('pinned_zone') in (None, self.zones[target]), row
        if server['status'] != 'SHUTOFF':
            assert new['hypervisor_version'] >= old['hypervisor_version'], row
            lacks = set(old['cpu']['features']) - set(new['cpu']['features'])
            is_emulated = {source, target} <= self.emulating
            assert not lacks or is_emulated or row['CPU'] == 'at-risk', row
        if group := self.groups.get(key):
            there = [
                self.places.get(each) for each in group['member_ids']
            ].count(target)
            assert group['policy'] != 'affinity', row
            if group['policy'] == 'anti-affinity':
                assert there < group.get('max_per_host', 1), row
        for name, amount in self.held[key].items():
            assert self.free[target][name] >= amount, (row, name)
        self.free[target].subtract(self.held[key])
        self.free[source].update(self.held[key])
        self.counts.update({source: -1, target: 1})
        self.places[key] = target


def check(facts, hosts, moves, max_hosts=None):
    """Take the file's bytes and both kinds of rows, and count the waves."""
    cloud = Cloud(json.loads(facts))
    assert len({row['Host'] for row in hosts}) == len(hosts)
    assert [row['Wave'] for row in moves] == sorted(
        row['Wave'] for row in moves
    )
    waves = collections.defaultdict(dict)
    for row in hosts:
        assert (row['Wave'] is None) == bool(row['Blocker']), row
        waves[row['Wave']][row['Host']] = row['Guests']
    waves.pop(None, None)
    assert sorted(waves) == list(range(1, len(waves) + 1))
    assert {row['Wave'] for row in moves} <= waves.keys()
    for number, out in sorted(waves.items()):
        assert len(out) <= (max_hosts or len(out))
        assert out == {host: cloud.counts[host] for host in out}
        for row in moves:
            if row['Wave'] == number:
                assert row['Source'] in out and row['Target'] not in out, row
                cloud.move(row)
        assert not any(cloud.counts[host] for host in out)
    return len(waves)
