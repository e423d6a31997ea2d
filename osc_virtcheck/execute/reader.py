"""Asks the cloud one question after another, and each time reads it anew."""

import contextlib
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

from osc_virtcheck.collect.cloud import Prober
from osc_virtcheck.facts import refresh
from osc_virtcheck.model.base import Fact, known
from osc_virtcheck.model.fetch import Fetch
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.probe import Probe
from osc_virtcheck.model.snapshot import Snapshot

OpenFetch = Callable[[Prober | None], contextlib.AbstractContextManager[Fetch]]

_Options = TypeVar('_Options')

# No guest goes to a host on a probe that is older than this.
_PROBE_AGE_S = 600


class Reader:
    def __init__(self, open_fetch: OpenFetch, prober: Prober | None) -> None:
        self._open_fetch, self._prober = open_fetch, prober
        self._whole: Snapshot | None = None
        # By node ID, with the time of each.
        self._probes: dict[str, tuple[float, Probe]] = {}

    def read(
        self,
        read: Callable[[Fetch, _Options], None],
        options: _Options,
        changed: Iterable[ComputeNode] = (),
    ) -> Snapshot:
        """The ``changed`` hosts get a new probe."""
        self.forget(changed)
        with self._open_fetch(self._probe if self._prober else None) as fetch:
            earlier = self._whole
            if earlier and not refresh.why_not(earlier, fetch.snapshot):
                fetch.start_from(lambda now: earlier)
            read(fetch, options)
        found = fetch.snapshot
        if fetch.is_whole and not refresh.why_not(found, found):
            self._whole = found
        return fetch.result()

    def forget(self, nodes: Iterable[ComputeNode]) -> None:
        for node in nodes:
            self._probes.pop(node.id, None)

    def forget_old(self, nodes: Iterable[ComputeNode]) -> bool:
        """Forget those of their probes that are old, and tell if any was."""
        since = time.monotonic() - _PROBE_AGE_S
        old = [n for n in nodes if self._probes.get(n.id, (since,))[0] < since]
        self.forget(old)
        return bool(old)

    def _probe(
        self, nodes: Sequence[ComputeNode]
    ) -> Mapping[str, Fact[Probe]]:
        started = time.monotonic()
        found: dict[str, Fact[Probe]] = {}
        for node in nodes:
            if kept := self._probes.get(node.id):
                found[node.id] = kept[1]
        unread = [node for node in nodes if node.id not in found]
        new = self._prober(unread) if self._prober and unread else {}
        for key, fact in new.items():
            if (probe := known(fact)) and known(probe.daemon):
                self._probes[key] = started, probe
        return {**found, **new}
