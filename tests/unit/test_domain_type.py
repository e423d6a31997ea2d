import pytest
import requests

from osc_virtcheck.collect.nova import console
from tests import samples
from tests.result import pick
from tests.unit.fake_cloud import BROKEN_TRAITS, KVM_TRAITS, TCG_TRAITS

VERDICT = ('Domain Type', 'Certainty', 'Cause', 'After Hard Reboot')
KVM = ('kvm', 'inferred', None, 'kvm')
CONFIGURED = ('qemu', 'inferred', 'host-configured', 'qemu')
FOREIGN = ('qemu', 'inferred', 'foreign-architecture', 'qemu')
UNKNOWN = (None, 'unknown', None, None)
ON_BROKEN = (None, 'unknown', None, 'fails')

KVM_BOOT = 'Linux version 6.1\nBooting paravirtualized kernel on KVM\n'
TCG_BOOT = (
    'Linux version 6.1\nBooting paravirtualized kernel on bare hardware\n'
)


@pytest.fixture
def verdict(openstack):
    def ask(options='', code=0):
        result = openstack(f'server domain-type --long {options}')
        assert result.code == code, result.err
        (row,) = result.json
        assert row['Evidence']
        return pick(row, *VERDICT)

    return ask


@pytest.mark.parametrize('newest', ['2.96', '2.103'], ids=['glance', 'nova'])
@pytest.mark.parametrize(
    ('traits', 'properties', 'expected'),
    [
        (KVM_TRAITS, {}, KVM),
        (KVM_TRAITS, {'hw_architecture': 'AMD64'}, KVM),
        (KVM_TRAITS, {'hw_architecture': 'i386'}, FOREIGN),
        (KVM_TRAITS, {'architecture': 'aarch64'}, FOREIGN),
        (
            KVM_TRAITS,
            {'architecture': 'i686', 'hw_architecture': 'x86_64'},
            KVM,
        ),
        (
            KVM_TRAITS,
            {
                'hw_architecture': 'x86_64',
                'hw_emulation_architecture': 's390x',
            },
            FOREIGN,
        ),
        (TCG_TRAITS, {}, CONFIGURED),
        (TCG_TRAITS, {'hw_architecture': 'i686'}, FOREIGN),
        (BROKEN_TRAITS, {}, ON_BROKEN),
        (BROKEN_TRAITS, {'hw_architecture': 'i686'}, FOREIGN),
        ((), {}, UNKNOWN),
    ],
)
def test_host_and_image_decide(
    cloud, verdict, newest, traits, properties, expected
):
    cloud.versions = ('2.1', newest)
    cloud.add_host('cmp', traits)
    cloud.add_server('vm', 'cmp', image=cloud.add_image(**properties))
    assert verdict() == expected


def test_boot_time_properties_win_over_an_edited_image(cloud, verdict):
    cloud.add_host('cmp')
    image = cloud.add_image()
    cloud.add_server('vm', 'cmp', image=image)
    cloud.images[image]['hw_architecture'] = 'aarch64'
    assert verdict() == KVM
    assert not cloud.requests('glance')


def test_a_deleted_image_is_unknown_but_no_failed_read(cloud, verdict):
    cloud.versions = ('2.1', '2.96')
    cloud.add_host('cmp')
    cloud.add_server('vm', 'cmp')
    cloud.images.clear()
    assert verdict() == UNKNOWN


def test_glance_is_asked_once_for_each_image(cloud, openstack):
    cloud.versions = ('2.1', '2.96')
    cloud.add_host('cmp')
    image = cloud.add_image()
    for number in range(5):
        cloud.add_server(f'vm{number}', 'cmp', image=image)
    assert openstack('server domain-type').column('Domain Type') == ['kvm'] * 5
    assert len(cloud.requests('/v2/images')) == 1


