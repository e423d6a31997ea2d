"""Runs programs under a deadline and an output limit, and leaves none behind.

The client runs ssh, kubectl and virsh with this too.
"""

import contextlib
import math
import os
import select
import selectors
import signal
import subprocess
import threading
import time
from typing import Dict, List, NamedTuple, Optional, Sequence, Set

from .outcome import Unreadable

MAX_OUTPUT_BYTES = 64 * 1024 * 1024
# What a shell returns for a command that it cannot find.
NOT_FOUND = 127

# Only a few programs at a time may have printed more than this, or many hosts
# that flood would take all memory before any of them reached the limit.
_LARGE_BYTES = 4 * 1024 * 1024
_large = threading.Semaphore(4)

_POLL_S = 0.1
_REAP_S = 0.5


class Result(NamedTuple):
    """What a program printed. ``status`` is None if it had to be killed."""

    status: Optional[int]
    stdout: str = ''
    stderr: str = ''
    overflowed: bool = False

    @property
    def complaint(self) -> str:
        """Why it failed, in one short line: usually the last of stderr."""
        if self.overflowed:
            return f'it printed more than {MAX_OUTPUT_BYTES >> 20} MiB'
        if self.status is None:
            return 'it did not answer in time'
        lines = self.stderr.strip().splitlines()
        if not lines:
            return f'it exited with status {self.status}'
        return ''.join(c for c in lines[-1][:200] if c.isprintable())


class Programs:
    """The programs that are running. Any thread may start one.

    ``grace_s`` is how long they have between SIGTERM and SIGKILL.
    """

    def __init__(
        self, environment: Optional[Dict[str, str]] = None, grace_s: float = 0
    ) -> None:
        self._environment = environment
        self._grace_s = grace_s
        self._lock = threading.Lock()
        self._running: Set[subprocess.Popen[bytes]] = set()
        self._closed = False

    def run(
        self, argv: Sequence[str], deadline: float, stdin: str = ''
    ) -> Result:
        """Run a program until ``deadline``, a time of ``time.monotonic``."""
        with self._lock:
            if self._closed or time.monotonic() >= deadline:
                return Result(None)
            try:
                # In a session of its own it cannot prompt on the terminal,
                # and can be killed along with its children.
                process = subprocess.Popen(  # noqa: S603 - no shell
                    argv,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    env=self._environment,
                    start_new_session=True,
                )
            except FileNotFoundError:
                return Result(NOT_FOUND, stderr=f'{argv[0]}: not found')
            except OSError as error:
                return Result(126, stderr=f'{argv[0]}: {error.strerror}')
            self._running.add(process)
        try:
            return _communicate(process, stdin.encode(), deadline)
        finally:
            # What sudo started cannot be signalled. The probe script ends by
            # itself once nobody reads its output.
            for pipe in (process.stdin, process.stdout, process.stderr):
                if pipe:
                    pipe.close()
            # An ssh that succeeds may leave a shared connection on purpose.
            if process.returncode != 0:
                self._end([process])
            with self._lock:
                self._running.discard(process)

    def output(self, argv: Sequence[str], deadline: float) -> str:
        """Return what a program prints, provided that it succeeds."""
        result = self.run(argv, deadline)
        if result.status != 0:
            raise Unreadable(f'{argv[0]} failed ({result.complaint})')
        return result.stdout

    def close(self) -> None:
        """Kill whatever still runs, and start nothing more."""
        with self._lock:
            self._closed = True
            running = list(self._running)
        self._end(running)

    def _end(self, processes: 'List[subprocess.Popen[bytes]]') -> None:
        if self._grace_s:
            _signal(processes, signal.SIGTERM, self._grace_s)
        _signal(processes, signal.SIGKILL, _REAP_S)


def remote_command(argv: Sequence[str], deadline: float) -> List[str]:
    """Prepare a command to run in a container or on another machine.

    Our locale and our signals do not reach it there.
    """
    seconds = max(1, math.ceil(deadline - time.monotonic()))
    return ['timeout', '-s', 'KILL', str(seconds), 'env', 'LC_ALL=C', *argv]


def _signal(
    processes: 'List[subprocess.Popen[bytes]]', number: int, wait_s: float
) -> None:
    """Signal each program and its children, and then wait for all at once."""
    for process in processes:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, number)
    deadline = time.monotonic() + wait_s
    for process in processes:
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(max(0, deadline - time.monotonic()))


def _communicate(
    process: 'subprocess.Popen[bytes]', stdin: bytes, deadline: float
) -> Result:
    """Do as ``communicate`` does, but stop at a limit on the output."""
    stdout, stderr = bytearray(), bytearray()
    is_large = False
    with selectors.PollSelector() as selector, contextlib.ExitStack() as held:
        for pipe, event, buffer in (
            (process.stdin, selectors.EVENT_WRITE, bytearray(stdin)),
            (process.stdout, selectors.EVENT_READ, stdout),
            (process.stderr, selectors.EVENT_READ, stderr),
        ):
            if pipe:
                selector.register(pipe, event, (pipe, buffer))
        while selector.get_map() and time.monotonic() < deadline:
            # A child of the program may hold the pipes open after it ends.
            ended = process.poll() is not None
            ready = selector.select(0 if ended else _POLL_S)
            for key, _ in ready:
                pipe, buffer = key.data
                move = _feed if pipe is process.stdin else _drain
                if not move(key.fd, buffer):
                    selector.unregister(pipe)
                    pipe.close()
            size = len(stdout) + len(stderr)
            if size > MAX_OUTPUT_BYTES:
                return Result(None, overflowed=True)
            if size > _LARGE_BYTES and not is_large:
                is_large = _large.acquire(
                    timeout=max(0, deadline - time.monotonic())
                )
                if not is_large:
                    return Result(None)
                held.callback(_large.release)
            if ended and not ready:
                break
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(max(0, deadline - time.monotonic()))
    return Result(
        process.returncode,
        stdout.decode('utf-8', 'replace'),
        stderr.decode('utf-8', 'replace'),
    )


def _feed(descriptor: int, pending: bytearray) -> bool:
    """Write what cannot block, and return whether there is more."""
    try:
        del pending[: os.write(descriptor, pending[: select.PIPE_BUF])]
    except BrokenPipeError:
        return False
    return bool(pending)


def _drain(descriptor: int, received: bytearray) -> bool:
    """Read what is there, and return whether there may be more."""
    chunk = os.read(descriptor, 65536)
    received += chunk
    return bool(chunk)
