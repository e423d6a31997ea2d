"""Runs the operator's command for one host."""

import contextlib
import io
import os
import signal
import subprocess
import threading

from osc_virtcheck.execute import journal
from osc_virtcheck.execute.journal import Deadline, Journal
from osc_virtcheck.model.nodes import ComputeNode

_LONGEST_LINE = 4096
# Between SIGTERM and SIGKILL.
_GRACE_S = 10
_LAST_OUTPUT_S = 2


def run(
    command: str, node: ComputeNode, log: Journal, deadline: Deadline
) -> str | None:
    """Return why it failed, or None. Its output goes to the log."""
    host = node.service_host
    names = {
        'VIRTCHECK_HOST': host,
        'VIRTCHECK_HYPERVISOR': node.hypervisor_hostname,
    }
    try:
        # In a session of its own, Ctrl-C does not cut an upgrade short.
        process = subprocess.Popen(  # noqa: S602  # the operator's own command
            command,
            shell=True,
            env={**os.environ, **names},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        return f'the command could not start: {error}'
    copier = threading.Thread(
        target=_copy, args=(process.stdout, host, log), daemon=True
    )
    copier.start()
    status = _wait(process, host, log, deadline)
    # A program that it left in the background can keep the pipe open.
    copier.join(_LAST_OUTPUT_S)
    if status is None:
        return 'the command was ended, as it took longer than --host-timeout'
    if status < 0:
        return f'the command was ended by signal {-status}'
    return f'the command exited with {status}' if status else None


def _wait(
    process: 'subprocess.Popen[bytes]',
    host: str,
    log: Journal,
    deadline: Deadline,
) -> int | None:
    has_told = False
    while not deadline.has_passed:
        with contextlib.suppress(subprocess.TimeoutExpired):
            return process.wait(journal.POLL_S)
        if log.is_stopping and not has_told:
            has_told = True
            log.say(
                f'{host}: under way; waiting for the command '
                f'(process {process.pid})'
            )
    for number in (signal.SIGTERM, signal.SIGKILL):
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            os.killpg(process.pid, number)
            process.wait(_GRACE_S)
    return None


def _copy(output: io.BufferedReader, host: str, log: Journal) -> None:
    with output:
        while line := output.readline(_LONGEST_LINE):
            if text := line.decode(errors='replace').rstrip():
                log.say(f'{host}| {text}')
