"""Runs libvirt's tools where libvirt is: on the host or in a container."""

import re
from typing import List, Optional, Sequence, Tuple

from . import virsh
from .files import HOST, Root
from .layouts import Location
from .outcome import Json, Unreadable
from .programs import Programs, Result, remote_command

_PID = '--format={{.State.Pid}}'
_VALIDATION = re.compile(
    r'\s*QEMU: (?:Checking )?(.*?): (PASS|WARN|FAIL|NOTE)(?: \((.*)\))?\s*'
)


class Tools:
    """The programs and files at one location."""

    def __init__(
        self, location: Location, programs: Programs, deadline: float
    ) -> None:
        self.location = location
        self._programs = programs
        self._deadline = deadline

    def virsh(self, arguments: Sequence[str], stdin: str) -> Result:
        return self.run([self.location.virsh, *arguments], stdin)

    def validations(self) -> Optional[List[Json]]:
        result = self.run(['virt-host-validate', 'qemu'])
        if virsh.is_missing(result):
            return None
        # It exits non-zero if any line fails, which is an answer.
        lines = parse_validations(result.stdout)
        if result.status is None or not lines:
            raise Unreadable(f'virt-host-validate failed ({result.complaint})')
        return lines

    def root(self) -> Root:
        """Return the files as libvirt sees them."""
        if (self.location.runner or {}).get('manager') == 'snap':
            raise Unreadable(
                "the probe does not read the files of QEMU's snap"
            )
        if not self.location.enter:
            return HOST
        engine, container = self.location.enter[0], self.location.enter[-1]
        argv = [engine, 'inspect', '--type=container', _PID, container]
        pid = self._programs.output(argv, self._deadline).strip()
        if not (pid.isdigit() and HOST.status(f'/proc/{pid}/root/')):
            raise Unreadable("libvirt's container is not running")
        return Root(f'/proc/{pid}/root')

    def run(self, argv: List[str], stdin: str = '') -> Result:
        if self.location.enter:
            argv = [
                *self.location.enter,
                *remote_command(argv, self._deadline),
            ]
        return self._programs.run(argv, self._deadline, stdin)


def connect(candidates: List[Tools], uri: str) -> Tuple[Tools, Result]:
    """Pick the first location where libvirt answers, or one with virsh."""
    tried = []
    for tools in candidates:
        basics = virsh.ask_basics(tools.virsh, uri)
        if virsh.has_answered(basics):
            return tools, basics
        tried.append((tools, basics))
    return min(tried, key=lambda each: virsh.is_missing(each[1]))


def parse_validations(text: str) -> List[Json]:
    matches = (_VALIDATION.fullmatch(line) for line in text.splitlines())
    return [
        {
            'subject': m.group(1).strip(),
            'result': m.group(2),
            'hint': m.group(3),
        }
        for m in matches
        if m
    ]
