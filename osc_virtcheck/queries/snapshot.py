"""What must a facts file hold, for every command to answer from it?"""

import datetime
from collections.abc import Sequence

import msgspec

from osc_virtcheck.audit import storage
from osc_virtcheck.model import file
from osc_virtcheck.model.base import (
    NOT_ASKED,
    Fact,
    Failure,
    Listing,
    NotCollected,
    Unknown,
    known,
    require,
)
from osc_virtcheck.model.flavors import Flavor
from osc_virtcheck.model.nodes import LOCAL_ID, Host
from osc_virtcheck.model.probe import Probe
from osc_virtcheck.model.providers import Detail, Provider
from osc_virtcheck.model.reader import HIDDEN_HOST, Cloud, ServerQuery
from osc_virtcheck.model.servers import Server
from osc_virtcheck.model.snapshot import Snapshot
from osc_virtcheck.model.source import Source
from osc_virtcheck.queries import accelerators, audit, books, shares
from osc_virtcheck.queries.servers import hosts_of


def take(
    source: Source, saved_at: datetime.datetime, *, console_log: bool
) -> Snapshot:
    """Read everything. A read that fails is stored as its failure."""
    reader = source.reader
    hosts = require(reader.hosts((), Detail.EVERYTHING), 'the hypervisors')
    source.gaps += hosts.gaps
    # Settings that can reach no host should fail before the long reads.
    probes = _probes(source, hosts.items)
    snapshot = Snapshot(
        format=file.FORMAT,
        version=file.VERSION,
        saved_at=saved_at,
        cloud=source.cloud(),
        hosts=hosts,
        services=source.noted(source.services(), 'Compute services'),
        aggregates=source.aggregates(),
        providers=_providers(source),
        sharing_providers=source.sharing_providers(),
        projects=source.noted(reader.projects(None), 'Projects'),
        servers=_servers(source, hosts.items, console_log=console_log),
        probes=probes,
        server_groups=source.server_groups(),
        vocabulary=source.vocabulary(),
        flavors=_flavors(source),
        images=source.noted(reader.images(None), 'Images'),
        migrations=source.noted(reader.migrations(), 'Migrations'),
        aggregate_members={
            aggregate.uuid: source.aggregate_members(aggregate)
            for aggregate in known(source.aggregates()) or ()
            if aggregate.zone
        },
    )
    snapshot = books.with_second_looks(source, snapshot)
    on_ceph = {
        host.service_host
        for host in hosts.items
        if storage.uses_ceph(probes.get(host.id, NOT_ASKED))
    }
    servers = (known(snapshot.servers) or Listing()).items
    formats = audit.disk_formats(
        source, [s for s in servers if s.service_host in on_ceph]
    )
    return msgspec.structs.replace(snapshot, disk_formats=formats)


def has_failed(facts: Snapshot) -> bool:
    """Tell whether no host was read, or neither a provider nor a server."""
    providers = known(facts.providers) or ()
    no_provider = isinstance(facts.providers, Failure) or (
        bool(providers)
        and all(provider.failure(Detail.EVERYTHING) for provider in providers)
    )
    return _is_lost(facts.hosts) or (no_provider and _is_lost(facts.servers))


def _is_lost(listing: Fact[Listing[Host] | Listing[Server]]) -> bool:
    if isinstance(listing, Unknown):
        return isinstance(listing, Failure)
    return bool(listing.gaps) and not listing.items


def of_machine(probe: Probe, saved_at: datetime.datetime) -> Snapshot:
    """Return the facts of one machine that belongs to no cloud."""
    machine = require(probe.machine, 'this machine')
    daemon, capabilities = known(probe.daemon), known(probe.capabilities)
    version = daemon.qemu_version if daemon else None
    host = Host(
        LOCAL_ID,
        machine.hostname,
        machine.hostname,
        'up',
        'enabled',
        hypervisor_type='QEMU',
        hypervisor_version=version
        and version[0] * 10**6 + version[1] * 1000 + version[2],
        cpu=capabilities.cpu if capabilities else None,
    )
    no_cloud = NotCollected('a local probe asks no cloud')
    return Snapshot(
        format=file.FORMAT,
        version=file.VERSION,
        saved_at=saved_at,
        cloud=Cloud((0, 0)),
        hosts=Listing((host,)),
        services=no_cloud,
        aggregates=no_cloud,
        providers=no_cloud,
        sharing_providers=no_cloud,
        projects=no_cloud,
        servers=no_cloud,
        probes={host.id: probe},
    )


def _probes(source: Source, hosts: Sequence[Host]) -> dict[str, Fact[Probe]]:
    if not source.reader.has_probes():
        return {}
    probes = dict(source.probes(hosts))
    for host in hosts:
        if probe := known(probes[host.id]):
            source.note_probed(host, probe.machine, probe.config)
            accelerators.note_libvirt(source, host, probe)
            if daemon := known(probe.daemon):
                source.note_probed(host, daemon.cpu_support)
    return probes


def _flavors(source: Source) -> Fact[Listing[Flavor]]:
    listing = source.noted(source.reader.flavors(), 'Flavors')
    if not isinstance(listing, Unknown):
        source.gaps += listing.gaps
    return listing


def _providers(source: Source) -> Fact[tuple[Provider, ...]]:
    roots = source.root_providers()
    if isinstance(roots, Unknown):
        return roots
    detail = Detail.EVERYTHING
    providers = source.reader.providers([p.uuid for p in roots], detail)
    for provider in known(providers) or ():
        source.noted(provider.failure(detail), provider.name)
    return source.noted(providers, 'Resource providers')


def _servers(
    source: Source, hosts: Sequence[Host], *, console_log: bool
) -> Fact[Listing[Server]]:
    listing = source.noted(source.reader.servers(ServerQuery()), 'Servers')
    if isinstance(listing, Unknown):
        return listing
    source.gaps += listing.gaps
    if any(server.host_is_hidden for server in listing.items):
        source.noted(HIDDEN_HOST, 'Servers')
    servers = accelerators.with_evidence(
        source,
        listing.items,
        hosts_of(source, listing.items),
        console_log=console_log,
    )
    # The scheduler reads the image of any server, even one with no host.
    servers = source.with_boot_details(source.with_boot_images(servers))
    share_ids = shares.of_servers(source, servers, hosts)
    servers = [
        msgspec.structs.replace(s, share_ids=share_ids.get(s.id, NOT_ASKED))
        for s in servers
    ]
    return msgspec.structs.replace(listing, items=tuple(servers))
