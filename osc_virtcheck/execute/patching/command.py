"""Runs the operator's command for one host."""

import contextlib
import io
import os
import signal
import subprocess
import threading

from osc_virtcheck.execute import journal
from osc_virtcheck.execute.journal import Deadline, Journal
from osc_virtcheck.execute.patching.results import NotPatched, Result
from osc_virtcheck.model.nodes import ComputeNode

_LONGEST_LINE = 4096
# Between SIGTERM and SIGKILL.
_GRACE_S = 10
_LAST_OUTPUT_S = 2
# It waits for a line, so that its process ID is known before it does anything.
_HELD_BACK = 'read -r go && exec /bin/sh -c "$1" </dev/null'


class Command:
    """It runs only if ``run`` is called before it is closed."""

    def __init__(self, text: str, node: ComputeNode, log: Journal) -> None:
        self._host, self._log = node.service_host, log
        names = {
            'VIRTCHECK_HOST': node.service_host,
            'VIRTCHECK_HYPERVISOR': node.hypervisor_hostname,
        }
        try:
            # In a session of its own, Ctrl-C does not cut an upgrade short.
            self._process = subprocess.Popen(  # noqa: S603  # the operator's own
                ['/bin/sh', '-c', _HELD_BACK, 'sh', text],
                env={**os.environ, **names},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            why = f'the command could not start: {error}'
            raise NotPatched(Result.FAILED, why) from error
        self.process_group = self._process.pid
        self._copier = threading.Thread(
            target=_copy,
            args=(self._process.stdout, self._host, log),
            daemon=True,
        )
        self._copier.start()

    def run(self, deadline: Deadline) -> None:
        """Raise ``NotPatched`` unless it succeeds. Its output is logged."""
        self._answer(b'go\n')
        status = self._wait(deadline)
        # A program that it left in the background can keep the pipe open.
        self._copier.join(_LAST_OUTPUT_S)
        if status is None:
            why = 'was ended, as it took longer than --host-timeout'
        elif status < 0:
            why = f'was ended by signal {-status}'
        elif status:
            why = f'exited with {status}'
        else:
            return
        raise NotPatched(Result.FAILED, f'the command {why}')

    def close(self) -> None:
        self._answer(b'')
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_GRACE_S)

    def _answer(self, line: bytes) -> None:
        if (pipe := self._process.stdin) and not pipe.closed:
            with contextlib.suppress(BrokenPipeError), pipe:
                pipe.write(line)

    def _wait(self, deadline: Deadline) -> int | None:
        has_told = False
        while not deadline.has_passed:
            with contextlib.suppress(subprocess.TimeoutExpired):
                return self._process.wait(journal.POLL_S)
            if self._log.is_stopping and not has_told:
                has_told = True
                self._log.say(
                    f'{self._host}: under way; waiting for the command '
                    f'(process {self.process_group})'
                )
        for number in (signal.SIGTERM, signal.SIGKILL):
            with contextlib.suppress(OSError, subprocess.TimeoutExpired):
                os.killpg(self.process_group, number)
                self._process.wait(_GRACE_S)
        return None


def _copy(output: io.BufferedReader, host: str, log: Journal) -> None:
    with output:
        while line := output.readline(_LONGEST_LINE):
            if text := line.decode(errors='replace').rstrip():
                log.say(f'{host}| {text}')
