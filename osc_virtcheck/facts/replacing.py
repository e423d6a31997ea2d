"""Would something be lost if new facts replaced those in a file?

Each function returns the reason as a clause, or None if nothing would.
"""

from collections.abc import Collection

from osc_virtcheck import wording
from osc_virtcheck.facts.diff import files
from osc_virtcheck.model.base import (
    NOT_ASKED,
    Fact,
    Failure,
    Listing,
    Unknown,
    items,
    known,
)
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.servers import HIDDEN_HOST, Server
from osc_virtcheck.model.snapshot import PROVIDER_PARTS, Snapshot, failure_of


def other_redaction(old: Snapshot, is_redacted: bool) -> str | None:
    """Real names would be lost, or written to a file meant for sharing."""
    if old.is_redacted == is_redacted:
        return None
    if old.is_redacted:
        return 'it is redacted, and the new facts are not'
    return 'it has the real names, and the new facts do not'


def dropped_options(old: Snapshot, given: Collection[str]) -> str | None:
    """Without the facts of an option, its findings would seem repaired."""
    probes = filter(None, map(known, old.probes.values()))
    daemons = filter(None, (known(probe.daemon) for probe in probes))
    used = {
        '--probe': bool(old.probes),
        '--cpu-models': any(d.cpu_support != NOT_ASKED for d in daemons),
        '--console-log': any(known(s.console) for s in items(old.servers)),
        '--scheduler-config': old.scheduler_config is not None,
    }
    dropped = [o for o, is_used in used.items() if is_used and o not in given]
    if not dropped:
        return None
    return (
        f'it was saved with {wording.some(dropped)}; refresh it with the same '
        'options, or save it without --refresh'
    )


def other_cloud(
    old: Snapshot, new: Snapshot, *, is_refresh: bool
) -> str | None:
    """A save without --refresh may rename a cloud, if the IDs match."""
    if old.is_redacted:
        return None
    if files.have_different_names(old, new):
        if is_refresh or not files.share_ids(old, new):
            return f'it is of {files.cloud_label(old)}'
    elif files.are_different_clouds(old, new):
        return 'it is of another cloud with the same name'
    return None


def newer_facts(old: Snapshot, copy: Snapshot) -> str | None:
    if old.is_redacted or old.saved_at <= copy.saved_at:
        return None
    return 'its facts are newer than those of --facts'


def lost_facts(old: Snapshot, new: Snapshot) -> str | None:
    """Accept a partial read, unless it loses every fact of one kind."""
    for kind, failure_in in (
        ('hypervisor', _failure_of_nodes),
        ('server', _failure_of_servers),
        ('resource provider', _failure_of_providers),
    ):
        if (failure := failure_in(new)) and not failure_in(old):
            return f'no {kind} could be read: {failure.reason}'
    has_probes = any(map(known, old.probes.values()))
    if has_probes and (failure := _failure_of_probes(new)):
        return f'no host could be probed: {failure.reason}'
    return None


def _failure_of_list(
    listing: Fact[Listing[ComputeNode] | Listing[Server]],
) -> Unknown | None:
    if isinstance(listing, Unknown):
        return listing
    if listing.errors and not listing.items:
        return Failure(listing.errors[0].reason)
    return None


def _failure_of_nodes(snapshot: Snapshot) -> Unknown | None:
    return _failure_of_list(snapshot.nodes)


def _failure_of_servers(snapshot: Snapshot) -> Unknown | None:
    if snapshot.hides_hosts:
        return HIDDEN_HOST
    return _failure_of_list(snapshot.servers)


def _failure_of_providers(snapshot: Snapshot) -> Unknown | None:
    if isinstance(snapshot.providers, Unknown):
        return snapshot.providers
    failures = [failure_of(p, PROVIDER_PARTS) for p in snapshot.providers]
    return failures[0] if failures and all(failures) else None


def _failure_of_probes(snapshot: Snapshot) -> Failure | None:
    """Return a failure if all probes failed, not counting down hosts."""
    probes = [
        snapshot.probes[node.id]
        for node in items(snapshot.nodes)
        if node.is_up and node.id in snapshot.probes
    ]
    failures = [probe for probe in probes if isinstance(probe, Failure)]
    return failures[0] if failures and not any(map(known, probes)) else None
