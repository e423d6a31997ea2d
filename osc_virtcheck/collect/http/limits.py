"""Limits on the size of an answer, and on the time that it takes to arrive.

requests has neither: its timeout is for each silence. The client makes its
session and logs in within one call, so there is no moment to change that
session. The limits are set on the classes instead, while a command runs.
"""

import contextlib
import http.client
import io
import socket
import threading
import time
from collections.abc import Iterator
from typing import Any

import requests
import urllib3.connection

# Unpacked. The largest answer has about 3 KiB for each resource provider.
MAX_BODY_MIB = 128

# A whole answer may take this many times as long as a silence may.
_TIMEOUTS_PER_ANSWER = 2

# Only one body at a time may grow past this, whatever --parallel says.
_LARGE_BYTES = 4 << 20
_large = threading.Lock()

_CHUNK_BYTES = 1 << 16

_iter_content = requests.Response.iter_content


class BodyTooLarge(Exception):
    """An answer has passed ``MAX_BODY_MIB``."""


@contextlib.contextmanager
def enforced() -> Iterator[None]:
    with (
        _replaced(requests.Response, 'iter_content', _limited_content),
        _replaced(
            urllib3.connection.HTTPConnection, 'response_class', _TimedResponse
        ),
    ):
        yield


@contextlib.contextmanager
def _replaced(owner: object, name: str, value: object) -> Iterator[None]:
    earlier = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, earlier)


def _limited_content(
    response: requests.Response, chunk_size: int = 1
) -> Iterator[bytes]:
    """Yield the body in one piece.

    The memory of one buffer goes back to the system. That of many small chunks
    would stay with the thread that read them.
    """
    with contextlib.ExitStack() as held, io.BytesIO() as body:
        for chunk in _iter_content(response, _CHUNK_BYTES):
            if body.tell() <= _LARGE_BYTES < body.tell() + len(chunk):
                held.enter_context(_large)
            body.write(chunk)
            if body.tell() > MAX_BODY_MIB << 20:
                response.close()
                raise BodyTooLarge
        yield body.getvalue()


class _TimedResponse(http.client.HTTPResponse):
    """A response that times out as a whole, its headers included."""

    def __init__(self, sock: socket.socket, *args: Any, **kwargs: Any) -> None:
        super().__init__(sock, *args, **kwargs)
        if timeout_s := sock.gettimeout():
            deadline = time.monotonic() + timeout_s * _TIMEOUTS_PER_ANSWER
            self.fp = io.BufferedReader(_TimedReader(self.fp, deadline))


class _TimedReader(io.RawIOBase):
    def __init__(self, source: io.BufferedReader, deadline: float) -> None:
        self._source = source
        self._deadline = deadline

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if time.monotonic() > self._deadline:
            raise TimeoutError
        return self._source.readinto1(buffer)

    def close(self) -> None:
        self._source.close()
        super().close()
