"""The names that scripts depend on. Add to these lists, and never remove."""

import importlib.metadata
import re

import pytest
from cliff import lister, show

from osc_virtcheck.audit.catalog import RULES
from osc_virtcheck.report.metrics import METRICS
from tests.unit.audit.conftest import fleet, site
from tests.unit.maintenance.test_cpus import FEATURES, offer
from tests.unit.test_diff import FIRST_RELEASE

__all__ = ['fleet', 'site']

COMMANDS = {
    entry.name.replace('_', ' '): entry
    for entry in importlib.metadata.distribution('osc-virtcheck').entry_points
}

SOURCE = 'facts max-age no-cache timeout parallel'
HOSTS = 'availability-zone aggregate'
POOLS = 'shared-disk shared-disk-all no-shared-disk local-disk'
PROBE = (
    'probe ssh-config ssh-user probe-address kube-context kube-namespace '
    'libvirt-uri'
)
COMMON = f'{SOURCE} {HOSTS} {PROBE}'
AUDIT = f'{COMMON} {POOLS} scheduler-config ignore'
PLANNING = f'{COMMON} {POOLS} scheduler-config what-if cross-zone long'
RUN = (
    f'no-cache timeout parallel {HOSTS} {PROBE} {POOLS} scheduler-config '
    'cross-zone long yes max-moves move-timeout reason accept-unchecked'
)
WAVES = 'max-hosts max-per-zone fixed-kernel fixed-qemu booted-after'
OPTIONS = {
    'flavor fit': (
        f'{PLANNING} by image boot-from-volume need explain server '
        'accept-unchecked project server-group host hint operation'
    ),
    'hypervisor accel list': f'{COMMON} long accelerator check out-of-service',
    'hypervisor accel show': f'{COMMON} long check',
    'hypervisor audit': f'{AUDIT} long rule fail-on show-passed',
    'hypervisor capacity': f'{PLANNING} by resource-class',
    'hypervisor cpu baseline': f'{COMMON} long',
    'hypervisor cpu list': f'{SOURCE} {HOSTS} long',
    'hypervisor drain plan': f'{PLANNING} check accept-unchecked check-empty',
    'hypervisor drain run': RUN,
    'hypervisor patch run': f'{RUN} {WAVES} exec host-timeout',
    'hypervisor drain waves': (
        f'{PLANNING} {WAVES} check accept-unchecked moves'
    ),
    'hypervisor facts diff': f'{HOSTS} {POOLS} long host',
    'hypervisor facts save': (
        f'{SOURCE} {PROBE} file console-log cpu-models scheduler-config '
        'refresh redact'
    ),
    'hypervisor forecast': f'{PLANNING} by resource-class days history',
    'hypervisor headroom': f'{PLANNING} by check accept-unchecked',
    'hypervisor metrics': f'{AUDIT} file history',
    'hypervisor overview': f'{AUDIT} long fail-on',
    'hypervisor patch list': (
        f'{COMMON} long by check fixed-kernel fixed-qemu booted-after'
    ),
    'hypervisor report': f'{AUDIT} file history',
    'server domain-type': (
        f'{COMMON} long host project all-projects emulated console-log check '
        'accept-inferred'
    ),
}
CHOICES = {
    'flavor fit --by': 'total zone aggregate host',
    'flavor fit --operation': 'boot resize live-migrate cold-migrate evacuate',
    'hypervisor accel list --accelerator': (
        'kvm tcg broken bare-metal other unknown'
    ),
    'hypervisor accel show --probe': 'ssh kubectl libvirt local',
    'hypervisor audit --fail-on': 'fail warn never',
    'hypervisor audit --probe': 'ssh kubectl libvirt local',
    'hypervisor audit --probe-address': 'hostname service-host ip',
    'hypervisor capacity --by': 'host zone aggregate total project',
    'hypervisor forecast --by': 'zone aggregate total',
    'hypervisor headroom --by': 'zone aggregate total',
    'hypervisor patch list --by': 'host server',
}

