"""The faults, and where in a run each of them strikes."""

import collections
import dataclasses
import itertools
import json
import random
import re
import threading
import time
import urllib.parse

from tests import fields
from tools.proxy import Ending, Response

UUID = re.compile(r'[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}')
PAGING = re.compile(r'\b(?:marker|offset)=([^&]+)&?')
PAGE = b'<html><body><h1>We will be back soon</h1></body></html>'


def key(request):
    return (
        request.service,
        request.method,
        request.path,
        request.microversion or (),
    )


def route(request):
    """Return a request's path, its filters, and its parameters for paging."""
    path, _, query = request.path.partition('?')
    filters = dict(urllib.parse.parse_qsl(query))
    names = filters.keys() & {'limit', 'marker', 'offset'}
    paging = {name: filters.pop(name) for name in names}
    return path.removeprefix('/v2.1'), filters, paging


def is_paced(request):
    """Whether a page's size and marker depend on how fast Nova answers."""
    path, filters, paging = route(request)
    return (
        path == '/servers/detail'
        and list(filters) == ['all_tenants']
        and 'marker' in paging
    )


def place(request):
    """Return what identifies a request from one run to the next."""
    return 'a later page of servers' if is_paced(request) else key(request)


def kind(request):
    """Return what requests share that differ only in an ID or a marker."""
    path = PAGING.sub('', UUID.sub('*', request.path))
    if route(request)[0] == '/servers/detail':
        path = re.sub(r'limit=\d+&?', '', path)
    return request.service, path.rstrip('&?')


def is_login(request):
    return request.path.endswith('/auth/tokens')


class Recording:
    """Asks the lab each thing once, so that all runs see the same cloud."""

    def __init__(self):
        self.responses = {}
        self._locks = collections.defaultdict(threading.Lock)

    def __call__(self, request, forward):
        with self._locks[key(request)]:
            if key(request) not in self.responses:
                self.responses[key(request)] = forward(request)
            return self.responses[key(request)]


class Fault:
    """Strikes one request once, that request for ever, or all of its kind."""

    spans = ('once', 'always', 'everywhere')
    # Whether the run has to end as if there had been no fault.
    is_harmless = False
    # More options for the command.
    options = ()

    def __init__(self, chance, target, log, recording):
        self.chance = chance
        self.log = log
        self.target = target
        self.recording = recording
        self.span = chance.choice(self.spans)
        self.detail = ''
        self.has_struck = False
        self.failed_logins = 0

    @classmethod
    def targets(cls, log, recording):
        """Return the requests of a sound run that this fault can strike."""
        return log

    def __str__(self):
        where = f'{self.target.service} {self.target.path}'
        return f'{type(self).__name__} {self.detail} {self.span} at {where}'

    def __call__(self, request, forward):
        def send(request):
            return self.recording(request, forward)

        if not self.hits(request):
            return send(request)
        self.has_struck = True
        response = self.strike(request, send)
        if is_login(request) and response.status in (401, 403):
            self.failed_logins += 1
        return response

    def hits(self, request):
        if self.span == 'everywhere':
            return kind(request) == kind(self.target)
        return place(request) == place(self.target) and not (
            self.span == 'once' and self.has_struck
        )


def refusal(status, message='', **headers):
    body = json.dumps({'error': {'code': status, 'message': message}})
    headers = {name.replace('_', '-'): text for name, text in headers.items()}
    return Response(
        status, body.encode(), {'content-type': 'application/json', **headers}
    )


class Unauthorized(Fault):
    @classmethod
    def targets(cls, log, recording):
        # The client itself, whatever the command, locks up if Keystone wants
        # a token for the version document that precedes the login.
        return [r for r in log if (r.service, r.path) != ('keystone', '/v3')]

    def strike(self, request, send):
        return refusal(401)


class Forbidden(Fault):
    def strike(self, request, send):
        return refusal(403, "Policy doesn't allow that to be performed.")


class TooManyRequests(Fault):
    def strike(self, request, send):
        return refusal(429, retry_after='1')


class Unavailable(Fault):
    def strike(self, request, send):
        return refusal(503, retry_after='1')


class ServerError(Fault):
    def strike(self, request, send):
        return refusal(500)


class Varied(Fault):
    """A fault that has several forms, each a function of the true answer."""

    def __init__(self, *args):
        super().__init__(*args)
        self.detail = self.chance.choice(list(self.forms))

    def strike(self, request, send):
        return self.forms[self.detail](send(request))


def broken_off(ending):
    return {
        'before the headers': lambda true: Response(None, ending=ending),
        'in the body': lambda true: dataclasses.replace(true, ending=ending),
    }


class Reset(Varied):
    forms = broken_off(Ending.RESET)


class Stall(Varied):
    forms = broken_off(Ending.STALL)
    options = ('--timeout', 5)


class Trickle(Varied):
    spans = ('once', 'always')
    forms = broken_off(Ending.TRICKLE)
    options = ('--timeout', 5)


