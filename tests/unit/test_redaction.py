"""A redacted file names nothing, and answers as its source does."""

import functools
import pathlib
import re
from typing import Literal

import msgspec
import pytest
from msgspec import inspect
from msgspec.structs import replace

import osc_virtcheck
from osc_virtcheck.facts import file, redaction
from osc_virtcheck.model.base import (
    CannotAnswer,
    Fact,
    Failure,
    Listing,
    ReadError,
)
from osc_virtcheck.model.deployment import Setting
from osc_virtcheck.model.flavors import Flavor
from osc_virtcheck.model.nodes import Service
from osc_virtcheck.model.scheduler_config import SchedulerConfig
from osc_virtcheck.model.selection import sorted_nodes
from osc_virtcheck.model.servers import Project, Server
from osc_virtcheck.model.snapshot import Snapshot
from osc_virtcheck.model.text import Id, Public
from osc_virtcheck.scheduler.filters import enabled_filters
from osc_virtcheck.scheduler.request import settings
from tests.unit import snapshots
from tests.unit.fake_cloud import ADMIN_PROJECT, KVM_TRAITS, stock

# The fields that Nova, libvirt, the kernel or the probe fill with words of
# their own. Add one only if no site can put a name there.
PUBLIC = """
    BootImage.disk_format Capabilities.architecture Capabilities.domain_types
    ComputeNode.hypervisor_type ComputeNode.state ComputeNode.status
    Cpu.architecture Cpu.features Cpu.model Cpu.vendor CpuModel.blockers
    CpuModel.canonical CpuModel.features CpuModel.name CpuModel.vendor
    CpuSupport.architecture CpuSupport.domain_type CpuSupport.host_features
    DiskFormat.name Domain.architecture Domain.host_devices Domain.machine_type
    Domain.pci_addresses Domain.type GuestCpu.added GuestCpu.mode
    GuestCpu.model GuestCpu.removed GuestCpu.vendor Image.status
    Iommu.acpi_tables Libvirt.model_features LogMatch.last_seen
    LogMatch.signature Machine.architecture Machine.modules
    MachineTypes.by_architecture Migration.kind Mount.type
    Migration.status Nesting.module NovaConfig.cpu_model_extra_flags
    NovaConfig.cpu_models Origin.variable PciAlias.product_id
    PciAlias.vendor_id PciDevice.address PciDevice.parent PciDevice.product_id
    PciDevice.vendor_id Processor.flags Processor.model Processor.platform
    Processor.vendor Quota.name Server.status Server.task_state
    ServerGroup.policy Setting.name Setting.section Validation.subject
    SchedulerConfig.old_names SchedulerConfig.unified_limits_resource_list
"""
# Placement lets a site name these only with the prefix.
CUSTOM = re.compile(r'Vocabulary\.|Provider\.traits|Usage\.resource_class')


def samples(kind, place):
    """Return values that between them fill every branch of a type.

    Each string names the field that it is in.
    """
    match kind:
        case inspect.StrType():
            return [f'{"CUSTOM_" * bool(CUSTOM.match(place))}<{place}>']
        case inspect.LiteralType():
            return [kind.values[0]]
        case inspect.UnionType():
            return [v for each in kind.types for v in samples(each, place)]
        case inspect.VarTupleType():
            return [tuple(samples(kind.item_type, place))]
        case inspect.TupleType():
            return [tuple(samples(t, place)[0] for t in kind.item_types)]
        case inspect.FrozenSetType():
            return [frozenset(samples(kind.item_type, place))]
        case inspect.DictType():
            (key,) = samples(kind.key_type, place)
            values = samples(kind.value_type, place)
            return [{f'{key}{n}': value for n, value in enumerate(values)}]
        case inspect.StructType():
            return records(kind, place)
    return {
        inspect.NoneType: [None],
        inspect.BoolType: [True],
        inspect.IntType: [1],
        inspect.FloatType: [1.0],
        inspect.DateTimeType: [snapshots.NOW],
    }[type(kind)]


def records(kind, outer):
    name = kind.cls.__name__
    columns = {
        field.name: samples(
            field.type,
            outer if field.name == 'value' else f'{name}.{field.name}',
        )
        for field in kind.fields
    }
    return [
        kind.cls(**{key: some[n % len(some)] for key, some in columns.items()})
        for n in range(max(map(len, columns.values())))
    ]


