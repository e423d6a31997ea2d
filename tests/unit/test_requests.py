"""Paging, microversions, retries, refusals and the number of requests."""

import random
import re
import types

import pytest
import requests

from osc_virtcheck.collect.http import failures, paging
from osc_virtcheck.collect.nova import client

LIST = 'hypervisor accel list -c ID'


def fleet(cloud, count):
    return [cloud.add_host(f'cmp{number}') for number in range(count)]


def test_a_short_page_is_not_the_last(cloud, openstack):
    ids = fleet(cloud, 1203)
    cloud.hypervisors[400]['service'] = None
    del ids[400]
    result = openstack(f'{LIST} --parallel 1')
    assert (result.column('ID'), result.code) == (ids, 0)
    assert len(ids) == 1202


@pytest.mark.parametrize('seed', range(6))
def test_parts_lose_no_host_in_any_order(cloud, openstack, seed):
    chance = random.Random(seed)
    ids = fleet(cloud, 230)
    cloud.page_size = chance.choice([7, 100, 1000])
    chance.shuffle(cloud.hypervisors)
    # A marker between the parts can be a host that Nova does not list.
    middle = next(h for h in cloud.hypervisors if h['id'] == ids[120])
    if seed % 3 == 1:
        cloud.hypervisors.remove(middle)
    elif seed % 3 == 2:
        middle['service'] = None
    if seed % 3:
        del ids[120]
    assert openstack(LIST).column('ID') == ids
    assert cloud.requests(f'marker={middle["id"]}')


def test_a_marker_that_is_refused(cloud, openstack):
    ids = fleet(cloud, 230)
    cloud.fail(f'marker={ids[120]}', 400)
    assert openstack(LIST).column('ID') == ids


def test_a_marker_that_vanishes(cloud, openstack):
    ids = fleet(cloud, 9)
    cloud.page_size = 4
    cloud.fail(f'marker={ids[3]}', 400)
    assert openstack(LIST).column('ID') == ids


@pytest.mark.parametrize('parallel', [1, 8])
@pytest.mark.parametrize('count', [0, 4, 5, 10, 11, 48])
def test_two_halves_lose_no_server(
    cloud, openstack, monkeypatch, count, parallel
):
    monkeypatch.setattr(paging, 'SPLIT_FROM', 5)
    cloud.page_size = 5
    cloud.add_host('cmp')
    ids = [cloud.add_server(f'vm{number}', 'cmp') for number in range(count)]
    result = openstack(
        f'server domain-type --all-projects --parallel {parallel}'
    )
    assert (result.column('ID'), result.code) == (ids, 0)
    assert len(cloud.requests('/servers/detail')) <= count // 5 + 4


def test_an_unscheduled_server_heads_the_list(cloud, openstack, monkeypatch):
    monkeypatch.setattr(paging.Pace, 'FIRST', 5)
    cloud.page_size = 5
    cloud.add_host('cmp')
    ids = [cloud.add_server(f'vm{number}', 'cmp') for number in range(200)]
    ids.append(cloud.add_server('waiting', None, 'BUILD'))
    result = openstack('server domain-type --all-projects')
    assert result.column('ID') == ids


@pytest.mark.parametrize(
    ('each_s', 'sizes'),
    [
        (0.006, [100, 200, 400, 800, 1000]),
        # What the lab's Nova takes for a host of a zone of 4,000.
        (0.23, [100, 65, 65, 65, 65]),
        (0.8, [100, 25, 25, 25, 25]),
    ],
)
def test_pages_of_servers_stay_well_within_the_timeout(
    cloud, openstack, monkeypatch, each_s, sizes
):
    def asked():
        pages = cloud.requests('/servers/detail')
        return [int(page.qs['limit'][0]) for page in pages]

    clock = types.SimpleNamespace(monotonic=lambda: sum(asked()) * each_s)
    monkeypatch.setattr(client, 'time', clock)
    cloud.add_host('cmp')
    ids = [cloud.add_server(f'vm{number}', 'cmp') for number in range(1600)]
    result = openstack('server domain-type --all-projects --parallel 1')
    assert (result.column('ID'), result.code) == (ids, 0)
    assert asked()[:5] == sizes


