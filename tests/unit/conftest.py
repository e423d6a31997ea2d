import contextlib
import io
import logging
import os
import pty
import shlex
import sys

import pytest
from openstackclient import shell

from osc_virtcheck.collect import suspects
from osc_virtcheck.collect.http import breaker, failures, paging
from tests.result import Result
from tests.unit import shortcuts
from tests.unit.fake_cloud import URLS, FakeCloud


@pytest.fixture(autouse=True, scope='session')
def _fast_shell():
    with pytest.MonkeyPatch.context() as patch:
        shortcuts.take(patch)
        yield


@pytest.fixture(autouse=True)
def _isolated(monkeypatch, tmp_path):
    """Keep the developer's own cloud and settings out of every test."""
    for name in os.environ:
        if name.startswith(('OS_', 'CLIFF_')) or (
            name.startswith('VIRTCHECK_')
            and not name.startswith('VIRTCHECK_TEST_')
        ):
            monkeypatch.delenv(name)
    (tmp_path / 'clouds.yaml').write_text('clouds: {}\n')
    monkeypatch.setenv('OS_CLIENT_CONFIG_FILE', str(tmp_path / 'clouds.yaml'))
    monkeypatch.setenv('XDG_CACHE_HOME', str(tmp_path / 'cache'))
    # Most tests change the fake cloud, and leave no trace for a refresh.
    monkeypatch.setenv('VIRTCHECK_NO_CACHE', 'true')
    monkeypatch.setattr(failures, 'RETRY_DELAYS_S', (0, 0))
    monkeypatch.setattr(breaker, 'OUTAGE_S', 0)
    monkeypatch.setattr(paging, 'HEAD_START_S', 0)
    monkeypatch.setattr(suspects, 'SETTLE_S', 0)


@pytest.fixture
def cloud(requests_mock, monkeypatch):
    """An empty fake cloud, with a login for it in the environment."""
    for name, value in {
        'AUTH_URL': URLS['identity'],
        'USERNAME': 'admin',
        'PASSWORD': 'the-password',
        'PROJECT_NAME': 'admin',
        'USER_DOMAIN_ID': 'default',
        'PROJECT_DOMAIN_ID': 'default',
    }.items():
        monkeypatch.setenv(f'OS_{name}', value)
    return FakeCloud(requests_mock)


@pytest.fixture
def keyboard(monkeypatch):
    """Put stdin on a terminal, and return that terminal's other end."""
    outside, inside = pty.openpty()
    with open(inside) as stdin, open(outside, 'r+b', 0) as other_end:
        monkeypatch.setattr(sys, 'stdin', stdin)
        yield other_end


@contextlib.contextmanager
def _own_logs_only():
    """Spare pytest the libraries' debug lines, and undo the shell's set-up."""
    root, own = logging.getLogger(), logging.getLogger('osc_virtcheck')
    handlers, level = root.handlers, root.level
    root.handlers, own.handlers = [], handlers
    try:
        yield
    finally:
        root.handlers, own.handlers = handlers, []
        root.setLevel(level)


@pytest.fixture
def openstack():
    """Run the real shell in this process; ``-f json`` unless told not to."""

    def run(line, *words, output='json', stdout=None, stderr=None):
        argv = [*shlex.split(line), *map(str, words)]
        if output:
            argv += ['-f', output]
        out, err = io.StringIO(), io.StringIO()
        try:
            with (
                _own_logs_only(),
                contextlib.redirect_stdout(stdout or out),
                contextlib.redirect_stderr(stderr or err),
            ):
                code = shell.OpenStackShell().run(argv)
        except SystemExit as stop:
            code = stop.code
        return Result(code, out.getvalue(), err.getvalue())

    return run


@pytest.fixture
def saved(cloud, openstack, tmp_path):
    """Save the fake cloud as it is now, and return the file."""

    def save(*options, name='facts.json', code=0):
        path = tmp_path / name
        result = openstack(
            'hypervisor facts save --file', path, *options, output=None
        )
        assert (result.code, result.out) == (code, ''), result.err
        return path

    return save
