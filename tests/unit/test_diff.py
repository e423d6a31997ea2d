"""``hypervisor facts diff``. Each test knows the changes that it has made."""

import datetime
import gzip
import json
import pathlib

import pytest
from msgspec.structs import replace

from osc_virtcheck.facts import file
from osc_virtcheck.facts.diff import diff
from osc_virtcheck.facts.diff.files import File
from osc_virtcheck.model.base import (
    NOT_ASKED,
    CannotAnswer,
    Failure,
    Listing,
    ReadError,
)
from osc_virtcheck.model.fetch import Fetch
from osc_virtcheck.model.nodes import Aggregate, Service
from osc_virtcheck.model.providers import Allocation, Usage
from osc_virtcheck.model.selection import NodeSelector
from osc_virtcheck.model.servers import Server, ServerAt
from osc_virtcheck.model.snapshot import Cloud
from tests.unit import snapshots, test_questions
from tests.unit.audit.conftest import healthy
from tests.unit.audit.hosts import vary
from tests.unit.fake_cloud import TCG_TRAITS, stock

__all__ = ['healthy']

FIRST_RELEASE = pathlib.Path(__file__).parent / 'data' / 'facts-v1.json.gz'
SMALL = {'VCPU': 1, 'MEMORY_MB': 512}
FAILED = Failure('no answer')
HOUR = datetime.timedelta(hours=1)
LAN9118 = 'COMPUTE_NET_VIF_MODEL_LAN9118'

# The hosts a and b, and the server vm on a.
PLAIN = test_questions.cloud(
    aggregates=(Aggregate(1, 'uuid', 'rack', frozenset('a')),),
    aggregate_members={'uuid': frozenset('a')},
    busy_servers=(),
)
(A, B), (VM,) = PLAIN.nodes.items, PLAIN.servers.items
ROOT_A, ROOT_B = PLAIN.providers
EMULATING = replace(ROOT_A, traits=frozenset(TCG_TRAITS))


def compare(old, new, **options):
    asked = diff.Options(**options)
    files = []
    for name, facts in (('old', old), ('new', new)):
        diff.read(fetch := Fetch(facts), asked)
        files.append(File(name, fetch.result()))
    return diff.answer(*files, asked)


def rows(result):
    return [tuple(row.values()) for row in result.json]


def test_churn(cloud, openstack, saved):
    hosts = {name: cloud.add_host(name) for name in ('a', 'b', 'c', 'gone')}
    cloud.add_aggregate('rack', ['a'], ssd='true')
    ids = {}
    for name in ('deleted', 'moved', 'resized', 'renamed', 'bare', 'web'):
        ids[name] = cloud.add_server(name, 'a')
        cloud.allocate(ids[name], hosts['a'], **SMALL)
    cloud.add_server('archived', 'a', 'DELETED')
    servers = {server['name']: server for server in cloud.servers}
    old = saved(name='old')

    def release(name):
        provider = cloud.providers[hosts['a']]
        del provider['allocations'][ids[name]]
        for resource_class, amount in SMALL.items():
            provider['resources'][resource_class]['used'] -= amount

    for name in ('deleted', 'moved', 'resized', 'bare'):
        release(name)
    servers['deleted']['status'] = 'DELETED'
    servers['moved']['OS-EXT-SRV-ATTR:host'] = 'b'
    servers['moved']['OS-EXT-SRV-ATTR:hypervisor_hostname'] = 'b.test'
    cloud.allocate(ids['moved'], hosts['b'], **SMALL)
    servers['resized']['flavor'] |= {'original_name': 'big', 'vcpus': 2}
    cloud.allocate(ids['resized'], hosts['a'], VCPU=2, MEMORY_MB=512)
    servers['renamed'] |= {'name': 'db', 'updated': '2021-01-01T00:00:00Z'}
    cloud.servers.remove(servers['archived'])
    twin = cloud.add_server('web', 'b')
    cloud.allocate(twin, hosts['b'], **SMALL)
    cloud.providers[hosts['a']]['resources']['VCPU']['allocation_ratio'] = 4.0
    cloud.providers[hosts['b']]['traits'].append(LAN9118)
    cloud.providers[hosts['b']]['resources']['VGPU'] = stock(2)
    cloud.hypervisors[2]['status'] = 'disabled'
    cloud.aggregates[0] |= {'hosts': ['b'], 'metadata': {'gpu': 'true'}}
    cloud.add_aggregate('east', ['c'], availability_zone='east')
    del cloud.hypervisors[3], cloud.providers[hosts['gone']]
    cloud.add_host('new')

    result = openstack('hypervisor facts diff', old, saved(name='new'))

    assert rows(result) == [
        ('host', 'b.test', 'changed', 'Accelerator', 'kvm', 'tcg'),
        ('host', 'b.test', 'changed', 'Traits', [], [LAN9118]),
        ('host', 'c.test', 'changed', 'Zone', 'nova', 'east'),
        ('host', 'c.test', 'changed', 'Status', 'enabled', 'disabled'),
        ('host', 'gone.test', 'removed', 'Zone', 'nova', None),
        ('host', 'new.test', 'added', 'Zone', None, 'nova'),
        ('server', 'db', 'changed', 'Name', 'renamed', 'db'),
        ('server', 'deleted', 'removed', 'Host', 'a', None),
        ('server', 'moved', 'changed', 'Host', 'a', 'b'),
        ('server', 'resized', 'changed', 'Flavor', 'small', 'big'),
        ('server', f'web ({twin})', 'added', 'Host', None, 'b'),
        ('inventory', 'a.test VCPU', 'changed', 'Ratio', 1.0, 4.0),
        ('inventory', 'b.test VGPU', 'added', 'Total', None, 2),
        ('aggregate', 'east', 'added', 'Hosts', None, ['c']),
        ('aggregate', 'rack', 'changed', 'Hosts', ['a'], ['b']),
        ('aggregate', 'rack', 'changed', 'Property ssd', 'true', None),
        ('aggregate', 'rack', 'changed', 'Property gpu', None, 'true'),
        *(
            ('finding', name, 'added', 'Severity', None, severity)
            for name, severity in (
                ('emulated-host b.test', 'warn'),
                ('missing-allocation a.test bare', 'fail'),
                ('no-headroom nova', 'info'),
            )
        ),
    ]
    assert result.code == 0, result.err


