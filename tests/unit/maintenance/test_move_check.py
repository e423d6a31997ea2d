"""What keeps a server from a host, as each command that moves one shows it."""

import pytest

from tests.result import pick
from tests.unit.fake_cloud import KVM_TRAITS, stock
from tests.unit.maintenance.racks import TPM_TRAITS

WITH_TPM = (*KVM_TRAITS, *TPM_TRAITS)
ALIAS = (
    '[pci]\nalias = {{"name": "gpu", "vendor_id": "10de", '
    '"product_id": "20b0"{}}}\n'
)


@pytest.fixture
def config(tmp_path):
    def write(text):
        (tmp_path / 'nova.conf').write_text(text)
        return f'--scheduler-config {tmp_path / "nova.conf"}'

    return write


@pytest.fixture
def plan(openstack):
    """Return the one row of a plan for the host a, and its exit code."""

    def run(words=''):
        result = openstack(f'hypervisor drain plan a --check --long {words}')
        [row] = result.json
        return row, result.code

    return run


@pytest.fixture
def pair(rack):
    rack.host('a', traits=WITH_TPM)
    rack.host('b', traits=WITH_TPM)


class TestStorage:
    """The figures are those of real hosts on Ceph 16 and on qcow2."""

    @pytest.fixture
    def hosts(self, rack):
        rack.host('a', disk=20, disk_available_least=18)
        rack.host('local', 64, disk=251, disk_available_least=76)

    @pytest.mark.parametrize('status', ['ACTIVE', 'SHUTOFF'])
    def test_a_guest_stays_on_its_pool(self, hosts, rack, plan, status):
        rack.host('b', 1, disk=20, disk_available_least=18)
        rack.guest('vm', 'a', disk=5, status=status)
        row, code = plan()
        assert (row['Target'], code) == ('b', 0)

        rack.guest('filler', 'b')
        row, code = plan()

        assert (row['Target'], row['Command'], code) == (None, None, 4)
        assert row['Blocker'].startswith(
            'no room: limited by VCPU; there is room on'
        )
        assert row['Blocker'].endswith('--shared-disk or --local-disk')

    @pytest.mark.parametrize(
        ('change', 'target'),
        [
            ({}, 'local'),
            ({'swap': 512}, None),
            ({'ephemeral': 1}, None),
            ({'config_drive': 'True'}, None),
        ],
    )
    def test_only_volumes_go_anywhere(
        self, hosts, rack, cloud, plan, change, target
    ):
        rack.guest('vm', 'a', volumes=[cloud.add_volume()])
        server = cloud.servers[-1]
        (server if 'config_drive' in change else server['flavor']).update(
            change
        )

        assert plan()[0]['Target'] == target

    def test_a_declaration_settles_local_disks(self, hosts, rack, cloud, plan):
        rack.guest('vm', 'a')
        cloud.add_aggregate('all', ['a', 'local'])
        assert plan()[0]['Target'] is None
        assert plan('--local-disk all')[0]['Target'] == 'local'

    def test_a_declaration_parts_two_pools(self, hosts, rack, cloud, plan):
        rack.host('b', disk=20, disk_available_least=18)
        rack.guest('vm', 'a', disk=5)
        cloud.add_aggregate('one', 'a')
        assert plan()[0]['Target'] == 'b'
        assert plan('--shared-disk one')[0]['Target'] is None

    def test_a_pool_with_other_replicas(self, rack, plan):
        rack.host('a', disk=60, disk_available_least=18)
        rack.host('b', disk=60, disk_available_least=55)
        rack.guest('vm', 'a', disk=6)
        assert plan()[0]['Target'] is None

    @pytest.mark.parametrize(
        ('source', 'target', 'status', 'code'),
        [
            (
                'rbd\nimages_rbd_pool = one',
                'rbd\nimages_rbd_pool = one',
                'SHUTOFF',
                0,
            ),
            (
                'rbd\nimages_rbd_pool = one',
                'rbd\nimages_rbd_pool = two',
                'ACTIVE',
                3,
            ),
            ('rbd', 'qcow2', 'SHUTOFF', 3),
            ('qcow2', 'rbd', 'ACTIVE', 3),
            ('qcow2', 'raw', 'SHUTOFF', 0),
            ('raw', 'qcow2', 'SHUTOFF', 0),
            ('raw', 'qcow2', 'ACTIVE', 3),
            ('qcow2', 'lvm', 'SHUTOFF', 3),
            ('lvm', 'lvm', 'SHUTOFF', 3),
            ('lvm', 'lvm', 'ACTIVE', 4),
        ],
    )
    def test_a_probe_visits_both_hosts(
        self, site, source, target, status, code
    ):
        tree = site.add('a', config=f'[libvirt]\nimages_type = {source}\n')
        site.add('b', config=f'[libvirt]\nimages_type = {target}\n')
        site.guest(tree, 'vm', status=status)

        result = site.run('hypervisor drain plan a --check --long')

        assert result.code == code, result
        assert bool(result.json[0]['Command']) == (code != 3)

    def test_a_target_whose_probe_fails_is_not_taken_on_trust(
        self, site, rack
    ):
        tree = site.add('a', config='[libvirt]\nimages_type = rbd\n')
        rack.host('b')
        site.guest(tree, 'vm')

        result = site.run('hypervisor drain plan a')

        assert (result.column('Target'), result.code) == ([None], 4)

    @pytest.mark.parametrize('backend', ['rbd', 'lvm'])
    def test_nor_is_one_whose_nova_conf_is_unreadable(self, site, backend):
        config = f'[libvirt]\nimages_type = {backend}\n'
        site.guest(site.add('a', config=config), 'vm')
        target = site.add('b', config=config)
        target.drop_root()
        target.state['private'].append('/etc/nova')

        result = site.run('hypervisor drain plan a --check')

        assert (result.column('Target'), result.code) == ([None], 4)
        assert 'let the probe read nova.conf' in result.json[0]['Blocker']

    @pytest.mark.parametrize(
        ('source', 'state'),
        [('fails', 'up'), ('fails', 'down'), ('answers', 'up')],
    )
    def test_after_a_failed_probe_the_advice_is_not_to_add_one(
        self, site, rack, source, state
    ):
        tree = site.add('answers', config='[libvirt]\nimages_type = rbd\n')
        site.guest(tree, 'one')
        rack.host('fails', disk=60, state=state)
        rack.guest('two', 'fails')

        [row] = site.run(f'hypervisor drain plan {source}').json

        assert 'may differ' in row['Blocker']
        assert 'to settle that, let the probe read nova.conf' in row['Blocker']

    def test_two_pool_names_are_two_pools_without_an_fsid(self, site):
        trees = [
            site.add(
                name,
                config=f'[libvirt]\nimages_type=rbd\nimages_rbd_pool={pool}\n',
                local_gb=60000,
                disk_available_least=available,
            )
            for name, pool, available in (
                ('a', 'one', 18000),
                ('b', 'two', 18000),
                ('c', 'two', 17900),
            )
        ]
        site.guest(trees[0], 'vm')

        assert site.run('hypervisor drain plan a').column('Target') == [None]

    def test_a_pool_amid_writes_is_not_files(self, rack, plan):
        rack.host('a', disk=20000, disk_available_least=5965)
        rack.host('b', 1, disk=20000, disk_available_least=6000)
        for name, disk in (('c', 100), ('d', 1)):
            rack.host(name, disk=900)
            rack.guest('other', name, disk=disk)
        rack.guest('vm', 'a', 2, disk=40)

        assert plan()[0]['Target'] is None


