"""What a server booted with, where Nova's record of it does not tell."""

import pytest

from tests.result import pick
from tests.unit.fake_cloud import KVM_TRAITS, TCG_TRAITS

NEEDS_GOLD = {'trait:CUSTOM_GOLD': 'required'}
# After the fake cloud's servers were created.
EDITED = {'updated_at': '2021-01-01T00:00:00Z'}
NOVA_30 = ('2.1', '2.96')


@pytest.fixture
def fit(openstack, saved):
    """Return what fits of the server vm, the same live and from a file."""

    def run():
        line = 'flavor fit --server vm --by total --need 1'
        result, stored = openstack(line), openstack(line, '--facts', saved())
        assert (stored.json, stored.code) == (result.json, result.code)
        return *pick(result.json[0], 'Fits', 'Not Checked'), result.code

    return run


@pytest.fixture
def host(cloud):
    cloud.unused_traits.add('CUSTOM_GOLD')
    return cloud.add_host('a')


@pytest.mark.usefixtures('host')
class TestFit:
    def test_the_traits_come_from_glance(self, cloud, fit):
        cloud.add_server('vm', 'a', image=cloud.add_image(**NEEDS_GOLD))
        assert fit() == (0, [], 3)

    @pytest.mark.parametrize('versions', [NOVA_30, ('2.1', '2.103')])
    def test_an_edited_images_traits_are_in_doubt(self, cloud, fit, versions):
        cloud.versions = versions
        image = cloud.add_image(**NEEDS_GOLD, **EDITED)
        cloud.add_server('vm', 'a', image=image)
        assert fit() == (8, ['edited image', 'image properties'], 4)

    def test_a_deleted_images_traits_are_not_checked(self, cloud, fit):
        cloud.add_server('vm', 'a')
        cloud.images.clear()
        assert fit() == (8, ['image properties'], 0)

    @pytest.mark.parametrize(('more', 'code'), [({}, 3), (EDITED, 4)])
    def test_a_filter_on_an_edited_image(self, cloud, fit, more, code):
        cloud.versions = NOVA_30
        image = cloud.add_image(hypervisor_type='vmware', **more)
        cloud.add_server('vm', 'a', image=image)
        assert fit()[::2] == (0, code)

    def test_an_edit_that_asks_for_nothing_passes(self, cloud, fit):
        cloud.versions = NOVA_30
        image = cloud.add_image(hw_disk_bus='scsi', **EDITED)
        cloud.add_server('vm', 'a', image=image)
        assert fit() == (8, ['image properties'], 0)

    @pytest.mark.parametrize(
        ('root_device', 'expected'),
        [
            ('/dev/vda', (8, [], 0)),
            ('/dev/sda', (0, [], 3)),
            (None, (8, ['root disk'], 4)),
        ],
        ids=['volume-backed', 'data-volume', 'no-device-names'],
    )
    def test_an_image_and_a_volume(self, cloud, fit, root_device, expected):
        cloud.add_server(
            'vm',
            'a',
            image=cloud.add_image(),
            volumes=[cloud.add_volume()],
            **{'OS-EXT-SRV-ATTR:root_device_name': root_device},
        )
        cloud.servers[0]['flavor']['disk'] = 500
        assert fit() == expected


def test_a_drain_heeds_traits_and_the_root_volume(cloud, host, openstack):
    cloud.add_host('plain')
    cloud.add_host('with-gold', (*KVM_TRAITS, 'CUSTOM_GOLD'))
    image = cloud.add_image(**NEEDS_GOLD)
    key = cloud.add_server(
        'vm', 'a', image=image, volumes=[cloud.add_volume()]
    )
    cloud.servers[0]['flavor']['disk'] = 500
    cloud.allocate(key, host, VCPU=1, MEMORY_MB=512)

    result = openstack('hypervisor drain plan a --check')

    assert (result.column('Target'), result.code) == (['with-gold'], 0)


def test_headroom_does_not_pass_on_an_images_trait(cloud, openstack):
    host = cloud.add_host('a', (*KVM_TRAITS, 'CUSTOM_GOLD'))
    cloud.add_host('plain')
    key = cloud.add_server('vm', 'a', image=cloud.add_image(**NEEDS_GOLD))
    cloud.allocate(key, host, VCPU=1, MEMORY_MB=512)

    assert openstack('hypervisor headroom --check').code == 3


@pytest.mark.parametrize(
    ('properties', 'verdict', 'code'),
    [
        ({'hw_architecture': 'i686'}, ('qemu', 'inferred', 'qemu'), 3),
        ({'hw_architecture': 'i686', **EDITED}, ('qemu', 'hinted', None), 4),
        ({}, ('kvm', 'inferred', 'kvm'), 0),
        (EDITED, ('kvm', 'hinted', None), 4),
    ],
)
def test_an_edited_image_is_only_a_hint(
    cloud, host, openstack, properties, verdict, code
):
    cloud.versions = NOVA_30
    cloud.add_server('vm', 'a', image=cloud.add_image(**properties))

    result = openstack('server domain-type --long --check --accept-inferred')

    columns = 'Domain Type', 'Certainty', 'After Hard Reboot'
    assert (pick(result.json[0], *columns), result.code) == (verdict, code)


@pytest.mark.parametrize(
    ('traits', 'expected'),
    [(KVM_TRAITS, (['image hw_architecture'], 4)), (TCG_TRAITS, ([], 3))],
    ids=['kvm', 'qemu'],
)
def test_only_an_emulating_hosts_traits_list_its_emulators(
    cloud, openstack, traits, expected
):
    cloud.add_host('a', (*traits, 'COMPUTE_ARCH_X86_64'))
    cloud.add_flavor('f')
    image = cloud.add_image(hw_architecture='aarch64')

    result = openstack('flavor fit f --need 1 --long --image', image)

    assert (result.json[0]['Not Checked'], result.code) == expected
