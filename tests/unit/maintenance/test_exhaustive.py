"""Headroom against a search that tries every assignment and shares no code."""

import collections
import random

import pytest

from osc_virtcheck.maintenance import host_loss
from osc_virtcheck.model.base import Listing
from osc_virtcheck.model.groups import Group
from osc_virtcheck.model.nodes import Aggregate, Service
from osc_virtcheck.model.pools import PoolOptions
from osc_virtcheck.model.providers import (
    Allocation,
    Inventory,
    Provider,
    Usage,
)
from osc_virtcheck.model.servers import BootImage, Server, ServerFlavor
from osc_virtcheck.scheduler import host_state
from osc_virtcheck.scheduler.move.check import MoveChecker
from osc_virtcheck.scheduler.site import Scheduler
from tests.unit import snapshots
from tests.unit.fake_cloud import KVM_TRAITS

CLASSES = ('VCPU', 'MEMORY_MB', 'DISK_GB')
CLUSTERS = 400

Machine = collections.namedtuple('Machine', 'free max_unit guests is_up')


def draw_cluster(rng):
    """Leave about as much room as the fullest host needs: the hard case."""
    guests = [
        [
            tuple(rng.randint(1, 8) for _ in CLASSES)
            for _ in range(rng.randint(0, 7))
        ]
        for _ in range(rng.randint(2, 5))
    ]
    fullest = max(sum(map(sum, some)) for some in guests) / len(CLASSES)
    share = fullest / (len(guests) - 1) * rng.uniform(1.1, 1.7)
    return [
        Machine(
            [round(share * rng.uniform(0.8, 1.2)) for _ in CLASSES],
            rng.choice([7, *[99] * 9]),
            some,
            rng.random() > 0.04,
        )
        for some in guests
    ]


def fewest_stranded(guests, rooms):
    """Keep every state that some assignment of the guests so far reaches."""
    states = {tuple(tuple(machine.free) for machine in rooms): 0}
    for guest in guests:
        after = {state: count + 1 for state, count in states.items()}
        for state, count in states.items():
            for n, machine in enumerate(rooms):
                left = tuple(map(int.__sub__, state[n], guest))
                if min(left) >= 0 and max(guest) <= machine.max_unit:
                    new = (*state[:n], left, *state[n + 1 :])
                    after[new] = min(count, after.get(new, count))
        states = after
    return min(states.values())


def judge(cluster, **options):
    nodes, providers, servers = [], [], []
    for number, machine in enumerate(cluster):
        name = str(number)
        state = 'up' if machine.is_up else 'down'
        nodes.append(snapshots.node(name, state, disk_available_gib=None))
        used = [sum(g[n] for g in machine.guests) for n in range(len(CLASSES))]
        figures = list(zip(CLASSES, used, machine.free, strict=True))
        provider = Provider(
            name,
            name,
            name,
            traits=frozenset(KVM_TRAITS),
            usages=tuple(Usage(c, u + f, u) for c, u, f in figures),
            inventories=tuple(
                Inventory(c, u + f, 0, 1.0, 1, machine.max_unit, 1)
                for c, u, f in figures
            ),
            allocations=tuple(
                Allocation(
                    f'{name}-{n}', dict(zip(CLASSES, guest, strict=True))
                )
                for n, guest in enumerate(machine.guests)
            ),
        )
        providers.append(provider)
        servers += (
            Server(
                f'{name}-{n}',
                'ACTIVE',
                'project',
                'vm',
                flavor=ServerFlavor('f', *guest, extra_specs={}),
                image_id='image',
                service_host=name,
                hypervisor_hostname=name,
                boot_image=BootImage('nova'),
            )
            for n, guest in enumerate(machine.guests)
        )
    snapshot = snapshots.snapshot(
        nodes,
        providers=tuple(providers),
        aggregates=(
            Aggregate(1, 'local', 'local', frozenset(n.id for n in nodes)),
        ),
        services=tuple(Service(node.id, 'zone') for node in nodes),
        servers=Listing(tuple(servers)),
        server_groups=(),
    )
    pools = PoolOptions(local_aggregates=('local',))
    return host_loss.judge_group(
        Group(None, tuple(nodes)),
        host_state.build_states(snapshot, nodes, pools),
        MoveChecker(Scheduler(snapshot), cross_zone=False),
        **options,
    )


@pytest.fixture(scope='module')
def cases():
    rng = random.Random(1)
    clusters = [draw_cluster(rng) for _ in range(CLUSTERS)]
    return [
        (
            cluster,
            [
                fewest_stranded(
                    lost.guests,
                    [m for m in cluster if m is not lost and m.is_up],
                )
                for lost in cluster
            ],
        )
        for cluster in clusters
    ]


def test_it_agrees_and_is_seldom_null(cases):
    verdicts = collections.Counter()
    for cluster, stranded in cases:
        found = judge(cluster)
        verdicts[found.survives] += 1
        if found.survives is None:
            continue
        assert found.survives == (not any(stranded)), cluster
        assert found.stranded == max(stranded), cluster
        critical = [str(n) for n, count in enumerate(stranded) if count]
        assert [host.id for host in found.critical_nodes] == critical
    assert verdicts[None] < CLUSTERS / 100
    assert min(verdicts[True], verdicts[False]) > CLUSTERS / 5, verdicts


def test_a_search_that_is_cut_short_gives_null_not_a_guess(cases):
    open_cases = 0
    for cluster, stranded in cases[:200]:
        found = judge(cluster, steps=0)
        assert found.survives in (None, not any(stranded)), cluster
        if found.survives is None:
            assert found.stranded is None
            open_cases += 1
    assert open_cases
