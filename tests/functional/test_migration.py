"""A guest that really moves between two hosts. libvirt is the oracle."""

import pytest

from tests.functional.waiting import wait_until
from tests.result import pick

pytestmark = [pytest.mark.lab, pytest.mark.slow]


@pytest.fixture(scope='module')
def target(lab):
    with lab.added_host('compute-target') as name:
        yield name


@pytest.fixture
def migrate(openstack, admin):
    def run(server, host, *options):
        line = '--os-compute-api-version 2.56 server migrate --wait --host'
        result = openstack(line, host, *options, server.id, output=None)
        assert result.code == 0, result.err
        # After a live migration, the server is active before it has moved.
        wait_until(
            lambda: admin.compute.get_server(server).compute_host == host,
            f'the server to be on {host}',
        )

    return run


def running_domains(lab, host):
    return lab.run('on', host, 'virsh', 'list', '--uuid').split()


def assert_has_moved(lab, probed, server, target):
    assert running_domains(lab, target) == [server.id]
    assert server.id not in running_domains(lab, 'compute-01')
    [row] = probed('server domain-type', server.id).json
    assert pick(row, 'Host', 'Domain Type', 'Certainty') == (
        target,
        'qemu',
        'observed',
    )
    # The migration's own allocation on the source is no leak.
    audit = probed('hypervisor audit compute-01', target)
    assert not [r for r in audit.column('Rule') if r.endswith('-allocation')]
    assert audit.code == 0, audit.out


def test_a_live_migration(lab, probed, target, boot, migrate):
    server = boot('virtcheck-live')

    migrate(server, target, '--live-migration')

    assert_has_moved(lab, probed, server, target)


def test_a_cold_migration(lab, probed, admin, target, boot, migrate):
    server = boot('virtcheck-cold')

    migrate(server, target)

    assert admin.compute.get_server(server).status == 'VERIFY_RESIZE'
    assert_has_moved(lab, probed, server, target)
    admin.compute.confirm_server_resize(server)
    admin.compute.wait_for_server(admin.compute.get_server(server), interval=1)
