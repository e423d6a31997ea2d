"""Writes all of a command's output, or says why it could not."""

import contextlib
import io
import os
from collections.abc import Iterator
from typing import TextIO

from cliff.app import App

from osc_virtcheck.model.base import CannotAnswer


def width(stream: TextIO | None) -> int | None:
    """Return an exported COLUMNS, or else the width of a terminal."""
    columns = os.environ.get('COLUMNS', '')
    if columns.isdecimal() and int(columns):
        return int(columns)
    if stream is not None and stream.isatty():
        return os.get_terminal_size(stream.fileno()).columns or None
    return None


@contextlib.contextmanager
def buffered(app: App) -> Iterator[None]:
    """Collect what a formatter prints, and write it in one piece."""
    stream, output = app.stdout, io.StringIO()
    app.stdout = output
    try:
        yield
    finally:
        app.stdout = stream
    if text := output.getvalue():
        write(stream, text)


def write(
    stream: TextIO | None, text: str, encoding: str | None = None
) -> None:
    """Write all of a text, by default in the encoding of the stream.

    A pipe that was closed raises ``BrokenPipeError``.
    """
    try:
        _write(stream, text, encoding)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise CannotAnswer(
            f'Cannot write the output: {error.strerror or error}'
        ) from error


def _write(stream: TextIO | None, text: str, encoding: str | None) -> None:
    if stream is None:
        raise OSError('standard output is closed')
    try:
        descriptor = stream.fileno()
    except io.UnsupportedOperation:
        stream.write(text)
        return
    try:
        data = memoryview(
            text.encode(encoding or stream.encoding, stream.errors or 'strict')
        )
    except UnicodeEncodeError as error:
        raise CannotAnswer(
            f'Cannot write the output as {stream.encoding}; use a UTF-8 '
            'locale, or -f json'
        ) from error
    # With PYTHONUNBUFFERED, the stream would silently drop the rest of a
    # write that a full disk cut short.
    stream.flush()
    while data:
        data = data[os.write(descriptor, data) :]