def test_each_field_of_the_model_is_replaced_or_known_to_be_public():
    left = set()
    for snapshot in samples(inspect.type_info(Snapshot), ''):
        text = msgspec.json.encode(redaction.redact(snapshot)).decode()
        left.update(re.findall(r'<(\w+\.\w+)>', text))
    assert left == set(PUBLIC.split())


@pytest.mark.parametrize(
    ('hint', 'value'),
    [
        (str, 'acme'),
        (object, 'acme'),
        (Fact[frozenset[str]], frozenset(['acme'])),
        (dict[str, Public], {'acme': 'kvm'}),
        (dict[Public, str], {'kvm': 'acme'}),
        (Public, {'kvm': 'acme'}),
        (tuple[Public, str], ('kvm', 'acme')),
        (tuple[Public, tuple[str, ...]], ('kvm', ('acme',))),
        (tuple[Public, Id], ('kvm', 'acme')),
        (Literal['kvm'] | str, 'acme'),
        (Setting[str], Setting('libvirt', 'virt_type', 'acme')),
        (Listing[Project], Listing(errors=(ReadError('acme', 'failed'),))),
    ],
)
def test_a_field_without_a_rule_is_refused(hint, value):
    class Owned(Project, frozen=True):
        owner: hint

    snapshot = snapshots.snapshot([], projects=(Owned('1', 'a', value),))
    with pytest.raises(
        CannotAnswer, match=r'redact (Owned|Setting|ReadError)\.'
    ):
        redaction.redact(snapshot)


def with_specs(specs):
    flavor = Flavor('small', 1, 1, 1, extra_specs=specs, id='1')
    snapshot = snapshots.snapshot([], flavors=Listing((flavor,)))
    return redaction.redact(snapshot).flavors.items[0].extra_specs


def test_each_key_choice_and_filter_that_a_question_reads_is_kept():
    source = ''.join(
        path.read_text()
        for path in pathlib.Path(osc_virtcheck.__file__).parent.rglob('*.py')
        if 'redaction' not in path.parts
    )
    keys = set(re.findall(r"'((?:hw[:_]|img_|os:|accel:)\w*[a-z])'", source))
    assert len(keys) > 30
    assert with_specs(dict.fromkeys(keys, '1')).keys() == keys
    for key, choices in settings._CHOICES.items():
        for choice in choices:
            assert with_specs({key: choice}) == {key: choice}

    config = SchedulerConfig(
        (*enabled_filters.FILTERS, *enabled_filters._COVERED)
    )
    snapshot = snapshots.snapshot([], scheduler_config=config)
    assert redaction.redact(snapshot).scheduler_config == config


@pytest.mark.parametrize(
    ('value', 'is_kept'),
    [
        ('0-3,^2', True),
        ('2MB', True),
        ('>=6.2.0, <8', True),
        ('pc-q35-rhel9.2.0', True),
        ('10.1.2.3', False),
        ('1,10.1.2.3', False),
        ('fd00::7', False),
        ('52:54:00:12:34:56', False),
        ('525400123456', False),
        ('00000000000000000000000000000001', False),
        ('pc-q35-acme', False),
        (' 1,' * 80 + 'x', False),
    ],
    ids=lambda value: str(value)[:20],
)
def test_only_a_figure_stays_in_one_of_novas_keys(value, is_kept):
    specs = {'hw:cpu_dedicated_mask': value}
    assert (with_specs(specs) == specs) is is_kept


def test_free_text_keeps_only_a_known_cause():
    server = Server('1', 'ERROR', '2', fault='No valid host for acme-db.')
    redacted = redaction.redact(
        snapshots.snapshot(
            [snapshots.node('a', disabled_reason='ask bob@acme.example')],
            servers=Listing((server,)),
            aggregates=Failure('Nova answered 503 at https://[fd00::7]/acme'),
        )
    )
    assert redacted.aggregates == Failure('Nova answered 503 (reason-1)')
    assert redacted.nodes.items[0].disabled_reason == 'reason-2'
    assert redacted.servers.items[0].fault == (
        'No valid host was found (fault-1)'
    )


def test_hosts_keep_their_order_and_their_short_names():
    names = ['n10.b', 'n2.b', 'n2-x.b', 'n2.a', 'Z', 'm']
    redacted = redaction.redact(
        snapshots.snapshot(
            map(snapshots.node, names),
            services=(Service('n2'), Service('N10')),
        )
    )
    assert [n.hypervisor_hostname for n in redacted.nodes.items] == [
        'host-4.dns-2.invalid',
        'host-3.dns-2.invalid',
        'host-2.dns-2.invalid',
        'host-3.dns-1.invalid',
        'host-5',
        'host-1',
    ]
    assert [s.host for s in redacted.services] == ['host-3', 'hosT-4']


