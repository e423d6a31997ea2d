"""Breaks text into lines, but never inside a command or a setting."""

import re
import unicodedata
from collections.abc import Iterator

# How a command starts. "kubectl may not enter" is a sentence.
_PROGRAM = r"""
    (?: openstack | \(wait_while\(\) | chgrp | mknod | helm[ ]upgrade
      | nova-manage[ ](?:cell_v2|placement) | virsh[ ](?:destroy|undefine)
      | for[ ]host[ ]in | all=\$\(openstack
      | (?:systemctl|journalctl|kubectl|docker|podman|snap)
        [ ](?:-\S+|delete|logs|restart|set)
    )[ ]
"""
_PIECE = re.compile(
    rf"""
    # A command opens a step or follows a colon, and runs to the step's end.
    (?:^|(?<=:[ ])) {_PROGRAM} .*
    # A line of nova.conf.
    | ^\w+[ ]=[ ].*
    # A quotation.
    | \(?'[^']*'(?!\w)\S*
    # A size and its unit.
    | [\d.,]+[ ][MGTP]iB\S*
    | \S+
    """,
    re.VERBOSE,
)
_UNBREAKABLE = re.compile(rf"\(?'? {_PROGRAM} | \w+[ ]=[ ]", re.VERBOSE)
_MARKER = re.compile(r'^(?:- |\(\d+\) )')
_NEXT_STEP = re.compile(r' (?=\(\d+\) )')


def width(line: str) -> int:
    """Return how many of a terminal's columns a line takes."""
    if line.isascii():
        return len(line)
    return sum(
        2 if unicodedata.east_asian_width(character) in 'WF' else 1
        for character in line
        if unicodedata.category(character) not in ('Mn', 'Me', 'Cf')
    )


def least_width(text: str, *, commands: bool = True) -> int:
    """Return the width that the longest word, quotation or command needs."""
    if ' ' not in text:
        return max(map(width, text.split('\n')))
    return max(
        len(marker) + width(piece)
        if commands or not _UNBREAKABLE.match(piece)
        else 0
        for line in text.split('\n')
        for marker, pieces in _steps(line)
        for piece in pieces
    )


def wrap(text: str, limit: int) -> list[str]:
    """Return lines within the limit. Only a command or setting is wider."""
    lines = []
    for line in text.split('\n'):
        if width(line) <= limit:
            lines.append(line)
            continue
        for marker, pieces in _steps(line):
            room = limit - len(marker)
            first, *others = (p for piece in pieces for p in _cut(piece, room))
            lines.append(marker + first)
            for piece in others:
                if width(longer := f'{lines[-1]} {piece}') <= limit:
                    lines[-1] = longer
                else:
                    lines.append(' ' * len(marker) + piece)
    return lines


def _steps(line: str) -> Iterator[tuple[str, list[str]]]:
    """Yield each step's marker, such as ``(1) ``, and its pieces."""
    for step in _NEXT_STEP.split(line) if line[:4] == '(1) ' else [line]:
        body = _MARKER.sub('', step, count=1)
        yield step.removesuffix(body), _PIECE.findall(body) or ['']


def _cut(piece: str, limit: int) -> Iterator[str]:
    """Break a piece that is too wide: at spaces, or else inside a word."""
    if width(piece) <= limit or _UNBREAKABLE.match(piece):
        yield piece
        return
    for word in piece.split() or ['']:
        part = ''
        for character in word:
            if part and width(part + character) > limit:
                yield part
                part = ''
            part += character
        yield part
