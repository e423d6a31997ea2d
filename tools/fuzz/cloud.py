"""The demo, cut down to a few hosts and given what it lacks."""

import functools

from msgspec.structs import replace

from osc_virtcheck.facts import file
from osc_virtcheck.model.allocations import Consumer, Migration
from osc_virtcheck.model.base import Listing, items, require
from osc_virtcheck.model.providers import SHARING_TRAIT, SharingProvider
from osc_virtcheck.model.servers import ServerGroup
from osc_virtcheck.model.snapshot import Snapshot
from tools.fuzz import host

_SERVICE_HOSTS = ('compute-01', 'compute-02', 'node-6', 'node-18')


@functools.cache
def small() -> Snapshot:
    demo = file.load(file.DEMO)
    hosts = [h for h in items(demo.nodes) if h.service_host in _SERVICE_HOSTS]
    hosts.append(next(h for h in items(demo.nodes) if h.is_bare_metal))
    ids = frozenset(each.id for each in hosts)
    providers = tuple(
        p for p in require(demo.providers, 'providers') if p.root_uuid in ids
    )
    servers = tuple(
        server
        for server in require(demo.servers, 'servers').items
        if any(map(server.is_on, hosts))
    )
    pool = replace(
        providers[0],
        uuid='pool',
        root_uuid='pool',
        traits=frozenset({SHARING_TRAIT}),
    )
    leak = require(next(iter(demo.consumers.values())), 'a consumer')
    moving = servers[0]
    migration = Migration(
        1, 'move', moving.id, 'resize', 'finished', demo.saved_at
    )
    probe = host.probe(host.SOUND)
    return replace(
        demo,
        nodes=Listing(tuple(hosts)),
        services=tuple(
            service
            for service in require(demo.services, 'services')
            if service.host in {each.service_host for each in hosts}
        ),
        providers=providers,
        sharing_providers=(SharingProvider(pool, frozenset({hosts[-1].id})),),
        servers=Listing(servers),
        server_groups=(
            ServerGroup(
                'group',
                'apart',
                'anti-affinity',
                frozenset(server.id for server in servers[::3]),
            ),
        ),
        migrations=(migration,),
        consumers={
            server.id: Consumer(
                server.id,
                demo.saved_at,
                leak.allocations,
                server,
                demo.saved_at,
                migrations=(migration,) if server is moving else (),
            )
            for server in servers[:3]
        },
        probes={each.id: probe for each in hosts[:2]},
    )
