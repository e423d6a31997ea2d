import pytest

from tests.result import pick
from tests.unit.fake_cloud import (
    BROKEN_TRAITS,
    KVM_TRAITS,
    OTHER_PROJECT,
    TCG_TRAITS,
    stock,
)

PINNED = {'hw:cpu_policy': 'dedicated'}
COUNT = ('Fits', 'Hosts', 'Limited By')


def resources(**changed):
    return {
        'VCPU': stock(8),
        'MEMORY_MB': stock(65536),
        'DISK_GB': stock(1000),
        **changed,
    }


def pinned_resources(pcpus):
    return {'PCPU': pcpus, 'MEMORY_MB': stock(65536), 'DISK_GB': stock(1000)}


@pytest.fixture
def fit(openstack):
    """Return the one row for the one flavor."""

    def run(*words, code=0):
        result = openstack('flavor fit --long', *words)
        assert result.code == code, result.err
        [row] = result.json
        return row

    return run


@pytest.fixture
def last_step(openstack):
    def run(*words):
        row = openstack('flavor fit --explain', *words).json[-1]
        return pick(row, 'Step', 'Hosts Left', 'Reason')

    return run


class TestCounting:
    def test_a_plain_flavor(self, cloud, openstack):
        cloud.add_host('a', resources=resources(VCPU=stock(8, 3, ratio=2.0)))
        cloud.add_host('b', TCG_TRAITS, resources())
        cloud.add_flavor('four', vcpus=4)

        result = openstack('flavor fit')

        assert (result.code, result.err) == (0, '')
        assert result.json == [
            {
                'Flavor': 'four',
                'Fits': 5,
                'Hosts': 2,
                'Limited By': 'VCPU',
                'Not Checked': [],
                'Emulated': 2,
            }
        ]

    def test_pinned_cpus_only(self, cloud, openstack):
        cloud.add_host('a', resources=pinned_resources(stock(48, 30)))
        cloud.add_flavor('pinned', vcpus=4, specs=PINNED)
        cloud.add_flavor('shared', vcpus=4)

        rows = openstack('flavor fit').by('Flavor')

        assert pick(rows['pinned'], 'Fits', 'Not Checked') == (4, ['NUMA'])
        assert pick(rows['shared'], *COUNT) == (0, 0, 'VCPU')

    def test_gpus_on_child_providers(self, cloud, openstack, last_step):
        name = 'CUSTOM_PCI_10DE_20B0'
        host = cloud.add_host('a')
        for index in range(4):
            cloud.add_provider(f'gpu-{index}', {name: stock(1)}, parent=host)
        cloud.add_flavor('one', specs={f'resources:{name}': '1'})
        cloud.add_flavor('two', specs={f'resources:{name}': '2'})
        groups = {f'resources{n}:{name}': '1' for n in (1, 2)}
        cloud.add_flavor('pair', specs={**groups, 'group_policy': 'isolate'})

        rows = openstack('flavor fit').by('Flavor')

        assert pick(rows['one'], *COUNT) == (4, 1, name)
        assert pick(rows['pair'], *COUNT) == (2, 1, name)
        assert rows['two']['Fits'] == 0
        assert 'on no single provider' in last_step('two')[2]

    def test_hosts_out_of_service_offer_nothing(self, cloud, openstack):
        cloud.add_host('a', state='down')
        cloud.add_host('b', status='disabled')
        cloud.add_host('c', BROKEN_TRAITS)
        del cloud.providers[cloud.add_host('d')]
        cloud.add_host('e', (*KVM_TRAITS, 'COMPUTE_STATUS_DISABLED'))
        cloud.add_host('f')
        cloud.add_flavor('small')

        result = openstack('flavor fit --by host')

        assert [pick(row, *COUNT) for row in result.json] == [
            (0, 0, 'down'),
            (0, 0, 'disabled'),
            (0, 0, 'KVM broken'),
            (0, 0, 'no provider'),
            (0, 0, 'trait COMPUTE_STATUS_DISABLED'),
            (8, 1, 'VCPU'),
        ]

    def test_bare_metal(self, cloud, fit):
        cloud.add_bare_metal()
        cloud.add_bare_metal(used=1, reserved=1)
        cloud.add_bare_metal(enrolled=False)
        zeros = {f'resources:{name}': '0' for name in resources()}
        cloud.add_flavor(
            'bm', specs={'resources:CUSTOM_BAREMETAL': '1'} | zeros
        )
        assert pick(fit(), *COUNT) == (1, 1, 'CUSTOM_BAREMETAL')

    def test_a_volume_spares_only_the_root_disk(self, cloud, fit):
        cloud.add_host('a', resources=resources(DISK_GB=stock(30)))
        ephemeral = {'OS-FLV-EXT-DATA:ephemeral': 8}
        cloud.add_flavor('f', disk=20, swap=1025, **ephemeral)
        assert (fit()['Fits'], fit('--boot-from-volume')['Fits']) == (1, 3)

    def test_groups_and_host_filters(self, cloud, openstack, fit):
        for name in 'abc':
            cloud.add_host(name)
        cloud.add_aggregate('east', 'ab', availability_zone='east')
        cloud.add_flavor('f')

        zones = openstack('flavor fit --by zone').by('Zone')
        aggregates = openstack('flavor fit --by aggregate').by('Aggregate')

        assert (zones['east']['Fits'], zones['nova']['Fits']) == (16, 8)
        assert (aggregates['east']['Fits'], aggregates[None]['Fits']) == (
            16,
            8,
        )
        assert fit('--availability-zone', 'nova')['Fits'] == 8

    def test_an_empty_cloud(self, cloud, fit):
        cloud.add_flavor('f')
        assert pick(fit(), *COUNT) == (0, 0, 'no hosts')

    def test_emulation_that_is_not_known_is_null(self, cloud, fit):
        cloud.add_host('a', traits=())
        cloud.add_flavor('f')
        assert pick(fit(), 'Fits', 'Emulated') == (8, None)


