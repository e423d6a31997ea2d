"""The faults, and where in a run each of them strikes."""

import collections
import dataclasses
import itertools
import json
import random
import re
import threading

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


def kind(request):
    """Return what requests share that differ only in an ID or a marker."""
    path = PAGING.sub('', UUID.sub('*', request.path))
    return request.service, path.rstrip('&?')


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

    def __init__(self, chance, target, recording):
        self.chance = chance
        self.target = target
        self.recording = recording
        self.span = chance.choice(self.spans)
        self.detail = ''
        self.has_struck = False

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
        return self.strike(request, send)

    def hits(self, request):
        if self.span == 'everywhere':
            return kind(request) == kind(self.target)
        return key(request) == key(self.target) and not (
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
            if 'marker=' in request.path and not request.path.endswith('=1')
        ]

    def hits(self, request):
        if self.has_struck:
            return kind(request) == kind(self.target)
        return key(request) == key(self.target)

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
)


def plan(seed, log, recording, count):
    """Return so many faults for a run with this log: each that can strike."""
    log = sorted({key(request): request for request in log}.values(), key=key)
    targets = {}
    for fault in FAULTS:
        # By kind, or nearly all would strike some provider's read.
        for request in fault.targets(log, recording):
            by_kind = targets.setdefault(fault, collections.defaultdict(list))
            by_kind[kind(request)].append(request)

    def aimed(number, fault):
        chance = random.Random(f'{seed} {number}')
        requests = chance.choice(list(targets[fault].values()))
        return fault(chance, chance.choice(requests), recording)

    more = random.Random(seed).choices(list(targets), k=count - len(targets))
    return list(itertools.starmap(aimed, enumerate([*targets, *more])))
