"""The cache never changes an answer. ``--no-cache`` is the oracle."""

import datetime
import io
import os
import pwd
import stat

import pytest

import osc_virtcheck
from osc_virtcheck.collect.nova import changes
from osc_virtcheck.facts import file
from tests.result import pick
from tests.unit.churn import CHANGES, Site
from tests.unit.storage.hosts import add_hosts

HEADROOM = 'hypervisor headroom --long'
QUESTIONS = (
    'hypervisor audit --long --show-passed',
    'hypervisor drain waves --moves --long',
    'server domain-type --all-projects --long',
)
OTHER_QUESTIONS = (
    HEADROOM,
    'hypervisor overview',
    'hypervisor forecast',
    'hypervisor capacity --by project',
    'hypervisor capacity --what-if remove-host=h1',
)
PIN = 'pinned_availability_zone'


@pytest.fixture(autouse=True)
def folder(_isolated, monkeypatch, tmp_path):
    monkeypatch.delenv('VIRTCHECK_NO_CACHE')
    # So few servers would otherwise be read in one list.
    monkeypatch.setattr(changes, '_LISTED_PER_REQUEST', 1)
    return tmp_path / 'cache' / 'osc-virtcheck'


@pytest.fixture
def site(cloud, openstack):
    """A cloud that is in the cache."""
    cloud.versions = '2.1', '2.104'
    site = Site(cloud)
    openstack(HEADROOM)
    return site


@pytest.fixture
def same(openstack):
    def ask(question=HEADROOM):
        cached = openstack(question)
        assert cached == openstack(question, '--no-cache')
        return cached

    return ask


@pytest.fixture
def reads_all(cloud, openstack):
    """Tell whether a question reads the details of every server."""

    def ask(question=HEADROOM):
        cloud.mocker.reset_mock()
        openstack(question)
        return any(
            request.qs.keys() <= {'all_tenants', 'limit', 'marker'}
            for request in cloud.requests('/servers/detail')
        )

    return ask


@pytest.mark.parametrize('question', [*QUESTIONS, *OTHER_QUESTIONS])
def test_a_second_question_reads_only_changes(site, reads_all, question):
    site.delete()
    site.wait()
    assert not reads_all(question)
    assert reads_all(f'{question} --no-cache')


@pytest.mark.parametrize('seed', range(2))
def test_after_churn(site, same, seed):
    site.rng.seed(seed)
    # Each seed gets one half of the changes, and each round a third of those.
    some = site.rng.sample(CHANGES[seed::2], len(CHANGES[seed::2]))
    for start in range(3):
        for change in some[start::3]:
            getattr(site, change)()
        site.wait()
        for question in (*QUESTIONS, *OTHER_QUESTIONS[start::3]):
            same(question)


def test_an_encrypted_volume_that_was_attached(site, cloud, same):
    before = same()
    site.attach_volume()
    assert same() != before


def test_a_login_that_sees_no_volumes_reads_all_servers(
    site, cloud, reads_all
):
    cloud.edit(
        '/auth/tokens',
        lambda body: body['token'].update(roles=[{'name': 'x'}]),
    )
    assert [reads_all(), reads_all()] == [True, True]
    cloud.catalog = [each for each in cloud.catalog if each != 'block-storage']
    assert not reads_all()


