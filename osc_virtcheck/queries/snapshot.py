"""What must a facts file hold, for every command to answer from it?"""

import datetime

import msgspec

from osc_virtcheck.facts import file
from osc_virtcheck.facts.base import Fact, Listing, Unknown, known, require
from osc_virtcheck.facts.flavors import Flavor
from osc_virtcheck.facts.providers import Detail, Provider
from osc_virtcheck.facts.reader import ServerQuery
from osc_virtcheck.facts.servers import Server
from osc_virtcheck.facts.snapshot import Snapshot
from osc_virtcheck.facts.source import HIDDEN_HOST, Source
from osc_virtcheck.queries import accelerators


def take(
    source: Source, saved_at: datetime.datetime, *, console_log: bool
) -> Snapshot:
    """Read everything. A read that fails is stored as its failure."""
    reader = source.reader
    hosts = require(reader.hosts(()), 'the hypervisors')
    source.gaps += hosts.gaps
    return Snapshot(
        format=file.FORMAT,
        version=file.VERSION,
        saved_at=saved_at,
        cloud=source.cloud(),
        hosts=hosts,
        services=source.noted(reader.services(), 'Compute services'),
        aggregates=source.aggregates(),
        providers=_providers(source),
        sharing_providers=source.sharing_providers(),
        projects=source.noted(reader.projects(None), 'Projects'),
        servers=_servers(source, console_log=console_log),
        vocabulary=source.vocabulary(),
        flavors=_flavors(source),
        images=source.noted(reader.images(None), 'Images'),
    )


def _flavors(source: Source) -> Fact[Listing[Flavor]]:
    listing = source.noted(source.reader.flavors(), 'Flavors')
    if not isinstance(listing, Unknown):
        source.gaps += listing.gaps
    return listing


def _providers(source: Source) -> Fact[tuple[Provider, ...]]:
    roots = source.root_providers()
    if isinstance(roots, Unknown):
        return roots
    providers = source.reader.providers([p.uuid for p in roots], Detail.ALL)
    for provider in known(providers) or ():
        source.noted(provider.failure(Detail.ALL), provider.name)
    return source.noted(providers, 'Resource providers')


def _servers(source: Source, *, console_log: bool) -> Fact[Listing[Server]]:
    listing = source.noted(source.reader.servers(ServerQuery()), 'Servers')
    if isinstance(listing, Unknown):
        return listing
    source.gaps += listing.gaps
    if any(server.host_is_hidden for server in listing.items):
        source.noted(HIDDEN_HOST, 'Servers')
    servers = accelerators.with_evidence(
        source,
        listing.items,
        source.hosts_of(listing.items),
        console_log=console_log,
    )
    # The scheduler reads the image of any server, even one with no host.
    servers = source.with_boot_images(servers)
    return msgspec.structs.replace(listing, items=tuple(servers))