# In order, since scripts read -f value by position. --long adds the columns
# after the bar. A column holds text unless its JSON type follows, and any
# value can be null.
STORAGE = 'Pool, Pool Certainty, Writable:int'
SUMS = (
    'Resource Class, Hosts:int, Excluded:int, Capacity:int, Used:int, '
    f'Free:int, Used Percent:float, Note | {STORAGE}'
)
FITS = 'Fits:int, Hosts:int, Limited By, Not Checked:list, Emulated:int | Note'
STEPS = 'Step, Hosts Left:int, Reason | Filter, Certainty'
TRENDS = (
    'Resource Class, Used Percent:float, Growth Per Day:float, Days Left:int, '
    'Earliest:int, Latest:int, Note'
)
HEADROOM = (
    'Hosts:int, Survives:bool, Worst Host, Stranded:int, Limited By, '
    'Not Checked:list | Excluded:int, Critical Hosts:list, Note'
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
        'Emulated Guests:int | ID, Host, Zone, Hypervisor Type, '
        'Hypervisor Version, Architecture, Virt Type, KVM Usable:bool'
    ),
    'server domain-type': (
        'ID, Name, Host, Status, Domain Type, Certainty, Cause | Domain Name, '
        'Architecture, After Hard Reboot, Evidence:list, Next Step'
    ),
    'hypervisor capacity': (
        'Hypervisor Hostname, Resource Class, Total:int, Reserved:int, '
        'Ratio:float, Capacity:int, Used:int, Free:int, Used Percent:float, '
        f'Note | ID, Host, State, Status, {STORAGE}'
    ),
    'hypervisor capacity --by total': SUMS,
    'hypervisor capacity --by zone': f'Zone, {SUMS}',
    'hypervisor capacity --by aggregate': f'Aggregate, {SUMS}',
    'hypervisor capacity --by project': (
        'Project, Resource Class, Servers:int, Used:int, Share Percent:float, '
        'Idle:int | Project ID'
    ),
    'flavor fit': f'Flavor, {FITS}',
    'flavor fit --by zone': f'Flavor, Zone, {FITS}',
    'flavor fit --by aggregate': f'Flavor, Aggregate, {FITS}',
    'flavor fit --by host': f'Flavor, Hypervisor Hostname, {FITS}',
    'flavor fit --explain': f'Flavor, {STEPS}',
    'flavor fit --explain --by zone': f'Flavor, Zone, {STEPS}',
    'hypervisor drain plan node-1': (
        'ID, Name, Flavor, Source, Target, CPU, Blocker, Not Checked:list | '
        'Status, Method, CPU Reason, Command'
    ),
    'hypervisor drain waves node-1': (
        'Wave:int, Host, Zone, Guests:int, Blocker | Projects:list, '
        'Lower Bound:int, Not Checked:list'
    ),
    'hypervisor drain waves node-1 --moves': (
        'Wave:int, ID, Name, Source, Target, CPU | Project, Command'
    ),
    'hypervisor patch list --booted-after 2026-03-01': (
        'Hypervisor Hostname, Needs, Certainty, Kernel, QEMU, Guests:int, '
        'Nested Guests:int | Host, Zone, Booted, Installed Kernel, '
        'Old Guests:int, Evidence'
    ),
    'hypervisor patch list --by server': (
        'ID, Name, Host, Needs, Certainty, Nested:bool | Project, Evidence'
    ),
    'hypervisor overview --fail-on never': 'Topic, Severity, Summary, Details',
    'hypervisor forecast': f'Zone, {TRENDS}',
    'hypervisor forecast --by aggregate': f'Aggregate, {TRENDS}',
    'hypervisor forecast --by total': TRENDS,
    'hypervisor headroom': f'Zone, {HEADROOM}',
    'hypervisor headroom --by aggregate': f'Aggregate, {HEADROOM}',
    'hypervisor headroom --by total': HEADROOM,
    'hypervisor cpu list': (
        'Group, Architecture, Vendor, Model, Hosts:int, Can Move To:list | '
        'Missing Flags:dict, Members:list'
    ),
    'hypervisor audit --fail-on never': (
        'Severity, Rule, Hypervisor Hostname, Object, Finding, Remedy | Host'
    ),
}
# The demo facts cannot answer this one.
BASELINE = (
    'Architecture, Vendor, Virt Type, Hosts:int, Config:list, '
    'Lost Flags:dict | Model, Spare Flags:list, Note'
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
    host_needs_reboot host_old_guests host_nested_guests
    host_boot_timestamp_seconds
    host_memory_capacity_bytes host_memory_used_bytes host_memory_free_bytes
    host_disk_capacity_bytes host_disk_used_bytes host_disk_free_bytes
    host_disk_writable_bytes zone_disk_writable_bytes pool_writable_bytes
    host_resource_capacity host_resource_used host_resource_free
    zone_memory_capacity_bytes zone_memory_used_bytes zone_memory_free_bytes
    zone_disk_capacity_bytes zone_disk_used_bytes zone_disk_free_bytes
    zone_resource_capacity zone_resource_used zone_resource_free
    zone_flavor_fits zone_survives_host_loss zone_stranded_guests
    zone_until_full_seconds
"""


def parser_of(command):
    return COMMANDS[command].load()(None, None).get_parser(command)


def documented_options(parser):
    """Return those in --help, of which the manual's reference is made."""
    return set(re.findall(r'(?<![\w-])--([\w-]+)', parser.format_usage()))


@pytest.fixture(scope='module')
def formatter_options():
    """These are cliff's, and differ between its releases."""
    bare = (
        type('Bare', (kind,), {'take_action': None})(None, None)
        for kind in (lister.Lister, show.ShowOne)
    )
    return {o for b in bare for o in documented_options(b.get_parser('bare'))}


def test_commands():
    assert COMMANDS.keys() == OPTIONS.keys()


@pytest.mark.parametrize('command', OPTIONS)
def test_options(command, formatter_options):
    own = documented_options(parser_of(command)) - formatter_options
    assert own == set(OPTIONS[command].split())


@pytest.mark.parametrize('line', CHOICES)
def test_choices(line):
    command, option = line.rsplit(maxsplit=1)
    for choice in CHOICES[line].split():
        parser_of(command).parse_args([option, choice])


@pytest.mark.parametrize('long', ['', '--long'])
@pytest.mark.parametrize('line', COLUMNS)
def test_columns_with_their_order_and_types(openstack, line, long):
    result = openstack(f'{line} {long} --facts demo')
    assert_columns(result, COLUMNS[line], long)


@pytest.mark.parametrize('long', ['', '--long'])
def test_the_columns_of_the_baseline(site, long):
    offer(site.add('a'), 'Newest', FEATURES)
    assert_columns(site.run(f'hypervisor cpu baseline {long}'), BASELINE, long)


@pytest.mark.parametrize('long', ['', '--long'])
def test_the_columns_of_the_diff(openstack, long):
    result = openstack(f'hypervisor facts diff {long}', FIRST_RELEASE, 'demo')
    columns = 'Kind, Object, Change, Field, Before:any, After:any'
    assert_columns(result, columns, long)


def assert_columns(result, columns, long):
    rows = result.json if isinstance(result.json, list) else [result.json]
    assert (result.code, bool(rows)) == (0, True), result.err
    shown = columns.replace(' |', ',') if long else columns.split(' |')[0]
    kinds = dict(column.partition(':')[::2] for column in shown.split(', '))
    assert list(rows[0]) == list(kinds)
    for name, kind in kinds.items():
        found = {type(row[name]).__name__ for row in rows}
        assert kind == 'any' or found <= {kind or 'str', 'NoneType'}, name


def test_rule_ids():
    assert {rule.id for rule in RULES} == set(RULE_IDS.split())


def test_metric_names():
    assert set(METRICS) == set(METRIC_NAMES.split())