class EndlessBody(Fault):
    spans = ('once', 'always')

    def strike(self, request, send):
        return dataclasses.replace(send(request), ending=Ending.FLOOD)


class CutOff(Varied):
    forms = broken_off(Ending.CLOSE) | {
        'with a length to match': lambda true: dataclasses.replace(
            true, body=true.body[: len(true.body) // 2]
        )
    }


def html_page(status):
    return lambda true: Response(status, PAGE, {'content-type': 'text/html'})


class Html(Varied):
    forms = {str(status): html_page(status) for status in (200, 404, 502)}  # noqa: RUF012


class DeletedProvider(Fault):
    """A provider goes after it was listed."""

    spans = ('always',)

    @classmethod
    def targets(cls, log, recording):
        is_listed = any(
            re.fullmatch(r'/resource_providers(\?in_tree=.*)?', request.path)
            for request in log
        )
        return [
            request
            for request in log
            if is_listed and request.path.startswith('/resource_providers/')
        ]

    def hits(self, request):
        uuid = UUID.search(self.target.path)[0]
        return f'/resource_providers/{uuid}' in request.path or (
            self.has_struck
            and request.path == f'/resource_providers?uuid={uuid}'
        )

    def strike(self, request, send):
        if '?' in request.path:
            return send(request).edited(
                lambda body: body['resource_providers'].clear()
            )
        return refusal(404, 'No resource provider with that uuid found')


class MissingField(Fault):
    spans = ('always', 'everywhere')
    null = False

    def __init__(self, *args):
        super().__init__(*args)
        self.path = self.chance.choice(self.paths(self.target, self.recording))
        self.only = self.chance.choice([None, self.chance.randrange(10**6)])
        self.detail = f'{".".join(self.path)} of {self.only or "all"}'

    @classmethod
    def paths(cls, request, recording):
        response = recording.responses[key(request)]
        if response.status >= 400:
            return []
        return fields.paths(json.loads(response.body), null=cls.null)

    @classmethod
    def targets(cls, log, recording):
        return [request for request in log if cls.paths(request, recording)]

    def strike(self, request, send):
        return send(request).edited(
            lambda body: fields.spoil(
                body, self.path, null=self.null, only=self.only
            )
        )


class NullField(MissingField):
    null = True


class VanishedMarker(Fault):
    """The record that ended a page goes before the next page is asked for."""

    spans = ('always',)

    @classmethod
    def targets(cls, log, recording):
        # A page of one asks if a node exists, and a 400 truly says no.
        return [
            request
            for request in log
            if 'marker=' in request.path
            and not request.path.endswith('=1')
            and not is_paced(request)
        ]

    def hits(self, request):
        if self.has_struck:
            return kind(request) == kind(self.target)
        return place(request) == place(self.target)

    def strike(self, request, send):
        marker = PAGING.search(self.target.path)[1]
        if marker in request.path:
            return refusal(400, f'marker [{marker}] not found')
        response = send(request)
        if 'marker=' not in request.path or response.status != 200:
            return response

        def remove(body):
            for records in body.values():
                records[:] = [
                    record
                    for record in records
                    if marker not in (record.get('id'), record.get('uuid'))
                ]

        return response.edited(remove)


class RepeatedPage(Fault):
    """Something in the way drops the marker from every request."""

    spans = ('everywhere',)

    @classmethod
    def targets(cls, log, recording):
        return [request for request in log if PAGING.search(request.path)]

    def strike(self, request, send):
        path = PAGING.sub('', request.path).rstrip('&')
        return send(dataclasses.replace(request, path=path))


class TruncatedCandidates(Fault):
    spans = ('everywhere',)

    def __init__(self, *args):
        super().__init__(*args)
        self.share = self.chance.choice([0, 0.1, 0.5, 0.9])
        self.detail = f'to {self.share:.0%}'

    @classmethod
    def targets(cls, log, recording):
        return [r for r in log if r.path.startswith('/allocation_candidates')]

    def strike(self, request, send):
        def truncate(body):
            summaries = body['provider_summaries']
            count = int(len(summaries) * self.share)
            del body['allocation_requests'][count:]
            kept = itertools.islice(summaries.items(), count)
            body['provider_summaries'] = dict(kept)

        return send(request).edited(truncate)


class ShortOutage(Fault):
    """A service answers 503 for five seconds."""

    spans = ('from then on',)
    is_harmless = True
    _end = None

    def hits(self, request):
        if self._end is None and place(request) == place(self.target):
            self._end = time.monotonic() + 5
        return request.service == self.target.service and time.monotonic() < (
            self._end or 0
        )

    def strike(self, request, send):
        if request.path.endswith('/action'):
            # The request for a console log is never repeated.
            self.is_harmless = False
        return refusal(503)


class RevokedToken(Fault):
    """Keystone revokes the first token. A new login gets another."""

    spans = ('from then on',)
    is_harmless = True

    @classmethod
    def targets(cls, log, recording):
        return [r for r in log if 'x-auth-token' in r.headers]

    def hits(self, request):
        return self.has_struck or place(request) == place(self.target)

    def strike(self, request, send):
        if is_login(request):
            return self.log_in(send(request))
        token = request.headers.get('x-auth-token')
        if token is None:
            return send(request)
        if not token.startswith('new-'):
            return refusal(401)
        headers = request.headers | {
            'x-auth-token': token.removeprefix('new-')
        }
        return send(dataclasses.replace(request, headers=headers))

    def log_in(self, true):
        token = {'x-subject-token': f'new-{true.headers["x-subject-token"]}'}
        return dataclasses.replace(true, headers=true.headers | token)


class ChangedPassword(RevokedToken):
    is_harmless = False

    def log_in(self, true):
        return refusal(401)


def record_id(record):
    return record.get('uuid') or str(record['id'])


class CellOut(Fault):
    """For one request, Nova skips a cell that has half of all records."""

    spans = ('once',)

    @classmethod
    def targets(cls, log, recording):
        paths = (
            '/servers',
            '/servers/detail',
            '/os-migrations',
            '/os-services',
        )
        return [
            request
            for request in log
            if route(request)[0] in paths
            and b'"id"' in recording.responses[key(request)].body
        ]

    def strike(self, request, send):
        def skip(body):
            for name in body.keys() & {'servers', 'migrations'}:
                body[name] = body[name][1::2]
            for service in body.get('services', [])[::2]:
                host = service['host']
                service.clear()
                service.update(host=host, status='UNKNOWN')

        return send(request).edited(skip)


class OtherOrder(Fault):
    """Every list comes in another order, and its pages follow that order."""

    spans = ('everywhere',)
    is_harmless = True
    lists = {  # noqa: RUF012
        '/flavors/detail': 'flavors',
        '/os-aggregates': 'aggregates',
        '/os-hypervisors/detail': 'hypervisors',
        '/os-server-groups': 'server_groups',
        '/os-services': 'services',
        '/resource_providers': 'resource_providers',
        '/servers': 'servers',
        '/servers/detail': 'servers',
    }
    orders = {  # noqa: RUF012
        'by UUID': lambda records: sorted(records, key=record_id),
        'by UUID, descending': lambda records: sorted(
            records, key=record_id, reverse=True
        ),
        'by the end of the UUID': lambda records: sorted(
            records, key=lambda record: record_id(record)[::-1]
        ),
    }

    def __init__(self, *args):
        super().__init__(*args)
        self.detail = self.chance.choice(list(self.orders))

    @classmethod
    def targets(cls, log, recording):
        return [request for request in log if route(request)[0] in cls.lists]

    def hits(self, request):
        path, _, paging = route(request)
        # A page of one asks if a node exists, even one that no list has.
        return path in self.lists and paging.get('limit') != '1'

    def strike(self, request, send):
        path, filters, paging = route(request)
        name = self.lists[path]
        records = {
            record_id(record): record
            # A page of another run can show a real host at a later time.
            for earlier in self.log
            if earlier.service == request.service
            and earlier.microversion == request.microversion
            and route(earlier)[:2] == (path, filters)
            and send(earlier).status == 200
            for record in json.loads(send(earlier).body)[name]
        }
        if not records:
            return send(request)
        ordered = self.orders[self.detail](records.values())
        start = int(paging.get('offset', 0))
        if marker := paging.get('marker'):
            if marker not in records:
                return refusal(400, f'marker [{marker}] not found')
            start = ordered.index(records[marker]) + 1
        page = ordered[start:][: int(paging.get('limit', len(ordered)))]
        body = json.dumps({name: page}).encode()
        return Response(200, body, {'content-type': 'application/json'})


FAULTS = (
    Unauthorized,
    Forbidden,
    DeletedProvider,
    TooManyRequests,
    Unavailable,
    ServerError,
    Reset,
    Stall,
    CutOff,
    Html,
    MissingField,
    NullField,
    VanishedMarker,
    RepeatedPage,
    TruncatedCandidates,
    ShortOutage,
    RevokedToken,
    ChangedPassword,
    CellOut,
    EndlessBody,
    Trickle,
    OtherOrder,
)


def plan(seed, log, recording, count, faults):
    """Return so many faults for a run with this log: each that can strike."""
    log = sorted({key(request): request for request in log}.values(), key=key)
    targets = {}
    for fault in faults:
        # By kind, or nearly all would strike some provider's read.
        for request in fault.targets(log, recording):
            by_kind = targets.setdefault(fault, collections.defaultdict(list))
            by_kind[kind(request)].append(request)

    def aimed(number, fault):
        chance = random.Random(f'{seed} {number}')
        requests = chance.choice(list(targets[fault].values()))
        return fault(chance, chance.choice(requests), log, recording)

    if not targets:
        return []
    more = random.Random(seed).choices(list(targets), k=count - len(targets))
    return list(itertools.starmap(aimed, enumerate([*targets, *more])))