def test_a_name_that_is_also_a_word_changes_only_where_it_is_a_name():
    server = Server('1', 'ACTIVE', '1', 'ACTIVE', zone='nova')
    redacted = redaction.redact(
        snapshots.snapshot(
            [snapshots.node('QEMU'), snapshots.node('up')],
            servers=Listing((server,)),
        )
    )
    assert [
        (n.hypervisor_hostname, n.hypervisor_type, n.state)
        for n in redacted.nodes.items
    ] == [('host-1', 'QEMU', 'up'), ('host-2', 'QEMU', 'up')]
    (new,) = redacted.servers.items
    assert (new.name, new.status, new.zone) == ('server-1', 'ACTIVE', 'zone-1')


def test_other_names_in_the_same_order_give_the_same_file():
    """So the file holds nothing against which to test a guess."""
    data = file.encode(demo(), compress=False)
    renamed = data.replace(b'node-', b'rack').replace(b'vm-0', b'vm-1')
    assert renamed != data
    assert file.encode(
        redaction.redact(file.decode(renamed)), compress=False
    ) == file.encode(redaction.redact(demo()), compress=False)


@functools.cache
def demo():
    return file.load('demo')


def test_the_demo_keeps_no_name_address_or_id():
    redacted = redaction.redact(demo())
    pattern = re.compile(
        r'[0-9a-f]{32}|(?!0{8})[0-9a-f]{8}-[0-9a-f]{4}-|\d+\.\d+\.\d+\.\d+|'
        r'lab\.test|node-\d|compute-0|vm-0|az-|m1\.|instance-|admin|Region'
    )
    assert pattern.search(file.encode(demo(), compress=False).decode())
    assert not pattern.findall(file.encode(redacted, compress=False).decode())
    assert redacted.is_redacted


@pytest.mark.parametrize(
    ('command', 'columns'),
    [
        (
            'hypervisor audit --long',
            ('Severity', 'Rule', 'Hypervisor Hostname'),
        ),
        ('hypervisor headroom', ('Survives', 'Worst Host', 'Stranded')),
    ],
)
def test_the_demo_gives_the_same_rows(openstack, tmp_path, command, columns):
    redacted = redaction.redact(demo())
    path = tmp_path / 'redacted.json'
    path.write_bytes(file.encode(redacted, compress=False))
    real = {
        getattr(new, name): getattr(old, name)
        for name in ('hypervisor_hostname', 'service_host')
        for old, new in zip(
            demo().nodes.items, redacted.nodes.items, strict=True
        )
    }
    before = openstack(command, '--facts', 'demo')
    after = openstack(command, '--facts', path, '--max-age', 0)
    assert after.code == before.code
    for column in columns:
        values = [real.get(value, value) for value in after.column(column)]
        assert values == before.column(column)


SCOPE = 'aggregate_instance_extra_specs:'
# Each flavor's extra specs, and the hosts that Nova would allow it.
ALLOWED = [
    ({}, 'abc'),
    ({f'{SCOPE}acme_disk': 'acme-ssd'}, 'ab'),
    ({'acme_disk': 'acme-nvme'}, 'b'),
    ({f'{SCOPE}acme_disk': '<in> nvme'}, 'b'),
    ({f'{SCOPE}acme_disk': '<in> acme-tape'}, ''),
    ({f'{SCOPE}acme_disk': 's!= acme-ssd'}, 'b'),
    ({f'{SCOPE}acme_disk': '<or> acme-tape <or> acme-nvme'}, 'b'),
    ({f'{SCOPE}acme_rack': '>= 9'}, 'b'),
    ({f'{SCOPE}availability_zone': 'acme-east'}, 'a'),
    ({'capabilities:host': 'acme-c'}, 'c'),
    ({'capabilities:hypervisor_hostname': 's> acme-b'}, 'bc'),
    ({'capabilities:cpu_info:features': '<all-in> avx2 vmx'}, 'abc'),
    ({'capabilities:cpu_info:model': 'acme'}, ''),
    ({'trait:CUSTOM_ACME': 'required'}, 'c'),
    ({'trait:CUSTOM_ACME': 'forbidden'}, 'ab'),
    ({'trait:ACME': 'required'}, ''),
    ({'resources_acme:CUSTOM_ACME_CARD': '1'}, 'c'),
    ({'hw:pmem': 'acme'}, 'c'),
    ({'hw:cpu_policy': 'acme'}, ''),
    ({'acme:owner': 'acme'}, 'abc'),
]
CONFIG = """
[filter_scheduler]
enabled_filters = AggregateInstanceExtraSpecsFilter,ComputeCapabilitiesFilter,
  AggregateMultiTenancyIsolation,AggregateTypeAffinityFilter,AcmeFilter,
  AggregateImagePropertiesIsolation,IsolatedHostsFilter
isolated_hosts = acme-f
"""


