"""Runs libvirt's tools where libvirt is: on the host or in a container."""

import re
from typing import List, Optional, Sequence

from . import virsh
from .layouts import Place
from .outcome import Json, Unreadable
from .programs import Programs, Result, remote_command

_URIS = {'lxc': 'lxc:///system', 'parallels': 'parallels:///system'}
_VALIDATION = re.compile(
    r'\s*QEMU: (?:Checking )?(.*?): (PASS|WARN|FAIL|NOTE)(?: \((.*)\))?\s*'
)


class Tools:
    """The tools of one place where libvirt may be."""

    def __init__(
        self, place: Place, programs: Programs, deadline: float
    ) -> None:
        self.place = place
        self._programs = programs
        self._deadline = deadline

    def virsh(self, arguments: Sequence[str], stdin: str) -> Result:
        return self._run([self.place.virsh, *arguments], stdin)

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
        if self.place.enter:
            argv = [*self.place.enter, *remote_command(argv, self._deadline)]
        return self._programs.run(argv, self._deadline, stdin)


class Connection:
    """The first place where libvirt answers, or else the likeliest."""

    def __init__(
        self, candidates: List[Tools], virt_type: Optional[str]
    ) -> None:
        self._uri = _URIS.get(virt_type or '', virsh.SYSTEM_URI)
        tried = []
        for tools in candidates:
            greeting = virsh.greet(tools.virsh, self._uri)
            if virsh.answered(greeting):
                self.tools, self._greeting = tools, greeting
                return
            tried.append((tools, greeting))
        self.tools, self._greeting = min(
            tried, key=lambda each: virsh.is_missing(each[1])
        )

    def report(self, read_write: bool) -> Json:
        return virsh.report(
            self.tools.virsh, self._uri, self._greeting, read_write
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
