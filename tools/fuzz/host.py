"""A host whose files and answers all come from one text."""

import json
import pathlib
import re
from collections.abc import Sequence
from typing import Any

from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.probe import Probe
from osc_virtcheck.probe import ProbeSettings
from osc_virtcheck.probe.script import ini, machine, options, tools, virsh
from osc_virtcheck.probe.script.outcome import Unreadable, failure
from osc_virtcheck.probe.script.programs import Programs, Result
from osc_virtcheck.probe.visit import Shell, Visit

SOUND = pathlib.Path(__file__).with_name('host.txt').read_text()
# The demo's first host.
HOST = ComputeNode(
    '14595b9f-d46a-4e13-81a9-1db100c0c4a0',
    'compute-01.lab.test',
    'compute-01',
    'up',
    'enabled',
)


class _Login(Programs):
    """Runs nothing, and answers as the script would have."""

    def __init__(self, text: str) -> None:
        super().__init__()
        self._parts = dict(re.findall(r'@(\S+)\n([^@]*)', text))

    def run(
        self, argv: Sequence[str], deadline: float, stdin: str = ''
    ) -> Result:
        fence = re.findall(r"'fence': '([\w-]+)'", stdin[-300:])
        if not fence:
            return Result(1)
        body = re.sub(r'<(\w+)>', self._fill, self._part('report'))
        return Result(
            0, f'{self._part("motd")}\n{body}\n'.replace('~', *fence)
        )

    def _part(self, name: str) -> str:
        return str(self._parts.get(name, ''))

    def _fill(self, match: re.Match[str]) -> str:
        try:
            value = self._read(match[1])
        except Unreadable as error:
            value = failure(str(error))
        text = json.dumps(value)
        return text[1:-1] if match[1] == 'options' else text

    def _read(self, name: str) -> Any:
        text = self._part(name)
        if name == 'cpuinfo':
            return machine.parse_cpuinfo(text)
        if name == 'validations':
            return tools.parse_validations(text)
        if name == 'options':
            path = '/etc/nova/nova.conf'
            found = options.Options([(path, ini.parse(text, path))], {})
            return {o.name: found.setting(o) for o in options.DISCLOSED}
        basics = virsh.ask_basics(self._virsh, '')
        return virsh.report(self._virsh, '', basics, read_write=True)

    def _virsh(self, arguments: Sequence[str], stdin: str) -> Result:
        return Result(0, self._part(arguments[-1].split()[0].rstrip(';')))


def probe(text: str) -> Probe:
    """Return the probe of a host, or raise ``Unreadable``."""
    visit = Visit(HOST, ProbeSettings('ssh'), _Login(text))
    return visit.through_shell(Shell(list))
