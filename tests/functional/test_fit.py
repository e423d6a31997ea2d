"""``flavor fit`` against Placement and the real scheduler."""

import collections
import concurrent.futures
import random
import uuid

import openstack as sdk
import pytest

from tests.functional import flavors

SLICE = 'CUSTOM_VIRTCHECK_SLICE'
FAST = 'CUSTOM_VIRTCHECK_FAST'


def add_odd_providers(placement, roots, rng):
    """Give some hosts what the fleet lacks: unit limits and a shared disk."""
    placement.create_name(f'/resource_classes/{SLICE}')
    placement.create_name(f'/traits/{FAST}')
    aggregate = str(uuid.uuid4())
    pool = placement.add_provider(
        {'DISK_GB': {'total': 900_000}}, ['MISC_SHARES_VIA_AGGREGATE']
    )
    placement.join(pool, aggregate)
    for root in rng.sample(roots, 4):
        placement.join(root, aggregate)
    for root in rng.sample(roots, 12):
        for _ in range(rng.randint(1, 3)):
            inventory = {
                'total': rng.choice((2, 4, 6)),
                'max_unit': rng.choice((2, 4, 6)),
                'min_unit': rng.choice((1, 1, 2)),
                'step_size': rng.choice((1, 1, 2)),
            }
            traits = rng.choice(((), (FAST,)))
            placement.add_provider({SLICE: inventory}, traits, root)


def device_specs(rng):
    name = rng.choice((SLICE, SLICE, 'VGPU'))
    suffixes = rng.choice((('',), ('1',), ('', '1'), '12', '123'))
    specs = {}
    for suffix in suffixes:
        specs[f'resources{suffix}:{name}'] = str(rng.choice((1, 1, 2, 3, 4)))
        if name == SLICE and rng.random() < 0.4:
            value = rng.choice(('required', 'forbidden'))
            specs[f'trait{suffix}:{FAST}'] = value
    if rng.random() < 0.9:
        specs['group_policy'] = rng.choice(('none', 'isolate'))
    return specs


def generated(rng, count):
    bare_metal = {
        'resources:CUSTOM_BAREMETAL': '1',
        **{f'resources:{c}': '0' for c in ('VCPU', 'MEMORY_MB', 'DISK_GB')},
    }
    tcg = {'trait:COMPUTE_NET_VIF_MODEL_LAN9118': 'required'}
    # Nova's API would refuse the keys of the others.
    malformed = [
        specs for specs in flavors.MALFORMED_SPECS if '!' not in str(specs)
    ]
    prefix = flavors.unique()
    for index in range(count):
        specs = flavors.some_of(
            rng,
            (flavors.CPU_SPECS, 0.2),
            (flavors.OTHER_SPECS[:8], 0.15),
            ((bare_metal, tcg), 0.1),
            (malformed, 0.1),
        )
        if is_small := rng.random() < 0.5:
            specs |= device_specs(rng)
        if f'resources:{SLICE}' in specs or 'resources:VGPU' in specs:
            # With a class in numbered and unnumbered groups and any other
            # policy, Placement returns candidates that exceed capacity.
            specs['group_policy'] = 'none'
        sizes = 2 if is_small else None
        yield flavors.case(
            f'{prefix}-{index}',
            rng.choice((4, 8, 32, 64, 65, 96, 128, 160)[:sizes]),
            1024 * rng.choice((1, 16, 128, 250, 400, 500, 700)[:sizes]),
            rng.choice((0, 20, 20, 900, 3000, 800_000)),
            specs,
            ephemeral_gb=rng.choice((0, 100)),
            swap=rng.choice((0, 1025)),
        )


@pytest.mark.lab
def test_the_hosts_are_placements_own_candidates(
    openstack, admin, placement, usable, undo, aggregate
):
    real_hosts = aggregate(['compute-01', 'compute-02']).name
    rng = random.Random(4)
    add_odd_providers(placement, list(usable), rng)
    cases = list(generated(rng, 210))
    ids = undo.enter_context(flavors.created(admin, cases))

    result = openstack(
        "flavor fit --by host -c Flavor -c 'Hypervisor Hostname' -c Fits "
        "-c 'Limited By' --local-disk",
        real_hosts,
        *ids,
        output='value',
    )

    assert result.code == 0, result.err
    ours = collections.defaultdict(set)
    for flavor, host, fits, *limit in map(str.split, result.out.splitlines()):
        # Placement does not know what can be written.
        if int(fits) or limit == ['writable', 'disk']:
            ours[flavor].add(host)

    def candidate_hosts(query):
        found = (
            placement.candidates(query)['provider_summaries'] if query else ()
        )
        return {usable[key][0] for key in found if key in usable}

    with concurrent.futures.ThreadPoolExecutor(2) as threads:
        queries = flavors.nova_queries(cases)
        expected = list(threads.map(candidate_hosts, queries))
    wrong = [
        (case['flavor'], sorted(hosts ^ ours[case['flavor']['name']])[:3])
        for case, hosts in zip(cases, expected, strict=True)
        if hosts != ours[case['flavor']['name']]
    ]
    assert not wrong, str(wrong)
    # The flavors have to tell hosts apart, or the comparison shows little.
    assert len(set(map(frozenset, expected))) > 40


