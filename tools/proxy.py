"""A loopback proxy in front of the lab's APIs, for tests and benchmarks.

It rewrites the service catalog, so that a client which logs in through it
sends everything else through it too. An interceptor can then change any
exchange: to play an older or newer cloud, to add delay or to inject faults.
"""

from __future__ import annotations

import contextlib
import dataclasses
import email.message
import enum
import http.client
import http.server
import json
import socket
import ssl
import struct
import threading
import time
from collections.abc import Callable
from typing import Any

PORTS = {
    'keystone': 15000,
    'nova': 18774,
    'placement': 18778,
    'glance': 19292,
    'neutron': 19696,
    'cinder': 18776,
}
_HOP_HEADERS = frozenset(
    {
        'accept-encoding',
        'connection',
        'content-length',
        'host',
        'transfer-encoding',
    }
)
_TRICKLE_S = 0.05


class Ending(enum.Enum):
    """How a response ends. All but ``WHOLE`` send only half of its body."""

    WHOLE = enum.auto()
    CLOSE = enum.auto()
    RESET = enum.auto()
    STALL = enum.auto()
    # White space for ever: as fast as it is read, or a byte at a time.
    FLOOD = enum.auto()
    TRICKLE = enum.auto()


@dataclasses.dataclass
class Request:
    service: str
    method: str
    # With its query string.
    path: str
    headers: dict[str, str]
    body: bytes

    @property
    def microversion(self) -> tuple[int, ...] | None:
        header = self.headers.get('openstack-api-version')
        return (
            tuple(map(int, header.split()[1].split('.'))) if header else None
        )


@dataclasses.dataclass
class Response:
    # None to send nothing at all before the ending.
    status: int | None
    body: bytes = b''
    headers: dict[str, str] = dataclasses.field(default_factory=dict)
    ending: Ending = Ending.WHOLE

    def edited(self, edit: Callable[[Any], object]) -> Response:
        """Return a copy whose JSON body a function has changed in place."""
        body = json.loads(self.body)
        edit(body)
        return dataclasses.replace(self, body=json.dumps(body).encode())


Forward = Callable[[Request], Response]
Interceptor = Callable[[Request, Forward], Response]


def forward(request: Request) -> Response:
    """Send a request on to the lab."""
    upstream = http.client.HTTPConnection(
        '127.0.0.1', PORTS[request.service], timeout=300
    )
    with contextlib.closing(upstream):
        upstream.request(
            request.method, request.path, request.body, request.headers
        )
        answer = upstream.getresponse()
        return Response(
            answer.status, answer.read(), _end_to_end(answer.headers)
        )


def _end_to_end(headers: email.message.Message) -> dict[str, str]:
    return {
        name.lower(): value
        for name, value in headers.items()
        if name.lower() not in _HOP_HEADERS
    }


class Proxy(http.server.ThreadingHTTPServer):
    """Serves while it is open as a context manager."""

    request_queue_size = 64

    def __init__(
        self,
        intercept: Interceptor | None = None,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        super().__init__(('127.0.0.1', 0), _Handler)
        self._scheme = 'https' if tls else 'http'
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.intercept: Interceptor = intercept or (lambda r, send: send(r))
        self.log: list[Request] = []

    def __enter__(self) -> Proxy:
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.shutdown()
        self.server_close()

    def url(self, service: str) -> str:
        return f'{self._scheme}://127.0.0.1:{self.server_port}/{service}'

    @property
    def environment(self) -> dict[str, str]:
        """The variables with which a client logs in here, as the admin."""
        return {
            'OS_CLOUD': '',
            'OS_AUTH_URL': f'{self.url("keystone")}/v3',
            'OS_USERNAME': 'admin',
            'OS_PASSWORD': 'secret',
            'OS_PROJECT_NAME': 'admin',
            'OS_USER_DOMAIN_ID': 'default',
            'OS_PROJECT_DOMAIN_ID': 'default',
        }

    def redirected(self, body: bytes) -> bytes:
        for service, port in PORTS.items():
            lab = f'http://127.0.0.1:{port}'
            body = body.replace(lab.encode(), self.url(service).encode())
        return body


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = 'HTTP/1.1'
    disable_nagle_algorithm = True
    server: Proxy

    def _exchange(self) -> None:
        service, _, path = self.path[1:].partition('/')
        if service not in PORTS:
            self.send_error(http.HTTPStatus.NOT_FOUND)
            return
        body = self.rfile.read(int(self.headers.get('Content-Length', 0)))
        request = Request(
            service, self.command, f'/{path}', _end_to_end(self.headers), body
        )
        self.server.log.append(request)
        response = self.server.intercept(request, forward)
        if response.status is not None:
            self._send(response.status, response)
        if response.ending is not Ending.WHOLE:
            self._break_off(response.ending)

    def _send(self, status: int, response: Response) -> None:
        body = self.server.redirected(response.body)
        self.send_response_only(status)
        for name, value in response.headers.items():
            self.send_header(name, value)
        if response.ending in (Ending.FLOOD, Ending.TRICKLE):
            self.close_connection = True
        else:
            self.send_header('Content-Length', str(len(body)))
        if self.close_connection:
            self.send_header('Connection', 'close')
        self.end_headers()
        is_whole = response.ending is Ending.WHOLE
        self.wfile.write(body if is_whole else body[: len(body) // 2])

    def _break_off(self, ending: Ending) -> None:
        self.close_connection = True
        if ending is Ending.STALL:
            # Until the client hangs up.
            self.rfile.read()
        elif ending is Ending.FLOOD:
            while True:
                self.wfile.write(b' ' * (1 << 20))
        elif ending is Ending.TRICKLE:
            while True:
                self.wfile.write(b' ')
                time.sleep(_TRICKLE_S)
        elif ending is Ending.RESET:
            no_linger = struct.pack('ii', 1, 0)
            self.connection.setsockopt(
                socket.SOL_SOCKET, socket.SO_LINGER, no_linger
            )
            self.connection.close()

    def handle(self) -> None:
        # The client is gone if it timed out or was interrupted.
        with contextlib.suppress(ConnectionError, ssl.SSLError):
            super().handle()

    do_DELETE = do_GET = do_HEAD = do_PATCH = do_POST = do_PUT = _exchange

    def log_message(self, format: str, *args: object) -> None:
        """Keep quiet: ``Proxy.log`` has the requests."""
