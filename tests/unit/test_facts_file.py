import errno
import gzip
import json
import os
import pathlib
import re
import stat

import pytest

from osc_virtcheck.facts import file
from tests.unit.fake_cloud import BROKEN_TRAITS, TCG_TRAITS, stock

COMMANDS = [
    'hypervisor accel list --long',
    'hypervisor accel show slow',
    'hypervisor capacity --long',
    'hypervisor capacity --by zone --shared-disk east',
    'hypervisor capacity --by aggregate',
    'server domain-type --all-projects --long',
    'server domain-type --long --console-log',
]
OLD_FILES = sorted((pathlib.Path(__file__).parent / 'data').glob('facts-v*'))


@pytest.fixture
def varied(cloud):
    cloud.versions = ('2.1', '2.96')
    cloud.add_provider(
        'gpu', {'VGPU': stock(4, 1)}, parent=cloud.add_host('fast')
    )
    cloud.add_host('slow', TCG_TRAITS)
    cloud.add_host('broken', BROKEN_TRAITS)
    cloud.add_bare_metal(used=1, reserved=1)
    cloud.add_provider('retired', {'VCPU': stock(4)})
    cloud.add_aggregate('east', ['fast', 'slow'], availability_zone='az1')
    cloud.add_server(
        'ünï', 'fast', volumes=[cloud.add_volume(architecture='i686')]
    )
    cloud.add_server('shelved', None, 'SHELVED_OFFLOADED')
    stale = cloud.add_server('stale', 'broken')
    cloud.consoles[stale] = 'Booting paravirtualized kernel on bare hardware'


@pytest.mark.parametrize(
    'broken', [None, 'placement', '/inventories', 'glance', 'os-aggregates']
)
def test_a_file_answers_as_the_cloud_did(
    cloud, varied, openstack, saved, broken
):
    if broken:
        cloud.fail(broken, 503)
    path = saved('--console-log', code=4 if broken else 0)
    # A command that needs no inventory does not fail with them when live.
    commands = COMMANDS[:3] if broken == '/inventories' else COMMANDS
    live = [openstack(command) for command in commands]
    cloud.mocker.reset_mock()
    for command, expected in zip(commands, live, strict=True):
        stored = openstack(command, '--facts', path)
        assert (stored.code, stored.out) == (expected.code, expected.out)
        assert stored.lines[0].startswith(f'Facts from {path}, saved 20')
        assert stored.lines[1:] == expected.lines
    assert not cloud.requests()


def test_a_file_without_console_hints_says_so(varied, openstack, saved):
    result = openstack('server domain-type --console-log --facts', saved())
    assert result.code == 4
    assert 'save one with --console-log' in result.err


def test_a_name_in_gz_is_compressed_and_private(varied, saved):
    path = saved(name='facts.json.gz')
    assert (
        json.loads(gzip.decompress(path.read_bytes()))['version']
        == file.VERSION
    )
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


@pytest.mark.parametrize(
    'resave',
    [
        lambda text: text.encode('utf-8-sig'),
        lambda text: text.encode('utf-16'),
        lambda text: gzip.compress(text.encode()),
        lambda text: (
            json.dumps(json.loads(text), indent=4, sort_keys=True)
            .replace('\n', '\r\n')
            .encode()
        ),
    ],
    ids=['bom', 'utf-16', 'gzip-by-another-name', 'reformatted'],
)
def test_a_file_as_people_save_it(varied, openstack, saved, resave):
    path = saved()
    expected = openstack('server domain-type --facts', path).json
    path.write_bytes(resave(path.read_text(encoding='utf-8')))
    assert openstack('server domain-type --facts', path).json == expected


