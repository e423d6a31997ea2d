"""An admin moves a tenant's guest that has a TPM, with swtpm and Barbican."""

import contextlib

import openstack as sdk
import pytest

from tests.functional.moving import Site, is_offered, run_script

pytestmark = [pytest.mark.lab, pytest.mark.slow]

HOSTS = ('compute-vtpm1', 'compute-vtpm2')
BOTH = 'compute-vtpm'


@pytest.fixture(scope='module')
def site(admin, lab):
    with contextlib.closing(Site(admin, lab)) as site:
        site.add_hosts(*(('tpm-host', host) for host in HOSTS))
        site.add_aggregate(BOTH, HOSTS)
        # Nova looks for Barbican in the catalog of the caller's token.
        admin.session.invalidate()
        yield site


@pytest.fixture(scope='module')
def blank_image(site):
    return site.add_blank_image('virtcheck-tpm')


@pytest.fixture
def boot_as_tenant(request, site, blank_image):
    def boot(security):
        flavor = site.add_flavor(
            f'virtcheck-{request.node.callspec.id}',
            extra_specs={
                'hw:tpm_version': '2.0',
                'hw:tpm_secret_security': security,
            },
        )
        return site.boot(
            'tpm', None, tenant, image_id=blank_image.id, flavor_id=flavor.id
        )

    with contextlib.closing(sdk.connect(cloud='devstack')) as tenant:
        yield boot
    site.delete_servers()


def assert_nova_fails_to_move(site, guest, target):
    compute = site.admin.compute
    with pytest.raises(sdk.exceptions.SDKException):
        compute.live_migrate_server(guest, host=target, block_migration='auto')
    compute.migrate_server(guest, host=target)
    assert 'Secret payload retrieval' in site.await_fault(guest)


@pytest.mark.parametrize(
    ('security', 'status', 'can_move'),
    [
        ('user', 'ACTIVE', False),
        ('user', 'SHUTOFF', False),
        ('host', 'ACTIVE', True),
        ('host', 'SHUTOFF', False),
        ('deployment', 'SHUTOFF', True),
    ],
)
def test_a_move_is_offered_if_it_works(
    openstack, site, boot_as_tenant, security, status, can_move
):
    guest = boot_as_tenant(security)
    if status == 'SHUTOFF':
        site.stop(guest)
    source = site.host_of(guest)
    [target] = set(HOSTS) - {source}

    [row] = openstack(
        f'hypervisor drain plan {source} --long --aggregate {target}',
        *('--local-disk', BOTH),
    ).json

    if can_move:
        assert is_offered(row), row
        done = run_script(row['Command'])
        assert done.returncode == 0, done.stdout + done.stderr
        assert site.host_of(guest) == target
        site.await_status(guest, status)
    else:
        assert_nova_fails_to_move(site, guest, target)
        assert not is_offered(row), row
        assert 'TPM' in row['Blocker']
