"""A loopback proxy in front of the lab's APIs, for tests and benchmarks.

It rewrites the service catalog, so that a client which logs in through it
sends everything else through it too. An interceptor can then change any
exchange: to play an older or newer cloud, to add delay or to inject faults.
"""

from __future__ import annotations

import contextlib
import dataclasses
import email.message
import http.client
import http.server
import json
import threading
from collections.abc import Callable
from typing import Any

PORTS = {
    'keystone': 15000,
    'nova': 18774,
    'placement': 18778,
    'glance': 19292,
    'neutron': 19696,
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
    status: int
    body: bytes = b''
    headers: dict[str, str] = dataclasses.field(default_factory=dict)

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

    def __init__(self, intercept: Interceptor | None = None) -> None:
        super().__init__(('127.0.0.1', 0), _Handler)
        self.intercept: Interceptor = intercept or (lambda r, send: send(r))
        self.log: list[Request] = []

    def __enter__(self) -> Proxy:
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.shutdown()
        self.server_close()

    def url(self, service: str) -> str:
        return f'http://127.0.0.1:{self.server_port}/{service}'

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

        body = self.server.redirected(response.body)
        # The client is gone if it timed out or was interrupted.
        with contextlib.suppress(ConnectionError):
            self.send_response_only(response.status)
            for name, value in response.headers.items():
                self.send_header(name, value)
            self.send_header('Content-Length', str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    do_DELETE = do_GET = do_HEAD = do_PATCH = do_POST = do_PUT = _exchange

    def log_message(self, format: str, *args: object) -> None:
        """Keep quiet: ``Proxy.log`` has the requests."""
