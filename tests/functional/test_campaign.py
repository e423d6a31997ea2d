"""A campaign over Ceph and local disks harms no guest."""

import contextlib

import pytest

from tests.functional.campaigns import Campaign, Zone
from tests.functional.moving import Site, side_by_side

pytestmark = [pytest.mark.lab, pytest.mark.slow]

ON_CEPH = 'compute-run-rbd1', 'compute-run-rbd2'
LOCAL = 'compute-run-qcow1', 'compute-run-qcow2'


@pytest.fixture
def zone(admin, lab):
    with contextlib.closing(Site(admin, lab)) as site:
        zone = Zone(site)
        zone.add_hosts(
            *(('ceph-host', host, 'runs') for host in ON_CEPH),
            *(('add-host', host) for host in LOCAL),
        )
        yield zone


def test_a_campaign(zone, openstack, tmp_path):
    side_by_side(
        lambda host: zone.boot(host, 'ACTIVE', 'PAUSED', 'SHUTOFF'),
        (ON_CEPH[0], LOCAL[0]),
    )
    zone.boot(LOCAL[1], 'ACTIVE', group='volume')
    campaign = Campaign(zone, tmp_path)

    def check(*words):
        line = 'hypervisor patch list --check'
        return openstack(line, *campaign.options, *words).code

    assert check() == check('--by', 'server') == 3

    result = campaign.run('--max-hosts', '2')

    campaign.assert_finished(result)
    assert len(campaign.handed) == 4
    assert result.column('Wave').count(1) == 1
    assert check() == check('--by', 'server') == 0
    # A disk in the wrong place shows only when the guest starts anew.
    for guest, status in zone.guests.items():
        if status == 'PAUSED':
            zone.compute.unpause_server(guest.id)
    assert all(side_by_side(zone.disks.keeps_its_mark, zone.guests))