class TestPools:
    @pytest.fixture
    def ceph(self, cloud):
        for name, used in (('a', 500), ('b', 300), ('c', 200)):
            disk = stock(10000, used)
            cloud.add_host(name, resources=resources(DISK_GB=disk))
        cloud.add_aggregate('ceph', 'abc')
        cloud.add_aggregate('pair', 'ab')

    def test_ceph_on_every_host(self, cloud, ceph, fit, last_step):
        cloud.add_flavor('f', disk=2000)

        assert fit()['Fits'] == 12
        row = fit('--shared-disk', 'ceph')
        assert pick(row, *COUNT) == (4, 3, 'DISK_GB')
        assert row['Note'] == 'shared pool ceph runs out'
        assert 'could take 12' in last_step('--shared-disk-all')[2]

    def test_hosts_left_out_still_use_the_pool(self, cloud, ceph, fit):
        cloud.add_flavor('f', disk=4550)
        for host in cloud.hypervisors:
            host['disk_available_least'] = 9400
        assert fit('--aggregate', 'pair', '--shared-disk', 'pair')['Fits'] == 2
        assert fit('--aggregate', 'pair', '--shared-disk', 'ceph')['Fits'] == 1

    def test_a_numbered_group_draws_on_the_pool(self, cloud, ceph, fit):
        specs = {'resources1:DISK_GB': '1000', 'resources1:VCPU': '2'}
        cloud.add_flavor('f', specs=specs)
        assert fit('--shared-disk', 'ceph')['Fits'] == 9

    def test_a_pool_whose_use_is_not_known(self, cloud, ceph, fit):
        cloud.add_flavor('f')
        cloud.fail(f'{cloud.hypervisors[0]["id"]}/inventories', 500)
        assert fit('--shared-disk', 'ceph', code=4)['Fits'] is None
        row = fit('--shared-disk', 'ceph', '--boot-from-volume', code=4)
        assert row['Fits'] == 16

    def test_a_sharing_provider_adds_to_local_disks_once(self, cloud, fit):
        pool = cloud.add_provider(
            'nfs', {'DISK_GB': stock(350)}, ['MISC_SHARES_VIA_AGGREGATE']
        )
        for key in (pool, cloud.add_host('a'), cloud.add_host('b')):
            cloud.providers[key]['aggregates'] = ['shared']
        cloud.add_flavor('f', disk=100)
        assert pick(fit('--no-shared-disk'), *COUNT) == (
            1 + 1 + 3,
            2,
            'DISK_GB',
        )