@pytest.mark.parametrize(
    ('newest', 'more_traits', 'expected'),
    [
        ('2.88', (), KVM),
        ('2.90', (), UNKNOWN),
        ('2.93', (), FOREIGN),
        ('2.88', ('HW_ARCH_X86_64',), FOREIGN),
    ],
)
def test_nova_emulates_i686_only_since_yoga(
    cloud, verdict, newest, more_traits, expected
):
    cloud.versions = ('2.1', newest)
    cloud.add_host('cmp', (*KVM_TRAITS, *more_traits))
    cloud.add_server(
        'vm', 'cmp', image=cloud.add_image(hw_architecture='i686')
    )
    assert verdict() == expected


@pytest.mark.parametrize(
    ('more_traits', 'expected'), [((), UNKNOWN), (('HW_ARCH_AARCH64',), KVM)]
)
def test_host_architecture_without_cpu_info(
    cloud, verdict, more_traits, expected
):
    cloud.versions = ('2.88', '2.103')
    cloud.add_host('cmp', (*KVM_TRAITS, *more_traits))
    cloud.add_server(
        'vm', 'cmp', image=cloud.add_image(hw_architecture='aarch64')
    )
    assert verdict() == expected


@pytest.mark.parametrize(
    ('architectures', 'expected'),
    [
        ([None], KVM),
        (['aarch64'], FOREIGN),
        (['aarch64', 'x86_64'], KVM),
        ([None, 'aarch64'], FOREIGN),
    ],
)
def test_the_root_volume_decides(cloud, verdict, architectures, expected):
    cloud.add_host('cmp')
    volumes = [
        cloud.add_volume(hw_architecture=name) if name else cloud.add_volume()
        for name in architectures
    ]
    cloud.add_server('vm', 'cmp', volumes=volumes)
    assert verdict() == expected


def test_without_cinder_a_volume_backed_server_is_unknown(cloud, verdict):
    cloud.catalog.remove('block-storage')
    cloud.add_host('cmp')
    cloud.add_server('vm', 'cmp', volumes=[cloud.add_volume()])
    assert verdict(code=4) == UNKNOWN


@pytest.mark.parametrize(
    ('traits', 'status', 'plain', 'accepting'),
    [
        (KVM_TRAITS, 'ACTIVE', 4, 0),
        (TCG_TRAITS, 'ACTIVE', 3, 3),
        (TCG_TRAITS, 'SHUTOFF', 3, 3),
        (BROKEN_TRAITS, 'ACTIVE', 4, 4),
    ],
)
def test_check(cloud, openstack, traits, status, plain, accepting):
    cloud.add_host('cmp', traits)
    cloud.add_server('vm', 'cmp', status)
    assert openstack('server domain-type --check').code == plain
    assert (
        openstack('server domain-type --check --accept-inferred').code
        == accepting
    )


def test_guests_that_may_be_stale_are_only_inferred(cloud, openstack):
    cloud.add_host('cmp')
    for name in 'abc':
        cloud.add_server(name, 'cmp')
    result = openstack('server domain-type --check --long')
    assert result.column('Certainty') == ['inferred'] * 3
    assert result.code == 4
    assert '--accept-inferred' in result.err
    assert 'reboot --hard' not in result.out


@pytest.mark.parametrize(
    ('status', 'certainty', 'code'),
    [
        ('SHELVED_OFFLOADED', 'inferred', 0),
        ('ERROR', 'inferred', 0),
        ('BUILD', 'unknown', 4),
    ],
)
def test_a_server_on_no_host(cloud, verdict, status, certainty, code):
    cloud.add_server('vm', None, status)
    assert verdict('--check', code) == (None, certainty, None, None)


@pytest.mark.parametrize(
    ('kind', 'domain_type'), [('LXC', 'lxc'), ('ironic', None)]
)
def test_other_hypervisors(cloud, verdict, kind, domain_type):
    cloud.add_host('cmp', hypervisor_type=kind)
    cloud.add_server('vm', 'cmp')
    assert verdict('--check') == (domain_type, 'inferred', None, None)


