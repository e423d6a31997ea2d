"""Limits on the size of an answer, and on the time that it takes to arrive.

requests has neither: its timeout starts again whenever a byte arrives. A
transport adapter adds both, on the client's own session only.
"""

import contextlib
import functools
import http.client
import io
import socket
import threading
import time
from collections.abc import Iterator
from typing import Any

import requests
from keystoneauth1.session import TCPKeepAliveAdapter

# Unpacked. The largest answer has about 3 KiB for each resource provider.
MAX_BODY_MIB = 128

# A whole answer may take this many times as long as --timeout.
_TIMEOUTS_PER_ANSWER = 2

# Only one body at a time may grow past this, whatever --parallel says.
_LARGE_BYTES = 4 << 20
_large = threading.Lock()

_CHUNK_BYTES = 1 << 16


class BodyTooLarge(Exception):
    """An answer has passed ``MAX_BODY_MIB``."""


@contextlib.contextmanager
def enforced(client_manager: Any) -> Iterator[None]:
    """Limit the answers on this client's session, from the login on.

    The shell makes the session and logs in within one call. ``setup_auth``
    is the only step between the two. An interactive shell keeps the session
    for its next command, so the adapters are put back.
    """
    setup_auth = client_manager.setup_auth

    def setup_auth_and_mount() -> None:
        setup_auth()
        adapters = client_manager.session.session.adapters
        undo.callback(adapters.update, adapters.copy())
        adapters.update({'https://': adapter, 'http://': adapter})

    with contextlib.ExitStack() as undo:
        adapter = undo.enter_context(contextlib.closing(_LimitedAdapter()))
        client_manager.setup_auth = setup_auth_and_mount
        undo.callback(delattr, client_manager, 'setup_auth')
        yield


class _LimitedAdapter(TCPKeepAliveAdapter):
    def cert_verify(self, conn: Any, *args: Any, **kwargs: Any) -> None:
        # In each release of requests, this hook gets the connection pool
        # before it is used, with a proxy or without.
        conn.ConnectionCls = _with_deadline(type(conn).ConnectionCls)
        super().cert_verify(conn, *args, **kwargs)  # type: ignore[no-untyped-call]  # in its stubs

    def build_response(self, req: Any, resp: Any) -> requests.Response:
        response = super().build_response(req, resp)
        response.__class__ = _CountedResponse
        return response


class _CountedResponse(requests.Response):
    def iter_content(self, *args: Any, **kwargs: Any) -> Iterator[Any]:
        """Count the bytes as they arrive, and yield them in one piece.

        The memory of one buffer goes back to the system. That of many small
        chunks would stay with the thread that read them.
        """
        with contextlib.ExitStack() as held, io.BytesIO() as body:
            for chunk in super().iter_content(_CHUNK_BYTES):
                if body.tell() <= _LARGE_BYTES < body.tell() + len(chunk):
                    held.enter_context(_large)
                body.write(chunk)
                if body.tell() > MAX_BODY_MIB << 20:
                    self.close()
                    raise BodyTooLarge
            yield body.getvalue()


@functools.cache
def _with_deadline(connection: type) -> type:
    members = {'response_class': _TimedResponse}
    return type(connection.__name__, (connection,), members)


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
