"""What is wrong with these hosts, and with the cloud?"""

import collections
import dataclasses
from collections.abc import Collection, Iterable, Mapping, Sequence

from osc_virtcheck.accel.accelerator import HostVerdict
from osc_virtcheck.audit import engine, storage
from osc_virtcheck.audit.catalog import RULES
from osc_virtcheck.audit.finding import Finding
from osc_virtcheck.audit.rule import WITHOUT_A_CLOUD, Evidence, Need, Rule
from osc_virtcheck.model import selection
from osc_virtcheck.model.base import Fact, Failure, Unknown, known
from osc_virtcheck.model.nodes import Host
from osc_virtcheck.model.reader import HIDDEN_HOST, ServerQuery
from osc_virtcheck.model.servers import DiskFormat, Server
from osc_virtcheck.model.source import Source
from osc_virtcheck.queries import accelerators, books

# A rule's ID, and the name of a hypervisor or None for all of them.
Ignore = tuple[str, str | None]


@dataclasses.dataclass(frozen=True)
class Audit:
    # All of them, passes too. ``engine.essential`` tells each cause once.
    findings: Sequence[Finding]
    ran: Sequence[Rule]
    # For want of probes or, with a local probe, of a cloud.
    skipped: Sequence[Rule]
    # The hypervisors to ignore that are none of those audited.
    unmatched: Sequence[str]


def audit(
    source: Source,
    hosts: Sequence[Host],
    *,
    is_whole_cloud: bool,
    rule_ids: Collection[str] = (),
    ignores: Collection[Ignore] = (),
) -> Audit:
    """Run the named rules, or all, reading only what those need."""
    chosen = [
        rule
        for rule in RULES
        if (not rule_ids or rule.id in rule_ids)
        and (rule.id, None) not in ignores
    ]
    rules = [rule for rule in chosen if _can_run(rule, source, hosts)]
    needs = Need.NOTHING
    for rule in rules:
        needs |= rule.needs

    ignored, unmatched = set(), []
    for rule_id, name in ignores:
        if name and selection.match_hosts(hosts, name)[1]:
            named = selection.find_hosts(hosts, name)
            ignored |= {(rule_id, host.id) for host in named}
        elif name:
            unmatched.append(name)
    evidence = _gather(source, Evidence(hosts, is_whole_cloud), needs)
    return Audit(
        engine.run(rules, evidence, ignored),
        rules,
        [rule for rule in chosen if rule not in rules],
        unmatched,
    )


def disk_formats(
    source: Source, servers: Iterable[Server]
) -> dict[str, Fact[DiskFormat]]:
    """Return the format of each image that these servers booted from."""
    return source.disk_formats(
        sorted({server.image_id for server in servers if server.image_id})
    )


def _can_run(rule: Rule, source: Source, hosts: Sequence[Host]) -> bool:
    if any(host.is_local for host in hosts):
        # A rule that reads nothing but Nova's list is about the cloud too.
        return Need.VERDICTS in rule.needs and rule.needs in WITHOUT_A_CLOUD
    return Need.PROBES not in rule.needs or source.reader.has_probes()


def _gather(source: Source, evidence: Evidence, needs: Need) -> Evidence:
    if Need.VERDICTS in needs:
        verdicts = accelerators.judge_hosts(source, evidence.hosts)
        if Need.PROBES not in needs:
            # No rule is there to say that a verdict is not observed.
            for verdict in verdicts:
                if probe := known(verdict.probe):
                    source.note_probed(verdict.host, probe.capabilities)
        evidence = dataclasses.replace(
            evidence, verdicts={v.host.id: v for v in verdicts}
        )
    if Need.PROBES in needs and not any(h.is_local for h in evidence.hosts):
        newest = source.cloud().newest_compute_microversion
        evidence = dataclasses.replace(evidence, newest_microversion=newest)
    if Need.AGGREGATES in needs and any(
        len(models) > 1 for models in evidence.cpu_models.values()
    ):
        aggregates = source.aggregates()
        evidence = dataclasses.replace(evidence, aggregates=aggregates)
    if Need.ZONES in needs:
        evidence = dataclasses.replace(evidence, zones=source.zones())
    if Need.CEPH_IMAGES in needs:
        by_host = _ceph_servers(source, evidence.verdicts.values())
        servers = [s for some in (known(by_host) or {}).values() for s in some]
        evidence = dataclasses.replace(
            evidence,
            ceph_servers=by_host,
            disk_formats=disk_formats(source, servers),
        )
    if needs & books.NEEDS:
        evidence = books.gather(source, evidence, needs)
    return evidence


def _ceph_servers(
    source: Source, verdicts: Iterable[HostVerdict]
) -> Fact[Mapping[str, Sequence[Server]]]:
    names = frozenset(
        v.host.service_host for v in verdicts if storage.uses_ceph(v.probe)
    )
    if not names:
        return {}
    query = ServerQuery(service_hosts=names)
    listing = source.noted(source.reader.servers(query), 'Servers')
    if isinstance(listing, Unknown):
        return listing
    source.gaps += listing.gaps
    if listing.gaps:
        return Failure(f'some servers were not read: {listing.gaps[0].reason}')
    if any(server.host_is_hidden for server in listing.items):
        return source.noted(HIDDEN_HOST, 'Servers')
    by_host = collections.defaultdict(list)
    servers = [s for s in listing.items if s.service_host in names]
    unsure = [s for s in servers if s.from_volume is None]
    on_volumes = {
        s.id for s in source.with_boot_details(unsure) if s.from_volume
    }
    for server in servers:
        if server.service_host and server.id not in on_volumes:
            by_host[server.service_host].append(server)
    return by_host