def test_emulated_keeps_qemu_and_null(cloud, openstack):
    for name, traits in (
        ('a', KVM_TRAITS),
        ('b', TCG_TRAITS),
        ('c', BROKEN_TRAITS),
    ):
        cloud.add_host(name, traits)
        cloud.add_server(name, name)
    assert openstack('server domain-type --emulated').column('Name') == [
        'b',
        'c',
    ]


def test_a_server_on_a_host_that_nova_does_not_list(cloud, openstack):
    cloud.add_host('cmp')
    cloud.add_server('fine', 'cmp')
    cloud.add_server('lost', 'gone')
    result = openstack('server domain-type --all-projects')
    assert (result.column('Domain Type'), result.code) == (['kvm', None], 4)
    assert result.lines == ['lost: Nova lists no hypervisor for the host gone']


def test_a_server_from_before_its_hypervisor_was_renamed(cloud, openstack):
    cloud.add_host('cmp', hypervisor_hostname='cmp.example.org')
    cloud.add_server('vm', 'cmp')
    result = openstack('server domain-type --host cmp --check')
    assert (result.column('Name'), result.code) == (['vm'], 4)


@pytest.mark.parametrize('from_file', [False, True])
def test_an_unread_server_is_not_said_to_be_absent(
    cloud, openstack, saved, from_file
):
    cloud.add_host('cmp')
    server_id = cloud.add_server('vm', 'cmp', flavor=None)
    source = ['--facts', saved(code=4)] if from_file else []
    for name in ('vm', server_id):
        result = openstack('server domain-type', name, *source)
        assert result.code == 1
        assert "vm: Nova's record cannot be read" in result.lines[-1]


@pytest.mark.parametrize(
    ('options', 'statuses'),
    [('', {'ACTIVE', 'UNKNOWN'}), ('--all-projects', {'ACTIVE'})],
)
def test_a_down_cell_is_never_silent(cloud, openstack, options, statuses):
    for name in ('near', 'far'):
        cloud.add_host(name)
        cloud.add_server(name, name)
    cloud.down_cell_hosts.add('far')
    result = openstack(f'server domain-type {options}')
    assert (set(result.column('Status')), result.code) == (statuses, 4)
    assert 'cell is down' in result.err


@pytest.mark.parametrize(
    'command', ['server domain-type', 'flavor fit --server']
)
def test_a_name_that_is_not_found_may_be_in_a_down_cell(
    cloud, openstack, command
):
    # Nova's search for the first name also finds the second.
    for name, host in (('vm 1', 'far'), ('vm-1', 'near')):
        cloud.add_host(host)
        cloud.add_server(name, host)
    cloud.down_cell_hosts.add('far')
    result = openstack(command, 'vm 1')
    assert result.code == 1
    assert 'hides the servers and hypervisors of far' in result.lines[-1]


def test_a_down_cell_does_not_spoil_a_name_that_is_found(cloud, openstack):
    for name in ('near', 'far'):
        cloud.add_host(name)
        cloud.add_server(name, name)
    cloud.down_cell_hosts.add('far')
    result = openstack('server domain-type near')
    assert (result.column('Name'), result.code) == (['near'], 0)


@pytest.mark.parametrize(
    ('log', 'platform'),
    [
        (KVM_BOOT, 'kvm'),
        (TCG_BOOT, 'bare-hardware'),
        (TCG_BOOT + KVM_BOOT, 'kvm'),
        (KVM_BOOT + TCG_BOOT, 'bare-hardware'),
        (KVM_BOOT + 'Linux version 6.1\nlogin:', 'not-stated'),
        ('CPU0: QEMU Virtual CPU version 2.5+', 'not-stated'),
        ('', 'not-stated'),
    ],
)
def test_only_the_last_boot_counts(log, platform):
    assert console.parse(log).platform == platform


@pytest.mark.parametrize(
    'name', ['kvm-nova-guest-dmesg.log', 'kvm-qemu-virtual-cpu-serial.log']
)
@samples.both_kinds
def test_logs_of_kvm_guests(read, name):
    assert console.parse(read(f'console/{name}')).platform == 'kvm'


