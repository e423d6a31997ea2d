"""Seeded fleets as plain values, and the same as snapshots."""

import dataclasses
import random

from osc_virtcheck.model.base import Listing
from osc_virtcheck.model.nodes import Aggregate, Cpu, Service
from osc_virtcheck.model.providers import (
    Allocation,
    Inventory,
    Provider,
    Usage,
)
from osc_virtcheck.model.servers import (
    BootDetails,
    BootImage,
    Server,
    ServerFlavor,
    ServerGroup,
)
from tests.unit import snapshots
from tests.unit.fake_cloud import KVM_TRAITS

CLASSES = ('VCPU', 'MEMORY_MB', 'DISK_GB')
# Memory is in GiB here.
FLAVORS = (
    (1, 2, 20),
    (2, 4, 40),
    (4, 8, 80),
    (8, 8, 40),
    (2, 16, 40),
    (8, 32, 160),
    (16, 64, 200),
)
UNITS = (1, 1024, 1)


@dataclasses.dataclass
class Host:
    name: str
    size: tuple
    zone: str = 'a'
    qemu: int = 8
    flags: frozenset = frozenset()
    # The size of each, and its anti-affinity group or None.
    guests: list = dataclasses.field(default_factory=list)

    @property
    def used(self):
        return [sum(size[n] for size, _ in self.guests) for n in range(3)]

    def has_room(self, size):
        return all(
            u + n <= s
            for u, n, s in zip(self.used, size, self.size, strict=True)
        )

    def can_send_to(self, other):
        return (
            self.zone == other.zone
            and self.qemu <= other.qemu
            and self.flags <= other.flags
        )


def tight_zone(seed):
    """Return the survivors' free room, and guests cut from exactly that.

    One more guest fits nowhere, and in half of the zones up to three more
    each fit alone.
    """
    rng = random.Random(seed)
    draw = rng.choice(
        (
            lambda: rng.choice(FLAVORS),
            lambda: tuple(rng.randint(1, 8) for _ in CLASSES),
            lambda: (
                rng.randint(1, 16),
                rng.randint(1, 64),
                rng.randint(10, 200),
            ),
        )
    )
    cuts = [
        [draw() for _ in range(rng.randint(2, 6))]
        for _ in range(rng.randint(3, 8))
    ]
    guests = [guest for cut in cuts for guest in cut]
    guests += [
        (200, 1, 1),
        *(draw() for _ in range(rng.choice((0, 0, 0, 1, 2, 3)))),
    ]
    rng.shuffle(guests)
    return [tuple(map(sum, zip(*cut, strict=True))) for cut in cuts], guests


def fill(rng, hosts, share, flavors):
    """Boot on random hosts until this share of the memory is used."""
    missing = share * sum(host.size[1] for host in hosts)
    for _ in range(200 * len(hosts)):
        host, size = rng.choice(hosts), rng.choice(flavors)
        if size[1] <= missing and host.has_room(size):
            host.guests.append((size, None))
            missing -= size[1]
    return hosts


def plain_fleet(count, share, seed=1):
    """Hosts of three sizes in one zone. Ganeti can describe all of it."""
    rng = random.Random(seed)
    sizes = ((128, 256, 2000), (192, 384, 4000), (256, 512, 4000))
    hosts = [Host(f'h{n}', rng.choice(sizes)) for n in range(count)]
    return fill(rng, hosts, share, FLAVORS)


def small_fleet(seed):
    """Half of these have newer CPUs or QEMU on some hosts, or a group."""
    rng = random.Random(seed)
    sizes = rng.sample(
        ((32, 64, 800), (48, 96, 1000), (64, 128, 1600)), rng.randint(1, 2)
    )
    hosts = [
        Host(f'h{n}', rng.choice(sizes)) for n in range(rng.randint(4, 8))
    ]
    fill(rng, hosts, rng.uniform(0.4, 0.8), rng.sample(FLAVORS[1:-1], 3))
    kind, some = rng.randrange(6), rng.sample(hosts, len(hosts) // 2 + 1)
    for host in some:
        if kind == 0:
            host.flags = frozenset({'avx512f'})
        elif kind == 1:
            host.qemu = 9
        elif kind == 2 and host.guests:
            host.guests[0] = host.guests[0][0], 'group'
    return hosts


def snapshot(hosts):
    nodes, providers, servers = [], [], []
    groups = {}
    for host in hosts:
        name = host.name
        cpu = Cpu('x86_64', 'Intel', 'Xeon', host.flags | {'sse2'})
        nodes.append(
            snapshots.node(
                name,
                cpu=cpu,
                hypervisor_version=host.qemu * 10**6,
                disk_gib=10**7,
                disk_available_gib=10**7 - _amounts(host.used)['DISK_GB'],
            )
        )
        held = []
        for number, (size, group) in enumerate(host.guests):
            key = f'{name}-{number}'
            amounts = _amounts(size)
            held.append(Allocation(key, amounts))
            servers.append(
                _server(
                    key,
                    host,
                    ServerFlavor('f', *amounts.values(), extra_specs={}),
                )
            )
            if group:
                groups.setdefault(group, set()).add(key)
        total, used = _amounts(host.size), _amounts(host.used)
        providers.append(
            Provider(
                name,
                name,
                name,
                traits=frozenset(KVM_TRAITS),
                usages=tuple(Usage(c, total[c], used[c]) for c in CLASSES),
                inventories=tuple(
                    Inventory(c, n, 0, 1.0, 1, n, 1) for c, n in total.items()
                ),
                allocations=tuple(held),
            )
        )
    zones = {
        z: frozenset(h.name for h in hosts if h.zone == z)
        for z in {h.zone for h in hosts}
    }
    return snapshots.snapshot(
        nodes,
        providers=tuple(providers),
        sharing_providers=(),
        servers=Listing(tuple(servers)),
        services=tuple(Service(host.name, host.zone) for host in hosts),
        aggregates=tuple(
            Aggregate(n, zone, zone, zones[zone], {'availability_zone': zone})
            for n, zone in enumerate(sorted(zones))
        ),
        aggregate_members=zones,
        server_groups=tuple(
            ServerGroup(name, name, 'anti-affinity', frozenset(ids))
            for name, ids in groups.items()
        ),
    )


def _amounts(size):
    return {
        c: n * unit for c, n, unit in zip(CLASSES, size, UNITS, strict=True)
    }


def _server(key, host, flavor):
    return Server(
        key,
        'ACTIVE',
        'project',
        key,
        power_state=1,
        zone=host.zone,
        pinned_zone=host.zone,
        flavor=flavor,
        image_id='image',
        service_host=host.name,
        hypervisor_hostname=host.name,
        boot_image=BootImage('nova'),
        boot_details=BootDetails(),
    )
