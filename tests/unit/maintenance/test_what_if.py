import pytest

from tests.result import pick
from tests.unit.fake_cloud import stock

CPUS = 'hypervisor capacity --resource-class VCPU'


@pytest.fixture
def ask(rack, cloud, openstack, saved):
    """Hosts of 8 VCPU with 4, 2 and 0 used. A file has to answer alike."""
    for name in 'abc':
        rack.host(name)
    rack.guest('four', 'a', 4)
    rack.guest('two', 'b', 2)
    cloud.add_aggregate('rack', 'ab')
    for vcpus in (1, 3, 4):
        cloud.add_flavor(f'f:{vcpus}', vcpus=vcpus, ram=512, disk=1)

    def run(line, *changes):
        words = [f'--what-if={change}' for change in changes]
        live = openstack(line, *words)
        stored = openstack(line, *words, '--facts', saved())
        assert (live.code, live.out) == (stored.code, stored.out)
        return live

    return run


def figures(result):
    return {
        row['Hypervisor Hostname'].removesuffix('.test'): pick(
            row, 'Capacity', 'Used'
        )
        for row in result.json
    }


def test_a_removed_host(ask):
    result = ask(CPUS, 'remove-host=a')
    assert figures(result) == {'b': (8, 2), 'c': (8, 4)}
    assert (result.code, result.lines) == (
        0,
        ['What if: a.test removed, and 1 guest moved'],
    )


def test_a_removed_aggregate(ask):
    assert figures(ask(CPUS, 'remove-aggregate=rack')) == {'c': (8, 6)}


def test_added_hosts_are_empty_and_in_the_aggregates(ask):
    result = ask(f'{CPUS} --aggregate rack', 'add-hosts=a:1', 'add-hosts=a:1')
    assert figures(result) == {
        'a': (8, 4),
        'a-copy-1': (8, 0),
        'a-copy-2': (8, 0),
        'b': (8, 2),
    }


def test_a_ratio_is_for_the_selected_hosts(ask):
    result = ask(f'{CPUS} --aggregate rack --by total', 'ratio=vcpu:1.5')
    assert pick(result.json[0], 'Capacity', 'Used') == (24, 6)
    assert result.lines == ['What if: VCPU ratio 1.5 on 2 hosts']


def test_boots_are_packed_together(ask):
    """Only 4, 3 + 3 and 4 + 4 fill the free 4, 6 and 8."""
    result = ask(CPUS, 'boot=f:3:2', 'boot=f:4:3')
    assert (figures(result), result.code) == (dict.fromkeys('abc', (8, 8)), 0)


def test_guests_with_no_room(ask):
    result = ask(f'{CPUS} --by total', 'boot=f:4:6')
    assert (result.column('Used'), result.code) == ([22], 3)
    assert (
        'No room for 2 guests (f:4: VCPU); the rows leave them out'
        in result.lines
    )


def test_no_proof_after_guests_were_placed(ask):
    result = ask(CPUS, 'remove-host=b', 'boot=f:4:3')
    assert result.code == 4
    assert 'No room found' in result.err


def test_the_order_counts(ask):
    gone = 'remove-aggregate=rack', 'remove-host=c'
    assert ask(CPUS, *gone).code == 3
    result = ask(CPUS, 'add-hosts=c:1', *gone)
    assert (figures(result), result.code) == ({'c-copy-1': (8, 6)}, 0)


def test_a_booted_guest_moves_when_its_host_goes(ask):
    result = ask(f'{CPUS} --by total', 'boot=f:1:3', 'remove-host=c')
    assert (result.column('Used'), result.code) == ([9], 0)


def test_every_question_sees_it(ask):
    assert ask('flavor fit f:4', 'add-hosts=a:2').column('Fits') == [8]
    assert ask('hypervisor headroom', 'boot=f:4:4').column('Survives') == [
        False
    ]
    plan = ask('hypervisor drain plan c', 'remove-host=a')
    assert [pick(row, 'Name', 'Target') for row in plan.json] == [
        ('four', 'b')
    ]
    waves = ask('hypervisor drain waves', 'remove-host=c')
    assert waves.column('Wave') == [1, 2]


def test_a_sharing_provider_keeps_a_moved_disk(cloud, openstack):
    resources = {'VCPU': stock(8), 'MEMORY_MB': stock(8192)}
    ids = [cloud.add_host(name, resources=resources) for name in 'ab']
    pool = cloud.add_provider(
        'ceph', {'DISK_GB': stock(100)}, ['MISC_SHARES_VIA_AGGREGATE']
    )
    for key in (*ids, pool):
        cloud.providers[key]['aggregates'] = ['storage']
    for _ in range(3):
        key = cloud.add_server('vm', 'a')
        cloud.servers[-1]['flavor'].update(vcpus=1, ram=512, disk=30)
        cloud.allocate(key, ids[0], VCPU=1, MEMORY_MB=512)
        cloud.allocate(key, pool, DISK_GB=30)
    line = 'hypervisor capacity --by total --resource-class DISK_GB'

    # Placement wants room for a second copy, but for one guest at a time.
    assert openstack(line, '--what-if=remove-host=a').code == 3
    cloud.providers[pool]['resources']['DISK_GB'] = stock(120, 90)
    result = openstack(line, '--what-if=remove-host=a')
    assert (result.column('Used'), result.code) == ([90], 0)


def test_an_unchecked_boot_is_no_pass(ask, cloud):
    cloud.add_flavor('pages', specs={'hw:mem_page_size': '2MB'})
    assert ask(CPUS, 'boot=pages:1').code == 0
    result = ask('flavor fit f:1 --need 1', 'boot=pages:1')
    assert (result.code, 'huge pages' in result.err) == (4, True)


@pytest.mark.parametrize(
    'change',
    [
        '',
        'remove-host',
        'remove=a',
        'boot=f',
        'boot=f:0',
        'boot=f:9999999',
        'add-hosts=:1',
        'ratio=VCPU:nan',
        'ratio=VCPU:-1',
    ],
)
def test_a_change_that_cannot_be_read(openstack, change):
    result = openstack(CPUS, f'--what-if={change}')
    assert (result.code, result.out) == (2, '')
    assert 'add-hosts=<hypervisor>:<count>' in result.err


@pytest.mark.parametrize(
    'change',
    [
        'remove-host=x',
        'remove-aggregate=x',
        'add-hosts=x:1',
        'boot=x:1',
        'ratio=x:2',
    ],
)
def test_a_name_that_means_nothing(ask, change):
    assert "'x'" in ask(CPUS, change).error().lower()


def test_guests_that_leave_their_zone(ask, cloud):
    cloud.add_aggregate('east', 'c', availability_zone='east')
    result = ask('hypervisor headroom --cross-zone', 'remove-aggregate=rack')
    assert '2 guests moved (2 to another zone)' in result.err
    result = ask('hypervisor headroom', 'remove-aggregate=rack')
    assert 'and 0 guests moved' in result.err
