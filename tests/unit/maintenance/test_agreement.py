"""Fit, drain and headroom say the same of one server, target and method."""

import collections
import random

from osc_virtcheck.maintenance import drain, headroom
from osc_virtcheck.model.answer import Outcome
from osc_virtcheck.model.base import Listing
from osc_virtcheck.model.nodes import Aggregate, Cpu, Service
from osc_virtcheck.model.providers import (
    Allocation,
    Inventory,
    Provider,
    Usage,
)
from osc_virtcheck.model.selection import NodeSelector
from osc_virtcheck.model.servers import (
    BootDetails,
    BootImage,
    Segment,
    Server,
    ServerFlavor,
    ServerGroup,
    Volume,
)
from osc_virtcheck.scheduler.fit import fit, fit_options
from osc_virtcheck.scheduler.move.guests import Method
from tests.unit import snapshots
from tests.unit.fake_cloud import KVM_TRAITS, TCG_TRAITS
from tests.unit.maintenance.racks import TPM_TRAITS

CLOUDS = 200
SOURCE, *TARGETS = HOSTS = 'abcde'
OPERATIONS = {
    Method.LIVE: 'live-migrate',
    Method.COLD: 'cold-migrate',
    Method.EVACUATE: 'evacuate',
}
# The size, and the available space at some use: two pools and local disks.
DISKS = (
    (300, lambda used: 90),
    (300, lambda used: 270),
    (1000, lambda used: 900 - used),
)
SPECS = (
    *[{}] * 6,
    {'trait:CUSTOM_X': 'required'},
    {'hw:cpu_policy': 'dedicated'},
    {'hw:numa_nodes': '1'},
    {'hw:tpm_version': '2.0'},
    {'hw:tpm_version': '2.0', 'hw:tpm_secret_security': 'host'},
    {'pci_passthrough:alias': 'gpu:1'},
    {'aggregate_instance_extra_specs:ssd': 'true'},
)


def mostly(rng, usual, other):
    return other if rng.random() < 0.15 else usual


def draw_host(rng, name, disk, held):
    size, available = mostly(rng, disk, rng.choice(DISKS))
    used = {'VCPU': mostly(rng, 0, 8), 'MEMORY_MB': 0}
    used['DISK_GB'] = rng.choice((0, 40, 150))
    if name == SOURCE:
        used = {c: held.get(c, 0) for c in used}
    totals = {'VCPU': 8, 'MEMORY_MB': 8192, 'DISK_GB': size}
    node = snapshots.node(
        name,
        rng.choice(('up', 'down')) if name == SOURCE else 'up',
        hypervisor_version=mostly(rng, 8_002_000, 7_002_000),
        cpu=Cpu('x86_64', 'Intel', 'X', frozenset(mostly(rng, 'ab', 'a'))),
        disk_gib=size,
        disk_available_gib=available(used['DISK_GB']),
    )
    traits = {*mostly(rng, KVM_TRAITS, TCG_TRAITS), *TPM_TRAITS}
    return node, Provider(
        name,
        name,
        name,
        traits=frozenset(traits | mostly(rng, {'CUSTOM_X'}, set())),
        usages=tuple(Usage(c, totals[c], used[c]) for c in totals),
        inventories=tuple(
            Inventory(c, n, 0, 1.0, 1, n, 1) for c, n in totals.items()
        ),
        allocations=(Allocation('vm', held),) if name == SOURCE else (),
    )


