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
    clouds = f'{old.name} is from {cloud_label(before)}, and {new.name} '
    clouds += f'from {cloud_label(after)}'
    if are_different_clouds(before, after):
        raise CannotAnswer(
            f'{clouds}, with no ID in common; give two files of one cloud and '
            'region'
        )

    yield f'Changes from {_saved(old)}, to {_saved(new)}'
    if _have_no_common_id(before, after):
        yield (
            'The files have no host, server or aggregate in common; they may '
            'be of different clouds or regions'
        )
    elif have_different_names(before, after):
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


def cloud_label(snapshot: Snapshot) -> str:
    name, region = snapshot.cloud.name, snapshot.cloud.region
    cloud = f'the cloud {name}' if name else 'a cloud'
    return f'{cloud} in {region}' if region else cloud


def are_different_clouds(old: Snapshot, new: Snapshot) -> bool:
    """One cloud can have several names, and two clouds the same name."""
    projects = {old.cloud.project_id, new.cloud.project_id} - {None}
    return _have_no_common_id(old, new) and (
        have_different_names(old, new) or len(projects) > 1
    )


def have_different_names(old: Snapshot, new: Snapshot) -> bool:
    return any(
        ours and theirs and ours != theirs
        for ours, theirs in (
            (old.cloud.name, new.cloud.name),
            (old.cloud.region, new.cloud.region),
        )
    )


def share_ids(old: Snapshot, new: Snapshot) -> bool:
    return not _ids(old).isdisjoint(_ids(new))


def _have_no_common_id(old: Snapshot, new: Snapshot) -> bool:
    """Whether both have hosts, servers or aggregates, and none in common."""
    return bool(_ids(old) and _ids(new)) and not share_ids(old, new)


def _ids(snapshot: Snapshot) -> set[str]:
    return {
        *(node.id for node in items(snapshot.nodes)),
        *(server.id for server in items(snapshot.servers)),
        *(each.uuid for each in known(snapshot.aggregates) or ()),
    }


def nodes_probed_differently(old: Snapshot, new: Snapshot) -> set[str]:
    """Return the IDs of the nodes whose two probes read different parts.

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
        if _parts_read(old.probes.get(key, NOT_ASKED))
        != _parts_read(new.probes.get(key, NOT_ASKED))
    }


def _parts_read(probe: Fact[Probe]) -> list[bool]:
    if isinstance(probe, Unknown):
        return []
    parts = probe.machine, probe.config, probe.capabilities, probe.domains
    return [not isinstance(part, Unknown) for part in parts]


def without_probes(snapshot: Snapshot, node_ids: set[str]) -> Snapshot:
    probes = {k: p for k, p in snapshot.probes.items() if k not in node_ids}
    return msgspec.structs.replace(snapshot, probes=probes)