@pytest.mark.lab
@pytest.mark.parametrize(
    ('flavor', 'query'),
    [
        ('m1.huge', 'VCPU:32,MEMORY_MB:131072,DISK_GB:160'),
        ('p1.pinned', 'PCPU:8,MEMORY_MB:32768,DISK_GB:80'),
        ('g1.gpu', 'VCPU:8,MEMORY_MB:65536,DISK_GB:100,VGPU:1'),
        ('bm.large', 'CUSTOM_BAREMETAL:1'),
    ],
    ids=['plain', 'pinned', 'vgpu', 'bare-metal'],
)
def test_placement_accepts_exactly_as_many_as_fit(
    openstack, admin, placement, usable, undo, flavor, query
):
    with_room = placement.candidates({'resources': query})[
        'provider_summaries'
    ]
    chosen = sorted(usable.keys() & with_room)[:4]
    hosts = {usable[key][1] for key in chosen}
    aggregate = admin.compute.create_aggregate(name=flavors.unique())
    undo.callback(admin.compute.delete_aggregate, aggregate)
    for host in hosts:
        admin.compute.add_host_to_aggregate(aggregate, host)
        undo.callback(
            admin.compute.remove_host_from_aggregate, aggregate, host
        )

    [row] = openstack('flavor fit', flavor, '--aggregate', aggregate.name).json

    accepted = 0
    for root in (key for key, (_, host) in usable.items() if host in hosts):
        made = []
        while found := placement.candidates(
            {'resources': query, 'in_tree': root}
        )['allocation_requests']:
            made.append(found[0]['allocations'])
            assert placement.allocate(made[-1]) == 204
        assert all(placement.allocate(again) == 409 for again in made[-1:])
        accepted += len(made)
    assert row['Fits'] == accepted >= len(chosen) >= 3


@pytest.fixture
def last_step(openstack, admin, image, undo):
    """Boot a server that has to fail, and return the explanation's end."""

    def boot(vcpus=1, memory_mib=256, specs=None, **options):
        case = flavors.case(flavors.unique(), vcpus, memory_mib, 1, specs)
        [flavor_id] = undo.enter_context(flavors.created(admin, [case]))
        server = admin.compute.create_server(
            name=flavors.unique(),
            image_id=image.id,
            flavor_id=flavor_id,
            networks='none',
            **options,
        )
        undo.callback(admin.compute.wait_for_delete, server, interval=1)
        undo.callback(admin.compute.delete_server, server)
        with pytest.raises(sdk.exceptions.ResourceFailure):
            admin.compute.wait_for_server(server, interval=1, wait=120)
        fault = admin.compute.get_server(server.id).fault
        assert fault['message'].startswith('No valid host')

        result = openstack('flavor fit --explain --server', server.name)

        assert (result.code, result.json[-1]['Hosts Left']) == (0, 0)
        return result.json[-1]['Step'], result.json[-1]['Reason']

    return boot


@pytest.mark.lab
def test_a_boot_that_is_too_wide(last_step):
    step, reason = last_step(vcpus=160)
    assert step == 'VCPU'
    assert 'hosts with that much free, but a lower max_unit' in reason


def test_a_boot_with_too_much_memory(last_step):
    step, reason = last_step(memory_mib=100_000_000)
    assert step == 'MEMORY_MB'
    assert 'Needs 95.4 TiB of memory' in reason


def test_a_boot_with_a_trait_that_no_host_has(placement, last_step):
    placement.create_name(f'/traits/{FAST}')
    step, reason = last_step(specs={f'trait:{FAST}': 'required'})
    assert step == f'trait {FAST}'
    assert f'without the trait {FAST}' in reason


@pytest.mark.lab
def test_a_boot_in_a_zone_whose_hosts_are_disabled(
    admin, lab, last_step, undo
):
    services = list(admin.compute.services(binary='nova-compute'))
    off = next(service for service in services if service.status == 'disabled')
    zone = off.availability_zone
    ids = ','.join(
        repr(service.id)
        for service in services
        if (service.availability_zone, service.status) == (zone, 'enabled')
    )
    # Through the API, each made-up host would cost an RPC timeout.
    update = 'update nova_cell1.services set disabled = {} where uuid in ({})'
    undo.callback(lab.sql, update.format(0, ids))
    lab.sql(update.format(1, ids))

    # Nova's API refuses such a zone, unless the boot also names a host.
    step, reason = last_step(availability_zone=f'{zone}:{off.host}')

    assert step == 'disabled'
    assert 'hosts whose compute service is disabled' in reason


@pytest.mark.read_only
def test_a_facts_file_gives_the_same_answer(openstack, facts_file, image):
    stored = openstack('flavor fit --facts', facts_file, '--image', image.name)
    names = stored.column('Flavor')

    live = openstack('flavor fit', *names, '--image', image.name)

    assert live.json == stored.json
    assert any(live.column('Fits'))