class TestFilters:
    @pytest.mark.parametrize(
        ('held', 'wanted', 'passes'),
        [
            ('true', 'true', True),
            ('True', 'true', False),
            ('hdd, ssd', 'ssd', True),
            ('10', '= 8', True),
            ('10', '== 8', False),
            ('10', '<= 10.0', True),
            ('ten', '>= 8', False),
            ('b', 's> a', True),
            ('b', 's!= b', False),
            ('nvme-ssd', '<in> ssd', True),
            ('nvme-ssd', '<all-in> nvme hdd', False),
            ('b', '<or> a <or> b', True),
            ('b', '<or>', False),
        ],
    )
    def test_aggregate_keys(self, cloud, fit, held, wanted, passes):
        cloud.add_host('in')
        cloud.add_host('out')
        cloud.add_aggregate('some', ['in'], disk=held)
        specs = {'aggregate_instance_extra_specs:disk': wanted}
        cloud.add_flavor('f', specs=specs)
        assert fit()['Hosts'] == passes

    @pytest.mark.parametrize(
        ('key', 'wanted', 'hosts', 'not_checked'),
        [
            ('cpu_info:vendor', 'AMD', 0, []),
            ('cpu_info:features', '<all-in> avx2 vmx', 1, []),
            ('hypervisor_version', '>= 9000000', 0, []),
            ('num_io_ops', '<= 3', 1, ['capability num_io_ops']),
        ],
    )
    def test_capabilities(self, cloud, fit, key, wanted, hosts, not_checked):
        cloud.add_host('a')
        cloud.add_flavor('f', specs={f'capabilities:{key}': wanted})
        assert pick(fit(), 'Hosts', 'Not Checked') == (hosts, not_checked)

    @pytest.mark.parametrize(
        ('properties', 'expected'),
        [
            ({'hypervisor_type': 'qemu'}, (8, 0, [])),
            ({'hypervisor_type': 'vmware', 'img_hv_type': 'KVM'}, (8, 0, [])),
            ({'hypervisor_type': 'vmware'}, (0, 0, [])),
            ({'architecture': 'amd64'}, (8, 0, [])),
            ({'architecture': 'i386'}, (8, 8, [])),
            ({'hw_architecture': 'aarch64'}, (8, 8, [])),
            ({'hw_architecture': 's390x'}, (8, 8, ['image hw_architecture'])),
            ({'architecture': 'sparc'}, (8, 8, ['image architecture'])),
            ({'vm_mode': 'xen'}, (0, 0, [])),
            ({'hypervisor_version_requires': '>=9'}, (8, 0, [])),
            (
                {'vm_mode': 'hvm', 'hypervisor_version_requires': '>=9'},
                (0, 0, []),
            ),
            (
                {'vm_mode': 'hvm', 'img_hv_requested_version': '>8.2, <10'},
                (8, 0, []),
            ),
        ],
    )
    def test_image_properties(self, cloud, fit, properties, expected):
        cloud.add_host('a', (*KVM_TRAITS, 'COMPUTE_ARCH_AARCH64'))
        cloud.add_flavor('f')
        row = fit('--image', cloud.add_image(**properties))
        assert pick(row, 'Fits', 'Emulated', 'Not Checked') == expected

    @pytest.mark.parametrize(
        ('specs', 'not_checked'),
        [
            ({'hw:watchdog_action': 'reset', 'group_policy': 'none'}, []),
            (PINNED, ['NUMA', 'PCPU fallback']),
            ({'hw:mem_page_size': '1GB'}, ['NUMA', 'huge pages']),
            ({'pci_passthrough:alias': 'a100:1'}, ['PCI alias']),
            (
                {'resources:VGPU': '1', 'resources1:VGPU': '1'},
                ['class in mixed groups'],
            ),
            ({'ssd': 'true'}, ['unscoped key ssd']),
        ],
    )
    def test_not_checked(self, cloud, fit, specs, not_checked):
        cloud.add_host('a')
        cloud.add_flavor('f', specs=specs)
        assert fit()['Not Checked'] == not_checked

    def test_an_older_nova_asks_for_fewer_traits(self, cloud, fit):
        cloud.add_host('a', (*KVM_TRAITS, 'COMPUTE_SECURITY_TPM_2_0'))
        cloud.add_flavor('f', specs={'hw:tpm_version': '2.0'})
        assert fit()['Fits'] == 0

        cloud.versions = ('2.1', '2.95')
        row = fit()
        assert row['Fits'] == 8
        assert 'trait COMPUTE_SECURITY_TPM_TIS' in row['Not Checked']