@pytest.mark.parametrize(
    ('question', 'uses_pins'),
    [
        ('hypervisor audit --rule mixed-storage', True),
        ('hypervisor drain waves --cross-zone --long', True),
        ('hypervisor drain waves --long', False),
        ('hypervisor headroom --by total --long', False),
    ],
)
def test_a_zone_pin_that_was_removed(
    cloud, same, reads_all, question, uses_pins
):
    cloud.versions = '2.1', '2.104'
    cloud.clock = datetime.datetime.now(datetime.timezone.utc)
    a, *_ = add_hosts(
        cloud, a='60/6/18', b='60/0/18', c='251/5/71', d='251/0/76'
    )
    cloud.hypervisors[1]['status'] = 'disabled'
    cloud.add_aggregate('az', 'ab', availability_zone='az')
    zone = {'OS-EXT-AZ:availability_zone': 'az', PIN: 'az'}
    server = cloud.add_server('vm', 'a', **zone)
    cloud.allocate(server, a, VCPU=1, MEMORY_MB=512)
    cloud.hypervisors[0]['running_vms'] = 1
    pinned = same(question)

    cloud.servers[0][PIN] = None

    assert (same(question) != pinned) == uses_pins
    assert reads_all(question) == uses_pins


def test_extra_specs_that_policy_had_hidden(cloud, openstack, same):
    site = Site(cloud)
    specs = cloud.servers[0]['flavor'].pop('extra_specs')
    assert openstack(HEADROOM).code == 4
    cloud.servers[0]['flavor']['extra_specs'] = specs
    site.wait()
    assert 'extra specs' not in same().err


@pytest.mark.parametrize(
    'url',
    [
        'changes-since',
        '/servers',
        '/os-services',
        '/os-hypervisors',
        '/os-migrations',
        '/resource_providers$',
        '/allocation_candidates',
        '/allocations$',
        '/inventories',
        '/volumes',
        'glance',
    ],
)
def test_a_fault_in_the_middle_of_a_refresh(site, cloud, openstack, same, url):
    for change in ('migrate', 'delete_and_archive', 'set_ratio', 'leak'):
        getattr(site, change)()
    site.attach_volume()
    site.wait()
    sound = openstack(QUESTIONS[0], '--no-cache')
    cloud.fail(url, 503)
    during = openstack(QUESTIONS[0])
    assert during == sound or during.err != sound.err

    cloud.fail(url, None)
    site.wait()

    assert openstack(QUESTIONS[0]) == sound
    same(QUESTIONS[1])


def test_a_failed_refresh_keeps_the_cache(site, cloud, openstack, reads_all):
    cloud.down_cell_hosts.add('h1')
    assert 'a cell is down' in openstack(HEADROOM).err
    cloud.down_cell_hosts.clear()
    assert not reads_all()


def test_a_failed_read_of_pins_is_not_kept(site, cloud, openstack, same):
    question = f'{HEADROOM} --cross-zone'
    whole_list = r'/servers/detail\?all_tenants=1&limit=\d+$'
    openstack(HEADROOM)
    cloud.fail(whole_list, 503)
    assert 'Nova answered 503' in openstack(question).err
    cloud.fail(whole_list, None)
    assert 'Nova answered 503' not in same(question).err


def test_an_unreadable_server_is_not_forgotten(cloud, openstack, same):
    site = Site(cloud)
    cloud.add_server('on-no-host', None, 'ACTIVE', site.image)
    openstack(HEADROOM)
    assert 'on-no-host' in same().err


def test_an_orphan_whose_host_comes_back_unmapped(
    site, cloud, openstack, same
):
    question = 'hypervisor audit --long'
    site.add_host()
    node = cloud.hypervisors.pop()
    assert 'provider delete' in openstack(question).out
    cloud.hypervisors.append({**node, 'service': None})
    service = {'host': 'h3', 'status': 'enabled', 'zone': 'nova'}
    cloud.edit(
        r'/os-services\?binary', lambda body: body['services'].append(service)
    )
    assert 'provider delete' not in same(question).out


def test_a_user_with_no_home(site, same, monkeypatch):
    def no_entry(uid):
        raise KeyError(uid)

    monkeypatch.delenv('HOME', raising=False)
    monkeypatch.delenv('XDG_CACHE_HOME')
    monkeypatch.setattr(pwd, 'getpwuid', no_entry)
    assert same().json