class TestTpm:
    """As seen with swtpm and Barbican, for an admin."""

    @pytest.mark.parametrize(
        ('security', 'status', 'method', 'is_runnable'),
        [
            ('user', 'ACTIVE', 'cold', None),
            ('user', 'SHUTOFF', 'cold', None),
            ('host', 'ACTIVE', 'live', True),
            ('host', 'SHUTOFF', 'cold', None),
            ('deployment', 'ACTIVE', 'cold', False),
            ('deployment', 'SHUTOFF', 'cold', True),
        ],
    )
    def test_each_secret(
        self, pair, rack, cloud, plan, security, status, method, is_runnable
    ):
        cloud.versions = ('2.1', '2.104')
        specs = {'hw:tpm_version': '2.0', 'hw:tpm_secret_security': security}
        rack.guest('vm', 'a', specs=specs, status=status)

        row, code = plan()

        command = row['Command']
        assert (row['Method'], code) == (method, 0 if is_runnable else 3)
        assert (command and not command.startswith('#')) == is_runnable

    @pytest.mark.parametrize(('newest', 'code'), [('2.103', 3), ('2.96', 4)])
    def test_one_from_a_deleted_image(
        self, pair, rack, cloud, plan, newest, code
    ):
        cloud.versions = ('2.1', newest)
        image = cloud.add_image(hw_tpm_version='2.0')
        rack.guest('vm', 'a', image=image, status='SHUTOFF')
        del cloud.images[image]

        row, found = plan()

        assert (row['Command'], found) == (None, code)
        assert 'TPM' in row['Blocker']

    def test_a_host_that_has_none_to_give(self, rack, cloud, plan):
        cloud.versions = ('2.1', '2.96')
        rack.host('a')
        rack.host('b')
        rack.guest('vm', 'a', status='SHUTOFF')
        cloud.images.clear()
        assert plan()[0]['Command']


