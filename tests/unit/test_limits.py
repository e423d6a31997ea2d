"""Input past a stated limit, met by the installed command in 1 GB."""

import dataclasses
import gzip
import http.client
import itertools
import json
import os
import re
import subprocess
import sys

import pytest
import requests
from keystoneauth1.session import Session
from urllib3.connection import HTTPConnection

from osc_virtcheck.collect.http import limits
from osc_virtcheck.facts import file
from tests.result import Result
from tools import environment
from tools.proxy import PORTS, Ending, Proxy, Response

CAPPED = (
    'import os, resource, sys\n'
    'resource.setrlimit(resource.RLIMIT_DATA, (10**9, 10**9))\n'
    'os.execv(sys.argv[1], sys.argv[1:])'
)
MIB_OF_SPACES = gzip.compress(b' ' * (1 << 20))


def capped(line, *words, **variables):
    argv = [environment.OPENSTACK, *line.split(), *words]
    done = subprocess.run(
        [sys.executable, '-c', CAPPED, *argv],
        capture_output=True,
        text=True,
        env={**os.environ, 'no_proxy': '127.0.0.1', **variables},
        timeout=600,
    )
    return Result(done.returncode, done.stdout, done.stderr)


@pytest.fixture
def through(cloud):
    """Run against the fake cloud, with some of its answers spoiled."""

    def run(line, pattern='^$', spoil=None, **variables):
        def intercept(request, forward):
            reply = requests.request(
                request.method,
                f'http://{request.service}.test{request.path}',
                headers=request.headers,
                data=request.body,
            )
            text = reply.text
            for service in PORTS:
                text = text.replace(
                    f'http://{service}.test', proxy.url(service)
                )
            true = Response(reply.status_code, text.encode(), reply.headers)
            return spoil(true) if re.search(pattern, request.path) else true

        with Proxy(intercept) as proxy:
            return capped(line, **proxy.environment, **variables)

    return run


def test_many_endless_bodies_at_once(cloud, through):
    for number in range(10):
        cloud.add_host(f'cmp{number}')
    result = through(
        'hypervisor capacity --parallel 12',
        '/inventories',
        lambda true: dataclasses.replace(true, ending=Ending.FLOOD),
    )
    assert 'Placement sent an answer of more than 128 MiB' in result.err
    assert (result.code, len(result.lines)) == (4, 1)


def test_a_small_body_that_unpacks_past_the_limit(through):
    bomb = Response(200, MIB_OF_SPACES * 1500, {'Content-Encoding': 'gzip'})
    result = through('hypervisor capacity', '/auth/tokens', lambda true: bomb)
    assert 'Keystone sent an answer of more than 128 MiB' in result.error()


@pytest.mark.parametrize('status', [None, 200], ids=['headers', 'body'])
def test_an_answer_that_trickles(through, status):
    trickle = Response(status, ending=Ending.TRICKLE)
    # The version document comes first, so no other request can time out.
    result = through(
        'hypervisor capacity --timeout 0.3', '^/v3', lambda true: trickle
    )
    assert 'Keystone did not answer within 0.3 s' in result.error()


@pytest.mark.parametrize(
    ('answer', 'problem'),
    [
        (Response(None, ending=Ending.TRICKLE), 'did not answer within 2 s'),
        (Response(200, ending=Ending.TRICKLE), 'did not answer within 2 s'),
        (
            Response(200, MIB_OF_SPACES * 1500, {'Content-Encoding': 'gzip'}),
            'sent an answer of more than 128 MiB',
        ),
    ],
    ids=['slow-headers', 'slow-body', 'gzip-bomb'],
)
def test_the_limits_hold_after_the_login(through, answer, problem):
    result = through(
        'hypervisor capacity --timeout 2', '/os-hypervisors', lambda _: answer
    )
    assert f'Nova {problem}' in result.error()


def test_only_the_clients_session_is_limited_and_only_for_a_while():
    class ClientManager:
        session = Session()

        def setup_auth(self):
            pass

    manager = ClientManager()
    before = dict(manager.session.session.adapters)
    iter_content = requests.Response.iter_content
    with limits.enforced(manager):
        manager.setup_auth()
        manager.setup_auth()
        assert manager.session.session.adapters != before
        assert requests.Response.iter_content is iter_content
        assert HTTPConnection.response_class is http.client.HTTPResponse
    manager.setup_auth()
    assert manager.session.session.adapters == before


def test_a_list_past_the_limit(through):
    numbers = itertools.count()

    def more(true):
        page = [{'id': f'{next(numbers):036}'} for _ in range(100_001)]
        return Response(200, json.dumps({'servers': page}).encode())

    result = through('server domain-type --all-projects', '/servers', more)
    assert 'a list of more than 500,000 records' in result.error()


def test_a_facts_file_past_the_limit(tmp_path):
    path = tmp_path / 'facts.json.gz'
    path.write_bytes(MIB_OF_SPACES * 1500)
    line = capped('hypervisor capacity --facts', path).error()
    assert line.endswith('it is larger than the limit of 512 MiB')


def test_many_hosts_that_print_without_end(cloud, through, tmp_path):
    for number in range(20):
        cloud.add_host(f'cmp{number}')
    (tmp_path / 'ssh').write_text('#!/bin/sh\nexec cat /dev/zero\n')
    (tmp_path / 'ssh').chmod(0o755)
    result = through(
        'hypervisor accel list --probe ssh --timeout 500',
        PATH=f'{tmp_path}:{os.environ["PATH"]}',
    )
    assert (result.code, len(result.lines)) == (4, 1)
    assert 'it printed more than 64 MiB' in result.err


def test_out_of_memory(openstack, monkeypatch):
    def load(name):
        raise MemoryError

    monkeypatch.setattr(file, 'load', load)
    assert 'Out of memory' in openstack('flavor fit --facts demo').error()
