import contextlib
import os
import shlex
import subprocess
import uuid

import openstack as sdk
import pytest

from tests.functional.lab import Lab
from tests.functional.waiting import delete_server
from tests.result import Result
from tools import environment
from tools.proxy import Proxy


@pytest.fixture(autouse=True, scope='session')
def _needs_a_cloud():
    if not (os.environ.get('OS_CLOUD') or os.environ.get('OS_AUTH_URL')):
        pytest.exit('Set OS_CLOUD to the admin login of a test cloud', 1)


def pytest_runtest_setup(item):
    if item.get_closest_marker('lab') and not Lab().is_the_cloud:
        pytest.skip('the cloud is not the lab')


@pytest.fixture(scope='session')
def lab():
    return Lab()


@pytest.fixture(scope='session')
def openstack():
    """Run the installed command; ``-f json`` unless told not to."""

    def run(line, *words, output='json', env=None):
        argv = [environment.OPENSTACK, *shlex.split(line), *map(str, words)]
        if output:
            argv += ['-f', output]
        done = subprocess.run(
            argv,
            capture_output=True,
            text=True,
            env={**os.environ, **(env or {})},
            timeout=900,
        )
        assert 'Traceback' not in done.stderr, done.stderr
        return Result(done.returncode, done.stdout, done.stderr)

    return run


@pytest.fixture(scope='session')
def admin():
    """An SDK connection, to set things up and to check answers against."""
    with contextlib.closing(sdk.connect()) as connection:
        yield connection


@pytest.fixture
def proxy():
    """A proxy in front of the lab. Run with ``env=proxy.environment``."""
    with Proxy() as running:
        yield running


@pytest.fixture(scope='session')
def facts_file(openstack, tmp_path_factory):
    """The whole cloud, saved once for the run."""
    path = tmp_path_factory.mktemp('facts') / 'cloud.json.gz'
    result = openstack('hypervisor facts save --file', path, output=None)
    assert (result.code, result.out, result.err) == (0, '', '')
    return path


@pytest.fixture(scope='session')
def compute_host(admin, lab):
    """The service host of a real hypervisor that can boot a server."""
    if lab.is_the_cloud:
        return 'compute-01'
    return next(
        service.host
        for service in admin.compute.services(binary='nova-compute')
        if (service.state, service.status) == ('up', 'enabled')
    )


@pytest.fixture(scope='session')
def small_flavor(admin):
    flavor = admin.compute.create_flavor(
        name=f'virtcheck-{uuid.uuid4().hex[:8]}', vcpus=1, ram=256, disk=1
    )
    yield flavor
    admin.compute.delete_flavor(flavor)


@pytest.fixture(scope='session')
def image(admin):
    """A small image that boots: the lab's, or DevStack's CirrOS."""
    for found in admin.image.images(status='active'):
        if found.name == 'linux' or 'cirros' in found.name.lower():
            return found
    pytest.fail(
        "The cloud has no image named 'linux' and no CirrOS", pytrace=False
    )


@pytest.fixture
def boot(admin, compute_host, image, small_flavor):
    """Boot servers on ``compute_host``, and delete them after the test."""
    booted = []

    def create(name):
        server = admin.compute.create_server(
            name=name,
            image_id=image.id,
            flavor_id=small_flavor.id,
            networks='none',
            availability_zone=f':{compute_host}',
        )
        booted.append(server)
        return admin.compute.wait_for_server(server, interval=1, wait=300)

    yield create
    for server in booted:
        delete_server(admin, server)


@pytest.fixture
def ordinary_user(lab):
    """A login without root on the lab's hosts, which share their users."""
    name = f'virtcheck-{uuid.uuid4().hex[:8]}'
    # No password matches "*", yet sshd does not count the account as locked.
    options = ['--no-create-home', '--home-dir=/', '--password=*']
    lab.run('on', 'compute-01', 'useradd', *options, '--shell=/bin/sh', name)
    yield name
    lab.run('on', 'compute-01', 'userdel', '--force', name)