def test_a_down_cell_removes_nothing(cloud, openstack, saved):
    for name in 'ab':
        cloud.add_host(name)
        cloud.add_server(f'on-{name}', name)
    old = saved(name='old')
    cloud.down_cell_hosts = {'b'}
    cloud.servers[0]['status'] = 'PAUSED'

    result = openstack('hypervisor facts diff', old, saved(name='new', code=4))

    assert rows(result) == [
        ('server', 'on-a', 'changed', 'Status', 'ACTIVE', 'PAUSED')
    ]
    assert result.code == 4
    assert 'new: a cell is down' in result.err
    assert 'Not compared: server on-b, only in' in result.err


# Each kind of object and of finding is there to be lost.
FAULTY = replace(
    PLAIN,
    nodes=Listing((replace(A, state='down'), B)),
    providers=(
        replace(EMULATING, usages=(Usage('VCPU', 1, 2),)),
        replace(
            ROOT_B,
            usages=(Usage('VCPU', 1, 0), ROOT_B.usages[1]),
            allocations=(Allocation('x', SMALL),),
        ),
    ),
    aggregate_members={'uuid': frozenset()},
)
UNREAD = (ReadError('a', 'no answer'),)
LOSSES = {
    'node': {'nodes': Listing((B,), UNREAD)},
    'server': {'servers': Listing((), UNREAD)},
    'servers': {'servers': FAILED},
    'hidden-host': {
        'servers': Listing(
            (replace(VM, host_is_hidden=True, service_host=None),)
        )
    },
    'cell': {
        'services': FAILED,
        'nodes': Listing((B,)),
        'servers': Listing((Server('vm', 'UNKNOWN', 'project'),)),
    },
    'aggregates': {'aggregates': FAILED},
    'members': {'aggregate_members': {'uuid': FAILED}},
    'providers': {'providers': FAILED},
    **{
        part: {
            'providers': tuple(
                replace(each, **{part: FAILED}) for each in FAULTY.providers
            )
        }
        for part in ('traits', 'usages', 'inventories', 'allocations')
    },
}


@pytest.mark.parametrize('name', LOSSES)
def test_a_failed_read_is_no_change(name):
    partial = replace(FAULTY, **LOSSES[name])

    for pair, which in ((FAULTY, partial), 'new'), ((partial, FAULTY), 'old'):
        result = compare(*pair)

        assert (result.rows, result.is_complete) == ([], False)
        assert all(f'for {which}:' in e.reason for e in result.errors)


def test_the_findings_that_those_reads_could_lose():
    found = [
        r.name for r in compare(PLAIN, FAULTY).rows if r.kind == 'finding'
    ]

    assert found == [
        'aggregate-sync a rack',
        'emulated-host a',
        'host-down a',
        'no-headroom az',
        'over-capacity a VCPU',
    ]


def test_a_failure_on_one_host_hides_nothing_on_another():
    new = replace(PLAIN, providers=(EMULATING, replace(ROOT_B, traits=FAILED)))

    assert [(r.name, r.field) for r in compare(PLAIN, new).rows] == [
        ('a', 'Accelerator'),
        ('a', 'Traits'),
        ('emulated-host a', 'Severity'),
    ]


def test_a_finding_that_ages_is_the_same_finding():
    busy = (ServerAt(VM, snapshots.NOW - 3 * HOUR),)
    old = replace(PLAIN, busy_servers=busy)
    new = replace(old, saved_at=snapshots.NOW + 9 * HOUR)

    assert [r.name for r in compare(PLAIN, old).rows] == ['stuck-server a vm']
    assert compare(old, new).rows == []

    skipped = compare(replace(old, busy_servers=NOT_ASKED), new)
    assert (skipped.rows, skipped.is_complete) == ([], True)
    assert 'stuck-server, as old lacks' in ' '.join(skipped.remarks)


