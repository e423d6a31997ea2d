"""Runs libvirt's tools where libvirt is: on the host or in a container."""

import re
from typing import List, Optional, Sequence

from . import virsh
from .layouts import Location
from .outcome import Json, Unreadable
from .programs import Programs, Result, remote_command

_URIS = {'lxc': 'lxc:///system', 'parallels': 'parallels:///system'}
_VALIDATION = re.compile(
    r'\s*QEMU: (?:Checking )?(.*?): (PASS|WARN|FAIL|NOTE)(?: \((.*)\))?\s*'
)


class Tools:
    """virsh and virt-host-validate, at one location."""

    def __init__(
        self, location: Location, programs: Programs, deadline: float
    ) -> None:
        self.location = location
        self._programs = programs
        self._deadline = deadline

    def virsh(self, arguments: Sequence[str], stdin: str) -> Result:
        return self._run([self.location.virsh, *arguments], stdin)

    def validations(self) -> Optional[List[Json]]:
        result = self._run(['virt-host-validate', 'qemu'])
        if virsh.is_missing(result):
            return None
        # It exits non-zero if any line fails, which is an answer.
        lines = parse_validations(result.stdout)
        if result.status is None or not lines:
            raise Unreadable(f'virt-host-validate failed ({result.complaint})')
        return lines

    def _run(self, argv: List[str], stdin: str = '') -> Result:
        if self.location.enter:
            argv = [
                *self.location.enter,
                *remote_command(argv, self._deadline),
            ]
        return self._programs.run(argv, self._deadline, stdin)


class Connection:
    """The first location where libvirt answers, or else one with virsh."""

    def __init__(
        self, candidates: List[Tools], virt_type: Optional[str]
    ) -> None:
        self._uri = _URIS.get(virt_type or '', virsh.SYSTEM_URI)
        tried = []
        for tools in candidates:
            basics = virsh.ask_basics(tools.virsh, self._uri)
            if virsh.has_answered(basics):
                self.tools, self._basics = tools, basics
                return
            tried.append((tools, basics))
        self.tools, self._basics = min(
            tried, key=lambda each: virsh.is_missing(each[1])
        )

    def report(self, read_write: bool) -> Json:
        return virsh.report(
            self.tools.virsh, self._uri, self._basics, read_write
        )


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