def test_a_page_that_repeats(cloud, openstack):
    fleet(cloud, 2)
    cloud.fail(
        'os-hypervisors/detail', {'json': {'hypervisors': cloud.hypervisors}}
    )
    assert 'same page again' in openstack(LIST).error()


def test_server_groups_that_repeat(cloud, saved):
    cloud.add_server_group('apart', 'anti-affinity', [])
    page = {'server_groups': cloud.server_groups}
    cloud.fail('os-server-groups', {'json': page})
    assert saved(code=4).read_text().count('check any proxy') == 1


def test_the_only_marker_of_a_page_vanishes(cloud, openstack):
    ids = fleet(cloud, 3)
    cloud.page_size = 1

    def delete(body):
        if cloud.hypervisors[0]['id'] == ids[0]:
            del cloud.hypervisors[0]

    cloud.edit('os-hypervisors', delete)
    assert openstack(LIST).column('ID') == ids


def test_a_provider_that_goes_after_it_was_listed(cloud, openstack):
    ids = fleet(cloud, 12)
    cloud.max_candidates = 0
    cloud.edit('providers$', lambda body: cloud.providers.pop(ids[3]))
    result = openstack(LIST)
    assert (result.code, result.err.split(':')[0]) == (4, 'cmp3.test')


def test_a_bad_record_costs_only_itself(cloud, openstack):
    ids = fleet(cloud, 3)
    cloud.hypervisors[1]['state'] = None
    result = openstack(LIST)
    assert (result.column('ID'), result.code) == ([ids[0], ids[2]], 4)
    assert result.err.startswith("cmp1.test: Nova's record cannot be read")
    assert 'cannot be read' in openstack('hypervisor accel show cmp1').error()


def test_a_service_without_a_zone(cloud, openstack):
    fleet(cloud, 1)
    services = [{'host': 'cmp0', 'status': 'enabled'}]
    cloud.fail('os-services', {'json': {'services': services}})
    assert 'no zone' in openstack('hypervisor capacity --by zone').error()


def test_an_active_server_without_a_host(cloud, openstack):
    cloud.add_server('vm', None)
    result = openstack('server domain-type')
    assert (result.json, result.code) == ([], 4)
    assert 'on no host' in result.err


@pytest.mark.parametrize('pin', ['2.1', '2.88', '2.96'])
def test_a_pin_changes_no_request(cloud, openstack, pin):
    fleet(cloud, 1)
    assert openstack(f'--os-compute-api-version {pin} {LIST}').code == 0
    sent = {
        r.headers['OpenStack-API-Version'] for r in cloud.requests('os-hyp')
    }
    assert sent == {'compute 2.87'}


def test_2_87_refused_although_on_offer(cloud, openstack):
    ids = fleet(cloud, 1)
    cloud.mocker.get(
        re.compile('nova'),
        request_headers={'OpenStack-API-Version': 'compute 2.87'},
        status_code=406,
    )
    assert openstack(LIST).column('ID') == ids


def test_a_cloud_that_is_too_old(cloud, openstack):
    cloud.versions = ('2.1', '2.79')
    assert 'needs 2.87 (Ussuri)' in openstack(LIST).error()


@pytest.mark.parametrize(
    'fault',
    [
        429,
        500,
        503,
        {'exc': requests.ConnectionError},
        {'exc': requests.exceptions.ChunkedEncodingError},
        {'text': '{"hypervisors": [{"id"'},
        {'text': '<html>Maintenance</html>'},
    ],
    ids=str,
)
def test_retries_are_bounded(cloud, openstack, fault):
    ids = fleet(cloud, 1)
    cloud.fail('os-hypervisors', fault, fault, None)
    assert openstack(LIST).column('ID') == ids

    cloud.fail('os-hypervisors', fault)
    cloud.mocker.reset_mock()
    assert (
        openstack(LIST)
        .error()
        .startswith('Cannot read the hypervisors: Nova ')
    )
    assert len(cloud.requests('os-hypervisors')) == 3


