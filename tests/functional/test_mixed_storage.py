"""A real Ceph host and a real host with files, together in one zone."""

import os
import re
import subprocess

import pytest

from tests.functional import flavors
from tests.functional.waiting import wait_until
from tools import environment

pytestmark = [pytest.mark.lab, pytest.mark.slow]

ON_CEPH, WITH_FILES = 'compute-mixed-rbd', 'compute-mixed-files'


@pytest.fixture(scope='module', autouse=True)
def _hosts(lab):
    with lab.added_host(WITH_FILES):
        lab.run('ceph-host', ON_CEPH)
        yield
        lab.run('remove-host', ON_CEPH)


def test_the_remedy_stops_the_scheduler(probed, admin, aggregate, boot):
    zone = flavors.unique()
    aggregate([ON_CEPH, WITH_FILES], availability_zone=zone)
    server = boot('at-risk', availability_zone=f'{zone}:{ON_CEPH}')
    line = f'hypervisor audit --rule mixed-storage --availability-zone {zone}'
    result = probed(line)
    assert result.code == 3, result.err
    [loop] = re.findall('for host in .*?; done', result.json[0]['Remedy'])

    folder = os.path.dirname(environment.OPENSTACK)
    path = os.pathsep.join((folder, os.environ['PATH']))
    subprocess.run(
        ['sh', '-ec', loop], check=True, env=os.environ | {'PATH': path}
    )

    assert probed(line).code == 0
    admin.compute.migrate_server(server)

    def statuses():
        return [
            m.status for m in admin.compute.migrations(server_id=server.id)
        ]

    wait_until(lambda: statuses() == ['error'], 'the scheduler to refuse')
    assert admin.compute.get_server(server).compute_host == ON_CEPH
