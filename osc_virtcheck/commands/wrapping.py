"""Breaks text into lines, but never inside what an operator would copy."""

import re
import unicodedata

_PIECE = re.compile(
    r"""
    # A command opens a step or follows a colon, and runs to the step's end.
    (?:^|(?<=:[ ]))
    (?: openstack | nova-manage[ ](?:cell_v2|placement)
      | systemctl | journalctl | kubectl | docker | podman | snap | mknod
    )[ ].*
    # A line of nova.conf.
    | ^\w+[ ]=[ ].*
    # A quotation.
    | \(?'[^']*'(?!\w)\S*
    | \S+
    """,
    re.VERBOSE,
)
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


def least_width(text: str) -> int:
    """Return the width of the widest line that ``wrap`` cannot avoid."""
    return max(map(width, wrap(text, 0)))


def wrap(text: str, limit: int) -> list[str]:
    """Return lines within the limit, but for pieces that are wider alone."""
    lines = []
    for line in text.split('\n'):
        if ' ' not in line or width(line) <= limit:
            lines.append(line)
            continue
        for step in _NEXT_STEP.split(line) if line[:4] == '(1) ' else [line]:
            lines += _fill(step, limit)
    return lines


def _fill(step: str, limit: int) -> list[str]:
    """Wrap one step, with its later lines indented under its marker."""
    body = _MARKER.sub('', step, count=1)
    marker = step.removesuffix(body)
    first, *pieces = _PIECE.findall(body) or ['']
    lines = [marker + first]
    for piece in pieces:
        if width(longer := f'{lines[-1]} {piece}') <= limit:
            lines[-1] = longer
        else:
            lines.append(' ' * len(marker) + piece)
    return lines
