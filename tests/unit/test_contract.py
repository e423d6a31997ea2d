"""The names that scripts depend on. Add to these lists, and never remove."""

import importlib.metadata

import pytest

from osc_virtcheck.audit.catalog import RULES
from osc_virtcheck.report.metrics import METRICS
from tests.unit.audit.conftest import fleet, site
from tests.unit.maintenance.test_cpus import FEATURES, offer
from tests.unit.test_diff import FIRST_RELEASE

__all__ = ['fleet', 'site']

COMMON = 'facts max-age timeout parallel'
HOSTS = f'{COMMON} availability-zone aggregate'
POOLS = 'shared-disk shared-disk-all no-shared-disk'
PROBE = (
    'probe ssh-config ssh-user probe-address kube-context kube-namespace '
    'libvirt-uri'
)
OPTIONS = {
    'flavor fit': (
        f'{HOSTS} {POOLS} {PROBE} long by image boot-from-volume need '
        'explain server '
        'accept-unchecked scheduler-config project server-group host hint '
        'operation what-if'
    ),
    'hypervisor accel list': f'{HOSTS} {PROBE} long accelerator check',
    'hypervisor accel show': f'{HOSTS} {PROBE} long check',
    'hypervisor audit': (
        f'{HOSTS} {POOLS} {PROBE} long rule ignore fail-on show-passed '
        'scheduler-config'
    ),
    'hypervisor capacity': f'{HOSTS} {POOLS} {PROBE} long by resource-class '
    'what-if scheduler-config',
    'hypervisor cpu baseline': f'{HOSTS} {PROBE} long',
    'hypervisor cpu list': f'{HOSTS} long',
    'hypervisor drain plan': (
        f'{HOSTS} {POOLS} {PROBE} long check accept-unchecked scheduler-config'
        ' what-if'
    ),
    'hypervisor drain waves': (
        f'{HOSTS} {POOLS} {PROBE} long check accept-unchecked scheduler-config'
        ' what-if max-hosts moves'
    ),
    'hypervisor facts diff': f'{POOLS} long host availability-zone aggregate',
    'hypervisor facts save': f'{COMMON} {PROBE} file console-log cpu-models '
    'scheduler-config',
    'hypervisor headroom': f'{HOSTS} {POOLS} long by check accept-unchecked '
    'scheduler-config what-if',
    'hypervisor forecast': f'{HOSTS} {POOLS} long by resource-class days '
    'history what-if scheduler-config',
    'hypervisor overview': f'{HOSTS} {POOLS} {PROBE} long fail-on ignore '
    'scheduler-config',
    'hypervisor metrics': f'{HOSTS} {POOLS} {PROBE} file ignore '
    'scheduler-config history',
    'hypervisor report': f'{HOSTS} {POOLS} {PROBE} file ignore '
    'scheduler-config history',
    'server domain-type': (
        f'{HOSTS} {PROBE} long host project all-projects emulated console-log '
        'check accept-inferred'
    ),
}

# A column holds text unless its JSON type follows. Any value can be null.
STORAGE = 'Pool, Pool Certainty, Writable:int'
SUMS = (
    'Resource Class, Hosts:int, Excluded:int, Capacity:int, '
    'Used:int, Free:int, Used Percent:float, Note'
)
FITS = (
    'Flavor, Fits:int, Hosts:int, Limited By, Not Checked:list, Emulated:int'
)
COLUMNS = {
    'hypervisor accel show compute-02': (
        'id, hypervisor_hostname, service_host, state, status, '
        'hypervisor_type, hypervisor_version, architecture, host_cpu, '
        'virt_type, kvm_usable:bool, accelerator, certainty, evidence:list, '
        'next_steps:list, cpu_virtualization, kvm_module, dev_kvm, '
        'kernel_version, cpu_mode, cpu_models:list, nesting_enabled:bool, '
        'host_is_vm:bool, emulated_guests:int'
    ),
    'hypervisor accel list': (
        'Hypervisor Hostname, State, Status, Accelerator, Certainty, '
        'Emulated Guests:int'
    ),
    'hypervisor accel list --long': (
        'ID, Host, Zone, Hypervisor Type, Hypervisor Version, Architecture, '
        'Virt Type, KVM Usable:bool'
    ),
    'server domain-type': (
        'ID, Name, Host, Status, Domain Type, Certainty, Cause'
    ),
    'server domain-type --long': (
        'Domain Name, Architecture, After Hard Reboot, Evidence:list,'
        ' Next Step'
    ),
    'hypervisor capacity': (
        'Hypervisor Hostname, Resource Class, Total:int, Reserved:int, '
        'Ratio:float, Capacity:int, Used:int, Free:int, Used Percent:float, '
        'Note'
    ),
    'hypervisor capacity --long': f'ID, Host, State, Status, {STORAGE}',
    'hypervisor capacity --by total --long': STORAGE,
    'hypervisor capacity --by total': SUMS,
    'hypervisor capacity --by zone': f'Zone, {SUMS}',
    'hypervisor capacity --by aggregate': f'Aggregate, {SUMS}',
    'flavor fit': FITS,
    'flavor fit --long': 'Note',
    'flavor fit --by zone': f'Zone, {FITS}',
    'flavor fit --by aggregate': f'Aggregate, {FITS}',
    'flavor fit --by host': f'Hypervisor Hostname, {FITS}',
    'flavor fit --explain': 'Flavor, Step, Hosts Left:int, Reason',
    'flavor fit --explain --long': 'Filter, Certainty',
    'hypervisor drain plan node-1': (
        'ID, Name, Flavor, Source, Target, CPU, Blocker, Not Checked:list'
    ),
    'hypervisor drain plan node-1 --long': (
        'Status, Method, CPU Reason, Command'
    ),
    'hypervisor drain waves node-1': (
        'Wave:int, Host, Zone, Guests:int, Blocker'
    ),
    'hypervisor drain waves node-1 --long': (
        'Projects:list, Lower Bound:int, Not Checked:list'
    ),
    'hypervisor drain waves node-1 --moves': (
        'Wave:int, ID, Name, Source, Target, CPU'
    ),
    'hypervisor drain waves node-1 --moves --long': ('Project, Command'),
    'hypervisor overview --fail-on never': 'Topic, Severity, Summary, Details',
    'hypervisor capacity --by project': (
        'Project, Resource Class, Servers:int, Used:int, Share '
        'Percent:float, Idle:int'
    ),
    'hypervisor capacity --by project --long': 'Project ID',
    'hypervisor forecast': (
        'Zone, Resource Class, Used Percent:float, Growth Per Day:float, '
        'Days Left:int, Earliest:int, Latest:int, Note'
    ),
    'hypervisor headroom': (
        'Zone, Hosts:int, Survives:bool, Worst Host, Stranded:int, '
        'Limited By, Not Checked:list'
    ),
    'hypervisor headroom --long': 'Excluded:int, Critical Hosts:list, Note',
    'hypervisor headroom --by aggregate': 'Aggregate',
    'hypervisor cpu list': (
        'Group, Architecture, Vendor, Model, Hosts:int, Can Move To:list'
    ),
    'hypervisor cpu list --long': 'Missing Flags:dict, Members:list',
    'hypervisor audit --fail-on never': (
        'Severity, Rule, Hypervisor Hostname, Object, Finding, Remedy'
    ),
    'hypervisor audit --fail-on never --long': 'Host',
}
# The demo facts cannot answer this one.
BASELINE = (
    'Architecture, Vendor, Virt Type, Hosts:int, Config:list, '
    'Lost Flags:dict, Model, Spare Flags:list, Note'
)

