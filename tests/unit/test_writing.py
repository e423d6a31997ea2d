"""What ``--file`` does to whatever is already at that name."""

import concurrent.futures
import contextlib
import errno
import json
import os
import stat
import struct
import subprocess
import threading

import pytest

from osc_virtcheck.cli import atomic
from osc_virtcheck.cli.session import Session
from tools import environment

SAVE, METRICS, REPORT = WRITERS = (
    'hypervisor facts save',
    'hypervisor metrics',
    'hypervisor report',
)
EACH_WRITER = pytest.mark.parametrize('line', WRITERS)


@pytest.fixture
def write(cloud, openstack, tmp_path, monkeypatch):
    cloud.add_host('ünï')
    monkeypatch.chdir(tmp_path)

    def run(line, name, *options):
        return openstack(line, '--file', name, *options, output=None)

    return run


@pytest.fixture
def earlier(tmp_path):
    path = tmp_path / 'earlier'
    path.touch()
    return path


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@EACH_WRITER
def test_a_dash_is_stdout_and_always_utf_8(cloud, openstack, write, line):
    with open('out', 'w', encoding='ascii') as out:
        result = openstack(line, '--file=-', output=None, stdout=out)
    assert result.code == 0
    with open('out', encoding='utf-8') as out:
        assert 'ünï.test' in out.read()
    assert not os.path.exists('-')


def test_dev_stdout_adds_to_a_log(earlier):
    earlier.write_text('earlier\n')
    line = f'{METRICS} --facts demo --file /dev/stdout'
    subprocess.run(
        [
            *('sh', '-c', f'{{ "$0" {line} && echo later; }} >>"$1"'),
            *(environment.OPENSTACK, earlier),
        ],
        check=True,
    )
    lines = earlier.read_text().splitlines()
    assert (lines[0], lines[-1]) == ('earlier', 'later')
    assert any(line.startswith('virtcheck_run_complete') for line in lines)


@pytest.mark.parametrize('name', ['/dev/fd/{}', '/proc/self/fd/{}', 'link'])
def test_another_open_file_is_not_replaced(write, earlier, name):
    with earlier.open('a') as log:
        os.symlink(f'/dev/fd/{log.fileno()}', 'link')
        result = write(METRICS, name.format(log.fileno()))
    assert 'use --file -' in result.error()
    assert earlier.read_text() == ''


def test_a_file_that_flock_holds_open_is_replaced(write, earlier):
    with earlier.open():
        assert write(METRICS, earlier).code == 0
    assert earlier.read_text().startswith('# HELP')


@pytest.mark.parametrize(
    ('name', 'cause'),
    [
        ('fifo', 'not a regular file'),
        ('new/', 'not a regular file'),
        ('earlier/', 'Not a directory'),
        ('loop', 'symbolic links'),
        ('x' * 300, 'too long'),
    ],
    ids=lambda text: text[:10],
)
def test_what_is_no_file_is_refused_first(cloud, write, earlier, name, cause):
    os.mkfifo('fifo')
    os.symlink('loop', 'loop')
    assert cause in write(REPORT, name).error()
    assert not cloud.requests()


def test_a_symlink_stays_and_its_target_is_replaced(write, earlier):
    os.symlink(earlier, 'link')
    assert write(METRICS, 'link').code == 0
    assert os.path.islink('link')
    assert earlier.read_text().startswith('# HELP')


@pytest.mark.parametrize(
    ('line', 'new', 'before', 'after'),
    [
        (REPORT, 0o640, 0o600, 0o600),
        (METRICS, 0o644, 0o640, 0o640),
        (SAVE, 0o600, 0o644, 0o600),
    ],
)
def test_modes(write, tmp_path, line, new, before, after):
    path = tmp_path / 'file'
    with contextlib.ExitStack() as stack:
        stack.callback(os.umask, os.umask(0o027))
        write(line, path)
        assert mode(path) == new
        path.chmod(before)
        os.utime(path, (0, 0))
        write(line, path)
    assert mode(path) == after
    assert path.stat().st_mtime > 0


