"""What a server booted from, in the real Glance and Cinder."""

import time

import pytest

from tests.result import pick

pytestmark = pytest.mark.lab


@pytest.fixture
def volume(admin):
    cinder = admin.block_storage
    image = admin.image.find_image('linux-i686')
    made = cinder.create_volume(size=1, image_id=image.id)
    yield cinder.wait_for_status(made, 'available', interval=1, wait=120)
    # Nova detaches it only after the server is gone.
    cinder.wait_for_status(cinder.get_volume(made), 'available', interval=1)
    cinder.delete_volume(made)


@pytest.fixture
def image_with_trait(admin):
    image = admin.image.create_image(
        'virtcheck-trait',
        data=b'\0' * 1024,
        disk_format='raw',
        container_format='bare',
        allow_duplicates=True,
        meta={'trait:HW_CPU_X86_AMD_SEV': 'required'},
    )
    # Glance and Nova give their times in whole seconds.
    time.sleep(1)
    yield image
    admin.image.delete_image(image)


def test_an_images_trait_explains_a_failed_boot(
    admin, openstack, small_flavor, image_with_trait
):
    server = admin.compute.create_server(
        name='virtcheck-trait',
        image_id=image_with_trait.id,
        flavor_id=small_flavor.id,
        networks='none',
    )
    try:
        admin.compute.wait_for_server(server, 'ERROR', ['ACTIVE'], interval=1)
        line = f'flavor fit --need 1 --server {server.id}'
        as_booted = openstack(line)
        admin.image.update_image(image_with_trait.id, name='virtcheck-edited')
        edited = openstack(line, '--by', 'total')
    finally:
        admin.compute.delete_server(server)

    assert 'HW_CPU_X86_AMD_SEV' in as_booted.json[-1]['Reason']
    assert as_booted.code == 3
    assert 'edited image' in edited.json[0]['Not Checked']
    assert edited.code == 4


def test_a_volume_backed_server_with_an_image_id(admin, openstack, boot):
    root_disk = {
        'uuid': admin.image.find_image('linux-i686').id,
        'source_type': 'image',
        'destination_type': 'volume',
        'volume_size': 1,
        'boot_index': 0,
        'delete_on_termination': True,
    }
    server = boot(
        'virtcheck-volume',
        'compute-02',
        image_id=root_disk['uuid'],
        block_device_mapping=[root_disk],
    )

    result = openstack('flavor fit --server', server.id)

    held = admin.placement.get(f'/allocations/{server.id}').json()
    assert server.image.id
    assert 'DISK_GB' not in str(held)
    assert 'MEMORY_MB' in result.out
    assert 'DISK_GB' not in result.out


def test_the_architecture_comes_from_the_volume(lab, openstack, volume, boot):
    root_disk = {
        'uuid': volume.id,
        'source_type': 'volume',
        'destination_type': 'volume',
        'boot_index': 0,
    }
    # On this host, only a guest of another architecture is known as emulated.
    server = boot(
        'virtcheck-volume',
        'compute-02',
        image_id='',
        block_device_mapping=[root_disk],
    )

    result = openstack('server domain-type --long', server.id)

    xml = lab.run('on', 'compute-02', 'virsh', 'dumpxml', server.id)
    assert xml.startswith("<domain type='qemu'")
    assert "arch='i686'" in xml
    assert f'volume-{volume.id}' in xml
    assert pick(result.json[0], 'Domain Type', 'Cause') == (
        'qemu',
        'foreign-architecture',
    )
    assert (result.code, result.err) == (0, '')
