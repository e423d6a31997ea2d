"""How many more servers a host would claim, and when that is not known."""

import msgspec
import pytest
from msgspec.structs import replace

from osc_virtcheck.model.base import Failure, Listing, NotCollected, ReadError
from osc_virtcheck.model.deployment import ConfigFile, Process
from osc_virtcheck.model.libvirt import (
    Capabilities,
    Domain,
    GuestNode,
    NumaNode,
)
from osc_virtcheck.model.nodes import Cpu
from osc_virtcheck.model.pci import PciAlias, PciDevice, parse_alias
from osc_virtcheck.model.probe import Probe
from osc_virtcheck.scheduler.numa import claims
from osc_virtcheck.scheduler.request.settings import Refused
from tests import numa_hosts

GIB = 1 << 20
# Each node has one shared core and three dedicated ones.
CPU_SETS = (
    '[compute]\ncpu_shared_set = 0-1,8-9\ncpu_dedicated_set = 2-7,10-15\n'
)
PINNED = {'hw:cpu_policy': 'dedicated'}
ONE_GPU = {'pci_passthrough:alias': 'gpu:1'}
GPU = PciAlias('gpu', '10de', '1db4')
GPUS = [
    PciDevice(f'0000:1{n}:00.0', '10de', '1db4', numa_node=0) for n in 'ab'
]