class TestExplanation:
    def test_room_in_total_but_none_on_a_host(self, cloud, fit, last_step):
        for name in 'ab':
            cloud.add_host(name, resources=resources(VCPU=stock(8, 4)))
        cloud.add_flavor('six', vcpus=6)

        assert pick(fit(), *COUNT) == (0, 0, 'VCPU')
        assert last_step() == (
            'VCPU',
            0,
            'Needs 6 VCPU. Excluded: 2 hosts with too little free. Nearest: '
            'a.test has 4 VCPU free. Free 2 VCPU there, or add capacity; a '
            'flavor with 4 VCPU would pass this step.',
        )

    def test_too_wide_for_any_ratio(self, cloud, last_step):
        cloud.add_host('a', resources=resources(VCPU=stock(64, ratio=4.0)))
        cloud.add_flavor('wide', vcpus=160)
        assert (
            'a.test has 256 VCPU free, but one server gets at most 64'
            in last_step()[2]
        )

    def test_a_step_size(self, cloud, last_step):
        cloud.add_host('a', resources=resources(VCPU=stock(8, step_size=2)))
        cloud.add_flavor('odd', vcpus=3)
        assert 'in steps of 2' in last_step()[2]

    def test_the_image_rules_the_hosts_out(self, cloud, fit, last_step):
        cloud.add_host('a', TCG_TRAITS, resources(VCPU=stock(10)))
        cloud.add_flavor('f')
        cloud.add_image(name='fast', hypervisor_type='kvm')

        step, left, reason = last_step('--image', 'fast')

        assert (step, left) == ('image hypervisor_type', 0)
        assert 'Placement has room for 10' in reason
        assert 'hypervisor_type=kvm is the likely cause' in reason
        assert fit('--image', 'fast', '--need', 1, code=4)['Fits'] == 0

    def test_a_trait_on_a_provider_that_gives_nothing(self, cloud, last_step):
        cloud.add_provider('nic', {}, ['CUSTOM_X'], cloud.add_host('a'))
        cloud.add_flavor('f', specs={'trait:CUSTOM_X': 'required'})
        assert last_step()[:2] == ('trait CUSTOM_X', 0)

    def test_groups_that_need_providers_of_their_own(self, cloud, last_step):
        host = cloud.add_host('a')
        cloud.add_provider('gpu', {'VGPU': stock(8)}, parent=host)
        specs = {'resources1:VGPU': '1', 'resources2:VGPU': '1'}
        cloud.add_flavor('f', specs={**specs, 'group_policy': 'isolate'})
        step, _, reason = last_step()
        assert step == 'providers together'
        assert 'group_policy=isolate' in reason

    def test_each_step_that_narrows_has_a_row(self, cloud, openstack):
        cloud.add_host('a', status='disabled')
        cloud.add_host('b', resources=resources(MEMORY_MB=stock(100)))
        cloud.add_host('c')
        cloud.add_flavor('f')
        rows = openstack('flavor fit --explain').json
        assert [pick(row, 'Step', 'Hosts Left') for row in rows] == [
            ('request', 3),
            ('disabled', 2),
            ('MEMORY_MB', 1),
            ('result', 1),
        ]

    def test_a_table_fits_the_terminal(self, cloud, openstack, monkeypatch):
        monkeypatch.setenv('COLUMNS', '80')
        service = {'host': 'a', 'disabled_reason': '\x1b[2Jnew disk'}
        cloud.add_host('a', status='disabled', service=service)
        cloud.add_flavor('f')
        out = openstack('flavor fit --explain', output='table').out
        # Only a command, which has to stay in one piece, may run on.
        lines = [line for line in out.splitlines() if 'openstack ' not in line]
        assert max(map(len, lines)) <= 80
        assert r'\x1b[2Jnew' in out


