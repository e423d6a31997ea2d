"""Delivers all of a command's output, or says why it could not."""

import contextlib
import io
import os
from collections.abc import Iterator
from typing import TextIO

from cliff.app import App

from osc_virtcheck.facts.base import CannotAnswer


@contextlib.contextmanager
def held_back(app: App) -> Iterator[None]:
    """Write the output last, where its errors can be told from others.

    A pipe that was closed raises ``BrokenPipeError``.
    """
    stream, output = app.stdout, io.StringIO()
    app.stdout = output
    try:
        yield
    finally:
        app.stdout = stream
    try:
        if text := output.getvalue():
            _write(stream, text)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise CannotAnswer(
            f'Cannot write the output: {error.strerror or error}'
        ) from error
    except UnicodeEncodeError as error:
        raise CannotAnswer(
            f'Cannot write the output as {stream.encoding}; use a UTF-8 '
            'locale, or -f json'
        ) from error


def _write(stream: TextIO | None, text: str) -> None:
    if stream is None:
        raise OSError('standard output is closed')
    try:
        descriptor = stream.fileno()
    except io.UnsupportedOperation:
        stream.write(text)
        return
    # With PYTHONUNBUFFERED, the stream would silently drop the rest of a
    # write that a full disk cut short.
    stream.flush()
    data = memoryview(text.encode(stream.encoding, stream.errors or 'strict'))
    while data:
        data = data[os.write(descriptor, data) :]