def test_filters_allow_the_same_hosts(cloud, saved, openstack, tmp_path):
    for name in 'abdefg':
        cloud.add_host(f'acme-{name}')
    classes = ('CUSTOM_ACME_CARD', 'CUSTOM_PMEM_NAMESPACE_ACME', 'VCPU')
    cloud.add_host(
        'acme-c',
        (*KVM_TRAITS, 'CUSTOM_ACME'),
        {name: stock(2048) for name in (*classes, 'MEMORY_MB', 'DISK_GB')},
    )
    flavors = [f'acme-{number}' for number in range(len(ALLOWED))]
    for name, (specs, _) in zip(flavors, ALLOWED, strict=True):
        cloud.add_flavor(name, specs=specs)
    image = cloud.add_image(os_distro='acme-os')
    for host, metadata in {
        'a': {
            'acme_disk': 'acme-ssd',
            'acme_rack': '8',
            'availability_zone': 'acme-east',
            'filter_tenant_id_acme': f'acme-id, {ADMIN_PROJECT}',
        },
        'b': {
            'acme_disk': 'acme-ssd, acme-nvme',
            'acme_rack': '10',
            'instance_type': ','.join(flavors),
            'os_distro': 'acme-bsd,acme-os',
        },
        'd': {'filter_tenant_id_acme': 'acme-id'},
        'e': {'instance_type': 'acme-other'},
        'g': {'os_distro': 'acme-bsd'},
    }.items():
        cloud.add_aggregate(f'acme-{host}', [f'acme-{host}'], **metadata)
    (config := tmp_path / 'nova.conf').write_text(CONFIG)

    source = saved('--scheduler-config', config)
    copy = saved('--facts', source, '--redact', name='redacted.json')
    assert not re.search(f'(?i)acme|{image}|{ADMIN_PROJECT}', copy.read_text())

    for path in (source, copy):
        snapshot = file.load(str(path))
        nodes = sorted_nodes(snapshot.nodes.items)
        letters = {
            node.hypervisor_hostname: letter
            for node, letter in zip(nodes, 'abcdefg', strict=True)
        }
        result = openstack(
            'flavor fit --by host --facts',
            path,
            *('--image', snapshot.images[0].id),
            *('--project', snapshot.cloud.project_id),
        )
        allowed = dict.fromkeys(result.column('Flavor'), '')
        for row in result.json:
            if row['Fits']:
                allowed[row['Flavor']] += letters[row['Hypervisor Hostname']]
        assert list(allowed.values()) == [hosts for _, hosts in ALLOWED]


def test_a_bare_metal_node_is_still_named_by_its_id():
    uuid = '1f10d0c4-9a7e-47fd-bb4a-1f09332cdf41'
    node = replace(snapshots.node(uuid), service_host='ironic')
    (new,) = redaction.redact(snapshots.snapshot([node])).nodes.items
    assert new.id == new.hypervisor_hostname != uuid


@pytest.mark.parametrize('facts', ['demo', None])
def test_a_redacted_file_is_no_history(openstack, tmp_path, facts):
    path = tmp_path / 'redacted.json'
    save = 'hypervisor facts save --facts demo --redact --file'
    assert openstack(save, path, output=None).code == 0
    line = 'hypervisor forecast --history'
    result = openstack(line, path, '--facts', facts or path)
    assert 'redacted' in result.error()


def test_the_source_is_not_replaced(cloud, saved, openstack):
    cloud.add_host('a')
    before = (path := saved()).read_bytes()
    save = 'hypervisor facts save --redact --facts'
    result = openstack(save, path, '--file', path, output=None)
    assert result.code == 2
    assert 'would replace its source' in result.lines[-1]
    assert path.read_bytes() == before
