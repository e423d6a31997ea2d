"""Works out when hosts booted, from the text of their ``uptime`` program.

Nova either asks the host for that text, or gives that of the host's last
report. A host can stop reporting and still be up, so only the time of day in
the text hints at the age of a report.
"""

import datetime
import http
import re
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from osc_virtcheck.collect.http.failures import ApiError, attempt, malformed
from osc_virtcheck.collect.nova import nodes as hypervisors
from osc_virtcheck.collect.nova.client import BASE_MICROVERSION, Json, Nova
from osc_virtcheck.model import releases
from osc_virtcheck.model.base import Fact, Failure, T, Unknown, grouped, known
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.patching import BootTime
from osc_virtcheck.model.providers import Provider
from osc_virtcheck.workers import Workers

_WITH_UPTIME = (2, 88)
_UPTIME = re.compile(
    r'(?:(?P<h>\d\d):(?P<m>\d\d):(?P<s>\d\d))?\s+up\s+'
    r'(?:(?P<days>\d{1,5}) days?,?\s+)?'
    r'(?:(?P<hours>\d\d?):(?P<minutes>\d\d)|(?P<only_minutes>\d\d?) min)'
)
_SECOND = datetime.timedelta(seconds=1)
_MINUTE = datetime.timedelta(minutes=1)
_DAY_S = 86400
# Time zones differ by multiples of this.
_ZONE_STEP_S = 900
_UTC = 0
# A host reports once a minute by default, and its clock may be a little ahead.
_MOST_AGE_S = 150
_MOST_AHEAD_S = 5

# A host that does not answer holds a thread of Nova's API for a minute. So
# only this many are asked at once, and none after as many failed in a row.
_AT_ONCE = 4

_NO_UPTIME = 'Nova has no uptime; check that the host is up'


class _Uptime(NamedTuple):
    """``span`` is rounded down to minutes."""

    span: datetime.timedelta
    read_at: datetime.datetime
    # The one time zone in which the text is recent, if any, and its age there.
    zone: int | None = None
    age_s: int = 0

    def boot_time(self, *, is_recent: bool) -> BootTime:
        latest = self.read_at - self.span + _SECOND
        if not is_recent:
            return BootTime(None, latest)
        latest -= self.age_s * _SECOND
        return BootTime(latest - _MINUTE - _SECOND, latest)