def test_another_users_file_is_not_trusted(site, reads_all, monkeypatch):
    monkeypatch.setattr(os, 'geteuid', lambda: os.getuid() + 1)
    assert reads_all()


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def make_a_folder(path):
    path.unlink()
    path.mkdir()


def block_the_folder(path):
    path.unlink()
    path.parent.rmdir()
    path.parent.touch()


@pytest.mark.parametrize(
    'spoil',
    [
        lambda path: path.unlink(),
        lambda path: path.write_bytes(b''),
        lambda path: path.write_bytes(path.read_bytes()[:200]),
        lambda path: path.write_text('{"format": "osc-virtcheck-facts"}'),
        lambda path: path.write_bytes(
            file.encode(file.load('demo'), compress=True)
        ),
        flip_a_bit,
        make_a_folder,
        block_the_folder,
    ],
)
def test_a_bad_cache_costs_only_time(site, cloud, folder, same, spoil):
    [path] = folder.iterdir()
    spoil(path)
    # No refresh would see this.
    cloud.servers[0]['name'] = 'edited in the database'
    assert 'edited in the database' in same(QUESTIONS[2]).column('Name')


@pytest.mark.parametrize(
    ('token', 'files'),
    [
        ({'user': {'id': 'other'}}, 2),
        ({'project': {'id': 'c' * 32}}, 2),
        ({'roles': [{'name': 'admin'}, {'name': 'member'}]}, 1),
    ],
)
def test_another_login(site, cloud, folder, reads_all, token, files):
    def log_in(body):
        for key, value in token.items():
            old = body['token'][key]
            body['token'][key] = old | value if key != 'roles' else value

    cloud.edit('/auth/tokens', log_in)
    assert [reads_all(), reads_all()] == [True, False]
    assert len(list(folder.iterdir())) == files


def test_another_release(site, folder, reads_all, monkeypatch):
    monkeypatch.setattr(osc_virtcheck, '__version__', '99')
    assert [reads_all(), reads_all()] == [True, False]
    assert len(list(folder.iterdir())) == 1


def test_only_its_user_can_read_it(site, folder):
    [path] = folder.iterdir()
    modes = [stat.S_IMODE(each.stat().st_mode) for each in (folder, path)]
    assert modes == [0o700, 0o600]
    assert file.load(str(path)).servers


@pytest.mark.parametrize(
    'question',
    [
        f'{HEADROOM} --no-cache',
        'hypervisor accel list',
        'hypervisor capacity --by zone',
        'hypervisor audit h0',
        'hypervisor audit --rule host-down',
        'hypervisor headroom --aggregate rack',
        'hypervisor drain plan h0',
        'hypervisor drain waves h0 h1',
        'server domain-type --host h0',
    ],
)
def test_questions_that_leave_it_alone(cloud, openstack, folder, question):
    site = Site(cloud)
    for _ in range(8):
        site.add_host()
    assert openstack(question).code in (0, 3, 4)
    assert not folder.exists()


def test_a_terminal_is_told_of_the_first_read(cloud, openstack):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    def is_told(*words):
        openstack(HEADROOM, *words, stderr=(terminal := Terminal()))
        return 'The next question will be quick' in terminal.getvalue()

    Site(cloud)
    assert [is_told('--no-cache'), is_told(), is_told()] == [
        False,
        True,
        False,
    ]


def test_a_forgotten_pin_leaves_no_doubt_inside_a_zone(openstack):
    """Each guest of node-5 is pinned to az-c, where no other host fits it."""
    rows = openstack('hypervisor headroom --by aggregate --facts demo')
    row = rows.by('Aggregate')['pinned']
    assert pick(row, 'Worst Host', 'Stranded') == ('node-5', 15)


def test_deleted_servers_are_not_read_in_detail(site, cloud, reads_all):
    """In a large zone, Nova can take longer for that than the timeout."""
    site.delete()
    site.wait()
    assert not reads_all()
    assert not cloud.requests('/servers/detail.*deleted=true')