class TestRefusals:
    @pytest.mark.parametrize(
        ('specs', 'by', 'words'),
        [
            ({'hw:cpu_policy': 'pinned'}, 'Nova', "is 'pinned'"),
            ({'hw:numa_nodes': '3'}, 'Nova', 'do not divide evenly'),
            (
                {'hw:cpu_dedicated_mask': '0-99999999999'},
                'Nova',
                'CPUs 0 to 0',
            ),
            ({'trait:CUSTOM_TYPO': 'forbidden'}, 'Placement', 'CUSTOM_TYPO'),
            ({'resources:CUSTOM_TYPO': '1'}, 'Placement', 'CUSTOM_TYPO'),
            ({'trait1:CUSTOM_X': 'required'}, 'Placement', 'resources1:'),
            (
                {'resources1:VGPU': '1', 'resources2:VGPU': '1'},
                'Placement',
                'no group_policy',
            ),
            (
                {f'resources:{name}': '0' for name in resources()},
                'Placement',
                'no resources at all',
            ),
        ],
    )
    def test_a_refused_flavor_costs_no_other_row(
        self, cloud, openstack, last_step, specs, by, words
    ):
        cloud.add_host('a')
        cloud.add_flavor('bad', specs=specs)
        cloud.add_flavor('good')

        result = openstack('flavor fit')

        assert (result.code, result.column('Fits')) == (0, [0, 8])
        step, left, reason = last_step('bad')
        assert (step, left) == (f'refused by {by}', 0)
        assert words in reason

    def test_what_nova_ignores_is_ignored_and_named(self, cloud, openstack):
        cloud.add_host('a')
        cloud.add_flavor('f', specs={'resources:VCPU': 'two'})
        first, last = openstack('flavor fit --explain').column('Reason')
        assert 'ignores the malformed resources:VCPU=two' in first
        assert last.startswith('Room for 8 more')

    @pytest.mark.parametrize(
        ('fields', 'words', 'fits_on_a_volume'),
        [
            ({'min_ram': 513}, '513 MiB', 0),
            ({'min_disk': 2}, '2 GiB (min_disk)', 8),
            ({'size': 2**30 + 1}, '2 GiB (size)', 8),
            ({'status': 'queued'}, 'queued', 0),
        ],
    )
    def test_an_image_that_does_not_suit(
        self, cloud, fit, last_step, fields, words, fits_on_a_volume
    ):
        cloud.add_host('a')
        cloud.add_flavor('f')
        image = ('--image', cloud.add_image(**fields))
        assert words in last_step(*image)[2]
        assert fit(*image, '--boot-from-volume')['Fits'] == fits_on_a_volume


class TestServer:
    @pytest.fixture
    def failed(self, cloud):
        cloud.add_host('a', status='disabled')
        cloud.add_host('b', TCG_TRAITS)
        cloud.add_aggregate('east', 'a', availability_zone='east')

        def add(zone='', **fields):
            fields['OS-EXT-AZ:availability_zone'] = zone
            cloud.add_server(
                'web', None, 'ERROR', tenant_id=OTHER_PROJECT, **fields
            )

        return add

    def test_its_zone_counts(self, failed, openstack):
        failed('east')
        steps = openstack('flavor fit --server web').column('Step')
        assert steps == ['request', 'zone east', 'disabled']

    def test_the_default_zone_has_no_bounds(self, failed, openstack):
        failed('nova')
        steps = openstack('flavor fit --server web').column('Step')
        assert steps == ['request', 'disabled', 'result']

    @pytest.mark.parametrize('newest', ['2.95', '2.103'])
    def test_its_image_counts_also_from_a_file(
        self, cloud, failed, last_step, saved, newest
    ):
        cloud.versions = ('2.1', newest)
        failed(image=cloud.add_image(hypervisor_type='kvm'))
        live = last_step('--server', 'web')
        assert live[0] == 'image hypervisor_type'
        assert last_step('--server', 'web', '--facts', saved()) == live

    def test_its_volume_and_a_lost_image(self, cloud, failed, openstack):
        failed(image='')
        reasons = openstack('flavor fit --server web').column('Reason')
        assert 'of disk' not in reasons[0]
        assert 'Not checked: image properties' in reasons[-1]

    @pytest.mark.parametrize('words', ['f', '--image i', '--boot-from-volume'])
    def test_it_excludes_what_it_supplies(self, cloud, openstack, words):
        result = openstack(f'flavor fit --server web {words}')
        assert (result.code, cloud.requests()) == (2, [])


