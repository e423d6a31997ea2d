"""Signals, full disks and closed pipes, met by the installed command."""

import contextlib
import http.server
import os
import signal
import subprocess
import sys
import threading

import pytest
import requests
from openstackclient import shell

from osc_virtcheck.cli import signals
from tests.unit.fake_cloud import URLS
from tests.unit.probe.test_transports import eventually, has_ended
from tests.unit.probe.tree import Fleet
from tools import environment

# Far longer than any ending takes, and far shorter than any stall here.
WAIT_S = 120
SIGNALS = pytest.mark.parametrize(
    'number', [signal.SIGINT, signal.SIGTERM], ids=lambda number: number.name
)
WRITERS = ['hypervisor facts save', 'hypervisor metrics', 'hypervisor report']
PRINTERS = [
    'flavor fit',
    'hypervisor accel list -f csv',
    'hypervisor accel show compute-01 -f shell',
    'hypervisor audit -f json',
    'hypervisor capacity -f yaml',
    'hypervisor cpu list -f value',
    'hypervisor drain plan node-1',
    'hypervisor headroom',
    'hypervisor metrics',
    'server domain-type --all-projects',
]


@pytest.fixture
def start():
    """Start the command as a job of its own, after some lines of Python."""
    with contextlib.ExitStack() as stack:

        def run(line, *words, before='', **streams):
            program = (
                'import os, resource, runpy, signal, time\n'
                # A test run in the background inherits these as ignored.
                'signal.signal(signal.SIGINT, signal.default_int_handler)\n'
                'signal.signal(signal.SIGHUP, signal.SIG_DFL)\n'
                f'{before}\n'
                f'runpy.run_path({environment.OPENSTACK!r}, None, "__main__")'
            )
            process = subprocess.Popen(
                [sys.executable, '-Bc', program, *line.split(), *words],
                **{'stderr': subprocess.PIPE, **streams},
                text=True,
                start_new_session=True,
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield run


@pytest.fixture(autouse=True)
def _buffered(monkeypatch):
    monkeypatch.delenv('PYTHONUNBUFFERED', raising=False)


def ending(process):
    """Return the exit status, and the complaints on stderr."""
    process.wait(WAIT_S)
    lines = process.stderr.read().splitlines()
    return process.returncode, [
        line for line in lines if not line.startswith('Demo facts')
    ]


def assert_ends_quietly(process, number):
    # Twice, as timeout(1) does.
    os.kill(process.pid, number)
    os.killpg(process.pid, number)
    assert ending(process) == (-number, [])


class Front(http.server.ThreadingHTTPServer):
    """Serves the fake cloud on loopback, and can hold some requests up."""

    def __init__(self):
        super().__init__(('127.0.0.1', 0), Relay)
        self.url = f'http://127.0.0.1:{self.server_port}/'
        self.stalls = self.refuses = '\0'
        self.reached, self.released = threading.Event(), threading.Event()


class Relay(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        front = self.server
        body = self.rfile.read(int(self.headers.get('Content-Length', 0)))
        if front.stalls in self.path:
            front.reached.set()
            front.released.wait()
        elif front.refuses in self.path:
            self.answer(503, '', {'Retry-After': '10'})
            front.reached.set()
        else:
            reply = requests.request(
                self.command,
                f'http:/{self.path}',
                headers=dict(self.headers),
                data=body,
            )
            text = reply.text.replace('http://', front.url)
            self.answer(reply.status_code, text, reply.headers)

    do_POST = do_GET

    def answer(self, status, text, headers):
        self.send_response_only(status)
        for header in {**headers, 'Content-Length': len(text)}.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(text.encode())


@pytest.fixture
def front(cloud, monkeypatch):
    cloud.add_host('one')
    cloud.add_host('two')
    with Front() as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        login = URLS['identity'].replace('http://', server.url)
        monkeypatch.setenv('OS_AUTH_URL', login)
        monkeypatch.setenv('no_proxy', '127.0.0.1')
        yield server
        server.released.set()
        server.shutdown()


@pytest.fixture
def earlier(tmp_path):
    """A file that has to stay as it is, and alone in its directory."""
    path = tmp_path / 'out' / 'file'
    path.parent.mkdir()
    # Every command may replace an empty file.
    path.touch()
    inode = path.stat().st_ino
    yield path
    assert list(path.parent.iterdir()) == [path]
    assert (path.stat().st_ino, path.read_text()) == (inode, '')


@pytest.mark.parametrize(
    ('fault', 'path'),
    [
        ('stalls', '/auth/tokens'),
        ('stalls', '/inventories'),
        ('refuses', '/os-hypervisors'),
    ],
    ids=['login', 'read-in-a-worker', 'pause-before-a-retry'],
)
def test_ctrl_c_while_the_cloud_keeps_it_waiting(
    front, start, earlier, fault, path
):
    setattr(front, fault, path)
    process = start(
        'hypervisor facts save --timeout 600 --file',
        earlier,
        before='sleep = time.sleep; time.sleep = lambda s: sleep(s * 60)',
    )
    assert front.reached.wait(WAIT_S)
    assert_ends_quietly(process, signal.SIGINT)


@pytest.mark.parametrize(
    ('transport', 'program', 'number'),
    [
        ('ssh', 'ssh', signal.SIGINT),
        ('ssh', 'ssh', signal.SIGTERM),
        ('kubectl', 'kubectl', signal.SIGTERM),
        ('libvirt', 'virsh', signal.SIGHUP),
    ],
)
def test_a_signal_ends_hung_probes_and_their_children(
    front, start, tmp_path, monkeypatch, transport, program, number
):
    fleet = Fleet(tmp_path / 'fleet', monkeypatch)
    pids = tmp_path / 'pids'
    fleet.program(
        program, f'trap "" TERM; sleep 600 & echo $$ $! >>{pids}; wait'
    )
    process = start('hypervisor accel list --timeout 600 --probe', transport)
    assert_started(pids, 1 if transport == 'kubectl' else 2)
    assert_ends_quietly(process, number)
    eventually(lambda: all(map(has_ended, pids.read_text().split())))


def assert_started(pids, count):
    eventually(
        lambda: pids.exists() and pids.read_text().count('\n') == count, WAIT_S
    )


@SIGNALS
def test_a_signal_while_the_file_is_written(start, earlier, number):
    process = start(
        'hypervisor facts save --facts demo --file',
        earlier,
        before='os.fsync = lambda _: (print(flush=True), time.sleep(600))',
        stdout=subprocess.PIPE,
    )
    process.stdout.readline()
    assert len(list(earlier.parent.iterdir())) == 2
    assert_ends_quietly(process, number)


def test_a_signal_that_the_main_thread_sleeps_through(start, earlier):
    process = start(
        'hypervisor facts save --facts demo --file',
        earlier,
        before='from threading import Timer\n'
        'timer = Timer(0.1, signal.raise_signal, [signal.SIGINT])\n'
        'os.fsync = lambda _: (timer.start(), time.sleep(600))',
    )
    assert ending(process) == (-signal.SIGINT, [])


def test_ctrl_c_while_a_pager_does_not_read(start):
    process = start(
        'server domain-type --all-projects --long -f yaml --facts demo',
        stdout=subprocess.PIPE,
        pipesize=4096,
    )
    assert os.read(process.stdout.fileno(), 1)
    assert_ends_quietly(process, signal.SIGINT)


def test_nohup_is_heeded(start, tmp_path):
    process = start(
        'hypervisor facts save --facts demo --file',
        tmp_path / 'facts',
        before='signal.signal(signal.SIGHUP, signal.SIG_IGN)\n'
        'os.fsync = lambda _: signal.raise_signal(signal.SIGHUP)',
    )
    assert ending(process) == (0, [])


def test_ctrl_c_spares_the_interactive_shell():
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            with signals.unwind_on_signal(interactive=True):
                signal.raise_signal(signal.SIGINT)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, handler)


SMALL_DISK = 'resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))'


@pytest.mark.parametrize('line', WRITERS)
def test_a_full_disk_leaves_the_earlier_file(start, earlier, line):
    process = start(line, '--facts=demo', '--file', earlier, before=SMALL_DISK)
    assert ending(process) == (1, [f'Cannot write {earlier}: File too large'])


@pytest.mark.parametrize('unbuffered', ['', '1'])
def test_output_that_is_cut_short_is_an_error(
    start, tmp_path, monkeypatch, unbuffered
):
    monkeypatch.setenv('PYTHONUNBUFFERED', unbuffered)
    with (tmp_path / 'out').open('w') as out:
        process = start(
            'hypervisor metrics --facts demo', before=SMALL_DISK, stdout=out
        )
    assert ending(process) == (1, ['Cannot write the output: File too large'])


def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    return open(writer, 'w')


@pytest.fixture
def openstack_into(openstack, monkeypatch):
    """Run the shell in this process, which is much the quicker."""

    def run(stream, line):
        make = shell.OpenStackShell

        def redirected():
            monkeypatch.setattr(shell, 'OpenStackShell', make)
            app = make()
            app.stdout = stream
            return app

        monkeypatch.setattr(shell, 'OpenStackShell', redirected)
        with stream:
            return openstack(line, output=None)

    return run


@pytest.mark.parametrize('line', PRINTERS)
def test_each_command_and_format_into_a_full_disk(openstack_into, line):
    result = openstack_into(open('/dev/full', 'w'), f'{line} --facts demo')
    assert result.error() == 'Cannot write the output: No space left on device'


@pytest.mark.parametrize('line', PRINTERS)
def test_each_command_and_format_into_a_closed_pipe(openstack_into, line):
    result = openstack_into(closed_pipe(), f'{line} --facts demo')
    assert (result.code, len(result.lines)) == (141, 1)


@pytest.mark.parametrize(
    ('line', 'status'),
    [('hypervisor accel list --check', 3), ('hypervisor accel show nope', 1)],
)
def test_stderr_into_a_closed_pipe_keeps_the_exit_code(start, line, status):
    with closed_pipe() as pipe:
        process = start(line, '--facts', 'demo', stderr=pipe)
    assert process.wait(WAIT_S) == status


def run_in_sh(line):
    return subprocess.run(
        ['sh', '-c', f'exec "$0" {line}', environment.OPENSTACK],
        capture_output=True,
        text=True,
    )


def test_with_no_stderr_it_still_answers(front):
    done = run_in_sh('hypervisor accel list -f value -c Accelerator 2>&-')
    assert (done.returncode, done.stdout) == (0, 'kvm\nkvm\n')


def test_with_no_stdout_it_says_so():
    done = run_in_sh('hypervisor metrics --facts demo >&-')
    assert done.returncode == 1
    assert done.stderr.endswith('output: standard output is closed\n')


def test_a_name_that_the_locale_cannot_spell(cloud, openstack_into, tmp_path):
    cloud.add_host('ünï')
    out = (tmp_path / 'out').open('w', encoding='ascii')
    result = openstack_into(out, 'hypervisor accel list')
    assert 'use a UTF-8 locale' in result.error()