def host(*domains, gib=32, huge_gib=12, config=CPU_SETS, devices=()):
    """Two NUMA nodes of four cores, with two threads each."""
    nodes = tuple(
        NumaNode(
            node,
            gib * GIB,
            ((4, (gib - huge_gib) * GIB // 4), (2048, 0), (GIB, huge_gib)),
            tuple(
                frozenset({cpu, cpu + 1})
                for cpu in range(node * 8, node * 8 + 8, 2)
            ),
            socket=node,
        )
        for node in (0, 1)
    )
    capabilities = Capabilities('x86_64', Cpu('x86_64'), numa_nodes=nodes)
    return numa_hosts.probe(capabilities, config, domains, devices)


def domain(name='vm', **fields):
    usual = {'is_active': False, 'is_suspended': False, 'made_by_nova': True}
    return Domain(name, name, 'kvm', **usual | fields)


def pinned(*cpus, node=0, **fields):
    return domain(
        numa_nodes=(GuestNode(node, GIB, len(cpus), cpus),), **fields
    )


def request(specs, vcpus=2, gib=1, aliases=(GPU,)):
    settings = numa_hosts.settings(vcpus, gib * 1024, specs)
    return claims.build_request(settings, aliases)


def count(probe, specs, at_most=99, **flavor):
    return claims.count(
        request(specs, **flavor),
        probe,
        at_most=at_most,
        cpu_allocation_ratio=4.0,
        ram_allocation_ratio=1.0,
    )


def test_huge_pages_split_over_two_nodes():
    specs = {'hw:mem_page_size': '1GB'}

    whole = count(host(), specs, gib=16)
    split = count(host(), specs | {'hw:numa_nodes': '2'}, gib=16)

    assert (whole.count, whole.limited_by) == (0, 'huge pages')
    assert whole.reason == (
        'The next server needs 16 pages of 1 GiB on one NUMA node; node 0 '
        'has 12 and node 1 has 12 free.'
    )
    assert 'hw:numa_nodes' in whole.remedy
    assert (split.count, split.limited_by) == (1, 'huge pages')
    assert 'hw:numa_nodes' not in split.remedy


def test_the_gpus_are_all_taken():
    holders = [domain(pci_addresses={each.address}) for each in GPUS]

    claimed = count(host(*holders, devices=GPUS), ONE_GPU)

    assert (claimed.count, claimed.limited_by) == (0, 'PCI alias')
    assert 'has 0 of 2 free' in claimed.reason
    assert count(host(holders[0], devices=GPUS), ONE_GPU).count == 1


def test_a_macvtap_port_holds_its_device():
    devices = [replace(GPUS[0], names={'ens1v0'})]
    probe = host(domain(device_names={'ens1v0'}), devices=devices)

    assert count(probe, ONE_GPU).count == 0


@pytest.mark.parametrize(
    ('policy', 'expected'), [('legacy', 1), ('preferred', 2)]
)
def test_devices_on_a_full_node(policy, expected):
    specs = PINNED | ONE_GPU | {'hw:pci_numa_affinity_policy': policy}

    assert count(host(devices=GPUS), specs, vcpus=4).count == expected


@pytest.mark.parametrize(
    ('guest', 'expected'),
    [
        (domain(), 6),
        (pinned(2, 3), 5),
        (pinned(2, 3, emulator_pin=4), 4),
        (pinned(2, 3, emulator_pin=0), 5),
        (pinned(2, 3, made_by_nova=False), 6),
    ],
    ids=['floats', 'stopped', 'isolated', 'shared-emulator', 'foreign'],
)
def test_what_a_guest_holds(guest, expected):
    claimed = count(host(guest), PINNED)

    assert (claimed.count, claimed.limited_by) == (expected, 'pinning')


def test_reserved_pages_are_not_free():
    config = 'reserved_huge_pages = node:1,size:1GB,count:5\n'
    probe = host(config=f'[DEFAULT]\n{config}')

    assert count(probe, {'hw:mem_page_size': 'large'}, gib=4).count == 4


def test_the_count_ends_at_the_limit():
    assert count(host(), PINNED, at_most=6) == claims.Claimed(6)


@pytest.mark.parametrize(
    ('probe', 'specs', 'words'),
    [
        (host(pinned(2, 4), config=''), PINNED, 'siblings'),
        (host(pinned(0)), PINNED, 'whether it is pinned'),
        (host(pinned(2), pinned(2)), PINNED, 'both pinned'),
        (host(pinned(2, node=5)), PINNED, 'node 5'),
        (host(config='[compute]\ncpu_dedicated_set = 16'), PINNED, 'offline'),
        (host(domain(is_suspended=True), devices=GPUS), ONE_GPU, 'suspended'),
        (
            host(devices=[replace(GPUS[0], one_time_use=True)]),
            ONE_GPU,
            'one use',
        ),
    ],
)
def test_what_the_host_does_not_show(probe, specs, words):
    claimed = count(probe, specs)

    assert isinstance(claimed, NotCollected)
    assert words in claimed.reason


def test_a_count_that_rests_on_the_order_of_devices():
    either = replace(GPU, name='either', device_type='type-PCI')
    aliases = GPU, either, replace(either, product_id='20b5')
    probe = host(devices=[GPUS[0], replace(GPUS[1], product_id='20b5')])
    specs = {'pci_passthrough:alias': 'either:1,gpu:1'}

    assert count(probe, specs, aliases=aliases).reason.startswith('0 or 1 fit')


def test_options_that_the_service_has_not_read():
    probe = host()
    config = replace(probe.config, files=(ConfigFile('nova.conf', 900.0),))
    deployment = replace(
        probe.deployment, config=config, process=Process(1, 100.0)
    )

    claimed = count(replace(probe, deployment=deployment), PINNED)

    assert 'nova.conf changed' in claimed.reason


def test_an_unread_domain_may_hold_anything():
    probe = host()
    domains = Listing(errors=(ReadError('1', 'it hangs'),))
    probe = replace(probe, libvirt=replace(probe.libvirt, domains=domains))

    assert count(probe, PINNED) == Failure('domain 1: it hangs')


def test_the_probe_of_an_older_facts_file():
    stored = msgspec.to_builtins(host())
    del stored['libvirt']['capabilities']['numa_nodes']
    config = stored['deployment']['config']
    del config['pci_devices']
    del config['packing_host_numa_cells_allocation_strategy']
    probe = msgspec.convert(stored, Probe)

    for fact in (
        count(probe, PINNED),
        count(probe, ONE_GPU),
    ):
        assert isinstance(fact, NotCollected)
        assert 'was not collected' in fact.reason


@pytest.mark.parametrize(
    ('specs', 'aliases', 'checks'),
    [
        ({'hw:mem_page_size': 'any'}, None, {'NUMA'}),
        ({'hw:mem_page_size': '2MB'}, None, {'NUMA', 'huge pages'}),
        (ONE_GPU, [GPU], {'PCI alias'}),
        (ONE_GPU | PINNED, None, {'NUMA'}),
        (ONE_GPU, [replace(GPU, traits='blue')], set()),
        (ONE_GPU, [PciAlias('gpu', resource_class='CUSTOM_GPU')], set()),
    ],
)
def test_checks(specs, aliases, checks):
    found = request(specs, aliases=aliases)

    assert found.checks == checks
    assert found in {request(specs, aliases=aliases)}


def test_a_plain_flavor_claims_nothing():
    assert request({'hw:cpu_policy': 'shared'}) is None


@pytest.mark.parametrize(
    ('specs', 'words'),
    [
        ({'pci_passthrough:alias': 'tpu:1'}, "'tpu' is not in"),
        ({'pci_passthrough:alias': 'gpu'}, 'name:count'),
        (PINNED | {'hw:numa_cpus.0': '0-1'}, 'for each NUMA node'),
        (PINNED | {'hw:numa_cpus.0': '0', 'hw:numa_mem.0': '1024'}, 'once'),
        (PINNED | {'hw:numa_cpus.0': '0-1', 'hw:numa_mem.0': '1'}, 'add up'),
    ],
)
def test_refusals(specs, words):
    with pytest.raises(Refused, match=words):
        request(specs)


def test_an_alias_keeps_only_the_known_keys():
    text = (
        '{"name": " gpu", "vendor_id": "10DE", "product_id": "1db4", '
        '"live_migratable": "no", "password": "secret"}'
    )

    assert parse_alias(text) == replace(GPU, live_migratable=False)


@pytest.mark.parametrize(
    ('text', 'clause'),
    [
        ('{"name": "a"}\nsecret', 'it is not a JSON object'),
        ('["secret"]', 'it is not a JSON object'),
        ('{"secret": "a"}', 'it has no name'),
        (
            '{"name": "a", "vendor_id": "secret"}',
            'its key vendor_id has a bad value',
        ),
        (
            '{"name": "a", "traits": ["secret"]}',
            'its key traits has a bad value',
        ),
        (
            '{"name": "a", "live_migratable": "secret"}',
            'its key live_migratable has a bad value',
        ),
    ],
)
def test_a_bad_alias_is_not_quoted(text, clause):
    with pytest.raises(ValueError, match=f'^{clause}$'):
        parse_alias(text)