@pytest.mark.parametrize('status', ['ACTIVE', 'SHUTOFF'])
def test_an_encrypted_volume(pair, rack, cloud, plan, status):
    volumes = [cloud.add_volume(encrypted=True)]
    rack.guest('vm', 'a', volumes=volumes, status=status)

    row, code = plan()

    assert code == 4
    if status == 'ACTIVE':
        assert row['Command'].endswith('# Not checked: encrypted volume')
    else:
        assert (row['Command'], 'Barbican' in row['Blocker']) == (None, True)


def test_no_option_waives_a_risk(pair, rack, cloud, openstack):
    volumes = [cloud.add_volume(encrypted=True)]
    rack.guest('vm', 'a', volumes=volumes, status='SHUTOFF')

    for line in (
        'hypervisor drain plan a --check',
        'hypervisor headroom --check',
        'flavor fit --server vm --operation cold-migrate --need 1',
    ):
        assert openstack(line, '--accept-unchecked').code == 4
    assert openstack('hypervisor headroom').column('Survives') == [None]


@pytest.mark.parametrize(
    ('name', 'more', 'method', 'is_open'),
    [
        ('gpu', ', "live_migratable": "yes"', 'live', False),
        ('gpu', '', 'cold', False),
        ('removed', '', 'live', True),
    ],
)
def test_a_pci_alias(pair, rack, plan, config, name, more, method, is_open):
    rack.guest('vm', 'a', specs={'pci_passthrough:alias': f'{name}:1'})

    row, _ = plan(config(ALIAS.format(more)))

    assert pick(row, 'Target', 'Method') == ('b', method)
    assert ('PCI live migration' in row['Not Checked']) == is_open


@pytest.mark.parametrize(
    ('newest', 'qemu', 'method'),
    [
        ('2.96', 8001000, 'live'),
        ('2.95', 8001000, 'cold'),
        ('2.96', 8000004, 'cold'),
    ],
)
def test_a_vgpu(rack, cloud, plan, newest, qemu, method):
    cloud.versions = ('2.1', newest)
    for name in 'ab':
        host = rack.host(name, hypervisor_version=qemu)
        cloud.add_provider(f'{name}0', {'VGPU': stock(1)}, parent=host)
    rack.guest('vm', 'a', specs={'resources:VGPU': '1'})

    assert pick(plan()[0], 'Target', 'Method') == ('b', method)


