"""Faults that pass, and tokens that Keystone revokes."""

import json
import threading
import time

import pytest
import requests

from osc_virtcheck.collect.http import breaker, failures

CAPACITY = 'hypervisor capacity --resource-class VCPU'
HOSTS = 30
# Before the fixtures set them to nothing.
RETRY_DELAYS_S, OUTAGE_S = failures.RETRY_DELAYS_S, breaker.OUTAGE_S


@pytest.fixture(autouse=True)
def _fleet(cloud):
    for number in range(HOSTS):
        cloud.add_host(f'cmp{number}')


class Clock:
    """A time that passes only in the pauses of the command."""

    now = 1000.0

    def sleep(self, seconds):
        self.now += seconds


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(time, 'sleep', clock.sleep)
    monkeypatch.setattr(time, 'monotonic', lambda: clock.now)
    monkeypatch.setattr(failures, 'RETRY_DELAYS_S', RETRY_DELAYS_S)
    monkeypatch.setattr(breaker, 'OUTAGE_S', OUTAGE_S)
    return clock


def outage(cloud, clock, pattern, seconds):
    """Answer 503 for so long, from the first request that matches."""
    end = []

    def answer(request, context):
        end.append(clock.now + seconds)
        if clock.now < end[0]:
            context.status_code = 503
            return ''
        return cloud._answer(request, context)

    cloud.fail(pattern, {'text': answer})


@pytest.mark.parametrize(
    'pattern', ['/inventories', 'placement.test', 'nova.test', '/auth/tokens']
)
def test_five_seconds_of_503_cost_nothing(cloud, clock, openstack, pattern):
    outage(cloud, clock, pattern, 5)
    result = openstack(f'{CAPACITY} --parallel 1')
    assert (result.column('Free'), result.code) == ([8] * HOSTS, 0)


def test_a_longer_outage_costs_only_the_reads_within_it(
    cloud, clock, openstack
):
    outage(cloud, clock, '/inventories', 15)
    result = openstack(f'{CAPACITY} --parallel 1')
    assert (result.column('Free').count(None), result.code) == (2, 4)


def test_a_service_is_tried_again_after_a_rest(cloud, clock, saved):
    def slow(body):
        clock.sleep(5)

    cloud.fail('/inventories', *[{'exc': requests.ReadTimeout}] * 8, None)
    # Other reads go on, and take their time.
    cloud.edit('/allocations', slow)
    facts = json.loads(saved('--parallel', 1, code=4).read_text())
    is_read = [isinstance(p['inventories'], list) for p in facts['providers']]
    assert is_read == [False] * 11 + [True] * (HOSTS - 11)


class Keystone:
    """Revokes every token when the tenth inventory is asked for."""

    def __init__(self, cloud, *, new_password=False, revoked=1):
        self.logins = self.failed_logins = 0
        self._cloud = cloud
        self._new_password = new_password
        self._revoked = revoked
        self._has_revoked = False
        cloud.fail('.', {'text': self._answer})

    def _answer(self, request, context):
        if len(self._cloud.requests('/inventories')) >= 10:
            self._has_revoked = True
        body = self._cloud._answer(request, context)
        if request.url.endswith('/auth/tokens'):
            self.logins += 1
            context.headers['X-Subject-Token'] = str(self.logins)
            if self._has_revoked and self._new_password:
                self.failed_logins += 1
                context.status_code = 401
        elif self._has_revoked:
            if int(request.headers['X-Auth-Token']) <= self._revoked:
                context.status_code = 401
        return body


@pytest.fixture
def refused_together(monkeypatch):
    """Hold the first refusals until four threads have one."""
    meeting, request = threading.Barrier(4), requests.Session.request

    def held(*args, **kwargs):
        response = request(*args, **kwargs)
        if response.status_code == 401 and not meeting.broken:
            try:
                meeting.wait(30)
            except threading.BrokenBarrierError:
                return response
            meeting.abort()
        return response

    monkeypatch.setattr(requests.Session, 'request', held)


@pytest.mark.usefixtures('refused_together')
def test_a_revoked_token_costs_one_login(cloud, openstack):
    keystone = Keystone(cloud)
    result = openstack(CAPACITY)
    assert (result.column('Free'), result.code) == ([8] * HOSTS, 0)
    assert keystone.logins == 2


def test_a_new_token_that_is_revoked_too(cloud, openstack):
    Keystone(cloud, revoked=2)
    result = openstack(CAPACITY)
    assert (result.column('Free'), result.code) == ([8] * HOSTS, 0)


def test_a_changed_password_is_tried_once(cloud, openstack):
    keystone = Keystone(cloud, new_password=True)
    result = openstack(CAPACITY)
    assert result.code != 0
    assert 'Keystone answered 401' in result.err
    assert keystone.failed_logins == 1


def test_a_service_that_refuses_every_token_is_left_alone(cloud, openstack):
    cloud.fail('/inventories', 401)
    assert openstack(f'{CAPACITY} --parallel 1').code == 4
    assert len(cloud.requests('/auth/tokens')) < HOSTS
