"""Keeps a table narrow. cliff would break IDs and names too, or nothing."""

import textwrap
from typing import Any

_WIDTH = 36


def wrap(names: list[str], rows: list[list[Any]], *columns: str) -> None:
    """Wrap the text of these columns, in place."""
    for index, name in enumerate(names):
        for row in rows if name in columns else ():
            if isinstance(row[index], str):
                row[index] = '\n'.join(
                    textwrap.fill(
                        line,
                        _WIDTH,
                        subsequent_indent='  ' if ': ' in line else '',
                        break_long_words=False,
                        break_on_hyphens=False,
                    )
                    for line in row[index].splitlines()
                )
