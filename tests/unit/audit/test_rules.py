"""Each rule, on variations of one healthy host."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from osc_virtcheck.audit import engine
from osc_virtcheck.audit.catalog import RULES
from osc_virtcheck.audit.finding import Severity
from osc_virtcheck.model.base import Failure, NotCollected, ReadError
from osc_virtcheck.model.deployment import LogMatch, ReservedPages
from osc_virtcheck.model.libvirt import GuestCpu, LibvirtDown, Owner
from osc_virtcheck.model.machine import (
    DeviceNode,
    HugePages,
    Iommu,
    Nesting,
    Validation,
)
from osc_virtcheck.model.snapshot import Part
from tests.unit.audit.hosts import (
    NEED_THE_CLOUD,
    domain,
    findings,
    summary,
    vary,
)
from tests.unit.fake_cloud import KVM_TRAITS

UNREAD = Failure('it could not be read')
NO_KVM = {'kvm': False, 'dev_kvm': None, 'modules': frozenset({'kvm'})}
ARM = {'architecture': 'aarch64', 'flags': {'asimd'}, 'nesting': None}
POWER = {'architecture': 'ppc64le', 'flags': None, 'nesting': None}
S390X = {'architecture': 's390x', 'modules': {'kvm'}, 'nesting': None}
AMD = {
    'vendor': 'AuthenticAMD',
    'flags': {'svm'},
    'modules': {'kvm', 'kvm_amd'},
    'nesting': Nesting('kvm_amd', True),
}
TCG = {'virt_type': 'qemu', 'tb_cache_size': 128}
PCI = {'device_spec': True, 'has_listed_device': True}
NESTING_OFF = Nesting('kvm_intel', False)
PASSTHROUGH = domain(cpu=GuestCpu('host-passthrough'))
POOL = (HugePages(0, 2048, 64, 64),)
COMPLAINT = (LogMatch("does not support virt type 'kvm'", 3),)
NO_ACCESS = (Validation('if device /dev/kvm is accessible', 'FAIL'),)
BROKEN = 'fail kvm-broken'

# Each changes a host that stays without a finding.
HEALTHY = {
    'intel': {},
    'amd': AMD,
    'arm': {**ARM, 'modules': set()},
    'power': {**POWER, 'platform': 'PowerNV', 'modules': {'kvm', 'kvm_hv'}},
    's390x': {**S390X, 'flags': {'sie'}},
    's390x-that-hides-sie': {**S390X, 'flags': {'zarch'}},
    'riscv': {'architecture': 'riscv64', 'flags': None, 'nesting': None},
    'old-firmware-message': {'kernel_messages': {'disabled-in-firmware'}},
    'device-open-by-acl': {'dev_kvm': DeviceNode(True, 0o600, 0, 0)},
    'vhost-loaded-without-a-node': {
        'dev_vhost_net': None,
        'modules': {'kvm_intel', 'vhost_net'},
    },
    'validation-warns': {'validations': (Validation('for IOMMU', 'WARN'),)},
    'validation-as-a-login': {
        'validations': NO_ACCESS,
        'probed_as_root': False,
    },
    'nesting-asked-for': {'cpu_model_extra_flags': ('+VMX', 'pcid')},
    'nesting-refused': {
        'cpu_model_extra_flags': ('-vmx',),
        'nesting': NESTING_OFF,
    },
    'pci-with-iommu': {**PCI, 'iommu': Iommu(12)},
    'all-pages-reserved': {
        'huge_pages': POOL,
        'reserved_huge_pages': (
            ReservedPages(0, 2048, 64),
            ReservedPages(0, 4, 1000),
        ),
    },
    'sets-apart': {'cpu_dedicated_set': {2, 3}, 'cpu_shared_set': {0, 1}},
    'reserved-cpus-alone': {'reserved_host_cpus': 2},
    'powered-down-cpus': {
        'cpu_dedicated_set': {4, 5},
        'cpu_shared_set': {0},
        'cpu_power_management': True,
    },
    'custom-model': {'cpu_mode': 'custom', 'cpu_models': ('Nehalem',)},
    'stopped-qemu-domain': {
        'domains': [domain(1, 'qemu', is_active=False, is_suspended=False)]
    },
    'i686-on-kvm': {'domains': [domain(architecture='i686')]},
    'ceph': {'images_type': 'rbd'},
    'log-on-stdout': {'log_matches': NotCollected('no file')},
    'long-driver-name': {'compute_driver': 'nova.virt.libvirt.LibvirtDriver'},
}

# The changes, all that the audit lists, and words from the last of that.
FAULTS = {
    'absent-or-disabled': (
        {**NO_KVM, 'flags': {'fpu', 'svm_lock'}},
        [BROKEN, 'fail cpu-virtualization'],
        'absent or disabled. Enable VT-x in the firmware',
    ),
    'old-kernel-keeps-the-flag': (
        {**NO_KVM, 'kernel_messages': {'disabled-in-firmware'}},
        [BROKEN, 'fail cpu-virtualization'],
        'the firmware disables VT-x',
    ),
    'plain-kvm-is-not-enough': (
        {**AMD, **NO_KVM},
        [BROKEN, 'fail kvm-module'],
        'modprobe kvm_amd',
    ),
    'no-device': (
        {'kvm': False, 'dev_kvm': None},
        [BROKEN, 'fail dev-kvm'],
        'does not exist',
    ),
    'file-for-a-device': (
        {'kvm': False, 'dev_kvm': DeviceNode(False, 0o666, 0, 0)},
        [BROKEN, 'fail dev-kvm'],
        'not a character device',
    ),
    'read-only-device': (
        {'kvm': False, 'dev_kvm': DeviceNode(True, 0o640, 0, 108)},
        [BROKEN, 'fail dev-kvm'],
        'mode 0640',
    ),
    'qemu-user-unknown': (
        {'kvm': False, 'qemu_owner': None},
        [BROKEN, 'unknown dev-kvm'],
        'whether QEMU may use it',
    ),
    'no-cause-in-sight': (
        {'kvm': False, 'qemu_owner': Owner(0, 0)},
        [BROKEN],
        'journalctl -u libvirtd.service',
    ),
    'no-emulator': (
        {'domain_types': {}},
        [BROKEN, 'fail libvirt'],
        'no emulator for x86_64',
    ),
    'arm-below-el2': (
        {**ARM, **NO_KVM, 'kernel_messages': {'no-hyp-mode'}},
        [BROKEN, 'fail cpu-virtualization'],
        'EL2',
    ),
    'arm-mode-none': (
        {**ARM, **NO_KVM, 'kernel_messages': {'disabled-on-command-line'}},
        [BROKEN, 'fail cpu-virtualization'],
        'kvm-arm.mode=none',
    ),
    'power-without-hv': (
        {**POWER, **NO_KVM, 'platform': 'PowerNV'},
        [BROKEN, 'fail cpu-virtualization'],
        'modprobe kvm_hv',
    ),
    'power-pr': (
        {**POWER, 'platform': 'PowerNV', 'modules': {'kvm_pr'}},
        ['warn cpu-virtualization'],
        'Only kvm_pr',
    ),
    'power-nested': (
        {**POWER, 'platform': 'pSeries', 'modules': {'kvm_hv'}},
        ['warn cpu-virtualization'],
        'runs nested',
    ),
    's390x-guest': (
        {**S390X, **NO_KVM, 'flags': {'zarch'}},
        [BROKEN, 'fail cpu-virtualization'],
        'LPAR',
    ),
    'kvm-unused': (
        {'virt_type': 'qemu'},
        ['fail emulated-host'],
        "'[libvirt] virt_type = kvm' in /etc/nova/nova.conf (line 9)",
    ),
    'kvm-impossible': (
        {**TCG, **NO_KVM},
        ['warn emulated-host', 'info kvm-module'],
        'modprobe kvm_intel',
    ),
    'cache-unlimited': (
        {**TCG, 'tb_cache_size': 0, 'kvm': False},
        ['warn emulated-host', 'warn tb-cache'],
        'tb_cache_size = 128',
    ),
    'cache-on-old-libvirt': (
        {'virt_type': 'qemu', 'kvm': False, 'version': (7, 10, 0)},
        ['warn emulated-host'],
        'KVM is not available',
    ),
    'cache-on-kvm': ({'tb_cache_size': 32}, ['info tb-cache'], 'no effect'),
    'no-driver': ({'compute_driver': None}, ['fail driver'], 'not set'),
    'foreign-driver': ({'compute_driver': 'a.B'}, ['warn driver'], 'a.B'),
    'lxc': ({'virt_type': 'lxc'}, ['warn virt-type'], 'deprecated'),
    'xen': (
        {'virt_type': 'xen'},
        ['fail virt-type', 'unknown emulated-host'],
        'sets virt_type to xen',
    ),
    'not-novas-domain': (
        {'domains': [domain(1, 'qemu', made_by_nova=False)]},
        ['info stale-guest'],
        'not made by Nova: vm1',
    ),
    'foreign': (
        {'domains': [domain(1, 'qemu', architecture='i686')]},
        ['warn foreign-architecture'],
        'an image for x86_64',
    ),
    'foreign-without-emulator': (
        {'domains': [domain(1, 'qemu', architecture='aarch64')]},
        ['fail foreign-architecture'],
        'Install QEMU and its firmware for aarch64',
    ),
    'unread-domain': (
        {
            'domains': [domain(1, 'qemu')],
            'errors': (ReadError('2', 'it hung'),),
        },
        ['fail stale-guest', 'unknown stale-guest'],
        'it hung',
    ),
    'nested-host': (
        {'flags': {'vmx', 'hypervisor'}},
        ['info nesting'],
        'nest',
    ),
    'nesting-off': (
        {'cpu_model_extra_flags': ('vmx',), 'nesting': NESTING_OFF},
        ['warn nesting'],
        'options kvm_intel nested=1',
    ),
    'other-vendors-flag': (
        {'cpu_model_extra_flags': ('svm',)},
        ['warn nesting'],
        'svm, which this CPU lacks',
    ),
    'amd-offers-nesting': (
        {**AMD, 'cpu_model_extra_flags': ('svm',)},
        ['warn nested-migration'],
        'on AMD',
    ),
    'amd-nests-by-default': (
        {**AMD, 'domains': [PASSTHROUGH]},
        ['info nested-migration'],
        'visible to 1 guest',
    ),
    'amd-with-an-unread-model': (
        {**AMD, 'domains': [domain(cpu=GuestCpu('custom', model='Unread'))]},
        ['unknown nested-migration'],
        'CPU model',
    ),
    'old-kernel': (
        {'cpu_model_extra_flags': ('vmx',), 'kernel_version': '5.2.21-1'},
        ['warn nested-migration'],
        'Linux 5.3',
    ),
    'old-qemu': (
        {'cpu_model_extra_flags': ('vmx',), 'qemu_version': (4, 1, 9)},
        ['warn nested-migration'],
        'QEMU 4.2',
    ),
    'iommu-off-in-kernel': (
        {**PCI, 'iommu': Iommu(0, frozenset({'DMAR'}))},
        ['fail iommu'],
        'intel_iommu=on',
    ),
    'iommu-off-in-firmware': (PCI, ['fail iommu'], 'VT-d'),
    'no-vhost': ({'dev_vhost_net': None}, ['warn vhost-net'], 'modprobe'),
    'vhost-demanded': (
        {'dev_vhost_net': None, 'rx_queue_size': 512},
        ['fail vhost-net'],
        'rx_queue_size',
    ),
    'one-page-too-many': (
        {
            'huge_pages': POOL,
            'reserved_huge_pages': (ReservedPages(0, 2048, 65),),
        },
        ['warn huge-pages'],
        '65 pages of 2048 KiB on node 0, which has 64',
    ),
    'page-size-lacking': (
        {
            'huge_pages': POOL,
            'domains': [domain(huge_page_sizes_kib=frozenset({1048576}))],
        },
        ['warn huge-pages'],
        '1048576 KiB',
    ),
    'sets-overlap': (
        {'cpu_dedicated_set': {0, 1, 3}, 'cpu_shared_set': {0, 1, 2, 3}},
        ['fail cpu-sets'],
        'CPU 0-1,3',
    ),
    'set-and-reserved': (
        {'cpu_shared_set': {1}, 'reserved_host_cpus': 1},
        ['fail cpu-sets'],
        'Unset [DEFAULT] reserved_host_cpus',
    ),
    'pin-and-dedicated': (
        {'vcpu_pin_set': {1}, 'cpu_dedicated_set': {2}},
        ['fail cpu-sets'],
        'Unset [DEFAULT] vcpu_pin_set',
    ),
    'pin-allows-reserved': (
        {'vcpu_pin_set': {1}, 'cpu_shared_set': {9}, 'reserved_host_cpus': 1},
        ['warn cpu-sets'],
        'deprecated',
    ),
    'offline-cpu': ({'cpu_shared_set': {3, 4}}, ['fail cpu-sets'], 'CPU 4,'),
    'empty-set': ({'cpu_shared_set': set()}, ['fail cpu-sets'], 'no CPU'),
    'custom-alone': ({'cpu_mode': 'custom'}, ['fail cpu-mode'], 'without'),
    'models-alone': ({'cpu_models': ('EPYC',)}, ['fail cpu-mode'], 'custom'),
    'mistyped-mode': ({'cpu_mode': 'host'}, ['fail cpu-mode'], "'host'"),
    'mode-none': ({'cpu_mode': 'none'}, ['warn cpu-mode'], 'minimal'),
    'mode-on-lxc': (
        {'virt_type': 'lxc', 'cpu_mode': 'host-model'},
        ['fail cpu-mode', 'warn virt-type'],
        'lxc',
    ),
    'ceph-without-raw': (
        {'images_type': 'rbd', 'force_raw_images': False},
        ['fail disk-backend'],
        'force_raw_images = true',
    ),
    'lvm': ({'images_type': 'lvm'}, ['warn disk-backend'], 'resized'),
    'old-complaint': ({'log_matches': COMPLAINT}, ['info compute-log'], '3'),
    'every-symptom-of-one-cause': (
        {**NO_KVM, 'log_matches': COMPLAINT, 'validations': NO_ACCESS},
        [BROKEN, 'fail kvm-module'],
        'kvm_intel is not loaded',
    ),
    'validation-fails': (
        {'validations': (Validation('if /dev/net/tun', 'FAIL', 'Load tun'),)},
        ['info host-validate'],
        'Load tun',
    ),
    'service-stopped': (
        {'process': None},
        ['info restart-pending'],
        'systemctl restart nova-compute.service',
    ),
}


@pytest.mark.parametrize('changes', HEALTHY.values(), ids=HEALTHY)
def test_healthy(healthy, changes):
    assert summary(vary(healthy, **changes), KVM_TRAITS) == []


@pytest.mark.parametrize(
    ('changes', 'listed', 'words'), FAULTS.values(), ids=FAULTS
)
def test_fault(healthy, changes, listed, words):
    probe = vary(healthy, **changes)

    assert summary(probe) == listed
    shown = engine.essential(findings(probe))
    assert words in f'{shown[-1].text} {shown[-1].remedy}'
    assert all(f.remedy for f in shown if f.severity is not Severity.UNKNOWN)


def test_a_symptom_stands_when_its_cause_is_not_asked_for(healthy):
    (found,) = engine.essential(
        findings(vary(healthy, **NO_KVM), (), 'dev-kvm')
    )

    assert found.severity is Severity.FAIL


def test_dead_libvirt_is_one_finding(healthy):
    probe = replace(healthy, libvirt=LibvirtDown('libvirt is not running'))

    assert summary(probe, KVM_TRAITS) == ['fail libvirt']


@pytest.mark.parametrize(
    'changes',
    [{**POWER, 'platform': 'PowerNV'}, {**S390X, 'flags': {'sie'}}],
    ids=['power', 's390x'],
)
def test_a_module_that_nothing_has_used_yet_is_no_fault(healthy, changes):
    probe = replace(
        vary(healthy, **changes | {'modules': frozenset()}),
        libvirt=LibvirtDown('libvirt is not running'),
    )

    (found,) = findings(probe, (), 'kvm-module')

    assert found.severity is Severity.UNKNOWN


def test_every_rule_of_a_failed_probe_is_unknown():
    found = {f.rule_id: f.severity for f in findings(UNREAD, KVM_TRAITS)}

    probing = [
        rule.id
        for rule in RULES
        if rule.reads.probes and rule.id not in NEED_THE_CLOUD
    ]
    assert {found[rule_id] for rule_id in probing} == {Severity.UNKNOWN}
    assert summary(UNREAD, KVM_TRAITS) == ['unknown cpu-virtualization']


PARTS = (
    'modules nesting dev_kvm dev_vhost_net iommu huge_pages validations '
    'online_cpus virt_type cpu_mode cpu_models cpu_model_extra_flags '
    'cpu_shared_set cpu_dedicated_set vcpu_pin_set reserved_host_cpus '
    'reserved_huge_pages tb_cache_size images_type force_raw_images '
    'device_spec compute_driver log_matches process processor'
).split()


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(
    fault=st.sampled_from(sorted(FAULTS)),
    lost=st.sets(st.sampled_from(PARTS), max_size=3),
)
def test_losing_evidence_never_turns_a_fault_into_a_pass(healthy, fault, lost):
    changes = FAULTS[fault][0]
    faulty = {
        finding.rule_id
        for finding in findings(vary(healthy, **changes))
        if finding.severity in (Severity.FAIL, Severity.WARN)
    }

    blind = vary(healthy, **{**changes, **dict.fromkeys(lost, UNREAD)})

    results = findings(blind)
    passed = {f.rule_id for f in results if not f.severity.needs_attention}
    assert not passed & faulty
    assert {f.rule_id for f in results} == {
        rule.id
        for rule in RULES
        if Part.ROOT_TRAITS in rule.reads.parts
        and rule.id not in NEED_THE_CLOUD
    }


def test_rules_have_unique_ids_and_say_when_they_fire():
    assert len({rule.id for rule in RULES}) == len(RULES)
    for rule in RULES:
        assert any(
            f'\n:{severity}: ' in rule.description
            for severity in ('fail', 'warn', 'info')
        ), rule.id
