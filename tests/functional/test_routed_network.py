"""A port on a routed network keeps its server in its rack."""

import contextlib

import pytest

from tests.functional.moving import (
    Site,
    ask_once_reported,
    is_offered,
    run_script,
)
from tests.functional.waiting import wait_until

pytestmark = [pytest.mark.lab, pytest.mark.slow]

SOURCE = 'compute-rack1a'
NEIGHBOUR = 'compute-rack1b'
OTHER_RACK = 'compute-rack2a'
RACKS = {SOURCE: 'rack1', NEIGHBOUR: 'rack1', OTHER_RACK: 'rack2'}
ALL_HOSTS = 'compute-racks'


@contextlib.contextmanager
def routed_network(admin):
    neutron = admin.network
    network = neutron.create_network(
        name='virtcheck-routed',
        provider_network_type='vlan',
        provider_physical_network='rack1',
        provider_segmentation_id=200,
    )
    neutron.create_segment(
        network_id=network.id,
        network_type='vlan',
        physical_network='rack2',
        segmentation_id=200,
    )
    segments = list(neutron.segments(network_id=network.id))

    def mirrored_hosts():
        names = {f'Neutron segment id {segment.id}' for segment in segments}
        mirrors = [a for a in admin.compute.aggregates() if a.name in names]
        return {host for mirror in mirrors for host in mirror.hosts}

    try:
        for number, segment in enumerate(segments):
            neutron.create_subnet(
                network_id=network.id,
                segment_id=segment.id,
                ip_version=4,
                cidr=f'192.0.2.{number * 128}/25',
                is_dhcp_enabled=False,
            )
        wait_until(lambda: mirrored_hosts() >= set(RACKS), 'the aggregates')
        yield network
    finally:
        neutron.delete_network(network)
        wait_until(lambda: not mirrored_hosts(), 'the aggregates to go')


@pytest.fixture(scope='module')
def site(admin, lab):
    with contextlib.closing(Site(admin, lab)) as site:
        site.add_hosts(*(('add-host', host) for host in RACKS))
        site.add_aggregate(ALL_HOSTS, RACKS)
        for host, rack in RACKS.items():
            lab.run('connect', host, rack)
        yield site


@pytest.fixture(scope='module')
def boot_options(admin, site):
    """Those of a guest without a port, and those of a guest with one."""
    plain = {
        'image_id': site.add_blank_image('virtcheck-routed').id,
        'flavor_id': site.add_flavor('virtcheck-routed').id,
    }
    with routed_network(admin) as network:
        yield plain, plain | {'networks': [{'uuid': network.id}]}
        site.delete_servers()


@pytest.fixture
def plan(openstack):
    line = f'hypervisor drain plan {SOURCE} --long --local-disk {ALL_HOSTS}'
    return lambda targets: ask_once_reported(
        openstack, line, '--aggregate', targets
    ).by('ID')


def test_a_guest_stays_in_its_rack_though_the_other_has_more_room(
    admin, site, boot_options, plan
):
    plain, with_port = boot_options
    site.boot('ballast', NEIGHBOUR, **plain)
    guest = site.boot('routed', SOURCE, **with_port)
    assert plan(ALL_HOSTS)[guest.id]['Target'] == NEIGHBOUR
    # A live move would need two tap devices of one name on the lab's machine.
    site.stop(guest)

    done = run_script(plan(ALL_HOSTS)[guest.id]['Command'])

    assert done.returncode == 0, done.stdout + done.stderr
    [port] = admin.network.ports(device_id=guest.id)
    assert (site.host_of(guest), port.binding_host_id) == (NEIGHBOUR,) * 2
    site.await_status(guest, 'SHUTOFF')
    site.hard_reboot(guest)


def test_the_move_that_neutron_breaks_is_not_offered(
    admin, site, boot_options, plan
):
    plain, with_port = boot_options
    without_port = site.boot('plain', SOURCE, **plain)
    guest = site.boot('routed', SOURCE, **with_port)
    site.stop(guest)

    rows = plan(OTHER_RACK)

    assert is_offered(rows[without_port.id])
    assert not is_offered(rows[guest.id])
    assert 'segment' in rows[guest.id]['Blocker']
    admin.compute.migrate_server(guest, host=OTHER_RACK)
    assert 'HostNotCompatibleWithFixedIps' in site.await_fault(guest)