RULE_IDS = """
    emulated-host kvm-broken driver host-down over-capacity leaked-allocation
    misplaced-allocation missing-allocation stuck-migration orphan-provider
    missing-provider mixed-cpus cpu-virtualization kvm-module dev-kvm
    host-validate virt-type stale-guest nesting nested-migration iommu
    vhost-net huge-pages cpu-sets cpu-mode foreign-architecture tb-cache
    disk-backend image-format libvirt compute-log restart-pending
    aggregate-sync allocation-size pool-nearly-full mixed-storage
    no-headroom all-reserved
    stuck-server broken-affinity unmapped-host ghost-domain config-drift
    pins-overlap
"""

METRIC_NAMES = """
    run_complete facts_timestamp_seconds cloud_info findings flavor_fits
    host_info host_up host_enabled host_emulated_guests host_findings
    host_memory_capacity_bytes host_memory_used_bytes host_memory_free_bytes
    host_disk_capacity_bytes host_disk_used_bytes host_disk_free_bytes
    host_disk_writable_bytes zone_disk_writable_bytes
    host_resource_capacity host_resource_used host_resource_free
    zone_memory_capacity_bytes zone_memory_used_bytes zone_memory_free_bytes
    zone_disk_capacity_bytes zone_disk_used_bytes zone_disk_free_bytes
    zone_resource_capacity zone_resource_used zone_resource_free
    zone_flavor_fits zone_survives_host_loss zone_stranded_guests
    zone_until_full_seconds
"""


@pytest.mark.parametrize('command', OPTIONS)
def test_options(command):
    (entry_point,) = importlib.metadata.entry_points(
        group='openstack.compute.v2', name=command.replace(' ', '_')
    )
    parser = entry_point.load()(None, None).get_parser(command)
    offered = {name for a in parser._actions for name in a.option_strings}
    assert {f'--{name}' for name in OPTIONS[command].split()} <= offered


@pytest.mark.parametrize('line', COLUMNS)
def test_columns_and_their_types(openstack, line):
    result = openstack(line, '--facts', 'demo')
    assert_columns(result, COLUMNS[line])


def test_the_columns_of_the_baseline(site):
    offer(site.add('a'), 'Newest', FEATURES)
    assert_columns(site.run('hypervisor cpu baseline --long'), BASELINE)


def test_the_columns_of_the_diff(openstack):
    result = openstack('hypervisor facts diff', FIRST_RELEASE, 'demo')

    assert_columns(result, 'Kind, Object, Change, Field')
    assert list(result.json[0])[4:] == ['Before', 'After']


def assert_columns(result, columns):
    rows = result.json if isinstance(result.json, list) else [result.json]
    assert (result.code, bool(rows)) == (0, True), result.err
    for column in columns.split(', '):
        name, _, kind = column.partition(':')
        kinds = {type(row[name]).__name__ for row in rows}
        assert kinds <= {kind or 'str', 'NoneType'}, name


def test_rule_ids():
    assert {rule.id for rule in RULES} == set(RULE_IDS.split())


def test_metric_names():
    assert set(METRICS) == set(METRIC_NAMES.split())
