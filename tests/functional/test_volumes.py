"""A server that boots from a volume of the real Cinder."""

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