def test_each_zone_has_its_own_finding():
    def zones(first, second):
        services = (Service('a', first), Service('b', second))
        return replace(PLAIN, services=services)

    found = compare(zones('az-1', 'az-2'), zones('az-2', 'az-1')).rows

    assert [(r.name, r.change) for r in found if r.kind == 'finding'] == [
        ('no-headroom az-1', 'removed'),
        ('no-headroom az-2', 'added'),
    ]


def test_probes_count_only_if_both_files_have_them(healthy):
    def probed(probe):
        return replace(PLAIN, probes={'a': probe, 'b': healthy})

    broken = probed(vary(healthy, kvm=False, kernel_version='9'))

    found = compare(probed(healthy), broken).rows
    assert {(r.name, r.field, r.after) for r in found} >= {
        ('a', 'Accelerator', 'broken'),
        ('a', 'Kernel Version', '9'),
        ('kvm-broken a', 'Severity', 'fail'),
    }
    for old, is_complete in ((PLAIN, True), (probed(FAILED), False)):
        result = compare(old, broken)
        assert (result.rows, result.is_complete) == ([], is_complete)
        assert 'Not compared: the probes' in ' '.join(result.remarks)


def test_fields_that_the_first_release_did_not_store():
    first = json.loads(gzip.decompress(FIRST_RELEASE.read_bytes()))
    new = file.load('demo')
    old = json.loads(file.encode(new, compress=False))
    old = {key: value for key, value in old.items() if key in first}
    old['cloud'] = first['cloud']
    for key in ('hosts', 'servers'):
        stored = {name for record in first[key]['items'] for name in record}
        old[key]['items'] = [
            {name: record[name] for name in stored & record.keys()}
            for record in old[key]['items']
        ]

    result = compare(file.decode(json.dumps(old).encode()), new)

    assert (result.rows, result.is_complete) == ([], True)
    assert 'as old lacks their facts' in ' '.join(result.remarks)


@pytest.mark.parametrize(
    ('selector', 'expected'),
    [
        (NodeSelector(names=('a',)), ['vm', 'rack']),
        (NodeSelector(names=('b',)), ['b', 'vm']),
        (NodeSelector(zones=('west',)), ['b', 'vm']),
        (NodeSelector(zones=('west',), aggregates=('rack',)), []),
    ],
    ids=['source', 'target', 'new-zone', 'neither'],
)
def test_a_selector_selects_in_either_file(selector, expected):
    new = replace(
        PLAIN,
        services=(Service('a', 'az'), Service('b', 'west')),
        servers=Listing((replace(VM, service_host='b'),)),
        aggregates=(),
    )

    assert [
        r.name for r in compare(PLAIN, new, nodes=selector).rows
    ] == expected


ELSEWHERE = snapshots.snapshot([snapshots.node('z')])
HERE = replace(PLAIN, cloud=Cloud((2, 103), name='prod', region='One'))
REGION_TWO = replace(HERE.cloud, region='Two')


@pytest.mark.parametrize(
    ('new', 'remark'),
    [
        (
            replace(HERE, saved_at=snapshots.NOW - 2 * HOUR),
            '2 hours after new',
        ),
        (replace(HERE, cloud=REGION_TWO), 'new from the cloud prod in Two'),
        (ELSEWHERE, 'no host, server or aggregate in common'),
    ],
    ids=['order', 'renamed', 'unnamed'],
)
def test_a_doubtful_pair(new, remark):
    assert remark in ' '.join(compare(HERE, new).remarks)
    assert remark not in ' '.join(compare(HERE, HERE).remarks)


@pytest.mark.parametrize(
    ('new', 'options', 'message'),
    [
        (replace(ELSEWHERE, cloud=REGION_TWO), {}, 'of one cloud and region'),
        (replace(HERE, is_redacted=True), {}, 'new is redacted'),
        (HERE, {'nodes': NodeSelector(('typo',))}, "service host 'typo'"),
    ],
    ids=['region', 'redacted', 'host'],
)
def test_a_pair_that_is_refused(new, options, message):
    with pytest.raises(CannotAnswer, match=message):
        compare(HERE, new, **options)


def test_two_clouds_with_one_name_are_refused():
    old, new = (
        replace(facts, cloud=replace(HERE.cloud, project_id=project_id))
        for facts, project_id in ((HERE, 'a'), (ELSEWHERE, 'b'))
    )
    with pytest.raises(CannotAnswer, match='no ID in common'):
        compare(old, new)


def test_the_shell(openstack, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv('VIRTCHECK_TIMEOUT', '5')
    server = replace(VM, name='web\x1b', status='PAUSED')
    new = replace(PLAIN, servers=Listing((server,)))
    for name, facts in (('old', PLAIN), ('new', new)):
        pathlib.Path(name).write_bytes(file.encode(facts, compress=False))

    table = openstack('hypervisor facts diff old new --long', output=None)
    missing = openstack('hypervisor facts diff old nowhere')

    assert r'| web\x1b (vm) | changed | Status | ACTIVE | PAUSED ' in table.out
    assert 'nowhere: No such file' in missing.error()