@pytest.mark.parametrize(
    ('spoil', 'cause'),
    [
        (lambda data: data[: len(data) // 2], 'cut short'),
        (lambda data: gzip.compress(data)[:-30], 'cut short'),
        (lambda data: b'', 'it is empty'),
        (lambda data: b'[{"ID": 1}]', 'not an osc-virtcheck facts file'),
        (
            lambda data: b'{"format": "other", "version": 1}',
            'not an osc-virtcheck',
        ),
        (lambda data: b'\x89PNG\r\n\x1a\n\xff', 'not an osc-virtcheck'),
        (lambda data: b'{"a":' * 100000, 'not an osc-virtcheck'),
        (
            lambda data: data.replace(b'"version":1', b'"version":99'),
            'upgrade osc-virtcheck',
        ),
        (
            lambda data: data.replace(b'"state":"up"', b'"state":7'),
            '$.hosts.items[0].state',
        ),
        (lambda data: gzip.compress(b' ' * (2 << 20)), 'limit of 1 MiB'),
    ],
)
def test_a_bad_file_gets_one_line(
    varied, openstack, saved, monkeypatch, spoil, cause
):
    path = saved()
    path.write_bytes(spoil(path.read_bytes()))
    monkeypatch.setattr(file, 'MAX_MIB', 1)
    line = openstack('hypervisor capacity --facts', path).error()
    assert line.startswith(f'Cannot read the facts file {path}: ')
    assert cause in line


@pytest.mark.parametrize(
    ('field', 'value'),
    [
        ('total', 10**400),
        ('used', 10**400),
        ('capacity', 10**400),
        ('allocation_ratio', 1.7e308),
        ('step_size', 0),
    ],
    ids=lambda value: str(value)[:16],
)
def test_a_figure_that_no_cloud_can_have(
    varied, openstack, saved, field, value
):
    path = saved()
    text = re.sub(f'"{field}":[0-9.]+', f'"{field}":{value}', path.read_text())
    path.write_text(text)
    assert 'damaged' in openstack('flavor fit --facts', path).error()


@pytest.mark.parametrize(
    ('name', 'cause'), [('nope', 'No such file'), ('', 'Is a directory')]
)
def test_no_file(openstack, tmp_path, name, cause):
    assert (
        cause
        in openstack('hypervisor capacity --facts', tmp_path / name).error()
    )


@pytest.mark.parametrize(
    ('name', 'cause'),
    [('no/facts', 'No such file'), ('', 'not a regular file')],
)
def test_a_bad_destination_fails_before_any_request(
    cloud, openstack, tmp_path, name, cause
):
    result = openstack(
        'hypervisor facts save --file', tmp_path / name, output=None
    )
    assert cause in result.error()
    assert not cloud.requests()


@pytest.mark.parametrize('fault', ['disk', 'cloud'])
def test_a_failed_save_leaves_the_earlier_file(
    cloud, varied, saved, monkeypatch, fault
):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    path = saved()
    before = path.read_bytes(), set(path.parent.iterdir())
    cloud.add_host('more')
    if fault == 'disk':
        monkeypatch.setattr(os, 'fsync', full)
    else:
        cloud.is_admin = False
    saved(code=1)
    assert (path.read_bytes(), set(path.parent.iterdir())) == before


def test_what_records_repeat_is_in_memory_once():
    facts = file.load(file.DEMO)
    for values in (
        [provider.traits for provider in facts.providers],
        [host.cpu.features for host in facts.nodes.items if host.cpu],
        [server.hypervisor_hostname for server in facts.servers.items],
        [server.flavor for server in facts.servers.items],
        [held.amounts for p in facts.providers for held in p.allocations],
    ):
        assert len(set(map(id, values))) == len(set(map(str, values)))
        assert len(set(map(id, values))) < len(values)


def test_there_is_a_file_of_each_format_version():
    versions = [
        json.loads(gzip.decompress(p.read_bytes()))['version']
        for p in OLD_FILES
    ]
    assert versions == list(range(1, file.VERSION + 1))


@pytest.mark.parametrize('path', OLD_FILES, ids=lambda path: path.name)
def test_a_file_of_each_format_version_opens_whole(path):
    def is_within(old, new):
        if isinstance(old, dict):
            return all(
                k in new and is_within(v, new[k]) for k, v in old.items()
            )
        if isinstance(old, list):
            return len(old) == len(new) and all(map(is_within, old, new))
        return old == new

    stored = json.loads(gzip.decompress(path.read_bytes()))
    del stored['version']
    assert is_within(
        stored, json.loads(file.encode(file.load(str(path)), compress=False))
    )


def test_the_demo_needs_no_login(openstack):
    hosts = openstack('hypervisor accel list --facts demo')
    assert {'kvm', 'tcg', 'broken', 'bare-metal'} <= set(
        hosts.column('Accelerator')
    )
    assert 'made-up' in hosts.err
    assert openstack('hypervisor capacity --by zone --facts demo').code == 0
    guests = openstack('server domain-type --host compute-02 --facts demo')
    assert guests.column('Name') == ['i686-guest', 'stale-guest']
