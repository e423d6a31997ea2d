"""Whether two facts files can be compared, and on what."""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from osc_virtcheck import wording
from osc_virtcheck.model.base import (
    NOT_ASKED,
    CannotAnswer,
    Fact,
    Unknown,
    items,
    known,
)
from osc_virtcheck.model.probe import Probe
from osc_virtcheck.model.snapshot import Snapshot


class File(NamedTuple):
    name: str
    snapshot: Snapshot


def check(old: File, new: File) -> Iterator[str]:
    """Yield remarks on the pair, or refuse one in which nothing can match."""
    before, after = old.snapshot, new.snapshot
    for file in (old, new):
        # Stand-ins are ranks, which shift when anything comes or goes.
        if file.snapshot.is_redacted:
            raise CannotAnswer(
                f'{file.name} is redacted, so its names and IDs match no '
                "other file's; compare the files from before the redaction"
            )
    clouds = f'{old.name} is of {_cloud(before)}, and {new.name} of '
    clouds += _cloud(after)
    are_named_apart = any(
        ours and theirs and ours != theirs
        for ours, theirs in (
            (before.cloud.name, after.cloud.name),
            (before.cloud.region, after.cloud.region),
        )
    )
    ours, theirs = _ids(before), _ids(after)
    are_strangers = ours and theirs and ours.isdisjoint(theirs)
    if are_strangers and are_named_apart:
        raise CannotAnswer(f'{clouds}; give two files of one cloud and region')

    yield f'Changes from {_saved(old)}, to {_saved(new)}'
    if are_strangers:
        yield (
            'The files have no host, server or aggregate in common; they may '
            'be of different clouds or regions'
        )
    elif are_named_apart:
        yield f'{clouds}, but they have IDs in common'
    if before.saved_at > after.saved_at:
        span = wording.duration(before.saved_at - after.saved_at)
        yield (
            f'{old.name} was saved {span} after {new.name}, so the changes '
            'read backwards; give the older file first'
        )


def _saved(file: File) -> str:
    time = file.snapshot.saved_at.isoformat(timespec='seconds')
    return f'{file.name}, saved {time}'


def _cloud(snapshot: Snapshot) -> str:
    name, region = snapshot.cloud.name, snapshot.cloud.region
    cloud = f'the cloud {name}' if name else 'a cloud'
    return f'{cloud} in {region}' if region else cloud


def _ids(snapshot: Snapshot) -> set[str]:
    return {
        *(node.id for node in items(snapshot.nodes)),
        *(server.id for server in items(snapshot.servers)),
        *(each.uuid for each in known(snapshot.aggregates) or ()),
    }


def unlike_probes(old: Snapshot, new: Snapshot) -> set[str]:
    """Return the IDs of the nodes whose two probes did not see as much.

    A probe can overturn a verdict, which would then look like a change.
    """
    if not (old.probes and new.probes):
        return {*old.probes, *new.probes}
    in_both = {n.id for n in items(old.nodes)} & {
        n.id for n in items(new.nodes)
    }
    return {
        key
        for key in in_both
        if _seen(old.probes.get(key, NOT_ASKED))
        != _seen(new.probes.get(key, NOT_ASKED))
    }


def _seen(probe: Fact[Probe]) -> list[bool]:
    if isinstance(probe, Unknown):
        return []
    parts = probe.machine, probe.config, probe.capabilities, probe.domains
    return [not isinstance(part, Unknown) for part in parts]


def without_probes(snapshot: Snapshot, node_ids: set[str]) -> Snapshot:
    probes = {k: p for k, p in snapshot.probes.items() if k not in node_ids}
    return msgspec.structs.replace(snapshot, probes=probes)