@pytest.mark.parametrize(
    ('header', 'pause_s'), [('2', 2), ('3600', 10), ('soon', 0)]
)
def test_retry_after(cloud, openstack, monkeypatch, header, pause_s):
    pauses = []
    monkeypatch.setattr(failures.time, 'sleep', pauses.append)
    busy = {'status_code': 429, 'headers': {'Retry-After': header}}
    cloud.fail('os-hypervisors', busy, None)
    assert (openstack(LIST).code, pauses) == (0, [pause_s])


def test_a_timeout_is_final(cloud, openstack):
    cloud.fail('os-hypervisors', {'exc': requests.ReadTimeout})
    assert 'within 7 s' in openstack(f'{LIST} --timeout 7').error()
    assert len(cloud.requests('os-hypervisors')) == 1


def test_the_timeout_covers_login_and_discovery(cloud, openstack, monkeypatch):
    monkeypatch.setenv('VIRTCHECK_TIMEOUT', '7')
    fleet(cloud, 1)
    assert openstack(LIST).code == 0
    assert {request.timeout for request in cloud.requests()} == {7}


def test_a_kind_of_read_that_always_stalls_is_given_up(cloud, openstack):
    fleet(cloud, 100)
    cloud.fail('/inventories', {'exc': requests.ReadTimeout})
    assert openstack('hypervisor headroom').code == 4
    assert len(cloud.requests('/inventories')) <= 16


def test_a_service_that_has_died_is_left_alone(cloud, openstack):
    fleet(cloud, 100)
    cloud.fail('/inventories', {'exc': requests.ReadTimeout})
    result = openstack('hypervisor capacity')
    assert (set(result.column('Free')), result.code) == ({None}, 4)
    assert len(result.lines) == 1
    assert len(cloud.requests('/inventories')) <= 16


def test_a_wrong_placement_endpoint_is_not_a_missing_provider(
    cloud, openstack
):
    fleet(cloud, 1)
    cloud.fail('/resource_providers', 404)
    assert openstack('hypervisor accel show cmp0').code == 4


def test_a_403_names_the_rule_and_the_role(cloud, openstack):
    cloud.is_admin = False
    line = openstack(LIST).error()
    assert (
        'os_compute_api:os-hypervisors:list-detail needs the admin role'
        in line
    )


@pytest.mark.parametrize(
    ('fault', 'cause'),
    [
        (401, 'check the credentials'),
        ({'exc': requests.ConnectionError}, 'cannot be reached'),
    ],
)
def test_a_login_that_fails(cloud, openstack, fault, cause):
    cloud.fail('/auth/tokens', fault)
    line = openstack(LIST).error()
    assert line.startswith('Cannot log in: Keystone')
    assert cause in line


def test_no_login_at_all(openstack):
    assert 'auth' in openstack(LIST).error()


@pytest.mark.parametrize(
    'line',
    [
        'hypervisor accel show cmp7',
        'hypervisor capacity cmp7 --resource-class VCPU',
        'server domain-type vm7',
        'server domain-type --host cmp7',
    ],
)
def test_one_host_or_server_never_lists_the_cloud(cloud, openstack, line):
    fleet(cloud, 30)
    for number in range(30):
        cloud.add_server(f'vm{number}', f'cmp{number}')
    assert openstack(line).code == 0
    assert len(cloud.requests()) <= 12
    assert not cloud.requests(r'hypervisors/detail\?limit|providers$|MB%3A1$')


def test_requests_for_a_list_do_not_grow_with_the_hosts(cloud, openstack):
    fleet(cloud, 150)
    assert openstack('hypervisor capacity --by zone').code == 0
    assert len(cloud.requests()) <= 12


@pytest.mark.parametrize(
    'options',
    [
        '--timeout 0',
        '--timeout nan',
        '--timeout x',
        '--parallel 0',
        '--aggregate ""',
        '--facts ""',
    ],
)
def test_bad_usage(openstack, options):
    result = openstack(f'{LIST} {options}')
    assert result.code == 2
    assert options.split()[0] in result.lines[-1]
