"""What the APIs' figures show. Those of ``SEEN`` are from a real Ceph."""

import itertools
import random

import pytest

from osc_virtcheck.capacity.storage import signs
from osc_virtcheck.capacity.storage.record import possible_pools
from tests.unit import snapshots
from tests.unit.storage.hosts import NULL, add_hosts, pools

UNKNOWN, LOCAL = (None, 'unknown'), (None, 'inferred')
POOL_A = ('pool-of-a1', 'inferred')

# Two hosts on pool A, one on pool B of the same cluster, and two with qcow2.
SEEN = {
    'empty': (
        '20/0/18 20/0/18 20/0/18 251/0/76 251/0/76',
        [UNKNOWN] * 5,
        NULL,
    ),
    # The APIs cannot tell B from A, as both have one replica.
    'two-guests': (
        '20/5/18 20/0/18 20/0/18 251/5/71 251/0/76',
        [POOL_A, POOL_A, POOL_A, LOCAL, LOCAL],
        (20 + 502, 10, 512, 18 + 71 + 76),
    ),
    'three-replicas': (
        '60/6/18 60/4/18 60/2/55 251/10/66 251/0/76',
        [POOL_A, POOL_A, UNKNOWN, LOCAL, LOCAL],
        (60 + 60 + 502, 22, 600, 18 + 55 + 66 + 76),
    ),
}


@pytest.mark.parametrize(('text', 'found', 'sums'), SEEN.values(), ids=SEEN)
def test_real_figures(cloud, disks, total, text, found, sums):
    names = 'a1', 'a2', 'b', 'q1', 'q2'
    add_hosts(cloud, **dict(zip(names, text.split(), strict=True)))
    assert list(pools(disks()).values()) == found
    assert total() == sums


def infer(*hosts):
    """Return the storage of hosts that are (size, used, available[, down])."""
    nodes = [
        snapshots.node(
            f'h{number}', *state, disk_gib=size, disk_available_gib=available
        )
        for number, (size, _, available, *state) in enumerate(hosts)
    ]
    used = {n.id: host[1] for n, host in zip(nodes, hosts, strict=True)}
    found = signs.infer(nodes, used)
    return {node: found[node.id] for node in nodes}


def test_two_pools_that_happen_to_fall_with_use_are_not_files():
    one, three = infer((60, 0, 55), (60, 36, 18)).values()
    assert not (one.uses_files or three.uses_files)
    assert not one.keeps_disks_on(three)


def test_a_pool_of_the_size_of_many_local_disks_is_not_files():
    local = [(3576, used, 3500 - used) for used in range(0, 3000, 150)]
    found = infer(*local, (3600, 100, 1170), (3600, 2400, 1170))
    assert [s.uses_files for s in found.values()] == [True] * 20 + [False] * 2


@pytest.mark.parametrize(
    'hosts',
    [
        [(9000, 100, 5970), (9000, 900, 5730), (9000, 500, 5850)],
        [(9000, u, a) for a in (3000, 3020) for u in (100, 900)],
        [(9000, 100, 3000), (9000, 900, 3000), (9000, 400, 3020)],
    ],
    ids=['nfs-half-written', 'busy-pool-in-halves', 'one-late-report'],
)
def test_what_one_pool_could_explain_is_not_added_up(hosts):
    found = infer(*hosts)
    assert [set(nodes) for nodes in possible_pools(found)] == [set(found)]


@pytest.mark.parametrize(('available', 'is_on_it'), [(19, True), (55, False)])
def test_a_host_that_is_down_needs_figures_near_the_pools(available, is_on_it):
    found = infer((60, 6, 18), (60, 2, 18), (60, 4, available, 'down'))
    up, _, down = found.values()
    assert bool(down.keeps_disks_on(up)) is is_on_it


def local_disks(rng, size, count):
    """Cached images and the like take up to 4 percent more on some hosts."""
    base = rng.uniform(0, 0.08)
    shares = [0.02, 0.6, *(rng.uniform(0, 0.8) for _ in range(count - 2))]
    return [
        (
            size,
            int(size * share),
            int(size * (1 - share - base - rng.uniform(0, 0.04))),
        )
        for share in shares
    ]


def ceph_pool(rng, size, replicas, raw_left):
    """The hosts report at different times, while the guests write."""
    count = rng.choice((1, 1, 2, 3, 8, 40))
    most = size / replicas / count
    return [
        (
            size,
            int(rng.uniform(0, most)),
            int(size * (raw_left / replicas + rng.uniform(0, 0.001))),
        )
        for _ in range(count)
    ]


def test_no_ceph_host_passes_for_files_or_for_the_other_pool():
    rng, on_pools = random.Random(1), 0
    for _ in range(4000):
        size = rng.choice((60, 600, 9000, 42476, 500000))
        raw_left = rng.uniform(0.15, 0.95)
        first, *second = (
            ceph_pool(rng, size, replicas, raw_left)
            for replicas in rng.sample((1, 2, 3, 4), rng.choice((1, 2)))
        )
        hosts = [*first, *itertools.chain(*second)]
        found = list(infer(*hosts).values())
        assert not any(storage.uses_files for storage in found), hosts
        pairs = itertools.product(found[: len(first)], found[len(first) :])
        # On a small cluster that is nearly full, rounding hides the replicas.
        if size * raw_left > 40:
            assert not any(a.keeps_disks_on(b) for a, b in pairs), hosts
        assert len({s.pool for s in found[: len(first)]} - {None}) <= 1, hosts
        on_pools += bool(found[0].pool)
    assert on_pools > 2000


def test_local_disks_with_clearly_unequal_use_add_up():
    """Two or three hosts may be in the ratio of replicas by chance."""
    rng, doubts = random.Random(2), 0
    for _ in range(1500):
        size = rng.choice((251, 894, 3576, 14000))
        hosts = local_disks(rng, size, rng.choice((2, 3, 5, 20, 300)))
        found = infer(*hosts)
        if len(hosts) <= 3 and not any(s.uses_files for s in found.values()):
            doubts += 1
            continue
        assert not possible_pools(found), hosts
        assert not any(storage.pool for storage in found.values()), hosts
    assert doubts <= 15