class TestNeed:
    @pytest.mark.parametrize(
        ('words', 'code'),
        [
            ('16', 0),
            ('17', 3),
            ('8 --by host', 0),
            ('9 --by host', 3),
            ('0', 2),
        ],
    )
    def test_exit_code(self, cloud, openstack, words, code):
        cloud.add_host('a')
        cloud.add_host('b')
        cloud.add_flavor('f')
        assert openstack(f'flavor fit --need {words}').code == code

    def test_an_unread_host_could_make_up_for_it(self, cloud, openstack, fit):
        cloud.add_host('a')
        cloud.fail(f'{cloud.add_host("b")}/inventories', 500)
        cloud.add_flavor('f')

        row = fit('--need', 9, code=4)

        assert pick(row, 'Fits', 'Note') == (8, '1 host not read')
        assert openstack('flavor fit --by host').column('Fits') == [8, None]

    def test_a_host_without_pcpu_may_still_pin(self, cloud, fit, openstack):
        cloud.add_host('a', resources=pinned_resources(stock(2, 2)))
        cloud.add_flavor('f', specs=PINNED)
        assert fit('--need', 1, code=3)['Fits'] == 0
        cloud.add_host('b')
        result = openstack('flavor fit --need 1')
        assert (result.code, result.column('Fits')) == (4, [0])
        assert result.lines == ['f: cannot tell whether 1 server fits']


class TestReading:
    def test_requests_do_not_grow_with_flavors(self, cloud, openstack):
        cloud.add_host('a')
        cloud.add_flavor('first')
        openstack('flavor fit')
        for_one = len(cloud.requests())
        for index in range(200):
            cloud.add_flavor(f'f{index}', vcpus=index + 1)

        assert len(openstack('flavor fit').json) == 201
        assert len(cloud.requests()) == 2 * for_one

    @pytest.mark.parametrize('words', ['--by host', '--explain --image linux'])
    def test_a_facts_file_gives_the_same(self, cloud, openstack, saved, words):
        cloud.page_size = 2
        cloud.add_host('a')
        cloud.add_host('b', TCG_TRAITS)
        for name in ('x', 'y', 'linux'):
            cloud.add_flavor(name, specs={'trait:CUSTOM_Y': 'forbidden'})
            cloud.add_image(name=name, hypervisor_type='kvm', pw='hunter2')
        cloud.add_flavor('plain')
        path = saved()

        stored = openstack(f'flavor fit {words} --facts', path)

        assert stored.json == openstack(f'flavor fit {words}').json
        assert 'hunter2' not in path.read_text()

    def test_a_hidden_image_answers_to_its_id(self, cloud, fit, saved):
        cloud.add_host('a')
        cloud.add_flavor('f')
        old = cloud.add_image(name='linux', os_hidden=True, min_ram=9999)
        cloud.add_image(name='linux')
        for source in ((), ('--facts', saved())):
            assert fit('--image', 'linux', *source)['Fits'] == 8
            assert fit('--image', old, *source)['Fits'] == 0

    def test_unreadable_flavors_cost_only_themselves(self, cloud, openstack):
        cloud.add_host('a')
        cloud.add_flavor('damaged', vcpus='many')
        cloud.add_flavor('good')
        cloud.add_flavor('secret', extra_specs=None)

        result = openstack('flavor fit')

        assert (result.code, result.column('Fits')) == (4, [8, None])
        assert [line.split(':')[0] for line in result.lines] == [
            'damaged',
            'secret',
        ]
        assert 'cannot be read' in openstack('flavor fit damaged').error()

    def test_without_placement_nothing_is_zero(self, cloud, fit, last_step):
        cloud.add_host('a')
        cloud.add_flavor('f')
        cloud.catalog.remove('placement')
        assert pick(fit(code=4), *COUNT, 'Emulated') == (None,) * 4
        assert last_step()[:2] == ('not read', None)

    @pytest.mark.parametrize(
        ('words', 'noun'),
        [('x', 'flavor'), ('--image x', 'image'), ('--server x', 'server')],
    )
    def test_a_wrong_name_fails_early(self, cloud, openstack, words, noun):
        error = openstack(f'flavor fit {words}').error()
        assert error.startswith(f"No {noun} has the name or ID 'x'")
        assert not cloud.requests('os-hypervisors')