@pytest.mark.skipif(os.geteuid() != 0, reason='only root gives files away')
@pytest.mark.parametrize(('line', 'owner'), [(REPORT, 1234), (SAVE, 0)])
def test_the_owner_is_kept_except_for_facts(write, earlier, line, owner):
    os.chown(earlier, 1234, 1234)
    assert write(line, earlier).code == 0
    assert (earlier.stat().st_uid, earlier.stat().st_gid) == (owner, owner)


def test_no_other_group_gets_the_rights_of_the_earlier_one(
    write, earlier, monkeypatch
):
    def refuse(*args):
        raise PermissionError(errno.EPERM, os.strerror(errno.EPERM))

    earlier.chmod(0o664)
    monkeypatch.setattr(os, 'chown', refuse)
    assert write(REPORT, earlier).code == 0
    assert mode(earlier) == 0o644


def test_an_access_control_list_is_kept(write, earlier):
    # What 'setfacl -m user:1234:r' gives a file of mode 0600.
    entries = [(1, 6, -1), (2, 4, 1234), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
    acl = b'\2\0\0\0' + b''.join(struct.pack('<HHi', *e) for e in entries)
    try:
        os.setxattr(earlier, 'system.posix_acl_access', acl)
    except OSError:
        pytest.skip('the file system has no access control lists')
    assert write(REPORT, earlier).code == 0
    assert os.getxattr(earlier, 'system.posix_acl_access') == acl


@pytest.mark.parametrize('line', [METRICS, REPORT])
def test_the_facts_are_not_replaced_by_their_report(write, saved, line):
    path = saved()
    result = write(line, path.name, '--facts', path)
    assert result.code == 2
    assert json.loads(path.read_text())['hosts']


@pytest.mark.parametrize(
    ('line', 'name'),
    [
        (SAVE, 'file'),
        (f'{SAVE} --refresh', 'file'),
        (METRICS, 'file'),
        (REPORT, 'file'),
        (REPORT, 'file.xlsx'),
    ],
)
def test_only_a_file_of_the_same_kind_is_replaced(
    cloud, write, tmp_path, line, name
):
    (path := tmp_path / name).write_text('[DEFAULT]\ndebug = true\n')

    assert 'was not replaced' in write(f'-q {line}', path).error()

    assert path.read_text() == '[DEFAULT]\ndebug = true\n'
    assert not cloud.requests()
    path.unlink()
    assert [write(line, path).code for _ in range(2)] == [0, 0]


@pytest.mark.parametrize('line', [*WRITERS, f'{SAVE} --refresh'])
def test_a_run_that_started_later_wins(
    cloud, write, tmp_path, monkeypatch, line
):
    path, real_ask = tmp_path / 'file', Session.ask
    write(line, path)

    def ask_and_be_overtaken(*args):
        rows = real_ask(*args)
        monkeypatch.setattr(Session, 'ask', real_ask)
        cloud.add_host('newer')
        assert write(line, path).code == 0
        return rows

    monkeypatch.setattr(Session, 'ask', ask_and_be_overtaken)

    assert 'something newer was written' in write(f'-q {line}', path).error()
    assert 'newer.test' in path.read_text()
    assert not list(tmp_path.glob('.virtcheck*'))


def test_it_also_wins_if_it_ends_last(tmp_path):
    path = tmp_path / 'file'
    newer_has_started, older_has_ended = threading.Event(), threading.Event()

    def newer():
        newer_has_started.set()
        older_has_ended.wait()
        return b'newer'

    with concurrent.futures.ThreadPoolExecutor() as pool:
        runs = []

        def older():
            runs.append(pool.submit(atomic.write, str(path), newer))
            newer_has_started.wait()
            return b'older'

        try:
            atomic.write(str(path), older)
        finally:
            older_has_ended.set()
    runs[0].result()

    assert path.read_bytes() == b'newer'


def test_a_time_in_the_future_does_not_protect_a_file(write, earlier):
    os.utime(earlier, (2**33, 2**33))
    assert write(METRICS, earlier).code == 0


def test_a_new_workbook_is_private(write, tmp_path):
    with contextlib.ExitStack() as stack:
        stack.callback(os.umask, os.umask(0o022))
        write(REPORT, 'cloud.xlsx')
    assert mode(tmp_path / 'cloud.xlsx') == 0o600