class BootTimes:
    """``impatient`` has a short timeout, for requests that wait on a host."""

    def __init__(self, nova: Nova, impatient: Nova, workers: Workers) -> None:
        self._nova, self._impatient, self._workers = nova, impatient, workers
        self._failures = 0

    def read(
        self, nodes: Sequence[ComputeNode], roots: Sequence[Provider] | None
    ) -> dict[str, Fact[BootTime]]:
        """Read Nova's records. Give ``roots`` if most nodes are wanted."""
        stores = releases.STORES_UPTIME.is_in(self._nova.newest)
        if stores is False:
            return self.ask(nodes)
        found: dict[str, Fact[_Uptime]] = {}
        if stores and roots is not None:
            listed = attempt(self._list, roots)
            if isinstance(listed, Unknown):
                return {node.id: listed for node in nodes}
            found = listed
        rest = [node for node in nodes if node.id not in found]
        shown = self._each(self._show, rest)
        found.update(zip((node.id for node in rest), shown, strict=True))
        return self._from_records({node: found[node.id] for node in nodes})

    def ask(self, nodes: Sequence[ComputeNode]) -> dict[str, Fact[BootTime]]:
        """Have Nova ask each host."""

        def boot_time(node: ComputeNode) -> BootTime:
            started = time.monotonic()
            uptime = self._ask(node)
            took = int(time.monotonic() - started + 1) * _SECOND
            boot = uptime.read_at - uptime.span
            return BootTime(boot - _MINUTE - took, boot + _SECOND, True)

        found = self._each(boot_time, nodes)
        return {n.id: fact for n, fact in zip(nodes, found, strict=True)}

    def _from_records(
        self, records: dict[ComputeNode, Fact[_Uptime]]
    ) -> dict[str, Fact[BootTime]]:
        zones = grouped(
            (uptime.zone, node)
            for node, fact in records.items()
            if (uptime := known(fact)) and uptime.zone not in (None, _UTC)
        )
        # A report that is hours old also looks recent in some time zone. So
        # one host of each has to show that its clock is set to it.
        answers = self._each(self._ask, [each[0] for each in zones.values()])
        real = {_UTC, *(a.zone for a in answers if isinstance(a, _Uptime))}
        return {
            node.id: fact
            if isinstance(fact, Unknown)
            else fact.boot_time(is_recent=fact.zone in real - {None})
            for node, fact in records.items()
        }

    def _list(self, roots: Sequence[Provider]) -> dict[str, Fact[_Uptime]]:
        found: dict[str, Fact[_Uptime]] = {}

        def take(page: list[Json]) -> None:
            for record in page:
                uptime = attempt(_parse, self._nova, record)
                found[str(record.get('id'))] = uptime

        hypervisors.read_pages(
            self._nova, self._workers, roots, take, _WITH_UPTIME
        )
        return found

    def _show(self, node: ComputeNode) -> _Uptime:
        return self._get(f'/os-hypervisors/{node.id}', _WITH_UPTIME)

    def _ask(self, node: ComputeNode) -> _Uptime:
        nova = self._nova
        # Where it does the same, this needs no policy rule of its own.
        is_stored = releases.STORES_UPTIME.is_in(nova.newest) is not False
        if nova.newest >= _WITH_UPTIME and not is_stored:
            return self._show(node)
        if nova.microversion() != BASE_MICROVERSION:
            raise ApiError(
                'only microversion 2.87 asks a host for its uptime, and Nova '
                'refuses that; add --probe ssh'
            )
        path = f'/os-hypervisors/{node.id}/uptime'
        return self._get(path, BASE_MICROVERSION)

    def _get(self, path: str, microversion: tuple[int, int]) -> _Uptime:
        try:
            records = self._impatient.record(path, 'hypervisor', microversion)
        except ApiError as error:
            if error.status == http.HTTPStatus.BAD_REQUEST:
                raise ApiError(_NO_UPTIME, error.status) from error
            self._failures += error.is_outage
            reason = f'the uptime was not read: {error}'
            raise ApiError(reason, error.status) from error
        self._failures = 0
        return _parse(self._impatient, records[0] if records else {})

    def _each(
        self, read: Callable[[ComputeNode], T], nodes: Sequence[ComputeNode]
    ) -> list[Fact[T]]:
        def one(node: ComputeNode) -> Fact[T]:
            if self._failures >= _AT_ONCE:
                return Failure(
                    f'the uptime was not asked for, as {_AT_ONCE} hosts in '
                    'a row gave none; check those, or add --probe ssh'
                )
            return attempt(read, node)

        few = self._workers.less(max(0, self._workers.count - _AT_ONCE))
        return few.map(one, nodes, 'Reading uptimes')


def _parse(nova: Nova, record: Json) -> _Uptime:
    if record.get('uptime') is None:
        raise ApiError(_NO_UPTIME)
    match = _UPTIME.search(str(record['uptime']))
    if match is None:
        raise malformed('Nova', 'an uptime has an unknown form')
    n = {name: int(text or 0) for name, text in match.groupdict().items()}
    span = datetime.timedelta(
        n['days'], hours=n['hours'], minutes=n['minutes'] + n['only_minutes']
    )
    now = nova.api.clock or datetime.datetime.now(datetime.timezone.utc)
    now = now.replace(microsecond=0)
    behind_s = int(now.timestamp()) - (n['h'] * 3600 + n['m'] * 60 + n['s'])
    zone, rest_s = divmod((behind_s + _MOST_AHEAD_S) % _DAY_S, _ZONE_STEP_S)
    if match['h'] is None or rest_s > _MOST_AHEAD_S + _MOST_AGE_S:
        return _Uptime(span, now)
    return _Uptime(span, now, zone, max(0, rest_s - _MOST_AHEAD_S))
