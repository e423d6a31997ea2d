import contextlib
import os
import shlex
import subprocess
import uuid

import openstack as sdk
import pytest

from tests.functional.lab import Lab
from tests.functional.placement import Placement
from tests.functional.waiting import delete_server
from tests.result import Result
from tools import environment
from tools.proxy import Proxy

# Nodes and seed. It has every kind of fault, and lists of several pages.
USUAL_FLEET = (210, 1)


@pytest.fixture(autouse=True, scope='session')
def _needs_a_cloud():
    if not (os.environ.get('OS_CLOUD') or os.environ.get('OS_AUTH_URL')):
        pytest.exit('Set OS_CLOUD to the admin login of a test cloud', 1)


@pytest.fixture(autouse=True, scope='session')
def _no_cache():
    """Many tests edit a database by hand, which no refresh can see."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv('VIRTCHECK_NO_CACHE', 'true')
        yield


@pytest.fixture
def cache_home(tmp_path):
    """The variables that give a command a cache of this test's own."""
    return {'VIRTCHECK_NO_CACHE': '', 'XDG_CACHE_HOME': f'{tmp_path}/cache'}


def fleet_of(item):
    marker = item.get_closest_marker('fleet')
    return marker.args if marker else USUAL_FLEET


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes():
    """Build the fleet once, before the workers would each do so."""
    if Lab().is_the_cloud:
        Lab().use_fleet(*USUAL_FLEET)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Order the tests so that each fleet and facts file is made once."""
    items.sort(key=fleet_of)
    for item in items:
        if 'facts_file' in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group('facts_file'))


def pytest_runtest_setup(item):
    if Lab().is_the_cloud:
        Lab().use_fleet(*fleet_of(item))
    elif item.get_closest_marker('lab'):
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
def probed(openstack, lab):
    """Run the command with a probe. Name only real hosts of the lab."""

    def run(line, *words):
        options = '--probe', 'ssh', '--ssh-config', lab.ssh_config
        return openstack(line, *words, *options)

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
    """Boot servers, and delete them after the test."""
    booted = []

    def create(name, host=compute_host, **options):
        usual = {
            'image_id': image.id,
            'flavor_id': small_flavor.id,
            'networks': 'none',
            'availability_zone': f':{host}',
        }
        server = admin.compute.create_server(name=name, **usual | options)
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


@pytest.fixture
def undo():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def placement(admin, undo):
    return Placement(admin, undo)


@pytest.fixture
def usable(lab):
    """The hypervisor hostname and service host of usable nodes, by UUID."""
    rows = lab.sql(
        'select n.uuid, n.hypervisor_hostname, n.host '
        'from nova_cell1.compute_nodes n join nova_cell1.services s '
        "on s.host = n.host and s.binary = 'nova-compute' and not s.deleted "
        'where not (n.deleted or s.disabled or s.forced_down) '
        # Placement cannot know that this one's KVM is broken.
        "and n.host != 'compute-02' order by n.id"
    )
    return {key: (name, host) for key, name, host in rows}


@pytest.fixture
def configured(lab, tmp_path):
    @contextlib.contextmanager
    def configure(text):
        (tmp_path / 'scheduler.conf').write_text(text)
        try:
            lab.run('configure-scheduler', tmp_path / 'scheduler.conf')
            yield tmp_path / 'scheduler.conf'
        finally:
            lab.run('configure-scheduler')

    return configure


@pytest.fixture
def aggregate(admin, undo):
    """Create host aggregates, and delete them after the test."""

    def create(hosts, **metadata):
        made = admin.compute.create_aggregate(
            name=f'virtcheck-{uuid.uuid4().hex[:8]}'
        )
        undo.callback(admin.compute.delete_aggregate, made)
        for host in hosts:
            admin.compute.add_host_to_aggregate(made, host)
            undo.callback(admin.compute.remove_host_from_aggregate, made, host)
        admin.compute.set_aggregate_metadata(made.id, metadata)
        return admin.compute.get_aggregate(made.id)

    return create