def draw_cloud(rng):
    from_volume, disk = rng.random() < 0.3, rng.choice(DISKS)
    held = {'VCPU': 2, 'MEMORY_MB': 1024} | (
        {} if from_volume else {'DISK_GB': 20}
    )
    nodes, providers = zip(
        *(draw_host(rng, name, disk, held) for name in HOSTS), strict=True
    )
    zones = {name: mostly(rng, 'east', 'west') for name in HOSTS}
    server = Server(
        'vm',
        rng.choice(('ACTIVE', 'SHUTOFF')),
        'project',
        'vm',
        power_state=1,
        zone=zones[SOURCE],
        pinned_zone=mostly(rng, None, zones[SOURCE]),
        flavor=ServerFlavor('f', 2, 1024, 20, extra_specs=rng.choice(SPECS)),
        image_id=None if from_volume else 'image',
        volume_ids=('volume',) * from_volume,
        service_host=SOURCE,
        hypervisor_hostname=SOURCE,
        boot_image=BootImage('nova'),
        boot_details=BootDetails(from_volume),
        has_config_drive=mostly(rng, False, True),
    )

    def some():
        return frozenset(rng.sample(TARGETS, 2))

    groups = [
        *(
            (
                frozenset(h for h in HOSTS if zones[h] == z),
                {'availability_zone': z},
            )
            for z in ('east', 'west')
        ),
        (some(), {'ssd': 'true'}),
        (mostly(rng, frozenset(), some()), {'filter_tenant_id': 'other'}),
    ]
    segment = Segment('s', some() | {SOURCE}, frozenset({'vm'}))
    return snapshots.snapshot(
        nodes,
        providers=providers,
        sharing_providers=(),
        servers=Listing((server,)),
        services=tuple(
            Service(h, zones[h], cell=rng.random() < 0.05) for h in HOSTS
        ),
        aggregates=tuple(
            Aggregate(n, str(n), str(n), *group)
            for n, group in enumerate(groups)
        ),
        server_groups=mostly(
            rng, (), (ServerGroup('g', 'g', 'affinity', frozenset({'vm'})),)
        ),
        volumes={'volume': Volume(mostly(rng, False, True), 'east')},
        segments=mostly(rng, (), (segment,)),
    )


def ask_drain(snapshot, target, cross_zone):
    options = drain.Options(
        NodeSelector((SOURCE,)), NodeSelector((target,)), cross_zone=cross_zone
    )
    [move] = drain.answer(snapshot, options).rows
    is_refused = any(each.is_certain for each in move.check.obstacles)
    return move, move.target is not None and not is_refused


def ask_fit(snapshot, target, cross_zone, method):
    options = fit_options.Options(
        server='vm',
        nodes=NodeSelector((target,)),
        need=1,
        operation=OPERATIONS[method],
        cross_zone=cross_zone,
    )
    answer = fit.answer(snapshot, options)
    return bool(answer.rows[0].fit.fits), answer.outcome


def ask_headroom(snapshot, target, cross_zone):
    options = headroom.Options(
        NodeSelector((SOURCE, target)),
        'total',
        check=True,
        cross_zone=cross_zone,
    )
    answer = headroom.answer(snapshot, options)
    return bool(answer.rows[0].survives), answer.outcome


def test_they_never_disagree():
    seen = collections.Counter()
    for seed in range(CLOUDS):
        rng = random.Random(seed)
        snapshot, cross_zone = draw_cloud(rng), rng.random() < 0.3
        for target in TARGETS:
            move, has_target = ask_drain(snapshot, target, cross_zone)
            method = move.check.method
            fits, outcome = ask_fit(snapshot, target, cross_zone, method)
            case = seed, target, method, move.blocker

            assert fits == has_target, case
            if method is Method.EVACUATE:
                found = ask_headroom(snapshot, target, cross_zone)
                # Where an evacuation may not be safe, there is no verdict.
                is_safe = fits and not move.check.obstacles
                assert found == (is_safe, outcome), case
            # A plan also has a blocker for the downtime of a running guest.
            elif method is Method.LIVE or move.server.status == 'SHUTOFF':
                unchecked = (
                    Outcome.UNSETTLED if move.not_checked.blocking else 0
                )
                assert max(move.outcome, unchecked) == outcome, case
            seen[method, outcome] += 1
    assert len(seen) == len(OPERATIONS) * len(Outcome), seen
    assert min(seen.values()) >= 10, seen
