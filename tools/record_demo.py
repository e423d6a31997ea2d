"""Record the facts behind ``--facts demo`` from the lab.

usage: python -m tools.record_demo [FACTS_FILE]

The lab must be up, with its guests and ``fleet 1200``. Of that fleet the
demo keeps the real hosts, the first few made-up ones and one with each
planted fault. The lab has one project and no past, so those are made up too.
"""

import datetime
import json
import pathlib
import random
import subprocess
import sys
import tempfile

import msgspec

from osc_virtcheck.facts import file
from osc_virtcheck.model.base import Fact, Listing, items, require
from osc_virtcheck.model.patching import BootTime
from osc_virtcheck.model.servers import Project, ServerAt
from osc_virtcheck.model.snapshot import Snapshot
from tools import environment

DEMO = pathlib.Path(__file__).parents[1] / 'osc_virtcheck/facts/demo.json.gz'

_PLAIN_HOSTS = 24
_BARE_METAL_NODES = 3
_PROJECTS = ('web', 'analytics', 'ci', 'training')


def save() -> Snapshot:
    with tempfile.TemporaryDirectory() as directory:
        path = f'{directory}/facts.json'
        command = [
            environment.OPENSTACK,
            'hypervisor',
            'facts',
            'save',
            '--file',
            path,
        ]
        subprocess.run(command, check=True)  # noqa: S603  # fixed arguments
        return file.load(path)


def wanted_names(snapshot: Snapshot) -> set[str]:
    planted = json.loads((environment.LAB_DIR / 'fleet.json').read_text())
    planted.pop('tight_zones')
    hosts = items(snapshot.nodes)
    names = [host.hypervisor_hostname for host in hosts if host.is_qemu]
    nodes = [host.hypervisor_hostname for host in hosts if host.is_bare_metal]
    faulty = [
        found[0] for found in planted.values() if isinstance(found, list)
    ]
    return {*names[:_PLAIN_HOSTS], *nodes[:_BARE_METAL_NODES], *faulty}


def trimmed(snapshot: Snapshot, names: set[str]) -> Snapshot:
    hosts = [
        h for h in items(snapshot.nodes) if h.hypervisor_hostname in names
    ]
    service_hosts = {host.service_host for host in hosts}
    providers = require(snapshot.providers, 'the providers')
    roots = {provider.uuid for provider in providers if provider.name in names}
    servers = tuple(
        server
        for server in require(snapshot.servers, 'the servers').items
        if server.hypervisor_hostname in names
    )
    server_ids = {server.id for server in servers}
    aggregates = {
        aggregate.uuid: aggregate
        for aggregate in require(snapshot.aggregates, 'the aggregates')
        if aggregate.service_hosts & service_hosts
    }
    services = require(snapshot.services, 'the services')
    holders = {
        allocation.consumer_uuid
        for provider in providers
        if provider.root_uuid in roots
        for allocation in require(provider.allocations, 'the allocations')
    }
    return msgspec.structs.replace(
        snapshot,
        nodes=Listing(tuple(hosts)),
        consumers={
            u: c for u, c in snapshot.consumers.items() if u in holders
        },
        pairings={u: p for u, p in snapshot.pairings.items() if u in roots},
        aggregate_members={
            key: require(members, 'an aggregate') & roots
            for key, members in snapshot.aggregate_members.items()
            if key in aggregates
        },
        services=tuple(s for s in services if s.host in service_hosts),
        aggregates=tuple(
            msgspec.structs.replace(
                aggregate,
                service_hosts=aggregate.service_hosts & service_hosts,
            )
            for aggregate in aggregates.values()
        ),
        providers=tuple(p for p in providers if p.root_uuid in roots),
        servers=Listing(servers),
        server_groups=tuple(
            msgspec.structs.replace(group, member_ids=kept)
            for group in require(snapshot.server_groups, 'the server groups')
            if (kept := group.member_ids & server_ids)
        ),
    )


def with_a_past(snapshot: Snapshot) -> Snapshot:
    """Share the fleet's servers out, and let use grow for 120 days."""
    rng, now = random.Random(1), snapshot.saved_at  # noqa: S311  # repeatable
    projects = [
        Project(f'{n:032x}', name) for n, name in enumerate(_PROJECTS, 1)
    ]
    servers = list(items(snapshot.servers))
    fleet = [n for n, s in enumerate(servers) if s.id.startswith('f1ee7')]
    deleted = []
    for age, place in enumerate(rng.sample(fleet, len(fleet))):
        [project] = rng.choices(projects, (8, 4, 2, 1))
        created = now - datetime.timedelta(days=120) * age / len(fleet)
        servers[place] = server = msgspec.structs.replace(
            servers[place],
            project_id=project.id,
            created_at=created.replace(microsecond=0),
        )
        if age % 10 == 0:
            gone = msgspec.structs.replace(
                server, id=f'de1e7{server.id[5:]}', status='DELETED'
            )
            deleted.append(
                ServerAt(
                    gone,
                    min(
                        now,
                        created.replace(microsecond=0)
                        + datetime.timedelta(hours=5),
                    ),
                )
            )
    return msgspec.structs.replace(
        snapshot,
        projects=(*require(snapshot.projects, 'the projects'), *projects),
        servers=Listing(tuple(servers)),
        deleted_servers=tuple(deleted),
    )


def with_boot_times(snapshot: Snapshot) -> Snapshot:
    """Let the hosts that are up have booted over the last 400 days."""
    rng, minute = random.Random(1), datetime.timedelta(minutes=1)  # noqa: S311  # repeatable
    found: dict[str, Fact[BootTime]] = {}
    for node in items(snapshot.nodes):
        if node.is_qemu and node.is_up:
            when = snapshot.saved_at - minute * rng.randrange(400 * 24 * 60)
            found[node.id] = BootTime(when - minute, when)
    return msgspec.structs.replace(snapshot, boot_times=found)


def main() -> None:
    snapshot = file.load(sys.argv[1]) if sys.argv[1:] else save()
    demo = with_a_past(trimmed(snapshot, wanted_names(snapshot)))
    DEMO.write_bytes(file.encode(with_boot_times(demo), compress=True))


if __name__ == '__main__':
    main()