@pytest.mark.parametrize(
    ('newest', 'offered'), [('2.103', False), ('2.104', True)]
)
def test_a_stopped_guest_with_a_share(
    pair, rack, cloud, plan, newest, offered
):
    cloud.versions = ('2.1', newest)
    cloud.other_services.append({'type': 'sharev2', 'endpoints': []})
    key = rack.guest(
        'vm', 'a', specs={'hw:mem_page_size': 'any'}, status='SHUTOFF'
    )
    cloud.shares[key] = ['data']

    assert bool(plan()[0]['Command']) == offered


@pytest.mark.parametrize(
    ('offered', 'target'), [('q35', 'b'), ('pc-q35-9.0', None)]
)
def test_the_machine_type(site, offered, target):
    site.guest(site.add('a'), 'vm')
    answers = site.add('b').answers
    answers['capabilities'] = answers['capabilities'].replace('q35', offered)

    [row] = site.run('hypervisor drain plan a').json

    assert row['Target'] == target
    assert target or 'without the machine type q35' in row['Blocker']


@pytest.mark.parametrize(('qemu', 'code'), [(8002002, 0), (9000000, 4)])
def test_a_vendors_machine_type_without_a_probe(rack, cloud, plan, qemu, code):
    rack.host('a')
    rack.host('b', hypervisor_version=qemu)
    image = cloud.add_image(hw_machine_type='pc-q35-rhel8.2.0')
    rack.guest('vm', 'a', image=image, status='SHUTOFF')

    row, found = plan()

    assert (row['Not Checked'], found) == (['machine type'] * bool(code), code)


class TestSegments:
    @pytest.fixture(autouse=True)
    def _racks(self, rack, cloud):
        for name, vcpus in (('a', 8), ('b', 1), ('far', 64)):
            rack.host(name, vcpus)
        cloud.providers[rack.ids['b']]['resources']['MEMORY_MB']['used'] = 999
        cloud.add_segment('ab', [rack.guest('vm', 'a')])
        cloud.add_segment(['far'])

    def test_a_guest_stays_in_its_rack(self, rack, plan):
        assert plan()[0]['Target'] == 'b'
        rack.guest('filler', 'b')
        row, code = plan()
        assert (row['Target'], code) == (None, 3)

    def test_unread_ports_leave_no_command(self, cloud, plan):
        cloud.fail('/ports', 403)
        row, code = plan()
        assert (row['Command'], code) == (None, 4)


def test_another_cell(pair, rack, cloud, plan):
    cloud.cells['b'] = 2
    rack.guest('vm', 'a')

    row, code = plan()

    assert (row['Blocker'], code) == (
        'no target: it cannot go to hosts in another cell',
        3,
    )


class TestZones:
    @pytest.fixture(autouse=True)
    def _zones(self, pair, cloud):
        cloud.add_aggregate('east', 'b', availability_zone='east')

    def test_a_pin_to_the_default_zone_binds_only_us(self, rack, plan):
        rack.guest('vm', 'a', pinned_availability_zone='nova')
        assert plan()[0]['Target'] is None

    def test_an_older_nova_hides_the_pin(self, rack, cloud, plan):
        cloud.versions = ('2.1', '2.95')
        rack.guest('vm', 'a')

        row, code = plan('--cross-zone')

        assert row['Not Checked'] == ['zone pin', 'move to zone east']
        assert code == 4

    @pytest.mark.parametrize(
        ('zone', 'attaches', 'code'),
        [
            ('nova', None, 4),
            ('nova', 'true', 0),
            ('nova', 'false', 3),
            ('storage', None, 0),
        ],
    )
    def test_a_volume(self, rack, cloud, plan, config, zone, attaches, code):
        rack.guest('vm', 'a', volumes=[cloud.add_volume(zone=zone)])
        text = attaches and config(f'[cinder]\ncross_az_attach = {attaches}\n')

        row, found = plan(f'--cross-zone {text or ""}')

        assert (row['Target'], found) == (None if code else 'b', code)


