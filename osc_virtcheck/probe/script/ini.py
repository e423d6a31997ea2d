"""Splits a file into assignments by oslo.config's rules.

``configparser`` has other rules, and the host's Python may lack oslo.config.
"""

import re
from typing import List, NamedTuple, Optional

from .outcome import Unreadable

_ASSIGNMENT = re.compile(r'([^=:]*)[=:](.*)')


class Assignment(NamedTuple):
    section: str
    key: str
    value: str
    line: int


def parse(
    text: str, path: str, service: str = 'nova-compute'
) -> List[Assignment]:
    """Return every assignment in order, secret or not."""
    found: List[Assignment] = []
    section = None
    can_continue = False
    # ``splitlines`` would also split at form feeds and the like.
    for number, raw in enumerate(re.split(r'\r\n|\r|\n', text), 1):
        line = raw.rstrip()
        indented = line.startswith((' ', '\t'))
        if indented and can_continue:
            value = found[-1].value + '\n' + line.lstrip()
            found[-1] = found[-1]._replace(value=value)
            continue
        can_continue = False
        if not line or line.startswith(('#', ';')):
            continue
        if re.fullmatch(r'\[.+\]', line):
            section = line[1:-1] if line == '[DEFAULT]' else line[1:-1].lower()
            continue
        assignment = _assignment(section, line, number)
        if indented or assignment is None:
            # The line itself may hold a password.
            raise Unreadable(
                f'line {number} of {path} does not parse{_hint(line)}, so '
                f'{service} cannot start; correct it'
            )
        found.append(assignment)
        can_continue = True
    return found


def _assignment(
    section: Optional[str], line: str, number: int
) -> Optional[Assignment]:
    match = _ASSIGNMENT.fullmatch(line)
    if section is None or match is None or line.startswith('['):
        return None
    key, value = (part.strip() for part in match.groups())
    if value.startswith(('"', "'")) and value.endswith(value[0]):
        value = value[1:-1]
    return Assignment(section, key, value, number) if key else None


def _hint(line: str) -> str:
    """Name the faults that an editor does not show."""
    if line.startswith('\ufeff'):
        return ' (it starts with a byte order mark)'
    if '\0' in line:
        return ' (it is not UTF-8)'
    return ' (it is indented)' if line.startswith((' ', '\t')) else ''
