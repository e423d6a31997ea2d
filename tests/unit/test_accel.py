import pytest

from tests.result import pick
from tests.unit.fake_cloud import BROKEN_TRAITS, KVM_TRAITS, TCG_TRAITS

VERDICT = ('accelerator', 'certainty', 'virt_type', 'kvm_usable')


@pytest.mark.parametrize(
    ('kind', 'traits', 'verdict', 'check'),
    [
        ('QEMU', KVM_TRAITS, ('kvm', 'inferred', 'kvm', True), 0),
        ('QEMU', TCG_TRAITS, ('tcg', 'inferred', 'qemu', None), 3),
        ('QEMU', BROKEN_TRAITS, ('broken', 'inferred', 'kvm', False), 3),
        ('QEMU', ['HW_CPU_X86_VMX'], (None, 'unknown', None, None), 4),
        ('ironic', (), ('bare-metal', 'inferred', None, None), 0),
        ('Parallels', KVM_TRAITS, ('other', 'inferred', 'parallels', None), 0),
        ('LXC', (), ('other', 'inferred', 'lxc', None), 0),
        ('VMware vCenter Server', (), ('other', 'inferred', None, None), 0),
        ('out-of-tree', KVM_TRAITS, (None, 'unknown', None, None), 4),
    ],
)
def test_verdict(cloud, openstack, kind, traits, verdict, check):
    cloud.add_host('cmp', traits, hypervisor_type=kind)
    result = openstack('hypervisor accel show cmp --check')
    assert pick(result.json, *VERDICT) == verdict
    assert result.json['evidence']
    assert result.code == check


def test_qemu_never_means_tcg(cloud, openstack):
    cloud.add_host('known', KVM_TRAITS)
    cloud.add_host('silent', ())
    result = openstack('hypervisor accel list')
    assert result.column('Accelerator') == ['kvm', None]
    assert result.code == 0
    assert result.lines == [
        'silent.test: no verdict. To see why: '
        'openstack hypervisor accel show silent.test'
    ]


@pytest.mark.parametrize(
    ('kind', 'number', 'decoded'),
    [
        ('QEMU', 8002002, '8.2.2'),
        ('QEMU', 10000000, '10.0.0'),
        ('VMware vCenter Server', 5005000, '5.5.0'),
        ('fake', 1000, '1.0'),
        ('hyperv', 6003, '6.3'),
        ('ironic', 1, '1'),
        ('zvm', 720, '720'),
    ],
)
def test_version_is_decoded_by_type(cloud, openstack, kind, number, decoded):
    cloud.add_host('cmp', hypervisor_type=kind, hypervisor_version=number)
    shown = openstack('hypervisor accel show cmp').json
    assert shown['hypervisor_version'] == decoded


def test_a_finding_alone_does_not_change_the_exit_code(cloud, openstack):
    cloud.add_host('cmp', TCG_TRAITS)
    assert openstack('hypervisor accel list').code == 0


def test_a_finding_wins_over_an_unknown_verdict(cloud, openstack):
    cloud.add_host('slow', TCG_TRAITS)
    cloud.add_host('silent', ())
    assert openstack('hypervisor accel list --check').code == 3


def test_a_filter_cannot_hide_an_unknown_verdict_from_check(cloud, openstack):
    cloud.add_host('good')
    cloud.add_host('silent', ())
    result = openstack('hypervisor accel list --accelerator tcg --check')
    assert (result.json, result.code) == ([], 4)


def test_filter_values_add(cloud, openstack):
    cloud.add_host('good')
    cloud.add_host('slow', TCG_TRAITS)
    cloud.add_host('silent', ())
    result = openstack(
        'hypervisor accel list --accelerator TCG --accelerator unknown'
    )
    assert result.column('Hypervisor Hostname') == ['silent.test', 'slow.test']


def test_a_down_host_says_that_its_verdict_is_old(cloud, openstack):
    cloud.add_host('cmp', state='down')
    shown = openstack('hypervisor accel show cmp').json
    assert shown['accelerator'] == 'kvm'
    assert 'last reported' in shown['evidence'][-1]


def test_a_host_without_a_provider_is_no_failed_read(cloud, openstack):
    del cloud.providers[cloud.add_host('cmp')]
    result = openstack('hypervisor accel show cmp')
    assert (result.json['accelerator'], result.code) == (None, 0)
    assert 'no resource provider' in result.json['evidence'][0]


def test_half_enrolled_bare_metal(cloud, openstack):
    cloud.add_host('cmp')
    node = cloud.add_bare_metal(enrolled=False)
    result = openstack('hypervisor accel list')
    assert {
        name: row['Accelerator']
        for name, row in result.by('Hypervisor Hostname').items()
    } == {
        'cmp.test': 'kvm',
        node: 'bare-metal',
    }
    assert (result.code, result.err) == (0, '')


def test_long_columns_can_be_named_or_sorted_by(cloud, openstack):
    cloud.add_host('a')
    cloud.add_host('b')
    cloud.add_aggregate('first', ['b'], availability_zone='az1')
    named = openstack('hypervisor accel list -c Host -c zone')
    assert named.json == [
        {'Host': 'a', 'Zone': 'nova'},
        {'Host': 'b', 'Zone': 'az1'},
    ]
    by_zone = openstack('hypervisor accel list --sort-column Zone')
    assert by_zone.column('Hypervisor Hostname') == ['b.test', 'a.test']
    assert 'Zone' not in by_zone.json[0]


def test_an_unknown_column_gets_the_list_of_all(cloud, openstack):
    cloud.add_host('a')
    assert 'KVM Usable' in openstack('hypervisor accel list -c nope').error()


def test_only_long_names_the_traits(cloud, openstack):
    cloud.add_host('cmp', BROKEN_TRAITS)
    (answer,) = openstack('hypervisor accel show cmp').json['evidence']
    long = openstack('hypervisor accel show cmp --long').json['evidence']
    assert answer.startswith('Set to use KVM, but KVM was not available')
    assert long[0] == answer
    assert 'lacks the trait COMPUTE_NET_VIF_MODEL_LAN9118' in long[1]
    assert 'no COMPUTE_STORAGE_BUS_*' in long[2]


@pytest.mark.parametrize(
    ('line', 'blanks'), [('list', 1), ('show cmp', 9), ('show vmware', 0)]
)
def test_a_table_says_which_blanks_a_probe_would_fill(
    cloud, openstack, line, blanks
):
    cloud.add_host('cmp')
    cloud.add_host('vmware', (), hypervisor_type='VMware vCenter Server')
    for output, count in (('table', blanks), ('json', 0), ('value', 0)):
        out = openstack(f'hypervisor accel {line}', output=output).out
        assert out.count('(needs --probe)') == count