@pytest.mark.parametrize(
    ('flavor', 'from_volume', 'cause'),
    [
        ({'disk': 20}, False, None),
        ({'disk': 5}, False, 'root disk'),
        ({'disk': 0}, False, 'root disk'),
        ({'disk': 0}, True, None),
        ({'ram': 256}, False, 'min_ram'),
        ({'vcpus': 3}, False, 'quota cores'),
        ({'name': 'small'}, False, 'same flavor'),
        ({'specs': {'accel:device_profile': 'x'}}, False, 'accelerator'),
    ],
)
def test_a_resize_that_nova_refuses(
    pair, rack, cloud, openstack, flavor, from_volume, cause
):
    cloud.unused_traits.add('COMPUTE_ACCELERATORS')
    boot = {'image': cloud.add_image(min_ram=512)}
    if from_volume:
        boot = {'volumes': [cloud.add_volume()]}
    rack.guest('vm', 'a', disk=10, **boot)
    cloud.add_flavor(**{'name': 'new', 'disk': 10} | flavor)
    cloud.limits[cloud.servers[0]['tenant_id']] = {
        'maxTotalCores': 2,
        'totalCoresUsed': 1,
    }

    result = openstack(
        'flavor fit --server vm --operation resize --need 1 --by total',
        cloud.flavors[0]['name'],
    )

    [row] = result.json
    assert result.code == (3 if cause else 0), result
    assert not cause or pick(row, 'Fits', 'Limited By') == (0, cause)


def test_a_resize_cannot_give_a_tpms_secret_to_nova(
    pair, rack, cloud, openstack
):
    tpm = {'hw:tpm_version': '2.0'}
    rack.guest('vm', 'a', specs=tpm)
    cloud.add_flavor(
        'new', specs={**tpm, 'hw:tpm_secret_security': 'deployment'}
    )

    [row] = openstack('flavor fit new --server vm --operation resize').json

    assert pick(row, 'Step', 'Hosts Left') == ('TPM', 0)


class TestCheckEmpty:
    @pytest.fixture
    def code(self, pair, openstack):
        return lambda *words: (
            openstack('hypervisor drain plan a --check-empty', *words).code
        )

    def test_a_guest_that_could_move_is_still_there(self, rack, code):
        assert code() == 0
        rack.guest('vm', 'a')
        assert code() == 3

    def test_a_server_that_only_nova_shows(self, cloud, code):
        cloud.add_server('vm', 'a')
        assert code() == 3

    def test_one_that_only_placement_shows(self, rack, cloud, code):
        key = cloud.add_server('vm', None, status='BUILD')
        cloud.allocate(key, rack.ids['a'], VCPU=1)
        assert code() == 4

    @pytest.mark.parametrize(
        ('kind', 'result'), [('INSTANCE', 0), ('unknown', 4)]
    )
    def test_a_consumer_that_nova_does_not_know(
        self, rack, cloud, code, kind, result
    ):
        cloud.allocate(key := cloud.new_id(), rack.ids['a'], VCPU=1)
        cloud.consumer_types[key] = kind
        assert code() == result

    @pytest.mark.parametrize('path', ['/allocations', '/servers'])
    def test_a_failed_read(self, cloud, code, path):
        cloud.fail(path, 500)
        assert code() in (1, 4)

    def test_a_host_with_no_provider(self, rack, cloud, code):
        del cloud.providers[rack.ids['a']]
        assert code() == 4

    def test_a_what_if_empties_nothing(self, code):
        assert code('--what-if', 'ratio=VCPU:2') == 2