@pytest.mark.parametrize(
    ('traits', 'log', 'expected'),
    [
        (KVM_TRAITS, KVM_BOOT, KVM),
        (KVM_TRAITS, '', KVM),
        (KVM_TRAITS, TCG_BOOT, ('qemu', 'hinted', 'stale', 'kvm')),
        (BROKEN_TRAITS, TCG_BOOT, ('qemu', 'hinted', 'stale', 'fails')),
        (TCG_TRAITS, TCG_BOOT, CONFIGURED),
        (TCG_TRAITS, KVM_BOOT, (None, 'unknown', None, 'qemu')),
    ],
)
def test_console_against_the_apis(cloud, verdict, traits, log, expected):
    cloud.add_host('cmp', traits)
    cloud.consoles[cloud.add_server('vm', 'cmp')] = log
    assert verdict('--console-log') == expected


def test_a_hint_never_settles_a_check(cloud, openstack):
    cloud.add_host('cmp')
    cloud.consoles[cloud.add_server('vm', 'cmp')] = TCG_BOOT
    options = '--console-log --check --accept-inferred'
    assert openstack(f'server domain-type {options}').code == 4


def test_a_guest_from_which_kvm_is_hidden(cloud, verdict):
    cloud.add_host('cmp')
    image = cloud.add_image(img_hide_hypervisor_id='True')
    cloud.consoles[cloud.add_server('vm', 'cmp', image=image)] = TCG_BOOT
    assert verdict('--console-log') == KVM


def test_only_running_guests_on_live_hosts_are_asked(cloud, openstack):
    cloud.add_host('up')
    cloud.add_host('down', state='down')
    running = cloud.add_server('running', 'up')
    cloud.add_server('stopped', 'up', 'SHUTOFF')
    cloud.add_server('paused', 'up', 'PAUSED')
    cloud.add_server('stranded', 'down')
    openstack('server domain-type')
    assert not cloud.requests('/action')
    assert openstack('server domain-type --console-log').code == 0
    assert [r.path for r in cloud.requests('/action')] == [
        f'/v2.1/servers/{running}/action'
    ]
    assert not cloud.requests('diagnostics')


def test_a_host_that_hangs_is_asked_once(cloud, openstack):
    cloud.add_host('cmp')
    for name in 'abc':
        cloud.add_server(name, 'cmp')
    cloud.fail('/action', {'exc': requests.ReadTimeout})
    result = openstack('server domain-type --all-projects --console-log')
    assert (result.column('Certainty'), result.code) == (['inferred'] * 3, 4)
    assert len(cloud.requests('/action')) == len(result.lines) == 1


def test_a_tenant_has_only_the_console(cloud, openstack):
    cloud.is_admin = False
    cloud.add_host('cmp')
    cloud.consoles[cloud.add_server('vm', 'cmp')] = KVM_BOOT

    plain = openstack('server domain-type --project admin')
    assert (plain.column('Domain Type'), plain.code) == ([None], 4)
    (line,) = plain.lines
    assert '--console-log' in line

    hinted = openstack('server domain-type --console-log')
    assert pick(hinted.json[0], 'Domain Type', 'Certainty') == (
        'kvm',
        'hinted',
    )
    assert (hinted.code, hinted.err) == (0, '')


@pytest.mark.parametrize(
    ('options', 'is_said'),
    [
        ('', True),
        ('vm', False),
        ('--all-projects', False),
        ('--host a', False),
    ],
)
def test_an_admin_is_told_of_other_projects(
    cloud, openstack, options, is_said
):
    cloud.add_host('a')
    cloud.add_server('vm', 'a')
    result = openstack(f'server domain-type {options}')
    assert (result.code, '--all-projects' in result.err) == (0, is_said)


def test_bare_metal_is_not_listed_as_emulated(cloud, openstack):
    cloud.add_host('metal', hypervisor_type='ironic')
    cloud.add_server('vm', 'metal')
    assert len(openstack('server domain-type').json) == 1
    assert openstack('server domain-type --emulated').json == []
