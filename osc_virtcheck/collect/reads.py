"""Collect what a question needs, from a cloud or from stored facts."""

from collections.abc import Callable, Iterable
from typing import TypeVar

import msgspec

from osc_virtcheck.collect import read_errors
from osc_virtcheck.model.base import ReadError
from osc_virtcheck.model.needs import Needs, Read
from osc_virtcheck.model.snapshot import Need, Snapshot

_Options = TypeVar('_Options')

# Returns a snapshot with these facts, and with all that it gave before.
Collector = Callable[[Needs], Snapshot]


def collect(
    collector: Collector, reads: Iterable[Read[_Options]], options: _Options
) -> Snapshot:
    """Return the snapshot for a question, with its read errors."""
    snapshot = collector(Needs())
    errors: list[ReadError] = []
    for read in reads:
        for needs in list(read(snapshot, options)):
            snapshot = collector(needs)
            errors += read_errors.find(snapshot, needs)
    return msgspec.structs.replace(
        snapshot, read_errors=tuple(dict.fromkeys(errors))
    )


def from_stored(stored: Snapshot) -> Collector:
    """As with a live cloud, only the probes that are asked for are given."""
    snapshot = msgspec.structs.replace(stored, probes={})

    def collector(needs: Needs) -> Snapshot:
        nonlocal snapshot
        if stored.probes and Need.PROBES in needs.facts:
            nodes = needs.selected_nodes(snapshot)
            # A file also shows, for free, which hosts share their disks.
            ids = {n.id for n in (*nodes, *needs.peers(snapshot, nodes))}
            probes = {key: p for key, p in stored.probes.items() if key in ids}
            snapshot = msgspec.structs.replace(
                snapshot, probes=snapshot.probes | probes
            )
        return snapshot

    return collector
